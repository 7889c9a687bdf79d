"""The web app with a function in the project."""

import pytest

from headwater import Project
from headwater.server.views.diffs import differing
from headwater.workspace.workspace import Workspace
from tests.workbench import table


@pytest.mark.slow
def test_a_function_has_no_rows_to_show_or_compare_and_its_caller_is_quoted(project, serve):
    function = "models/util/upto.sql"
    project.write(
        {
            function: "create macro util.upto(n) as table select n + 1 as last, 0 as first",
            "models/marts/ends.sql": table("select last * 2 as size from util.upto(3)"),
        }
    ).run()
    owner = serve(project).owner

    def asked(what, name):
        return owner.get(f"/api/app/{what}", params={"table": name}).json()

    assert "is a function" in asked("rows", "util.upto")["errors"][0]["message"]
    assert asked("page", "util.upto")["rendered"] is None
    [quote] = (each for each in asked("quotes", "marts.ends") if each["column"] == "last")
    assert [step["expression"] for step in quote["steps"]] == ["last * 2 as size"]
    project.edit(function, "n + 1", "n + 2")
    project.run("--env", "dev")
    with Workspace(Project(project.root, env="dev").options.load_config()) as workspace:
        workspace.compile()
        assert differing(workspace) == ["marts.ends"]
