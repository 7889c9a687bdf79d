"""Snowflake reads an unquoted name as upper case. Headwater keeps such names in lower case, as on other engines."""

from __future__ import annotations

import re

from headwater.sql.names import Relation

Spellings = dict[Relation, Relation]
"""For each folded name of a table that only quotes can reach, its real one."""

_PLAIN = re.compile(r"[A-Za-z_][A-Za-z0-9_$]*")


def is_plain(name: str) -> bool:
    """Tell whether a name can be written without quotes."""
    return bool(_PLAIN.fullmatch(name))


def shown(name: str) -> str:
    """Return one of Snowflake's names as Headwater spells it."""
    return name.lower() if is_plain(name) and name == name.upper() else name


def stored_column(name: str) -> str:
    """Return a column's name as Snowflake stores it. One in mixed case was quoted to be so, and stays."""
    return name.upper() if is_plain(name) and name == name.lower() else name


def stored_object(name: str) -> str:
    """Return the name of a database, schema or table as Snowflake stores it: in upper case, if it is plain."""
    return name.upper() if is_plain(name) else name
