"""A project in a temporary folder, driven as a user would, with plain SQL access to its warehouse."""

import json
import subprocess
import sys
import textwrap
from contextlib import contextmanager

import duckdb
from click.testing import CliRunner

from headwater.cli import main


def model(sql, settings="materialized: table"):
    """A model file: frontmatter, then the query."""
    return f"/*---\n{textwrap.dedent(settings).strip()}\n---*/\n{textwrap.dedent(sql).strip()}\n"


def table(sql):
    return model(sql)


def statuses(answer):
    return {each["name"]: each["status"] for each in answer["models"]}


def built_tables(answer):
    return {each["name"] for each in answer["models"] if each["status"] == "built" and each["materialized"] == "table"}


class Workbench:
    engine = ""
    connection_settings = ""
    deletes_rows = True
    endless_model = model(
        "select count(*) as n from raw.many a, raw.many b, raw.many c, raw.many d where a.n + b.n + c.n + d.n = 3",
        "materialized: table\ntimeout: 2s",
    )
    """A model that outlasts its timeout, given a seed `raw.many` of 2,000 numbers."""

    def __init__(self, root):
        self.root = root
        self.configure("")

    def configure(self, settings, name="shop"):
        """Write headwater.yml: the name, the connection, then these settings."""
        self.write({"headwater.yml": f"name: {name}\n{self.connection_settings}{textwrap.dedent(settings)}"})
        return self

    def write(self, files):
        """Text or bytes by path. None deletes a file."""
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                path.unlink()
            else:
                path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return self

    def edit(self, name, old, new):
        text = (self.root / name).read_text()
        assert old in text
        self.write({name: text.replace(old, new)})

    def cli(self, *arguments, **options):
        return CliRunner().invoke(main, [*arguments, "--project", str(self.root)], catch_exceptions=False, **options)

    def json(self, *arguments, status=0):
        result = self.cli(*arguments, "--format", "json")
        assert result.exit_code == status, result.output
        return json.loads(result.stdout)

    def run(self, *arguments, status=0):
        return self.json("run", *arguments, status=status)

    def apply(self, *arguments, status=0):
        return self.json("plan", "--yes", *arguments, status=status)

    def fails(self, *arguments):
        """What a command that must fail says on standard error."""
        result = self.cli(*arguments)
        assert result.exit_code == 1, result.output
        assert "fault in Headwater" not in result.stderr
        return result.stderr

    def start(self, *arguments, **options):
        """The command in a process of its own."""
        command = [sys.executable, "-m", "headwater", *arguments, "--project", str(self.root)]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)

    def sql(self, statement):
        """Run SQL on the warehouse, past Headwater."""
        with self.connect() as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def rows(self, name, columns="*"):
        """All rows of a table, sorted, with NULLs first."""
        found = self.sql(f"select {columns} from {name}")
        return sorted(found, key=lambda row: [(value is not None, value) for value in row])

    def columns(self, name):
        with self.connect() as connection:
            return [column[0] for column in connection.execute(f"select * from {name} limit 0").description]

    def objects(self, schema_pattern="%"):
        """The dotted names of the tables and views in matching schemas, but for the state and the system's own."""
        found = self.sql(
            "select table_schema, table_name from information_schema.tables "
            f"where table_schema like '{schema_pattern}' "
            "and table_schema not in ('headwater', 'information_schema', 'pg_catalog')"
        )
        return sorted(f"{schema}.{name}" for schema, name in found)

    def kinds(self):
        """Whether each object is a table or a view, by its dotted name in lower case."""
        found = self.sql("select table_schema, table_name, table_type from information_schema.tables")
        return {f"{schema}.{name}".lower(): "view" if kind == "VIEW" else "table" for schema, name, kind in found}

    def layout(self, name):
        """The columns of a table's `partition_by` and `cluster_by`, on an engine that shows them."""
        return {}

    def other_database(self):
        """The name of an empty database that this connection may write to, made if need be."""
        return "other"

    def define_md5(self):
        """Add this function, on an engine that lacks it."""

    def named(self, name):
        """In quotes, what a model means by this name without them."""
        return f'"{name}"'

    def stored(self, name):
        """The stored objects of a model."""
        return [each for each in self.objects("headwater%") if each.startswith(f"headwater__{name}__")]

    def close(self):
        pass


class DuckDBWorkbench(Workbench):
    engine = "duckdb"

    @contextmanager
    def connect(self):
        with duckdb.connect(self.root / "warehouse.duckdb", config={"autoinstall_known_extensions": False}) as opened:
            opened.execute("set TimeZone = 'UTC'")
            yield opened

    def comments(self, name):
        """The comment of a table or view under None, and of each column that has one."""
        schema, _, table_name = name.partition(".")
        found = self.sql(
            "select column_name, comment from (select schema_name, table_name, column_name, comment "
            "from duckdb_columns() union all select schema_name, table_name, null, comment from duckdb_tables() "
            "union all select schema_name, view_name, null, comment from duckdb_views()) "
            f"where schema_name = '{schema}' and table_name = '{table_name}' and comment is not null"
        )
        return dict(found)


class PostgresWorkbench(Workbench):
    engine = "postgres"

    def __init__(self, root, server, database):
        self._server, self._database = server, database
        self.url = f"{server.rpartition('/')[0]}/{database}"
        self.connection_settings = f"connections:\n  pg: {{type: postgres, url: '{self.url}'}}\n"
        self._on_server(f"create database {database}")
        super().__init__(root)

    def connect(self, **options):
        import psycopg

        return psycopg.connect(self.url, **{"autocommit": True, "options": "-c TimeZone=UTC", **options})

    def kinds(self):
        materialized = self.sql("select schemaname || '.' || matviewname from pg_matviews")
        return super().kinds() | {name.lower(): "materialized view" for (name,) in materialized}

    def comments(self, name):
        found = self.sql(
            "select attname, description from pg_description left join pg_attribute "
            f"on attrelid = objoid and attnum = objsubid where objoid = '{name}'::regclass"
        )
        return dict(found)

    def other_database(self):
        self._on_server(f"create database {self._database}_other")
        return f"{self._database}_other"

    def close(self):
        self._on_server(*(f"drop database if exists {self._database}{end} with (force)" for end in ("", "_other")))

    def _on_server(self, *statements):
        import psycopg

        with psycopg.connect(self._server, autocommit=True) as connection:
            for statement in statements:
                connection.execute(statement)
