"""After random edits, `diff` with no model says what Python works out from the rows of both environments."""

import random
from collections import Counter
from math import isnan

import pytest

from tests.cli.diff_counts import in_python
from tests.seeds import seeds
from tests.workbench import model

pytestmark = pytest.mark.slow

SOURCE = """
create schema raw; create table raw.a (id int, k int, x float8, s text); create table raw.b (id int, k int, x float8, s text);
insert into raw.a values (1, 1, 0.1, 'a'), (2, 1, 'nan', 'A'), (3, 2, null, null), (4, null, 1.5, ''), (5, 3, 'inf', 'a ');
insert into raw.b values (1, 2, 0.5, 'b'), (2, 2, 0, 'b'), (3, 1, 'nan', 'c'), (null, 4, 2, null)
"""
LOADS = [
    "insert into {t} values (9, 1, 0.25, 'new')",
    "insert into {t} select * from {t} where id = 2",
    "insert into {t} values (null, null, null, null)",
    "update {t} set s = 'z' where id = 1",
    "update {t} set x = 'nan' where id = 1",
    "update {t} set k = 5 - k",
    "delete from {t} where id = 3",
]
APPENDS = "table\nwrite: append\non_schema_change: all"
# Every model gives `id`, `k`, `x` and `s`, so that any can read any other. The first of each list is the likeliest.
PARTS = {
    "id": ["t.id", "6 - t.id", "nullif(t.id, 2)", "t.id % 3", "cast(t.id as bigint)", "t.k"],
    "k": ["t.k", "t.k + 0", "t.id", "coalesce(t.k, 0)", "cast(t.k as bigint)", "max(t.k) over (partition by t.s)"],
    "x": ["t.x", "t.x + 0.2 - 0.2", "-t.x", "cast('nan' as float8)", "t.k", "(select max(y.x) from {u} y)", "{chance}"],
    "s": ["t.s", "upper(t.s)", "trim(t.s)", "coalesce(t.s, '')", "cast(t.k as text)"],
    "more": [
        "",
        ", t.k as extra",
        ", t.k as renamed",
        ", t.id as extra",
        ", t.k as extra, t.id as renamed",
        ", t.id as renamed, t.k as extra",
        ", cast(t.k as text) as extra",
        ", cast(t.k as float8) as extra",
        ", cast(t.k + 0.25 as decimal(9, 2)) as extra",
        ", array[t.id, t.k] as nested",
        ", array[t.k, t.id] as nested",
        ", array[t.x] as floats",
        ", array[-t.x] as floats",
        ", {record}(a => t.k) as record",
        ", {record}(a => t.id) as record",
    ],
    "distinct": ["", "distinct"],
    "rows": [
        "",
        "where t.k > 1",
        "where t.s <> 'a'",
        "where t.id in (select k from {u})",
        "left join {u} u on u.id = t.k",
        "join {u} u on u.k = t.k",
        "order by 2, 1, 3, 4, t.id, t.k, t.x limit 3",
    ],
    "kind": ["table", "view", "table", "view", "ephemeral", "table\nrefresh: partial", "table\nrefresh: full", APPENDS],
    "key": ["", "id", "k", "id, k"],
}


class Chain:
    """Models that are each a choice of `PARTS`."""

    def __init__(self, project, chance):
        self.project, self.chance, self.models = project, chance, {}
        for name in (f"m.t{number}" for number in range(5)):
            self.models[name] = {part: chance.choice([among[0], chance.choice(among)]) for part, among in PARTS.items()}
            self.models[name] |= {
                "t": self._earlier(name),
                "u": self._earlier(name),
                "more": chance.choice(PARTS["more"]),
            }

    def _earlier(self, name):
        return self.chance.choice(["raw.a", "raw.b", *[each for each in self.models if each < name] * 2])

    def edit(self):
        name = self.chance.choice(list(self.models))
        part = self.chance.choice([*PARTS, "x", "s", "more", "more", "t", "u"])
        self.models[name][part] = self.chance.choice(PARTS[part]) if part in PARTS else self._earlier(name)

    def load(self):
        print(sql := self.chance.choice(LOADS).format(t=self.chance.choice(["raw.a", "raw.b"])))
        self.project.sql(sql)

    def build(self, *command):
        for name, parts in self.models.items():
            distinct = "" if "limit" in parts["rows"] else parts["distinct"]
            items = ", ".join(f"{parts[column]} as {column}" for column in ("id", "k", "x", "s"))
            sql = f"select {distinct} {items}{parts['more']} from {{t}} t {parts['rows']}"
            # A view of random values has other rows at each look.
            chance = "random()" if parts["kind"].startswith("table") else "0.5 * t.x"
            record = ("struct_pack", "a :=") if self.project.engine == "duckdb" else ("jsonb_build_object", "'a',")
            sql = sql.format(t=parts["t"], u=parts["u"], record=record[0], chance=chance).replace("a =>", record[1])
            tested = f"\nchecks: [{{unique: {{columns: [{parts['key']}], severity: warn}}}}]" * bool(
                parts["key"] and parts["kind"] != "ephemeral"
            )
            print(name, parts["kind"], f"[{parts['key']}]", sql)
            self.project.write({f"models/m/{name[2:]}.sql": model(sql, f"materialized: {parts['kind']}{tested}")})
        print(*command)
        result = self.project.cli(*command, "--allow-destructive")
        # A table that is appended to refuses some edits, and what is published then must still compare.
        assert result.exit_code == 0 or any(parts["kind"] == APPENDS for parts in self.models.values()), result.output


