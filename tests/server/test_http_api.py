import importlib.util
import json
import os
import re
import signal
import socket
import subprocess
import sys
import time

import httpx
import pytest
from click.testing import CliRunner

from headwater.cli import main
from headwater.server import bundle
from headwater.workspace import live
from tests.workbench import table


def names(served):
    return [model["name"] for model in served.guest.get("/api/models").json()["models"]]


def test_the_public_routes_give_the_json_of_the_commands_with_no_token(shop, serve, tmp_path):
    guest = serve(shop).guest
    assert guest.get("/api/models").json() == shop.json("ls")
    for name in ("marts.orders.tax", "revenue", "raw.customers.email"):
        assert guest.get(f"/api/lineage/{name}").json() == shop.json("lineage", name)
        assert guest.get(f"/api/impact/{name}").json() == shop.json("impact", name)

    sql, schema = "select * from t where a > 1; select * from u; select from (", {"t": {"a": "int", "b": "text"}}
    (tmp_path / "schema.json").write_text(json.dumps(schema))
    (tmp_path / "q.sql").write_text(sql)
    arguments = [str(tmp_path / "q.sql"), "--dialect", "duckdb", "--schema", str(tmp_path / "schema.json")]
    printed = CliRunner().invoke(main, ["trace", *arguments, "--format", "json"]).stdout
    answer = guest.post("/api/trace", json={"sql": sql, "dialect": "duckdb", "schema": schema}).json()
    assert answer == json.loads(printed.replace(str(tmp_path / "q.sql"), "<sql>"))
    assert answer["statements"][0]["columns"][1]["filters"] == ["t.a"]


def test_a_bad_request_is_told_what_is_wrong(shop, serve):
    guest = serve(shop).guest
    answers = [
        (guest.get("/api/lineage/marts.orders.taxx"), 404, "did you mean `tax`?"),
        (guest.get("/api/impact/nothing"), 404, "there is no model"),
        (guest.get("/api/nothing"), 404, "/api/docs"),
        (guest.get("/api/trace"), 405, "/api/docs"),
        (guest.post("/api/trace", content=b"{\xff"), 400, "JSON"),
        (guest.post("/api/trace", json={"sql": 1}), 400, "$.sql"),
        (guest.post("/api/trace", json={"sql": "select 1", "dialect": "duckbd"}), 422, "duckdb"),
        (
            guest.post("/api/trace", json={"sql": "select 1", "schema": str(shop.root / "headwater.yml")}),
            400,
            "$.schema",
        ),
    ]
    for answer, status, words in answers:
        assert (answer.status_code, answer.json()["ok"], words in answer.text) == (status, False, True), answer.text


def test_a_model_that_reads_an_unknown_table_or_a_cycle_has_its_error_in_its_lineage(project, serve):
    project.write({"models/m/a.sql": "select x from nowhere", "models/m/b.sql": "select x from m.b where x > 1"})
    guest = serve(project).guest
    for name, words in {"m.a": "nowhere", "m.b": "cycle"}.items():
        answer = guest.get(f"/api/lineage/{name}").json()
        assert words in answer["models"][0]["error"]
        assert answer == project.json("lineage", name, status=1)


def test_openapi_lists_the_public_routes_and_its_page_loads_nothing(serve):
    guest = serve(None).guest
    document = guest.get("/api/openapi.json")
    assert list(document.json()["paths"]) == ["/api/models", "/api/lineage/{name}", "/api/impact/{name}", "/api/trace"]
    assert set(re.findall(r'schemas/(\w+)"', document.text)) <= set(document.json()["components"]["schemas"])
    page = guest.get("/api/docs").text
    assert "/api/lineage/{name}" in page
    assert not re.search(r"<script|https?:|src=", page)


def test_edits_show_up_and_an_unchanged_project_is_not_compiled_again(project, serve):
    served = serve(project.write({"models/m/a.sql": table("select 1 as x")}))
    assert names(served) == ["m.a"]
    assert [served.guest.get("/api/app/pulse").json()["revision"] for _ in range(3)] == [1, 1, 1]
    project.write({"models/m/a.sql": None, "models/m/b.sql": table("select 1 as x")})
    assert names(served) == ["m.b"]
    project.configure("nonsense: 1")
    assert "nonsense" in served.guest.get("/api/models").json()["errors"][0]["message"]
    project.configure("")
    assert names(served) == ["m.b"]


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["sql", "jinja", "j2"])
def test_an_edited_macro_shows_up(project, serve, ending):
    served = serve(project.write({"models/m/a.sql": "select 1 as {{ label() }}"}))
    for column in ("first", "second"):
        project.write({f"macros/names.{ending}": f"{{% macro label() %}}{column}{{% endmacro %}}"})
        assert served.guest.get("/api/models").json()["models"][0]["columns"] == [column]


def test_a_large_project_is_watched_in_the_background(project, serve, monkeypatch):
    monkeypatch.setattr(live, "_FEW_FILES", 0)
    served = serve(project.write({"models/m/a.sql": table("select 1 as x")}))
    assert names(served) == ["m.a"]
    project.write({"models/m/b.sql": table("select 1 as x")})
    for _ in range(400):
        if names(served) != ["m.a"]:
            break
        time.sleep(0.05)
    assert names(served) == ["m.a", "m.b"]


def test_outside_a_project_serve_prints_its_link_and_only_traces(tmp_path):
    command = [sys.executable, "-m", "headwater", "serve", "--port", "0"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            address, token = re.fullmatch(
                r"(http://127\.0\.0\.1:\d+)/\?token=(\S+)\n", server.stdout.readline()
            ).groups()
            with httpx.Client(base_url=address, trust_env=False, timeout=60) as client:
                assert client.post("/api/trace", json={"sql": "select a from t"}).status_code == 200
                assert "no project" in client.get("/api/models", params={"token": token}).text
        finally:
            server.send_signal(signal.SIGINT if os.name == "posix" else signal.SIGTERM)
        assert not re.search(f"Traceback|{token}", server.stderr.read())


def test_a_port_in_use_and_a_missing_extra_are_errors_that_name_the_cure(project, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port 0" in project.fails("serve", "--port", str(taken.getsockname()[1]))
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert importlib.util.find_spec("uvicorn") is None
    assert "pip install 'headwater[server]'" in project.fails("serve")


def test_without_the_bundle_the_api_works_and_the_page_says_how_to_get_it(project, serve, monkeypatch, tmp_path):
    monkeypatch.setattr(bundle, "FOLDER", tmp_path / "none")
    served = serve(project)
    assert names(served) == []
    assert "npm run build" in served.guest.get("/").text
    assert "npm run build" in project.fails("docs", "--output", str(tmp_path / "site"))
