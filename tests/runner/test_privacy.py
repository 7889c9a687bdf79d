"""No error holds the value of a `pii` column."""

import re

from tests.workbench import model, table

VALUE = "Zed O'Quill (zq@mail.test) 5550199"
PIECES = re.compile(r"\bZed|Quill|zq@|mail\.test|5550199", re.IGNORECASE)
PYTHON = "from headwater import model\n@model(depends_on=['raw.users'])\ndef it(ctx):\n    who = ctx.table('raw.users')['who'][0].as_py()\n    {}\n"


def with_users(project):
    project.configure("sources: {raw.users: {columns: {who: {tags: [pii]}}, freshness: {error: 1d, column: who}}}")
    literal = VALUE.replace("'", "''")
    project.sql(
        f"create schema raw; create table raw.users as select '{literal}' as who, n from (values (1), (2)) t(n)"
    )
    return project


def test_no_kind_of_failure_quotes_personal_data(anywhere, monkeypatch, tmp_path):
    events = tmp_path / "events"
    for name, value in {"TYPE": "file", "LOG_FILE_PATH": str(events), "APPEND": "true"}.items():
        monkeypatch.setenv(f"OPENLINEAGE__TRANSPORT__{name}", value)
    read, stored = "select who from raw.users", "materialized: table\n"
    failing = {
        "cast.sql": table("select cast(who as int) as n from raw.users"),
        "date.sql": table("select cast(who as date) as n from raw.users"),
        "json.sql": table("select cast(who as json) as n from raw.users"),
        "typed.sql": model(read, stored + "columns: {who: {type: int}}"),
        "hook.sql": model(read, stored + 'post_sql: ["alter table {{ this }} add primary key (who)"]'),
        "keyed.sql": model(read, stored + "write: append\nprimary_key: [who]"),
        "checked.sql": model(read, stored + "checks: [{expression: {sql: 'cast(who as int) > 0'}}]"),
        "behind.sql": table("select n from ok.cleared"),
        "script.sql": model("create table raw.made as select cast(who as int) from raw.users", "materialized: script"),
        "number.py": PYTHON.format("int(who)"),
        "raised.py": PYTHON.format("raise RuntimeError(f'cannot handle {who.upper()}')"),
        "parts.py": PYTHON.format("import pyarrow; yield pyarrow.table({'a': [1]}); yield pyarrow.table({'a': [who]})"),
    }
    with_users(anywhere).write({f"models/m/{name}": text for name, text in failing.items()})
    cleared = model("select cast(who as int) as n from raw.users", "columns: {n: {removes_tags: [pii]}}")
    exported = model("select cast(who as int) as n from raw.users", "export: [{path: out.csv}]")
    anywhere.write({"models/ok/cleared.sql": cleared, "models/ok/exported.sql": exported})
    ran = anywhere.cli("run")
    assert len(re.findall(r"^error: ", ran.stderr, re.MULTILINE)) == len(failing) + 1
    commands = [
        ["history", "--format", "json"],
        ["freshness"],
        ["query", "select * from ok.cleared"],
        ["export", "ok.cleared", str(tmp_path / "x.csv")],
    ]
    said = [ran.output, events.read_text(), *(anywhere.cli(*command).output for command in commands)]
    assert all("<pii>" in text for text in said), said
    assert [line for text in said for line in text.splitlines() if PIECES.search(line)] == []
    assert "ValueError: invalid literal for int() with base 10: <pii>" in ran.output


def test_an_error_that_quotes_no_personal_data_stays_whole(anywhere):
    with_users(anywhere).write(
        {
            "models/m/near.sql": table("select no_such_function(who) as x from raw.users"),
            "models/m/far.sql": table("select cast(word as int) as n from (select 'plain' as word) t"),
        }
    )
    said = anywhere.fails("run")
    assert re.search(r"no_such_function\S* does not exist", said)
    assert re.search(r"""m\.far: .*['"]plain['"]""", said)
