"""The built-in functions that change something when a query calls them. Nothing here imports the parser."""

from __future__ import annotations

import re

from headwater.sql.lexer import blank_strings_and_comments

_WRITING_CALL = re.compile(
    r"\.\s*(nextval)\b|\b(next\s+value\s+for)\b"
    r"|\b(nextval|setval|dblink(?:_exec|_send_query)?|(?:postgres|mysql|sqlite)_execute|dbgen|dsdgen"
    r"|lo_(?:creat|create|import|export|unlink|put|from_bytea|truncate)|pg_file_(?:write|rename|unlink)|pg_notify"
    r"|pg_(?:terminate|cancel)_backend|pg_\w+_replication_slot|pg_logical_slot_get_\w+|pg_stat_reset\w*|system\$\w+"
    r')"?\s*\(',
    re.IGNORECASE | re.DOTALL,
)
_READS_REMOTELY = re.compile(
    r"dblink\s*\((?:[^,]*,)?\s*(?:'|\$\w*\$)\s*select\b|system\$(?:typeof|get_|stream_has)", re.I
)


def writing_function(sql: str, dialect: str = "") -> str | None:
    """Return the name of the first such function that the SQL calls, outside its strings and comments."""
    calls = _WRITING_CALL.finditer(blank_strings_and_comments(sql, dialect))
    return next((call[call.lastindex or 0] for call in calls if not _READS_REMOTELY.match(sql, call.start())), None)
