"""No emulator has tasks or containers, so the script is read as text, and the commands in it are run."""

import json
import os
import re
import subprocess
import sys
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import pytest
import sqlglot
from sqlglot.tokens import TokenType

from tests.orchestrators.projects import LINKED, ODD, ODD_NAME, run_directly, tables_of, written
from tests.workbench import model

pytestmark = pytest.mark.slow


def texts(sql):
    return [each.text for each in sqlglot.tokenize(sql, "snowflake") if each.token_type == TokenType.STRING]


def tasks_in(script):
    """Each with its parents, which must be there before it, and its models."""
    tasks = {}
    for name, settings, body in re.findall(r"(?ms)^CREATE OR REPLACE TASK (\w+)\n(.*?)^AS ([^\n]*);$", script):
        after = [each for line in re.findall(r"AFTER (.*)", settings) for each in line.split(", ")]
        assert name not in tasks
        assert set(after) <= tasks.keys()
        assert bool(after) != ("SCHEDULE" in settings)
        tasks[name] = after, texts(body.removeprefix("CALL ").replace(r"\x24", "$"))[1:]
    return tasks


def container_in(script):
    (specification,) = texts(re.search(r"spec TEXT DEFAULT (.*);", script)[1])
    return json.loads(specification)["spec"]["containers"][0]


def test_the_script_has_the_schedules_dependencies_and_timeouts(project):
    project.write(LINKED).configure("timezone: Europe/Amsterdam")
    script = written(project, "snowflake", "--secret", "STATE_URL", "--integration", "to_state").read_text()
    assert tasks_in(script) == {
        "shop_daily": ([], []),
        "shop_daily__upstream": (["shop_daily"], ["raw.visits", "a.hours"]),
        "shop_daily__a__days": (["shop_daily__upstream"], ["a.days"]),
        "shop_daily__a__both": (["shop_daily__a__days"], ["a.both"]),
        "shop_hourly": ([], []),
        "shop_hourly__upstream": (["shop_hourly"], ["raw.visits", "a.hours", "a.days"]),
        "shop_hourly__raw__visits": (["shop_hourly__upstream"], ["raw.visits"]),
        "shop_hourly__a__hours": (["shop_hourly__raw__visits"], ["a.hours"]),
        "shop_hourly__a__both": (["shop_hourly__a__hours"], ["a.both"]),
    }
    assert "SCHEDULE = 'USING CRON 0 0 * * * Europe/Amsterdam'" in script
    assert "USER_TASK_TIMEOUT_MS = 1200000\n  AFTER shop_daily__upstream" in script
    order = ["IN COMPUTE POOL", " NAME = ", "EXTERNAL_ACCESS_INTEGRATIONS = (TO_STATE)", "FROM SPECIFICATION"]
    assert sorted(order, key=script.index) == order
    assert container_in(script)["secrets"][0]["envVarName"] == "STATE_URL"
    assert not re.findall(r"(?m)^CREATE (?!OR REPLACE|\w+ IF NOT EXISTS)", script)


def test_odd_names_stay_text(project):
    script = written(project.write(ODD), "snowflake", "--var", "x=$$';", "--image", "/a/$$'").read_text()
    assert [models for _, models in tasks_in(script).values()] == [[], [ODD_NAME]]
    assert script.count("$$") == 4


def test_names_that_differ_only_in_the_place_of_the_dot_get_a_task_each(project):
    project.write({"models/a_/b.sql": "select 1 as x", "models/a/c.sql": model("select 2 as x", "name: _b")})
    tasks = tasks_in(written(project, "snowflake").read_text())
    assert sorted(models for _, models in tasks.values()) == [[], ["a._b"], ["a_.b"]]


def test_a_wide_graph_stays_within_the_limits_and_keeps_its_order(project):
    wide = {f"models/a/m{number}.sql": "select x from a.first" for number in range(230)}
    last = model("select 1 as x", f"depends_on: [{', '.join(f'a.m{number}' for number in range(230))}]")
    project.write(wide | {"models/a/first.sql": "select 1 as x", "models/a/last.sql": last})
    tasks = tasks_in(written(project, "snowflake").read_text())
    assert max(len(after) for after, _ in tasks.values()) == 100
    assert max(Counter(parent for after, _ in tasks.values() for parent in after).values()) == 100
    above = {}
    for name, (after, _) in tasks.items():
        above[name] = {model for parent in after for model in (*tasks[parent][1], *above[parent])}
    assert len(above["shop_daily__a__last"]) == 231
    assert above["shop_daily__a__m229"] == {"a.first"}

    project.write({f"models/b/m{number}.sql": "select 1 as x" for number in range(770)})
    assert [len(models) for _, models in tasks_in(written(project, "snowflake").read_text()).values()] == [0, 1002]


def test_the_tasks_of_one_graph_give_the_tables_of_one_run(new_project):
    by_task = new_project().write(LINKED)
    tasks = tasks_in(written(by_task, "snowflake").read_text())
    for name in TopologicalSorter({name: after for name, (after, _) in tasks.items()}).static_order():
        if name.startswith("shop_daily") and tasks[name][1]:
            by_task.run(*tasks[name][1], "--now", "2024-01-03")
    assert tables_of(by_task) == run_directly(new_project().write(LINKED), ["2024-01-03"])


@pytest.mark.snowflake
def test_the_command_of_the_container_signs_in_with_its_token_and_builds(new_project, tmp_path):
    project = new_project("snowflake")
    project.connection_settings = project.settings_for(project.port, account=None, password=None, host=None)
    project.write({"models/a/b.sql": model("select 1 as x")}).configure("")
    (token := tmp_path / "token").write_text("made-up-token")
    command = container_in(written(project, "snowflake").read_text())["command"]
    given = {"SNOWFLAKE_ACCOUNT": "tests", "SNOWFLAKE_HOST": "127.0.0.1", "SNOWFLAKE_HOME": str(tmp_path)}
    done = subprocess.run(
        [*(each.replace("/snowflake/session/token", str(token)) for each in command), "run", "--", "a.b"],
        cwd=project.root,
        env=os.environ | given | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert project.rows("a.b") == [(1,)]
