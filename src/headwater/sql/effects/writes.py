"""The tables that a statement writes, and the test that a query writes none."""

from __future__ import annotations

import re

from sqlglot import exp

from headwater.sql.effects.side_effects import writing_function
from headwater.sql.tables import table_names
from headwater.sql.text import SqlError, TableName
from headwater.sql.tokens.lexer import code_tokens

_WRITES_ITS_SUBJECT = (exp.Insert, exp.Update, exp.Delete, exp.Merge, exp.Alter, exp.Analyze, exp.Copy)
_OBJECTS_WITH_ROWS = frozenset({"TABLE", "VIEW"})
_MAY_WRITE = re.compile(r"\b(?:into|update|delete|insert|merge)\b|;", re.I)
_NAME = r'(?:\w+|")(?: \. (?:\w+|"))*'
_STARTS_A_WRITE = re.compile(
    rf"(?:insert (?:or \w+ )?(?:into|overwrite)|merge into|delete from|update (?:only )?{_NAME}(?: \*)?"
    rf"(?: (?:as )?{_NAME})? set) "
)
_LONGEST_START = 16


def written_tables(tree: exp.Expr, sql: str, dialect: str) -> list[TableName] | None:
    """Return the tables that a statement writes. None if it may change something else, or it is not known what."""
    if isinstance(tree, exp.Query) and tree.find(exp.Anonymous) and not tree.args.get("into"):
        # How a function is called for what it does.
        return None
    targets: list[exp.Expr | None] = []
    for statement in (tree, *(cte.this for cte in tree.find_all(exp.CTE))):
        found = _targets(statement)
        if found is None:
            return None
        targets += found
    tables = [target.find(exp.Table) if target else None for target in targets]
    if not all(tables):
        return None
    spellings = {tuple(part.name.lower() for part in table.parts) for table in tables if table}
    return [name for name in table_names(tree, sql, dialect) if tuple(p.lower() for p in name.parts) in spellings]


def require_only_reads(sql: str, dialect: str) -> None:
    """Raise SqlError if a query or a condition holds a write, or a second statement.

    It goes by tokens, so it also works on SQL that does not parse.
    """
    if not _MAY_WRITE.search(sql):
        return
    code = code_tokens(sql, dialect)
    words = [token.pattern_word for token in code]
    for at, token in enumerate(code):
        before = words[at - 1] if at else "("
        if before == ";" and token.word != ";":
            raise SqlError("a second statement follows the query", token.span, "a query is one statement")
        starts_write = before in "()" and _STARTS_A_WRITE.match(" ".join(words[at : at + _LONGEST_START]) + " ")
        is_unpivot = words[at + 1 : at + 2] == ["name"] and not {"unpivot", "pivot_longer"}.isdisjoint(words[:at])
        if starts_write or (token.word == "into" and before not in (".", "as", ":") and not is_unpivot):
            hint = "a query only reads; put the write in a hook, or in a model with `materialized: script`"
            raise SqlError(f"the query writes, with {token.text.upper()}", token.span, hint)


def require_no_effects(sql: str, dialect: str) -> None:
    """Raise SqlError if a check or a policy writes, also by a built-in function: they run again and again."""
    require_only_reads(sql, dialect)
    if function := writing_function(sql, dialect):
        raise SqlError(f"it calls `{function}`, which writes", hint="it may only read")


def _targets(statement: exp.Expr) -> list[exp.Expr | None] | None:
    kind = str(statement.args.get("kind") or "").upper()
    if isinstance(statement, exp.Query | exp.Values):
        return [into.this] if (into := statement.args.get("into")) else []
    if isinstance(statement, exp.Analyze | exp.Drop) and statement.args.get("tables"):
        return list(statement.args["tables"]) if kind in {"", *_OBJECTS_WITH_ROWS} else None
    if isinstance(statement, _WRITES_ITS_SUBJECT):
        return [statement.this]
    if isinstance(statement, exp.TruncateTable):
        return list(statement.expressions)
    if isinstance(statement, exp.Create) and kind == "INDEX":
        return [statement.this.args.get("table")]
    if isinstance(statement, exp.Create | exp.Drop | exp.Comment) and kind in _OBJECTS_WITH_ROWS:
        return [statement.this]
    if isinstance(statement, exp.Grant | exp.Revoke):
        return [statement.args.get("securable")]
    return [] if isinstance(statement, exp.Set | exp.Transaction | exp.Commit) else None
