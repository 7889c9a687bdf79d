"""A seed column's type, from all of its values. Nothing is guessed: what could mean two things is an error."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Collection, Iterable
from decimal import Decimal
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from headwater.files.seeds import dates, numbers
from headwater.project.settings.model import Settings
from headwater.sql.types import SqlType, sql_type

TEXT = "VARCHAR"

_Respell = Callable[[str], str | None]
_SURELY_A_FRACTION = re.compile(r"^-?0?\.|[0-9]{4}\.|\.(?![0-9]{3}$)")
_ANY_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3})?")
_TIME_OF_DAY = re.compile(r"[0-9:]+(\.[0-9]{1,6}0*)?(Z|[-+]00(:?00)?)?")
_LARGEST = {"FLOAT": Decimal("3.4028235e38"), "DOUBLE": Decimal(sys.float_info.max)}
_PLACES_OF_A_SECOND = {"TIMESTAMP_S": 0, "TIMESTAMP_MS": 3}
_DAY_NUMBER = re.compile(r"[1-6][0-9]{4}([.,][0-9]+)?")


class ValueReading(Struct, frozen=True):
    """How to read a column."""

    type: str
    respelled: dict[str, str | None] = {}
    """The values that must be written another way before they are cast."""


class UnreadableError(Exception):
    """A value that stops the load. `reason` follows the value in a sentence."""

    def __init__(self, value: str, reason: str, hint: str, *, shows_value: bool = False) -> None:
        super().__init__(reason)
        self.value, self.reason, self.hint = value, reason, hint
        self.private_reason = "can be read in two ways" if shows_value else reason
        """For a `pii` column. `shows_value` marks a reason that spells out the readings of an ambiguous value."""


class Conventions(Struct, frozen=True):
    """How a file writes numbers and dates, where that is known."""

    decimal_mark: str | None
    day_first: bool | None
    date_format: str | None
    separator: str
    """Between commas, `"1,2"` is as likely a list as a number. Between semicolons, `1.234` may be a whole number."""
    in_source: bool = False
    """Whether it is a source's file. Programs write those, so their floats, booleans and times are known too."""

    @property
    def dot_may_group(self) -> bool:
        """Whether `1.234` may be a whole number."""
        return self.decimal_mark == "," or (self.separator == ";" and not self.decimal_mark)


def file_conventions(
    settings: Settings, separator: str, columns: Iterable[Collection[str]], *, in_source: bool = False
) -> Conventions:
    """Work out a file's conventions from the settings, or else from the columns that can be read in one way only."""
    marks: set[str] = set()
    orders: set[bool] = set()
    for values in map(_trimmed, columns):
        if numbers.are_plain(values):
            if "." not in marks and any(map(_SURELY_A_FRACTION.search, values)):
                marks.add(".")
        elif len(found := _number_spellings(values, ".,")) == 1:
            marks.update(found)
        elif not dates.are_iso(values) and len(moments := _moment_spellings(values, (True, False))) == 1:
            orders.update(moments)
    if separator == ",":
        marks.discard(",")
    if order := re.findall("%[dm]", settings.date_format or ""):
        orders = {order[0] == "%d"}
    mark = settings.decimal_mark or (marks.pop() if len(marks) == 1 else None)
    return Conventions(mark, orders.pop() if len(orders) == 1 else None, settings.date_format, separator, in_source)


def reading_of(
    written: Collection[str], type_name: str | None, conventions: Conventions, *, quoted: bool
) -> ValueReading:
    """Return how to read these distinct values: as the declared type if there is one, else as the type they suggest."""
    if conventions.in_source and (reading := _as_programs_write(written, type_name, conventions, quoted=quoted)):
        return reading
    return declared(written, type_name, conventions) if type_name else inferred(written, conventions, quoted=quoted)


