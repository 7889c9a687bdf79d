"""A random project that can be edited at random, and what plain SQL makes of it."""

import copy
from dataclasses import dataclass, field

import duckdb

SOURCES = ("raw.stamped", "raw.plain")
FILTERS = (
    "",
    "",
    "where coalesce(a.{0}, 0) % 3 <> 0",
    "where a.id <= {{{{ ceiling }}}}",
    "where a.id in (select id from {1})",
)


@dataclass
class Model:
    parent: str
    columns: list
    """Pairs of a name and an expression. Every table also has `id`."""
    star: bool = False
    join: tuple | None = None
    where: str = ""
    settings: dict = field(default_factory=dict)
    cte: str = "inner_rows"

    def sql(self):
        items = ["a.*" if self.star else "a.id", *(f"{expression} as {name}" for name, expression in self.columns)]
        join = f"{self.join[0]} join {self.join[1]} b on a.id = b.id" if self.join else ""
        return f"with {self.cte} as (select {', '.join(items)} from {self.parent} a {join} {self.where})\nselect * from {self.cte}"


class RandomProject:
    def __init__(self, rng):
        self.rng = rng
        self.rows = {name: [self.row(id_) for id_ in range(1, 5)] for name in ("raw.seed", *SOURCES)}
        self.models, self.ceiling, self.factor = {}, 3, 2
        self.earlier, self.names = [], 0
        while len(self.models) < 7:
            self.attempt(self.add_model)

    def row(self, id_):
        return (id_, self.rng.randrange(9), self.rng.randrange(9))

    def fresh_name(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}"

    def files(self):
        files = {
            f"models/m/{name[2:]}.sql": f"/*---\n{model.settings}\n---*/\n".replace("'", "") + model.sql()
            for name, model in self.models.items()
        }
        files["seeds/raw/seed.csv"] = "id,x,y\n" + "".join(f"{id_},{x},{y}\n" for id_, x, y in self.rows["raw.seed"])
        files["macros/m.sql"] = f"{{% macro scaled(value) %}}({{{{ value }}}} * {self.factor}){{% endmacro %}}"
        return files

    def from_scratch(self):
        """Each published model's columns and rows, by plain SQL on an empty DuckDB."""
        with duckdb.connect(config={"threads": 1}) as connection:
            connection.execute("create schema raw; create schema m")
            for name, rows in self.rows.items():
                connection.execute(f"create table {name} as from (values {str(rows)[1:-1]}) t(id, x, y)")
            self.columns = dict.fromkeys(self.rows, ("x", "y"))
            tables = {}
            for name, model in self.models.items():
                sql = (
                    model.sql()
                    .replace("{{ ceiling }}", str(self.ceiling))
                    .replace("{{ scaled('", "(")
                    .replace("') }}", f" * {self.factor})")
                )
                found = connection.execute(f"create table {name} as {sql}; select * from {name} order by id")
                names = [column[0] for column in found.description]
                if any("_" in each for each in names):
                    raise duckdb.Error("DuckDB renamed a column that came twice")
                self.columns[name] = tuple(each for each in names if each != "id")
                if model.settings["materialized"] != "ephemeral":
                    tables[name] = (names, found.fetchall())
            return tables

    def attempt(self, edit):
        """Make an edit, unless it leaves the project invalid."""
        before = copy.deepcopy((self.models, self.ceiling, self.factor))
        if not self.models:
            self.from_scratch()
        try:
            edit()
            self.from_scratch()
            self.earlier.append(before)
        except (duckdb.Error, IndexError, ValueError):
            self.models, self.ceiling, self.factor = before
            self.from_scratch()

    def edit(self):
        edits = [getattr(self, name) for name in dir(self) if name.startswith(("add_", "change_", "drop_", "undo"))]
        edit = self.rng.choice([*edits, self.change_expression, self.change_expression, self.add_column])
        self.attempt(edit)
        return edit.__name__

    def some_model(self):
        name = self.rng.choice(list(self.models))
        return self.models[name], self.tables_before(name)

    def tables_before(self, name):
        names = [*self.rows, *self.models]
        return names[: names.index(name)] if name in names else names

    def expression(self, model, tables):
        sides = [("a", model.parent), *([("b", model.join[1])] if model.join else [])]
        first, second = (
            self.rng.choice([f"{alias}.{c}" for alias, table in sides for c in self.columns[table]]) for _ in "12"
        )
        other = self.rng.choice(tables)
        return self.rng.choice(
            [
                first,
                f"{first} + {second} + {self.rng.randrange(3)}",
                f"{{{{ scaled('{first}') }}}}",
                f"max({first}) over (partition by {second} % 2)",
                f"(select max({self.rng.choice(self.columns[other])}) from {other} o where o.id <= a.id)",
                f"(select count(*) from {other})",
            ]
        )

    def add_model(self):
        tables = self.tables_before(None)
        model = Model(self.rng.choice(tables[-5:]), [], star=self.rng.random() < 0.3)
        model.join = self.rng.choice([None, ("left", self.rng.choice(tables))])
        model.columns = [(self.fresh_name("c"), self.expression(model, tables)) for _ in range(2)]
        model.settings = {"materialized": self.rng.choice(["view", "table", "table"])}
        self.models[self.fresh_name("m.t")] = model

    def add_column(self):
        model, tables = self.some_model()
        model.columns.insert(
            self.rng.randint(0, len(model.columns)), (self.fresh_name("c"), self.expression(model, tables))
        )

    def change_expression(self):
        model, tables = self.some_model()
        place = self.rng.randrange(len(model.columns))
        model.columns[place] = (model.columns[place][0], self.expression(model, tables))

    def change_filter(self):
        model, tables = self.some_model()
        model.where = self.rng.choice(FILTERS).format(
            self.rng.choice(self.columns[model.parent]), self.rng.choice(tables)
        )

    def change_join(self):
        model, tables = self.some_model()
        model.join = (self.rng.choice(["left", "inner"]), model.join[1] if model.join else self.rng.choice(tables))

    def change_column_names(self):
        """Rename one column, or swap the names of two."""
        columns = self.some_model()[0].columns
        (first, one), (second, other) = columns[0], columns[-1]
        columns[0], columns[-1] = (
            ((second, one), (first, other)) if self.rng.random() < 0.5 else (columns[0], (self.fresh_name("c"), other))
        )

    def change_column_order(self):
        self.rng.shuffle(self.some_model()[0].columns)

    def change_materialized(self):
        self.some_model()[0].settings["materialized"] = self.rng.choice(["view", "table", "table", "ephemeral"])

    def change_versioned(self):
        self.some_model()[0].settings["versioned"] = self.rng.choice(["true", "true", "false"])

    def change_nothing_that_counts(self):
        model = self.some_model()[0]
        model.cte, model.settings["description"] = self.fresh_name("cte"), self.fresh_name("text")

    def change_seed(self):
        self.rows["raw.seed"] = [self.row(id_) for id_ in range(1, self.rng.randint(3, 6))]

    def change_variable(self):
        self.ceiling = self.rng.randint(1, 6)

    def change_macro(self):
        self.factor = self.rng.randint(2, 4)

    def drop_column(self):
        columns = self.some_model()[0].columns
        if len(columns) > 1:
            columns.pop(self.rng.randrange(len(columns)))

    def drop_model(self):
        if len(self.models) > 3:
            del self.models[self.rng.choice(list(self.models)[-3:])]

    def undo(self):
        if len(self.earlier) > 7:
            self.models, self.ceiling, self.factor = copy.deepcopy(self.earlier[-1])
