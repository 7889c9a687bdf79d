"""Finds the macro that a name means: the node's package's, then the root project's, then dbt's own."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headwater.project.dbt.files.scope import DBT, Scope
from headwater.project.dbt.jinja.built_in_macros import built_in_macros
from headwater.project.dbt.jinja.sandbox import HintedError, callable_macro

Function = Callable[..., Any]


class Namespace:
    """Names under a dot or in brackets, such as a package's macros."""

    def __init__(self, label: str, find: Callable[[str], Any]) -> None:
        self._label, self._find = label, find

    def __getitem__(self, name: str) -> Any:
        if (found := self._find(str(name))) is None:
            raise KeyError(name)
        return found

    def __contains__(self, name: str) -> bool:
        return self._find(name) is not None

    def get(self, name: str, default: Any = None) -> Any:
        found = self._find(str(name))
        return default if found is None else found

    def __repr__(self) -> str:
        return self._label


class Macros:
    """The macros as one node sees them. It records what was looked for in `lookups`."""

    def __init__(self, scope: Scope, package: str, lookups: set[str]) -> None:
        self._scope, self._package, self._lookups = scope, package, lookups
        self._dispatched: dict[tuple[str, str | None], Function] = {}

    def user_defined(self, name: str) -> Function | None:
        """Return a macro of the project or a package, by its bare or dotted name."""
        self._lookups.add(f"macro:{name}")
        macro = self._scope.macro(name, self._package)
        return callable_macro(macro) if macro else None

    def named(self, name: str) -> Function | None:
        """Return any macro, dbt's own too."""
        owner, _, bare = name.rpartition(".")
        return self.user_defined(name) or (self.built_in(bare) if owner in ("", DBT) else None)

    def package(self, name: str) -> Namespace | None:
        """Return a package's macros, if there is such a package."""
        is_known = name == DBT or name in self._scope.packages
        return Namespace(name, lambda macro: self.named(f"{name}.{macro}")) if is_known else None

    def built_in(self, name: str) -> Function | None:
        """Return one of dbt's own macros. It dispatches, so that a project can put its own in its place."""
        macros = built_in_macros()
        if macro := macros.get(name):
            return lambda *args, **kwargs: self.dispatch(name, DBT)(*macro.arguments(args, kwargs))
        prefix, _, bare = name.partition("__")
        return macros[bare].spelled(prefix) if bare in macros else None

    def dispatch(self, macro_name: str, macro_namespace: str | None = None) -> Function:
        """Return the macro for this adapter: `duckdb__NAME` or else `default__NAME`, in each package in turn."""
        key = macro_name, macro_namespace
        if key not in self._dispatched:
            packages = self._scope.search_order(macro_namespace) if macro_namespace else [""]
            names = [
                f"{owner}.{prefix}__{macro_name}".lstrip(".") for owner in packages for prefix in self._scope.prefixes
            ]
            if not (found := next(filter(None, map(self.named, names)), None)):
                raise HintedError(
                    f"there is no macro `{macro_name}` to dispatch to", f"define {' or '.join(names[-2:])}"
                )
            self._dispatched[key] = found
        return self._dispatched[key]
