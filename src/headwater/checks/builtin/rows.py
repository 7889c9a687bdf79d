"""The checks that look at one row at a time."""

from __future__ import annotations

from collections.abc import Callable
from itertools import combinations

from headwater.checks.definition import Alias, CheckDefinition, EachRow
from headwater.checks.target import EXACT_NUMBER, Target, all_of, any_of, is_nan, may_be_nan
from headwater.sql.types import family

_EMAIL = r"^[^@\s]+@[^@\s.]+(\.[^@\s.]+)+$"
_URL = r"^(https?|ftp)://[^\s/?#.][^\s]*$"
_UUID = "^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$"
_HTTP_METHOD = "^(GET|HEAD|POST|PUT|DELETE|CONNECT|OPTIONS|TRACE|PATCH)$"
_SUM_TOLERANCE = "1e-9"


def _regexes(target: Target) -> list[str]:
    return [f"({target.sql.regex_search(target.text, pattern)})" for pattern in target["pattern"]]


def _likes(target: Target) -> list[str]:
    return [target.sql.like(target.text, each) for each in target["like"]]


def _matching(target: Target, conditions: list[str]) -> EachRow:
    fails = f"NOT {(all_of if target.get('match_on') == 'all' else any_of)(conditions)}"
    return EachRow(fails if target.get("allow_null", True) else f"{target.column} IS NULL OR {fails}")


def _has_form(pattern: str) -> Callable[[Target], EachRow]:
    return lambda target: EachRow(f"NOT ({target.sql.regex_search(target.text, pattern)})")


def _greater_than(target: Target) -> EachRow:
    a, b = target.column_named("column_a"), target.column_named("column_b")
    fails = f"NOT ({a} {'>=' if target.get('or_equal') else '>'} {b})"
    if may_be_nan(target.type_of(target["column_a"])):
        fails += f" OR ({is_nan(a)} AND {b} IS NOT NULL)"
    return EachRow(fails)


def _accepted_pairs(target: Target) -> EachRow:
    a, b = target.column_named("column_a"), target.column_named("column_b")
    pairs = (
        f"({a} = {target.literal(x, 'column_a')} AND {b} = {target.literal(y, 'column_b')})" for x, y in target["pairs"]
    )
    return EachRow(f"{a} IS NOT NULL AND {b} IS NOT NULL AND NOT {any_of(pairs)}")


def _columns_sum(target: Target) -> EachRow:
    def widened(name: str) -> str:
        is_integer = family(target.type_of(name)) == "integer"
        return target.cast(target.quoted(name), EXACT_NUMBER) if is_integer else target.quoted(name)

    total = " + ".join(map(widened, target["columns"]))
    return EachRow(f"abs({total} - {target.sql.literal(target['total'])}) > {_SUM_TOLERANCE}")