def _as_programs_write(
    written: Collection[str], type_name: str | None, conventions: Conventions, *, quoted: bool
) -> ValueReading | None:
    """Return the reading of a source's column, or None to leave it to the rules for seeds."""
    values = _trimmed(written)
    if not values or type_name not in (None, "TIMESTAMP", "TIMESTAMP WITH TIME ZONE"):
        return None
    if not type_name and not quoted:
        # `F` alone is as likely a code.
        words = set(values) if len(set(values)) == 1 else set(map(str.lower, values))
        if words <= {"t", "f", "true", "false"}:
            return _reading("BOOLEAN", written, {})
        if all(map(dates.is_time_of_day, values)):
            return _reading("TIME", written, {})
        if reading := _source_numbers(written, conventions):
            return reading
    return _source_moments(written, type_name, conventions)


def _source_numbers(written: Collection[str], conventions: Conventions) -> ValueReading | None:
    """Read numbers as DOUBLE if a program printed them from floats, and else exactly."""
    values = _trimmed(written)
    finite = [value for value in values if not numbers.is_not_finite(value)]
    if (spellings := _numbers(finite, conventions)) is None:
        return None
    plain = {value: spellings.get(value, value) for value in finite}
    exact = numbers.number_type(plain.values()) if len(finite) == len(values) else None
    if exact and not any(map(numbers.suggests_float, plain.values())):
        return _reading(exact, written, spellings)
    if not (too_long := [value for value in finite if not numbers.fits_double(plain[value])]):
        return _reading("DOUBLE", written, spellings)
    if exact:
        return _reading(exact, written, spellings)
    if len(finite) < len(values):
        hint = "list it in `null_values`, or set the column's `type` to double"
        reason = "needs a float, which would round the column's long numbers"
        raise UnreadableError(min(filter(numbers.is_not_finite, values)), reason, hint)
    if any("." in number for number in plain.values()):
        raise UnreadableError(min(too_long), "has too many digits", "set the column's `type` to double or text")
    return None


def _source_moments(written: Collection[str], type_name: str | None, conventions: Conventions) -> ValueReading | None:
    """Read dates and times, which may have nanoseconds or be `infinity`. Refuse a zone that only some have."""
    cut = {value: dates.to_microseconds(value) for value in _trimmed(written) if value.lstrip("-") != "infinity"}
    values = list(cut.values())
    try:
        found = _declared_moments(values, type_name, conventions) if type_name else _moments(values, conventions)
    except UnreadableError as failure:
        failure.value = next(value for value, short in cut.items() if short == failure.value)
        raise
    if found is None or not values:
        return None
    iso = {value: found.get(short, short) for value, short in cut.items()}
    if not (type_name := type_name or dates.moment_type(iso.values())):
        value = min(value for value in iso if not dates.has_zone(iso[value]))
        hint = "make them alike, or set the column's `type` to timestamptz, which takes such a time as UTC"
        raise UnreadableError(value, "has no time zone, and other values have one", hint)
    return _reading(type_name, written, {value: new for value, new in iso.items() if new != value})


def inferred(written: Collection[str], conventions: Conventions, *, quoted: bool = False) -> ValueReading:
    """Return the narrowest kind of type that loses nothing of these distinct values.

    What JSON has `quoted` is text, unless it is a date, which JSON cannot write otherwise.
    """
    values = _trimmed(written)
    if not values:
        return ValueReading(TEXT)
    if not quoted and all(value.lower() in ("true", "false") for value in values):
        return _reading("BOOLEAN", written, {})
    kinds = ((_moments, dates.moment_type), (_numbers, numbers.number_type))
    for respell, type_of in kinds[:1] if quoted else kinds:
        spellings = respell(values, conventions)
        if spellings is not None and (found := type_of(spellings.values() or values)):
            return _reading(found, written, spellings)
    return ValueReading(TEXT)


