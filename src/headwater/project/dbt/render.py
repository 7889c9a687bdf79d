"""Renders a model's query and hooks with dbt's Jinja."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from headwater.errors import HeadwaterError, Position, error
from headwater.project.dbt.files.scope import Scope, Table
from headwater.project.dbt.files.secrets import concealed_as, is_held, secrets_in_configs
from headwater.project.dbt.jinja.context import Context, Mode
from headwater.project.dbt.reading.nodes import DbtNode
from headwater.project.dbt.reading.project import Reading
from headwater.project.model import THIS, Model, RunValue
from headwater.project.secrets.derived import Change, note_derived_from, values_read
from headwater.project.settings.config import Config
from headwater.project.templates.questions import NotYetError, Questions
from headwater.project.templates.stand_ins import with_what_was_used
from headwater.sql.tokens.lexer import blank_strings_and_comments, has_statement

Values = Mapping[str, tuple[RunValue, Any]]
_REMOVES_THIS = re.compile(
    rf"(?is)\b(?:drop\s+(?:table|view)\s+(?:if\s+exists\s+)?{THIS}|{THIS}\s+rename\s+to)\b(?!.*\bcreate\b[^;]*{THIS})"
)


class Renderer:
    """Renders the templates of one model."""

    def __init__(self, reading: Reading, node: DbtNode, table: Table | None, config: Config) -> None:
        """`table` is what the templates see as `this`."""
        self._scope, self._package, self._table, self._config = reading.scope, node.package, table, config
        self._node = reading.as_seen(node)
        self._secrets = reading.values.memo.secrets
        self.config_calls: list[dict[str, Any]] = []
        """The calls of `config` in the last rendering."""

    def query(self, model: Model, template: str, values: Values, questions: Questions) -> Model:
        """Return the model with the template rendered as its SQL."""
        sql, lines = self._rendered([template], Position(model.path, 1), values, questions, is_query=True)
        return replace(with_what_was_used(model, questions), sql=sql, lines=lines)

    def statements(self, model: Model, hooks: list[str], at: Position, values: Values, questions: Questions) -> Model:
        """Return the model with hooks rendered as its SQL. What their macros write comes before their own text."""
        sql, _ = self._rendered(hooks, at, values, questions, is_query=False)
        lines = (at.line,) * (sql.count("\n") + 1) if at.line else ()
        return replace(with_what_was_used(model, questions), sql=sql, lines=lines)

    def _rendered(
        self, templates: list[str], at: Position, values: Values, questions: Questions, *, is_query: bool
    ) -> tuple[str, tuple[int, ...]]:
        def new_context(scope: Scope, asked: Questions) -> Context:
            mode: Mode = "query" if is_query else "statements"
            return Context(
                scope, self._package, mode, node=self._node, table=self._table, questions=asked, values=values
            )

        def again(change: Change) -> str:
            scope = self._scope.with_change(change, self._config.variables)
            try:
                other = new_context(scope, questions.replayed())
                return _run(other, templates, at, is_query=is_query)[0]
            except NotYetError:
                return ""

        context, seen = new_context(self._scope, questions), ""
        try:
            seen, lines = _run(context, templates, at, is_query=is_query)
            self.config_calls = context.config.calls
            return seen, lines
        except HeadwaterError as failure:
            seen = str(failure)
            raise
        except NotYetError:
            if not is_query or questions.is_timed or "is_incremental" in context.run_values:
                # Only a job will see the rest of the template, so an edit of anything may change it.
                context.lookups |= {"macros:", "variables:"}
            raise
        finally:
            configured = secrets_in_configs(self._secrets, self._node, context.lookups, self._scope)
            note_derived_from(
                values_read(self._config, context.lookups) | {*configured}, "".join(templates), seen, again
            )
            lookups = {f"dbt:{self._package}:{lookup}" for lookup in context.lookups}
            # The compiler tells by this name that a hook reads the clock.
            lookups |= {"macro:SL_CURRENT_TIMESTAMP"} if "clock" in context.run_values and not is_query else set()
            concealed = (concealed_as(configured[each]) for each in configured if is_held(each, seen))
            questions.note(lookups, context.run_values, (*context.environment_variables, *concealed))


def _run(context: Context, templates: list[str], at: Position, *, is_query: bool) -> tuple[str, tuple[int, ...]]:
    if is_query:
        sql, lines = context.render(at.file, templates[0])
        return context.finished(sql), lines
    statements = context.statements.writes
    for template in templates:
        text = context.render(at.file, template, 0 if at.line == 1 else at.line)[0]
        statements.append(text)
    kept = (each.strip().rstrip(";") for each in statements if has_statement(each, context.scope.dialect))
    sql = context.with_this("\n;\n".join(kept))
    if _REMOVES_THIS.search(blank_strings_and_comments(sql)):
        raise error(
            "this hook drops or renames the model's own table, so nothing could be published",
            at,
            "remove it",
            code="unsupported",
        )
    return context.finished(sql), ()
