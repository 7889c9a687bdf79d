"""One tag's code, from dbt's names to ours."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from typing import Any

from jinja2 import TemplateSyntaxError, nodes

from headwater.importers.dbt.relations import DbtTable, Relations
from headwater.importers.jinja_code import names_in, replace_in_tag
from headwater.project.templates.sandbox import SANDBOX
from headwater.sql.template_tags import STRING

CALL = rf"(?:ref|source)\s*\((?:{STRING}|var\s*\((?:{STRING}|[\s,])*\)|[\s,=\d.~]|v(?:ersion)?(?=\s*=))*\)"
"""A `ref` or a `source` whose table can be told without running anything."""

_OURS = frozenset(
    {"var", "env_var", "ref", "source", "this", "is_incremental", "surrogate_key", "target", "SL_CURRENT_TIMESTAMP"}
    | {"loop", "caller", "varargs", "kwargs", *SANDBOX.globals}
)
_DISPATCH = rf"adapter\.dispatch\(\s*(?:macro_name\s*=\s*)?['\"](?P<macro>\w+)['\"](?:{STRING}|[\s,=\w])*\)"
_ADAPTER_PARENTS = {"redshift": "postgres", "databricks": "spark"}


class Rewriter:
    def __init__(
        self, project: str, adapter: str, relations: Relations, macros: Collection[str], variables: Mapping[str, Any]
    ) -> None:
        self.relations = relations
        self.macros = set(macros)
        """The project's own that we can run."""
        self._project, self._adapter, self._all_macros = project, adapter, frozenset(macros)
        self._has_usual_keys = not variables.get("surrogate_key_treat_nulls_as_empty_strings") and not any(
            re.fullmatch(r"surrogate_key|\w+__generate_surrogate_key", name) for name in macros
        )

    def rewritten(self, code: str, package: str, own: DbtTable | None = None) -> str:
        """Return a tag's code with dbt's names replaced by ours."""

        def relation(found: re.Match[str]) -> str:
            meant = self.relations.meant_by(found[0], package)
            return f"ref({meant.full_name!r})" if meant else f"unknown_{found[0]}"

        def dispatched(found: re.Match[str]) -> str:
            prefixes = (self._adapter, _ADAPTER_PARENTS.get(self._adapter), "default")
            names = (f"{prefix}__{found['macro']}" for prefix in prefixes)
            return next((name for name in names if name in self._all_macros), found[0])

        code = replace_in_tag(code, CALL, relation)
        code = replace_in_tag(code, _DISPATCH, dispatched)
        code = replace_in_tag(code, rf"{self._project}\.(?=\w+\s*\()", lambda _: "")
        if self._has_usual_keys:
            code = replace_in_tag(code, r"dbt_utils\.generate_surrogate_key\b", lambda _: "surrogate_key")
        code = replace_in_tag(code, r"execute\b", lambda _: "true")
        code = replace_in_tag(code, r"run_started_at(?=\s*$)", lambda _: "SL_CURRENT_TIMESTAMP")
        if own is not None:
            schema, _, table = own.full_name.rpartition(".")
            parts = {"schema": schema, "name": table, "table": table, "identifier": table}
            code = replace_in_tag(
                code, rf"this\.(?P<part>{'|'.join(parts)})\b", lambda found: repr(parts[found["part"]])
            )
        return code

    def foreign_names(self, text: str) -> set[str]:
        """Return the names in a rewritten template that only dbt has. Raises TemplateSyntaxError."""
        try:
            tree = SANDBOX.parse(text)
        except RecursionError:
            raise TemplateSyntaxError("it nests too deep", 1) from None
        names = list(tree.find_all(nodes.Name))
        local = {name.name for name in names if name.ctx != "load"} | {
            macro.name for macro in tree.find_all(nodes.Macro)
        }
        filters = {each.name for each in tree.find_all(nodes.Filter)} - SANDBOX.filters.keys()
        return {name.name for name in names} - local - _OURS - self.macros | filters

    def is_foreign(self, code: str, names: Collection[str], sql: str) -> bool:
        """Tell whether a tag of the template `sql` needs dbt. Our `this` and `ref` give names, and dbt's objects."""
        if not names_in(code).isdisjoint(names):
            return True
        plain = re.sub(STRING, "''", code)
        if re.search(r"(?<![\w.])(?:(?:this|ref\(''\))\s*\.|target\.(?!(?:name|type|schema|database)\b))", plain):
            return True
        computed = set(re.findall(r"(?<![\w.])(ref|source)\s*\(", plain.replace("ref('')", "")))
        if "source" in computed and not self.relations.bare_sources_work:
            return True
        # A bare name could be taken for a CTE's.
        ctes = re.findall(r"(\w+)\s+as\s*\(", sql, re.I) if "ref" in computed else ()
        return "ref" in computed and (not self.relations.bare_refs_work or any(map(self.relations.has_model, ctes)))
