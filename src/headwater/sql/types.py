"""SQL types, read from the names that engines and users give them.

Types are stored and passed around as text. `sql_type` reads such a text into an `SqlType`, once for each spelling, and
every question about a type is answered from that value. Nothing here imports sqlglot, so a warm run never pays for it.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from math import inf

from msgspec import Struct

from headwater.sql.dialects import dialect_facts

MAX_DIGITS = 38
"""The most digits that a decimal can have on every engine, and in Arrow's `decimal128`."""
WIDEST_INTEGER = f"DECIMAL({MAX_DIGITS}, 0)"
"""Stands in for a 128-bit integer where there is none."""
LONG_SCALE = 18
"""The places of a decimal whose dialect gives it as many as it needs, as Postgres does a quotient."""
WIDE_DECIMAL = f"DECIMAL({MAX_DIGITS}, {LONG_SCALE})"
"""Holds any 64-bit integer with a long fraction."""

_INTEGER_DIGITS = {
    **dict.fromkeys(("tinyint", "int1", "utinyint"), 3),
    **dict.fromkeys(("smallint", "int2", "usmallint"), 5),
    **dict.fromkeys(("integer", "int", "int4", "uinteger"), 10),
    **dict.fromkeys(("bigint", "int8", "int64", "long"), 19),
    "ubigint": 20,
    "hugeint": 39,
}
_UNSIGNED = frozenset({"utinyint", "usmallint", "uinteger", "ubigint"})
_FLOAT_DIGITS = {"real": 6, "float4": 6, "float": 6, "double": 15, "double precision": 15, "float8": 15, "float64": 15}
_TIME_RANKS = {
    "date": 0,
    **dict.fromkeys(("timestamp", "datetime", "timestamp without time zone", "timestamp_ntz"), 1),
    **dict.fromkeys(("timestamptz", "timestamp with time zone", "timestamp_tz", "timestamp_ltz"), 2),
}
_MICROSECOND_DIGITS = 6
_TEXT = frozenset({"text", "varchar", "string", "character varying", "character", "char"})
_SIZED = frozenset({"bit varying", "varbinary", "bytes", "interval", "time without time zone", "time with time zone"})
"""Further types that hold more with a larger number in parentheses, and the most without one."""
_DECIMAL = frozenset({"decimal", "numeric", "number", "bignumeric"})
_SYNONYMS = {"timestamp_s": "timestamp(0)", "timestamp_ms": "timestamp(3)", "bool": "boolean"}
_ONLY_IN = {
    **dict.fromkeys((*_UNSIGNED, "timestamp_s", "timestamp_ms", "timestamp_us", "timestamp_ns"), "duckdb"),
    **dict.fromkeys(("bitstring", "logical"), "duckdb"),
    **dict.fromkeys(("byteint", "timestamp_tz", "sql_double", "sql_varchar"), "snowflake"),
    **dict.fromkeys(("bytes", "float64"), "bigquery"),
}

