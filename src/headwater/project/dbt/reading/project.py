"""A whole dbt project, read: every node with its config and name, and what each `ref` means."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from headwater.errors import Position
from headwater.project.dbt.files.blocks import Macro
from headwater.project.dbt.files.memo import Memo
from headwater.project.dbt.files.packages import Package
from headwater.project.dbt.files.scope import DBT, Scope, Table
from headwater.project.dbt.reading.calls import call_in
from headwater.project.dbt.reading.configs import FolderConfigs
from headwater.project.dbt.reading.graph import as_seen, entry_as_seen
from headwater.project.dbt.reading.nodes import DbtNode
from headwater.project.dbt.reading.resources import ResourceReader
from headwater.project.dbt.reading.sources import read_sources
from headwater.project.dbt.reading.tests import DataTest, generic_tests
from headwater.project.dbt.reading.values import Values
from headwater.project.settings.fields import Faults
from headwater.project.source_yaml import Located, as_list, located, yaml_mapping
from headwater.sql.quote import quote_identifier

RUN_HOOKS = ("on-run-start", "on-run-end")
_CONFIG_READ = re.compile(r"""\bconfig(?:['"]\])?(?:\.(?:get|require)\(\s*['"]|\[['"]|\.)(\w+)""")
_WRITING_MACROS = {
    "(get_)?create_table_as(_sql)?": "table incremental snapshot",
    "(get_)?create_view_as(_sql)?": "view",
    "get_incremental_(default|append|merge|delete_insert|insert_overwrite|microbatch)_sql": "incremental",
    "get_(delete_insert_|insert_overwrite_)?merge_sql": "incremental",
    "snapshot_(merge_sql|staging_table|hash_arguments|get_time|timestamp_strategy|check_strategy)": "snapshot",
    "load_csv_rows|create_csv_table": "seed",
}
"""The macros by which dbt writes tables, with the materializations that use them."""
_DESCRIBED_IN = ("models", "seeds", "snapshots", "tests", "macros", "analyses")


class Reading:
    """The nodes of a project and its packages. Making one gives the scope its `tables`."""

    def __init__(self, scope: Scope, memo: Memo, given: Iterable[DbtNode] | None = None) -> None:
        """The nodes are read from the packages' files, unless they are `given`."""
        self.scope, self.values, self.faults = scope, Values(scope, memo), Faults()
        self.folders = FolderConfigs(self.values)
        packages = list(scope.packages.values()) if given is None else []
        self.documents = {package.name: self._documents(package) for package in packages}
        """The properties files, by package."""
        reader, nodes = ResourceReader(self.values, self.folders, self.faults), list(given or ())
        for package in packages:
            own = self.documents[package.name]
            nodes += reader.read(package, own, () if package is scope.root else self.documents[scope.root.name])
            nodes += read_sources(package, own, self.values, self.folders, self.faults)
        self.nodes = _with_ephemerals_renamed(nodes)
        """Disabled ones too."""
        self.by_id = {node.id: node for node in self.nodes}
        self._named: dict[str, list[DbtNode]] = {}
        for node in self.nodes:
            if node.kind != "test":
                self._named.setdefault(":".join(node.fqn[-2:]) if node.kind == "source" else node.name, []).append(node)
        scope.tables = self

    def node(self, call: str, package: str) -> DbtNode | None:
        """Return the node that a call means in a package: an enabled one first, and then the nearest."""
        kind, _, rest = call.partition(":")
        owner, name, version = rest.split(":", 2) if kind == "ref" else ("", rest, "")
        found = [
            node
            for node in self._named.get(name, ())
            if owner in ("", node.package) and (node.version == version if version else node.is_latest)
        ]
        nearest = [self.scope.root.name, package]
        if self.scope.is_own_package_first:
            nearest.reverse()
        return min(found, key=lambda n: (not n.table.is_enabled, [*nearest, n.package].index(n.package)), default=None)

    def find(self, call: str, package: str) -> Table | None:
        node = self.node(call, package)
        return node.table if node else None

    def names(self) -> Iterable[str]:
        return (name for name in self._named if ":" not in name)

    def parents(self, node: DbtNode) -> list[DbtNode]:
        """Return the nodes that a node names while `execute` is false."""
        return [parent for call in node.calls if (parent := self.node(call, node.package))]

    def parent_tables(self, node: DbtNode) -> list[Table]:
        """Return the tables of its parents that are enabled."""
        return [parent.table for parent in self.parents(node) if parent.table.is_enabled]

    def unknown_call(self, node: DbtNode) -> str | None:
        """Return a message for the first `ref` or `source` of a node that names nothing enabled, or None."""
        unknown = (call for call in node.calls if not ((table := self.find(call, node.package)) and table.is_enabled))
        return next(
            (f"`{'.'.join(filter(None, call.split(':')[1:]))}` is no enabled model or source" for call in unknown), None
        )

    def package_of(self, path: str) -> Package:
        """Return the package that a file is in."""
        inside = (each for each in self.scope.packages.values() if each.folder and path.startswith(f"{each.folder}/"))
        return next(inside, self.scope.root)

    def overriding_macro(self, materialized: str) -> Macro | None:
        """Return a macro of the project that takes the place of dbt's in writing this kind of table."""
        return next((macro for kinds, macro in self._writing_macros if materialized in kinds.split()), None)

    @cached_property
    def _writing_macros(self) -> list[tuple[str, Macro]]:
        scope, found = self.scope, []
        for package in dict.fromkeys((scope.root.name, *scope.search_order(DBT))):
            for name, macro in scope.macros.get(package, {}).items():
                prefix, _, bare = name.rpartition("__")
                if prefix in scope.prefixes or (not prefix and package == scope.root.name):
                    found += [
                        (kinds, macro) for pattern, kinds in _WRITING_MACROS.items() if re.fullmatch(pattern, bare)
                    ]
                adapter = re.search(r"""adapter\s*=\s*['"](\w+)""", macro.block.opening)
                if macro.block.keyword == "materialization" and (not adapter or adapter[1] in scope.prefixes):
                    found.append((macro.block.name, macro))
        return found

    def may_read_config(self, key: str, node: DbtNode) -> bool:
        """Tell whether the node's own code or any macro may read a config."""
        return node.is_python or key in self._configs_read or key in _CONFIG_READ.findall(node.template)

    @cached_property
    def _configs_read(self) -> set[str]:
        bodies = (macro.block.body for macros in self.scope.macros.values() for macro in macros.values())
        return {key for body in bodies for key in _CONFIG_READ.findall(body)}

    def as_seen(self, node: DbtNode) -> dict[str, Any]:
        """Return what templates see of a node, with its parents."""
        parents = {"nodes": [each.id for each in self.parents(node)], "macros": []}
        return as_seen(node, self.values.description) | {"depends_on": parents}

    def graph(self) -> dict[str, Any]:
        return self._graph

    @cached_property
    def _graph(self) -> dict[str, Any]:
        graph: dict[str, Any] = {"nodes": {}, "sources": {}}
        for node in (node for node in self.nodes if node.table.is_enabled):
            graph["sources" if node.kind == "source" else "nodes"][node.id] = self.as_seen(node)
        for test in self.tests:
            if (generic := test.generic) and test.tested and (node := self.configured(test, []).node).config.is_enabled:
                package, _, name = generic.name.rpartition(".")
                arguments = generic.arguments | ({"column_name": generic.column} if generic.column else {})
                calls = (call_in(value) for value in generic.arguments.values() if isinstance(value, str))
                seen = graph["nodes"][node.id] = self.as_seen(replace(node, calls=tuple(filter(None, calls))))
                seen["depends_on"]["nodes"].append(test.tested.id)
                macro = self.scope.macro(generic.macro, node.package)
                seen["depends_on"]["macros"] = [f"macro.{macro.package if macro else DBT}.test_{name}"]
                seen["test_metadata"] = {"name": name, "namespace": package or None, "kwargs": arguments}
                seen |= {
                    "column_name": generic.column,
                    "attached_node": None if test.tested.kind == "source" else test.tested.id,
                }
        for section in ("exposures", "metrics", "groups", "semantic_models", "saved_queries"):
            graph[section] = {}
            for package, entry in self.entries(section):
                kind = section.removesuffix("s").replace("querie", "query")
                read = (self.node(call, package) for call in map(call_in, entry.names("depends_on")) if call)
                seen = entry_as_seen(
                    entry, kind, package, entry.file.removeprefix(f"{self.scope.packages[package].folder}/")
                )
                graph[section][seen["unique_id"]] = seen | {"depends_on": {"nodes": [node.id for node in read if node]}}
        return graph

    @cached_property
    def tests(self) -> list[DataTest]:
        """The singular tests, and the generic tests of the nodes that are enabled."""
        tests, quote = [], quote_identifier("", self.scope.dialect)[0]
        for node in (node for node in self.nodes if node.table.is_enabled):
            if node.kind == "test":
                tests.append(DataTest(node, Position(node.path)))
                continue
            for generic in generic_tests(node, quote):
                name, path = generic.full_name(node), generic.position.file
                package = self.package_of(path)
                fqn = (package.name, *package.inner(path).split("/")[:-1], name)
                table = Table("", node.table.database, f"{self.scope.target['schema']}_dbt_test__audit", name)
                test = DbtNode(
                    kind="test", package=package.name, name=name, fqn=fqn, path=path, folder=package.folder, table=table
                )
                tests.append(DataTest(test, generic.position, generic, node))
        return tests

    def configured(self, test: DataTest, in_macro: list[dict[str, Any]]) -> DataTest:
        """Give a generic test its config. Its YAML wins over the calls of `config` in its macro."""
        if not test.generic:
            return test
        node = test.node
        own = self.values.rendered(test.generic.config, node.package, "properties", test.position)
        layers = [*(located(each, test.position) for each in in_macro), own]
        config = self.folders.merged_with(self.scope.packages[node.package], "data_tests", node.fqn, layers)
        return replace(test, node=replace(node, config=config))

    def entries(self, section: str) -> Iterator[tuple[str, Located]]:
        """Yield each entry of a section of the properties files, such as `exposures`, with its package."""
        for package, documents in self.documents.items():
            yield from ((package, entry) for document in documents for entry in document.mappings(section))

    def run_hooks(self, key: str) -> Iterator[tuple[Package, list[str], Position]]:
        """Yield the hooks under `on-run-start` or `on-run-end` of each package, and last the root project's."""
        root, *packages = self.scope.packages.values()
        for package in (*packages, root):
            hooks = [
                str(hook.get("sql") if isinstance(hook, dict) else hook) for hook in as_list(package.settings.get(key))
            ]
            if hooks:
                yield package, hooks, package.settings.position(key)

    def _documents(self, package: Package) -> list[Located]:
        documents = []
        for path in dict.fromkeys(file.path for kind in _DESCRIBED_IN for file in package.files(kind, ".yml", ".yaml")):
            with self.faults.gathered():
                documents.append(yaml_mapping(package.text(path), path))
        return documents


def _with_ephemerals_renamed(nodes: list[DbtNode]) -> list[DbtNode]:
    """Rename an ephemeral model whose name another table has. dbt makes no table of it, so it allows that."""
    taken = {
        node.table.name.lower()
        for node in nodes
        if node.table.is_enabled and node.table.kind != "ephemeral" and node.kind != "test"
    }
    renamed = []
    for node in nodes:
        table = node.table
        if table.kind == "ephemeral" and table.is_enabled:
            if table.name.lower() in taken:
                identifier = f"{node.package}_{node.name}_ephemeral"
                node = replace(node, table=replace(table, name=f"{table.schema}.{identifier}", identifier=identifier))
            taken.add(node.table.name.lower())
        renamed.append(node)
    return renamed
