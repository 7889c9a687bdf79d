"""Reads a package's models, seeds, snapshots and singular tests, and gives each its config and name.

As in dbt, each template is first rendered with `execute` false, which shows its `config(...)` and its `ref`s.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from headwater.errors import HeadwaterError, Position, Problem
from headwater.project.dbt.files.blocks import named_blocks
from headwater.project.dbt.files.packages import File, Package
from headwater.project.dbt.files.scope import DBT, Scope, Table
from headwater.project.dbt.reading.calls import is_config_call, python_calls
from headwater.project.dbt.reading.configs import Configs, FolderConfigs, in_properties
from headwater.project.dbt.reading.graph import as_seen
from headwater.project.dbt.reading.nodes import DbtNode, NodeKind
from headwater.project.dbt.reading.values import Values
from headwater.project.model import RunValue
from headwater.project.settings.fields import Faults
from headwater.project.source_yaml import Located, as_list, located
from headwater.project.templates.render import is_template
from headwater.sql.template_tags import Tag, scan_tags

if TYPE_CHECKING:
    from headwater.project.dbt.jinja.context import Context

_SECTIONS = {"models": "model", "seeds": "seed", "snapshots": "snapshot", "data_tests": "test"}
CONFIG_CALL = re.compile(r"\bconfig\s*\(")
_ANOTHER_TIME: dict[str, tuple[RunValue, Any]] = {"SL_CURRENT_TIMESTAMP": ("clock", "2042-01-01 00:00:00")}
_ONLY_DESCRIBE = ("meta", "tags", "query_tag", "labels", "description", "docs")
_NAME_PARTS = ("database", "schema", "alias")


class ResourceReader:
    """Reads the nodes of one project's packages."""

    def __init__(self, values: Values, folders: FolderConfigs, faults: Faults) -> None:
        self._values, self._folders, self._faults, self._scope = values, folders, faults, values.scope
        self._has_own_rule = {
            part: any(name.endswith(f"generate_{part}_name") for each in self._scope.macros.values() for name in each)
            for part in _NAME_PARTS
        }

    def read(self, package: Package, documents: list[Located], others: Iterable[Located]) -> Iterator[DbtNode]:
        """Yield a package's nodes. `others` are the YAML files of other packages, which may describe them too."""
        found = list(self._files(package, documents))
        models = {node.name for node in found if node.kind == "model"}
        described = dict(_described([*others, *documents], models))
        for node in found:
            yield self._completed(package, node, described.get((node.kind == "test", node.name), Located()))

    def _files(self, package: Package, documents: list[Located]) -> Iterator[DbtNode]:
        def node(kind: NodeKind, name: str, file: File, template: str) -> DbtNode:
            folders = file.inner.split("/")[:-1] + ([file.stem] if kind == "snapshot" else [])
            fqn = (package.name, *folders)
            return DbtNode(
                kind=kind, package=package.name, name=name, fqn=fqn, path=file.path, inner=file.inner, template=template
            )

        tests = [
            file for file in package.files("tests", ".sql") if not file.inner.startswith(("generic/", "fixtures/"))
        ]
        files: dict[NodeKind, list[File]] = {"model": package.files("models", ".sql", ".py"), "test": tests}
        for kind, file in ((kind, file) for kind, listed in files.items() for file in listed):
            try:
                yield node(kind, file.stem, file, package.text(file.path))
            except HeadwaterError as failure:
                yield replace(node(kind, file.stem, file, ""), problems=failure.problems)
        yield from (node("seed", file.stem, file, "") for file in package.files("seeds", ".csv"))
        for file in package.files("snapshots", ".sql"):
            with self._faults.gathered():
                for block in named_blocks(package.text(file.path)):
                    above = "\n" * (block.line - 1 + block.opening.count("\n"))
                    yield node("snapshot", block.name, file, above + block.body)
        for entry in (entry for each in documents for entry in each.mappings("snapshots") if "relation" in entry):
            at, call = entry.position("relation"), entry.text("relation").strip("{} ")
            file = File(at.file, package.inner(at.file))
            found = node("snapshot", entry.text("name"), file, "\n" * (at.line - 1) + f"select * from {{{{ {call} }}}}")
            yield replace(found, fqn=found.fqn[:-1])

    def _completed(self, package: Package, node: DbtNode, properties: Located) -> DbtNode:
        """Return the node with its config and its table. One that cannot have them gets the problem."""
        name, version = properties.text("name") if "v" in properties else node.name, properties.get("v")
        target = self._scope.target
        node = replace(
            node,
            folder=package.folder,
            name=name,
            version=None if version is None else str(version),
            is_latest=str(version) == str(properties.get("latest_version")),
            fqn=(*node.fqn, name, *([] if version is None else [f"v{version}"])),
            properties=properties,
            table=Table(f"{target['schema']}.{node.name}", target["database"], target["schema"], node.name),
        )
        section = "data_tests" if node.kind == "test" else f"{node.kind}s"
        try:
            node = replace(node, config=self._folders.merged_with(package, section, node.fqn, []))
            properties = self._values.rendered(properties, package.name, "properties", properties.position())
            own = [in_properties(properties, "group", "access", "docs")]
            node = replace(
                node, properties=properties, config=self._folders.merged_with(package, section, node.fqn, own)
            )
            # A disabled node may enable itself, in its own call of `config` or through a macro.
            if node.config.is_enabled or "enabled" in node.template or not CONFIG_CALL.search(node.template):
                configs, calls, timed = self.parsed(node)
                at = Position(node.path, node.template.count("\n", 0, max(node.template.find("config"), 0)) + 1)
                own += [located(each, at) for each in configs]
                node = replace(
                    node, calls=tuple(calls), config=self._folders.merged_with(package, section, node.fqn, own)
                )
                node = replace(node, problems=(*node.problems, *_faults_in_calls(node, configs, timed)))
            if node.kind != "test" and node.config.is_enabled:
                node = replace(node, table=self._table(node))
        except HeadwaterError as failure:
            node = replace(node, problems=(*node.problems, *failure.problems))
        return replace(node, table=replace(node.table, is_enabled=node.config.is_enabled))

    def parsed(self, node: DbtNode) -> tuple[list[dict[str, Any]], list[str], list[str]]:
        """Return a node's calls of `config`, those of `ref` and `source`, and the configs that follow the clock."""
        if node.is_python:
            return *python_calls(node.path, node.template), []
        if not is_template(node.template):
            return [], [], []

        def rendered(
            scope: Scope, template: str, line: int, values: Mapping[str, tuple[RunValue, Any]] = {}
        ) -> Context:
            from headwater.project.dbt.jinja.context import Context

            context = Context(scope, node.package, "parse", node=as_seen(node), table=node.table, values=values)
            context.render(node.path, template, line)
            return context

        def compute(scope: Scope) -> tuple[Any, set[str]]:
            context = None
            # Compiling is what takes the time, so a node that starts by disabling itself is read no further.
            if (head := only_config(node.template)) and "enabled" in head.code:
                context = rendered(scope, f"{{{{{head.code}}}}}", node.template.count("\n", 0, head.start) + 1)
            if context is None or Configs(context.config.calls[-1]).is_enabled:
                context = rendered(scope, node.template, 0)
            configs = later = context.config.calls
            if configs and "clock:" in context.lookups:
                with suppress(HeadwaterError):
                    later = rendered(scope, node.template, 0, _ANOTHER_TIME).config.calls
            return (configs, list(context.calls), _differing(configs, later)), context.lookups - {"clock:"}

        key = "parse", node.path, node.template, node.config.values, node.properties
        configs, calls, timed = self._values.memo.get(self._scope, node.package, key, compute)
        return configs, calls, timed

    def _table(self, node: DbtNode) -> Table:
        config, target = node.config, self._scope.target
        custom = config.get("schema")
        usual = {
            "database": config.get("database") or target["database"],
            "schema": target["schema"] if custom is None else f"{target['schema']}_{str(custom).strip()}",
            "alias": config.get("alias") or node.name + (f"_v{node.version}".replace(".", "_") if node.version else ""),
        }
        database, schema, identifier = (
            str(
                config.get(f"target_{part}")
                or (self._generated(part, node) if self._has_own_rule[part] else name)
                or ""
            ).strip()
            for part, name in usual.items()
        )
        kind: Any = node.materialized if node.materialized in ("view", "ephemeral") else "table"
        quoting = {key: bool(value) for key, value in config.mapping("quoting").items()}
        return Table(
            f"{schema}.{identifier}", database or None, schema, identifier, kind, quoting, config.get("event_time")
        )

    def _generated(self, part: str, node: DbtNode) -> Any:
        """Return what `generate_PART_name` says: the node's package's, else the root project's, else dbt's."""
        name, scope = f"generate_{part}_name", self._scope
        owner = node.package if name in scope.macros[node.package] else scope.root.name

        def compute(scope: Scope) -> tuple[Any, set[str]]:
            from headwater.project.dbt.jinja.context import Context

            context = Context(scope, owner, "parse")
            context.is_strict = True

            def call() -> Any:
                macro = context.macros.named(name) or context.macros.dispatch(name, DBT)
                return macro(node.config.get(part), as_seen(node))

            result = context.evaluate(node.path, 1, call)
            return None if result is None else str(result), context.lookups

        return self._values.memo.get(
            scope, owner, (name, node.id, node.fqn, node.config.values, node.properties), compute
        )


