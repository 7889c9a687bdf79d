"""What the manual shows keeps working: each line of public_surface.txt must still be there.

The snapshot holds only names that the manual has. Before a release, run `python -m tests.test_public_surface`, which
adds the new ones. Delete a line by hand, and only together with an upgrade step in the changelog.
"""

import inspect
import json
import re
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

import click
import msgspec
import pytest
from click.testing import CliRunner

import headwater
from headwater.api.importing import import_project
from headwater.cli import main
from headwater.server.openapi import specification
from headwater.server.public import ENDPOINTS
from tests.dbt.manifest_files import node, write_manifest

ROOT = Path(__file__).parents[1]
SNAPSHOT = Path(__file__).with_name("public_surface.txt")
NOW = "2024-02-01"
# In order, in a copy of the example. A pair writes a file. The import and the last fail, to show an error's keys.
ASKED = [
    *("compile", "run", "ls", "dag", "check", "test", "freshness", "lint", "tags", "history", "check --list", "doctor"),
    *("lineage marts.revenue", "impact raw.orders.id", "render marts.revenue", "export marts.revenue revenue.csv"),
    "explain marts.revenue",
    (
        "models/marts/copy.sql",
        "/*---\nmaterialized: script\n---*/ create or replace table main.revenue as from marts.revenue",
    ),
    *("run", "verify marts.revenue --against-schema main"),
    ("models/marts/store_days.sql", "select 1 as one, * from marts.revenue"),
    *("plan --env dev --yes", "diff marts.store_days --env dev", "env list", "plan --yes", "rollback"),
    *("env drop dev", "env prune", "orchestrate airflow --output dags", "init ../started"),
    ("models/marts/taken.sql", "select * from marts.revenue"),
    "adopt marts.taken --from marts.revenue",
    ("plain.sql", "select a from t where b"),
    *("trace plain.sql", "parse plain.sql", "format plain.sql", "transpile plain.sql --from duckdb --to postgres"),
    "import dbt ../dbt_shop --output ../imported",
    "impact --project ../new/manifest.json --against ../old/manifest.json",
    "compile --project ../new/manifest.json",
    "erase raw.orders.id 1",
    "rename marts.store_days.one first --dry-run",
    ("models/marts/taken.sql", "select unknown from marts.revenue"),
    "compile",
]
WITHOUT_A_CLOCK = {"init", "import", "trace", "parse", "format", "transpile"}
GIVE_ROWS = {"show", "query", "changes"}
NEED_STUCK_WORK = {"abandon"}
"""Their answers are tested on the emulators."""
OF_USERS = {"exposures", "by_column", "meta", "samples", "arguments", "values"}
"""Under these the keys are the user's own, or sqlglot's."""


def commands(group=main, path="headwater"):
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        yield f"{path} {name}", command
        yield from commands(command, f"{path} {name}") if isinstance(command, click.Group) else ()


def flags():
    for path, command in commands():
        yield f"command {path}"
        for parameter in command.params:
            is_option = isinstance(parameter, click.Option)
            for flag in (*parameter.opts, *parameter.secondary_opts) if is_option else ():
                yield f"flag {path} {flag}"
            for before in [f"flag {path} {flag}" for flag in parameter.opts] if is_option else [f"command {path}"]:
                yield from (f"{before} {choice}" for choice in getattr(parameter.type, "choices", ()))


def signatures():
    yield from (f"name headwater.{name}" for name in headwater.__all__)
    methods = {name: each for name, each in vars(headwater.Project).items() if inspect.isfunction(each)}
    for name, function in {"trace": headwater.trace, "import_project": import_project, **methods}.items():
        for place, each in enumerate(inspect.signature(function).parameters.values()):
            if not name.startswith("_") or name == "__init__":
                position = f" at {place}" if each.kind == each.POSITIONAL_OR_KEYWORD else ""
                default = "" if each.default is each.empty else f" = {each.default!r}"
                yield f"argument {name} {each.name}{position}{default}"


def keys(value, path):
    if isinstance(value, msgspec.Struct):
        value = {name: getattr(value, name) for name in value.__struct_fields__}
    for key, item in value.items() if isinstance(value, dict) else ():
        yield f"{path}.{key}"
        yield from () if key in OF_USERS else keys(item, f"{path}.{key}")
    for item in value if isinstance(value, list | tuple) else ():
        yield from keys(item, path)


def properties(schema, path, named, within=()):
    """The keys that a JSON Schema allows. `named` has what its references end in."""
    if not isinstance(schema, dict):
        return
    if (name := schema.get("$ref", "").rpartition("/")[2]) and name not in within:
        yield from properties(named[name], path, named, (*within, name))
    for key, each in schema.get("properties", {}).items():
        yield f"{path}.{key}"
        yield from properties(each, f"{path}.{key}", named, within)
    for each in (
        schema.get("items"),
        schema.get("additionalProperties"),
        *schema.get("anyOf", ()),
        *schema.get("oneOf", ()),
    ):
        yield from properties(each, path, named, within)


