"""`run` applies what it finds, unless that is an old checkout, half of one, or another project."""

import copy
import os
import shutil
import subprocess
import uuid

import pytest

from tests.workbench import model


def git(project, *arguments, day=1):
    when = f"2024-01-{day:02}T00:00:00Z"
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    environment = {**os.environ, "GIT_AUTHOR_DATE": when, "GIT_COMMITTER_DATE": when}
    subprocess.run(["git", *identity, *arguments], cwd=project.root, env=environment, check=True, capture_output=True)


def commit(project, number):
    project.write({"models/m/t.sql": f"select {number} as n"})
    git(project, "add", "models", "headwater.yml")
    git(project, "commit", "-m", str(number), day=number)
    git(project, "tag", f"v{number}")


@pytest.fixture
def shared(project):
    """A project whose warehouse other folders can name too."""
    project.connection_settings = f"connections:\n  w: {{type: duckdb, path: '{project.root}/warehouse.duckdb'}}\n"
    project.configure("")
    return project


def elsewhere(project, name):
    other = copy.copy(project)
    other.root = project.root.parent / name
    return other


def test_run_never_goes_behind_the_released_commit_and_a_plan_may(shared):
    git(shared, "init")
    for number in (1, 2):
        commit(shared, number)
    shared.apply()
    git(shared, "checkout", "v1")
    assert "does not contain it" in shared.fails("run")
    shared.run("--env", "dev")
    shared.write({"models/m/u.sql": "select 1 as n"}).apply("u")
    assert "does not contain it" in shared.fails("run")
    commit(shared, 3)
    assert "does not contain it" in shared.fails("run")
    assert shared.rows("m.t") == [(2,)]
    shared.apply()
    commit(shared, 4)
    shared.run()
    assert shared.rows("m.t") == [(4,)]

    shared.json("rollback")
    git(shared, "checkout", "v3")
    shared.edit("models/m/t.sql", "3", "30")
    shared.run()
    assert shared.rows("m.t") == [(30,)]


def test_a_shallow_clone_is_judged_by_the_time_of_its_commit(shared):
    git(shared, "init")
    for number in (1, 2, 3):
        commit(shared, number)
        if number == 2:
            shared.apply()
    for tag in ("v1", "v3"):
        git(shared, "clone", "--depth", "1", "--branch", tag, shared.root.as_uri(), f"../{tag}")
    assert "does not contain it" in elsewhere(shared, "v1").fails("run")
    shutil.rmtree(shared.root.parent / "v1/.git")
    assert "has no commit" in elsewhere(shared, "v1").fails("run")
    elsewhere(shared, "v3").run()
    assert shared.rows("m.t") == [(3,)]


@pytest.mark.parametrize("damage", ["missing", "empty", "no files", "dangling link", "no seeds"])
def test_half_a_checkout_unpublishes_nothing(project, damage):
    project.write(
        {"models/m/a.sql": "select 1 as n", "models/m/c.sql": "select 1 as n", "seeds/m/b.csv": "n\n1\n"}
    ).run()
    folder = project.root / ("seeds" if damage == "no seeds" else "models")
    shutil.rmtree(folder)
    if damage == "empty":
        folder.mkdir()
    elif damage == "no files":
        (folder / "m").mkdir(parents=True)
    elif damage == "dangling link":
        folder.symlink_to(project.root / "nowhere")
    assert f"`{folder.name}`" in project.fails("run")
    assert project.objects("m") == ["m.a", "m.b", "m.c"]
    assert project.cli("plan", "--yes").exit_code == (damage in ("missing", "dangling link"))


def test_another_project_of_the_same_name_is_an_error_and_a_copy_is_not(shared):
    shared.write({"models/fin/x.sql": "select 1 as n", "seeds/raw/both.csv": "n\n1\n"}).run()
    other = elsewhere(shared, "other")
    other.write({"models/mkt/y.sql": "select 1 as n", "seeds/raw/both.csv": "n\n2\n"}).configure("")
    for command in (["run"], ["run", "y"], ["run", "--env", "dev"], ["plan", "--yes"]):
        assert "another project named `shop`" in other.fails(*command)
    twin = elsewhere(shared, "twin")
    shutil.copytree(shared.root, twin.root)
    twin.write({"models/fin/z.sql": "select 1 as n"}).run()
    assert shared.objects("fin") == ["fin.x", "fin.z"]


@pytest.mark.postgres
def test_run_narrows_access_and_only_a_plan_widens_it(postgres):
    first, second = (f"r_{uuid.uuid4().hex}" for _ in range(2))
    postgres.sql(f"create role {first}; create role {second}")

    def write(grants=first, predicate="id = 1", masked_to="[]"):
        settings = f"grants: {{select: [{grants}]}}\n"
        settings += f"row_policies: [{{name: p, predicate: {predicate}, to: [{first}]}}]\n" if predicate else ""
        settings += f"columns: {{pay: {{policy: {{to: {masked_to}}}}}}}" if masked_to else ""
        return postgres.write({"models/m/t.sql": model("select generate_series(1, 2) as id, 5 as pay", settings)})

    def seen():
        with postgres.connect() as connection:
            connection.execute(f"set role {first}")
            return connection.execute("select * from m.t order by id").fetchall()

    write(f"{first}, {second}", None, None).run()
    write().run()
    for wider in ({"grants": f"{first}, {second}"}, {"predicate": None}, {"predicate": "id > 0"}, {"masked_to": None}, {"masked_to": f"[{first}]"}):  # fmt: skip
        assert "does not widen access" in write(**wider).fails("run")
        assert seen() == [(1, None)]
    postgres.apply()
    assert seen() == [(1, 5)]