def _differing(calls: list[dict[str, Any]], others: list[dict[str, Any]]) -> list[str]:
    """Return the keys to which two lists of calls give other values."""
    first, second = ({key: value for call in each for key, value in call.items()} for each in (calls, others))
    return [key for key in first | second if first.get(key) != second.get(key) and key not in _ONLY_DESCRIBE]


def _faults_in_calls(node: DbtNode, calls: list[dict[str, Any]], timed: list[str]) -> Iterator[Problem]:
    """Yield what is wrong with a node's calls of `config`. `timed` are the keys that follow the clock."""
    for key in timed:
        message = f"the config `{key}` is made from the clock, and settings are read before a run has one"
        hint = "use SQL's `current_date`, or put a hook's Jinja inside its quotes: \"... {{ run_started_at }}\""
        yield Problem(message, node.position(key.replace("-", "_")), hint, code="unsupported")
    if any(str(call.get("enabled", True)).strip().lower() not in ("true", "false", "1", "0") for call in calls):
        yield Problem(
            "`enabled` must be true or false", node.position("enabled"), "check its spelling and its variables"
        )


def only_config(template: str) -> Tag | None:
    """Return the template's first tag, if that is a call of `config` and there is no other."""
    first = next((tag for tag in scan_tags(template) if not tag.is_comment), None)
    return first if first and is_config_call(first) and len(CONFIG_CALL.findall(template)) == 1 else None


