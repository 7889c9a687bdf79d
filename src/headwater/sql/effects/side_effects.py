"""The functions that change something when a query calls them. Nothing here imports the parser."""

from __future__ import annotations

import re
from collections.abc import Sequence

from headwater.sql.effects.user_functions import UserFunction
from headwater.sql.tokens.lexer import blank_strings_and_comments
from headwater.sql.tokens.word_scan import Name, scan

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
    """Return the name of the first such built-in function that the SQL calls, outside its strings and comments."""
    calls = _WRITING_CALL.finditer(blank_strings_and_comments(sql, dialect))
    return next((call[call.lastindex or 0] for call in calls if not _READS_REMOTELY.match(sql, call.start())), None)


def indirect_writing_function(
    sql: str, dialect: str, functions: Sequence[UserFunction], engine_dialect: str
) -> tuple[str, str] | None:
    """Return a user's function that the SQL calls, and the writing built-in that it calls, however indirectly."""
    by_name: dict[str, list[UserFunction]] = {}
    for function in functions:
        by_name.setdefault(function.name, []).append(function)
    operators = [name for name in by_name if not re.match(r"\w", name)]

    def called(text: str, calls: set[Name], *, is_body: bool) -> list[UserFunction]:
        named = sorted(calls | {(name,) for name in operators if name in text})
        return [each for call in named for each in _overloads(call, by_name.get(call[-1], []), is_body=is_body)]

    outermost = called(sql, scan(sql, dialect).calls, is_body=False) if by_name else []
    waiting, seen = [(function.name, function) for function in outermost], set(outermost)
    for name, function in waiting:
        body = function.body or ""
        # A body may run the SQL in its strings.
        words = scan(body, engine_dialect, into_strings=True)
        for text in (body, *words.strings):
            if built_in := writing_function(text, engine_dialect):
                return name, built_in
        inner = [each for each in called(body, words.calls, is_body=True) if each not in seen]
        seen.update(inner)
        waiting += [(name, each) for each in inner]
    return None


def _overloads(call: Name, named: list[UserFunction], *, is_body: bool) -> list[UserFunction]:
    """Return the functions that a call may mean. A function's body may have a search path of its own."""
    in_schema = [function for function in named if call[-2:-1] == (function.schema,)]
    return in_schema or [function for function in named if function.on_path or is_body]