def declared(written: Collection[str], type_name: str, conventions: Conventions) -> ValueReading:
    """Read the values as a declared type. Refuse what a cast would round or cut short, and leave the rest to it."""
    if type_name == TEXT:
        return ValueReading(TEXT)
    type_, values, spellings = sql_type(type_name), _trimmed(written), {}
    if is_exact_number(type_) or type_.family == "float":
        spellings = _declared_numbers(values, type_name, conventions)
    elif type_.name == "date" or type_.name.startswith("timestamp"):
        spellings = _declared_moments(values, type_name, conventions)
    elif is_exact_number(_innermost(type_)):
        for value in sorted(values):
            _refuse_rounding(value, (found[0] for found in _ANY_NUMBER.finditer(value)), type_name)
    elif type_name == "TIME" and (longer := [value for value in values if not _TIME_OF_DAY.fullmatch(value)]):
        raise misfit(min(longer), type_name)
    return _reading(type_name, written, spellings)


def is_exact_number(type_: SqlType) -> bool:
    """Tell whether one of DuckDB's types is an integer or a decimal."""
    return type_.family in ("integer", "decimal") or type_.name in ("uhugeint", "varint")


def _innermost(type_: SqlType) -> SqlType:
    """Return the type of the items of an array, however deeply it is nested, or else the type itself."""
    return _innermost(type_.element) if type_.element else type_


def misfit(value: str, type_name: str) -> UnreadableError:
    """Make the error for a value that a type cannot hold."""
    return UnreadableError(value, f"does not fit {type_name}", "mend it, change the type, or list it in `null_values`")


def _trimmed(written: Collection[str]) -> list[str]:
    return [value for value in map(str.strip, written) if value]


def _reading(type_name: str, written: Collection[str], spellings: dict[str, str]) -> ValueReading:
    """Return a reading that also trims values and makes empty ones NULL. Outside text, spaces around a value mean
    nothing, and neither does an empty one.
    """
    suspects = written if spellings else [value for value in written if not value or value != value.strip()]
    pairs = ((value, spellings.get(value.strip(), value.strip()) or None) for value in suspects)
    return ValueReading(type_name, {old: new for old, new in pairs if old != new})


def _all(values: Collection[str], respell: _Respell) -> dict[str, str] | None:
    spellings = {}
    for value in values:
        if (spelling := respell(value)) is None:
            return None
        spellings[value] = spelling
    return spellings


def _number_spellings(values: Collection[str], marks: str) -> dict[str, dict[str, str]]:
    found = {mark: _all(values, partial(numbers.respell_number, mark=mark)) for mark in marks}
    return {mark: spellings for mark, spellings in found.items() if spellings}


def _moment_spellings(values: Collection[str], orders: Iterable[bool]) -> dict[bool, dict[str, str]]:
    found = {order: _all(values, partial(dates.respell_moment, day_first=order)) for order in orders}
    return {order: spellings for order, spellings in found.items() if spellings}


def _numbers(values: list[str], conventions: Conventions) -> dict[str, str] | None:
    """Return the plain spelling of each value, nothing if they have it already, or None if they are not numbers."""
    if numbers.are_plain(values) and not (conventions.dot_may_group and any("." in value for value in values)):
        return {}
    if numbers.may_be_codes(values):
        return None
    found = _number_spellings(values, ".,")
    if conventions.decimal_mark in found:
        return found[conventions.decimal_mark]
    hint = 'set `decimal_mark` to "," or "." in the .yml file beside the seed, or the column\'s `type` to text'
    if len(found) == 2 and (doubtful := [value for value in values if found["."][value] != found[","][value]]):
        value = min(doubtful)
        raise UnreadableError(value, f"could be {found['.'][value]} or {found[','][value]}", hint, shows_value=True)
    if list(found) == [","] and conventions.separator == ",":
        value = min(values, key=lambda value: ("," not in value, value))
        raise UnreadableError(value, f"could be {found[','][value]} or text", hint, shows_value=True)
    return next(iter(found.values()), None)