def routes():
    document = specification(ENDPOINTS)
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            yield (route := f"route {method.upper()} {path}")
            for part, body in {"takes": operation.get("requestBody"), **operation["responses"]}.items():
                schema = body and body["content"]["application/json"]["schema"]
                yield from properties(schema, f"{route} {part} ", document["components"]["schemas"])


def settings():
    schema = json.loads(CliRunner().invoke(main, ["schema", "model"]).stdout)
    yield from properties(schema, "setting model ", schema.get("$defs"))
    for kind in ("project", "seed"):
        schema = json.loads(CliRunner().invoke(main, ["schema", kind]).stdout)
        found = properties(schema, f"setting {kind} ", schema.get("$defs"))
        # These are a model's again.
        yield from (each for each in found if not re.search(r"\.(defaults|checks)\.", each))


def answers(shop):
    for place, asked in enumerate(ASKED, 1):
        if isinstance(asked, tuple):
            (shop / asked[0]).write_text(asked[1])
            continue
        name, *rest = asked.split()
        clock = [] if name in WITHOUT_A_CLOCK else ["--now", NOW]
        said = CliRunner().invoke(main, [name, *rest, "--format", "json", *clock])
        assert said.exit_code == (place == len(ASKED) or name == "import"), (asked, said.output)
        yield from keys(json.loads(said.stdout), f"json {name} ")


def fields(shop):
    project = headwater.Project(shop, now=NOW)
    for name, arguments in {
        **dict.fromkeys(("compile", "run", "plan", "history", "environments", "models", "dag", "check"), ()),
        **dict.fromkeys(("freshness", "test", "tags", "lint", "doctor"), ()),
        "lineage": ("marts.revenue",),
        "impact": ("raw.orders.id",),
        "query": ("select 1",),
        "changes": ("history.prices",),
        "export": ("marts.revenue", shop / "revenue.csv"),
    }.items():
        yield from keys(getattr(project, name)(*arguments), f"field {name} ")
    yield from keys(headwater.trace("select a from t"), "field trace ")


def surface(folder):
    left_out = shutil.ignore_patterns("*.duckdb", ".headwater")
    shop = shutil.copytree(ROOT / "examples/shop", folder / "shop", ignore=left_out)
    for_python = shutil.copytree(shop, folder / "python")
    shutil.copytree(ROOT / "tests/importers/dbt_shop", folder / "dbt_shop")
    # An import with nothing to report would not show the keys of its errors and warnings.
    (folder / "dbt_shop/models/more.yml").write_text("metrics: [{name: m}]\ngroups: [{name: g}]")
    for name, number in (("old", 1), ("new", 2)):
        reader = node("b", "select n from db.dw.a", parents=["a"])
        write_manifest(folder / name, node("a", f"select {number} as n"), reader)
    with chdir(shop):
        return {*flags(), *signatures(), *routes(), *settings(), *answers(shop), *fields(for_python)}


def shown_in_manual(lines, root=ROOT):
    """Those of the lines whose every name is in the manual's code, inline or in a block."""
    text = "\n".join(path.read_text() for path in (root / "README.md", *root.glob("docs/**/*.md")))
    code = " ".join(re.findall(r"```.*?```|`[^`]+`", text, re.S))
    words = {*re.findall(r"[\w-]+", code), *re.findall(r"\w+", code)}

    def names(line):
        return re.findall(r"[\w-]+", re.sub(r"^\w+ | (at \d|= ).*| (200|4XX|takes) |__init__| self\b", " ", line))

    return {line for line in lines if words.issuperset(names(line))}


def test_the_snapshot_holds_only_what_the_manual_shows():
    lines = set(SNAPSHOT.read_text().splitlines())
    assert sorted(lines - shown_in_manual(lines)) == []


def test_every_command_that_answers_in_json_is_asked():
    answering = {line.split()[2] for line in flags() if line.endswith(" --format json")}
    assert (
        answering - GIVE_ROWS - NEED_STUCK_WORK - {asked.split()[0] for asked in ASKED if isinstance(asked, str)}
        == set()
    )


@pytest.mark.slow
def test_nothing_that_was_released_is_gone(tmp_path):
    assert sorted(set(SNAPSHOT.read_text().splitlines()) - surface(tmp_path)) == []


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        lines = {*SNAPSHOT.read_text().splitlines(), *shown_in_manual(surface(Path(scratch)))}
    SNAPSHOT.write_text("".join(f"{line}\n" for line in sorted(lines)))
