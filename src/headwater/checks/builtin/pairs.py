"""The checks that hold a table against another."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from headwater.checks.definition import TIMES, Alias, CheckDefinition, Measure, Search, Verdict
from headwater.checks.target import ROWS, Target
from headwater.sql.types import family


def _relationships(it: Target) -> Search:
    wanted = f" WHERE {it.condition(it['to_where'])}" if it.get("to_where") else ""
    keys = f"SELECT o.{it.sql.quote(it['field'])} AS found FROM {it.other} AS o{wanted}"
    known = f"t.{it.column} IS NOT NULL AND " if it.get("allow_null", True) else ""
    return Search(
        f"SELECT * FROM {ROWS} AS t WHERE {known}NOT EXISTS (SELECT 1 FROM ({keys}) AS k WHERE k.found = t.{it.column})"
    )


def _row_counts(sign: str) -> Callable[[Target], Measure]:
    def test(it: Target) -> Measure:
        theirs = f"(SELECT count(*) FROM {it.other} AS o)"
        return Measure(f"{it.count()} {sign} {theirs}", it.told(it.count(), "' rows against '", theirs))

    return test


def _differences(it: Target, columns: Sequence[str], ours: str, theirs: str) -> Search:
    """By counting, since not every engine has EXCEPT ALL."""
    names, surplus = ", ".join(columns), "sum(headwater_side)"
    side = f"CASE WHEN {surplus} > 0 THEN 'this table' ELSE {it.sql.literal(it['to'])} END"
    both = f"SELECT a.*, 1 AS headwater_side FROM ({ours}) AS a UNION ALL SELECT b.*, -1 FROM ({theirs}) AS b"
    return Search(
        f"SELECT {names}, {side} AS {it.sql.quote('only in')}, abs({surplus}) AS {it.sql.quote(TIMES)} "
        f"FROM ({both}) AS sides GROUP BY {names} HAVING {surplus} <> 0",
        grouped=True,
    )


def _equality(it: Target) -> Search | Verdict:
    def compared(name: str) -> str:
        column = it.sql.quote(name)
        if it.get("precision") is None or family(it.type_of(name)) not in ("float", "decimal"):
            return f"t.{column}"
        return f"round({it.cast(f't.{column}', 'DECIMAL(38, 15)')}, {it['precision']}) AS {column}"

    excluded = {it.stored(name) for name in it.get("exclude_columns", ())}
    names = [name for name in map(it.stored, it.get("compare_columns", it.types)) if name not in excluded]
    if not names:
        return Verdict(False, "no column is left to compare")
    selected = f"SELECT {', '.join(map(compared, names))} FROM"
    return _differences(it, list(map(it.sql.quote, names)), f"{selected} {ROWS} AS t", f"{selected} {it.other} AS t")


PAIR_CHECKS = (
    CheckDefinition(
        "relationships",
        "column to field? to_where? allow_null?",
        "every value is in the other table's column",
        _relationships,
        ("relationships_where", Alias("unexpected_rows_expectation", {"allow_null": False})),
    ),
    CheckDefinition(
        "equal_rowcount",
        "to",
        "the table has as many rows as the other",
        _row_counts("="),
        ("expect_table_row_count_to_equal_other_table",),
        on_null="counts",
        on_empty="counts as 0 rows",
        counts_rows=False,
    ),
    CheckDefinition(
        "fewer_rows_than",
        "to",
        "the table has fewer rows than the other",
        _row_counts("<"),
        on_null="counts",
        on_empty="counts as 0 rows",
        counts_rows=False,
    ),
    CheckDefinition(
        "equality",
        "to compare_columns? exclude_columns? precision?",
        "both tables hold the same rows, as often, in this table's columns",
        _equality,
        on_null="equals NULL",
        on_empty="counts as 0 rows",
        counts_rows=False,
    ),
    CheckDefinition(
        "cardinality_equality",
        "column to field?",
        "each value occurs as often in both tables",
        lambda it: _differences(
            it,
            [it.column],
            f"SELECT {it.column} FROM {ROWS}",
            f"SELECT o.{it.sql.quote(it['field'])} FROM {it.other} AS o",
        ),
        on_null="equals NULL",
        on_empty="counts as 0 rows",
        counts_rows=False,
    ),
)
