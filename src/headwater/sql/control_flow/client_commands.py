"""Takes out of a script what its command-line client reads, and the engine never sees. All else keeps its place."""

from __future__ import annotations

import re

from headwater.sql.dialects import dialect_facts
from headwater.sql.text import Span
from headwater.sql.tokens.lexer import blank_strings_and_comments

_COPIED_ROWS = re.compile(
    r"^(copy\s[^;]*?\sfrom\s+stdin\b[^;]*;[ \t]*\r?\n)((?:.*\n)*?\\\.)(?=\r?$)", re.IGNORECASE | re.MULTILINE
)
_DELIMITER = re.compile(r"^[ \t]*delimiter[ \t]+(\S+)", re.IGNORECASE | re.MULTILINE)
_COMMANDS = {
    "psql": r"\\[a-z!]",
    "sqlcmd": r"^[ \t]*:(?:r|setvar|connect|on error|out|error|exit|reset)\b",
    "sqlite3": r"\.(?<![^\n]\.)[a-z]+(?![\w(])",  # At a line's start. A search for the dot is much the quicker.
    "snowsql": r"^[ \t]*(?:![a-z]+\b|(?:put|get)\s+(?:file://|@))",
}
_MOVES_DATA = re.compile(r"\s*(?:\\(?:copy|gexec)|\.import)\b", re.IGNORECASE)


def without_client_commands(sql: str, dialect: str) -> tuple[str, list[Span]]:
    """Return the script with each command made a semicolon, and the places of those that may move data."""
    client = dialect_facts(dialect).client
    if client == "mysql":
        return _with_one_delimiter(sql), []
    if client == "psql" and "\n\\." in sql:
        sql = _COPIED_ROWS.sub(lambda found: found[1] + _blank(found[2]), sql)
    if client is None or not (starts := [*re.finditer(_COMMANDS[client], sql, re.IGNORECASE | re.MULTILINE)]):
        return sql, []
    code = re.sub(r"(\$\w*\$).*?\1", lambda body: _blank(body[0]), blank_strings_and_comments(sql, dialect), flags=re.S)
    pieces, moving, done = [], [], 0
    for found in starts:
        first = found.end() - len(found[0].lstrip())
        if found.start() >= done and code[first] == sql[first]:
            # PUT and GET are statements, whose paths would be read as comments.
            is_statement = sql[first].isalpha()
            end = sql.find(";" if is_statement else "\n", found.end()) % (len(sql) + 1)
            pieces += [sql[done : found.start()], ";", _blank(sql[found.start() + 1 : end])]
            moving += [(found.start(), end)] if _MOVES_DATA.match(sql, found.start()) else []
            done = end
    return "".join([*pieces, sql[done:]]), moving


def _with_one_delimiter(sql: str) -> str:
    """Make a semicolon of whatever DELIMITER names. Those inside a routine go, so that it stays one statement."""
    changes = list(_DELIMITER.finditer(sql))
    pieces = [sql[: changes[0].start() if changes else None]]
    for change, after in zip(changes, [*changes[1:], None], strict=False):
        text, delimiter = sql[change.end() : after and after.start()], change[1]
        if delimiter != ";":
            text = ";".ljust(len(delimiter)).join(part.replace(";", " ") for part in text.split(delimiter))
        pieces += [_blank(change[0]), text]
    return "".join(pieces)


def _blank(text: str) -> str:
    return re.sub(r".", " ", text)
