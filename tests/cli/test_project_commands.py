"""The commands that start a project and look into it."""

import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest
from click.testing import CliRunner

from headwater.cli import main
from tests.workbench import model, statuses, table

SHOP = Path(__file__).parents[2] / "examples/shop"
FILES = {
    "seeds/raw/items.csv": 'id,price,note\n1,0.10,\n2,12345678901234567890.25,"a,b"\n',
    "models/staging/items.sql": model("select * from raw.items where id > {{ var('floor', 0) }}", "tags: [daily]"),
    "models/marts/total.sql": table("select sum(price) as total from staging.items"),
}


def test_init_writes_a_project_that_runs_and_never_overwrites(tmp_path):
    folder = str(tmp_path / "My Shop 2")
    assert CliRunner().invoke(main, ["init", folder]).exit_code == 0
    assert CliRunner().invoke(main, ["run", "--project", folder]).stdout.endswith("prod: 3 built\n")
    again = CliRunner().invoke(main, ["init", folder])
    assert (again.exit_code, "exists already" in again.stderr) == (1, True)


def test_the_shop_equals_plain_sql_over_its_files(anywhere):
    shutil.copytree(
        SHOP,
        anywhere.root,
        dirs_exist_ok=True,
        ignore=shutil.ignore_patterns(".headwater", "*.duckdb", "headwater.yml", "exports"),
    )
    settings = (SHOP / "headwater.yml").read_text()
    anywhere.write({"headwater.yml": f"{settings}\ndialect: duckdb\n{anywhere.connection_settings}"})
    assert set(statuses(anywhere.run()).values()) == {"built"}
    orders = duckdb.sql(f"select count(*) from '{SHOP}/seeds/raw/orders.csv' where status = 'paid'").fetchall()
    assert anywhere.rows("marts.orders", "count(*)") == anywhere.rows("marts.revenue", "sum(order_count)") == orders
    assert anywhere.rows("marts.store_days", "sum(order_count)") == orders
    raw = SHOP / "seeds/raw"
    by_hand = duckdb.sql(f"""
        select ordered_at::date, sum(quantity * price_cents) from '{raw}/orders.csv' o
        join '{raw}/items.csv' on order_id = o.id join '{raw}/products.csv' using (sku)
        where status = 'paid' group by 1 order by 1
    """)
    assert anywhere.rows("marts.revenue", "day, revenue * 100") == by_hand.fetchall() != []
    assert set(statuses(anywhere.run()).values()) == {"unchanged"}


def test_commands_that_only_look_write_nothing_to_the_warehouse(project):
    project.write(FILES)
    assert project.cli("compile").stdout == "Compiled 2 models, 1 seed, 0 sources: 7 columns.\n"
    assert project.cli("ls").stdout == "raw.items\nstaging.items\nmarts.total\n"
    assert [each["name"] for each in project.json("ls", "tag:daily+", "--exclude", "tag:daily")["models"]] == [
        "marts.total"
    ]
    assert project.cli("render", "staging.items", "--var", "floor=1").stdout == "select * from raw.items where id > 1\n"
    assert (
        project.cli("render", "staging.items", "--expand-stars").stdout
        == "select id, price, note from raw.items where id > 0\n"
    )
    assert 'from "staging__dev"."items"' in project.cli("render", "total", "--env", "dev").stdout
    assert project.cli("history").stdout == "No runs yet.\n"
    assert "is not built in prod" in project.fails("query", "select * from total")
    assert project.cli("plan").exit_code == 0
    assert not (project.root / "warehouse.duckdb").exists()


def test_query_keeps_every_digit_and_cannot_write(anywhere):
    anywhere.write(FILES).run()
    assert "12345678901234567890.35" in anywhere.cli("query", "select total from total", "--format", "json").stdout
    assert (
        anywhere.cli("query", "select id, note from staging.items order by 1", "--format", "csv").stdout
        == 'id,note\n1,\n2,"a,b"\n'
    )
    assert "did you mean `total`" in anywhere.fails("query", "select * from totl")
    assert "<query>:1:8" in anywhere.fails("query", "select totl from total")
    assert "read-only" in anywhere.fails("query", "create table made as select 1 as x")


@pytest.mark.slow
def test_query_prints_values_as_the_warehouse_has_them(anywhere):
    anywhere.write(FILES).run()
    blob = "unhex('00ff')" if anywhere.engine == "duckdb" else "decode('00ff', 'hex')"
    sql = f"select 0.00000001::decimal(12, 10) as a, {blob} as a, array[0.10, null] as c, 'nan'::float8 as d"
    assert anywhere.cli("query", sql, "--format", "csv").stdout == 'a,a,c,d\n0.0000000100,\\x00ff,"[0.10, null]",nan\n'
    assert anywhere.json("query", sql) == [{"a": 1e-8, "a_1": "AP8=", "c": [0.1, None], "d": "nan"}]
    if anywhere.engine == "duckdb":
        assert anywhere.json("query", "select map([true], [1]) as m") == [{"m": {"true": 1}}]


