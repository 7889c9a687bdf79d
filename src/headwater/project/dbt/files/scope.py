"""What a dbt template can look up: macros, variables, the target and tables. It needs no Jinja.

A rendering records each lookup as `KIND:NAME`, and stays valid while `Scope.answers` gives the same for them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from copy import copy
from functools import cached_property
from typing import Any, Literal, Protocol

from msgspec import Struct

from headwater.digests import digest_of_text
from headwater.project.dbt.files.blocks import Macro, read_docs, read_macros
from headwater.project.dbt.files.packages import Package
from headwater.project.settings.fields import Faults
from headwater.sql.dialects import DIALECTS

DBT = "dbt"
"""The package of dbt's own macros."""
OVERRIDES = "dbt overrides"
"""The variable through which a unit test replaces macros. No project can have one of this name."""
FLAGS_READ = (
    "duckdb_float_as_double",
    "enable_truthy_nulls_equals_macro",
    "require_ref_searches_node_package_before_root",
)
"""The `flags` of `dbt_project.yml` that can change a table."""
MISSING: Any = type("Missing", (), {"__repr__": lambda _: "missing"})()

_DIALECTS = {"sqlserver": "tsql", "synapse": "tsql", "glue": "spark", "fabricspark": "spark", "impala": "hive"}
_DIALECTS |= dict.fromkeys(("mariadb", "mysql5", "singlestore", "tidb"), "mysql")
_LIKE_POSTGRES = ("alloydb", "greenplum", "timescaledb", "vertica")
_PARENT_ADAPTERS = {"redshift": "postgres", "databricks": "spark"}


def dialect_of(adapter: str | None) -> str:
    """Return the dialect of a dbt adapter, or `ansi` if it is not known."""
    name = _DIALECTS.get(adapter or "", adapter)
    return "postgres" if name in _LIKE_POSTGRES else name if name in DIALECTS else "ansi"


class Table(Struct, frozen=True):
    """What a `ref` or a `source` leads to."""

    name: str
    """Ours, for the node."""
    database: str | None
    schema: str
    identifier: str
    kind: Literal["table", "view", "ephemeral", "source"] = "table"
    quoting: dict[str, bool] = {}
    event_time: str | None = None
    is_enabled: bool = True


class Tables(Protocol):
    """The project's tables, as its templates know them."""

    def find(self, call: str, package: str) -> Table | None:
        """Return what a call means in a package. It is `ref:PACKAGE:NAME:VERSION` or `source:SOURCE:TABLE`."""

    def names(self) -> Iterable[str]:
        """Return the names that `ref` knows."""

    def graph(self) -> dict[str, Any]:
        """Return what templates see as `graph`."""


def _unchanged(seen: Any) -> Any:
    return seen


