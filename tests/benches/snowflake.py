"""Snowflake's connector on its emulator, with a database for each test."""

import uuid

from tests.benches.foreign import ForeignWorkbench, service


def make(root, _request):
    return SnowflakeWorkbench(root, int(service("HEADWATER_TEST_SNOWFLAKE", "scripts/with-emulators")))


class SnowflakeWorkbench(ForeignWorkbench):
    engine = dialect = "snowflake"

    def __init__(self, root, port):
        from snowflake import connector

        self.port, self.database = port, f"T_{uuid.uuid4().hex[:12].upper()}"
        self.connection_settings = self.settings_for(port)
        self._connection = connector.connect(
            **self.options(port),
            platform_detection_timeout_seconds=0.0,
            session_parameters={"CLIENT_OUT_OF_BAND_TELEMETRY_ENABLED": False},
        )
        super().__init__(root)

    def options(self, port):
        place = {"host": "127.0.0.1", "port": port, "protocol": "http", "database": self.database}
        return {"account": "tests", "user": "tester", "password": "made-up-password", **place}

    def settings_for(self, port, **changes):
        options = {"type": "snowflake", **self.options(port), **changes}
        return f"connections:\n  cloud: { ({key: value for key, value in options.items() if value}) }\n"

    def native(self, statement):
        with self._connection.cursor() as cursor:
            rows = cursor.execute(statement).fetchall()
            return [each.name.lower() if each.name.isupper() else each.name for each in cursor.description], rows

    def other_database(self):
        self.native(f"create database {self.database}_OTHER")
        self.native(f"use database {self.database}")
        return f"{self.database}_OTHER"

    def named(self, name):
        return f'"{name.upper()}"'

    def relations(self):
        found = self.native("select table_schema, table_name, table_type from information_schema.tables")[1]
        return [(schema, name, kind.lower().removeprefix("base ")) for schema, name, kind in found]

    def comments(self, name):
        where = f"where table_schema || '.' || table_name = '{name.upper()}' and comment <> ''"
        of_columns = f"select lower(column_name), comment from information_schema.columns {where}"
        return dict(
            self.native(f"{of_columns} union all select null, comment from information_schema.tables {where}")[1]
        )

    def close(self):
        self._connection.close()