ROW_CHECKS = (
    CheckDefinition(
        "not_null",
        "column",
        "no value is NULL",
        lambda target: EachRow(f"{target.column} IS NULL"),
        ("expect_column_values_to_not_be_null",),
        on_null="fails",
    ),
    CheckDefinition(
        "is_null",
        "column",
        "every value is NULL",
        lambda target: EachRow(f"{target.column} IS NOT NULL"),
        ("expect_column_values_to_be_null",),
    ),
    CheckDefinition(
        "accepted_values",
        "column values",
        "every value is listed",
        lambda target: EachRow(f"NOT {target.is_listed(target.column)}"),
        (
            "expect_column_values_to_be_in_set",
            "expect_column_distinct_values_to_be_in_set",
            "ExpectColumnDistinctValuesToBeInSet",
        ),
    ),
    CheckDefinition(
        "not_accepted_values",
        "column values",
        "no value is listed",
        lambda target: EachRow(target.is_listed(target.column)),
        ("expect_column_values_to_not_be_in_set",),
    ),
    CheckDefinition(
        "between",
        "column min|max inclusive?",
        "every value is in range",
        lambda target: EachRow(f"NOT {target.value_in_range(target.column)}"),
        ("expect_column_values_to_be_between", "accepted_range"),
    ),
    CheckDefinition(
        "matches",
        "column pattern match_on? allow_null?",
        "every value has a match of a regular expression",
        lambda target: _matching(target, _regexes(target)),
        (
            Alias("expect_column_values_to_match_regex", {"allow_null": False}, mostly=0.95),
            "expect_column_values_to_match_regex_list",
            "match_regex_pattern_list",
        ),
    ),
    CheckDefinition(
        "not_matches",
        "column pattern",
        "no value has a match of any of the regular expressions",
        lambda target: EachRow(any_of(_regexes(target))),
        (
            "expect_column_values_to_not_match_regex",
            "expect_column_values_to_not_match_regex_list",
            "not_match_regex_pattern_list",
        ),
    ),
    CheckDefinition(
        "like",
        "column like match_on?",
        "every value is LIKE a pattern",
        lambda target: _matching(target, _likes(target)),
        (
            "expect_column_values_to_match_like_pattern",
            "expect_column_values_to_match_like_pattern_list",
            "match_like_pattern_list",
        ),
    ),
    CheckDefinition(
        "not_like",
        "column like",
        "no value is LIKE any of the patterns",
        lambda target: EachRow(any_of(_likes(target))),
        (
            "expect_column_values_to_not_match_like_pattern",
            "expect_column_values_to_not_match_like_pattern_list",
            "not_match_like_pattern_list",
            "count_by_value",
        ),
    ),
    CheckDefinition(
        "length",
        "column min|max|equals inclusive?",
        "every value has so many characters",
        lambda target: EachRow(f"NOT {target.in_range(f'length({target.text})')}"),
        (
            "expect_column_value_lengths_to_equal",
            "expect_column_value_lengths_to_be_between",
            "string_length_equal",
            "string_length_between",
        ),
    ),
    CheckDefinition(
        "not_empty_string",
        "column trim?",
        "no value is empty or, unless `trim` is false, only spaces",
        lambda target: EachRow(f"trim({target.text}) = ''" if target.get("trim", True) else f"{target.text} = ''"),
    ),
    CheckDefinition("valid_email", "column", "every value has the form of an email address", _has_form(_EMAIL)),
    CheckDefinition("valid_url", "column", "every value is an http, https or ftp URL", _has_form(_URL)),
    CheckDefinition("valid_uuid", "column", "every value is a UUID with its hyphens", _has_form(_UUID)),
    CheckDefinition(
        "valid_http_method", "column", "every value is an HTTP method, in capitals", _has_form(_HTTP_METHOD)
    ),
    CheckDefinition(
        "expression",
        "sql",
        "no row makes the condition false",
        lambda target: EachRow(f"NOT {all_of(map(target.condition, target['sql']))}"),
        ("expression_is_true", "forall"),
    ),
    CheckDefinition(
        "columns_equal",
        "column_a column_b",
        "a equals b in every row",
        lambda target: EachRow(f"{target.column_named('column_a')} IS DISTINCT FROM {target.column_named('column_b')}"),
        ("expect_column_pair_values_to_be_equal",),
        on_null="equals only NULL",
    ),
    CheckDefinition(
        "greater_than",
        "column_a column_b or_equal?",
        "a is greater than b in every row",
        _greater_than,
        ("expect_column_pair_values_a_to_be_greater_than_b",),
    ),
    CheckDefinition(
        "accepted_pairs",
        "column_a column_b pairs",
        "every (a, b) is listed",
        _accepted_pairs,
        ("expect_column_pair_values_to_be_in_set",),
    ),
    CheckDefinition(
        "distinct_in_row",
        "columns",
        "within a row, no two of the columns are equal",
        lambda target: EachRow(any_of(f"{a} = {b}" for a, b in combinations(target.columns, 2))),
        ("expect_select_column_values_to_be_unique_within_record",),
        rule=lambda given: None if len(given["columns"]) > 1 else "needs two columns or more",
    ),
    CheckDefinition(
        "columns_sum",
        "columns total",
        "in every row the columns add up to the total, within 1e-9",
        _columns_sum,
        ("expect_multicolumn_sum_to_equal",),
    ),
)
