import json

import pytest

from headwater.server import private
from headwater.server.answers import MOST_BYTES
from headwater.server.views import previews
from tests.workbench import model, table

PATH = "models/m/a.sql"
SECRET = 'hunter2-"s3cret'


def preview(served, text):
    return served.owner.post("/api/app/draft/rows", json={"path": "models/m/new.sql", "text": text})


def test_other_hosts_and_origins_are_refused(project, serve):
    served = serve(project, hosts=["lineage.example"])
    port = served.address.rpartition(":")[2]

    def status(**headers):
        return served.owner.get("/api/models", headers=headers).status_code

    assert served._server._socket.getsockname()[0] == "127.0.0.1"
    assert {status(host=host) for host in (f"localhost:{port}", "[::1]:1", "Lineage.example")} == {200}
    assert {status(host=host) for host in ("other.example", "127.0.0.1.other.example", "a@localhost", "[")} == {403}
    assert {status(origin=origin) for origin in (served.address, "https://lineage.example")} == {200}
    assert {status(origin=origin) for origin in ("http://other.example", "null", "http://127.0.0.1:1")} == {403}
    assert "script-src 'self';" in served.guest.get("/").headers["content-security-policy"]


def test_what_writes_or_reads_rows_needs_the_token_and_read_only_writes_nothing(project, serve):
    served, shared = serve(project), serve(project, read_only=True)
    writing = {("GET", "file"), ("PUT", "file"), ("POST", "draft"), ("POST", "draft/rows"), ("POST", "apply")}
    writing.add(("POST", "draft/completions"))
    reading = {("GET", "rows"), ("GET", "activity"), ("GET", "environments"), ("POST", "plan")}
    reading |= {("GET", "failed"), ("GET", "differing"), ("GET", "diff"), ("GET", "apply")}
    for endpoint in private.ENDPOINTS:
        call, route = (endpoint.method, endpoint.path), (endpoint.method, endpoint.path.removeprefix("/api/app/"))
        for headers in ({}, {"authorization": "Bearer wrong"}, {"authorization": f"Bearer {shared.token}"}):
            assert (served.guest.request(*call, headers=headers).status_code == 401) == (route in writing | reading)
        assert (shared.owner.request(*call).status_code == 403) == (route in writing)
    assert served.guest.get("/api/app/environments", params={"token": served.token}).json() == []


def test_an_oversized_request_is_refused_whether_or_not_it_says_its_size(serve):
    guest = serve(None).guest
    body = json.dumps({"sql": " " * MOST_BYTES}).encode()
    assert guest.post("/api/trace", content=body).status_code == 413
    assert guest.post("/api/trace", content=iter([body[:1000], body[1000:]])).status_code == 413


def test_files_are_read_and_written_only_in_the_model_folders(project, serve, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "private.sql").write_text("select 'for my eyes' as x")
    project.write({PATH: "select 1 as x", "macros/m.sql": "", "models/notes.txt": ""})
    (project.root / "models/m/link.sql").symlink_to(outside / "private.sql")
    (project.root / "models/m/dangling.sql").symlink_to(outside / "new.sql")
    (project.root / "models/away").symlink_to(outside)
    owner = serve(project).owner
    for path in [
        *("headwater.yml", "macros/m.sql", "models/notes.txt", "models", "", "models/.hidden.sql", "models/a\0.sql"),
        *("models/../macros/m.sql", "models\\..\\x.sql", str(outside / "private.sql"), str(project.root / PATH)),
        *("models/m/link.sql", "models/m/dangling.sql", "models/away/private.sql", "models/away/new.sql"),
    ]:
        assert owner.get("/api/app/file", params={"path": path}).status_code == 403, path
        assert owner.put("/api/app/file", json={"path": path, "text": "x", "digest": None}).status_code == 403, path
    assert [file.name for file in outside.iterdir()] == ["private.sql"]
    assert "my eyes" not in owner.post("/api/app/cards", json={"tables": ["m.link", "away.private"]}).text
    assert "my eyes" not in owner.get("/api/app/page", params={"table": "m.link"}).text
    assert owner.get("/assets/%2e%2e/app.py").status_code == 404


def test_a_save_keeps_the_files_form_and_never_goes_over_another_change(project, serve):
    owner = serve(project.write({PATH: b"\xef\xbb\xbfselect\r\n1 as x"})).owner
    file = project.root / PATH
    file.chmod(0o640)
    opened = owner.get("/api/app/file", params={"path": PATH}).json()
    saved = owner.put("/api/app/file", json={**opened, "text": "select\n2 as x"}).json()
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (b"\xef\xbb\xbfselect\r\n2 as x", 0o640)

    project.write({PATH: "select 3 as x"})
    for stale in (opened, saved, {**saved, "digest": None}):
        assert owner.put("/api/app/file", json=stale).status_code == 409
    assert file.read_text() == "select 3 as x"
    file.unlink()
    assert owner.put("/api/app/file", json=saved).status_code == 409
    assert owner.put("/api/app/file", json={**saved, "digest": None}).status_code == 200


