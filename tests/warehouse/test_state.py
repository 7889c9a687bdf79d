"""The state outlives the cache, the checkout and the release that wrote it."""

import subprocess
import sys

import pytest

from headwater.compiler import cache
from headwater.graph import fingerprints
from headwater.workspace.planning import inputs as plan_inputs
from headwater.workspace.planning import upgrade
from tests.workbench import built_tables, model, statuses, table

SHOP = {
    "seeds/raw/items.csv": "id,qty\n1,2\n",
    "models/m/a.sql": table("select id, qty, random() as luck from raw.items"),
    "models/m/v.sql": "select * from a",
    "models/m/b.sql": table("select id, luck from v"),
    "models/m/c.sql": table("select qty from v"),
    "models/m/h.sql": model("select id from v", "write: append"),
    "models/m/days.sql": model(
        "select date '2024-01-01' as day, id from h", "incremental: {time_column: day, start: 2024-01-01}"
    ),
}
NOW = ("--now", "2024-01-02")


def test_newer_format_is_refused_untouched(anywhere):
    anywhere.write(SHOP).run(*NOW)
    anywhere.sql("update headwater.format set version = 99")
    before = anywhere.objects(), anywhere.rows("headwater.runs")
    for command in (["run", "--force"], ["plan", "--yes"], ["rollback"], ["env", "prune"]):
        assert "has format 99, from a newer Headwater" in anywhere.fails(*command)
    assert (anywhere.objects(), anywhere.rows("headwater.runs")) == before


def test_upgrade_rebuilds_nothing_and_forgets_no_pending_rebuild(anywhere, monkeypatch):
    anywhere.write(SHOP).run(*NOW)
    anywhere.edit("models/m/a.sql", "id, qty", "id, qty + 1 as qty")
    anywhere.run("a", "b", "h", *NOW)
    joined = fingerprints._joined
    monkeypatch.setattr(fingerprints, "_joined", lambda *parts: joined("another way to digest", *parts))
    for module in (plan_inputs, upgrade, cache):
        monkeypatch.setattr(module, "compiler_id", lambda: "the next release")
    assert [change["model"] for change in anywhere.json("plan", *NOW)["changes"]] == ["m.c"]
    assert built_tables(anywhere.run(*NOW)) == {"m.c"}
    assert set(statuses(anywhere.run(*NOW)).values()) == {"unchanged"}


def test_deleted_warehouse_starts_clean(project):
    project.write(SHOP).run(*NOW)
    (project.root / "warehouse.duckdb").unlink()
    assert set(statuses(project.run(*NOW)).values()) == {"built"}


def test_unchanged_project_is_not_parsed_again(project):
    project.write({**SHOP, "models/m/t.sql": "select {{ 1 + 1 }} as two"}).run(*NOW)
    check = (
        f"import sys, headwater; headwater.Project({str(project.root)!r}, now='2024-01-02').run(); print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", check], capture_output=True, text=True, check=True).stdout.split()
    assert "duckdb" in loaded
    assert not {"sqlglot", "jinja2", "rich"} & set(loaded)


def test_state_does_not_grow_with_edits(project, monkeypatch):
    monkeypatch.setattr("headwater.runner.past_runs.RUNS_KEPT", 3)
    for number in range(6):
        project.write({"models/a.sql": table(f"select {number} as n")}).run()
    sizes = {name: project.rows(f"headwater.{name}", "count(*)")[0][0] for name in ("versions", "code", "runs")}
    assert sizes == {"versions": 2, "code": 2, "runs": 3}


def kept(project):
    state = ("versions", "stores", "publications", "environments", "code", "runs", "leases")
    counted = [*(f"headwater.{name}" for name in state), "information_schema.schemata where schema_name not like 'pg%'"]
    rows = project.sql(f"select {', '.join(f'(select count(*) from {each})' for each in counted)}")
    return rows, len(project.objects()), len(list((project.root / ".headwater").rglob("*")))


def a_day(project, day):
    now, dev = ("--now", f"2024-01-0{day + 2}"), f"dev{day}"
    project.write({**SHOP, f"models/m/only{day}.sql": table("select 1 as n")})
    project.write({"seeds/raw/items.csv": f"id,qty\n{day},2\n"}).run(*now, "--run-id", f"tick {day}")
    project.write({"models/m/a.sql": table(f"select id, qty, {day} as luck from raw.items")}).run("--env", dev, *now)
    project.write({f"models/m/only{day}.sql": None}).apply(*now)
    project.json("rollback")
    project.json("env", "drop", dev)
    project.apply(*now)


def a_failed_plan(project, day):
    broken = table("select cast(id || 'x' as int) as id from v")
    project.write({"models/m/a.sql": table(f"select id, qty + {day} as qty from raw.items"), "models/m/b.sql": broken})
    project.apply(*NOW, status=1)


def a_check(project, _day):
    project.json("check")


@pytest.mark.slow
@pytest.mark.parametrize("again", [a_day, a_failed_plan, a_check])
def test_nothing_grows_when_the_same_is_done_again(anywhere, monkeypatch, again):
    monkeypatch.setattr("headwater.runner.past_runs.RUNS_KEPT", 2)
    anywhere.write(SHOP).run(*NOW)
    counts = []
    for day in (1, 2, 3):
        again(anywhere, day)
        counts.append(kept(anywhere))
    assert counts[1] == counts[2]
