"""Validates grants and policies against each model's columns, and against what its engine can enforce."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from headwater.compiler.cache import Cache
from headwater.compiler.names import Catalog
from headwater.compiler.rules.policy_flow import PolicyFlow, has_policy
from headwater.digests import digest
from headwater.errors import HeadwaterError, Problem, error
from headwater.graph.graph import Graph, Node
from headwater.project.model import Model
from headwater.project.model_files.positions import setting_position
from headwater.project.secrets.hide import redact
from headwater.project.settings.config import Config
from headwater.project.settings.model import Settings
from headwater.project.templates.render import render_hook
from headwater.sql.access.rules import Guard, Protection, RowRule
from headwater.sql.text import SqlError
from headwater.wording import first_few

_NAMES_SHOWN = 5
_Asked = tuple[Protection, tuple[str, ...]]
"""With the path of the setting that asks for it."""


def with_guards(graph: Graph, config: Config, catalog: Catalog, cache: Cache) -> Graph:
    """Return the graph with each node's `guard`, and a problem for each grant or policy that cannot be kept."""
    nodes, known, cache.predicates = dict(graph.nodes), cache.predicates, {}
    ignored: dict[str, list[str]] = {}
    row_rules: dict[str, list[RowRule]] = {}
    for node in graph.nodes.values():
        model = node.model
        if not model or model.broken or not (model.settings.grants or has_policy(model.settings)):
            continue
        if node.materialized == "script":
            continue
        connection = config.connections.get(node.stored_at.connection, config.connection)
        lacking = [each for each in _asked(node, model) if each[0] not in catalog.enforces(node.stored_at)]
        try:
            rules = row_rules[node.name] = [
                _rule(node, number, config, catalog, known, cache) for number in range(len(model.settings.row_policies))
            ]
            if not model.settings.is_published:
                continue
            if lacking and connection.unenforced_policies != "warn":
                message = f"the connection `{connection.name}` cannot enforce the {lacking[0][0]} of {node.name}"
                hint = "remove that, or give the connection `unenforced_policies: warn` to publish it unprotected"
                raise error(message, setting_position(model, *lacking[0][1], config=config), hint)
            guard = _guard(model.settings, rules, {path for _, path in lacking})
            if guard.hides and not (model.settings.versioned and node.materialized != "materialized_view"):
                hint = "a policy needs the published view: set `versioned: true` and `materialized: table`"
                raise error(
                    f"{node.name} is stored under its own name",
                    setting_position(model, "versioned", config=config),
                    hint,
                )
            nodes[node.name] = replace(node, guard=guard)
        except HeadwaterError as failure:
            nodes[node.name] = replace(
                node, problems=(*node.problems, *(replace(p, model=node.name) for p in failure.problems))
            )
            continue
        if lacking:
            ignored.setdefault(connection.name, []).append(node.name)
    warnings = (_unenforced(name, models) for name, models in ignored.items())
    graph = replace(graph, nodes=nodes, project_problems=(*graph.project_problems, *warnings))
    return _with_policies_followed(graph, row_rules, config, catalog)


def _with_policies_followed(graph: Graph, rules: dict[str, list[RowRule]], config: Config, catalog: Catalog) -> Graph:
    """Refuse the models that would show what a policy upstream hides, and mark those that hold it.

    They are refused also on an engine that enforces nothing, so that the fault is found before the project moves to one
    that does.
    """
    settings = (node.model.settings for node in graph.nodes.values() if node.model)
    if not any(each.bypasses_policies or has_policy(each) for each in settings):
        return graph
    flow, nodes = PolicyFlow(graph, rules), dict(graph.nodes)
    # Below an error lineage is all guesses, and the error stops the build as it is.
    unsure = graph.descendants(name for name, node in nodes.items() if node.errors)
    for name, node in graph.nodes.items():
        problems = () if name in unsure else tuple(flow.problems(node, config))
        is_behind = flow.is_behind_policy(node) and "grants" in catalog.enforces(node.stored_at)
        if problems or is_behind:
            guard = replace(node.guard, behind_policy=is_behind)
            nodes[name] = replace(node, problems=(*node.problems, *problems), guard=guard)
    return replace(graph, nodes=nodes)


def _asked(node: Node, model: Model) -> Iterator[_Asked]:
    settings, is_view = model.settings, node.materialized == "view"
    if any(settings.grants.values()):
        yield "grants", ("grants",)
    if settings.row_policies:
        yield "row policies", ("row_policies",)
        if is_view:
            yield "row policies on views", ("row_policies",)
    for name, column in settings.columns.items():
        if column.policy is not None:
            yield "named policies" if isinstance(column.policy, str) else "masks", ("columns", name, "policy")
            if is_view:
                yield "masks on views", ("columns", name, "policy")


def _guard(settings: Settings, rules: list[RowRule], lacking: set[tuple[str, ...]]) -> Guard:
    return Guard(
        () if ("grants",) in lacking else tuple(sorted(set(settings.grants.get("select", ())))),
        () if ("row_policies",) in lacking else tuple(rules),
        {
            name.lower(): column.policy
            for name, column in settings.columns.items()
            if column.policy is not None and ("columns", name, "policy") not in lacking
        },
    )


def _rule(
    node: Node, number: int, config: Config, catalog: Catalog, known: dict[str, RowRule], cache: Cache
) -> RowRule:
    model = node.model
    assert model is not None
    policy, columns = model.settings.row_policies[number], [column.name for column in node.columns]
    text, dialects = (
        render_hook(policy.predicate, model, config, None),
        (model.dialect, catalog.dialect(node.stored_at)),
    )
    id_ = digest(policy, text, dialects, columns)
    try:
        if redact(text, config) != text:
            raise SqlError("it holds a secret, which every reader could see", hint="look the value up in a table")
        if id_ not in known:
            from headwater.sql.access.predicates import read_predicate
            from headwater.sql.effects.writes import require_no_effects

            require_no_effects(text, model.dialect)
            predicate, named = read_predicate(text, dialects, None if "*" in columns else columns)
            known[id_] = RowRule(policy.name, predicate, policy.to, named)
    except SqlError as failure:
        position = setting_position(model, "row_policies", number, "predicate", config=config)
        raise error(
            f"the row policy `{policy.name}` of {node.name} is not valid: {failure.message}", position, failure.hint
        ) from None
    cache.predicates[id_] = known[id_]
    return known[id_]


def _unenforced(connection: str, models: list[str]) -> Problem:
    listed = first_few(models, _NAMES_SHOWN)
    return Problem(
        f"the connection `{connection}` does not enforce the grants or policies of {listed}", severity="warning"
    )
