"""A random project of functions and their callers gives what the bare engine builds from the same SQL."""

import json
import random
import re
from collections import Counter, defaultdict
from contextlib import ExitStack, suppress

import duckdb
import psycopg
import pytest

from tests.seeds import seeds
from tests.workbench import model

pytestmark = pytest.mark.slow

# Every table, and every function that gives one, has the columns `id`, `k` and `v`, so that any can read any other.
SOURCES = """
create schema raw; create table raw.a (id bigint, k bigint, v bigint); create table raw.b (id bigint, k bigint, v bigint);
insert into raw.a values (1, 1, 5), (2, 1, 7), (3, 2, null), (4, 3, 2), (5, null, 4), (6, 4, 1);
insert into raw.b values (1, 2, 3), (2, 2, 1), (3, 1, 6), (4, null, 2), (5, 5, 8)
"""
TAGS = "sources: {raw.a: {columns: {v: {tags: [pii]}}}}"
# No other way leads to a number this large, so a column that holds one has it from the tagged column.
MARK = 10**12
PARAMETERS = ["p", "q", "p", "q", "id", "k", "v", "x", "a", "value"]

# `{p}` and `{q}` are parameters, `{t}` is a table, `{c}` a number, `f[...]` a call and `g[...]` one that gives rows.
SCALARS = [
    "{p} + {c}",
    "{p} * {q} - {c}",
    "coalesce({q}, {c})",
    "case when {p} > {c} then {q} else {p} end",
    "f[{p}] + {c}",
    "f[{q}] - f[f[{p}]]",
    "(select max(x.v) + {c} from {t} x where x.k = {p})",
    "(select min(v) from {t} where id >= {p}) + {q}",
    "(select count(*) from {t} x where x.id > {c})",
    "(select max(f[x.v]) from {t} x where x.id <= {p})",
    "(select max(x.v) from g[{p}] x)",
    "case when {p} in (select k from {t}) then {c} else {q} end",
    "(with w as (select x.v + {p} as n from {t} x) select max(n) from w)",
    "(select {p} + {c})",
    "(select x.v from {t} x where x.id >= {p} order by x.id, x.v limit 1)",
    "duckdb: list_max(list_transform([{p}, {c}], lambda x: x + {q}))",
    "duckdb: ({{'p': {p}, 'k': {q}}}).p + {c}",
    "postgres: $1 + $2 + {c}",
]
ROWS = [
    "select x.id, x.k, x.v + {q} as v from {t} x where x.id >= {p}",
    "select id, k, v from {t} where k <> {p} or id = {c}",
    "select x.* from {t} x where x.k <= {q} + {c}",
    "select x.id, {p} as k, f[x.v] as v from {t} x",
    "select x.id, x.k, x.v * {c} as v from g[{q}] x",
    "select {p} as id, {q} as k, {c} as v",
    "select min(x.id) as id, x.k, max(x.v) + {p} as v from {t} x group by x.k",
    "select x.id, x.k, y.v from {t} x join {u} y on y.id = x.k + {q}",
    "select x.id, x.k, x.v from {t} x where x.id = {p} union all select {c}, {q}, f[{p}]",
]
CALLERS = [
    "select id, k, f[v] as v from {t}",
    "select x.id, f[x.k] as k, x.v + {c} as v from {t} x",
    "select id, k, f[f[v]] + f[id] as v from {t}",
    "select id, k, v from {t} where f[k] > {c}",
    "select id, k, v + {c} as v from {t}",
    "select id, k, k as v from {t}",
    "select x.id, x.k, y.v from {t} x join {u} y on f[x.k] % 3 = y.k % 3 and x.id = y.id",
    "select x.id, y.k, y.v from {t} x left join {u} y on x.id = y.id and f[y.k] > {c}",
    "select min(id) as id, f[k] as k, max(v) as v from {t} group by 2",
    "select min(id) as id, k, max(f[v]) as v from {t} group by k having max(f[id]) > {c}",
    "select min(id) as id, k, f[max(v)] as v from {t} group by k",
    "select id, k, max(v) over (partition by f[k]) as v from {t}",
    "select id, rank() over (order by f[id]) as k, max(f[v]) over (partition by k) as v from {t}",
    "select id, k, f[count(*)] as v from {t} group by id, k",
    "select id, f[rank() over (order by id)] as k, v from {t}",
    "select id, k, (select f[v] from {u} y where y.id = 1 and y.k = 2 limit 1) as v from {t}",
    "select x.id, x.k, f[x.v] as v from {t} x where f[x.id] > {c}",
    "select * from {t} order by f[k], id, k, v limit 3",
    "select distinct k as id, k, f[k] as v from {t}",
    "with w as (select id, k, f[v] as n from {t}) select id, k, n as v from w",
    "select id, k, (select max(f[y.v]) from {u} y where y.k = x.k) as v from {t} x",
    "select id, k, v from {t} union all select id, f[k], f[v] from {u}",
    "select * from g[{c}]",
    "select id, k, v from g[f[{c}]] z where id > 1",
    "select x.id, z.k, z.v from {t} x, lateral g[x.k] z where z.id <= x.id",
    "select x.id, z.k, z.v from {t} x cross join g[x.v] z where x.id < 3",
    "select x.id, x.k, z.v from {t} x left join g[{c}] z using (id)",
    "select * from {t} x where x.k in (select z.k from g[{c}] z)",
    "select z.a as id, z.c as k, z.b as v from g[{c}] as z(a, b, c)",
    "select id, k, v from g[(select max(y.k) from {t} y)] z",
    "duckdb: select id, k, list_max(list_transform([v, k], lambda x: f[x])) as v from {t}",
    "duckdb: select id, f[v] as n, k, n + {c} as v from {t}",
    "duckdb: select * replace (f[v] as v) from {t} qualify rank() over (order by f[k]) < 4",
    "duckdb: select min(id) as id, f[k] as k, max(v) as v from {t} group by all",
    "postgres: select x.id, x.k, n as v from {t} x, f[x.v] as n",
    "postgres: select x.id, x.k, (g[x.k]).v as v from {t} x",
]
KINDS = ["table\nrefresh: partial", "table\nrefresh: partial", "table", "table\nversioned: false", "view", "view"]
REFUSED = (duckdb.Error, psycopg.Error)


