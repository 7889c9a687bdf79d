"""The checks of which columns a table has. They read no rows."""

from __future__ import annotations

import re
from collections.abc import Callable

from headwater.checks.definition import Alias, CheckDefinition, Verdict
from headwater.checks.target import Target
from headwater.sql.types import family

_SIZE = re.compile(r"\([\d, ]*\)")


def _has_type(target: Target) -> Verdict:
    actual = target.types.get(target["column"])
    if actual is None:
        return Verdict(False, "no such column")

    def fits(written: str) -> bool:
        wanted = target.engine_type(written)
        if _SIZE.search(written):
            return wanted == actual
        return _SIZE.sub("", wanted) == _SIZE.sub("", actual) or family(wanted) == family(actual) == "text"

    return Verdict(any(map(fits, target["type"])), actual)


def _column_count(target: Target) -> Verdict:
    count = len(target.types)
    return Verdict(target.get("min", 0) <= count == target.get("equals", count) <= target.get("max", count), str(count))


def _has_columns(target: Target) -> Verdict:
    wanted, actual = [target.stored_name(name) for name in target["names"]], list(target.types)
    return Verdict(wanted == actual if target.get("ordered") else set(wanted) == set(actual), ", ".join(actual))


def _column_check(
    name: str, arguments: str, asserts: str, test: Callable[[Target], Verdict], *aliases: Alias | str
) -> CheckDefinition:
    return CheckDefinition(
        name, arguments, asserts, test, aliases, "is ignored", "makes no difference", counts_rows=False
    )


COLUMN_CHECKS = (
    _column_check(
        "has_column",
        "name",
        "the table has this column",
        lambda target: Verdict(target["name"] in target.types, ", ".join(target.types)),
        "expect_column_to_exist",
    ),
    _column_check(
        "has_type",
        "column type",
        "the column has this type, or one of these; a size counts only if it is given",
        _has_type,
        "expect_column_values_to_be_of_type",
        "expect_column_values_to_be_in_type_list",
    ),
    _column_check(
        "column_count",
        "min|max|equals",
        "the table has so many columns",
        _column_count,
        "expect_table_column_count_to_equal",
        "expect_table_column_count_to_be_between",
    ),
    _column_check(
        "has_columns",
        "names ordered?",
        "the table has these columns and no others",
        _has_columns,
        "expect_table_columns_to_match_set",
        Alias("expect_table_columns_to_match_ordered_list", {"ordered": True}),
    ),
)