def test_a_preview_is_one_select_with_limits_that_writes_nothing(anywhere, serve, monkeypatch, tmp_path):
    anywhere.write({PATH: table("select n from generate_series(1, 500) as s(n)")}).run()
    anywhere.sql("create table victim as select 1 as n")
    anywhere.sql("create sequence counter")
    served, copy = serve(anywhere), tmp_path / "copy.csv"
    shown = preview(served, "select n * 2 as twice, null as gap from m.a order by n -- the end").json()
    assert (len(shown["rows"]), shown["rows"][1], shown["more"]) == (100, ["4", None], True)
    for sql in [
        "delete from victim",
        "select 1; drop table victim",
        "select 1) as p; commit; delete from victim; select * from (select 1",
        "with gone as (delete from victim returning n) select * from gone",
        "select 1 as n into made",
        f"copy (select 1) to '{copy}'",
        "select nextval('counter') as n",
    ]:
        for settings in ("materialized: view", "materialized: script", "parse: false"):
            assert preview(served, model(sql, settings)).status_code == 422, (sql, settings)
    assert (anywhere.rows("victim"), anywhere.sql("select nextval('counter')"), copy.exists()) == (
        [(1,)],
        [(1,)],
        False,
    )

    monkeypatch.setattr(previews, "MOST_SECONDS", 0.1)
    endless = "select sum(a.n + b.n + c.n + d.n + e.n) as n from m.a a, m.a b, m.a c, m.a d, m.a e"
    assert "stopped after" in preview(served, endless).text


def test_a_preview_reads_the_files_of_sources_and_no_others(project, serve):
    project.configure("sources:\n  raw.one: {path: data/a.csv}\n  raw.many: {path: data/*.csv}\n")
    project.write(
        {
            "data/a.csv": "n\n1\n",
            "data/b.csv": "n\n2\n",
            "data/notes.txt": "for my eyes",
            PATH: "select * from raw.many",
        }
    )
    project.run()
    served = serve(project)
    for name, rows in {"raw.one": [["1"]], "raw.many": [["1"], ["2"]], "m.a": [["1"], ["2"]]}.items():
        assert served.owner.get("/api/app/rows", params={"table": name}).json().get("rows") == rows
    for reader in (f"read_text('{project.root}/data/notes.txt')", "read_csv('data/notes.txt')", "glob('*')"):
        assert preview(served, f"select * from {reader}").status_code == 422
    # The limits end with the preview.
    project.write({"seeds/raw/more.csv": "n\n1\n"}).run()


def test_the_warehouse_file_is_free_between_requests(project, serve):
    project.sql("create schema raw; create table raw.t as select 1 as n")
    project.write({PATH: table("select n from raw.t")}).run()
    served = serve(project)
    for route in ("overview", "rows", "activity", "page", "environments"):
        assert served.owner.get(f"/api/app/{route}", params={"table": "m.a"}).status_code == 200
    assert preview(served, "select no_such_function(1) as n").status_code == 422
    with project.start("run", "--wait", "0s") as run:
        assert run.wait() == 0, run.stderr.read()


@pytest.fixture
def with_secrets(project, monkeypatch):
    monkeypatch.setenv("API_TOKEN", SECRET)
    monkeypatch.setenv("REGION", "atlantis-7")
    project.configure(
        """
        connections:
          local: {type: duckdb, path: far-away.duckdb}
        vars: {region: '${REGION}'}
        sources:
          raw.files: {path: data/a.csv, description: 'Kept in ${REGION}.'}
        """
    )
    sql = "select '{{ env_var(\"API_TOKEN\") }}' as salt, '{{ region }}' as region, name from raw.people, raw.files"
    files = {PATH: table(sql), "models/m/b.sql": "select n from raw.files", "data/a.csv": "n\n1\n"}
    project.write({**files, "seeds/raw/people.csv": "name\nMelisande\n"}).run()
    return project


def test_secrets_reach_no_response(with_secrets, serve):
    served = serve(with_secrets)
    owner, broken = served.owner, "select * from \"{{ env_var('API_TOKEN') | replace('\"', '\"\"') }}\""
    with_secrets.edit(PATH, "as salt", "as pepper")
    answers = [
        *(owner.get(f"/api/{route}") for route in ("models", "lineage/m.a", "impact/raw.people")),
        *(owner.get(f"/api/app/{route}?table=m.a") for route in ("overview", "index", "page", "activity", "rows")),
        owner.post("/api/app/cards", json={"tables": ["m.a"]}),
        owner.post("/api/app/plan", json={"environment": "prod"}),
        owner.post("/api/app/draft", json={"path": PATH, "text": broken}),
    ]
    assert {answer.status_code for answer in answers} == {200}
    answers.append(preview(served, "select cast('{{ env_var(\"API_TOKEN\") }}' as int) as n"))
    with_secrets.write({"models/m/c.sql": broken, "models/m/d.sql": "select '{{ env_var(\"API_TOKEN\") }}'"})
    answers += [owner.get(f"/api/{route}") for route in ("models", "lineage/m.c", "impact/m.c.x", "lineage/m.d")]
    assert [answer.url for answer in answers if "hunter2" in answer.text] == []


def test_a_variable_that_only_looks_secret_hides_no_column(project, serve):
    project.configure("vars: {join_key: order_id}")
    guest = serve(project.write({PATH: "select 1 as {{ join_key }}"})).guest
    assert guest.post("/api/app/cards", json={"tables": ["m.a"]}).json()[0]["columns"][0]["name"] == "order_id"


def test_the_static_site_holds_no_environment_value_row_or_connection(with_secrets, built_app, tmp_path):
    assert with_secrets.cli("docs", "--output", str(tmp_path / "site")).exit_code == 0
    written = "".join(file.read_text() for file in (tmp_path / "site").rglob("*") if file.is_file())
    assert "Kept in ${REGION}." in written
    assert [text for text in ("hunter2", "atlantis", "Melisande", "far-away", str(tmp_path)) if text in written] == []


def test_docs_replaces_its_own_site_and_no_other(project, built_app, tmp_path):
    assert [project.cli("docs", "--output", str(tmp_path / "site")).exit_code for _ in range(2)] == [0, 0]
    (tmp_path / "index.html").write_text("mine")
    assert "holds another site" in project.fails("docs", "--output", str(tmp_path))
