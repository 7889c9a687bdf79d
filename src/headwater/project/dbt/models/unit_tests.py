"""dbt's unit tests, in the form that ours have."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from headwater.errors import error
from headwater.project.dbt.files.scope import OVERRIDES
from headwater.project.dbt.reading.calls import call_in
from headwater.project.dbt.reading.nodes import DbtNode
from headwater.project.dbt.reading.project import Reading
from headwater.project.settings.fields import Faults, node_of
from headwater.project.source_yaml import Located
from headwater.project.unit_tests import UnitTest, csv_rows, unit_test


def unit_tests(reading: Reading, faults: Faults) -> list[UnitTest]:
    """Return the unit tests that are well formed. The rest go to `faults`."""
    tests = []
    for package, entry in reading.entries("unit_tests"):
        with faults.gathered():
            entry = reading.values.rendered(entry, package, "properties", entry.position())
            for name, test in written_tests(entry, package, reading):
                tests.append(unit_test(node_of(test, entry.position(), name)))
    return tests


def written_tests(entry: Located, package: str, reading: Reading) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield an entry as plain values with its name, once for each version of its model that it is about."""
    included, excluded = (entry.mapping("versions").names(key) for key in ("include", "exclude"))
    named = [node for node in reading.nodes if node.kind == "model" and node.name == entry.get("model")]
    if not named:
        raise error(f"there is no model `{entry.get('model')}`", entry.position("model"))
    models = [
        node
        for node in named
        if node.table.is_enabled and node.version not in excluded and (not included or node.version in included)
    ]
    for model in models if entry.mapping("config").get("enabled") is not False else ():
        yield entry.text("name") + f"_v{model.version}" * bool(models[1:]), _test(entry, model, package, reading)


def _test(entry: Located, model: DbtNode, package: str, reading: Reading) -> dict[str, Any]:
    overrides = entry.mapping("overrides")
    replaced = {**overrides.mapping("macros"), **{f"env_var:{k}": v for k, v in overrides.mapping("env_vars").items()}}
    is_incremental = replaced.pop("is_incremental", False)
    given: dict[str, Any] = {"this": []} if is_incremental else {}
    for each in entry.mappings("given"):
        if (call := each.text("input").strip()) == "this":
            given |= {"this": _rows(each, package, reading)} if is_incremental else {}
        elif (table := reading.find(call_in(call) or "source:", package)) and table.is_enabled:
            given[table.name] = _rows(each, package, reading)
        else:
            raise error(f"{call} is no enabled model or source", each.position("input"))
    variables = {**overrides.mapping("vars"), **({OVERRIDES: replaced} if replaced else {})}
    expect = _rows(entry.mapping("expect"), package, reading)
    return {
        "description": entry.get("description"),
        "model": model.table.name,
        "vars": variables,
        "given": given,
        "expect": expect,
    }


def _rows(entry: Located, package: str, reading: Reading) -> Any:
    form, text, owner = entry.get("format", "dict"), entry.text("rows"), reading.scope.packages[package]
    if form == "dict":
        return entry.get("rows") or []
    if "fixture" in entry:
        paths = [file.path for file in owner.files("tests", f".{form}") if file.stem == entry["fixture"]]
        if not paths:
            raise error(f"there is no fixture `{entry['fixture']}`", entry.position("fixture"))
        text = owner.text(paths[0])
    if form == "csv":
        return csv_rows(text.strip(), entry.position("rows"))
    from headwater.project.dbt.jinja.context import Context
    from headwater.sql.constant_rows import constant_rows
    from headwater.sql.text import SqlError

    at = entry.position("rows")
    sql, _ = Context(reading.scope, package, "query").render(at.file, text, at.line)
    try:
        return constant_rows(sql, reading.scope.dialect)
    except SqlError as failure:
        raise error(f"these rows cannot be worked out: {failure.message}", entry.position("rows")) from None
