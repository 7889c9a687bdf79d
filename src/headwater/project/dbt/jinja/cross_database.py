"""dbt's cross-database macros, which give the same value on every warehouse.

Each entry is a macro's signature, and its SQL for each adapter that differs from `default`. The SQL is a format string
over the arguments, or a function of them.
"""

from __future__ import annotations

import datetime
from collections.abc import Callable
from typing import Any

from headwater.project.dbt.jinja.sandbox import ACTIVE, HintedError
from headwater.project.templates.warehouse.relations import Column

Spellings = dict[str, str | Callable[..., Any]]

_FINER = {"hour": ("day", 24), "minute": ("hour", 60), "second": ("minute", 60)}
_FINER |= {"millisecond": ("minute", 60_000), "microsecond": ("minute", 60_000_000)}


def dbt(name: str, *args: Any) -> Any:
    """Call another of dbt's macros, or what the project has put in its place."""
    return ACTIVE.get().macros.built_in(name)(*args)


def _duckdb_dateadd(datepart: str, interval: Any, start: Any) -> str:
    unit, times = {"quarter": ("month", 3), "week": ("day", 7)}.get(datepart.lower(), (datepart.lower(), 1))
    count = f"cast({interval} as bigint)" if times == 1 else f"(cast({interval} as bigint) * {times})"
    return f"({start} + {count} * interval 1 {unit})"


def _spark_dateadd(datepart: str, interval: Any, start: Any) -> str:
    return f"timestampadd({datepart}, cast({interval} as int), to_timestamp({start}))"


def _weeks_between(first: Any, second: Any, divide: str) -> str:
    """Count the Sundays that start between two days."""
    days = [f"date_part('dow', ({each})::timestamp)" for each in (first, second)]
    rest = (
        f"case when {days[0]} <= {days[1]} then case when {first} <= {second} then 0 else -1 end "
        f"else case when {first} <= {second} then 1 else 0 end end"
    )
    return f"({dbt('datediff', first, second, 'day')} {divide} 7 + {rest})"


def _duckdb_datediff(first: Any, second: Any, datepart: str) -> str:
    if datepart == "week":
        return _weeks_between(first, second, "//")
    return f"(date_diff('{datepart}', {first}::timestamp, {second}::timestamp))"


def _postgres_datediff(first: Any, second: Any, datepart: str) -> str:
    """Count the boundaries between two times: those of the next larger unit, and then the rest."""
    if datepart == "day":
        return f"(({second})::date - ({first})::date)"
    if datepart == "week":
        return _weeks_between(first, second, "/")
    if datepart not in ("year", "quarter", "month", *_FINER):
        raise HintedError(f"datediff has no date part `{datepart}` on Postgres")
    kind = "timestamp" if datepart in _FINER else "date"
    ends = [f"date_part('{datepart}', ({each})::{kind})" for each in (second, first)]
    rest = " - ".join(f"floor({each})" if datepart.endswith("second") else each for each in ends)
    if datepart == "year":
        return f"({rest})"
    larger, times = {"quarter": ("year", 4), "month": ("year", 12), **_FINER}[datepart]
    return f"({_postgres_datediff(first, second, larger)} * {times} + {rest})"


def _last_day(date: Any, datepart: str) -> str:
    step = ("month", "3") if datepart == "quarter" else (datepart, "1")
    return f"cast({dbt('dateadd', 'day', '-1', dbt('dateadd', *step, dbt('date_trunc', datepart, date)))} as date)"


def _listagg(whole: str, limited: str, ordered: str = "{}") -> Callable[..., str]:
    def sql(measure: Any, delimiter: Any, order: Any, limit: Any) -> str:
        parts = {"measure": measure, "delimiter": delimiter, "order": ordered.format(order) if order else ""}
        return (limited if limit else whole).format(limit=limit, **parts)

    return sql


def _bigquery_split_part(text: Any, delimiter: Any, number: Any) -> str:
    parts = f"split({text}, {delimiter})"
    return f"{parts}[safe_offset({int(number) - 1 if int(number) >= 0 else f'array_length({parts}) + {number}'})]"


def _array(filled: str, empty: str) -> Callable[..., str]:
    def sql(inputs: Any, data_type: Any) -> str:
        type_ = data_type or Column.translate_type("integer")
        return filled.format(" , ".join(map(str, inputs))) if inputs else empty.format(type_)

    return sql