class Drawn:
    """A project's files, drawn so that the bare engine takes them. `~` stands before a name that a file leaves bare."""

    def __init__(self, chance, engine, bare):
        self.chance, self.engine, self.bare = chance, engine, bare
        kinds = ["f", *chance.sample("fggttt", 6), "t", "t"]
        self.names = [f"{'m' if kind == 't' else 'util'}.{kind}{number}" for number, kind in enumerate(kinds)]
        self.parameters = {name: chance.sample(sorted({*chance.sample(PARAMETERS, 3)}), 2) for name in self.names}
        self.kinds = {name: chance.choice(KINDS) for name in self.names}
        self.sql = {}
        for name in self.names:
            self.redraw(name)

    def redraw(self, name, *, only_numbers=False):
        before = dict(self.sql)
        for _ in range(200):
            with suppress(IndexError, *REFUSED):
                if only_numbers:
                    self.sql[name] = re.sub(r"(?<=\()\d(?=::bigint)", lambda _: self._digit(), before[name])
                else:
                    self.sql[name] = self._statement(name)
                return self.answer()
        raise AssertionError(f"the engine takes nothing for {name}")

    def _digit(self):
        return str(self.chance.randint(1, 4))

    def _earlier(self, name, kind):
        return [each for each in self.names[: self.names.index(name)] if f".{kind}" in each]

    def _statement(self, name):
        chance, kind, (p, q) = self.chance, name.partition(".")[2][0], self.parameters[name]
        shape = chance.choice({"f": SCALARS, "g": ROWS, "t": CALLERS}[kind]).removeprefix(f"{self.engine}: ")
        t, u = chance.choices(["raw.a", "raw.b", *self._earlier(name, "t") * 2], k=2)
        body = shape.format(p=p, q=q, t=t, u=u, c=f"({self._digit()}::bigint)")
        while found := re.search(r"\b([fg])\[([^][]*)\]", body):
            body = body.replace(found[0], self._call(chance.choice(self._earlier(name, found[1])), found[2]), 1)
        if kind == "t":
            return body
        if "x" not in (p, q) and chance.random() < 0.7:
            body = re.sub(r"\bx\b", f"x{name[-1]}", body)
        default = self._digit()
        if self.engine == "duckdb":
            return f"create macro {name}({p}, {q} := {default}) as {'table ' * (kind == 'g')}{body}"
        result = "table (id bigint, k bigint, v bigint)" if kind == "g" else "bigint"
        query = body if kind == "g" else f"select {body}"
        text = chance.choice([f"as $$ {query} $$", f"stable as $$ {query}; $$", f"begin atomic {query}; end"])
        text = f"return {body}" if kind == "f" and chance.random() < 0.25 else text
        return f"create function {name}({p} bigint, {q} bigint default {default}) returns {result} language sql {text}"

    def _call(self, name, value):
        (p, q), sign = self.parameters[name], ":=" if self.engine == "duckdb" else "=>"
        forms = [value, value, f"{value}, 2", f"{value}, {q} {sign} 3", f"{q} {sign} {value}, {p} {sign} 1"]
        return f"{self.chance.choice(['~', ''])}{name}({self.chance.choice(forms)})"

    def files(self):
        texts = {name: sql.replace("~util.", "") for name, sql in self.sql.items()}
        return {
            f"models/{name.replace('.', '/')}.sql": model(text, f"materialized: {self.kinds[name]}")
            if name.startswith("m.")
            else text
            for name, text in texts.items()
        }

    def answer(self, first="select 1"):
        """Return what the bare engine gives for everything, built from nothing after the statement `first`."""
        self.bare.execute("begin")
        try:
            self.bare.execute(f"{first}; create schema m; create schema util")
            for name, sql in self.sql.items():
                self.bare.execute(
                    f"create {self.kinds[name].split()[0]} {name} as " * name.startswith("m.") + sql.replace("~", "")
                )
            return shown(self.bare, self.sql)
        finally:
            self.bare.execute("rollback")


