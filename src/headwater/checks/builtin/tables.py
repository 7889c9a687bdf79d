"""The checks that look at many rows together."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headwater.checks.bound import PRIMARY_KEY
from headwater.checks.definition import TIMES, Alias, CheckDefinition, Measure, Search
from headwater.checks.target import ROWS, Target, all_of, any_of
from headwater.sql.types import family

_IGNORED = "is ignored"
_MOST_COUNTED_SINGLY = 200


def _repeats(target: Target, *, nulls: str) -> Search:
    """Find repeated keys. `nulls` are `ignored`, `equal` or `failing`."""
    key = ", ".join(target.columns)
    has_null = any_of(f"{column} IS NULL" for column in target.columns)
    whole = key if len(target.columns) == 1 and nulls != "equal" else target.sql.as_one(target.columns)
    if nulls != "equal" and len(target.columns) > 1:
        whole = f"CASE WHEN NOT {has_null} THEN {whole} END"
    rows = target.count(f"NOT {has_null}") if nulls == "ignored" else target.count()
    return Search(
        f"SELECT {key}, count(*) AS {target.sql.quote(TIMES)} FROM {ROWS} "
        + (f"WHERE NOT {has_null} " if nulls == "ignored" else "")
        + f"GROUP BY {key} HAVING count(*) > 1"
        + (f" OR {has_null}" if nulls == "failing" else ""),
        skip_if=f"count(DISTINCT {target.filtered(whole)}) = {rows}",
        grouped=True,
    )


def _measure_in_range(aggregate: Callable[[Target], str]) -> Callable[[Target], Measure]:
    return lambda target: Measure(target.in_range(aggregate(target)), aggregate(target))


def _statistic(name: str, meaning: str, aggregate: Callable[[Target], str], *aliases: str) -> CheckDefinition:
    def test(target: Target) -> Measure:
        return Measure(target.value_in_range(aggregate(target)), aggregate(target))

    arguments, asserts = "column min|max inclusive?", f"{meaning} is in range"
    return CheckDefinition(name, arguments, asserts, test, aliases, _IGNORED, counts_rows=False)


def _quantiles_of(target: Target, shares: list[float]) -> tuple[list[str], str | None]:
    """Return an aggregate for each quantile, and what they read if that is not the table's one scan."""
    if not target.sql.quantile_is_window:
        return [target.sql.quantile(target.number, share) for share in shares], None
    number = target.as_float(target.column)
    windows = ", ".join(f"{target.sql.quantile(number, share)} AS q{place}" for place, share in enumerate(shares))
    return [f"max(q{place})" for place in range(len(shares))], f"(SELECT {windows} FROM {ROWS}) AS quantiles"


def _median(target: Target) -> Measure:
    [found], source = _quantiles_of(target, [0.5])
    return Measure(target.value_in_range(found), found, source)


def _quantiles(target: Target) -> Measure:
    found, source = _quantiles_of(target, [percent / 100 for percent in target["quantiles"]])
    ranges = zip(
        found, map(target.sql.literal, target["lowers"]), map(target.sql.literal, target["uppers"]), strict=True
    )
    holds = all_of(f"{each} BETWEEN {lower} AND {upper}" for each, lower, upper in ranges)
    return Measure(holds, target.as_text(*[part for each in found for part in ("', '", each)][1:]), source)


def _one_range_each(given: dict[str, Any]) -> str | None:
    if not len(given["quantiles"]) == len(given["lowers"]) == len(given["uppers"]):
        return "needs as many `lowers` and `uppers` as `quantiles`"
    return None if all(0 <= quantile <= 100 for quantile in given["quantiles"]) else "takes `quantiles` from 0 to 100"


def _missing_values(target: Target) -> str:
    """Return SQL that counts the listed values that do not occur.

    Only the engine knows which listed values are equal, as under a collation. But it cannot add up thousands.
    """
    # As numbers, 1, 1.0 and true are one value. As text they are three.
    values = target["values"] if family(target.type_of(target["column"])) == "text" else set(target["values"])
    wanted = sorted(set(map(target.literal, values)))
    if len(wanted) <= _MOST_COUNTED_SINGLY:
        counts = (target.count(f"{target.column} = {each}") for each in wanted)
        return f"({' + '.join(f'CASE WHEN {count} = 0 THEN 1 ELSE 0 END' for count in counts)})"
    listed_value = f"CASE WHEN {target.is_listed(target.column)} THEN {target.column} END"
    return f"({len(wanted)} - count(DISTINCT {target.filtered(listed_value)}))"


