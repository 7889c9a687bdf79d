"""Runs the hooks of a write in place, and gives each as much of a table for `{{ this }}` as it needs."""

from __future__ import annotations

from itertools import pairwise

from headwater.engines.edits import Delete, has_subquery, of_stored_row
from headwater.engines.protocol import ConnectionLostError, EngineError
from headwater.errors import HeadwaterError
from headwater.planner.steps import WriteStep
from headwater.project.model import THIS
from headwater.project.templates.render import RunValues, render_hook
from headwater.runner.draft import Draft
from headwater.runner.job import Job
from headwater.sql.effects.volatile_functions import mentions_chance
from headwater.sql.text import SqlError
from headwater.sql.tokens.lexer import Token, lex, split_statements
from headwater.sql.tokens.word_scan import scan

_LEAVES_ROWS_ALONE = ("grant", "revoke", "comment", "analyze", "optimize", "vacuum", "refresh")
_MAY_ONLY_READ = ("select", "insert", "update", "delete", "merge", "create")


def run_write_hooks(job: Job, step: WriteStep, draft: Draft, values: RunValues, *, before: bool) -> None:
    """Run the hooks that come before the write, or after it.

    While edits are put off, a plain DELETE from the table becomes one of them. Any other hook that may change the table
    takes a clone.
    """
    model, templates = job.model, (*job.model.settings.pre_sql, *job.model.settings.post_sql)
    for hook in (hook for hook in step.hooks if hook.before == before):
        this = draft.table
        if draft.is_put_off:
            sql = render_hook(templates[hook.place], model, job.context.config, values)
            statements = split_statements(lex(sql, model.dialect))
            if len(statements) == 1 and (delete := _as_edit(job, draft, sql, statements[0], values)):
                draft.edit(delete)
                continue
            uses = {_use(statement) for statement in statements if any(map(_is_this, statement))}
            if uses == {"reads"}:
                this = draft.readable()
            elif "changes" in uses or ("reads" in uses and draft.has_edits):
                this = draft.real()
        job.sql.run_hooks([hook], this, values, before=before, is_table=True)


def _as_edit(job: Job, draft: Draft, sql: str, statement: list[Token], values: RunValues) -> Delete | None:
    """Return `DELETE FROM {{ this }} WHERE ...` as an edit, if its condition reads nothing but the row."""
    words = [token.word for token in statement]
    if words[:4] != ["delete", "from", THIS, "where"] or not words[4:]:
        return None
    text = sql[statement[4].start : statement[-1].end]
    # A condition is rendered, which must not happen twice, and it is evaluated for the checks and for the write.
    if "{" in text or THIS in text.lower() or has_subquery(text) or mentions_chance(scan(text, job.model.dialect)):
        return None
    session = job.session
    try:
        types = {column.name: column.type for column in draft.columns()}
        condition = of_stored_row(session, f"({job.sql.condition(text, values, types)}\n)", draft.columns())
        session.describe(f"SELECT 1 AS found FROM {session.qualify(draft.table)} AS t WHERE {condition}")
    except ConnectionLostError:
        raise
    except (EngineError, SqlError, HeadwaterError):
        # Run as a statement, it is blamed for its own fault.
        return None
    return Delete(condition)


def _use(statement: list[Token]) -> str:
    """Tell whether a statement that names the table only `names` it, only `reads` it, or perhaps `changes` it."""
    is_view = statement[0].word == "create" and "view" in (token.word for token in statement[1:5])
    if is_view or statement[0].word in _LEAVES_ROWS_ALONE:
        return "names"
    subject = statement[2:3] if statement[0].word == "delete" else []
    is_read = (
        earlier.word in ("from", "join") and token not in subject
        for earlier, token in pairwise(statement)
        if _is_this(token)
    )
    return "reads" if statement[0].word in _MAY_ONLY_READ and all(is_read) else "changes"


def _is_this(token: Token) -> bool:
    return THIS in token.text.lower()