class Scope:
    """All that the templates of one project can look up."""

    def __init__(
        self,
        packages: list[Package],
        target: dict[str, Any],
        variables: Mapping[str, Any],
        environment: Mapping[str, str],
    ) -> None:
        """`packages` starts with the root project. `variables` are the command line's."""
        self.packages = {package.name: package for package in packages}
        self.root, self.target, self.variables, self.environment = packages[0], target, variables, environment
        self.adapter = str(target.get("type", ""))
        self.dialect = dialect_of(self.adapter)
        self.prefixes = [*filter(None, (self.adapter, _PARENT_ADAPTERS.get(self.adapter))), "default"]
        """Those of the macros that `adapter.dispatch` looks for, in order."""
        wide_floats, equal_nulls, own_package_first = map(self.root.settings.mapping("flags").get, FLAGS_READ)
        self.float_type = "double" if wide_floats and self.adapter == "duckdb" else None
        """What `float` stands for, if not for itself."""
        self.are_nulls_equal = bool(equal_nulls)
        """Whether the macro `equals` is true for two NULLs."""
        self.is_own_package_first = bool(own_package_first)
        """Whether a `ref` looks in its node's package before the root project."""
        self.faults = Faults()
        self.own_environment: str | None = None
        """The environment's name, in a project with a `headwater.yml`. Its templates have our names beside dbt's."""
        self.is_full_refresh = False
        self.tables: Tables | None = None
        """None until every node has its name."""
        self.changed: Callable[[Any], Any] = _unchanged
        """What templates see of a node or of the graph goes through this, to find what they make of a secret there."""
        self._answers: dict[tuple[str, str], str] = {}

    def with_values(self, variables: Mapping[str, Any], environment: Mapping[str, str]) -> Scope:
        """Return the same macros and tables with other variables."""
        other = copy(self)
        other.variables, other.environment, other._answers = variables, environment, {}
        return other

    def with_change(self, change: Callable[[Any], Any], variables: Mapping[str, Any]) -> Scope:
        """Return the scope with these variables, the environment and all configs put through a change."""
        other = self.with_values(change(dict(variables)), change(dict(self.environment)))
        other.changed = change
        return other

    @cached_property
    def macros(self) -> dict[str, dict[str, Macro]]:
        """By package and name."""
        return {name: read_macros(package, self.faults) for name, package in self.packages.items()}

    @cached_property
    def _docs(self) -> dict[str, dict[str, str]]:
        return {name: read_docs(package, self.faults) for name, package in self.packages.items()}

    def macro(self, name: str, package: str) -> Macro | None:
        """Return the macro that `PACKAGE.NAME` or a bare name means for a node of `package`."""
        owner, _, bare = name.rpartition(".")
        if owner:
            return self.macros.get(owner, {}).get(bare)
        return self.macros[package].get(name) or self.macros[self.root.name].get(name)

    def search_order(self, namespace: str) -> list[str]:
        """Return the packages in which `adapter.dispatch` looks. An empty name stands for the usual search."""
        for entry in self.root.settings.mappings("dispatch"):
            if entry.get("macro_namespace") == namespace:
                return entry.names("search_order")
        return [self.root.name, namespace] if namespace in self.packages or namespace == DBT else [""]

    def variable(self, name: str, package: str) -> Any:
        """Return a variable as a package sees it, or MISSING.

        The command line wins over the root project, and that over the package. In each file, what stands under the
        package's name wins over what is there for all.
        """
        if name in self.variables:
            return self.variables[name]
        for owner in (self.root, self.packages[package]):
            written = owner.settings.mapping("vars")
            for layer in (written.mapping(package), written):
                if name in layer:
                    return layer[name]
        return MISSING

    def doc(self, name: str, package: str) -> str | None:
        """Return the text of the docs block `NAME` or `PACKAGE.NAME`."""
        owner, _, bare = name.rpartition(".")
        owners = [owner] if owner else [package, *self.packages]
        return next((docs[bare] for each in owners if bare in (docs := self._docs.get(each, {}))), None)

    @cached_property
    def stamp(self) -> str:
        """A digest of what every rendering may depend on without looking it up."""
        settings = self.root.settings
        return digest_of_text(
            repr(
                (
                    self.target,
                    [(n, p.settings.get("version")) for n, p in self.packages.items()],
                    settings.get("dispatch"),
                    settings.get("quoting"),
                    settings.get("flags"),
                    self.variables.get(OVERRIDES),
                )
            )
        )

    def answers(self, lookups: Iterable[str], package: str) -> str:
        """Return a digest of what these lookups give now."""
        known = self._answers
        for lookup in lookups:
            if (lookup, package) not in known:
                known[lookup, package] = digest_of_text(repr(self._answer(lookup, package)))
        return digest_of_text("".join(known[lookup, package] for lookup in lookups))

    def _answer(self, lookup: str, package: str) -> object:
        kind, _, name = lookup.partition(":")
        finders: dict[str, Callable[[], object]] = {
            "macro": lambda: (macro := self.macro(name, package)) and (macro.package, macro.digest),
            "var": lambda: (self.variable(name, package), name in self.variables),
            "env_var": lambda: self.environment.get(name),
            "doc": lambda: self.doc(name, package),
            "macros": lambda: [macro.digest for each in self.macros.values() for macro in each.values()],
            "variables": lambda: (self.variables, [each.settings.get("vars") for each in self.packages.values()]),
            "env": lambda: self.own_environment,
            "full_refresh": lambda: self.is_full_refresh,
            "clock": lambda: None,
            "graph": lambda: self.tables and self.tables.graph(),
        }
        return finders[kind]() if kind in finders else self.tables and self.tables.find(lookup, package)
