"""Importing from Starlake, LeapSQL and SQLMesh, with none of them at hand."""

import textwrap
from datetime import date, datetime, timedelta
from itertools import pairwise

import pytest

from tests.importers.other_projects import LEAPSQL, STARLAKE, Imported

SQLMESH = {
    "config.yaml": "gateways: {local: {connection: {type: duckdb}}}\nmodel_defaults: {dialect: duckdb, start: 2024-01-01}"
}


@pytest.mark.slow
def test_starlake_import_writes_as_each_strategy_says_on_two_days(tmp_path):
    done = Imported("starlake", tmp_path, STARLAKE)
    assert (done.status, done.errors) == (0, [])
    done.sql("create schema raw; create table raw.orders (id int, country text, total int, seen date)")
    done.sql("insert into raw.orders values (1, 'NL', 10, '2024-01-01'), (2, 'BE', 5, '2024-01-01')")
    done.run("--now", "2024-01-02")
    assert done.rows("kpi.large_orders") == [(1, 30, "20240102")]
    done.sql(
        "delete from raw.orders; insert into raw.orders values (1, 'NL', 11, '2024-01-02'), (3, 'NL', 30, '2024-01-02')"
    )
    done.run("--now", "2024-01-03")
    first, second = datetime(2024, 1, 1), datetime(2024, 1, 2)
    assert done.rows("log.seen") == [(1,), (1,), (2,), (3,)]
    assert done.rows("kpi.large_orders") == [(1, 32, "20240103"), (3, 60, "20240103")]
    assert done.rows("kpi.by_country") == done.rows("kpi.replaced") == [("BE", 2), ("NL", 1), ("NL", 3)]
    assert done.rows("kpi.known") == done.rows("kpi.newest", "id, total") == [(1, 11), (2, 5), (3, 30)]
    assert done.rows("kpi.versions", "id, sl_start_ts::timestamp, sl_end_ts::timestamp") == [
        (1, first, second),
        (1, second, None),
        (2, first, None),
        (3, second, None),
    ]
    assert done.rows("kpi.copy") == [(1,), (3,)]
    assert done.text("out/large.csv").startswith("id,twice,day\n")
    assert "1 passed" in done.cli("test").stdout


def test_starlake_settings_become_frontmatter_and_secrets_become_variables(tmp_path):
    done = Imported("starlake", tmp_path, STARLAKE)
    assert (
        done.text("models/log/seen.sql")
        == "/*---\nwrite: append\n---*/\n-- Every order, at every run.\nselect id from raw.orders\n"
    )
    assert done.settings("kpi/large_orders") == {
        "description": "Orders that matter.",
        "materialized": "table",
        "tags": ["kpi", "daily"],
        "primary_key": ["id"],
        "cluster_by": ["id"],
        "on_schema_change": "all",
        "export": {"path": "out/large.csv", "format": "csv"},
        "schedule": "@daily",
        "timeout": "60s",
        "freshness": {"warn": "6h", "error": "1d"},
        "post_sql": ["update {{ this }} set twice = twice + {{ least }} where id = 1"],
        "grants": {"select": ["analysts"]},
        "row_policies": [{"name": "small", "predicate": "twice < 50", "to": ["ann"]}],
        "columns": {"twice": {"description": "Doubled.", "type": "bigint"}},
        "checks": [
            {"accepted_values": {"column": "id", "values": [1, 2, 3]}},
            {"row_count": {"equals": 9, "severity": "warn"}},
            {"none_above": {"col": "twice", "top": 1000}},
        ],
    }
    assert done.config()["environments"] == {"qa": {"connection": "server", "vars": {"least": 0}}}
    assert done.config()["connections"]["server"]["password"] == "${SERVER_PASSWORD}"
    assert "hunter" not in done.everything


def test_starlake_lists_what_has_no_equal(tmp_path):
    more = {
        "metadata/load/sales/_config.sl.yml": "load: {name: sales}",
        "metadata/transform/log/spark.py": "raise SystemExit",
        "metadata/transform/log/seen.sl.yml": "task:\n  streams: [a]\n  expectations:\n    - expect: strange(1)\n  acl:\n    - {role: OWNER}",
    }
    done, task = Imported("starlake", tmp_path, STARLAKE | more), "metadata/transform/log/seen.sl.yml"
    assert done.status == 1
    assert done.errors == [
        ("metadata/load/sales/_config.sl.yml", None),
        (task, 2),
        (task, 4),
        (task, 6),
        ("metadata/transform/log/spark.py", None),
    ]


