"""Random deterministic queries over three small tables of numbers, for DuckDB and for Postgres."""

import itertools
import random
import re

from tests.lineage.random_tables import TABLES

_ONLY_DUCKDB = re.compile(r"^(semi|anti) join$|^all$|^\{|^list_sum|\.abs\(\)$|^first\(|^quantile_disc")


class QueryMaker:
    """Aliases come from the same few letters as columns, so that names collide as they do in real SQL."""

    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.numbers = itertools.count()
        self.tables = dict(TABLES)

    def statement(self):
        ctes = []
        for _ in range(self.chance.choice([0, 0, 1, 2])):
            name = self.chance.choice(["t", "u", "p", "q", "r"])
            if not any(cte.startswith(name + " ") for cte in ctes):
                sql, names = self.query(1)
                ctes.append(f"{name} as ({sql})")
                self.tables[name] = names
        sql, _ = self.query(2, is_outermost=True)
        return f"with {', '.join(ctes)} {sql}" if ctes else sql

    def pick(self, *choices):
        return self.chance.choice(choices)

    def maybe(self, odds):
        return self.chance.random() < odds

    def names(self, count):
        return self.chance.sample(["k", "a", "b", "c", "d", "x", "y", "z"], count)

    def query(self, depth, width=None, outer=(), is_outermost=False):
        if depth and self.maybe(0.15):
            width = width or self.pick(1, 2, 3)
            branches = [self.select(depth - 1, width, outer) for _ in range(self.pick(2, 2, 3))]
            if self.maybe(0.2) and not outer and is_outermost:
                return " union all by name ".join(f"({sql})" for sql, _ in branches), None
            sql = f"({branches[0][0]})"
            for branch, _ in branches[1:]:
                sql += (
                    f" {self.pick('union all', 'union all', 'union', 'except', 'intersect', 'except all')} ({branch})"
                )
            return sql, branches[0][1]
        return self.select(depth, width, outer, is_outermost)

    def select(self, depth, width=None, outer=(), is_outermost=False):
        source, columns, stars = self.from_clause(depth, outer)
        visible = [*columns, *outer]
        where = f" where {self.condition(visible, depth)}" if self.maybe(0.35) else ""
        names, rest = self.names(width or self.pick(1, 2, 3, 4)), ""
        if not width and self.maybe(0.2):
            items, names = self.star(stars, visible, is_outermost)
        elif self.maybe(0.25):
            items, rest = self.grouped(names, columns)
        else:
            items = []
            for position, name in enumerate(names):
                value = self.item([*visible, *names[:position]] if self.maybe(0.3) else visible, depth)
                items.append(f"{value} as {name}")
            if is_outermost and self.maybe(0.3):
                items.append(self.plain_expression(visible))
            if self.maybe(0.1):
                rest = f" qualify {self.window([*columns, *names[:1]])} < 3"
        if self.maybe(0.12):
            rest += f" order by all limit {self.pick(2, 3)}"
        elif names and self.maybe(0.08):
            rest += f" order by {self.pick(*names)} desc, {', '.join(map(str, range(1, len(names) + 1)))} limit 3"
            items = items[: len(names)]
        return f"select {'distinct ' * self.maybe(0.1)}{', '.join(items)} from {source}{where}{rest}", names

    def star(self, stars, visible, is_outermost):
        alias, names = self.pick(*stars)
        first, kind = self.pick(*names), self.chance.randrange(6)
        if kind == 0 and len(names) > 1:
            return [f"{alias}.* exclude ({first})"], [name for name in names if name != first]
        if kind == 1:
            return [f"{alias}.* replace ({self.expression(visible, 0)} as {first})"], names
        if kind == 2 and "w" not in names:
            return [f"{alias}.* rename ({first} as w)"], ["w" if name == first else name for name in names]
        if kind == 3:
            return [f"columns({alias}.*) + {self.pick(*visible)}"], names
        return (["*"], None) if is_outermost else ([f"{alias}.*"], names)

    def grouped(self, names, columns):
        keys = [self.pick(*columns) for _ in range(self.chance.randrange(len(names)))]
        values = [*keys, *(self.aggregate(columns) for _ in names[len(keys) :])]
        listed = ", ".join(keys)
        ordinals = ", ".join(str(n + 1) for n in range(len(keys)))
        group = self.pick(listed, ordinals, "all", f"rollup ({listed})", f"{listed}, {self.pick(*columns)}")
        having = f" having {self.pick(self.aggregate(columns), names[-1])} > 1" if self.maybe(0.3) else ""
        items = [f"{value} as {name}" for value, name in zip(values, names, strict=True)]
        return items, (f" group by {group}" if keys else "") + having

    def from_clause(self, depth, outer):
        sql, alias, names = self.source(depth)
        stars, shared = [(alias, names)], set()
        for _ in range(self.pick(0, 0, 0, 1, 1, 2) if depth else self.pick(0, 0, 0, 1)):
            left = [f"{alias}.{name}" for alias, names in stars for name in names]
            if self.maybe(0.2):
                alias = f"s{next(self.numbers)}"
                if self.maybe(0.5):
                    sql, names = f"{sql} cross join unnest([{self.pick(*left)}, 1]) {alias}(x)", ["x"]
                else:
                    inner, names = self.select(0, self.pick(1, 2), left)
                    sql += f" cross join lateral ({inner}) {alias}"
                stars.append((alias, names))
                continue
            other, alias, names = self.source(depth)
            kind = self.pick("join", "join", "left join", "right join", "full join", "semi join", "anti join")
            common = [name for name in names if sum(name in have for _, have in stars) == 1]
            if common and self.maybe(0.45):
                # After a natural join, which has no ON, a pivot would take in both tables.
                is_natural = len(stars) == 1 and "pivot" not in other and self.maybe(0.3)
                sql += f" natural {kind} {other}" if is_natural else f" {kind} {other} using ({common[0]})"
                shared.update(common if is_natural else common[:1])
            else:
                sql += f" {kind} {other} on {self.pick(*left)} {self.pick('=', '=', '<')} {alias}.{self.pick(*names)}"
            if kind not in ("semi join", "anti join"):
                stars.append((alias, names))
        columns = [f"{alias}.{name}" for alias, names in stars for name in names]
        bare = [name for _, names in stars for name in names]
        return sql, [*columns, *(name for name in bare if bare.count(name) == 1 + (name in shared))], stars

    def source(self, depth):
        alias, kind = f"s{next(self.numbers)}", self.chance.random()
        table = self.pick(*self.tables)
        names = list(self.tables[table])
        if depth and kind < 0.3:
            sql, names = self.query(depth - 1)
            return f"({sql}) {alias}", alias, names
        if kind > 0.96 and len(names) == 3 and "g" not in names:
            key, axis, value = self.chance.sample(names, 3)
            return f"{table} pivot (sum({value}) for {axis} in (1 as g, 2 as h)) {alias}", alias, [key, "g", "h"]
        if kind > 0.92 and len(names) == 3 and "g" not in names:
            key, *values = self.chance.sample(names, 3)
            inner = f"{table} unpivot {self.pick('', 'include nulls')} (g for label in ({', '.join(values)}))"
            return f"(select * exclude (label) from {inner}) {alias}", alias, [key, "g"]
        if kind > 0.89:
            start = ", ".join(self.pick(*names) for _ in range(3))
            step = f"select y, z, x + {self.pick('0', 'y')}, n+1 from w where n<{self.pick('3', 'least(x, 3)')}"
            walk = f"with recursive w(x, y, z, n) as (select {start}, 0 from {table} union all {step})"
            return f"({walk} select * from w) {alias}", alias, ["x", "y", "z", "n"]
        if kind > 0.83:
            renamed = self.names(len(names)) if len(names) < 8 else names
            return f"{table} {alias}({', '.join(renamed)})", alias, renamed
        return f"{table} {alias}", alias, names

    def item(self, columns, depth):
        if self.maybe(0.12):
            return self.window(columns)
        if self.maybe(0.03):
            return f"unnest(range({self.pick(*columns)}::bigint % 3))"
        return self.expression(columns, depth)

    def plain_expression(self, columns):
        x, y = self.pick(*columns), self.pick(*columns)
        return self.pick(f"{x} + {y} * 2", f"abs({x})", f"coalesce({x}, 1)", f"{x} is null", f"{x}::text", "'it''s'")

    def expression(self, columns, depth):
        x, y, z = (self.pick(*columns) for _ in range(3))
        kind = self.chance.random()
        if kind < 0.45:
            return x
        if kind < 0.55 and depth:
            inner, names = self.query(depth - 1, 1, [column for column in columns if "." in column])
            return f"(select {self.pick('max', 'sum', 'count')}({names[0]}) from ({inner}))"
        return self.pick(
            f"{x} + {y}",
            f"({x} - 1) * {y}",
            f"coalesce({x}, {y})",
            f"greatest({x}, 2)",
            f"case when {self.condition(columns, depth)} then {x} else 0 end",
            f"{{'p': {x}, 'q': {y}}}.p",
            f"list_sum(list_transform([{x}, {y}], lambda k: k + {z}))",
            f"list_sum([a * {z} for a in [{x}, 1] if a > 0])",
            f"({x}).abs()",
            "1",
        )

    def condition(self, columns, depth):
        x, y = self.pick(*columns), self.pick(*columns)
        if depth and self.maybe(0.3):
            inner, _ = self.query(depth - 1, 1, [column for column in columns if "." in column])
            return self.pick(f"{x} in ({inner})", f"exists ({inner})", f"not exists ({inner})", f"{x} >= any ({inner})")
        return self.pick(f"{x} > 0", f"{x} <= {y}", f"{x} is not null", f"({x} < 3 or {y} = 1)", f"{x} in (1, 2, {y})")

    def aggregate(self, columns):
        x, y = self.pick(*columns), self.pick(*columns)
        return self.pick(
            f"sum({x})",
            f"max({x} + {y})",
            "count(*)",
            f"count(distinct {x})",
            f"min({x}) filter (where {y} > 1)",
            f"first({x} order by {y}, {x})",
            f"quantile_disc({x}, 0.5)",
        )

    def window(self, columns):
        x, y, z = (self.pick(*columns) for _ in range(3))
        return self.pick(
            f"rank() over (partition by {x} order by {y})",
            f"sum({x}) over (order by {y})",
            f"count(*) filter (where {x} > 1) over (partition by {y})",
            f"first_value({x}) over (partition by {z} order by {y}, {x})",
        )


