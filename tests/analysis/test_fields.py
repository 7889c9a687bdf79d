"""Fields of structs and JSON across models: lineage, impact, rebuilds and tags."""

import pytest

from tests.workbench import built_tables, model, table

PEOPLE = {
    "seeds/raw/people.csv": "id,email,city\n1,Ann@example.com,Ghent\n",
    "models/m/packed.sql": table("select id, {'email': email, 'home': {'city': city, 'n': id}} as p from raw.people"),
    "models/m/copied.sql": "select * from m.packed",
    "models/m/cities.sql": table("select p.home.city as city from m.copied"),
    "models/m/emails.sql": table("select p.email as email from m.copied"),
    "models/m/local.sql": table("select id from m.copied where p.home.city = 'Ghent'"),
    "models/m/whole.sql": table("select to_json(p) as j from m.copied"),
}
PERSON = "struct(name text, contact struct(email text, phone text), pets struct(name text, chip text)[])"


def tagged(project):
    return {each["column"] for each in project.json("tags", "pii")["tags"][0]["columns"]}


def declare_people(project, columns):
    project.configure(f"sources:\n  raw.people:\n    columns: {columns}")


def test_lineage_and_impact_follow_one_field_through_models(project):
    project.write(PEOPLE)
    answer = project.json("lineage", "m.cities.city")
    assert answer["models"][0]["columns"][0]["origins"] == ["raw.people.city"]
    assert "raw.people.email" not in {edge["from"] for edge in answer["edges"]}
    reached = project.json("impact", "raw.people.email")["models"]
    assert set(reached) == {"m.packed", "m.copied", "m.emails", "m.whole"}


@pytest.mark.parametrize(
    ("old", "new", "readers"),
    [
        ("'email': email", "'email': lower(email)", {"m.emails"}),
        ("'city': city", "'city': upper(city)", {"m.cities", "m.local"}),
        ("'n': id}", "'n': id, 'zip': cast('9000' as int)}", set()),
    ],
)
def test_a_change_of_one_field_rebuilds_only_its_readers(project, old, new, readers):
    project.write(PEOPLE)
    project.run()
    project.edit("models/m/packed.sql", old, new)
    assert set(built_tables(project.run())) == {"m.packed", "m.whole", *readers}
    assert project.rows("m.cities") == project.sql("select p.home.city from m.packed")
    assert project.rows("m.emails") == project.sql("select p.email from m.packed")


def test_a_column_tag_stays_in_its_own_field(project):
    project.write({**PEOPLE, "seeds/raw/people.yml": "columns: {email: {tags: [pii]}}"})
    assert tagged(project) == {"raw.people.email", "m.packed.p", "m.copied.p", "m.emails.email", "m.whole.j"}
    assert project.json("tags", "pii")["tags"][0]["shaped"] == []


def test_a_tag_on_a_path_reaches_what_overlaps_it_and_no_sibling(project):
    declare_people(project, f"{{k: {{}}, person: {{type: '{PERSON}'}}, j: {{type: json}}, "
                   "person.contact.email: {tags: [pii]}, person.pets.chip: {tags: [pii]}, j.user: {tags: [pii]}}")  # fmt: skip
    holds = {
        "whole": "person",
        "prefix": "person.contact",
        "itself": "lower(person.contact.EMAIL)",
        "in_list": "person.pets[1].chip",
        "below": "j ->> '$.user.name'",
        "dynamic": "j ->> k",
        "opaque": "to_json(list_reverse([person])[1]) ->> 'name'",
    }
    free = {"sibling": "person.contact.phone", "pet": "person.pets[1].name", "other_key": "j -> 'order' ->> 'user'"}
    items = ", ".join(f"{expression} as {name}" for name, expression in (holds | free).items())
    later = "select prefix.phone as phone, prefix.email as email, whole.name as name from m.a"
    project.write({"models/m/a.sql": f"select {items} from raw.people", "models/m/b.sql": later})
    assert tagged(project) == {"raw.people.person", "raw.people.j", "m.b.email", *(f"m.a.{name}" for name in holds)}
    columns = project.json("lineage", "m.b")["models"][0]["columns"]
    assert [column["fields"] for column in columns] == [
        [f"raw.people.person.{path}"] for path in ("contact.phone", "contact.email", "name")
    ]


def test_a_path_is_tagged_in_a_source_whose_columns_are_not_known(project):
    declare_people(project, "{person.email: {tags: [pii]}}")
    project.write({"models/m/a.sql": "select id, person.email as e, person.city as c from raw.people"})
    assert {name for name in tagged(project) if name.startswith("m.")} == {"m.a.e"}


