"""The functions and modules that every dbt template has, and that need nothing of the project."""

from __future__ import annotations

import datetime as dates
import hashlib
import itertools
import json
import re
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any, NoReturn
from zoneinfo import ZoneInfo

import yaml
from jinja2 import TemplateRuntimeError

from headwater.errors import HeadwaterError
from headwater.project.dbt.jinja.sandbox import ACTIVE, Return
from headwater.project.source_yaml import yaml_value
from headwater.project.templates.sandbox import CURRENT
from headwater.project.templates.warehouse.relations import Column, Relation

DBT_VERSION = "1.11.0"
"""The release whose behaviour this follows."""


def plain(value: Any) -> Any:
    """Return a template's value as one that JSON can hold. What has no such form becomes its text."""
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set):
        return [plain(item) for item in value]
    if isinstance(value, str):
        return str(value)
    return value if value is None or isinstance(value, int | float) else str(value) or None


class _AnyKeys(dict[Any, Any]):
    """A mapping from YAML, whose keys were read as text. A number finds its entry too, as it does in dbt."""

    def _key(self, key: object) -> object:
        return str(key) if isinstance(key, int | float) and not super().__contains__(key) else key

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__(self._key(key))

    def __contains__(self, key: object) -> bool:
        return super().__contains__(self._key(key))

    def get(self, key: Any, default: Any = None) -> Any:
        return super().get(self._key(key), default)


def with_any_keys(value: Any) -> Any:
    """Return a copy of a variable's value, in whose mappings a number can be a key."""
    if isinstance(value, dict):
        copied = {key: with_any_keys(item) for key, item in value.items()}
        return _AnyKeys(copied) if any(re.fullmatch(r"-?[\d.]+|True|False", str(key)) for key in copied) else copied
    return [with_any_keys(item) for item in value] if isinstance(value, list) else value


class _Zone(ZoneInfo):
    """A time zone with pytz's methods."""

    @property
    def zone(self) -> str:
        return self.key

    def localize(self, dt: dates.datetime, is_dst: bool = False) -> dates.datetime:
        return dt.replace(tzinfo=self)

    def normalize(self, dt: dates.datetime) -> dates.datetime:
        return dt.astimezone(self)


class _DateTime(dates.datetime):
    """Its clock is the run's."""

    @classmethod
    def now(cls, tz: dates.tzinfo | None = None) -> Any:
        now = ACTIVE.get().now()
        return now.astimezone(tz) if tz else now.replace(tzinfo=None)

    @classmethod
    def utcnow(cls) -> Any:
        return cls.now()

    today = utcnow


class _Date(dates.date):
    @classmethod
    def today(cls) -> Any:
        return ACTIVE.get().now().date()


def _counted(function: Callable[..., Any]) -> Callable[..., Iterator[Any]]:
    """Return a function of itertools whose items count as steps, since some never end."""

    def iterate(*args: Any, **kwargs: Any) -> Iterator[Any]:
        for item in function(*args, **kwargs):
            CURRENT.get().step()
            yield item

    return iterate


_RE = (
    "compile search match fullmatch split findall finditer sub subn escape A I M S X ASCII IGNORECASE MULTILINE DOTALL"
)
_ITERTOOLS = (
    "count cycle repeat accumulate chain compress islice starmap zip_longest product permutations combinations "
    "combinations_with_replacement"
)
_MODULES = {
    "datetime": SimpleNamespace(
        date=_Date, datetime=_DateTime, time=dates.time, timedelta=dates.timedelta, timezone=dates.timezone
    ),
    "pytz": SimpleNamespace(timezone=_Zone, utc=_Zone("UTC"), UTC=_Zone("UTC")),
    "re": SimpleNamespace(**{name: getattr(re, name) for name in (*_RE.split(), "VERBOSE")}),
    "itertools": SimpleNamespace(**{name: _counted(getattr(itertools, name)) for name in _ITERTOOLS.split()}),
}


def _nothing(*_: Any, **__: Any) -> str:
    return ""


def _fail(msg: Any = "", *_: Any, **__: Any) -> NoReturn:
    raise TemplateRuntimeError(" ".join(str(msg).split()))