@pytest.mark.slow
def test_reading_an_environment_that_was_never_built_says_that_it_reads_prod(project, tmp_path):
    kept = model("select 1 as id", "write: {strategy: scd2, key: [id]}\nfreshness: {warn: 1d}")
    project.write({**FILES, "models/marts/kept.sql": kept}).run()
    project.run("--env", "dev")
    for command in (
        ["query", "select * from total"],
        ["changes", "kept"],
        ["export", "total", str(tmp_path / "total.csv")],
        ["check"],
        ["freshness"],
        ["test", "--generate", "total"],
    ):
        slip, right = (project.cli(*command, "--env", name) for name in ("dve", "dev"))
        assert (slip.exit_code, right.exit_code) == (0, 0)
        assert "there is no environment `dve`, so this reads prod\n  did you mean `dev`?" in slip.stderr
        assert "reads prod" not in right.stderr
    project.write({"models/marts/new.sql": "select 1 as n"})
    assert "`headwater run marts.new --env dev`" in project.fails("query", "select * from marts.new", "--env", "dev")


def test_history_tells_what_each_run_did_and_why(project):
    project.write(FILES).run()
    project.run("--run-id", "nightly")
    project.run("total", "--force")
    assert [(run["id"] == "nightly", len(run["models"])) for run in project.json("history")["runs"]] == [
        (False, 1),
        (True, 0),
        (False, 3),
    ]
    assert [run["models"][0]["reason"] for run in project.json("history", "total")["runs"]] == ["forced", "new model"]


@pytest.mark.parametrize(
    "arguments", [["--var", "x"], ["--now", "soon"], ["--wait", "long"], ["--threads", "0"], ["--format", "xml"]]
)
def test_wrong_command_line_exits_with_2(project, arguments):
    assert project.cli("run", *arguments).exit_code == 2


def test_failure_before_an_answer_is_json_too(project):
    answer = project.write({"models/a.sql": "select x from nowhere"}).run(status=1)
    assert (answer["version"], answer["ok"], answer["errors"][0]["line"]) == (1, False, 1)
    assert "no model, seed or source `nothing`" in project.fails("run", "nothing")


def test_help_lists_each_command_once_under_its_job_and_cuts_no_summary_short():
    listed = CliRunner().invoke(main, ["--help"], terminal_width=78).stdout.partition("Start a project:")[2]
    rows = [line for line in listed.splitlines() if line.startswith("  ")]
    assert sorted(row.split()[0] for row in rows) == sorted(main.commands)
    assert [row for row in rows if row.endswith("...")] == []
    assert "\nBuild:\n  run " in listed


def test_help_imports_only_click():
    check = "import sys; from headwater.cli import main; main(['--help'], standalone_mode=False); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", check], capture_output=True, text=True, check=True).stdout.split()
    assert not {"sqlglot", "duckdb", "msgspec", "yaml", "rich", "jinja2"} & set(loaded)


@pytest.mark.parametrize(("answer", "applied"), [("y", True), ("n", False)])
def test_plan_asks_on_a_terminal_and_shows_colour_and_progress(project, answer, applied):
    project.write(FILES)
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "headwater", "plan", "--project", str(project.root)]
    environment = {name: value for name, value in os.environ.items() if name != "NO_COLOR"} | {"TERM": "xterm"}
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        os.write(ours, f"{answer}\n".encode())
        shown = b"".join(iter(lambda: read_terminal(ours), b"")).decode()
    os.close(ours)
    assert "Apply this to prod?" in shown
    assert "\x1b[32madded" in shown
    assert ("building" in shown, (project.root / "warehouse.duckdb").exists()) == (applied, applied)


def read_terminal(descriptor):
    try:
        return os.read(descriptor, 4096)
    except OSError:
        return b""


def test_looking_again_spares_the_warehouse_until_it_changes(project):
    project.write({"models/m/a.sql": table("select 1 as n"), "models/m/b.sql": table("select abs(1) as n")}).run()
    program = "import sys, headwater; headwater.Project(sys.argv[1]).compile(); print('duckdb' in sys.modules)"
    opened = [subprocess.check_output([sys.executable, "-c", program, project.root], text=True) for _ in range(2)]
    assert opened == ["True\n", "False\n"]
    assert project.cli("ls", "m.a+").stdout == "m.a\n"

    project.sql("create macro abs(x) as (select max(n) from m.a)")
    assert project.cli("ls", "m.a+").stdout == "m.a\nm.b\n"
