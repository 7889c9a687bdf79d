"""H2 in its Postgres mode, as a server on loopback that lasts as long as the test. The tests use its JDBC driver too."""

import os
import re
import subprocess
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import pytest

from tests.benches.foreign import ForeignWorkbench

LIKE_POSTGRES = ";MODE=PostgreSQL;DATABASE_TO_LOWER=TRUE;DEFAULT_NULL_ORDERING=HIGH;NON_KEYWORDS=DAY,VALUE,KEY"
_FROM_TEXT = {
    "BOOLEAN": "TRUE".__eq__,
    **dict.fromkeys(("TINYINT", "SMALLINT", "INTEGER", "BIGINT"), int),
    **dict.fromkeys(("NUMERIC", "DECIMAL", "DECFLOAT"), Decimal),
    **dict.fromkeys(("REAL", "DOUBLE PRECISION"), float),
    "DATE": date.fromisoformat,
    **dict.fromkeys(("TIMESTAMP", "TIMESTAMP WITH TIME ZONE"), datetime.fromisoformat),
}


def jar(name):
    path = Path(os.environ.get("HEADWATER_TEST_JARS", Path(__file__).parents[2] / ".venv/jars"), f"{name}.jar")
    if not path.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{path} is missing: run scripts/install-jars")
    return path


class H2Workbench(ForeignWorkbench):
    engine = "h2"

    def __init__(self, root, dialect="postgres", mode=LIKE_POSTGRES):
        self.dialect = "" if dialect == "ansi" else dialect
        java = ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Dh2.bindAddress=127.0.0.1", "-cp", jar("h2")]
        command = [*java, "org.h2.tools.Server", "-tcp", "-tcpPort", "0", "-ifNotExists"]
        self.server = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        port = re.search(r":(\d+) ", self.server.stdout.readline())[1]
        self.url = f"jdbc:h2:tcp://127.0.0.1:{port}/mem:warehouse{mode}"
        self.connection_settings = (
            f"connections:\n  db: {{type: jdbc, dialect: {dialect}, url: '{self.url}', "
            f"user: builder, password: hunter-2, jars: ['{jar('h2')}']}}\n"
        )
        self._connection = _connect(self.url)
        super().__init__(root)

    def native(self, statement):
        with self._connection.createStatement() as running:
            if not running.execute(statement):
                return [], []
            results = running.getResultSet()
            about, rows = results.getMetaData(), []
            places = range(1, about.getColumnCount() + 1)
            readers = {at: _FROM_TEXT.get(str(about.getColumnTypeName(at)), str) for at in places}
            while results.next():
                texts = {at: results.getString(at) for at in places}
                rows.append(tuple(None if text is None else readers[at](str(text)) for at, text in texts.items()))
            return [str(about.getColumnLabel(at)) for at in places], rows

    def relations(self):
        found = self.native("select table_schema, table_name, table_type from information_schema.tables")[1]
        return [(schema, name, "view" if kind == "VIEW" else "table") for schema, name, kind in found]

    def comments(self, name):
        where = f"where table_schema || '.' || table_name = '{name}' and remarks is not null"
        both = f"select null, remarks from information_schema.tables {where} union all select column_name, remarks from information_schema.columns {where}"
        return dict(self.native(both)[1])

    def define_md5(self):
        """H2 lacks this function of Postgres."""
        digest = 'java.security.MessageDigest.getInstance("MD5").digest(text.getBytes("UTF-8"))'
        self.native(
            f"create alias md5 as $$ String md5(String text) throws Exception {{ return java.util.HexFormat.of().formatHex({digest}); }} $$"
        )

    def close(self):
        with self.server:
            self.server.kill()


def _connect(url):
    import jpype

    if not jpype.isJVMStarted():
        # Java holds the main thread to its own size of stack, and later tests in this process nest deeply.
        jpype.startJVM("-Xrs", "-Xss8m", "-XX:+UseSerialGC", interrupt=False)
    jpype.addClassPath(jar("h2"))
    login = jpype.JClass("java.util.Properties")()
    login.putAll({"user": "builder", "password": "hunter-2"})
    return jpype.JClass("org.h2.Driver")().connect(url, login)


def make(root, request):
    return H2Workbench(root)
