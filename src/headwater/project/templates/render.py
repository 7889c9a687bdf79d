"""Renders a model's SQL and hooks.

A model is rendered when it is loaded, with fixed placeholders for what only a run knows: its own table, the clock and
the interval. That text is what lineage and fingerprints see. A model that used any of those is rendered again in a run,
with real values. One that asks about tables is rendered again when there are answers: see `questions.py`.
"""

from __future__ import annotations

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from headwater.errors import HeadwaterError, Position, error
from headwater.project.asking import Question
from headwater.project.model import THIS, Model, RunValue
from headwater.project.model_files.bare_query import Created, bare_query
from headwater.project.model_files.frontmatter import without_frontmatter
from headwater.project.model_files.function_models import as_function
from headwater.project.model_files.positions import setting_position
from headwater.project.settings.config import Config
from headwater.project.templates.questions import Asker, NotYetError, Questions
from headwater.project.templates.scope import TemplateScope, scope_of
from headwater.project.templates.stand_ins import hook_stand_in, with_asking, with_what_was_used
from headwater.project.templates.table_names import TableText
from headwater.sql.text import SqlError


class RunValues(Struct, frozen=True):
    """What only a run knows. Times are shown on the project's clock."""

    this: str
    """The table being written, ready quoted."""
    now: datetime
    """In UTC, if it has no zone."""
    is_incremental: bool = False
    start: datetime | None = None
    """On the project's clock already, if it has no zone. So is `end`."""
    end: datetime | None = None
    asker: Asker | None = None
    answers: Mapping[Question, Any] = {}
    """What the warehouse told the model's template earlier in the run."""


# Unlikely dates, so that writing a fixed date in place of a variable is seen as a change.
PLACEHOLDER_NOW = datetime(1971, 2, 5, 6, 7, 8)
PLACEHOLDER_INTERVAL = (datetime(1971, 2, 3), datetime(1971, 2, 4))
PLACEHOLDER_LAST = datetime(1971, 2, 6, 23, 59, 59, 999999)


def render_for_run(model: Model, config: Config, values: RunValues) -> str:
    """Return `model.sql` with real values in place of the placeholders."""
    if not (model.run_values or model.asking):
        return model.sql
    known = {
        question: answer for question, answer in (model.asking.known if model.asking else ()) if answer is not False
    }
    answers = {**known, **values.answers}
    questions = Questions(values.asker, model.dialect, answers=answers, has_own_table=values.is_incremental)
    try:
        return _query(model, scope_of(config), _real_values(model, config, values), questions)[0].sql
    except NotYetError:
        raise not_rendered(model) from None


def not_rendered(model: Model) -> HeadwaterError:
    """Return the error for a model whose SQL is needed before the warehouse has answered."""
    message = f"{model.name} asks the warehouse, so only a run can render it"
    hint = None if model.asking and model.asking.is_rendered else f"build it first: `headwater run {model.name}`"
    return error(message, Position(model.path), hint)


def render_hook(text: str, model: Model, config: Config, values: RunValues | None) -> str:
    """Render one statement of `pre_sql` or `post_sql`.

    Without `values`, it gets the placeholders. Without an asker, one that asks gives a stand-in.
    """
    if not _is_template(text, model):
        return text
    run_values = _real_values(model, config, values) if values else _placeholders(model, is_incremental=False)
    return _hook(text, model, scope_of(config), run_values, values.asker if values else None)[0]


def render_path(text: str, model: Model, config: Config, values: RunValues) -> str:
    """Render an export's path, which is a template even where the model's SQL is not."""
    model = replace(model, template=True)
    if not _is_template(text, model):
        return text
    return _hook(text, model, scope_of(config), _real_values(model, config, values))[0]


def run_names(model: Model, config: Config, values: RunValues) -> _Values:
    """Return the names whose values a template of this model gets from a run."""
    return _real_values(model, config, values)


def is_template(text: str) -> bool:
    """Tell whether text has a Jinja tag or comment."""
    return "{{" in text or "{%" in text or "{#" in text


def with_sql(model: Model, scope: TemplateScope, questions: Questions | None = None) -> tuple[Model, Created | None]:
    """Return the model with its text rendered for the compiler, and what a `CREATE ... AS` in it said.

    If it asks about tables it gets an `asking`, and stand-in SQL unless `questions` can answer.
    """
    first = questions or first_questions(model, None)
    if model.asking:
        model = replace(model, incremental_sql=None, incremental_lines=(), branches_on_time=False, file_digest="")
    try:
        model, created = _query(model, scope, _placeholders(model, is_incremental=False), first)
    except NotYetError:
        in_job = first.is_timed or model.settings.materialized == "script"
        return with_asking(model, scope, first, is_rendered=False, in_job=in_job), None
    renderings = [(_placeholders(model, is_incremental=False), first)]
    if "is_incremental" in model.run_values or "is_incremental" in first.run_values:
        renderings.append((_placeholders(model, is_incremental=True), first.for_later_writes()))
        try:
            other, _ = _query(model, scope, *renderings[1])
        except NotYetError:
            model = replace(model, incremental_sql=model.sql, incremental_lines=model.lines)
            return with_asking(model, scope, first, is_rendered=True, in_job=True), created
        model = replace(
            other, sql=model.sql, lines=model.lines, incremental_sql=other.sql, incremental_lines=other.lines
        )
    if {"clock", "interval"}.intersection(model.run_values) and not scope.config.dbt:
        from headwater.project.templates.time_branches import with_branches_noted

        model = with_branches_noted(model, without_frontmatter(model.path, model.text), scope, renderings)
    if model.asking:
        return with_asking(model, scope, first, is_rendered=True, in_job=False), created
    return with_what_was_used(model, first) if first.run_values else model, created


