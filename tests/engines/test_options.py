"""What all kinds of connection do alike."""

import subprocess
import sys

import pytest

from headwater.engines.registry import dataset_address
from tests.workbench import model


@pytest.mark.postgres
def test_an_option_with_no_value_is_left_out(postgres):
    postgres.connection_settings = postgres.connection_settings.replace("}", ", sslmode: null, port: null}")
    postgres.configure("")
    postgres.write({"models/a.sql": "select 1 as x"}).run()
    assert postgres.rows("main.a") == [(1,)]


@pytest.mark.slow
@pytest.mark.parametrize(
    "connection",
    [
        "type: spark, master: local, settings: {a: {b: 1}}",
        "type: jdbc, url: 'jdbc:h2:mem:', dialect: ansi, properties: [1]",
    ],
)
def test_an_engines_own_settings_are_a_mapping_of_plain_values(project, connection):
    project.configure(f"connections: {{other: {{{connection}}}}}")
    assert "must be a mapping of names to plain values" in project.write({"models/a.sql": "select 1 as x"}).fails("run")


def test_an_at_sign_in_a_property_does_not_put_a_password_in_the_address(tmp_path):
    options = {"url": "jdbc:sqlserver://db:1433;user=me;password=p@ssword"}
    assert dataset_address("jdbc", options, tmp_path, "a", "b") == ("sqlserver://db:1433", "a.b")


@pytest.mark.slow
def test_local_locks_outnumber_the_files_that_a_process_may_open_at_first(tmp_path):
    program = """if True:
        import pathlib, resource, sys, tempfile
        from headwater.engines.snowflake.engine import Snowflake

        tempfile.tempdir = sys.argv[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
        engine = Snowflake("cloud", {"database": "shop"}, pathlib.Path(), "UTC")
        with engine.open(write=True, wait=0, notify=print), engine.lock([str(number) for number in range(500)]):
            print(engine.is_locked("499"))
    """
    done = subprocess.run([sys.executable, "-c", program, tmp_path], capture_output=True, text=True, check=False)
    assert done.stdout == "True\n", done.stderr


def test_a_hook_that_is_commented_out_does_nothing(anywhere):
    anywhere.write({"models/a.sql": model("select 1 as x", "post_sql: '-- analyze'")}).run()
    assert anywhere.rows("main.a") == [(1,)]
