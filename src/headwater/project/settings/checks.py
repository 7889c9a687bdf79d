"""A check as it is written in a `checks` list: a name, with its arguments."""

from __future__ import annotations

import re
from decimal import Decimal
from typing import Any, Literal

from headwater.digests import Canonical
from headwater.errors import error
from headwater.project.settings.declare import Form, list_of
from headwater.project.settings.fields import Reader, YamlNode, by_name, one_of, text

_LISTS_OF_VALUES = ("values", "is_in", "pairs")


class DbtTest(Canonical, frozen=True):
    """A dbt test. Its SQL is rendered by the run, since its macro may ask the warehouse."""

    id: str
    digest: str
    """Of its SQL, or of all that this is made from."""
    tables: tuple[str, ...]
    reads_clock: bool
    fail_calc: str = "count(*)"
    warn_if: str = "!= 0"
    error_if: str = "!= 0"
    limit: str | None = None


class Check(Canonical, frozen=True):
    """One check of a table or a column."""

    name: str
    arguments: dict[str, Any] = {}
    severity: Literal["error", "warn"] = "error"
    where: str | None = None
    mostly: float | None = None
    dbt: DbtTest | None = None


def _check(node: YamlNode) -> Check:
    if isinstance(node.value, str):
        return Check(text(node))
    if not isinstance(node.value, dict) or len(node.value) != 1:
        hint = "such as not_null, or {between: {min: 0, severity: warn}}"
        raise error("a check is a name, or one name with its arguments", node.position, hint)
    ((name, body),) = node.value.items()
    readers: dict[str, Reader] = {"severity": one_of("error", "warn"), "where": text, "mostly": _share}
    if name.removeprefix("expect_") == "column_values_to_match_regex":
        readers["mostly"] = _share_or_percent
    values = by_name(body, lambda child: readers.get(child.key, _argument)(child))
    common = {key: values.pop(key) for key in readers if key in values}
    return Check(name, values, **common)


def _argument(node: YamlNode, *, is_listed: bool = False) -> Any:
    """Read a check's argument. A value that would lose its spelling or digits stays text, for the check to convert."""
    is_listed = is_listed or node.key in _LISTS_OF_VALUES
    if isinstance(node.value, list):
        return [_argument(item, is_listed=is_listed) for item in node.value]
    is_code = re.fullmatch(r"0[0-9]+", node.written)
    is_respelled = is_listed and isinstance(node.value, int | float) and str(node.value).lower() != node.written
    is_rounded = isinstance(node.value, float) and Decimal(node.written) != Decimal(repr(node.value))
    return node.written if is_code or is_respelled or is_rounded else node.plain()


def _share_or_percent(node: YamlNode) -> float:
    """Read a share, or a percent, which Starlake gives to this one check."""
    return float(f"{node.value}e-2") if isinstance(node.value, int | float) and 1 < node.value <= 100 else _share(node)


def _share(node: YamlNode) -> float:
    if isinstance(node.value, bool) or not isinstance(node.value, int | float) or not 0 <= node.value <= 1:
        raise node.must_be("a share from 0 to 1")
    return float(node.value)


CHECKS = list_of(
    Form(_check, {"anyOf": [{"type": "string"}, {"type": "object", "minProperties": 1, "maxProperties": 1}]})
)