def shown(connection, names, suffix=""):
    """Return the rows of each table, and of a call of each function."""
    queries = {"t": "select id, k, v from {}", "f": "select {}(2)", "g": "select id, k, v from {}(2)"}
    return {
        name: Counter(connection.execute(queries[own[0]].format(f"{schema}{suffix}.{own}")).fetchall())
        for name in names
        for schema, own in [name.split(".")]
    }


def _by_column(tables):
    found = defaultdict(Counter)
    for name, rows in tables.items():
        for row in rows.elements():
            for column, value in zip(("id", "k", "v") if len(row) > 1 else ("value",), row, strict=True):
                found[f"{name}.{column}"][value] += 1
    return found


class Trial:
    """The project in a warehouse, and the steps that a user may take with it."""

    def __init__(self, project, drawn):
        self.project, self.drawn, self.chance = project, drawn, drawn.chance
        self.write()

    def published(self, suffix=""):
        with self.project.connect() as connection:
            return shown(connection, self.drawn.names, suffix)

    def command(self, *arguments):
        print(*arguments)
        return self.project.json(*arguments)

    def edit(self):
        name = self.chance.choice([*self.drawn.names, *(each for each in self.drawn.names if "util" in each)])
        self.drawn.redraw(name, only_numbers=self.chance.random() < 0.5)
        print("edit", name, self.drawn.sql[name])
        self.write()

    def write(self):
        """Write the files. A call that DuckDB would bind to the wrong column is refused, and is drawn again."""
        while self.project.write(self.drawn.files()).engine == "duckdb":
            errors = json.loads(self.project.cli("compile", "--format", "json").stdout).get("errors", ())
            if not (refused := {each["model"] for each in errors if "inside the macro" in each["message"]}):
                break
            for name in sorted(refused):
                self.drawn.redraw(name)
                print("in the place of a refused call", name, self.drawn.sql[name])

    def load(self):
        id_, k, v = (self.chance.randint(1, 7) for _ in range(3))
        table = self.chance.choice(["raw.a", "raw.b"])
        inserted = f"insert into {table} values ({id_}, {k}, {v})"
        print(sql := self.chance.choice([inserted, f"update {table} set v = {v} where id % 3 = {id_ % 3}"]))
        self.project.sql(sql)
        self.drawn.bare.execute(sql)

    def run(self):
        self.command("run")
        assert self.published() == self.drawn.answer()

    def new_rows(self):
        self.load()
        self.run()

    def edited_run(self):
        self.edit()
        self.chance.choice([self.load, self.edit, lambda: None])()
        self.run()

    def plan(self):
        self.edit()
        self.command("plan", "--yes")
        assert self.published() == self.drawn.answer()

    def dev(self):
        self.edit()
        if is_loaded := self.chance.random() < 0.5:
            self.load()
        before = self.published()
        self.command("run", "--env", "dev")
        assert self.published("__dev") == self.drawn.answer()
        assert self.published() == before
        self.command(*["run"] if is_loaded else ["plan", "--yes"])
        assert self.published() == self.published("__dev") == self.drawn.answer()

    def rollback(self):
        earlier, before = dict(self.drawn.sql), self.published()
        self.plan()
        edited = {name for name, sql in self.drawn.sql.items() if sql != earlier[name]}
        has_versions = not any(name.startswith("m.") and "versioned" in self.drawn.kinds[name] for name in edited)
        if has_versions and self.published() != before:
            self.command("rollback")
            assert self.published() == before
            self.drawn.sql = earlier
            # The edit is still in its file, and is held back. Only a held table takes no new rows.
            if all(name.startswith("util.") for name in edited):
                self.new_rows()
            self.write()

    def check_tags(self):
        plain, marked = (_by_column(self.drawn.answer(f"update raw.a set v = v * {n}")) for n in (1, MARK))
        [reach] = self.command("tags", "pii")["tags"]
        carrying, shaped = ({each["column"] for each in reach[kind]} for kind in ("columns", "shaped"))
        assert {name for name in marked if any(abs(value or 0) > MARK // 2 for value in marked[name])} <= carrying
        assert {name for name in {*plain, *marked} if plain[name] != marked[name]} <= carrying | shaped

    def check_show(self):
        """With nothing built, `show` writes each body out in the place of its call."""
        for name, rows in self.drawn.answer().items():
            if name.startswith("m."):
                said = self.project.cli("show", name, "--limit", "100000", "--format", "json")
                if not (self.project.engine == "postgres" and "be written out" in said.stderr):
                    assert said.exit_code == 0, said.stderr
                    assert Counter((row["id"], row["k"], row["v"]) for row in json.loads(said.stdout)) == rows, name


@pytest.fixture
def bare(new_project, engine):
    """A connection to a database that Headwater never sees."""
    with ExitStack() as stack:
        yield stack.enter_context(
            duckdb.connect() if engine == "duckdb" else new_project(engine).connect(prepare_threshold=None)
        )


@pytest.fixture
def trial(anywhere, bare, seed):
    bare.execute(SOURCES)
    anywhere.configure(TAGS).sql(SOURCES)
    drawn = Drawn(random.Random(seed), anywhere.engine, bare)
    print(*(f"{name} ({drawn.kinds[name]!r}): {sql}" for name, sql in drawn.sql.items()), sep="\n")
    return Trial(anywhere, drawn)


@pytest.mark.parametrize("seed", seeds(1))
def test_every_step_publishes_what_the_bare_engine_builds(trial):
    trial.run()
    for step in trial.chance.choices([trial.new_rows, trial.edited_run, trial.plan, trial.dev, trial.rollback], k=5):
        step()


@pytest.mark.parametrize("seed", seeds(2))
def test_tags_and_show_go_through_the_bodies(trial):
    trial.check_tags()
    trial.check_show()
