"""`everywhere` is a project written in DuckDB's SQL, once on each engine. `apart` has its state in Postgres."""

import pytest

from tests.benches.delta import ALL_ON_DELTA
from tests.conformance.matrix import WAREHOUSES


def pytest_generate_tests(metafunc):
    """Run each case on every warehouse, with its gaps as strict xfails."""
    if "warehouse" not in metafunc.fixturenames:
        return
    case = metafunc.definition
    assert case.get_closest_marker("feature"), f"{case.name} needs a `feature`, which is its row in the manual"
    # A Delta commit takes seconds. Unless all are asked for, Delta gets the cases of what it does unlike Parquet.
    with_delta = ALL_ON_DELTA or case.get_closest_marker("always_on_delta")
    names = [name for name in WAREHOUSES if name != "delta" or with_delta]
    metafunc.parametrize("warehouse", [pytest.param(name, marks=_marks(case, name)) for name in names])


def _marks(case, name):
    # Spark's tests share one catalog, and the cases of a file share scenarios, so each group stays on one worker.
    group = "spark" if name in ("spark", "delta") else f"{case.path.stem}-{name}"
    gaps = [mark.kwargs for mark in case.iter_markers("gap") if name in mark.args]
    return [
        pytest.mark.slow,
        pytest.mark.xdist_group(group),
        getattr(pytest.mark, WAREHOUSES[name].marker),
        *(pytest.mark.xfail(reason=gap["reason"], raises=gap["raises"], strict=True) for gap in gaps),
    ]


@pytest.fixture
def everywhere(warehouse, new_project):
    project = new_project(warehouse)
    project.connection_settings = "dialect: duckdb\n" + (
        project.connection_settings or "connections:\n  local: {type: duckdb, path: warehouse.duckdb}\n"
    )
    project.configure("")
    return project


@pytest.fixture
def apart(everywhere, new_project):
    everywhere.connection_settings += (
        f"  memory: {{type: postgres, url: '{new_project('postgres').url}'}}\nstate: memory\n"
    )
    everywhere.configure("")
    return everywhere
