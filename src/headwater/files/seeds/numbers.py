"""Numbers as people write them, respelled as SQL reads them."""

from __future__ import annotations

import re
from collections.abc import Collection
from decimal import Decimal

from headwater.sql.types import MAX_DIGITS

_PLAIN = re.compile(r"-?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]+)?|\.[0-9]+)")
_SCIENTIFIC = re.compile(r"-?[0-9](?:\.[0-9]+)?[eE][-+]?[0-9]{1,3}")
_SPACES = "\u00a0\u202f\u2019'"
_FULL_WIDTH = {ord(plain) + 0xFEE0: plain for plain in "0123456789.,-"}
_ACCOUNTING = re.compile(r"\(([0-9][^()]*[0-9])\)|([0-9][^-]*[0-9])-")
_NOT_FINITE = re.compile(r"[-+]?(?:nan|NaN|NAN|inf|Inf|INF|[iI]nfinity)")
_MOST_EXACT_PLACES = 12
"""A product of two decimals with more has little room left for whole digits."""
_PLACES_OF_MONEY = 4
_CURRENCY = re.compile(r"^(-?)([$€£¥]) ?|[ \u00a0]?([$€£¥])$")


def _grouped(mark: str, group: str) -> re.Pattern[str]:
    # Three digits after a plain space may be a telephone number, so that form counts only with a fraction.
    whole = rf"0|[1-9][0-9]*|[1-9][0-9]{{0,2}}(?:(?:[{group}{_SPACES}][0-9]{{3}})+|(?: [0-9]{{3}})+(?=[{mark}]))"
    return re.compile(rf"([-\u2212]?)({whole})(?:[{mark}]([0-9]+))?")


_GROUPED = {".": _grouped(".", ","), ",": _grouped(",", ".")}


def are_plain(values: Collection[str]) -> bool:
    """Tell whether all are numbers with no leading zero, plus sign or separator, so that reading them loses nothing."""
    return all(map(_PLAIN.fullmatch, values))


def may_be_codes(values: Collection[str]) -> bool:
    """Tell whether the values may be codes. Among whole numbers, `1E3` is more likely a seat than a thousand."""
    joined = " ".join(values).lower()
    return "e" in joined and not re.search("[.,]|e[-+]", joined)


def respell_number(value: str, mark: str) -> str | None:
    """Return the plain spelling, if the value is a number with this decimal mark."""
    value = value if value.isascii() else value.translate(_FULL_WIDTH)
    if (found := _ACCOUNTING.fullmatch(value)) and (amount := respell_number(found[1] or found[2], mark)):
        # Without a fraction, `(12)` and `12-` are as likely notes or codes.
        return f"-{amount}" if "." in amount else None
    if found := _GROUPED[mark].fullmatch(value):
        sign, whole, fraction = found.groups()
        return ("-" if sign else "") + re.sub(r"\D", "", whole) + (f".{fraction}" if fraction else "")
    dotted = value.replace(mark, ".")
    if _SCIENTIFIC.fullmatch(dotted):
        return format(Decimal(dotted), "f")
    return value if mark == "." and _PLAIN.fullmatch(value) else None


def without_currency(values: Collection[str]) -> dict[str, str]:
    """Return each value without its currency's sign, if they have one and no other in common."""
    signs = {found[2] or found[3] for found in map(_CURRENCY.search, values) if found}
    return {value: _CURRENCY.sub(r"\1", value, count=1) for value in values} if len(signs) == 1 else {}


def is_not_finite(value: str) -> bool:
    return bool(_NOT_FINITE.fullmatch(value))


def suggests_float(plain: str) -> bool:
    """Tell whether a plain number has the long fraction that a program prints for a float."""
    places = len(plain.partition(".")[2])
    return places > _MOST_EXACT_PLACES or (places > _PLACES_OF_MONEY and _significant_digits(plain) > 15)


def fits_double(plain: str) -> bool:
    """Tell whether a plain number could have been printed from a double, so that reading it as one loses nothing."""
    digits = _significant_digits(plain)
    if len(plain) <= 15 or (digits <= 17 and len(plain.partition(".")[2]) > _PLACES_OF_MONEY):
        return True
    return Decimal(plain) in (Decimal(repr(float(plain))), Decimal(f"{float(plain):.{max(digits - 1, 0)}e}"))


def _significant_digits(plain: str) -> int:
    return len(plain.replace(".", "").lstrip("-").strip("0"))


def number_type(values: Collection[str]) -> str | None:
    """Return the type that holds these plain numbers exactly, if there is one."""
    if "." not in "".join(values):
        longest = max(map(len, values))
        if longest < 19 or (longest <= 20 and all(-(2**63) <= int(value) < 2**63 for value in values)):
            return "BIGINT"
    parts = [value.lstrip("-").partition(".") for value in values]
    digits, scale = max(len(whole) for whole, _, _ in parts), max(len(fraction) for _, _, fraction in parts)
    if digits + scale <= MAX_DIGITS:
        # The full width, because DuckDB keeps a product of two narrower decimals narrow, and then overflows.
        return f"DECIMAL({MAX_DIGITS}, {scale})"
    return "DOUBLE" if scale and all(Decimal(repr(float(value))) == Decimal(value) for value in values) else None
