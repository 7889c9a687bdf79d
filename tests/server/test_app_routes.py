import time

from tests.workbench import model, table

BY_DAY = "materialized: table\nincremental: {start: 2024-01-01, time_column: day}\nfreshness: {warn: 1d, column: day}"


def events(served, review):
    """Apply a plan, asking twice as a page does that got no answer, and return all that the server tells of it."""
    approval = {"id": review["digest"], "choices": {"environment": "dev"}, "digest": review["digest"]}
    assert [served.owner.post("/api/app/apply", json=approval).status_code for _ in range(2)] == [200, 200]
    while (news := served.owner.get(f"/api/app/apply?id={approval['id']}").json())["status"]["state"] == "applying":
        time.sleep(0.02)
    return news["events"]


def test_an_unsaved_edit_has_lineage_errors_on_their_lines_and_those_of_its_readers(shop, serve):
    owner, path = serve(shop).owner, "models/staging/stores.sql"
    on_disk = (shop.root / path).read_text()

    def draft(text):
        return owner.post("/api/app/draft", json={"path": path, "text": text}).json()

    edited = draft("select id as store_id, upper(name) as store_name from raw.stores")
    assert [(each["column"], each["into"]) for each in edited["card"]["inflows"]][:2] == [
        ("id", "store_id"),
        ("name", "store_name"),
    ]
    assert [(each["path"], each["message"]) for each in edited["problems"]] == [
        ("models/marts/orders.sql", "staging.stores has no column `tax_rate`")
    ]
    [problem] = draft("/*---\nowner: me\n---*/\nselect\n  nme from raw.stores")["problems"]
    assert (problem["line"], problem["column"], problem["hint"]) == (5, 3, "did you mean `name`?")
    assert "cycle" in draft("select * from marts.revenue")["problems"][0]["message"]
    assert draft("select {{ nothing }}")["card"] is None
    assert (shop.root / path).read_text() == on_disk


def test_a_plan_is_applied_with_live_events_only_if_it_is_still_the_one_reviewed(anywhere, serve):
    served = serve(anywhere.write({"models/m/a.sql": table("select 1 as x")}))
    stale = served.owner.post("/api/app/plan", json={"environment": "dev"}).json()
    anywhere.edit("models/m/a.sql", "1 as", "2 as")
    assert "the plan changed" in events(served, stale)[-1]["errors"][0]["message"]
    assert anywhere.objects("m%") == []

    told = events(served, served.owner.post("/api/app/plan", json={"environment": "dev"}).json())
    assert [each["event"] for each in told] == ["Begun", "RunStarted", "ModelStarted", "ModelFinished", "Review"]
    assert anywhere.rows("m__dev.a") == [(2,)]


def test_activity_has_types_runs_freshness_and_the_missing_intervals(anywhere, serve):
    sql = "select cast('2024-01-02' as date) as day where '{{ start_date }}' <= '2024-01-02'"
    anywhere.write({"models/m/a.sql": model(sql, BY_DAY)}).run("--now", "2024-01-04")
    found = serve(anywhere, now="2024-01-06").owner.get("/api/app/activity?table=m.a").json()
    assert found["intervals"]["done"] == [["2024-01-01T00:00:00Z", "2024-01-04T00:00:00Z"]]
    assert found["intervals"]["missing"] == [["2024-01-04T00:00:00Z", "2024-01-06T00:00:00Z"]]
    assert (found["freshness"]["status"], len(found["runs"]), found["columns"][0]["type"].lower()) == (
        "warn",
        1,
        "date",
    )


def test_the_playground_takes_a_schema_in_any_form_but_never_as_a_path(serve, tmp_path):
    guest = serve(None).guest

    def traced(schema):
        return guest.post("/api/app/trace", json={"sql": "select * from t", "dialect": "ansi", "schema": schema})

    for schema in ("t: {a: int}", '{"t": ["a"]}', "-- mine\nCREATE TABLE t (a int);"):
        assert traced(schema).json()["statements"][0]["columns"][0]["origins"] == ["t.a"]
    (tmp_path / "schema.yml").write_text("t: {a: int}")
    assert traced(str(tmp_path / "schema.yml")).json()["errors"][0]["path"] == "schema"


def test_unsaved_text_shows_its_own_tags_and_the_faults_of_its_checks(project, serve):
    people = model("select 1 as id, 'a@b.c' as email", "columns: {email: {tags: [pii]}}")
    owner = serve(project.write({"models/m/people.sql": people, "models/m/a.sql": "select id from m.people"})).owner

    def draft(text):
        return owner.post("/api/app/draft", json={"path": "models/m/a.sql", "text": text}).json()

    assert draft("select upper(email) as address from m.people")["card"]["columns"][0]["tags"] == ["pii"]
    [problem] = draft(model("select id from m.people", "columns: {id: {checks: [uniqe]}}"))["problems"]
    assert problem["hint"] == "did you mean `unique`?"
    assert "two models are named" in draft(model("select 1 as id", "name: people"))["problems"][0]["message"]