@pytest.mark.slow
def test_leapsql_import_gives_the_rows_of_its_templates_on_two_days(tmp_path):
    done = Imported("leapsql", tmp_path, LEAPSQL)
    assert (done.status, done.errors) == (0, [])
    assert "hunter" not in done.everything
    assert "-- One row for each order.\nselect id, {{ text_shout('status') }} as label" in done.text(
        "models/staging/orders.sql"
    )
    done.run()
    assert done.rows("staging.orders") == [(1, "OPEN!", 2.5, 0), (2, "PAID!", 22.25, 0)]
    assert done.rows("staging.facts", "c0, c2, times_2, mark") == [
        (1, "open", 2, "facts view {#"),
        (2, "paid", 4, "facts view {#"),
    ]
    done.write({"seeds/orders.csv": "id,status,total\n1,paid,1.50\n3,open,2.5\n"}).run()
    assert done.rows("marts.latest") == [(1, "PAID!"), (2, "PAID!"), (3, "OPEN!")]
    assert done.rows("marts.log") == [(1,), (2,), (3,)]


def test_leapsql_lists_what_has_no_equal(tmp_path):
    more = {
        "macros/odd.star": 'load("x.star", "y")\n\ndef names():\n    return ["a"]\n',
        "sql/marts/odd.sql": "/*---\nowner: me\ncolour: red\n---*/\nselect\n{{ missing.f() }},\n{* while true *}",
    }
    done = Imported("leapsql", tmp_path, LEAPSQL | more)
    assert done.status == 1
    assert done.errors == [
        ("macros/odd.star", 1),
        ("macros/odd.star", 3),
        *(("sql/marts/odd.sql", line) for line in (3, 6, 7)),
    ]


