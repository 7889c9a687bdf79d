from click.testing import CliRunner

from headwater.analysis.lint import RULES
from headwater.cli import main
from headwater.project.settings.config import LINT_RULES
from tests.workbench import model

SOURCES = "sources: {raw.events: {columns: {id: {type: int}, kind: {type: text}}}, raw.loose: {}}\n"
FAULTY = {
    "models/staging/events.sql": model(
        "select\n  id,\n  kind\nfrom raw.events", "columns:\n  id: {checks: [not_null]}\n  knd: {description: x}"
    ),
    "models/staging/orphan.sql": "select 1 as one",
    "models/staging/ids.sql": "select id\nfrom events",
    "models/marts/report.sql": "select id from staging.ids",
    "models/marts/loose.sql": model("select * from raw.loose", "description: All."),
}


def findings(project, status=0):
    return [(each["rule"], each["file"], each["line"]) for each in project.json("lint", status=status)["findings"]]


def test_each_rule_finds_its_fault_at_its_place(project):
    project.write(FAULTY).configure(SOURCES)
    assert findings(project) == [
        ("lineage_warning", "models/marts/loose.sql", 4),
        ("missing_description", "models/marts/report.sql", None),
        ("check_on_view", "models/staging/events.sql", 3),
        ("stale_description", "models/staging/events.sql", 4),
        ("unused_column", "models/staging/events.sql", 8),
        ("ambiguous_name", "models/staging/ids.sql", 2),
        ("unused_model", "models/staging/orphan.sql", None),
    ]
    assert "warning[unused_column]: nothing uses staging.events.kind" in project.cli("lint").stdout
    assert tuple(RULES) == LINT_RULES


def test_a_rule_can_be_turned_off_or_made_an_error(project):
    off = ", ".join(
        f"{rule}: {'off' if index % 2 else 'false'}"
        for index, rule in enumerate((*LINT_RULES[1:], "unprotected_grant"))
    )
    project.write(FAULTY).configure(f"{SOURCES}rules: {{unused_model: error, {off}}}")
    answer = project.json("lint", status=1)
    assert (answer["ok"], [each["severity"] for each in answer["findings"]]) == (False, ["error"])
    project.configure("rules: {unused_models: off}")
    assert "did you mean `unused_model`?" in project.fails("lint")


def test_clauses_keys_checks_and_exposures_count_as_use(project):
    settings = """
        primary_key: [keyed]
        columns: {checked: {checks: [not_null]}}
        checks: [{expression: {sql: "In_Check > 0"}}]
    """
    related = "description: x\ncolumns: {shown: {checks: [{relationships: {to: staging.a.target}}]}}"
    columns = ("shown", "filtered", "keyed", "checked", "in_check", "target", "exposed", "spare")
    project.configure("exposures: {board: {reads: [staging.a.exposed, staging.b]}}")
    project.write(
        {
            "models/staging/a.sql": model(f"select {', '.join(f'1 as {name}' for name in columns)}", settings),
            "models/staging/b.sql": "select 1 as one",
            "models/marts/m.sql": model("select shown from staging.a where filtered > 0", related),
            "models/marts/leaf.sql": model("select 1 as one", "description: x"),
            "models/reports/r.sql": model("select count(*) as n from marts.m", "description: x"),
        }
    )
    assert [each["message"] for each in project.json("lint")["findings"]] == ["nothing uses staging.a.spare"]


def test_a_broken_reader_fails_lint_and_makes_nothing_look_unused(project):
    project.write({"models/staging/a.sql": "select 1 as x", "models/marts/m.sql": model("select (", "description: x")})
    assert findings(project, status=1) == []


def test_a_new_project_has_no_findings(project):
    project.write({"headwater.yml": None})
    CliRunner().invoke(main, ["init", str(project.root)])
    assert findings(project) == []


def test_a_column_that_only_a_row_policy_reads_is_in_use(project):
    policy = "row_policies: [{name: own, predicate: \"region = 'eu'\", to: [analyst]}]"
    project.write({"models/staging/a.sql": model("select 1 as x, 'eu' as region, 2 as spare", policy)})
    project.write({"models/marts/m.sql": model("select x from staging.a", "description: x")})
    assert "nothing uses staging.a.spare\n" in project.cli("lint").output