_ARGUMENTS = re.compile(r"\s*\(\s*(\d+)\s*(?:,\s*(\d+)\s*)?\)")
_STRUCT = re.compile(r"\s*(?:struct|row|record|object|tuple)\s*[<(](.*)[>)]\s*", re.IGNORECASE | re.DOTALL)
_ARRAY = re.compile(r"\s*(?:array|list)\s*[<(](.*)[>)]\s*|(.*)\[\d*\]\s*", re.IGNORECASE | re.DOTALL)
_FIELD = re.compile(r"""\s*(?:"((?:[^"]|"")*)"|`([^`]*)`|([^\s:]+))[\s:]*(.*)""", re.DOTALL)
_NAME_OR_PUNCTUATION = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|[<>(),]""")
_NESTED = re.compile(r"(struct|map|array)\s*([<(])(.*)([>)])", re.IGNORECASE | re.DOTALL)
_ENUM = re.compile(r"\s*enum\s*\(.*\)\s*", re.IGNORECASE | re.DOTALL)
_LABEL = re.compile(r"'(?:[^']|'')*'")

_Parts = dict[tuple[int, str], tuple[str, "SqlType"]]
"""What is inside a nested type, each with its spelled name, by its place and its name as far as casts go by those."""


class SqlType(Struct, frozen=True):
    """A type of any engine. Get one from `sql_type`."""

    text: str
    """As it was written."""
    name: str
    """In lower case, without its precision and scale: `decimal`, `timestamp with time zone`."""
    family: str
    """`integer`, `decimal`, `float`, `time`, `text` or `boolean`. Any other type is a family of its own."""
    precision: int | None = None
    """The first number in parentheses: digits, characters, or digits of a second."""
    scale: int = 0
    """The second number in parentheses."""

    @property
    def kind(self) -> str:
        """What it holds, whatever its size: its family, but that whole decimals are integers and dates stand apart."""
        is_whole = self.family == "decimal" and not self.places
        return "integer" if is_whole else "date" if self.name == "date" else self.family

    @property
    def element(self) -> SqlType | None:
        """The type of an array's items. None if this is no array."""
        array = _ARRAY.fullmatch(self.text)
        item = array and (array[1] or array[2])
        return sql_type(item) if item else None

    @property
    def fields(self) -> dict[str, SqlType] | None:
        """A struct's fields, with unquoted names in lower case. None if this is no struct."""
        if not (struct := _STRUCT.fullmatch(self.text)):
            return None
        found = filter(None, map(_FIELD.fullmatch, _split_at_commas(struct[1])))
        return {(m[1] or m[2] or (m[3] or "").lower()).replace('""', '"'): sql_type(m[4].strip()) for m in found}

    @property
    def only_dialect(self) -> str | None:
        """The one dialect that has this name, or a name inside it, as BigQuery has FLOAT64. None if several do."""
        inner = [self.element] if self.element else (self.fields or {}).values()
        own = _ONLY_IN.get(self.name) or _ONLY_IN.get(self.text.strip().lower())
        return own or next(filter(None, (type_.only_dialect for type_ in inner)), None)

    @property
    def places(self) -> float:
        """How many digits a decimal has after its point: infinity if it does not say, and 0 for any other type."""
        return self._capacity()[1] if self.family == "decimal" else 0

    def holds(self, other: SqlType) -> bool:
        """Tell whether every value of `other` is a value of this type."""
        if paired := self._paired(other):
            _, own, theirs = paired
            return all(key in own and own[key][1].holds(type_) for key, (_, type_) in theirs.items())
        if self.name == other.name and self.name in _SIZED:
            return self.precision is None or (other.precision is not None and self.precision >= other.precision)
        if other._labels() and self.family == "text":
            return self.precision is None
        if self._labels() and other._labels():
            return set(self._labels()) >= set(other._labels())
        (size, scale), (other_size, other_scale) = self._capacity(), other._capacity()
        if self.family == other.family == "integer" and (self.name in _UNSIGNED) != (other.name in _UNSIGNED):
            return other.name in _UNSIGNED and size > other_size
        if (self.text.lower(), other.text.lower()) == ("numeric", "bignumeric"):
            return False  # BigQuery's NUMERIC has nine places, unlike Postgres's.
        if self.family == other.family or (self.family, other.family) == ("decimal", "integer"):
            return size >= other_size and scale >= other_scale
        if self.family == "float" and other.family in ("integer", "decimal"):
            return other_size + other_scale <= size
        return False

    def widened(self, other: SqlType) -> SqlType | None:
        """Return a type that holds the values of both, or None if there is none."""
        if self.holds(other):
            return self
        if other.holds(self):
            return other
        if paired := self._paired(other):
            return _widened_parts(*paired)
        if self._labels() and other._labels():
            return sql_type(f"ENUM({', '.join(dict.fromkeys([*self._labels(), *other._labels()]))})")
        if {self.family, other.family} <= {"integer", "decimal"}:
            whole, scale = map(max, self._capacity(), other._capacity())
            if whole + scale <= MAX_DIGITS:
                return sql_type(f"DECIMAL({int(whole + scale)},{int(scale)})")
        return None

    def _parts(self) -> tuple[str, _Parts] | None:
        """Return a nested type's spelling with `{}` for what is inside, and its parts."""
        text = self.text.strip()
        if text.endswith("[]"):
            return "{}[]", {(0, ""): ("", sql_type(text[:-2]))}
        if not (nested := _NESTED.fullmatch(text)):
            return None
        parts: _Parts = {}
        for place, part in enumerate(_split_at_commas(nested[3])):
            if nested[1].lower() != "struct":
                parts[place, ""] = "", sql_type(part.strip())
            elif (field := _FIELD.fullmatch(part)) and field[4]:
                name = (field[1] or field[2] or field[3] or "").lower()
                parts[place * (nested[2] == "<"), name] = part[: field.start(4)].strip(" :"), sql_type(field[4].strip())
            else:
                return None
        return f"{nested[1].upper()}{nested[2]}{{}}{nested[4]}", parts

    def _paired(self, other: SqlType) -> tuple[str, _Parts, _Parts] | None:
        """Return the spelling and the parts of two nested types, if a cast takes one to the other part by part."""
        own, theirs = self._parts(), other._parts()
        if not (own and theirs) or own[0] != theirs[0]:
            return None
        # The engines that write STRUCT<...> cast by position, so they cannot add a field.
        return None if "<" in own[0] and own[1].keys() != theirs[1].keys() else (own[0], own[1], theirs[1])

    def _labels(self) -> list[str]:
        """Return the quoted labels of an ENUM that lists them."""
        return _LABEL.findall(self.text) if _ENUM.fullmatch(self.text) else []

    def _capacity(self) -> tuple[float, float]:
        """Return the size (digits before the point, characters, or a rank among times) and the digits after it."""
        precision = inf if self.precision is None else self.precision
        match self.family:
            case "integer":
                return _INTEGER_DIGITS.get(self.name, precision), 0
            case "decimal":
                return (inf, inf) if self.precision is None else (precision - self.scale, self.scale)
            case "float":
                return _FLOAT_DIGITS[self.name], 0
            case "time" if _TIME_RANKS.get(self.name):
                return _TIME_RANKS[self.name], min(precision, _MICROSECOND_DIGITS)
            case "text":
                return precision, 0
        return 0, 0


