"""Plans, environments, rollback, comments and the kinds of stored object."""

import signal
import time

from tests.conformance.matrix import always_on_delta, feature, gap, scenario
from tests.conformance.test_writing import tables_in
from tests.workbench import built_tables, model, statuses, table

TEXT = 'Buyer\'s share: 80% of $$ \\ "net"'
FILES = {
    "seeds/raw/items.csv": "id,qty\n1,2\n2,3\n",
    "models/staging/items.sql": "select id, qty from raw.items",
    "models/marts/units.sql": model(
        "select sum(qty) as units from staging.items",
        f"materialized: table\ndescription: Old.\ncolumns:\n  units:\n    description: |-\n      {TEXT}",
    ),
    "models/marts/report.sql": "select units from marts.units",
    "models/marts/ids.sql": table("select id from staging.items"),
}


def comments(project, name):
    return {key and key.lower(): text for key, text in project.comments(name).items()}


@scenario("everywhere")
def release(project, seen):
    """Change a project, try the change in dev, promote it, and roll it back."""

    def reports():
        return project.rows("marts__dev.report"), project.rows("marts.report")

    project.write(FILES).apply()
    project.edit("models/staging/items.sql", "qty from", "qty * 2 as qty from")
    project.edit("models/marts/units.sql", "Old.", "New.")
    seen.in_dev = built_tables(project.apply("--env", "dev")), reports()
    seen.promoted = "built" in statuses(project.apply()).values(), project.rows("marts.report")
    seen.comments = [comments(project, "marts.units")]
    project.json("rollback")
    seen.rolled_back = reports()
    seen.comments.append(comments(project, "marts.units"))


@feature("plans, environments, rollback")
def test_dev_builds_only_what_differs_and_leaves_prod_alone(release):
    assert release.in_dev == ({"marts.units"}, ([(10,)], [(5,)]))


@feature("plans, environments, rollback")
def test_promotion_builds_nothing(release):
    assert release.promoted == (False, [(10,)])


@feature("plans, environments, rollback")
def test_rollback_restores_prod_and_leaves_dev_alone(release):
    assert release.rolled_back == ([(10,)], [(5,)])


@feature("comments on views")
def test_a_description_follows_promotion_and_rollback(release):
    assert [found[None] for found in release.comments] == ["New.", "Old."]


@feature("comments on views' columns")
@gap("h2", reason="H2 keeps no comments on a view's columns.")
def test_a_columns_description_reaches_the_published_view(release):
    assert release.comments == [{None: "New.", "units": TEXT}, {None: "Old.", "units": TEXT}]


@scenario("apart")
def objects(project, seen):
    """Build each kind of stored object twice, the second time with one more row."""
    project.configure("defaults: {marts: {versioned: false}}")
    items = "select id, qty from raw.items"
    project.write(
        {
            **{name: text for name, text in FILES.items() if "ids" not in name},
            "models/marts/log.sql": model("select id from raw.items", "write: append\ndescription: Kept.\ncolumns: {id: {description: Key.}}"),
            "models/m/parted.sql": model(items, "materialized: table\npartition_by: [qty]\nprimary_key: [id]"),
            "models/m/dated.sql": model("select id, date '2024-01-01' as dated from raw.items", "materialized: table\npartition_by: [dated]"),
            "models/m/clustered.sql": model(items, "materialized: table\ncluster_by: [id]"),
            "models/m/counted.sql": model("select count(*) as n from raw.items", "materialized: materialized_view"),
        }
    ).run()  # fmt: skip
    project.write({"seeds/raw/items.csv": "id,qty\n1,2\n2,3\n3,4\n"}).run()
    seen.rows = {name: project.rows(name) for name in ("marts.report", "m.counted", "m.parted", "m.clustered")}
    seen.kinds = project.kinds()
    seen.comments = {name: comments(project, f"marts.{name}") for name in ("units", "log")}
    stored = {
        name.partition(".")[2].partition("__")[0]: name for name in seen.kinds if name.startswith("headwater__m.")
    }
    seen.layouts = {name: project.layout(stored[name]) for name in ("parted", "dated", "clustered")}


@feature("`versioned: false`")
@always_on_delta
def test_an_unversioned_model_is_stored_under_its_own_name(objects):
    assert objects.rows["marts.report"] == [(9,)]
    assert (objects.kinds["marts.units"], objects.kinds["marts.report"]) == ("table", "view")
    assert not [name for name in objects.kinds if name.startswith("headwater__marts.")]


@feature("comments on tables and their columns")
@always_on_delta
def test_descriptions_reach_tables_that_are_replaced_or_appended_to(objects):
    assert objects.comments == {"units": {None: "Old.", "units": TEXT}, "log": {None: "Kept.", "id": "Key."}}


@feature("the rows of partitioned and clustered tables, and of materialized views")
@always_on_delta
def test_a_layout_or_a_materialized_view_changes_no_row(objects):
    assert objects.rows["m.parted"] == objects.rows["m.clustered"] == [(1, 2), (2, 3), (3, 4)]
    assert objects.rows["m.counted"] == [(3,)]


no_layout = gap(
    "duckdb", "postgres", "jdbc_postgres", "h2", cell="no effect", reason="The table is stored without a layout."
)
snowflake_layout = gap(
    "snowflake", cell="text", reason="It becomes a clustering key, which the emulator does not show."
)


@feature("`partition_by` a date")
@always_on_delta
@no_layout
@snowflake_layout
def test_a_table_is_partitioned_by_a_date(objects):
    assert objects.layouts["dated"] == {"partition_by": ["dated"]}


@feature("`partition_by` another type")
@always_on_delta
@no_layout
@snowflake_layout
@gap("bigquery", reason="Only a date or a timestamp makes partitions. Another column leads the clustering instead.")
def test_a_table_is_partitioned_by_a_number(objects):
    assert objects.layouts["parted"] == {"partition_by": ["qty"]}


@feature("`cluster_by`")
@always_on_delta
@no_layout
@snowflake_layout
@gap("spark", reason="Parquet tables record no clustering. The rows are sorted as they are written.")
def test_a_table_is_clustered(objects):
    assert objects.layouts["clustered"] == {"cluster_by": ["id"]}


@feature("native materialized views")
@always_on_delta
@gap("duckdb", "spark", "delta", "h2", reason="A table takes its place.")
def test_a_materialized_view_is_the_engines_own(objects):
    assert "materialized view" in {kind for name, kind in objects.kinds.items() if "counted" in name}


@feature("`kill -9`, with `state` in Postgres")
def test_killed_run_is_finished_by_the_next(apart):
    writes = {"appended": "append", "merged": "{strategy: upsert_by_key, key: [id]}"}
    apart.write({f"models/m/{name}.sql": model("select * from raw.items", f"write: {w}") for name, w in writes.items()})
    apart.write({"seeds/raw/items.csv": "id,qty\n1,2\n2,3\n"}).run()
    apart.write({"seeds/raw/items.csv": "id,qty\n2,4\n3,5\n"})
    with apart.start("run", "--run-id", "night", "--threads", "1") as process:
        # The first of the two is done, and the second under way.
        next(line for line in process.stderr if "m.appended" in line or "m.merged" in line)
        time.sleep(0.02)
        process.send_signal(signal.SIGKILL)
    old = [(1, 2), (2, 3)]
    new = {"appended": [*old, (2, 4), (3, 5)], "merged": [(1, 2), (2, 4), (3, 5)]}
    apart.run("--run-id", "night", "--wait", "20s")
    assert {name: apart.rows(f"m.{name}") for name in writes} == new
    assert tables_in(apart, "headwater__m.") == len(writes)
