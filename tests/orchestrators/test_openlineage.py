"""Events go through the official client to a server on this machine."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock

import pytest
from jsonschema import Draft202012Validator, FormatChecker
from referencing import Registry, Resource

from headwater.engines.registry import dataset_address
from headwater.openlineage.datasets import files_address
from tests.orchestrators.projects import needed, shop_in
from tests.workbench import model

pytestmark = pytest.mark.slow

SALES = {
    "seeds/raw/orders.csv": "id,city,total,paid\n1,Ghent,10,true\n2,Delft,4,true\n",
    "seeds/raw/cities.csv": "city,country\nGhent,BE\nDelft,NL\n",
    "models/a/sales.sql": model(
        """
        select c.country, upper(c.country) as loud, sum(o.total) as total, rank() over (order by c.country) as place
        from raw.orders o join raw.cities c on c.city = o.city where o.paid group by c.country
        """,
        "materialized: table\ncolumns: {total: {description: In euros., checks: [not_null]}}",
    ),
}


@pytest.fixture
def collector():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.events.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            server.answers.wait()
            self.send_response(server.status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.events, server.status, server.answers = [], 200, threading.Event()
        server.answers.set()
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        # The client writes variables of its own.
        with mock.patch.dict(os.environ, OPENLINEAGE_URL=f"http://127.0.0.1:{server.server_port}"):
            yield server
        server.answers.set()
        server.shutdown()


def states(events):
    found = {}
    for event in events:
        found.setdefault(event["job"]["name"], []).append(event["eventType"])
    return found


def last(events, job):
    return [event for event in events if event["job"]["name"] == job][-1]


def ways(fields):
    return {
        f"{each['name'].rpartition('.')[2]}.{each['field']}": [
            f"{way['type']} {way['subtype']}" for way in each["transformations"]
        ]
        for each in fields
    }


def test_a_run_reports_each_model_with_its_facets(project, collector):
    assert project.write(SALES).run()["warnings"] == []
    jobs = ["shop", "shop.raw.orders", "shop.raw.cities", "shop.a.sales", "shop.a.sales.checks"]
    assert states(collector.events) == {job: ["START", "COMPLETE"] for job in jobs}
    assert len({event["run"]["runId"] for event in collector.events}) == len(jobs)

    event = last(collector.events, "shop.a.sales")
    (output,) = event["outputs"]
    assert event["run"]["facets"]["parent"]["run"]["runId"] == collector.events[0]["run"]["runId"]
    assert event["job"]["facets"]["sql"]["query"].startswith("select c.country")
    assert {each["name"] for each in event["inputs"]} == {"warehouse.raw.orders", "warehouse.raw.cities"}
    assert output["outputFacets"]["outputStatistics"]["rowCount"] == 2
    total = output["facets"]["schema"]["fields"][2]
    assert (total["name"], total["type"], total["description"]) == ("total", "HUGEINT", "In euros.")
    lineage = output["facets"]["columnLineage"]
    assert {name: ways(each["inputFields"]) for name, each in lineage["fields"].items()} == {
        "country": {"cities.country": ["DIRECT IDENTITY"]},
        "loud": {"cities.country": ["DIRECT TRANSFORMATION"]},
        "total": {"orders.total": ["DIRECT AGGREGATION"]},
        "place": {"cities.country": ["INDIRECT WINDOW"]},
    }
    assert ways(lineage["dataset"]) == {
        "orders.paid": ["INDIRECT FILTER"],
        "orders.city": ["INDIRECT JOIN"],
        "cities.city": ["INDIRECT JOIN"],
        "cities.country": ["INDIRECT GROUP_BY"],
    }


def test_a_failure_is_reported_without_a_secret(project, collector, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "hunter2-token")
    project.write(
        {
            "models/a/broken.sql": model("select cast('{{ env_var('API_TOKEN') }}' as int) as x"),
            "models/a/empty.sql": model("select cast(null as int) as x", "columns: {x: {checks: [not_null]}}"),
            "models/a/good.sql": "select 1 as x",
        }
    )
    project.apply(status=1)
    ends = {job: each[-1] for job, each in states(collector.events).items()}
    assert ends == {"shop.a.good": "ABORT"} | dict.fromkeys(
        ["shop", "shop.a.broken", "shop.a.empty", "shop.a.empty.checks"], "FAIL"
    )
    assert "Could not convert" in last(collector.events, "shop.a.broken")["run"]["facets"]["errorMessage"]["message"]
    (said,) = last(collector.events, "shop.a.empty.checks")["inputs"][0]["inputFacets"]["dataQualityAssertions"][
        "assertions"
    ]
    assert (said["assertion"], said["column"], said["success"]) == ("not_null(x)", "x", False)
    assert "hunter2" not in json.dumps(collector.events)

    collector.events.clear()
    project.write({"models/a/good.sql": "select nothing from a.empty"}).run(status=1)
    assert states(collector.events) == {"shop": ["START", "FAIL"]}


def test_events_and_their_facets_are_valid_by_the_json_schema(project, collector):
    folder = needed("HEADWATER_TEST_LINEAGE_SCHEMA", "scripts/install-lineage-schema")
    schemas = {path.stem: json.loads(path.read_text()) for path in folder.rglob("*.json")}
    registry = Registry().with_resources((each["$id"], Resource.from_contents(each)) for each in schemas.values())
    seen = set()

    def validate(value):
        if isinstance(value, dict) and (url := value.get("schemaURL") or value.get("_schemaURL")):
            file, kind = url.rpartition("/")[2], url.partition(".json")[0].rpartition("/")[2]
            # A facet that the copy has no file for must still be a facet.
            target = (
                f"{schemas[kind]['$id']}#/$defs/{file}"
                if kind in schemas
                else f"{schemas['OpenLineage']['$id']}#/$defs/BaseFacet"
            )
            Draft202012Validator({"$ref": target}, registry=registry, format_checker=FormatChecker()).validate(value)
            seen.add(file)
        for each in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
            validate(each)

    shop_in(project).write({"models/a/broken.sql": model("select cast('x' as int) as x")}).run(status=1)
    validate(collector.events)
    validate([json.loads(line) for line in project.cli("lineage", "--format", "openlineage").stdout.splitlines()])
    assert seen >= {
        "RunEvent",
        "JobEvent",
        "SQLJobFacet",
        "SchemaDatasetFacet",
        "ColumnLineageDatasetFacet",
        "ErrorMessageRunFacet",
    }


def test_lineage_writes_events_without_a_run_and_a_plan_that_is_only_shown_sends_none(project, collector):
    project.write(SALES | {"models/a/other.sql": "select 1 as x"}).json("plan")
    lines = project.cli("lineage", "a.sales", "--format", "openlineage", "--env", "dev").stdout.splitlines()
    events = [json.loads(line) for line in lines]
    assert [event["outputs"][0]["name"] for event in events] == [
        "warehouse.raw__dev.cities",
        "warehouse.raw__dev.orders",
        "warehouse.a__dev.sales",
    ]
    assert "columnLineage" in events[-1]["outputs"][0]["facets"]
    assert collector.events == []
    assert not (project.root / "warehouse.duckdb").exists()


def test_a_collector_that_refuses_or_hangs_costs_one_warning(project, collector, monkeypatch):
    collector.status = 401
    (warning,) = project.write(SALES).run()["warnings"]
    assert warning["message"] == "OpenLineage events were lost: the collector answers 401"

    monkeypatch.setattr("headwater.openlineage.client.PATIENCE", 0.2)
    collector.answers.clear()
    (warning,) = project.run("--force")["warnings"]
    assert warning["message"] == "OpenLineage events were lost: the collector does not answer"
    assert len(project.rows("a.sales")) == 2


def test_a_missing_client_costs_one_warning(project, collector, monkeypatch):
    monkeypatch.setattr("headwater.project.extras.find_spec", lambda _: None)
    (warning,) = project.write({"models/a/b.sql": "select 1 as x"}).run()["warnings"]
    assert "headwater[openlineage]" in warning["hint"]
    assert "headwater[openlineage]" in project.fails("lineage", "--format", "openlineage")


def test_the_settings_file_of_the_client_is_followed(project, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "openlineage.yml").write_text("transport: {type: file, log_file_path: events.jsonl, append: true}")
    project.write({"models/a/b.sql": "select 1 as x"}).run()
    assert len((tmp_path / "events.jsonl").read_text().splitlines()) == 4

    (tmp_path / "openlineage.yml").write_text("transport: {type: no_such_transport}")
    assert "OpenLineage events were lost" in project.run()["warnings"][0]["message"]


def test_a_run_without_a_collector_imports_no_client(project):
    project.write({"models/a/b.sql": "select 1 as x"})
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "headwater", "run"], cwd=project.root, capture_output=True, text=True
    )
    assert (done.returncode, " openlineage" in done.stderr) == (0, False)


def test_a_dataset_is_named_without_credentials(tmp_path):
    for kind, options, namespace in [
        (
            "postgres",
            {"url": "postgresql://me:se@cret@db.example.com/shop?password=x"},
            "postgres://db.example.com:5432",
        ),
        ("postgres", {"url": "postgresql://me:se/cret@db:6543/shop"}, "postgres://db:6543"),
        ("postgres", {"url": "host=db port=6543 password=secret"}, "postgres://db:6543"),
        ("jdbc", {"url": "jdbc:postgresql://db/shop?user=me&password=secret"}, "postgres://db:5432"),
        ("spark", {"remote": "sc://cluster:15002/;token=secret"}, "spark://cluster:15002"),
    ]:
        assert dataset_address(kind, options, tmp_path, "shop", "a", "b") == (namespace, "shop.a.b")


def test_collector_that_is_named_only_in_dot_env_costs_a_warning(project):
    project.write({".env": "OPENLINEAGE_URL=http://127.0.0.1:1\n", "models/a/one.sql": "select 1 as a"})
    (warning,) = project.run()["warnings"]
    assert "OPENLINEAGE_URL is only in .env" in warning["message"]


@pytest.mark.parametrize(
    ("path", "address"),
    [
        ("data/*.csv", ("file", "/shop/data/*.csv")),
        ("s3://lake/clicks/day-?/*.parquet", ("s3://lake", "clicks/day-?/*.parquet")),
        ("abfss://lake@acme.dfs.core.windows.net/a.csv", ("abfss://lake@acme.dfs.core.windows.net", "a.csv")),
        ("gs://me:hunter2@lake/a.csv?sig=hunter2", ("gs://lake", "a.csv")),
        ("https://hunter2@files.example.com/a.csv", ("https://files.example.com", "a.csv")),
    ],
)
def test_the_files_of_a_source_are_named_by_where_they_are(path, address):
    assert files_address(Path("/shop"), path) == address
