import random

from headwater import Project
from tests.cli.diff_counts import in_python
from tests.workbench import model, table

NAMES = ("a", "b", "x", "y")


def values(rows):
    listed = ", ".join(f"({', '.join('null' if v is None else str(v) for v in row)})" for row in [(0, 0, 0, 0), *rows])
    return table(f"select * from (values {listed}) as t (a, b, x, y) where a is distinct from 0")


def test_counts_and_samples_agree_with_python_on_random_tables(anywhere):
    chance = random.Random(4)

    def rows(unique):
        keys = [(a, b) for a in (None, 1, 2, 3) for b in (None, 1, 2)]
        count = chance.choice([0, 5, 9, 12])
        chosen = chance.sample(keys, count) if unique else chance.choices(keys, k=count)
        return [(*key, chance.choice([None, 1, 2]), chance.choice([None, 1])) for key in chosen]

    tables = {f"t{number}": (rows(number % 2), rows(number % 2)) for number in range(8)}
    for side, environment in enumerate(("prod", "dev")):
        anywhere.write({f"models/s/{name}.sql": values(both[side]) for name, both in tables.items()})
        anywhere.run("--env", environment)
    for number, (name, (old, new)) in enumerate(tables.items()):
        for width in (2, (0, 1, 4)[number % 3]):
            answer = anywhere.json("diff", name, "--env", "dev", *(["--key", *NAMES[:width]] if width else []))
            assert answer["rows"] == in_python(old, new, NAMES, NAMES[:width])
            samples = answer["samples"]
            for kind, here, there in (("added", new, old), ("removed", old, new)):
                assert bool(samples[kind]) == bool(answer["rows"][kind])
                assert all(here.count(tuple(row.values())) > there.count(tuple(row.values())) for row in samples[kind])
            assert len(samples["changed"]) == min(5, answer["rows"]["changed"])
            for row in samples["changed"]:
                for side, found in (("old", old), ("new", new)):
                    assert any(
                        (row["key"] | row[side]).items() <= dict(zip(NAMES, r, strict=True)).items() for r in found
                    )


def test_columns_types_and_personal_data(anywhere):
    seed = {
        "seeds/raw/p.csv": "id,email\n1,one@example.org\n2,two@example.org\n",
        "seeds/raw/p.yml": "columns: {email: {tags: [pii]}}",
    }
    before = """select cast(id as int) as id, email as who, email, 1.5 as price, 7 as code, 1 as gone,
                cast('{"a": 1}' as json) as document, cast('nan' as float8) as odd from raw.p"""
    after = """select id, md5(email) as who, 'x' as email, cast(1.50 as decimal(9, 3)) as price, cast(id + 6 as text) as code,
               cast('{"a": ' || id || '}' as json) as document, 1 as fresh, cast('inf' as float8) as odd from raw.p"""
    settings = "materialized: table\nprimary_key: [id]\ncolumns: {who: {removes_tags: [pii]}}"
    anywhere.write(seed | {"models/s/m.sql": table(before)}).run()
    anywhere.write({"models/s/m.sql": model(after, settings)}).run("--env", "dev")
    objects, answer = anywhere.objects(), anywhere.json("diff", "m", "--env", "dev")
    assert {kind: [each["name"] for each in found] for kind, found in answer["columns"].items()} == {
        "added": ["fresh"],
        "removed": ["gone"],
        "retyped": ["id", "price", "code"],
    }
    assert (answer["key"], answer["same"]) == (["id"], False)
    assert answer["rows"]["changed_by_column"] == {"who": 2, "email": 2, "code": 1, "document": 1, "odd": 2}
    assert answer["samples"]["changed"][0]["new"]["odd"] == "inf"
    text = anywhere.cli("diff", "m", "--env", "dev", "--key", "id,price").stdout
    assert "'7' -> '8'" in text
    assert "example.org" not in text + str(answer) + anywhere.cli("diff", "m", "--env", "dev", "--key", "who").stdout
    assert Project(anywhere.root, env="dev").diff("raw.p").same
    assert anywhere.objects() == objects


def test_what_cannot_be_compared_gets_a_clear_error(project):
    project.write({"models/a.sql": "select 1 as id"}).run()
    project.write({"models/a.sql": "select 1 as id, 2 as extra", "models/b.sql": "select 1 as id"}).run("--env", "dev")
    assert "both sides of the diff are the environment prod" in project.fails("diff", "a")
    assert "did you mean `dev`?" in project.fails("diff", "a", "--env", "devv")
    assert "there is no environment `qa`" in project.fails("diff", "a", "--env", "dev", "--against", "qa")
    assert "main.b is not built in prod" in project.fails("diff", "b", "--env", "dev")
    assert "did you mean `id`?" in project.fails("diff", "a", "--env", "dev", "--key", "idd")
    assert "in only one of the environments" in project.fails("diff", "a", "--env", "dev", "--key", "extra")
    project.configure(
        "connections: {one: {type: duckdb}, two: {type: duckdb, path: two.duckdb}}\nenvironments: {dev: {connection: two}}"
    )
    assert "dev is on the connection `two`, and prod on `one`" in project.fails("diff", "a", "--env", "dev")
    assert project.json("diff", "a", "--env", "dev", "--connection", "one")["columns"]["added"]
