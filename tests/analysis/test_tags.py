import shutil
from pathlib import Path

from tests.workbench import model

PEOPLE = {
    "seeds/raw/people.csv": "id,Email,city\n1,a@example.com,Ghent\n",
    "seeds/raw/people.yml": "columns: {EMAIL: {tags: [pii]}}",
    "models/staging/people.sql": "select id, lower(email) as address, city from raw.people",
}
PYTHON = """
from headwater import model

@model(depends_on=["staging.people"], columns={"n": {"from": ["staging.people.id"]}, "hash": {"removes_tags": ["pii"]}})
def scored(ctx): ...
"""


def reach(project, status=0):
    [found] = project.json("tags", "pii", status=status)["tags"]
    return found


def names(columns):
    return {each["column"].lower() for each in columns}


def test_a_tag_follows_values_and_stops_at_a_mask(project):
    masking = "columns: {hash: {removes_tags: [pii]}}"
    project.write(
        PEOPLE
        | {
            "models/marts/a.sql": model("select id, md5(address) as hash, address from staging.people", masking),
            "models/marts/b.sql": "select hash, case when address like 'a%' then 1 end as flag from marts.a",
            "models/marts/c.sql": "select to_json(p) as everything from staging.people p",
            "models/marts/d.sql": "select id from marts.a where hash > 'a'",
        }
    )
    found = reach(project)
    carried = "raw.people.email staging.people.address marts.a.address marts.b.flag marts.c.everything"
    assert names(found["columns"]) == set(carried.split())
    [flag] = [each for each in found["columns"] if each["column"] == "marts.b.flag"]
    assert flag["path"] == ["raw.people.Email", "staging.people.address", "marts.a.address", "marts.b.flag"]
    assert not any(each["assumed"] for each in found["columns"])
    assert (names(found["masked"]), found["shaped"]) == ({"marts.a.hash"}, [])
    assert "It is masked at:\n  marts.a.hash" in project.cli("tags").stdout


def test_values_and_roles_agree_with_lineage(project):
    shutil.copytree(Path(__file__).parents[2] / "examples/shop", project.root, dirs_exist_ok=True)
    project.write({"headwater.yml": "name: shop\nvars: {regular_after_orders: 5}", "seeds/raw/customers.yml": None})
    project.write({"models/marts/firsts.sql": "select order_id from marts.orders where visit_number = 1"})
    for seed, column in [("orders", "customer_id"), ("orders", "ordered_at"), ("items", "sku"), ("stores", "tax_rate")]:
        project.write({f"seeds/raw/{seed}.yml": f"columns: {{{column}: {{tags: [pii]}}}}"})
        tagged, values, shaped = f"raw.{seed}.{column}", set(), {}
        for each in project.json("lineage")["models"]:
            for own in each["columns"]:
                roles = [role for role in ("window", "filters", "joins", "group_by", "sort") if tagged in own[role]]
                if tagged in own["origins"]:
                    values.add(f"{each['name']}.{own['name']}")
                elif roles:
                    shaped[f"{each['name']}.{own['name']}"] = roles
        found = reach(project)
        assert names(found["columns"]) == values | {tagged}
        assert {each["column"]: each["roles"] for each in found["shaped"]} == shaped
        project.write({f"seeds/raw/{seed}.yml": None})


def test_what_lineage_cannot_see_into_is_assumed_to_carry_the_tag(project):
    hook = "materialized: table\npost_sql: ['update {{ this }} set note = (select max(address) from staging.people)']"
    project.configure("sources: {raw.copied: {}}")
    project.write(
        PEOPLE
        | {
            "models/marts/scored.py": PYTHON,
            "models/marts/picked.sql": "select n, hash, other from marts.scored",
            "models/marts/raw_text.sql": model(
                "select 1 from staging.people", "parse: false\ndepends_on: [staging.people]"
            ),
            "models/marts/hooked.sql": model("select '' as note", hook),
            "models/jobs/copy.sql": model(
                "insert into raw.copied select address from staging.people", "materialized: script"
            ),
            "models/marts/copied.sql": "select anything from raw.copied",
        }
    )
    assumed = names(each for each in reach(project)["columns"] if each["assumed"] and each["model"].startswith("marts"))
    expected = "scored.* picked.other raw_text.* hooked.note copied.anything"
    assert assumed == {f"marts.{name}" for name in expected.split()}


def test_a_tag_on_a_source_holds_in_any_letter_case(project):
    project.sql('create schema crm; create table crm."People" ("EMail" text, id int)')
    project.configure("sources: {CRM.people: {columns: {email: {tags: [PII]}}}}")
    project.write({"models/marts/a.sql": "select * from crm.people"})
    assert names(reach(project)["columns"]) == {"crm.people.email", "marts.a.email"}


def test_a_tag_on_a_column_that_is_not_there_is_an_error(project):
    project.sql("create schema crm; create table crm.people (email text)")
    project.configure("sources:\n  crm.people:\n    columns:\n      emial: {tags: [pii]}")
    project.write({"models/a.sql": model("select 1 as phone", "columns: {fone: {tags: [pii]}}")})
    message = project.fails("compile")
    for part in ("headwater.yml:5:7", "did you mean `email`?", "models/a.sql:2:11", "did you mean `phone`?"):
        assert part in message


def test_a_forbidden_tag_stops_compile_plan_and_run_with_its_path(project):
    project.configure("rules: {no_tags: {pii: [marts.*]}}")
    project.write(PEOPLE | {"models/marts/a.sql": "select\n  id,\n  md5(address) as who\nfrom staging.people"})
    for command in (["compile"], ["plan", "--yes"], ["run"]):
        message = project.fails(*command)
        assert "raw.people.Email -> staging.people.address -> marts.a.who" in message
        assert "models/marts/a.sql:3:3" in message
    assert project.objects() == []
    assert "marts.a.who" in names(reach(project, status=1)["columns"])
    project.edit("models/marts/a.sql", "select", "/*---\ncolumns: {who: {removes_tags: [pii]}}\n---*/ select")
    assert project.run()["ok"]


def test_a_rule_that_guards_nothing_does_not_pass_in_silence(project):
    project.write(PEOPLE).configure("rules:\n  no_tags:\n    pii: [stagin.*]")
    message = project.fails("compile")
    assert "headwater.yml:4" in message
    assert "did you mean `staging.*`?" in message
    project.configure("rules: {no_tags: {pi: [staging.*]}}")
    assert "did you mean `pii`?" in project.cli("compile").stderr
    assert "did you mean `pii`?" in project.fails("tags", "pi")


def test_a_model_that_is_an_unpivot_into_named_columns_builds_and_carries_the_tag(project):
    project.write(
        PEOPLE | {"models/marts/long.sql": "unpivot staging.people on address, city into name k value v"}
    ).run()
    assert set(project.rows("marts.long")) == {(1, "address", "a@example.com"), (1, "city", "Ghent")}
    assert names(reach(project)["columns"]) == {"raw.people.email", "staging.people.address", "marts.long.v"}
