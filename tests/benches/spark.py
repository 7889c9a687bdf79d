"""Spark, through Spark Connect. The server has one catalog, so a workbench has it to itself while it lasts."""

import fcntl
import json
import tempfile
from pathlib import Path

from tests.benches.foreign import ForeignWorkbench, service
from tests.workbench import model


class SparkWorkbench(ForeignWorkbench):
    dialect = "spark"
    deletes_rows = False
    # A task in the middle of a cross join does not notice that it was cancelled.
    endless_model = model(
        "select max(id) as n from range(0, 1000000000000000, 1, 1)", "materialized: table\ntimeout: 3s\ndialect: spark"
    )

    def __init__(self, root, request, table_format):
        self.engine = "delta" if table_format == "delta" else "spark"
        self.remote = service("HEADWATER_TEST_SPARK", "scripts/with-spark")
        self.connection_settings = (
            f"connections:\n  lake: {{type: spark, remote: '{self.remote}', format: {table_format}}}\n"
        )
        turn = Path(tempfile.gettempdir(), f"headwater-spark-{self.remote.rpartition(':')[2]}").open("w")  # noqa: SIM115
        request.addfinalizer(turn.close)
        fcntl.flock(turn, fcntl.LOCK_EX)
        self._spark = None
        for (schema,) in self.native("show schemas")[1]:
            if schema != "default":
                self.native(f"drop schema `{schema}` cascade")
        for schema, name, kind in self.relations():
            self.native(f"drop {kind} `{schema}`.`{name}`")
        super().__init__(root)

    def cli(self, *arguments, **options):
        self._forget()
        return super().cli(*arguments, **options)

    def _forget(self):
        """A session remembers the files of the tables that it has read."""
        if self._spark:
            self._spark.stop()
        self._spark = None

    def native(self, statement):
        from pyspark.sql.connect.session import SparkSession

        if self._spark is None:
            self._spark = SparkSession(self.remote)
            self._spark.conf.set("spark.sql.session.timeZone", "UTC")
        found = self._spark.sql(statement).toArrow()
        return found.column_names, list(zip(*(column.to_pylist() for column in found.columns), strict=True))

    def relations(self):
        found = []
        for (schema,) in self.native("show schemas")[1]:
            views = {row[1] for row in self.native(f"show views in `{schema}`")[1]}
            names = [row[1] for row in self.native(f"show tables in `{schema}`")[1]]
            found += [(schema, name, "view" if name in views else "table") for name in names]
        return found

    def comments(self, name):
        rows = self.native(f"describe extended {_quoted(name)}")[1]
        end = next(place for place, row in enumerate(rows) if row[0] == "" or row[0].startswith("#"))
        found = {column: text for column, _, text in rows[:end]}
        found[None] = next((text for key, text, _ in rows[end:] if key == "Comment"), None)
        return {key: text for key, text in found.items() if text}

    def layout(self, name):
        if self.engine == "delta":
            names, [row] = self.native(f"describe detail {_quoted(name)}")
            keys = {"partition_by": "partitionColumns", "cluster_by": "clusteringColumns"}
            return {key: columns for key, field in keys.items() if (columns := row[names.index(field)])}
        details = json.loads(self.native(f"describe extended {_quoted(name)} as json")[1][0][0])
        return {"partition_by": details.get("partition_columns")}

    def close(self):
        self._forget()


def _quoted(name):
    return ".".join(f"`{part}`" for part in name.split("."))


def make(root, request):
    return SparkWorkbench(root, request, "parquet")