def _described(documents: Iterable[Located], models: set[str]) -> Iterator[tuple[tuple[bool, str], Located]]:
    """Yield each properties entry, by whether it is a test's and by its file's name. Each version has its own."""
    for document in documents:
        for section in _SECTIONS:
            for entry in document.mappings(section):
                name, versions = entry.text("name"), entry.mappings("versions")
                if not versions:
                    yield (section == "data_tests", name), entry
                    continue
                latest = entry.get("latest_version", max((each.get("v") for each in versions), key=_version_order))
                for version in versions:
                    stem = str(version.get("defined_in") or f"{name}_v{version.get('v')}")
                    stem = name if stem not in models and str(version.get("v")) == str(latest) else stem
                    yield (False, stem), _versioned(entry, version, latest)


def _version_order(version: Any) -> tuple[float, str]:
    return (float(version), "") if re.fullmatch(r"\d+(\.\d+)?", str(version)) else (0, str(version))


def _versioned(entry: Located, version: Located, latest: Any) -> Located:
    own = [column for column in version.mappings("columns") if "name" in column]
    rule = next((each for each in version.mappings("columns") if "name" not in each), Located())
    included, left_out = rule.get("include", "all"), [*as_list(rule.get("exclude")), *(each["name"] for each in own)]
    shared = [
        column
        for column in entry.mappings("columns")
        if (included in ("all", "*") or column.get("name") in as_list(included)) and column.get("name") not in left_out
    ]
    config = entry.mapping("config").with_values({**entry.mapping("config"), **version.mapping("config")})
    return entry.with_values({**entry, **version, "config": config, "columns": shared + own, "latest_version": latest})
