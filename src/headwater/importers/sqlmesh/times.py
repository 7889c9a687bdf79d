"""SQLMesh's time macros. Their ends are inclusive: the last microsecond before ours."""

from __future__ import annotations

import re

from sqlglot import exp

from headwater.sql.parsing.parser import dialect_named

MACROS_PATH = "macros/intervals.sql"
MACROS = """\
{# Milliseconds since 1970 at a time such as 2024-01-31 06:00:00, in UTC. #}
{% macro epoch_millis(time) -%}
    {%- set year, month, day = time[:10].split('-') | map('int') -%}
    {%- set hour, minute, second = time[11:19].split(':') | map('int') -%}
    {#- Years start in March here, so that a leap day comes last. -#}
    {%- set years = year - (14 - month) // 12 -%}
    {%- set leap_days = years // 4 - years // 100 + years // 400 -%}
    {%- set days = years * 365 + leap_days + (153 * ((month + 9) % 12) + 2) // 5 + day - 719469 -%}
    {{ (((days * 24 + hour) * 60 + minute) * 60 + second) * 1000 }}
{%- endmacro %}
"""
MACRO_CALL = re.compile(r"\bepoch_millis\(")
READS_INTERVAL = re.compile(r"\b(start|end)_(date|time)(_inclusive)?\b")

_CLOCK = ("SL_CURRENT_DATE", "SL_CURRENT_TIMESTAMP", "(epoch_millis(SL_CURRENT_TIMESTAMP) | int)")
_POINTS = {
    "start": ("start_date", "start_time", "(epoch_millis(start_time) | int)"),
    "end": ("end_date_inclusive", "end_time_inclusive", "(epoch_millis(end_time) | int - 1)"),
    "execution": _CLOCK,
    "latest": _CLOCK,
}
_TYPES = {"date": "date", "dt": "timestamptz", "dtntz": "timestamp"}

IN_JINJA = {
    f"{point}_{form}": value
    for point, (day, time, millis) in _POINTS.items()
    for forms, value in {
        "ds date": day,
        "ts dtntz": time,
        "tstz dt": f"({time} ~ '+00:00')",
        "millis": millis,
        "epoch": f"({millis} / 1000)",
        "hour": f"({time}[11:13] | int)",
    }.items()
    for form in forms.split()
}
"""An expression for each macro's value."""


def in_sql(name: str, dialect: str) -> str:
    point, _, form = name.partition("_")
    if form in ("millis", "epoch", "hour"):
        return f"{{{{ {IN_JINJA[name][1:-1]} }}}}"
    is_zoned = form in ("tstz", "dt")
    text = f"'{{{{ {_POINTS[point][1]} }}}}+00:00'" if is_zoned else f"'{{{{ {IN_JINJA[name]} }}}}'"
    if form not in _TYPES:
        return text
    return f"CAST({text} AS {exp.DataType.build(_TYPES[form]).sql(dialect_named(dialect))})"