def _has_values(target: Target, *, only: bool) -> Measure:
    missing = _missing_values(target)
    if not only:
        return Measure(f"{missing} = 0", target.as_text(missing, "' of them missing'"))
    others = target.count(f"NOT {target.is_listed(target.column)}")
    return Measure(
        f"{missing} + {others} = 0", target.as_text(missing, "' missing, and others in '", others, "' rows'")
    )


def _most_common(target: Target) -> Measure:
    counts = (
        f"(SELECT {target.column} AS item, rank() OVER (ORDER BY count(*) DESC) AS place FROM {ROWS} "
        f"WHERE {target.column} IS NOT NULL GROUP BY {target.column}) AS counts WHERE place = 1"
    )
    listed = f"CASE WHEN {target.is_listed('item')} THEN 1 ELSE 0 END"
    found = f"min(CASE WHEN NOT {target.is_listed('item')} THEN {target.cast('item', 'TEXT')} END)"
    return Measure(f"{'max' if target.get('ties_okay') else 'min'}({listed}) = 1", found, counts)


def _z_score(target: Target) -> Search:
    limit, x = target.sql.literal(target["threshold"]), target.as_float(target.column)
    mean, spread = f"avg({target.number})", f"nullif(stddev_samp({target.number}), 0)"
    least, most = f"min({target.number})", f"max({target.number})"
    return Search(
        f"SELECT {target.column} FROM {ROWS} WHERE abs({x} - (SELECT avg({x}) FROM {ROWS})) "
        f">= {limit} * (SELECT nullif(stddev_samp({x}), 0) FROM {ROWS})",
        # Rounding can give equal values a tiny deviation, and a mean that is further from them.
        skip_if=f"({most} - {least} = 0 OR greatest({most} - {mean}, {mean} - {least}) < {limit} * {spread})",
    )


def _divergence(target: Target, shares: str) -> Measure:
    """Measure the divergence of `p` from `q`, in nats. A value that `q` does not allow makes it infinite."""
    term = f"CASE WHEN q > 0 THEN p * ln(p / q) ELSE {target.sql.literal(float('inf'))} END"
    return Measure(f"sum({term}) < {target.sql.literal(target['threshold'])}", f"sum({term})", shares)


def _shares(target: Target, column: str, name: str) -> str:
    return (
        f"(SELECT {column} AS item, {target.as_float('count(*)')} / sum(count(*)) OVER () AS {name} "
        f"FROM {ROWS} WHERE {column} IS NOT NULL GROUP BY {column})"
    )


def _distribution(target: Target) -> Measure:
    cases = " ".join(
        f"WHEN {target.literal(item)} THEN {target.sql.literal(q)}" for item, q in target["distribution"].items()
    )
    return _divergence(
        target, f"(SELECT p, CASE item {cases} END AS q FROM {_shares(target, target.column, 'p')} AS seen) AS shares"
    )


def _kl_divergence(target: Target) -> Measure:
    first, second = (
        _shares(target, target.column_named("column_a"), "p"),
        _shares(target, target.column_named("column_b"), "q"),
    )
    return _divergence(target, f"{first} AS a LEFT JOIN {second} AS b ON a.item = b.item")


def _chi_square(target: Target) -> Measure:
    a, b = target.column_named("column_a"), target.column_named("column_b")
    cells = (
        f"(SELECT {target.as_float('count(*)')} AS seen, sum(count(*)) OVER (PARTITION BY {a}) AS of_a, "
        f"sum(count(*)) OVER (PARTITION BY {b}) AS of_b FROM {ROWS} "
        f"WHERE {a} IS NOT NULL AND {b} IS NOT NULL GROUP BY {a}, {b}) AS cells"
    )
    # This form of the statistic needs no row for a pair that never occurs.
    statistic = "sum(seen) * (sum(seen * seen / of_a / of_b) - 1)"
    sign = ">" if target.get("dependent", True) else "<="
    return Measure(f"{statistic} {sign} {target.sql.literal(target['critical_value'])}", statistic, cells)


def _span(target: Target) -> str:
    count, unit = target.get("interval", 1), target.get("datepart")
    return target.sql.interval(count, unit) if unit else target.sql.literal(count)


