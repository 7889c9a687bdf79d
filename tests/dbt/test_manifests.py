import json

import pytest
from click.testing import CliRunner

from headwater import Project
from headwater.cli import main
from tests.dbt.manifest_files import node, source, write_manifest

ORDERS = "source.shop.orders"
CATALOG = {ORDERS: ["id", "email", "cents"]}
PASTED = ' __dbt__cte__paid as (\nselect * from "db"."dw"."staged" where euros > 0\n)'


def cli(manifest, *arguments, status=0):
    result = CliRunner().invoke(main, [*map(str, arguments), "--project", str(manifest)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def origins(manifest, name):
    return {column.name: column.origins for column in Project(manifest).lineage(name).models[0].columns}


def shop(schema="dw", euros="cents / 100"):
    resources = [
        source("orders", columns={"email": {"description": "Of the buyer.", "tags": ["pii"]}}, meta={"system": "crm"}),
        node(
            "staged", f'select id, email, {euros} as euros from "db"."raw"."orders"', parents=[ORDERS], tags=["daily"]
        ),
        node(
            "paid",
            'select * from "db"."dw"."staged" where euros > 0',
            parents=["staged"],
            config={"materialized": "ephemeral"},
        ),
        node(
            "buyers", f"with{PASTED} select email from __dbt__cte__paid", parents=["paid"], extra_ctes=[{"sql": PASTED}]
        ),
        node(
            "contacts",
            'select id, email from "db"."dw"."staged"',
            parents=["staged"],
            alias="dim_contacts",
            meta={"owner": "ops"},
        ),
        node("totals", 'select id, euros from "db"."dw"."staged"', parents=["staged"], description="By order."),
        node("board", kind="exposure", parents=["totals"], owner={"name": "Finance"}),
    ]
    return json.loads(json.dumps(resources).replace("dw", schema))


def test_lineage_runs_through_ephemeral_models_and_carries_documentation(tmp_path):
    manifest = write_manifest(tmp_path / "target", *shop(), catalog=CATALOG)
    assert origins(manifest, "buyers") == {"email": ("raw.orders.email",)}
    models = {each.name: each for each in Project(manifest).compile().models}
    assert models["dw.buyers"].parents == ("dw.paid",)
    assert (models["dw.dim_contacts"].meta, models["raw.orders"].meta) == ({"owner": "ops"}, {"system": "crm"})
    assert models["dw.totals"].description == "By order."
    assert cli(manifest, "ls", "tag:daily").stdout == "dw.staged\n"
    assert "dw.dim_contacts.email" in cli(manifest, "tags", "pii").stdout
    assert "exposure board  Finance" in cli(manifest, "impact", "raw.orders.cents").stdout
    assert "dw.paid" in cli(manifest, "dag").stdout
    assert "dw.buyers has no description" in cli(manifest, "lint").stdout
    assert [each.name for each in tmp_path.iterdir()] == ["target"]
    assert (tmp_path / "target/.headwater/lineage.db").is_file()


CTES = "__dbt__cte__paid as (\nselect * from db.dw.staged where euros > 0 -- (\n)"


@pytest.mark.parametrize(
    "compiled",
    [
        # As dbt-core 2.0.0a4 writes it.
        f"with {CTES}\n--EPHEMERAL-SELECT-WRAPPER-START\nselect * from (\nselect email from __dbt__cte__paid\n--EPHEMERAL-SELECT-WRAPPER-END\n)",
        f"with {CTES} select email from __dbt__cte__paid",
        f"with recursive {CTES}, own as (select email from __dbt__cte__paid) select email from own",
    ],
)
def test_ephemeral_model_keeps_its_readers_in_a_manifest_of_dbt_2(tmp_path, compiled):
    others = [each for each in shop() if each["name"] != "buyers"]
    manifest = write_manifest(
        tmp_path, *others, node("buyers", compiled, parents=["paid"], extra_ctes=[]), catalog=CATALOG
    )
    assert "dw.buyers" in cli(manifest, "impact", "dw.paid.email").stdout
    assert "dw.buyers" not in cli(manifest, "impact", "dw.paid.id").stdout


def test_one_unreadable_model_stops_nothing_and_the_summary_counts_it(tmp_path):
    manifest = write_manifest(
        tmp_path,
        *shop(),
        node("odd", "select id from from 'x", parents=["totals"], columns={"id": {}}),
        node("python", language="python", parents=["totals"]),
        node("skipped", parents=["totals"]),
        node("after", 'select id from "db"."dw"."odd"', parents=["odd"]),
        catalog=CATALOG,
    )
    for _ in ("cold", "warm"):
        result = cli(manifest, "compile")
        assert "Fully traced 6 of 9 models, and 12 of their 13 columns." in result.stdout
        assert "models/odd.sql:1" in result.stderr
        assert "dw.skipped has no compiled SQL" in result.stderr
    assert origins(manifest, "after") == {"id": ("raw.orders.cents", "raw.orders.id")}


def test_without_a_catalog_it_infers_what_it_can_and_names_the_cure(tmp_path):
    manifest = write_manifest(
        tmp_path, *shop(), node("everything", 'select * from "db"."raw"."orders"', parents=[ORDERS])
    )
    assert origins(manifest, "totals") == {"id": ("raw.orders.id",), "euros": ("raw.orders.cents",)}
    result = cli(manifest, "compile")
    assert "Fully traced 5 of 6 models" in result.stdout
    assert "dbt docs generate" in result.stderr


@pytest.mark.parametrize(
    ("adapter", "quote", "function"), [("snowflake", "", "iff"), ("bigquery", "`", "if"), ("databricks", "`", "if")]
)
def test_sql_is_read_in_the_adapters_dialect_and_a_model_may_read_itself(tmp_path, adapter, quote, function):
    orders = source("orders", quote=quote)
    log = node("log", "", quote=quote, parents=[ORDERS])
    log["compiled_code"] = (
        f"select {function}(id > 0, cents, 0) as cents, id from {orders['relation_name']} where id > (select max(id) from {log['relation_name']})"
    )
    manifest = write_manifest(tmp_path, orders, log, adapter=adapter, catalog={ORDERS: ["ID", "CENTS"]})
    assert origins(manifest, "log")["id"] == ("raw.orders.id",)
    assert Project(manifest).compile().warnings == ()


def test_columns_that_differ_only_in_case_stay_apart(tmp_path):
    both = node("both", 'select "CODE" as loud, code as quiet from "db"."raw"."orders"', parents=[ORDERS])
    manifest = write_manifest(tmp_path, source("orders"), both, adapter="postgres", catalog={ORDERS: ["CODE", "code"]})
    assert origins(manifest, "both") == {"loud": ("raw.orders.CODE",), "quiet": ("raw.orders.code",)}


def test_snapshot_has_dbts_columns_and_namesakes_in_two_databases_stay_apart(tmp_path):
    config = {"materialized": "snapshot", "strategy": "timestamp", "unique_key": "id", "updated_at": "at"}
    other = source("orders", database="old", unique_id="source.shop.old")
    kept = node(
        "kept",
        'select o.id, o."at", x.y from "old"."raw"."orders" as o, elsewhere.x',
        kind="snapshot",
        config=config | {"updated_at": "y"},
    )
    found = origins(write_manifest(tmp_path, source("orders"), other, kept), "kept")
    assert list(found) == ["id", "at", "y", "dbt_scd_id", "dbt_updated_at", "dbt_valid_from", "dbt_valid_to"]
    assert (found["id"], found["dbt_valid_from"]) == (("old.raw.orders.id",), ("elsewhere.x.y",))


def test_comparison_sees_past_the_schemas_of_a_pull_request(tmp_path):
    old = write_manifest(tmp_path / "old", *shop())
    same = write_manifest(tmp_path / "same", *shop("pr_7", "CENTS/100 /* as before */"), catalog=CATALOG)
    assert cli(same, "impact", "--against", old).stdout == "No column changes.\n"

    new = write_manifest(tmp_path / "new", *shop("pr_7", "cents / 10"), node("fresh", "select 1 as a"), catalog=CATALOG)
    assert cli(new, "impact", "--against", old, "--format", "dbt").stdout == "fresh staged totals buyers\n"
    answer = json.loads(cli(new, "impact", "--against", old, "--format", "json").stdout)
    assert (answer["spared"], [each["name"] for each in answer["exposures"]]) == (["pr_7.dim_contacts"], ["board"])
    markdown = cli(new, "impact", "--against", old, "--format", "markdown").stdout
    assert "| `pr_7.staged` | modified | changed `euros` |" in markdown
    assert "| `pr_7.buyers` | indirect | the rows, and so every column |" in markdown
    assert "removed   dw.fresh: removed a" in cli(old, "impact", "--against", new).stdout


@pytest.mark.parametrize(
    ("text", "arguments", "said"),
    [
        (None, ["ls"], "cannot read this manifest"),
        ('{"nodes": {', ["ls"], "this is not a dbt manifest"),
        ("[]", ["ls"], "this is not a dbt manifest"),
        (json.dumps({"nodes": {"a": node("a")}}), ["compile"], "run `dbt compile`"),
        ('{"nodes": {}}', ["ls", "changed"], "--against"),
        *(
            ('{"nodes": {}}', [command], "lineage only")
            for command in ("run", "plan", "adopt", "test", "rollback", "check")
        ),
    ],
)
def test_bad_manifests_and_commands_that_need_a_warehouse_are_refused(tmp_path, text, arguments, said):
    if text:
        (tmp_path / "manifest.json").write_text(text)
    assert said in cli(tmp_path / "manifest.json", *arguments, status=1).stderr


@pytest.mark.slow
def test_web_app_and_site_show_a_manifest_and_write_nothing(tmp_path):
    from tests.server.conftest import Served

    manifest = write_manifest(tmp_path / "target", *shop(), catalog=CATALOG)
    served = Served(Project(manifest))
    try:
        [card] = served.guest.post("/api/app/cards", json={"tables": ["dw.staged"]}).json()
        assert card["text"].startswith("select id, email")
        assert ["meta.owner", "ops"] in served.guest.get("/api/app/page?table=dw.dim_contacts").json()["facts"]
        assert "lineage only" in served.owner.get("/api/app/rows?table=dw.staged").text
        assert served.owner.put("/api/app/file", json={"path": "models/a.sql", "text": ""}).status_code == 403
        write_manifest(tmp_path / "target", node("only", "select 1 as a"))
        assert [each["name"] for each in served.guest.get("/api/models").json()["models"]] == ["dw.only"]
    finally:
        served.close()
    cli(manifest, "docs", "--output", tmp_path / "site")
    assert "dw.only" in (tmp_path / "site/data/index.js").read_text()


def selected(tmp_path, before, after, **more):
    paths = [write_manifest(tmp_path / name, *nodes, **more) for name, nodes in (("old", before), ("new", after))]
    return cli(paths[1], "impact", "--against", paths[0], "--format", "dbt").stdout.split()


def uncompiled(day="1", since="0", hook="1", contract="a", schema="dw", raw="raw"):
    read = f'select id from "db"."{schema}"."base"'
    branch = "{% if is_incremental() %}{% if x %}{% endif %} where day > " + since + " {% endif %}"
    return [
        source("orders", schema=raw, unrendered_schema=raw),
        node("loaded", f'select id from "db"."{raw}"."orders"', parents=[ORDERS]),
        node("base", f"select 1 as id, {day} as day", schema=schema, unrendered_config={"schema": schema}),
        node("log", read, parents=["base"], raw_code=read + branch),
        node("hooked", "select 1 as a", config={"post-hook": [{"sql": "{{ tidy() }}"}]}),
        node("typed", "select 1 as a", contract={"checksum": contract}),
        node("tidy", kind="macro", depends_on={"macros": ["macro.shop.inner"]}),
        node("inner", kind="macro", macro_sql=f"delete from x where a = {hook}"),
    ]


@pytest.mark.parametrize(
    ("change", "models"),
    [
        ({"since": " 0 /* as before */"}, []),
        ({"since": "1"}, ["log"]),
        ({"day": "2"}, ["base", "log"]),
        ({"hook": "2"}, ["hooked"]),
        ({"contract": "b"}, ["typed"]),
        ({"schema": "marts"}, ["base", "log"]),
        ({"raw": "landed"}, ["loaded"]),
    ],
)
def test_change_that_compiled_sql_does_not_show_is_selected(tmp_path, change, models):
    assert selected(tmp_path, uncompiled(), uncompiled(**change)) == models


@pytest.mark.parametrize(("adapter", "models"), [("duckdb", ["base"]), ("postgres", ["base", "near", "far"])])
def test_views_that_dbt_drops_with_a_table_are_selected(tmp_path, adapter, models):
    def project(day):
        return [
            node("base", f"select 1 as id, {day} as day"),
            node("near", 'select id from "db"."dw"."base"', parents=["base"], config={"materialized": "view"}),
            node("far", 'select id from "db"."dw"."near"', parents=["near"], config={"materialized": "view"}),
            node("kept", 'select id from "db"."dw"."base"', parents=["base"]),
            node("beyond", 'select id from "db"."dw"."kept"', parents=["kept"], config={"materialized": "view"}),
        ]

    assert selected(tmp_path, project(1), project(2), adapter=adapter) == models
