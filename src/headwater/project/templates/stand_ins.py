"""What stands for a model or a hook whose template has stopped at a question. The SQL is analysed, and never sent."""

from __future__ import annotations

import re

from msgspec.structs import replace

from headwater.digests import digest_of_text
from headwater.project.asking import NOT_RENDERED, Asking
from headwater.project.model import THIS, Model, RunValue
from headwater.project.templates.questions import Questions, likely_tables
from headwater.project.templates.scope import TemplateScope
from headwater.sql.names import may_mean
from headwater.sql.quote import quote_identifier

_WRITES_ONLY_THIS = re.compile(
    r"(?:\s|\{%(?:(?!%\}).)*%\})*(?:delete\s+from|update|insert\s+into)\s+\{\{-?\s*this\s*-?\}\}[^;]*;?\s*",
    re.IGNORECASE | re.DOTALL,
)


def with_what_was_used(model: Model, questions: Questions) -> Model:
    """Add to a model what a rendering of it has looked up, even one that did not end."""
    return replace(
        model,
        run_values=tuple(sorted(questions.run_values.union(model.run_values))),
        lookups=tuple(sorted(questions.lookups.union(model.lookups))),
        environment_variables=tuple(sorted(questions.environment_variables.union(model.environment_variables))),
    )


def with_asking(model: Model, scope: TemplateScope, questions: Questions, *, is_rendered: bool, in_job: bool) -> Model:
    """Return the model with the record of its questions, and with stand-in SQL unless it `is_rendered`."""
    model = with_what_was_used(model, questions)
    if model.asking:
        key = model.asking.key
    else:
        model, key = _with_key(model, model.text, scope)
    mentions = (
        {}
        if is_rendered and not in_job
        else questions.mentions | dict.fromkeys(likely_tables(model.text, model.dialect))
    )
    asking = Asking(
        key=key,
        is_rendered=is_rendered,
        needs_warehouse=questions.needs_warehouse and (is_rendered or not in_job),
        in_job=in_job,
        asks_itself=in_job and "this" in model.run_values,
        known=tuple(questions.known),
        mentions=tuple(mentions),
        lookups=model.lookups,
        looked_up=scope.digest_of(model.lookups),
    )
    model = replace(model, asking=asking)
    if not is_rendered:
        sql = f"SELECT '{key}' AS template, * FROM {NOT_RENDERED}"
        model = replace(model, sql=sql, lines=(), incremental_sql=None, incremental_lines=())
    if in_job and not is_rendered and model.settings.materialized != "script":
        timed: RunValue = "interval" if model.settings.incremental else "clock"
        model = replace(model, run_values=tuple(sorted({timed, *model.run_values})))
    # What the job renders may be anything that the template can give.
    return replace(model, branches_on_time=True, file_digest=key) if in_job else model


def hook_stand_in(text: str, model: Model, scope: TemplateScope, questions: Questions) -> tuple[str, Model]:
    """Return statements that read and write all that a hook may, and the model with what the hook looks up."""
    hook, key = _with_key(replace(model, lookups=tuple(questions.lookups)), text, scope)
    tables = [
        ".".join(quote_identifier(part, model.dialect) for part in table)
        for table in questions.mentions | dict.fromkeys(likely_tables(text, model.dialect))
        if table[-1] != THIS and not may_mean(".".join(table[-2:]), model.name)
    ]
    query = f"SELECT '{key}' FROM {', '.join([NOT_RENDERED, *tables])}"
    statements = [] if _WRITES_ONLY_THIS.fullmatch(text) else [f"INSERT INTO {NOT_RENDERED} {query}"]
    if "this" in questions.run_values:
        statements.append(f"DELETE FROM {THIS} WHERE EXISTS ({query})")
    questions.note(hook.lookups)
    return ";\n".join(statements), replace(with_what_was_used(model, questions), run_values=model.run_values)


def _with_key(model: Model, text: str, scope: TemplateScope) -> tuple[Model, str]:
    """Return the model with all the lookups that a template's words could lead to, and a digest of what they give."""
    from headwater.project.templates.time_branches import lookups_in_reach

    lookups = tuple(sorted(set(model.lookups).union(() if scope.config.dbt else lookups_in_reach(text, scope))))
    return replace(model, lookups=lookups), digest_of_text(f"{text}{scope.digest_of(lookups)}")