class PostgresQueryMaker(QueryMaker):
    """Has Postgres's own forms where DuckDB's would be refused. A query that is refused all the same is not used."""

    def select(self, depth, width=None, outer=(), is_outermost=False):
        sql, names = super().select(depth, width, outer, is_outermost)
        if names and self.maybe(0.1):
            ordinals = ", ".join(str(n + 1) for n in range(len(names)))
            sql = f"select distinct on ({names[0]}) * from ({sql}) d order by {ordinals}"
        return sql, names

    def star(self, stars, visible, is_outermost):
        alias, names = self.pick(*stars)
        return (["*"], None) if is_outermost and self.maybe(0.5) else ([self.pick(f"{alias}.*", f"({alias}).*")], names)

    def pick(self, *choices):
        usable = [each for each in choices if not (isinstance(each, str) and _ONLY_DUCKDB.search(each))]
        return self.chance.choice(usable or choices)

    def expression(self, columns, depth):
        x, y = self.pick(*columns), self.pick(*columns)
        if not self.maybe(0.1):
            return super().expression(columns, depth)
        row = self.pick(*columns).rpartition(".")[0] or x
        return self.pick(f"length({row}::text)", f"(array[{x}, 1])[{y}]", f"generate_series(1, {x} % 3)", f"@ {x}")

    def aggregate(self, columns):
        x, y = self.pick(*columns), self.pick(*columns)
        own = [f"mode() within group (order by {x})", f"(array_agg({x} order by {y}, {x}))[1]"]
        return self.pick(*own) if self.maybe(0.2) else super().aggregate(columns)