def comparable(value, *, as_text=False):
    if isinstance(value, list | dict):
        return tuple(map(comparable, value.values() if isinstance(value, dict) else value))
    if isinstance(value, float) and isnan(value):
        return "nan"
    return value if value is None or not as_text else str(value)


def read(project, name):
    """Return a table's types by column, and its rows."""
    with project.connect() as connection:
        cursor = connection.execute(f"select * from {name}")
        types = {each[0]: str(each[1]) for each in cursor.description}
        return types, [dict(zip(types, row, strict=True)) for row in cursor.fetchall()]


def check(project, name, declared, said):
    (old_types, old_rows), (new_types, new_rows) = read(project, name), read(project, name.replace(".", "__dev."))
    names = [each for each in new_types if each in old_types]
    retyped = [each for each in names if old_types[each] != new_types[each]]
    texts = {n for n in retyped if {old_types[n], new_types[n]} & {"VARCHAR", "25"}}
    if any(isinstance(row[each], float) for each in texts for row in (*old_rows, *new_rows)):
        return  # Each engine has its own way to write a float.
    old, new = (
        [tuple(comparable(row[each], as_text=each in texts) for each in names) for row in rows]
        for rows in (old_rows, new_rows)
    )
    is_same = list(old_types.items()) == list(new_types.items()) and Counter(old) == Counter(new)
    assert (said is None or said["same"]) == is_same, name
    if said is None:
        return
    columns = {each: [[row[at] for row in rows] for rows in (old, new)] for at, each in enumerate(names)}
    unique = [n for n, sides in columns.items() if all(len({*side} - {None}) == len(side) for side in sides)]
    if declared:
        assert said["key"] == declared.split(", "), name
    else:
        assert said["key"] in ([["id"]] if "id" in unique else [[], *([each] for each in unique)]), name
    assert said["rows"] == in_python(old, new, names, said["key"]), name
    assert {kind: [each["name"] for each in found] for kind, found in said["columns"].items()} == {
        "added": [each for each in new_types if each not in names],
        "removed": [each for each in old_types if each not in names],
        "retyped": retyped,
    }
    counted = {each: list(map(Counter, sides)) for each, sides in columns.items() if not said["key"]}
    assert said["other_values"] == [each for each, (was, now) in counted.items() if was - now and now - was], name


@pytest.mark.parametrize("seed", seeds(1))
def test_counts_columns_and_verdicts_are_those_of_the_rows(anywhere, seed):
    chance = random.Random(seed)
    anywhere.sql(SOURCE)
    chain = Chain(anywhere, chance)
    chain.build("run")
    for _ in range(4):
        for step in chance.choices([chain.edit, chain.edit, chain.edit, chain.load], k=chance.randint(1, 3)):
            step()
        chain.build(
            *chance.choice([["run"], ["plan", "--yes"]]),
            *chance.choice([[], [], [chance.choice(list(chain.models))]]),
            "--env",
            "dev",
        )
        if chance.random() < 0.3:
            chain.load()
            if chance.random() < 0.7:
                chain.build("run")
        answer = anywhere.json("diff", "--env", "dev")
        assert not answer["skipped"]
        said = {each["model"]: each for each in answer["models"]}
        for name, parts in chain.models.items():
            if {name, name.replace(".", "__dev.")} <= {*anywhere.objects()}:
                check(anywhere, name, parts["key"], said.get(name))
