"""Random deterministic queries that build and take apart structs, lists and JSON, for DuckDB and for Postgres."""

import random

from tests.lineage.random_tables import BOX, PAIR, SHAPES, Json, Struct, type_name

JSON_PAIR = Json(x=None, y=None)
JSON_BOX = Json(p=None, q=JSON_PAIR)
TYPES = [None, None, None, PAIR, BOX, [None], [PAIR], JSON_PAIR, JSON_BOX]


def same(first, second):
    return type(first) is type(second) and first == second


class NestedQueryMaker:
    """A chain of CTEs. Its columns take the names of fields too, so that the two can be mistaken."""

    def __init__(self, seed, dialect):
        self.chance, self.dialect, self.is_postgres = random.Random(seed), dialect, dialect == "postgres"

    def pick(self, *choices):
        return self.chance.choice(choices)

    def statement(self):
        table, columns, ctes = "n", SHAPES["n"], []
        for number in range(self.pick(0, 1, 1, 2, 3)):
            sql, columns = self.query(table, columns)
            table = f"c{number}"
            ctes.append(f"{table} as ({sql})")
        sql, _ = self.query(table, columns)
        return f"with {', '.join(ctes)} {sql}" if ctes else sql

    def query(self, table, columns):
        names = self.chance.sample(["k", "s", "l", "j", "p", "q", "x", "y", "z"], self.pick(2, 3, 4))
        wanted = {name: self.pick(*TYPES) for name in names}
        kind = self.chance.random()
        if kind < 0.15:
            return " union all ".join(self.select(table, columns, wanted) for _ in range(2)), wanted
        structs = [name for name, shape in columns.items() if isinstance(shape, Struct)]
        if kind < 0.25 and structs:
            name = self.pick(*structs)
            spread = f"({name}).*" if self.is_postgres else self.pick(f"{name}.*", f"unnest({name})")
            return f"select {spread} from {table}", dict(columns[name])
        if kind < 0.35:
            visible = list(columns.items())
            key, shape = self.value(None, visible, 1), self.pick(None, PAIR)
            item = self.value(shape, visible, 1)
            order = f"({item})::text"
            return f"select {key} as k, array_agg({item} order by {order}) as l from {table} group by 1", {
                "k": None,
                "l": [shape],
            }
        return self.select(table, columns, wanted), wanted

    def select(self, table, columns, wanted):
        visible = [(self.pick(name, f"w.{name}"), shape) for name, shape in columns.items()]
        source = f"{table} w"
        if self.chance.random() < 0.3:
            shape = self.pick(None, PAIR)
            elements = self.value([shape], visible, 1)
            if self.is_postgres and shape:
                source += f", unnest({elements}) e"
                visible += [("e", shape), *((self.pick(name, f"e.{name}"), None) for name in shape)]
            else:
                source += f", unnest({elements}) e(item)"
                visible.append((self.pick("item", "e.item"), shape))
        elif self.chance.random() < 0.15:
            source += f" left join u on u.c = {self.value(None, visible, 1)}"
            visible.append(("u.d", None))
        items = ", ".join(f"{self.value(shape, visible, 2)} as {name}" for name, shape in wanted.items())
        where = f" where {self.value(None, visible, 1)} > 0" if self.chance.random() < 0.2 else ""
        return f"select {items} from {source}{where}"

    def value(self, shape, visible, depth):
        """Return an expression of that type."""
        found = [sql for name, own in visible for sql, inner in self.parts(name, own) if same(inner, shape)]
        kind = self.chance.random()
        if found and (kind < 0.45 or depth <= 0):
            return self.pick(*found)
        if depth <= 0:
            return "1" if shape is None else self.built(shape, visible, 0)
        if kind < 0.65:
            holder = self.pick(
                *(each for each in TYPES if any(same(inner, shape) for _, inner in self.parts("", each)))
            )
            whole = self.value(holder, visible, depth - 1)
            return self.pick(*(sql for sql, inner in self.parts(f"({whole})", holder) if same(inner, shape)))
        first, second = (self.value(shape, visible, depth - 1) for _ in range(2))
        if kind < 0.75:
            test = self.value(None, visible, 0)
            return self.pick(f"coalesce({first}, {second})", f"case when {test} > 1 then {first} else {second} end")
        return self.number(visible, depth - 1) if shape is None else self.built(shape, visible, depth - 1)

    def parts(self, sql, shape):
        """Yield a value and each value inside it, with their types."""
        yield sql, shape
        if isinstance(shape, list):
            yield from self.parts(f"({sql})[{self.pick(1, 1, 2)}]", shape[0])
        elif isinstance(shape, Struct):
            for name, inner in shape.items():
                forms = [f"({sql}).{name}"]
                if not self.is_postgres:
                    forms += [f"{sql}.{name}", f"{sql}['{name}']", f"struct_extract({sql}, '{name.upper()}')"]
                yield from self.parts(self.pick(*forms), inner)
        elif isinstance(shape, Json):
            for name, inner in shape.items():
                if self.is_postgres:
                    forms = [f"({sql} -> '{name}')", f"({sql} #> '{{{name}}}')", f"jsonb_extract_path({sql}, '{name}')"]
                    forms += [f"({sql})['{name}']", f"jsonb_path_query_first({sql}, '$.{name}')"]
                else:
                    forms = [f"({sql} -> '{name}')", f"json_extract({sql}, '$.{name}')", f"({sql}).{name}"]
                    forms += [f"json_extract({sql}, '/{name}')"]
                form = self.pick(*forms)
                yield from self.parts(form if inner else f"nullif({form}::text, 'null')::bigint", inner)

    def number(self, visible, depth):
        def of(shape):
            return self.value(shape, visible, depth)

        key = f"case when {of(None)} > 1 then 'x' else 'y' end"
        makers = [
            lambda: f"{of(None)} + {of(None)}",
            lambda: f"({of(JSON_PAIR)} ->> {key})::bigint",
            lambda: f"({of([None])})[1 + {of(None)} % 2]",
            lambda: f"({of(PAIR)} = {of(PAIR)})::int",
            lambda: f"({of(PAIR)} is null)::int",
            lambda: f"length(({of(self.pick(*TYPES))})::text)",
            lambda: f"(select max(z) from unnest({of([None])}) g(z))",
        ]
        if self.is_postgres:
            makers += [
                lambda: f"(select max(y) from unnest({of([PAIR])}))",
                lambda: f"(row({of(None)}, {of(None)})).f2",
                lambda: f"(select x from jsonb_to_record({of(JSON_PAIR)}) as r(x bigint))",
                lambda: f"({of(JSON_BOX)} #>> '{{q,y}}')::bigint",
            ]
        else:
            makers += [
                lambda: f"list_sum(list_transform({of([PAIR])}, lambda s: s.y + {of(None)}))",
                lambda: f"list_max([s.x for s in {of([PAIR])} if s.y > 0])",
                lambda: f"list_sort({of([PAIR])})[1].y",
                lambda: f"row({of(None)}, {of(None)})[2]",
                lambda: f"(({of(PAIR)})::struct(y bigint, z bigint)).y",
                lambda: f"({of(JSON_BOX)} ->> '$.q.y')::bigint",
                lambda: f"len(json_extract({of(JSON_BOX)}, '$..x')::text)",
            ]
        return f"({self.pick(*makers)()})"

    def built(self, shape, visible, depth):
        def of(inner):
            return self.value(inner, visible, depth)

        if isinstance(shape, list):
            first, second = of(shape[0]), of(shape[0])
            return self.pick(f"array[{first}, {second}]", f"array_append(array[{first}], {second})")
        fields = {name: of(inner) for name, inner in shape.items()}
        listed = ", ".join(f"'{name}', {value}" for name, value in fields.items())
        name, inner = self.pick(*shape.items())
        if isinstance(shape, Json):
            build, convert = ("jsonb_build_object", "to_jsonb") if self.is_postgres else ("json_object", "to_json")
            forms = [f"{build}({listed})"] * 2
            if depth:
                patch = f"{build}('{name}', {fields[name]})"
                forms += [f"{convert}({of(PAIR if shape == PAIR else BOX)})"]
                forms += [
                    f"({of(shape)} || {patch})" if self.is_postgres else f"json_merge_patch({of(shape)}, {patch})"
                ]
            return self.pick(*forms)
        forms = [f"row({', '.join(fields.values())})::{type_name(shape, self.dialect)}"]
        if not self.is_postgres:
            forms += ["{" + ", ".join(f"'{name}': {value}" for name, value in fields.items()) + "}"] * 2
            forms += [f"struct_pack({', '.join(f'{name} := {value}' for name, value in fields.items())})"]
            forms += [f"struct_update({of(shape)}, {name} := {of(inner)})"] if depth else []
        return f"({self.pick(*forms)})"