def test_a_model_tags_a_field_of_its_own_and_whatever_holds_the_same_data(project):
    sql = "select {'a': email, 'b': lower(email), 'city': city} as p, upper(email) as e, city from raw.people"
    project.write({"seeds/raw/people.csv": PEOPLE["seeds/raw/people.csv"]})
    project.write({"models/m/a.sql": model(sql, "columns: {p.a: {tags: [pii]}}")})
    project.write({"models/m/b.sql": "select p.a as a, p.b as b, p.city as city from m.a"})
    assert tagged(project) == {"m.a.p", "m.a.e", "m.b.a", "m.b.b"}


def test_a_declared_type_makes_a_struct_one_whole(project):
    packed = model("select row(email, city) as p from raw.people", "columns: {p: {type: 'struct(f2 text, f1 text)'}}")
    project.write({"seeds/raw/people.csv": PEOPLE["seeds/raw/people.csv"], "models/m/a.sql": packed})
    project.write({"seeds/raw/people.yml": "columns: {email: {tags: [pii]}}", "models/m/b.sql": "select p.f2 from m.a"})
    assert "m.b.f2" in tagged(project)


def test_a_column_with_a_dot_in_its_name_is_no_path(project):
    project.write({"seeds/raw/t.csv": "a,a.b\n1,2\n", "seeds/raw/t.yml": "columns: {a.b: {tags: [pii]}}"})
    project.write({"models/m/a.sql": 'select a, "a.b" as b from raw.t'})
    assert tagged(project) == {"raw.t.a.b", "m.a.b"}


@pytest.mark.parametrize("where", ["source", "model"])
def test_a_tag_on_a_field_that_is_not_there_is_an_error(project, where):
    if where == "source":
        declare_people(project, f"{{person: {{type: '{PERSON}'}}, person.contact.emial: {{tags: [pii]}}}}")
        project.write({"models/m/a.sql": "select person from raw.people"})
    else:
        project.write({"models/m/a.sql": model("select {'email': 'x'} as p", "columns: {p.emial: {tags: [pii]}}")})
    output = project.fails("compile")
    assert "has no field `emial`" in output
    assert "`email`" in output


def test_a_failed_check_hides_a_column_that_holds_a_tagged_field(project):
    settings = "materialized: table\ncolumns: {p.email: {tags: [pii]}, p: {checks: [unique]}}"
    project.write({"models/m/a.sql": model("select {'email': 'ann@' || 'example.com'} as p from range(2)", settings)})
    output = project.fails("run")
    assert "unique" in output
    assert "ann@example.com" not in output


def test_a_path_is_tagged_in_a_seed_and_in_a_source_of_files(project):
    row = '{"id": 1, "person": {"email": "a@example.com", "city": "Ghent"}}\n'
    tags = "{person.email: {tags: [pii]}}"
    project.configure(f"sources:\n  landed.people: {{path: people.jsonl, columns: {tags}}}")
    project.write({"people.jsonl": row, "seeds/raw/people.jsonl": row, "seeds/raw/people.yml": f"columns: {tags}"})
    reads = {"e": ("a", "email"), "c": ("a", "city"), "f": ("b", "email"), "d": ("b", "city")}
    items = ", ".join(f"{table}.person::json ->> '{key}' as {name}" for name, (table, key) in reads.items())
    project.write({"models/m/a.sql": f"select {items} from raw.people a, landed.people b"}).run()
    assert tagged(project) == {"raw.people.person", "landed.people.person", "m.a.e", "m.a.f"}


def test_a_key_that_a_template_made_from_a_secret_is_neither_shown_nor_stored(project, monkeypatch):
    monkeypatch.setenv("API_SECRET", "Qx7Zk9Wv3Jm5")
    key = "{{ env_var('API_SECRET') }}"
    sql = f"select email::json -> 'open' ->> '{key}' as v, {{'{key}': id, 'n': 1}} as p from raw.people"
    project.write({"seeds/raw/people.csv": 'id,email\n1,"{""open"": 1}"\n', "models/m/a.sql": table(sql)}).run()
    assert project.json("lineage", "m.a.v")["models"][0]["columns"][0]["fields"] == ["raw.people.email.open"]
    stored = repr(project.rows("headwater.versions")).encode() + (project.root / ".headwater/compiled").read_bytes()
    assert b"qx7zk9" not in stored.lower()
