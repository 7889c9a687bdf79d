"""A Starlake and a LeapSQL project, and a way to import such files."""

import json
import textwrap

import yaml
from click.testing import CliRunner

from headwater.cli import main
from headwater.project.model_files.frontmatter import read_frontmatter
from tests.workbench import DuckDBWorkbench

STARLAKE = {
    "metadata/application.sl.yml": """\
        version: 1
        application:
          connectionRef: {{active}}
          expectations: {failOnError: true}
          connections:
            local: {type: jdbc, options: {url: "jdbc:duckdb:{{SL_ROOT}}/warehouse.duckdb", driver: org.duckdb.DuckDBDriver}}
            server: {type: jdbc, options: {url: "jdbc:postgresql://db.example.com:5432/shop", user: me, password: hunter22}}
        """,
    "metadata/env.sl.yml": "env: {active: local, least: 10, API_TOKEN: hunter33}",
    "metadata/env.QA.sl.yml": "env: {active: server, least: 0}",
    "metadata/external/raw/orders.sl.yml": """\
        table:
          name: orders
          attributes: [{name: id, type: int}, {name: country, type: string}, {name: total, type: int}, {name: seen, type: date}]
        """,
    "metadata/macros/money.j2": "{% macro doubled(column) %}{{ column }} * 2{% endmacro %}",
    "metadata/expectations/own.j2": """\
        {% macro none_above(col, top, table='sl_this') %}select count(*) from {{ table }} where {{ col }} > {{ top }}{% endmacro %}
        """,
    "metadata/transform/log/seen.sql": "-- Every order, at every run.\nselect id from raw.orders",
    "metadata/transform/kpi/_config.sl.yml": """\
        transform:
          default: {writeStrategy: {type: OVERWRITE}, tags: [kpi]}
          tasks:
            - {name: by_country, writeStrategy: {type: OVERWRITE_BY_PARTITION}, sink: {partition: [country]}}
            - {name: replaced, writeStrategy: {type: DELETE_THEN_INSERT, key: [country]}}
            - {name: newest, writeStrategy: {type: UPSERT_BY_KEY_AND_TIMESTAMP, key: [id], timestamp: seen, on: SOURCE_AND_TARGET}}
            - {name: known, writeStrategy: {type: UPSERT_BY_KEY, key: [id]}}
            - {name: versions, writeStrategy: {type: SCD2, key: [id], timestamp: seen}}
            - {name: copy, parseSQL: false}
        """,
    "metadata/transform/kpi/by_country.sql": "select country, id from raw.orders",
    "metadata/transform/kpi/replaced.sql": "select country, id from raw.orders",
    "metadata/transform/kpi/newest.sql": "select id, total, seen from raw.orders",
    "metadata/transform/kpi/known.sql": "select id, total from raw.orders",
    "metadata/transform/kpi/versions.sql": "select id, total, seen from raw.orders",
    "metadata/transform/kpi/copy.sql": "create schema if not exists kpi; create or replace table kpi.copy as select id from raw.orders",
    "metadata/transform/kpi/large.sql.j2": "select id, {{ doubled('total') }} as twice, '{{sl_date}}' as day\nfrom raw.orders where total >= ${least}",
    "metadata/transform/kpi/large.sl.yml": """\
        task:
          table: large_orders
          comment: Orders that matter.
          tags: [daily]
          primaryKey: [id]
          attributes: [{name: twice, type: long, comment: Doubled.}]
          postsql: ["update SL_THIS set twice = twice + {{least}} where id = 1"]
          expectations:
            - {expect: "Validity.expect_column_values_to_be_in_set('sl_this', 'id', [1, 2, 3])"}
            - {expect: "expect_table_row_count_to_equal(9)", failOnError: false}
            - {expect: "none_above('twice', 1000)"}
          acl: [{role: SELECT, grants: ["group:analysts"]}]
          rls: [{name: small, predicate: twice < 50, grants: ["user:ann"]}]
          freshness: {warn: 6 hours, error: 1 day}
          schedule: daily
          taskTimeoutMs: 60000
          syncStrategy: ALL
          sink: {path: out/large, format: csv, coalesce: true, clustering: [id]}
        """,
    "metadata/tests/transform/kpi/large/small_is_left_out/raw.orders.json": '{"id": 1, "total": 5}\n{"id": 2, "total": 10}',
    "metadata/tests/transform/kpi/large/small_is_left_out/_expected.csv": "id,twice\n2,20",
}
LEAPSQL = {
    "leapsql.yaml": """\
        models_dir: sql
        target: {type: duckdb, database: warehouse.duckdb}
        environments:
          qa: {target: {type: postgres, host: db.example.com, database: shop, password: hunter22}}
        """,
    "seeds/orders.csv": "id,status,total\n1,open,1.50\n2,paid,20.25\n",
    "macros/text.star": '''\
        # For labels.
        MARK = "!"

        def shout(column):
            """In capitals."""
            return "upper({}) || '{mark}'".format(column, mark=MARK)

        def added(columns, start=None):
            if not columns:
                return "0"
            sql = start or "0"
            for each in columns:
                sql += " + " + _safe(each)
            return sql

        def _safe(column):
            return "coalesce(%s, 0)" % column

        def listed(columns):
            return ", ".join([c + " as c" + str(i) for i, c in enumerate(columns) if c != "total"])
        ''',
    "sql/staging/orders.sql": """\
        /*---
        description: Clean orders.
        owner: finance
        tests:
          - unique: [id]
          - not_null: {column: id}
          - accepted_values: {column: label, values: ["OPEN!", "PAID!"]}
        ---*/
        -- One row for each order.
        select id, {{ text.shout("status") }} as label, {{ text.added(["id", "total"]) }} as sum, {{ text.added([]) }} as zero
        from orders
        """,
    "sql/staging/facts.sql": """\
        -- @config(materialized='view')
        select {{ text.listed(["id", "total", "status"]) }},
        {* for n in [1, 2]: *}  id * {{ n }} as times_{{ n }},
        {* endfor *}{* if env == "prod": *}'real'{* elif target.type == "duckdb" *}'{{ this.name }} {{ config["materialized"] }} {#'{* else *}''{* endif *} as mark
        from orders
        """,
    "sql/marts/latest.sql": "/*---\nmaterialized: incremental\nunique_key: id\n---*/\nselect id, label from staging.orders",
    "sql/marts/log.sql": """\
        /*---
        materialized: incremental
        ---*/
        select id from staging.orders
        -- #if is_incremental
        where id > (select max(id) from {{ this }})
        -- #endif
        """,
}


def write_files(folder, files):
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())


class Imported(DuckDBWorkbench):
    def __init__(self, tool, folder, files, *arguments):
        self.root = folder / "new"
        write_files(folder / "old", files)
        command = ["import", tool, str(folder / "old"), "--output", str(self.root), "--format", "json", *arguments]
        result = CliRunner().invoke(main, command, catch_exceptions=False)
        self.status, self.answer = result.exit_code, json.loads(result.stdout)
        places = [("does not compile" in e["message"], (e.get("file"), e.get("line"))) for e in self.answer["errors"]]
        self.errors = [place for is_in_new, place in places if not is_in_new]
        self.failing = [place for is_in_new, place in places if is_in_new]
        self.everything = result.output + "".join(map(self.text, self.answer.get("files", ())))

    def text(self, path):
        return (self.root / path).read_text()

    def settings(self, name):
        return read_frontmatter(name, self.text(f"models/{name}.sql")).plain()

    def config(self):
        return yaml.safe_load(self.text("headwater.yml"))