def _recency(target: Target) -> Measure:
    age = target.sql.interval(round(target["within"]), "second") if target.get("within") else _span(target)
    latest = target.cast(f"max({target.value})", "TIMESTAMP WITH TIME ZONE")
    return Measure(f"coalesce({latest} >= {target.sql.literal(target.now)} - {age}, FALSE)", f"max({target.value})")


def _partition(target: Target) -> str:
    return (
        f"PARTITION BY {', '.join(map(target.quoted, target['partition_by']))} " if target.get("partition_by") else ""
    )


def _sequential(target: Target) -> Search:
    x, before = target.column, target.sql.quote("value before")
    return Search(
        f"SELECT * FROM (SELECT {x}, lag({x}) OVER ({_partition(target)}ORDER BY {x}) AS {before} "
        f"FROM {ROWS} WHERE {x} IS NOT NULL) AS headwater_steps WHERE {x} <> {before} + {_span(target)}"
    )


def _exclusive_ranges(target: Target) -> Search:
    lower, upper, following = (
        target.column_named("lower_column"),
        target.column_named("upper_column"),
        target.sql.quote("next starts"),
    )
    clash = {"allowed": ">", "not_allowed": "<>", "required": ">="}[target.get("gaps", "allowed")]
    backwards = ">" if target.get("zero_length_range_allowed") else ">="
    return Search(
        f"SELECT * FROM (SELECT {lower}, {upper}, lead({lower}) OVER ({_partition(target)}ORDER BY {lower}, {upper}) "
        f"AS {following} FROM {ROWS} WHERE {lower} IS NOT NULL) AS headwater_ranges WHERE {lower} {backwards} {upper} "
        f"OR {upper} {clash} {following} OR ({upper} IS NULL AND {following} IS NOT NULL)"
    )


