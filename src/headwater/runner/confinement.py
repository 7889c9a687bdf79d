"""Holds the SQL that a run really sends to what the compiler allowed: queries only read, and dev writes only its own.

A template can take another branch with a run's values, and a function can write, so the compiler does not see it all.
"""

from __future__ import annotations

from collections.abc import Collection

from headwater.engines.protocol import Session
from headwater.graph.graph import Node
from headwater.project.model import THIS
from headwater.runner.context import RunContext
from headwater.runner.model_errors import ModelErrors
from headwater.sql.effects.side_effects import indirect_writing_function, writing_function
from headwater.sql.effects.user_functions import UserFunction
from headwater.sql.names import Site

_OWN_SCHEMAS = "headwater"
"""Starts the names of the schemas of the state and of stored objects."""
_CURE = "outside prod a model may write only its own table; leave the call out there, with {% if env == 'prod' %}"


class Confinement:
    def __init__(self, context: RunContext, node: Node, errors: ModelErrors) -> None:
        assert node.model is not None
        self._context = context
        self._node = node
        self._is_prod = context.request.is_prod
        self._dialect = node.model.dialect
        self._errors = errors
        self._temporary: dict[str, str] = {}

    def require_harmless_query(self, sql: str, site: Site, *, is_compiled: bool = False) -> None:
        """Raise if a query or a condition writes. One that `is_compiled` has been searched for statements that do."""
        if not self._is_prod and (function := writing_function(sql)):
            raise self._errors.at(f"it calls `{function}`, which changes what prod uses too", hint=_CURE)
        must_search = not self._is_prod and (bool(self._node.externals.functions) or not is_compiled)
        if must_search and (found := indirect_writing_function(sql, self._dialect, *self._functions_at(site))):
            message = f"it calls `{found[1]}` through `{found[0]}`, which changes what prod uses too"
            raise self._errors.at(message, hint=_CURE)
        if not is_compiled:
            from headwater.sql.effects.writes import require_only_reads

            require_only_reads(sql, self._dialect)

    def _functions_at(self, site: Site) -> tuple[list[UserFunction], str]:
        """Return the warehouse's functions, which are read once in a run, and the dialect of their bodies."""
        context = self._context
        if site not in context.user_functions:
            # The job's own session may be loading rows, or in a transaction that a probe of a macro would abort.
            with context.warehouse.engines.borrowed(site) as session:
                context.user_functions[site] = session.user_functions(site.database), session.dialect
        return context.user_functions[site]

    def require_harmless_hook(self, sql: str, key: str, engine_dialect: str, *, is_table: bool) -> None:
        """Raise if a hook, as this run has rendered it outside prod, may write more than the model's own table."""
        if self._is_prod:
            return
        from headwater.sql.effects.own_writes import effects

        found = effects(sql, THIS, (self._dialect, engine_dialect), self._temporary)
        if "unknown" in found or ("rows" in found and not is_table):
            hint = "give that statement a hook of its own, inside {% if env == 'prod' %}"
            message = f"with this run's values its `{key}` may write more than its own table"
            raise self._errors.at(message, key, hint=hint)


def require_own_writes(session: Session, own_schemas: Collection[str], errors: ModelErrors) -> None:
    """Raise if the open transaction has written a table that is not Headwater's. The error undoes the write."""
    for written in session.access_control().written_so_far():
        if written.schema not in own_schemas and written.schema.partition("__")[0] != _OWN_SCHEMAS:
            raise errors.at(f"a function that it calls writes {written}, so the build is undone", hint=_CURE)
