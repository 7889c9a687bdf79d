"""The forms of single values, such as a duration, a SQL type or a cron, for declaring settings with."""

from __future__ import annotations

import re
from datetime import UTC, datetime

from headwater.errors import did_you_mean
from headwater.project.settings import fields
from headwater.project.settings.declare import Form, list_of
from headwater.project.settings.fields import YamlNode, by_name, each, text, texts
from headwater.sql.dialects import DIALECTS

CRON_NAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_SQL_TYPE = re.compile(r"[A-Za-z][\w ,()<>\[\]:]{0,500}")


def is_sql_type(written: str) -> bool:
    """Tell whether text has the shape of one SQL type, and so is safe to put in a CAST."""
    return bool(_SQL_TYPE.fullmatch(written)) and _is_one_bracketed_item(written)


def cron_named(written: str) -> str:
    """Return a cron of five fields, for a name such as @daily too. A ValueError says which field is wrong, if any."""
    from cronsim import CronSim, CronSimError

    cron = CRON_NAMES.get(written, written)
    if len(cron.split()) != 5:
        raise ValueError
    try:
        CronSim(cron, datetime(2000, 1, 1))
    except CronSimError as failure:
        raise ValueError(str(failure).lower()) from None
    return cron


def whole_number(least: int) -> Form:
    """Return the form of a whole number from `least` up."""
    return Form(fields.whole_number(least), {"type": "integer", "minimum": least})


def _dialect(node: YamlNode) -> str:
    name = text(node).lower()
    if name not in DIALECTS:
        hint = did_you_mean(name[:60], DIALECTS) or f"the dialects are {', '.join(sorted(DIALECTS))}"
        raise node.must_be("a known dialect", hint)
    return name


def _null_values(node: YamlNode) -> tuple[str, ...]:
    return (node.written,) if node.value is None and node.written else each(node, fields.any_text)


def _sql_type(node: YamlNode) -> str:
    written = text(node)
    if not is_sql_type(written):
        raise node.must_be("a SQL type", 'inside {...}, a type with a comma needs quotes: "decimal(10, 2)"')
    return written


def _is_one_bracketed_item(written: str) -> bool:
    depth = 0
    for character in written:
        depth += (character in "(<[") - (character in ")>]")
        if depth < 0 or (character == "," and depth == 0):
            return False
    return depth == 0


def _moment(node: YamlNode) -> str:
    try:
        moment = datetime.fromisoformat(text(node))
    except ValueError:
        raise node.must_be("a date such as 2024-01-31, or a time such as 2024-01-31 06:00") from None
    if moment.tzinfo:
        raise node.must_be("a time without a zone", "it is read in the project's `timezone`")
    if not 100 <= moment.year < 9000:
        raise node.must_be("in a year from 100 to 8999")
    return moment.isoformat(timespec="seconds")


def _schedule(node: YamlNode) -> str:
    try:
        return cron_named(text(node))
    except ValueError as failure:
        raise node.must_be("a cron of five fields, or a name such as @daily", str(failure) or None) from None


def _dag_name(node: YamlNode) -> str:
    if not re.fullmatch(r"[\w.-]{1,250}", text(node)):
        raise node.must_be("the name of a DAG", "that is at most 250 letters, digits, dots, dashes and underscores")
    return text(node)


def _database(node: YamlNode) -> str:
    if "." in text(node) or not text(node).isprintable():
        raise node.must_be("a name without a dot")
    return text(node)


def _roles(node: YamlNode) -> tuple[str, ...]:
    roles = texts(node)
    if not all(role.isprintable() for role in roles):
        raise node.must_be("names without invisible characters")
    return roles


def _separator(node: YamlNode) -> str:
    separator = {"tab": "\t", "\\t": "\t"}.get(node.written, node.written)
    if len(separator) != 1 or separator in '"\r\n\0':
        raise node.must_be('one character in quotes, such as ";", or the word tab')
    return separator


def _encoding(node: YamlNode) -> str:
    try:
        "a".encode(text(node))
    except (LookupError, ValueError):
        raise node.must_be("an encoding such as utf-8, utf-16 or windows-1252") from None
    return text(node)


def _date_format(node: YamlNode) -> str:
    written = text(node)
    try:
        if datetime.strptime(datetime(2001, 2, 3, tzinfo=UTC).strftime(written), written).year == 2001:
            return written
    except (ValueError, re.error):
        pass
    raise node.must_be('a pattern such as "%d/%m/%Y"')


def _timezone(node: YamlNode) -> str:
    import zoneinfo

    try:
        return zoneinfo.ZoneInfo(text(node)).key
    except (KeyError, ValueError, OSError):
        hint = did_you_mean(text(node), zoneinfo.available_timezones())
        raise node.must_be("a time zone such as Europe/Amsterdam", hint) from None


TEXT = Form(text, {"type": ["string", "number", "boolean"]})
PROSE = Form(fields.prose, {"type": ["string", "number", "boolean", "null"]})
"""Text that may be left empty."""
TEXTS = list_of(TEXT)
FLAG = Form(fields.flag, {"type": "boolean"})
FREE = Form(lambda node: by_name(node, YamlNode.plain), {"type": ["object", "null"]})
"""A mapping with any keys and values."""
DURATION = Form(fields.duration, {"type": "string", "pattern": r"^([0-9.]+ ?(ms|[smhdw]) ?)+$|\$\{"})
"""It is read as seconds."""
DIALECT = Form(_dialect, {"enum": sorted(DIALECTS)})
NULL_VALUES = list_of(PROSE).read_with(_null_values)
ROLES = TEXTS.read_with(_roles)
CRON = TEXT.read_with(_schedule)
DAG_NAME = TEXT.read_with(_dag_name)
DATABASE = TEXT.read_with(_database)
DATE_FORMAT = TEXT.read_with(_date_format)
ENCODING = TEXT.read_with(_encoding)
LOCAL_TIME = TEXT.read_with(_moment)
"""It is read as `2024-01-31T00:00:00`."""
SEPARATOR = TEXT.read_with(_separator)
SQL_TYPE = TEXT.read_with(_sql_type)
TIMEZONE = TEXT.read_with(_timezone)