TABLE_CHECKS = (
    CheckDefinition(
        "unique",
        "columns nulls_equal?",
        "no value, or combination of values, comes twice",
        lambda target: _repeats(
            target, nulls="equal" if target.get("nulls_equal", len(target.columns) > 1) else "ignored"
        ),
        (
            "expect_column_values_to_be_unique",
            Alias("expect_compound_columns_to_be_unique", {"nulls_equal": True}),
            Alias("unique_combination_of_columns", {"nulls_equal": True}),
            Alias("unique_values", {"nulls_equal": True}, each_column=True),
            "is_col_value_not_unique",
        ),
        on_null="is ignored in one column; equals NULL in several",
    ),
    CheckDefinition(
        PRIMARY_KEY,
        "columns",
        "the key is never NULL and never comes twice",
        lambda target: _repeats(target, nulls="failing"),
        on_null="fails",
    ),
    CheckDefinition(
        "row_count",
        "min|max|equals|more_than",
        "the table has so many rows",
        _measure_in_range(Target.count),
        (
            "expect_table_row_count_to_equal",
            "expect_table_row_count_to_be_between",
            "number_of_rows",
            "is_row_count_to_be_between",
        ),
        on_null="counts",
        on_empty="counts as 0 rows",
        counts_rows=False,
    ),
    CheckDefinition(
        "at_least_one",
        "column",
        "some value is not NULL",
        lambda target: Measure(f"count({target.value}) > 0", f"count({target.value})"),
        on_null=_IGNORED,
        on_empty="fails",
        counts_rows=False,
    ),
    CheckDefinition(
        "not_constant",
        "column",
        "there is more than one distinct value",
        lambda target: Measure(f"count(DISTINCT {target.value}) > 1", f"count(DISTINCT {target.value})"),
        on_null=_IGNORED,
        on_empty="fails",
        counts_rows=False,
    ),
    CheckDefinition(
        "not_null_proportion",
        "column min|max",
        "the share of values that are not NULL is in range",
        _measure_in_range(lambda target: f"{target.as_float(f'count({target.value})')} / nullif({target.count()}, 0)"),
        on_null="counts",
        counts_rows=False,
    ),
    CheckDefinition(
        "distinct_count",
        "column min|max|equals",
        "there are so many distinct values",
        _measure_in_range(lambda target: f"count(DISTINCT {target.value})"),
        ("expect_column_unique_value_count_to_be_between",),
        on_null=_IGNORED,
        on_empty="counts as 0 rows",
        counts_rows=False,
    ),
    CheckDefinition(
        "distinct_proportion",
        "column min|max inclusive?",
        "the number of distinct values over that of all values is in range",
        _measure_in_range(
            lambda target: f"{target.as_float(f'count(DISTINCT {target.value})')} / nullif(count({target.value}), 0)"
        ),
        ("expect_column_proportion_of_unique_values_to_be_between",),
        on_null=_IGNORED,
        counts_rows=False,
    ),
    CheckDefinition(
        "contains_values",
        "column values",
        "each listed value occurs",
        lambda target: _has_values(target, only=False),
        ("expect_column_distinct_values_to_contain_set",),
        on_null=_IGNORED,
        on_empty="fails",
        counts_rows=False,
    ),
    CheckDefinition(
        "exact_values",
        "column values",
        "each listed value occurs, and no other",
        lambda target: _has_values(target, only=True),
        ("expect_column_distinct_values_to_equal_set",),
        on_null=_IGNORED,
        on_empty="fails",
        counts_rows=False,
    ),
    CheckDefinition(
        "most_common",
        "column values ties_okay?",
        "the most frequent value is listed; in a tie all are, or with `ties_okay` one",
        _most_common,
        ("expect_column_most_common_value_to_be_in_set",),
        on_null=_IGNORED,
        counts_rows=False,
    ),
    _statistic("min_between", "the minimum", lambda target: f"min({target.value})", "expect_column_min_to_be_between"),
    _statistic("max_between", "the maximum", lambda target: f"max({target.value})", "expect_column_max_to_be_between"),
    _statistic("sum_between", "the sum", lambda target: f"sum({target.value})", "expect_column_sum_to_be_between"),
    _statistic(
        "mean_between",
        "the mean",
        lambda target: f"avg({target.value})",
        "expect_column_mean_to_be_between",
        "mean_in_range",
    ),
    CheckDefinition(
        "median_between",
        "column min|max inclusive?",
        "the median is in range",
        _median,
        ("expect_column_median_to_be_between",),
        _IGNORED,
        counts_rows=False,
    ),
    _statistic(
        "stddev_between",
        "the sample standard deviation",
        lambda target: f"stddev_samp({target.value})",
        "expect_column_stdev_to_be_between",
        "stddev_in_range",
    ),
    CheckDefinition(
        "quantiles_between",
        "column quantiles lowers uppers",
        "each quantile (0 to 100, interpolated) is in its own range",
        _quantiles,
        ("expect_column_quantile_values_to_be_between",),
        on_null=_IGNORED,
        counts_rows=False,
        rule=_one_range_each,
    ),
    CheckDefinition(
        "z_score",
        "column threshold",
        "no value is this many sample standard deviations from the mean",
        _z_score,
        ("expect_column_value_z_scores_to_be_less_than",),
        on_null=_IGNORED,
    ),
    CheckDefinition(
        "distribution",
        "column distribution threshold",
        "the KL divergence from the given shares, in nats, is below the threshold; an unlisted value fails",
        _distribution,
        ("expect_column_kl_divergence_to_be_less_than",),
        on_null=_IGNORED,
        counts_rows=False,
    ),
    CheckDefinition(
        "kl_divergence",
        "column_a column_b threshold",
        "the KL divergence of a's values from b's, in nats, is below the threshold",
        _kl_divergence,
        on_null=_IGNORED,
        counts_rows=False,
    ),
    CheckDefinition(
        "chi_square",
        "column_a column_b critical_value dependent?",
        "the chi-square of a and b is over the critical value; with `dependent: false`, it is not",
        _chi_square,
        on_null=_IGNORED,
        counts_rows=False,
    ),
    CheckDefinition(
        "recency",
        "column within|datepart interval?",
        "the latest time is no older than `within`, or than `interval` times `datepart`",
        _recency,
        on_null=_IGNORED,
        on_empty="fails",
        counts_rows=False,
    ),
    CheckDefinition(
        "sequential_values",
        "column interval? datepart? partition_by?",
        "the sorted values step by the interval (1)",
        _sequential,
        on_null=_IGNORED,
    ),
    CheckDefinition(
        "mutually_exclusive_ranges",
        "lower_column upper_column partition_by? gaps? zero_length_range_allowed?",
        "each row's range runs forward and overlaps no other",
        _exclusive_ranges,
        on_null="is ignored as a start; as an end, the range is open",
    ),
)