def _intervals_between(start: Any, end: Any, datepart: str) -> Any:
    table = ACTIVE.get().statements.run_query(f"select {dbt('datediff', start, end, datepart)}")
    return table[0][0] if table else 1


def _powers_of_two(upper_bound: Any) -> int:
    if upper_bound <= 0:
        raise HintedError("upper bound must be positive")
    return max(1, (int(upper_bound) - 1).bit_length())


def _series(upper_bound: Any) -> str:
    bits = range(dbt("get_powers_of_two", upper_bound))
    total = " + ".join(f"p{bit}.generated_number * power(2, {bit})" for bit in bits)
    joined = " cross join ".join(f"p as p{bit}" for bit in bits)
    return (
        "with p as (select 0 as generated_number union all select 1), "
        f"unioned as (select {total} + 1 as generated_number from {joined}) "
        f"select * from unioned where generated_number <= {upper_bound} order by generated_number"
    )


def _date_spine(datepart: str, start: Any, end: Any) -> str:
    numbers = dbt("generate_series", dbt("get_intervals_between", start, end, datepart))
    day = dbt("dateadd", datepart, "row_number() over (order by 1) - 1", start)
    return (
        f"with rawdata as ({numbers}), all_periods as (select ({day}) as date_{datepart} from rawdata) "
        f"select * from all_periods where date_{datepart} <= {end}"
    )


def _type(label: str) -> Spellings:
    return {"default": lambda: Column.translate_type(label)}


def _as_text(field: Any) -> str:
    return f"cast({field} as {Column.translate_type('string')})"


def _equals(first: Any, second: Any) -> str:
    if not ACTIVE.get().scope.are_nulls_equal:
        return f"({first} = {second})"
    return f"coalesce(({first} = {second}) or ({first} is null and {second} is null), false)"


def _escaped(by: str) -> Callable[[Any], str]:
    return lambda expression: str(expression).replace("'", by)