def test_sqlmesh_lists_what_has_no_equal_and_runs_no_python(tmp_path):
    files = {
        "macros/mine.py": f"open({str(tmp_path / 'ran')!r}, 'w')\n@macro()\ndef mine(evaluator): ...",
        "models/a.sql": """\
            MODEL (
              name s.a,
              kind INCREMENTAL_BY_UNIQUE_KEY (unique_key id,
                when_matched (WHEN MATCHED THEN UPDATE SET target.n = 1)),
              allow_partials true,
              audits (strange)
            );
            SELECT @mine(1) AS id,
              @nowhere AS n;
            ON_VIRTUAL_UPDATE_BEGIN;
            GRANT SELECT ON @this_model TO r;
            ON_VIRTUAL_UPDATE_END;
            """,
        "models/b.sql": "MODEL (name s.b,\nkind SEED (path '../../outside.csv'));",
        "../outside.csv": "a\n1",
    }
    done = Imported("sqlmesh", tmp_path, SQLMESH | files)
    assert done.status == 1
    assert done.errors == [
        ("macros/mine.py", 2),
        *(("models/a.sql", n) for n in (4, 5, 6, 8, 9, 10)),
        ("models/b.sql", 2),
    ]
    assert done.text("models/s/a.sql").endswith("SELECT @mine(1) AS id,\n  @nowhere AS n\n")
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_sqlmeshs_inclusive_end_is_right_at_the_end_of_every_month(tmp_path):
    model = "MODEL (name s.a, kind INCREMENTAL_BY_TIME_RANGE (time_column day, batch_size 1), cron '@monthly');"
    done = Imported(
        "sqlmesh",
        tmp_path,
        SQLMESH | {"models/a.sql": f"{model} SELECT @start_date AS day, @end_ds AS last, @end_millis AS millis"},
    )
    done.run("--now", "2025-03-01")
    starts = [date(2024 + month // 12, month % 12 + 1, 1) for month in range(15)]
    assert done.rows("s.a") == [
        (start, str(end - timedelta(1)), (end - date(1970, 1, 1)).days * 86_400_000 - 1)
        for start, end in pairwise(starts)
    ]


@pytest.mark.slow
@pytest.mark.parametrize(("tool", "files"), [("starlake", STARLAKE), ("leapsql", LEAPSQL)])
def test_files_saved_on_windows_give_the_same_project(tool, files, tmp_path):
    saved = {path: textwrap.dedent(text).replace("\n", "\r\n").encode("utf-8-sig") for path, text in files.items()}
    usual, windows = Imported(tool, tmp_path / "a", files), Imported(tool, tmp_path / "b", saved)
    written = [path for path in usual.answer["files"] if not path.endswith(".csv")]
    assert list(map(windows.text, written)) == list(map(usual.text, written))


def test_an_unclosed_tag_is_an_error_with_its_line(tmp_path):
    query = "MODEL (name s.a);\nJINJA_QUERY_BEGIN;\nSELECT {{ 1;\nJINJA_END;"
    assert set(Imported("sqlmesh", tmp_path / "a", SQLMESH | {"models/a.sql": query}).errors) == {("models/a.sql", 3)}


@pytest.mark.slow
def test_sqlmeshs_defaults_lists_and_scripts_carry_over(tmp_path):
    files = {
        "config.yaml": """\
            model_defaults: {dialect: duckdb, kind: FULL}
            model_naming: {infer_names: true}
            variables: {least: 1, summed: [a, b]}
            before_all: [create schema if not exists audit]
            after_all: [create or replace table audit.done as select 1 as a]
            """,
        "models/s/pairs.sql": "select 1 as a, 2 as b union all select 1, 3",
        "models/s/last.sql": "MODEL (kind VIEW); @DEDUPLICATE(s.pairs, [a], ['b desc'])",
        "models/s/sums.sql": "select @EACH(@summed, c -> sum(@{c}) as sum_@{c}), @IF(false, 1) from s.pairs @WHERE(@least > 1) b > 2",
    }
    done = Imported("sqlmesh", tmp_path, files)
    assert (done.status, done.errors) == (0, [])
    done.run()
    assert [done.rows(name) for name in ("s.last", "s.sums", "audit.done")] == [[(1, 3)], [(2, 5)], [(1,)]]
    done.edit("headwater.yml", "least: 1", "least: 2")
    done.run()
    assert done.rows("s.sums", "sum_a, sum_b") == [(1, 3)]


def test_sqlmeshs_casts_keep_their_names_and_its_declared_columns_hold(tmp_path):
    files = {
        "models/casts.sql": """\
            MODEL (name s.casts);
            WITH c AS (SELECT DISTINCT t.id::int, CAST(b AS text), -- kept
              @IF(true, t.c::int) FROM (SELECT 1 AS id, 2 AS b, 3 AS c) AS t WHERE 1 IS DISTINCT FROM 2)
            SELECT id::text, b, c::text AS three FROM c
            """,
        "models/looped.sql": """\
            MODEL (name s.looped);
            JINJA_QUERY_BEGIN; SELECT {% for c in ['id', 'b'] %}{{ c }}::int, {% endfor %} three FROM s.casts JINJA_END;
            """,
        "models/fewer.sql": "MODEL (name s.fewer, kind FULL, columns (b int, id int)); SELECT * FROM s.casts",
    }
    done = Imported("sqlmesh", tmp_path, SQLMESH | files)
    done.run()
    assert done.columns("s.casts") == done.columns("s.looped") == ["id", "b", "three"]
    assert (done.columns("s.fewer"), done.rows("s.fewer")) == (["b", "id"], [(2, 1)])


def test_sqlmeshs_inclusive_end_leaves_lineage_exact_so_a_new_column_upstream_backfills_nothing(tmp_path):
    files = {
        "models/up.sql": "MODEL (name s.up); SELECT date '2024-01-02' AS day, 1 AS n",
        "models/a.sql": """\
            MODEL (name s.a, kind INCREMENTAL_BY_TIME_RANGE (time_column day));
            SELECT day FROM s.up WHERE day BETWEEN @start_ds AND @end_ds AND epoch_ms(day) <= @end_millis
            """,
    }
    done = Imported("sqlmesh", tmp_path, SQLMESH | files)
    done.run("--now", "2024-01-04")
    assert done.rows("s.a") == [(date(2024, 1, 2),)]
    done.edit("models/s/up.sql", "1 AS n", "2 AS n")
    assert done.json("plan", "--now", "2024-01-04")["spared"] == ["s.a"]


def test_sqlmeshs_grain_is_a_key_where_the_table_has_one_row_for_it(tmp_path):
    blocks = {
        "one": "grain a",
        "pair": "grain (a, b)",
        "unclear": "grains (a, b)",
        "two": "grains (a, (b, c))",
        "computed": "grain lower(a)",
        "history": "grain a, kind SCD_TYPE_2_BY_COLUMN (unique_key a, columns [b])",
    }
    files = {f"models/{n}.sql": f"MODEL (name s.{n}, {block}); SELECT 1 a, 2 b, 3 c" for n, block in blocks.items()}
    done = Imported("sqlmesh", tmp_path, SQLMESH | files)
    keys = [done.settings(f"s/{name}").get("primary_key") for name in blocks]
    assert keys == [["a"], ["a", "b"], ["a", "b"], ["a"], None, None]
    assert done.settings("s/two")["checks"] == [{"unique": {"columns": ["b", "c"], "severity": "warn"}}]


@pytest.mark.parametrize(
    ("tool", "files", "written"),
    [
        ("sqlmesh", SQLMESH | {"models/up.sql": "MODEL (name s.up); SELECT 1 AS a"}, "models/b.sql"),
        ("starlake", STARLAKE | {"metadata/transform/s/up.sql": "select 1 as a"}, "metadata/transform/s/b.sql"),
        ("leapsql", LEAPSQL | {"sql/s/up.sql": "select 1 as a"}, "sql/s/b.sql"),
    ],
)
def test_an_import_lists_what_does_not_compile_but_not_a_table_that_only_the_warehouse_has(
    tmp_path, tool, files, written
):
    block = "MODEL (name s.{});" * (tool == "sqlmesh")
    more = {
        written: block.format("b") + "select nope from s.up",
        written.replace("b.sql", "c.sql"): block.format("c") + "select x from outside.unknown",
    }
    done = Imported(tool, tmp_path, files | more)
    assert (done.status, done.errors, [file for file, _ in done.failing]) == (1, [], ["models/s/b.sql"])
    assert "`nope`" in done.text("NOT_CONVERTED.md")
    assert not [*done.root.glob("*.duckdb"), *done.root.glob(".headwater")]


@pytest.mark.parametrize(
    ("tool", "files"),
    [
        (
            "sqlmesh",
            SQLMESH | {"models/a.sql": "MODEL (name s.a, kind INCREMENTAL_BY_UNIQUE_KEY (unique_key id)); from raw.t"},
        ),
        (
            "leapsql",
            {
                "leapsql.yaml": "name: p",
                "models/s/a.sql": "/*---\nmaterialized: incremental\nunique_key: id\n---*/\nfrom raw.t",
            },
        ),
        (
            "starlake",
            {
                "metadata/transform/s/a.sql": "from raw.t",
                "metadata/transform/s/a.sl.yml": "task: {writeStrategy: {type: UPSERT_BY_KEY, key: [id]}}",
            },
        ),
    ],
)
def test_a_null_key_replaces_no_row_after_an_import(tmp_path, tool, files):
    done = Imported(tool, tmp_path, files)
    done.sql("create schema raw; create table raw.t as select null::int as id, 1 as n")
    done.run("--now", "2024-01-02")
    done.sql("update raw.t set n = 2")
    done.run("--now", "2024-01-03")
    assert done.rows("s.a") == [(None, 1), (None, 2)]


def test_a_sqlmesh_model_that_may_not_be_restated_still_looks_back(tmp_path):
    kind = "INCREMENTAL_BY_TIME_RANGE (time_column day, lookback 1, disable_restatement true)"
    done = Imported("sqlmesh", tmp_path, SQLMESH | {"models/a.sql": f"MODEL (name s.a, kind {kind}); from raw.t"})
    done.sql("create schema raw; create table raw.t as select date '2024-01-01' as day")
    done.run("--now", "2024-01-02")
    done.sql("insert into raw.t from raw.t")
    done.run("--now", "2024-01-03")
    assert len(done.rows("s.a")) == 2