def first_questions(model: Model, asker: Asker | None, warehouse: Asker | None = None) -> Questions:
    """Return the questions of the compiler's rendering, which is that of a first build."""
    return Questions(asker, model.dialect, warehouse=warehouse, has_own_table=False, has_placeholders=True)


def with_hooks_checked(model: Model, scope: TemplateScope) -> Model:
    """Render the hooks once, so that a broken one fails now, and add what they look up to the model."""
    for text in (*model.settings.pre_sql, *model.settings.post_sql):
        for is_incremental in (False, True):
            _, model = _hook(text, model, scope, _placeholders(model, is_incremental=is_incremental))
    for policy in model.settings.row_policies:
        _hook(policy.predicate, model, scope, _placeholders(model, is_incremental=False))
    for export in model.settings.export:
        _hook(export.path, replace(model, template=True), scope, _named(model, RunValues(THIS, PLACEHOLDER_NOW)))
    return model


_Values = dict[str, tuple[RunValue, Any]]


def _is_template(text: str, model: Model) -> bool:
    return model.template and is_template(text)


def _render(text: str, model: Model, scope: TemplateScope, values: _Values, questions: Questions) -> Model:
    """Return the model with `text` rendered as its SQL, and with what that looked up added."""
    if not _is_template(text, model):
        return replace(model, sql=text, lines=())
    if scope.config.dbt:
        hook: Model = scope.config.dbt.render(text, model, scope.config, values, questions)
        return hook
    from headwater.project.templates.context import TemplateContext

    names = TemplateContext(scope, model.dialect, values, questions)
    try:
        sql, lines = names.render(model.path, text)
    finally:
        questions.note(names.lookups, names.used_run_values, names.environment_variables)
    return replace(with_what_was_used(model, questions), sql=sql, lines=lines)


def _query(model: Model, scope: TemplateScope, values: _Values, questions: Questions) -> tuple[Model, Created | None]:
    if scope.config.dbt:
        model = scope.config.dbt.render(None, model, scope.config, values, questions)
    else:
        model = _render(without_frontmatter(model.path, model.text), model, scope, values, questions)
    if model.settings.materialized == "script":
        return model, None
    try:
        if function := as_function(model):
            return function
        sql, created = bare_query(model.sql, model.dialect)
    except SqlError as failure:
        raise error(failure.message, model.position(failure.span), failure.hint) from None
    return replace(model, sql=sql), created


def _hook(
    text: str, model: Model, scope: TemplateScope, values: _Values, asker: Asker | None = None
) -> tuple[str, Model]:
    def position() -> Position:
        is_policy = any(text == policy.predicate for policy in model.settings.row_policies)
        hooks = (key for key in ("pre_sql", "post_sql") if text in getattr(model.settings, key))
        return setting_position(model, next(hooks, "row_policies" if is_policy else "export"), config=scope.config)

    questions = Questions(asker, model.dialect)
    try:
        hook = _render(text, model, scope, values, questions)
    except NotYetError:
        if text in (*model.settings.pre_sql, *model.settings.post_sql):
            return hook_stand_in(text, model, scope, questions)
        raise error("only a model's query and its hooks can ask about tables", position()) from None
    except HeadwaterError as failure:
        (problem,) = failure.problems
        if problem.position and problem.position.file == model.path:
            problem = replace(problem, position=position())
        raise HeadwaterError(problem) from None
    return hook.sql, replace(model, lookups=hook.lookups, environment_variables=hook.environment_variables)


def _placeholders(model: Model, *, is_incremental: bool) -> _Values:
    return _named(model, RunValues(THIS, PLACEHOLDER_NOW, is_incremental, *PLACEHOLDER_INTERVAL), PLACEHOLDER_LAST)


def _real_values(model: Model, config: Config, values: RunValues) -> _Values:
    from zoneinfo import ZoneInfo

    zone = ZoneInfo(config.timezone)
    now = values.now if values.now.tzinfo else values.now.replace(tzinfo=UTC)
    start, end = (time.astimezone(zone) if time and time.tzinfo else time for time in (values.start, values.end))
    return _named(model, replace(values, now=now.astimezone(zone), start=start, end=end))


def _named(model: Model, values: RunValues, last: datetime | None = None) -> _Values:
    """Return the values by their names. `last` stands in for the last moment of the interval."""

    def written(time: datetime) -> str:
        return time.replace(tzinfo=None).isoformat(" ", "seconds")

    named: _Values = {
        "this": ("this", TableText.of(values.this, (model.schema, model.table))),
        "is_incremental": ("is_incremental", lambda: values.is_incremental),
        "SL_CURRENT_DATE": ("clock", written(values.now)[:10]),
        "SL_CURRENT_TIME": ("clock", written(values.now)[11:]),
        "SL_CURRENT_TIMESTAMP": ("clock", written(values.now)),
    }
    for edge, time in (("start", values.start), ("end", values.end)):
        if model.settings.incremental and time:
            named[f"{edge}_date"] = named[f"sl_{edge}_date"] = ("interval", written(time)[:10])
            named[f"{edge}_time"] = ("interval", written(time))
    if model.settings.incremental and values.end:
        last = last or values.end.replace(tzinfo=None) - timedelta(microseconds=1)
        named["end_time_inclusive"] = ("interval", last.isoformat(" ", "microseconds"))
        named["end_date_inclusive"] = ("interval", last.date().isoformat())
    return named