CROSS_DATABASE: dict[str, Spellings] = {
    "type_string": _type("string"),
    "type_timestamp": _type("timestamp"),
    "type_float": {"default": lambda: ACTIVE.get().scope.float_type or Column.translate_type("float")},
    "type_bigint": _type("bigint"),
    "type_int": _type("integer"),
    "type_boolean": _type("boolean"),
    "type_numeric": {"default": lambda: Column.numeric_type("numeric", 28, 6)},
    "current_timestamp": {
        "default": "current_timestamp()",
        "duckdb": "now()",
        "postgres": "now()",
        "redshift": "getdate()",
        "snowflake": "convert_timezone('UTC', current_timestamp())",
    },
    "current_timestamp_backcompat": {
        "default": "current_timestamp::timestamp",
        "bigquery": "current_timestamp",
        "spark": "current_timestamp()",
    },
    "current_timestamp_in_utc_backcompat": {
        "default": "(current_timestamp at time zone 'utc')::timestamp",
        "snowflake": "convert_timezone('UTC', current_timestamp::timestamp)::timestamp",
        "bigquery": "current_timestamp",
        "spark": "current_timestamp()",
    },
    "except": {"default": "except", "bigquery": "except distinct"},
    "intersect": {"default": "intersect", "bigquery": "intersect distinct"},
    "array_construct inputs? data_type?": {
        "default": _array("array[ {} ]", "array[]::{}[]"),
        "snowflake": _array("array_construct( {} )", "array_construct()"),
        "bigquery": _array("[ {} ]", "ARRAY<{}>[]"),
        "spark": _array("array( {} )", "array()"),
    },
    "array_append array new_element": {
        "default": "array_append({0}, {1})",
        "bigquery": "array_concat({0}, [{1}])",
        "spark": "concat({0}, array({1}))",
    },
    "array_concat array_1 array_2": {
        "default": "array_cat({0}, {1})",
        "bigquery": "array_concat({0}, {1})",
        "spark": "concat({0}, {1})",
    },
    "concat fields": {
        "default": lambda fields: " || ".join(map(str, fields)),
        "spark": lambda fields: f"concat({', '.join(map(str, fields))})",
    },
    "hash field": {
        "default": lambda field: f"md5({_as_text(field)})",
        "bigquery": lambda field: f"to_hex(md5({_as_text(field)}))",
    },
    "length expression": {"default": "length({0})"},
    "position substring_text string_text": {"default": "position({0} in {1})", "bigquery": "strpos({1}, {0})"},
    "replace field old_chars new_chars": {"default": "replace({0}, {1}, {2})"},
    "right string_text length_expression": {
        "default": "right({0}, {1})",
        "bigquery": "case when {1} = 0 then '' else substr({0}, -1 * ({1})) end",
    },
    "split_part string_text delimiter_text part_number": {
        "default": "split_part({0}, {1}, {2})",
        "duckdb": "string_split({0}, {1})[{2}]",
        "bigquery": _bigquery_split_part,
    },
    "escape_single_quotes expression": {
        "default": _escaped("''"),
        **dict.fromkeys(("snowflake", "bigquery", "spark"), _escaped("\\'")),
    },
    "string_literal value": {"default": "'{0}'"},
    "any_value expression": {"default": "any_value({0})", "duckdb": "arbitrary({0})", "postgres": "min({0})"},
    "bool_or expression": {"default": "bool_or({0})", "snowflake": "boolor_agg({0})", "bigquery": "logical_or({0})"},
    "listagg measure delimiter_text=',' order_by_clause? limit_num?": {
        "default": _listagg(
            "listagg({measure}, {delimiter}) {order}",
            "array_to_string(array_slice(array_agg({measure}) {order}, 0, {limit}), {delimiter})",
            "within group ({})",
        ),
        "duckdb": _listagg(
            "string_agg({measure}, {delimiter} {order})",
            "list_aggr((array_agg({measure} {order}))[1:{limit}], 'string_agg', {delimiter})",
        ),
        "postgres": _listagg(
            "string_agg({measure}, {delimiter} {order})",
            "array_to_string((array_agg({measure} {order}))[1:{limit}], {delimiter})",
        ),
        "bigquery": _listagg(
            "string_agg({measure}, {delimiter} {order})", "string_agg({measure}, {delimiter} {order} limit {limit})"
        ),
        "spark": _listagg(
            "array_join(collect_list({measure}), {delimiter})",
            "array_join(slice(collect_list({measure}), 1, {limit}), {delimiter})",
        ),
    },
    "cast field type": {"default": "cast({0} as {1})"},
    "safe_cast field type": {
        "default": "cast({0} as {1})",
        "snowflake": "try_cast({0} as {1})",
        "bigquery": "safe_cast({0} as {1})",
    },
    "cast_bool_to_text field": {"default": _as_text},
    "equals expr1 expr2": {"default": _equals},
    "date year month day": {"default": lambda *parts: f"cast('{datetime.date(*parts)}' as date)"},
    "dateadd datepart interval from_date_or_timestamp": {
        "default": "dateadd({0}, {1}, {2})",
        "duckdb": _duckdb_dateadd,
        "postgres": "{2} + ((interval '1 {0}') * ({1}))",
        "redshift": "dateadd({0}, {1}, {2})",
        "bigquery": "datetime_add(cast({2} as datetime), interval {1} {0})",
        "spark": _spark_dateadd,
    },
    "datediff first_date second_date datepart": {
        "default": "datediff({2}, {0}, {1})",
        "duckdb": _duckdb_datediff,
        "postgres": _postgres_datediff,
        "redshift": "datediff({2}, {0}, {1})",
        "bigquery": "datetime_diff(cast({1} as datetime), cast({0} as datetime), {2})",
        "spark": "timestampdiff({2}, date_trunc('{2}', to_timestamp({0})), date_trunc('{2}', to_timestamp({1})))",
    },
    "date_trunc datepart date": {
        "default": "date_trunc('{0}', {1})",
        "bigquery": "timestamp_trunc(cast({1} as timestamp), {0})",
    },
    "last_day date datepart": {"default": _last_day},
    "default_last_day date datepart": {"default": _last_day},
    "get_intervals_between start_date end_date datepart": {"default": _intervals_between},
    "get_powers_of_two upper_bound": {"default": _powers_of_two},
    "generate_series upper_bound": {
        "default": _series,
        "duckdb": "select generate_series as generated_number from generate_series(1, {0})",
    },
    "date_spine datepart start_date end_date": {"default": _date_spine},
}
