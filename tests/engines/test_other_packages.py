"""An engine that another package provides, through an entry point."""

import json
import os
import subprocess
import sys

import pytest

from tests.workbench import model

DECLARATION = """
from headwater.engine_types import EngineType

ENGINE = EngineType(factory="pond.engine:Pond", options=("file",), dialect="duckdb")
"""
ENGINE = """
from headwater.engines.duckdb.engine import DuckDB

class Pond(DuckDB):
    def __init__(self, name, options, root, timezone):
        super().__init__(name, {"path": options["file"]}, root, timezone)
"""
ENTRY_POINTS = """
[headwater.engines]
pond = pond:ENGINE
leaky = pond.missing:ENGINE
dry = pond.engine:Pond
"""


@pytest.fixture
def site(project):
    """A folder that holds the package `pond`, laid out as pip installs it."""
    project.write(
        {
            "site/pond/__init__.py": DECLARATION,
            "site/pond/engine.py": ENGINE,
            "site/pond-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: pond\nVersion: 1.0\n",
            "site/pond-1.0.dist-info/entry_points.txt": ENTRY_POINTS,
            "models/m/a.sql": model("select * exclude (y) from (select 7 // 2 as x, 0 as y)"),
        }
    )
    return str(project.root / "site")


def test_an_installed_package_adds_a_connection_type_that_builds_models(project, site):
    project.configure("connections: {own: {type: pond, file: warehouse.duckdb}}")
    with project.start("run", "--format", "json", env={**os.environ, "PYTHONPATH": site}) as process:
        output, errors = process.communicate()
    assert process.returncode == 0, errors
    assert [built["status"] for built in json.loads(output)["models"]] == ["built"]
    assert project.rows("m.a") == [(3,)]


@pytest.mark.parametrize(
    ("connection", "expected"),
    [
        ("type: pond, fiel: a.duckdb", "did you mean `file`?"),
        ("type: ponds", "did you mean `pond`?"),
        ("type: leaky", "cannot load the engine `leaky` from pond.missing:ENGINE"),
        ("type: dry", "pond.engine:Pond is not an EngineType"),
        ("type: protocol", "has the type `protocol`, which is not supported"),
    ],
)
def test_a_wrong_key_type_or_package_is_named(project, site, monkeypatch, connection, expected):
    monkeypatch.syspath_prepend(site)
    assert expected in project.configure(f"connections: {{own: {{{connection}}}}}").fails("run")


def test_reading_a_project_on_a_built_in_engine_searches_no_packages_and_imports_no_engine(project):
    project.configure("connections: {a: {type: duckdb}, b: {type: postgres}}")
    program = """if True:
        import pathlib, sys
        from headwater.project.settings.config_file import load_config

        load_config(pathlib.Path(sys.argv[1]))
        print(*sys.modules)
    """
    done = subprocess.run([sys.executable, "-c", program, project.root], capture_output=True, text=True, check=True)
    assert not {"importlib.metadata", "headwater.engines.protocol", "headwater.engines.spark"} & {*done.stdout.split()}