@lru_cache(maxsize=4096)
def sql_type(text: str) -> SqlType:
    """Read a type's name, as any engine or user spells it. An unknown name is no error."""
    spelled = " ".join(text.lower().split())
    spelled = _SYNONYMS.get(spelled, spelled)
    name, arguments = _ARGUMENTS.sub("", spelled), _ARGUMENTS.search(spelled)
    if arguments is None or "(" in name or "<" in name:
        return SqlType(text, name, _family_of(name) or spelled)
    precision, scale = int(arguments[1]), int(arguments[2] or 0)
    is_whole_number = name == "number" and not scale
    return SqlType(text, name, "integer" if is_whole_number else _family_of(name) or spelled, precision, scale)


def family(type_: str) -> str:
    """Return `SqlType.family` for a type's name."""
    return sql_type(type_).family


def places(type_: str) -> float:
    """Return `SqlType.places` for a type's name."""
    return sql_type(type_).places


def holds(wide: str, narrow: str) -> bool:
    """Tell whether every value of the type named `narrow` is a value of `wide`."""
    return sql_type(wide).holds(sql_type(narrow))


def widened(stored: str, incoming: str) -> str | None:
    """Return the name of a type that holds the values of both, or None if there is none."""
    wider = sql_type(stored).widened(sql_type(incoming))
    return wider.text if wider else None


def is_off_the_path(type_: str) -> bool:
    """Tell whether the catalog names a type with its schema, as Postgres does when `=` would not find its operator."""
    return "." in type_ and not sql_type(type_)._parts() and not sql_type(type_)._labels()


def as_listed(type_: str, dialect: str) -> str:
    """Spell a type as the engine's catalog does, where the name that was written would mislead `holds`."""
    facts = dialect_facts(dialect)
    return facts.double_type.lower() if facts.float_is_double and type_.strip().lower() == "float" else type_


def text_type(dialect: str, usual: str = "text") -> str:
    """Return the name to declare a text column with: `string` in the dialects that call it that, else `usual`."""
    return "string" if dialect_facts(dialect).text_type == "string" else usual


def _widened_parts(form: str, first: _Parts, second: _Parts) -> SqlType | None:
    """Return the nested type that has the parts of both, each wide enough for either."""
    spelled = []
    for key, (name, type_) in (first | second).items():
        if (wider := first[key][1].widened(type_) if key in first else type_) is None:
            return None
        spelled.append(f"{name} {wider.text}".strip())
    return sql_type(form.replace("{}", ", ".join(spelled)))


def _family_of(name: str) -> str | None:
    families = {
        "integer": _INTEGER_DIGITS,
        "decimal": _DECIMAL,
        "float": _FLOAT_DIGITS,
        "time": _TIME_RANKS,
        "text": _TEXT,
    }
    return next((family for family, names in families.items() if name in names), None)


def _split_at_commas(fields: str) -> Iterator[str]:
    """Split a struct's fields at the commas that are outside brackets and quoted names."""
    depth = start = 0
    for mark in _NAME_OR_PUNCTUATION.finditer(fields):
        depth += (mark[0] in ("<", "(")) - (mark[0] in (">", ")"))
        if mark[0] == "," and not depth:
            yield fields[start : mark.start()]
            start = mark.end()
    yield fields[start:]