class _Exceptions:
    """`exceptions`: each of its functions but `warn` fails the template."""

    def __getitem__(self, name: str) -> Callable[..., Any]:
        return _nothing if name.startswith("warn") else _fail


class _Flags:
    """`flags`, as in a `dbt build`."""

    WHICH = "build"
    STORE_FAILURES = EMPTY = FAIL_FAST = WARN_ERROR = False

    @property
    def FULL_REFRESH(self) -> bool:  # noqa: N802
        return bool(ACTIVE.get().is_full_refresh())


def _return(data: Any) -> NoReturn:
    raise Return(data)


def _or_default(function: Callable[..., Any]) -> Callable[..., Any]:
    def attempt(value: Any, default: Any = None, **options: Any) -> Any:
        try:
            return function(value, **options)
        except (ValueError, TypeError, HeadwaterError):
            return default

    return attempt


def _zip(*args: Any, default: Any = None) -> Any:
    try:
        return list(zip(*args, strict=False))
    except TypeError:
        return default


def _try(message_if_exception: str, func: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    try:
        return func(*args, **kwargs)
    except Exception:  # As documented: any failure becomes the caller's message.
        _fail(message_if_exception)


def _difference(dict_a: dict[str, list[str]], dict_b: dict[str, list[str]]) -> dict[str, list[str]]:
    others = {key.casefold(): {value.casefold() for value in values} for key, values in dict_b.items()}
    left = {
        key: [v for v in values if v.casefold() not in others.get(key.casefold(), ())] for key, values in dict_a.items()
    }
    return {key: values for key, values in left.items() if values}


class _Set(dict[Any, None]):
    """A set that keeps its order, so that the same files always give the same SQL."""

    def __init__(self, values: Any = ()) -> None:
        super().__init__(dict.fromkeys(values))

    def add(self, value: Any) -> None:
        self[value] = None

    def discard(self, value: Any) -> None:
        self.pop(value, None)

    remove = discard

    def update(self, *others: Any) -> None:  # type: ignore[override]
        super().update(dict.fromkeys(itertools.chain(*others)))

    def union(self, *others: Any) -> _Set:
        return _Set(itertools.chain(self, *others))

    def intersection(self, other: Any) -> _Set:
        return _Set(filter(set(other).__contains__, self))

    def difference(self, other: Any) -> _Set:
        return _Set(itertools.filterfalse(set(other).__contains__, self))

    __sub__ = difference

    def symmetric_difference(self, other: Any) -> _Set:
        return self.difference(other).union(_Set(other).difference(self))

    def issubset(self, other: Any) -> bool:
        return not self.difference(other)

    def issuperset(self, other: Any) -> bool:
        return _Set(other).issubset(self)

    def isdisjoint(self, other: Any) -> bool:
        return not self.intersection(other)

    def __repr__(self) -> str:
        return f"{{{', '.join(map(repr, self))}}}" if self else "set()"


FUNCTIONS: dict[str, Any] = {
    "return": _return,
    "log": _nothing,
    "print": _nothing,
    "debug": _nothing,
    "fromjson": _or_default(json.loads),
    "tojson": _or_default(lambda value, sort_keys=False: json.dumps(value, sort_keys=sort_keys)),
    "fromyaml": _or_default(lambda text: plain(yaml_value(text, ""))),
    "toyaml": _or_default(lambda value, sort_keys=False: yaml.safe_dump(plain(value), sort_keys=sort_keys)),
    "set": _or_default(_Set),
    "set_strict": _Set,
    "zip": _zip,
    "zip_strict": lambda *args: list(zip(*args, strict=False)),
    "local_md5": lambda value: hashlib.md5(value.encode(), usedforsecurity=False).hexdigest(),
    "diff_of_two_dicts": _difference,
    "try_or_compiler_error": _try,
    "exceptions": _Exceptions(),
    "modules": SimpleNamespace(**_MODULES),
    "api": SimpleNamespace(Relation=Relation, Column=Column),
    "flags": _Flags(),
    "dbt_version": DBT_VERSION,
    "thread_id": "MainThread",
}
