"""Converts between a node and the code that the state keeps of it."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from msgspec.structs import replace

from headwater.compiler.drafts import ModelDefinition
from headwater.digests import digest
from headwater.graph.graph import Bindings, Node
from headwater.project.model import Model
from headwater.project.secrets.hide import conceal, reveal
from headwater.project.settings.model import Settings
from headwater.records import Code, Externals
from headwater.sql.tokens.function_text import Function


def code_of(node: Node, environment: Mapping[str, str]) -> Code:
    """Return the code to store for a node, with the values of environment variables taken out."""
    model = node.model
    assert model is not None
    values = {name: environment[name] for name in model.environment_variables if name in environment}
    return Code(
        schema=model.schema,
        table=model.table,
        path=model.path,
        language=model.language,
        dialect=model.dialect,
        settings=_with_hooks(model.settings, lambda text: conceal(text, values)),
        text=model.text,
        sql=conceal(model.sql, values),
        incremental_sql=model.incremental_sql and conceal(model.incremental_sql, values),
        hooks=tuple(conceal(hook.sql, values) for hook in node.hooks),
        run_values=model.run_values,
        file_digest=model.file_digest,
        branches_on_time=model.branches_on_time,
        seed_columns=model.seed_columns,
        bindings=node.bindings,
        externals=node.externals,
        asking=model.asking,
        function=_with_options(model.function, lambda text: conceal(text, values)),
    )


def code_id(code: Code) -> str:
    """Return an id that covers all that a model's fingerprints rest on, apart from its parents."""
    if code.asking:
        # Its SQL follows from its parents too.
        file = code.schema, code.table, code.path, code.dialect, code.settings, code.hooks, code.asking.key
        return f"{digest(file)}-{digest(code)}"
    if code.externals == Externals():
        return digest(code)
    return f"{digest(replace(code, externals=Externals()))}-{digest(code.externals)}"


def present_code_id(node: Node | None, environment: Mapping[str, str]) -> str:
    """Return the id of a model's code as its file is now. It is empty for a source, or a model that is gone."""
    return code_id(code_of(node, environment)) if node and node.model else ""


def definition_of(node: Node) -> ModelDefinition:
    """Return the definition from which a node can be linked again."""
    assert node.model is not None
    return ModelDefinition(node.model, tuple(hook.sql for hook in node.hooks), _all_bindings(node), node.externals)


def restored(code: Code, environment: Mapping[str, str]) -> ModelDefinition | None:
    """Return the definition of stored code. None if an environment variable that it was rendered with has changed."""
    texts = [reveal(text, environment) for text in (code.sql, code.incremental_sql or "", *code.hooks)]
    known = [text for text in texts if text is not None]
    if len(known) < len(texts):
        return None
    sql, incremental_sql, *hooks = known
    model = Model(
        schema=code.schema,
        table=code.table,
        path=code.path,
        language=code.language,
        dialect=code.dialect,
        settings=_with_hooks(code.settings, lambda text: reveal(text, environment) or text),
        text=code.text,
        sql=sql,
        incremental_sql=incremental_sql or None,
        run_values=code.run_values,
        file_digest=code.file_digest,
        branches_on_time=code.branches_on_time,
        seed_columns=code.seed_columns,
        function=_with_options(code.function, lambda text: reveal(text, environment) or text),
        # Stored code is not rendered again, so it waits for no table.
        asking=code.asking and replace(code.asking, tables=(), needs_warehouse=False),
    )
    return ModelDefinition(model, tuple(hooks), _all_bindings(code))


def _all_bindings(of: Node | Code) -> Bindings:
    """Return the bindings with the tables that functions read or a template asks about: every parent is among them."""
    others = (*of.externals.reads, *(of.asked if isinstance(of, Node) else ()))
    return (*of.bindings, *((("", name), name) for name in others))


def _with_options(function: Function | None, rewrite: Callable[[str], str]) -> Function | None:
    if function is None:
        return None
    parameters = tuple(replace(each, default=rewrite(each.default)) for each in function.parameters)
    return replace(function, before=rewrite(function.before), after=rewrite(function.after), parameters=parameters)


def _with_hooks(settings: Settings, rewrite: Callable[[str], str]) -> Settings:
    if not settings.pre_sql and not settings.post_sql:
        return settings
    return replace(
        settings, pre_sql=tuple(map(rewrite, settings.pre_sql)), post_sql=tuple(map(rewrite, settings.post_sql))
    )
