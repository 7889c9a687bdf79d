import yaml

from tests.workbench import table

JOINED = """
    with paid as (select buyer as who, total from raw.orders where status = 'paid')
    select p.email, p.city, sum(paid.total) as spent, avg(paid.total) as mean, random() as luck, current_date as today
    from raw.people p join paid on paid.who = p.email group by p.email, p.city
"""


def test_a_draft_joins_up_hides_personal_data_and_passes(anywhere):
    people = "".join(f"{n},real{n}@example.org,City {n}: 'x'\n" for n in range(500))
    orders = "".join(f"real{n}@example.org,{n}.25,{'open' if n % 40 else 'paid'}\n" for n in range(499, 420, -1))
    anywhere.write(
        {
            "seeds/raw/people.csv": f"id,email,city\n{people}",
            "seeds/raw/people.yml": "columns: {email: {tags: [pii]}}",
            "seeds/raw/orders.csv": f"buyer,total,status\n{orders}",
            "models/marts/spend.sql": table(JOINED),
        }
    ).run()
    path = anywhere.root / "tests/spend.yml"
    assert anywhere.cli("test", "--generate", "spend", "--output", str(path)).exit_code == 0
    [draft] = yaml.safe_load(path.read_text()).values()
    assert "example.org" not in path.read_text()
    assert draft["expect"]
    assert all(len(rows) <= 6 for rows in draft["given"].values())
    assert set(draft["given"]["raw.people"][0]) == {"email", "city"}
    assert anywhere.json("test", "--now", "2031-01-01")["ok"]
    assert "exists already" in anywhere.fails("test", "--generate", "spend", "--output", str(path))
    anywhere.edit("models/marts/spend.sql", "sum(", "1 + sum(")
    assert not anywhere.json("test", status=1)["ok"]


def test_values_of_every_kind_survive_a_draft(anywhere):
    anywhere.sql("create schema raw")
    anywhere.sql(
        """create table raw.odd as select 'null' as "A word", '007' as code, E'two\\nlines é' as note, '' as nothing,
        cast('nan' as float8) as nan, 1e-30::float8 as tiny, 0.1::real as small, interval '26 hours' as span,
        timestamptz '2024-01-01 10:00:00.5+02' as moment, time '10:30' as clock, array[1, null] as numbers,
        cast('{"a": [1, "x"]}' as json) as document, cast('ab' as bytea) as bytes, true as flag,
        cast('00000000-0000-0000-0000-000000000001' as uuid) as id, 12345678901234567890.123 as big"""
    )
    anywhere.write({"models/m.sql": "select * from raw.odd"})
    result = anywhere.cli("test", "--generate", "m")
    assert result.exit_code == 0, result.output
    [row] = yaml.safe_load(result.stdout)["m_from_real_rows"]["expect"]
    assert (row["A word"], row["code"], row["note"], row["nothing"]) == ("null", "007", "two\nlines é", "")
    assert anywhere.write({"tests/m.yml": result.stdout}).json("test")["ok"]


def test_a_draft_needs_built_parents(project):
    project.write({"models/a.sql": "select 1 as x", "models/b.sql": "select x from a"})
    assert "main.a is not built" in project.fails("test", "--generate", "b")


def test_a_draft_runs_the_functions_that_its_model_calls(project):
    files = {
        "seeds/raw/a.csv": "p\n10\n",
        "models/m/twice.sql": "create macro twice(x) as x * 2",
        "models/m/top.sql": "create macro top() as table select max(p) as p from raw.a",
        "models/m/b.sql": "select m.twice(p) as g from raw.a",
        "models/m/c.sql": "select p from m.top()",
    }
    project.write(files).run()
    [test] = yaml.safe_load(project.cli("test", "--generate", "m.b").stdout).values()
    assert (test["given"], test["expect"]) == ({"raw.a": [{"p": 10}]}, [{"g": 20}])
    assert "calls m.top, which reads tables" in project.fails("test", "--generate", "m.c")
