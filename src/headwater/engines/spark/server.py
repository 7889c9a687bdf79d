"""A Spark Connect server on loopback, in a process of its own that ends when its parent's does, however that ends."""

from __future__ import annotations

import json
import os
import secrets
import socket
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from headwater.errors import error

_DELTA = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
}
_DELTA_PACKAGE = "io.delta:delta-spark_{spark}_2.13:4.4.1"
_JAR_SETTINGS = {"spark.jars", "spark.jars.packages", "spark.driver.extraClassPath"}
_READY = "headwater: Spark is ready\n"


@contextmanager
def started(name: str, folder: Path, table_format: str, settings: Mapping[str, str]) -> Iterator[str]:
    """Start a server for the block, and yield its URL. Its tables, Hive metastore and log are in `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    token, log = secrets.token_hex(16), folder / "spark.log"
    chosen = {
        "spark.sql.catalogImplementation": "hive",
        "spark.sql.warehouse.dir": str(folder / "tables"),
        "spark.ui.enabled": "false",
        **(_DELTA if table_format == "delta" else {}),
        **settings,
        "spark.plugins": ",".join(
            filter(None, ("org.apache.spark.sql.connect.SparkConnectPlugin", settings.get("spark.plugins")))
        ),
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": str(port),
    }
    environment = {**os.environ, "SPARK_CONNECT_AUTHENTICATE_TOKEN": token}
    environment.pop("SPARK_REMOTE", None)
    if settings["spark.master"].startswith("local"):
        environment.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    command = [sys.executable, "-P", "-m", __name__]
    with log.open("w") as errors:
        pipe = subprocess.PIPE
        server = subprocess.Popen(
            command, cwd=folder, env=environment, stdin=pipe, stdout=pipe, stderr=errors, text=True
        )
    with server:
        assert server.stdin is not None
        assert server.stdout is not None
        with suppress(BrokenPipeError):
            print(json.dumps(chosen), file=server.stdin, flush=True)
        if _READY not in server.stdout:
            hint = f"it needs Java 17 or later and the whole of pyspark, as in the extra `spark`; its log is {log}"
            raise error(f"cannot start Spark for the connection `{name}`", hint=hint)
        yield f"sc://localhost:{port}/;token={token}"


def _serve() -> None:
    """Run the server until standard input closes. The first line of input holds its settings."""
    import pyspark
    from pyspark.sql import SparkSession

    settings = json.loads(sys.stdin.readline())
    if "delta" in settings.get("spark.sql.extensions", "") and not _JAR_SETTINGS & settings.keys():
        settings["spark.jars.packages"] = _DELTA_PACKAGE.format(spark=".".join(pyspark.__version__.split(".")[:2]))
    spark = SparkSession.builder.config(map=settings).getOrCreate()
    print(_READY, end="", flush=True)
    sys.stdin.read()
    gateway: Any = spark.sparkContext._gateway
    spark.stop()
    # Java holds the metastore until it ends, which it does when its input is closed.
    gateway.proc.communicate()


if __name__ == "__main__":
    _serve()
