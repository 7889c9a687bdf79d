"""A disk that fills up, and a folder that cannot be written."""

import ctypes
import os
import resource
import subprocess

import pytest

from tests.workbench import model, statuses, table

pytestmark = pytest.mark.slow

NOISE = "select i, md5(i::text) as noise from range({{ rows }}) t(i)"


def test_a_full_disk_is_a_clear_error_and_loses_nothing(project):
    project.write({"models/m/t.sql": table(NOISE), "models/m/log.sql": model("select * from t", "write: append")})
    project.run("--var", "rows=10")
    room = (project.root / "warehouse.duckdb").stat().st_size + 300_000
    with project.start(
        "run", "--var", "rows=300000", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    ) as process:
        said = process.communicate()[1]
    assert process.returncode == 1
    assert "File too large" in said
    assert "fault in Headwater" not in said
    assert project.rows("m.t", "count(*)") == project.rows("m.log", "count(*)") == [(10,)]
    project.run("--var", "rows=300000")
    assert project.rows("m.log", "count(*)") == [(300010,)]


def test_a_run_needs_no_folder_for_its_cache(project):
    project.write({".headwater": "a file is in the way", "models/m/t.sql": table("select 1 as n")})
    assert statuses(project.run()) == {"m.t": "built"}
    assert statuses(project.run()) == {"m.t": "unchanged"}
    assert ".headwater" in project.fails("compile")


def bound_by_permissions():
    """Root writes anywhere, unless it gives that up: PR_CAPBSET_DROP of CAP_DAC_OVERRIDE."""
    if os.geteuid() == 0:
        ctypes.CDLL(None).prctl(24, 1, 0, 0, 0)


@pytest.fixture
def read_only(project):
    """Makes paths of a project read-only, once it is built and then edited. Gives what runs a command there."""
    project.connection_settings = "connections:\n  local: {type: duckdb, path: data/warehouse.duckdb}\n"
    project.configure("")
    project.write({"models/m/t.sql": table("select 1 as n")}).run()
    project.write({"models/m/t.sql": table("select 2 as n")})
    modes = {path: path.stat().st_mode for path in (project.root, *project.root.rglob("*"))}

    def command(*arguments):
        with project.start(*arguments, preexec_fn=bound_by_permissions) as process:
            output, said = process.communicate()
        assert "fault in Headwater" not in said
        return process.returncode, output + said

    def protect(*patterns):
        paths = [path for pattern in patterns for path in (project.root.glob(pattern) if pattern else [project.root])]
        for path in paths:
            path.chmod(modes[path] & ~0o222)
        if (
            subprocess.run(
                ["sh", "-c", 'test -w "$0"', paths[0]], preexec_fn=bound_by_permissions, check=False
            ).returncode
            == 0
        ):
            pytest.skip("permissions do not bind this user")
        return command

    yield protect
    for path in filter(os.path.exists, modes):
        path.chmod(modes[path])


def test_a_read_only_project_with_an_old_cache_builds_its_present_code(project, read_only):
    command = read_only("", "headwater.yml", "models/**/*", ".headwater", ".headwater/**/*")
    assert command("run")[0] == 0
    status, said = command("compile")
    assert (status, ".headwater" in said) == (1, True)
    assert project.json("query", "select n from t") == [{"n": 2}]


@pytest.mark.parametrize("what", ["data", "data/*"])
def test_a_read_only_warehouse_can_be_read_and_a_run_says_why_it_fails(project, read_only, what):
    command = read_only(what)
    status, said = command("run")
    assert (status, "warehouse.duckdb" in said, "Permission denied" in said) == (1, True, True), said
    status, said = command("query", "select n from t", "--format", "csv")
    assert (status, said.splitlines()) == (0, ["n", "1"])
