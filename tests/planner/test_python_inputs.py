"""A Python model is skipped only if it reads nothing but its context."""

import pytest

from tests.workbench import built_tables


def python(value, imports="", settings=""):
    return (
        f"import pyarrow\nfrom headwater import model\n{imports}\n@model({settings})\n"
        f"def it(ctx):\n    return pyarrow.table({{'v': [str({value})]}})\n"
    )


IMPURE = {
    "file": python("open(__file__).readline()"),
    "path": python("Path('.').exists()", "from pathlib import Path"),
    "variable": python("environ.get('HOME')", "from os import environ"),
    "day": python("date.today()", "from datetime import date"),
    "seconds": python("t.time()", "import time as t"),
    "reader": python("csv.__name__", "from pyarrow import csv"),
    "library": python("yaml.safe_load('1')", "import yaml"),
    "module": python("home()", "from lib.outside import home"),
    "asked": python("ctx.query('select current_date as d')"),
}
PURE = {
    "arithmetic": python(
        "math.floor(Decimal('1.5')) + pc.sum([1]).as_py()",
        "import math\nfrom decimal import Decimal\nimport pyarrow.compute as pc",
    ),
    "dates": python("datetime.date(2024, 1, 1).strftime('%Y') + json.loads('\"now\"')", "import datetime, json"),
    "helper": python("Rate()._value + len(ctx.vars)", "from lib.inside import Rate"),
}


def test_only_a_model_that_may_read_something_else_is_built_at_each_run(project):
    project.write({f"models/m/{name}.py": text for name, text in (IMPURE | PURE).items()})
    modules = {
        "lib/outside.py": "import os\ndef home():\n    return os.getenv('HOME')\n",
        "lib/inside.py": "class Rate:\n    def __init__(self):\n        self._value = 2\n",
    }
    project.write(modules).run()
    assert built_tables(project.run()) == {f"m.{name}" for name in IMPURE}


@pytest.mark.slow
def test_an_append_from_a_file_is_made_when_the_file_has_changed(project):
    text = python(f"open({str(project.root / 'rate.txt')!r}).read()", settings="write='append'")
    project.write({"models/m/log.py": text, "rate.txt": "19"}).run()
    project.run()
    project.write({"rate.txt": "21"}).run()
    assert project.rows("m.log") == [("19",), ("21",)]


@pytest.mark.parametrize("reading", ["ctx.env", pytest.param("getattr(ctx, 'e' + 'nv')", marks=pytest.mark.slow)])
def test_a_build_whose_module_read_the_environment_is_not_promoted(project, reading):
    files = {
        "models/m/here.py": python("place(ctx)", "from lib.where import place"),
        "lib/where.py": f"def place(ctx):\n    return {reading}\n",
    }
    project.write(files).run("--env", "dev")
    project.apply()
    assert (project.rows("m__dev.here"), project.rows("m.here")) == ([("dev",)], [("prod",)])
