"""The conformance matrix: small cases, each run on every engine, and the table in docs/engines.md that they give.

A case names its row of the table with `feature`. Where an engine cannot pass it, the case has a `gap` that says why. A
gap is a strict xfail, so closing it fails the suite until the mark is removed. After changing a mark, run

    python -m tests.conformance.matrix

Building a project is slow on most engines, so several cases can judge the results of one `scenario`.
"""

import re
from collections import defaultdict
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import pytest

PAGE = Path(__file__).parents[2] / "docs/engines.md"
GENERATED = re.compile(
    r"(?<=<!-- Written by tests/conformance/matrix.py. -->\n).*?(?=<!-- End of the matrix. -->)", re.S
)


class Warehouse(NamedTuple):
    """A column of the matrix."""

    title: str
    marker: str
    """The pytest marker that selects its tests."""
    runs_on: str = "real"


WAREHOUSES = {
    "duckdb": Warehouse("DuckDB", "duckdb"),
    "postgres": Warehouse("Postgres", "postgres"),
    "spark": Warehouse("Spark, Parquet", "spark"),
    "delta": Warehouse("Spark, Delta", "delta"),
    "jdbc_postgres": Warehouse("JDBC, Postgres", "jdbc"),
    "h2": Warehouse("JDBC, H2", "jdbc"),
    "snowflake": Warehouse("Snowflake", "snowflake", "emulator"),
    "bigquery": Warehouse("BigQuery", "bigquery", "emulator"),
}
"""By the name of its workbench in tests/benches."""

feature = pytest.mark.feature
always_on_delta = pytest.mark.always_on_delta


def gap(*warehouses, reason, cell="no", raises=AssertionError):
    """Mark a case as failing on these warehouses. `cell` and `reason` go into the manual."""
    assert set(warehouses) <= WAREHOUSES.keys()
    return pytest.mark.gap(*warehouses, reason=reason, cell=cell, raises=raises)


def scenario(project_fixture):
    """Make a fixture of a function that works on a project once for each warehouse, and notes what it sees.

    The function gets the project and an empty namespace, and the cases get that namespace. The project is gone by
    then, because Spark's tests have to take turns on one catalog.
    """

    def decorate(play):
        outcomes = {}

        @pytest.fixture(name=play.__name__)
        def played(request, warehouse):
            if warehouse not in outcomes:
                seen = SimpleNamespace()
                try:
                    play(request.getfixturevalue(project_fixture), seen)
                    outcomes[warehouse] = seen
                except Exception as failure:
                    outcomes[warehouse] = failure
            if isinstance(outcomes[warehouse], Exception):
                # Not an AssertionError, which a gap would take for the failure that it expects.
                raise RuntimeError(f"the scenario `{play.__name__}` failed") from outcomes[warehouse]
            return outcomes[warehouse]

        return played

    return decorate


def features():
    """Return the marks of each case, by the case's feature."""
    found = defaultdict(list)
    for path in sorted(Path(__file__).parent.glob("test_*.py")):
        for name, case in vars(import_module(f"tests.conformance.{path.stem}")).items():
            marks = getattr(case, "pytestmark", ()) if name.startswith("test_") else ()
            for title in (mark.args[0] for mark in marks if mark.name == "feature"):
                found[title].append(marks)
    return found


def table():
    """Return the matrix in Markdown, followed by the reason for each gap."""
    rows = [["", *(warehouse.title for warehouse in WAREHOUSES.values())], ["---"] * (1 + len(WAREHOUSES))]
    reasons = []
    for title, cases in features().items():
        gaps = [mark for marks in cases for mark in reversed(marks) if mark.name == "gap"]
        cells = {name: warehouse.runs_on for name, warehouse in WAREHOUSES.items()}
        if not all(any(mark.name == "always_on_delta" for mark in marks) for marks in cases):
            cells["delta"] = "on request"
        for mark in gaps:
            if mark.kwargs["reason"] not in reasons:
                reasons.append(mark.kwargs["reason"])
            cells |= dict.fromkeys(mark.args, f"{mark.kwargs['cell']} ({reasons.index(mark.kwargs['reason']) + 1})")
        rows.append([title, *cells.values()])
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join(["", *lines, "", *(f"{number}. {reason}" for number, reason in enumerate(reasons, 1)), "", ""])


if __name__ == "__main__":
    PAGE.write_text(GENERATED.sub(lambda _: table(), PAGE.read_text()))
