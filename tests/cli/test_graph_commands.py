import json

from tests.analysis.shop import SHOP


def test_dag_lists_parents_first_with_sources_and_exposures(project):
    project.write(SHOP)
    assert project.json("dag", "+counts") == {
        "version": 1,
        "models": [
            {"name": "raw.orders", "materialized": "source", "parents": []},
            {"name": "staging.orders", "materialized": "view", "parents": ["raw.orders"]},
            {"name": "marts.counts", "materialized": "view", "parents": ["staging.orders"]},
        ],
        "exposures": [{"name": "monitor", "parents": ["marts.counts"], "url": None, "owner": None}],
    }


def test_output_goes_to_the_file_and_nowhere_else(project, tmp_path):
    project.write(SHOP)
    path = tmp_path / "new" / "dag.svg"
    result = project.cli("dag", "--format", "svg", "--output", str(path))
    assert (result.exit_code, result.stdout) == (0, "")
    assert path.read_text().startswith("<svg")


def test_a_broken_model_is_in_the_answer_and_fails_the_command(project):
    project.write({**SHOP, "models/marts/broken.sql": "select euro from staging.orders"})
    result = project.cli("lineage", "--format", "json")
    errors = {model["name"]: model["error"] for model in json.loads(result.stdout)["models"] if model["error"]}
    assert result.exit_code == 1
    assert list(errors) == ["marts.broken"]
    assert "did you mean `euros`?" in result.stderr


def test_a_misspelled_column_is_an_error_with_a_suggestion(project):
    project.write(SHOP)
    result = project.cli("impact", "staging.orders.euro")
    assert (result.exit_code, result.stderr) == (
        1,
        "error: staging.orders has no column `euro`\n  did you mean `euros`?\n",
    )