def _moments(values: list[str], conventions: Conventions) -> dict[str, str] | None:
    """Do as `_numbers` does, for dates and times."""
    if conventions.date_format and (
        found := _all(values, partial(dates.respell_by_format, date_format=conventions.date_format))
    ):
        return found
    if dates.are_iso(values):
        return {}
    hint = 'set `date_format`, such as "{}", in the .yml file beside the seed, or the column\'s `type` to text'
    if all(map(dates.has_short_year, values)):
        raise UnreadableError(min(values), "looks like a date with no century", hint.format("%d/%m/%y"))
    orders = _moment_spellings(values, (True, False))
    if conventions.day_first in orders:
        return orders[conventions.day_first]
    if len(orders) == 2 and (doubtful := [value for value in values if orders[True][value] != orders[False][value]]):
        value = min(doubtful)
        reason = f"could be {orders[True][value][:10]} or {orders[False][value][:10]}"
        raise UnreadableError(value, reason, hint.format("%d/%m/%Y"), shows_value=True)
    return next(iter(orders.values()), None)


def _declared_numbers(values: list[str], type_name: str, conventions: Conventions) -> dict[str, str]:
    if bare := numbers.without_currency(values):
        try:
            amounts = _declared_amounts(list(bare.values()), type_name, conventions)
        except UnreadableError as failure:
            failure.value = next(value for value, amount in bare.items() if amount == failure.value)
            raise
        return {value: amounts.get(amount, amount) for value, amount in bare.items()}
    return _declared_amounts(values, type_name, conventions)


def _declared_amounts(values: list[str], type_name: str, conventions: Conventions) -> dict[str, str]:
    spellings = _numbers(values, replace(conventions, separator="") if conventions.separator == "," else conventions)
    if spellings is None:
        spellings = {value: numbers.respell_number(value, conventions.decimal_mark or ".") or value for value in values}
    for value in sorted(values):
        plain = spellings.get(value, value)
        if type_name in _LARGEST:
            if _ANY_NUMBER.fullmatch(plain) and abs(Decimal(plain)) > _LARGEST[type_name]:
                raise misfit(value, type_name)
        elif _ANY_NUMBER.fullmatch(plain):
            _refuse_rounding(value, [plain], type_name)
        else:
            raise misfit(value, type_name)
    return spellings


def _refuse_rounding(value: str, plain_numbers: Iterable[str], type_name: str) -> None:
    places = _PLACES_OF_A_SECOND.get(type_name) or _innermost(sql_type(type_name)).places
    if any(len(format(Decimal(number), "f").partition(".")[2].rstrip("0")) > places for number in plain_numbers):
        raise UnreadableError(value, f"would be rounded as {type_name}", "mend it, or give the type more places")


def _declared_moments(values: list[str], type_name: str, conventions: Conventions) -> dict[str, str]:
    def respell(value: str) -> str | None:
        by_format = dates.respell_by_format(value, conventions.date_format) if conventions.date_format else None
        return by_format or dates.respell_moment(value, day_first=conventions.day_first is not False)

    readable = [value for value in values if respell(value) or dates.respell_moment(value, day_first=False)]
    spellings = _moments(values, conventions)
    if spellings is None and len(readable) == len(values) and conventions.date_format:
        spellings = _all(values, respell)
    if spellings is None:
        unread = set(values).difference(readable) or {value for value in values if not respell(value)} or values
        hint = "mend it, or set `date_format` or `null_values`"
        if all(map(_DAY_NUMBER.fullmatch, unread)):
            hint = "it looks like a spreadsheet's number for a day: format the column as dates there, and save it again"
        raise UnreadableError(min(unread), f"does not fit {type_name}", hint)
    zoned = type_name.endswith("TIME ZONE")
    for value in sorted(values):
        iso = spellings.get(value, value)
        if type_name == "DATE" and iso[10:].strip(" T:.0"):
            raise UnreadableError(value, "would lose its time as DATE", "make the type timestamp")
        if type_name in _PLACES_OF_A_SECOND:
            _refuse_rounding(value, re.findall(r"\.[0-9]+", iso), type_name)
        if dates.has_zone(iso) and not zoned and not iso.endswith(("Z", "+00:00")):
            raise UnreadableError(value, f"would lose its zone as {type_name}", "make the type timestamptz")
    return spellings
