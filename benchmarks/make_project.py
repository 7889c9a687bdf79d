#!/usr/bin/env python3
"""Write one synthetic DuckDB project in the layout of Headwater, dbt, SQLMesh or SQLBuild, or as one plain SQL script.

The same --models and --seed give the same SQL in every flavour, whatever --rows is, and so the same tables.
A fifth of the models are staging views, three fifths are intermediate tables in eight levels, and the rest are marts.
Joins are on unique keys, windows have a total order and no value is a float: results are exact and bounded.
Run every flavour from inside OUT. `plain` is the source of right answers and the lower bound on build time.
"""

from __future__ import annotations

import argparse
import random
import re
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

LEVELS = 8
ENTITIES = [
    "order",
    "customer",
    "payment",
    "product",
    "shipment",
    "invoice",
    "ticket",
    "refund",
    "account",
    "store",
    "campaign",
    "supplier",
]
LABELS = ["new", "open", "paid", "sent", "late", "held", "closed", "lost", "north", "south", "east", "west"]
MONEY = "decimal(18, 2)"
NOUNS = {
    "bigint": ["quantity", "units", "visits", "score", "attempts", "seats", "items", "priority"],
    MONEY: ["amount", "price", "cost", "tax", "discount", "fee", "balance", "margin"],
    "varchar": ["status", "region", "channel", "category", "tier", "source_code", "segment", "method"],
    "date": ["created_on", "updated_on", "due_on", "closed_on"],
    "boolean": ["is_active", "is_flagged", "is_internal"],
}
# Derived columns: (suffix, result type, SQL). i and j are integers, m and n money, t and u text, d and e dates, b a flag.
DERIVED = [
    ("total", "bigint", "coalesce({i}, 0) + coalesce({j}, 0)"),
    ("days", "bigint", "date_diff('day', {d}, {e})"),
    ("seq", "bigint", "row_number() over (partition by {t} order by {d}, id)"),
    ("peers", "bigint", "count(*) over (partition by {t}, {b})"),
    ("net", MONEY, "cast(coalesce({m}, 0) - coalesce({n}, 0) * 0.25 as decimal(18, 2))"),
    ("due", MONEY, "case when {b} then {m} else {n} end"),
    ("rolling", MONEY, "cast(sum({m}) over (partition by {t} order by id rows 2 preceding) as decimal(18, 2))"),
    ("previous", MONEY, "lag({m}) over (partition by {t} order by {d}, id)"),
    (
        "band",
        "varchar",
        "case\n            when {m} >= 600 then 'high'\n            when {i} >= 40 then 'mid'\n"
        "            else 'low'\n        end",
    ),
    ("label", "varchar", "coalesce(nullif({t}, 'lost'), {u}, 'unknown')"),
    ("latest", "date", "greatest({d}, {e})"),
    ("month", "date", "cast(date_trunc('month', {d}) as date)"),
    ("over", "boolean", "({m} > {n} and {t} in ('new', 'open', 'paid', 'high'))"),
]
SLOTS = {"ij": "bigint", "mn": MONEY, "tu": "varchar", "de": "date", "b": "boolean"}


@dataclass(frozen=True)
class Table:
    """A seed or a model. Outside the marts, each also has a unique `id` and a `parent_id` that points at an `id`."""

    schema: str
    name: str
    columns: dict[str, str]  # name -> type, without the two keys
    sql: str = ""  # names other tables as <<schema.name>>

    @property
    def ref(self) -> str:
        return f"<<{self.schema}.{self.name}>>"

    @property
    def checks(self) -> tuple[str, str]:
        """A column, and the data tests that it passes."""
        return ("origin", "not_null") if self.schema == "marts" else ("id", "not_null, unique")


def pick(rng: random.Random, columns: dict[str, str], kind: str) -> str:
    return rng.choice([name for name, its_kind in columns.items() if its_kind == kind])


def subset(rng: random.Random, columns: dict[str, str], size: int) -> dict[str, str]:
    """Choose up to `size` columns, with at least one of each type."""
    kept = [pick(rng, columns, kind) for kind in NOUNS]
    rest = [name for name in columns if name not in kept]
    kept += rng.sample(rest, min(len(rest), size - len(kept)))
    return {name: kind for name, kind in columns.items() if name in kept}


def fresh(name: str, taken: dict[str, str]) -> str:
    return next(new for new in (name, *(f"{name}_{n}" for n in range(2, 40))) if new not in taken)


def select(items: list[str], *clauses: str) -> str:
    return "    select\n" + ",\n".join(f"        {item}" for item in items) + "".join(f"\n    {c}" for c in clauses)


def query(**ctes: str) -> str:
    return "with " + ",\n\n".join(f"{name} as (\n{body}\n)" for name, body in ctes.items()) + "\n\nselect * from final"


def staging(rng: random.Random, number: int, seed: Table) -> Table:
    entity = seed.name.split("_")[0]
    items = ["cast(id as bigint) as id", "cast(parent_id as bigint) as parent_id"]
    columns = {}
    for name, kind in subset(rng, seed.columns, rng.randint(8, 18)).items():
        columns[f"{entity}_{name}"] = kind
        items.append(
            (f"lower(trim({name}))" if kind == "varchar" else f"cast({name} as {kind})") + f" as {entity}_{name}"
        )
    sql = query(base=f"    select * from {seed.ref}", final=select(items, "from base", "where id is not null"))
    return Table("staging", f"stg_{entity}_{number:04}", columns, sql)


def intermediate(rng: random.Random, number: int, parents: list[Table]) -> Table:
    columns = subset(rng, parents[0].columns, rng.randint(6, 12))
    items = ["a.id", "a.parent_id", *(f"a.{name}" for name in columns)]
    clauses = ["from base as a"]
    for alias, parent in zip("bc", parents[1:], strict=False):
        for name in rng.sample(list(parent.columns), rng.randint(2, 5)):
            new = fresh(name, columns)
            columns[new] = parent.columns[name]
            items.append(f"{alias}.{name}" + (f" as {new}" if new != name else ""))
        join = rng.choice(["left", "left", "inner"])
        clauses += [f"{join} join {parent.ref} as {alias}", f"    on a.{rng.choice(['id', 'parent_id'])} = {alias}.id"]
    inputs, derived = dict(columns), []
    for suffix, kind, template in rng.sample(DERIVED, rng.randint(2, 6)):
        slots: dict[str, str] = {}
        for letters, wanted in SLOTS.items():
            names = [name for name in inputs if inputs[name] == wanted]
            slots.update(zip(letters, rng.sample(names, 2) if len(names) > 1 else names * 2, strict=False))
        name = fresh(f"{rng.choice(ENTITIES)}_{suffix}", columns)
        columns[name] = kind
        derived.append(f"{template.format(**slots)} as {name}")
    base = f"    select * from {parents[0].ref}"
    if rng.random() < 0.3:
        base += f"\n    where coalesce({pick(rng, parents[0].columns, 'varchar')}, '') <> 'lost'"
    sql = query(base=base, joined=select(items, *clauses), final=select(["*", *derived], "from joined"))
    return Table("intermediate", f"int_{rng.choice(ENTITIES)}_{number:04}", columns, sql)


def mart(rng: random.Random, number: int, parents: list[Table]) -> Table:
    branches = []
    for parent in parents:
        t, d, m, i, b = (pick(rng, parent.columns, kind) for kind in ("varchar", "date", MONEY, "bigint", "boolean"))
        items = [f"'{parent.name}' as origin", "parent_id", f"{t} as segment", f"{d} as event_on", f"{m} as amount"]
        branches.append(select([*items, f"{i} as units", f"{b} as is_flagged"], f"from {parent.ref}"))
    measures = [
        "count(*) as row_count",
        "count(distinct parent_id) as parent_count",
        "sum(amount) as total_amount",
        "max(amount) as top_amount",
        "min(event_on) as first_on",
        "max(event_on) as last_on",
        "cast(sum(units) as bigint) as total_units",
        "sum(case when is_flagged then amount else 0 end) as flagged_amount",
        "count(*) filter (where units > 50) as large_count",
    ]
    keys = ["origin", "segment", "cast(date_trunc('quarter', event_on) as date) as quarter_on"]
    final = select(keys + rng.sample(measures, rng.randint(5, 9)), "from events", "group by 1, 2, 3")
    sql = query(events="\n    union all\n".join(branches), final=final)
    return Table("marts", f"fct_{rng.choice(ENTITIES)}_{number:04}", {}, sql)


def design(count: int, seed: int) -> tuple[list[Table], list[Table]]:
    """Return the seeds, and the models in an order in which they can be built."""
    rng = random.Random(seed)
    vocabulary = {name: kind for kind, names in NOUNS.items() for name in names}
    seeds = [
        Table("raw", f"{ENTITIES[n % len(ENTITIES)]}_{n:02}", subset(rng, vocabulary, rng.randint(10, 20)))
        for n in range(min(50, max(3, count // 10)))
    ]
    fifth = max(2, count // 5)
    models = [staging(rng, n, seeds[n % len(seeds)]) for n in range(fifth)]
    levels, middle = [list(models)], count - 2 * fifth
    pool = list(models)  # a model enters again each time that it is joined, so a few become hubs
    for level in range(LEVELS):
        made = []
        for _ in range(middle * (level + 1) // LEVELS - middle * level // LEVELS):
            parents = [rng.choice(levels[-1])]
            for _ in range(rng.randint(1, 2)):
                if others := [table for table in pool if all(table is not parent for parent in parents)]:
                    parents.append(rng.choice(others))
            pool += parents[1:]
            made.append(intermediate(rng, len(models) + len(made), parents))
        if made:
            levels.append(made)
            models += made
            pool += made
    late = [table for level in levels[len(levels) // 2 :] for table in level]
    for n in range(len(models), count):
        models.append(mart(rng, n, rng.sample(late, min(len(late), rng.randint(1, 3)))))
    return seeds, models


def csv_text(table: Table, rows: int, seed: int) -> str:
    rng = random.Random(f"{seed}/{table.name}")
    values = {
        "bigint": lambda: str(rng.randrange(100)),
        MONEY: lambda: f"{rng.randrange(1000)}.{rng.randrange(100):02}",
        "varchar": lambda: rng.choice(LABELS).title(),
        "date": lambda: str(date(2024, 1, 1) + timedelta(rng.randrange(366))),
        "boolean": lambda: rng.choice(["true", "false"]),
    }
    lines = [",".join(["id", "parent_id", *table.columns])]
    for row in range(1, rows + 1):
        cells = ["" if k in (MONEY, "varchar") and rng.random() < 0.03 else values[k]() for k in table.columns.values()]
        lines.append(",".join([str(row), str(rng.randint(1, rows)), *cells]))
    return "\n".join(lines)


DBT_FILES = {
    "dbt_project.yml": "name: bench\nprofile: bench\nflags:\n  send_anonymous_usage_stats: false\n"
    "seeds:\n  bench:\n    +schema: raw\nmodels:\n  bench:\n    staging: {+schema: staging, +materialized: view}\n"
    "    intermediate: {+schema: intermediate, +materialized: table}\n    marts: {+schema: marts, +materialized: table}",
    "profiles.yml": "bench:\n  target: prod\n  outputs:\n    prod: {type: duckdb, path: warehouse.duckdb, threads: 1}",
    "macros/generate_schema_name.sql": "{% macro generate_schema_name(name, node) %}{{ name or target.schema }}{% endmacro %}",
}
SQLMESH_CONFIG = (
    "gateways:\n  local:\n    connection: {type: duckdb, database: warehouse.duckdb}\ndefault_gateway: local\n"
    "model_defaults: {dialect: duckdb, start: 2024-01-01}\ndisable_anonymized_analytics: true"
)
SQLBUILD_CONFIG = (
    'name = "bench"\nadapter = "duckdb"\ndefault_target = "prod"\n[connections.local]\ndatabase = "warehouse.duckdb"\n'
    '[targets.prod]\nconnection = "local"\nschema = "prod"'
)


def declared(seeds: list[Table]) -> str:
    """Return the seeds' columns and types, which SQLBuild does not find by itself."""
    lines = ["seeds:"]
    for seed in seeds:
        columns = {"id": "bigint", "parent_id": "bigint", **seed.columns}
        lines += [f"  - name: {seed.name}", "    description: A seed.", "    columns:"]
        lines += [f"      - {{name: {name}, type: '{type_}'}}" for name, type_ in columns.items()]
    return "\n".join(lines)


# By a macro's name, its parameters and its SQL.
MACROS = {
    "clean": ("text", "lower(trim({text}))"),
    "start_of": ("unit, day", "cast(date_trunc('{unit}', {day}) as date)"),
}


def with_macro_calls(flavour: str, sql: str) -> str:
    """Call a macro wherever the SQL has its text."""
    call = "@py.{}({})" if flavour == "sqlbuild" else "{{{{ {}({}) }}}}"
    for name, (_, body) in MACROS.items():
        pattern = re.sub(r"\\\{\w+\\\}", r"(\\w+)", re.escape(body))
        sql = re.sub(pattern, lambda found, name=name: call.format(name, ", ".join(map(repr, found.groups()))), sql)
    return sql


def macro_files(flavour: str) -> dict[str, str]:
    if flavour == "sqlbuild":
        # It refuses a macro that is further from its callers than it has to be.
        homes = {"clean": "models/staging/_sqlbuild/_macros", "start_of": "macros"}
        return {
            f"{homes[name]}/python/{name}.py": f'def {name}({takes}):\n    """A macro."""\n    return f"{body}"'
            for name, (takes, body) in MACROS.items()
        }
    return {
        f"macros/{name}.sql": f"{{% macro {name}({takes}) %}}{body.replace('{', '{{ ').replace('}', ' }}')}{{% endmacro %}}"
        for name, (takes, body) in MACROS.items()
    }


def heading(flavour: str, model: Table, realistic: bool) -> str:
    """Return what stands before a model's query."""
    view, (column, checks) = model.schema == "staging", model.checks
    if flavour == "sqlmesh":
        return f"MODEL (name {model.schema}.{model.name}, kind {'VIEW' if view else 'FULL'});\n\n"
    if flavour == "sqlbuild":
        audits = f", columns ({column} (audits [{checks}]))" if realistic else ""
        return f'MODEL (materialized {"view" if view else "table"}, description "A model."{audits});\n\n'
    settings = [] if view else ["materialized: table"]
    settings += [f"columns:\n  {column}: {{checks: [{checks}]}}"] if realistic else []
    return "\n".join(["/*---", *settings, "---*/\n"]) if settings and flavour == "headwater" else ""


def layout(flavour: str, seeds: list[Table], models: list[Table], realistic: bool = False) -> dict[str, str]:
    """Return the text of every file but the CSVs, by path."""
    realistic = realistic and flavour != "plain"
    reference = r"{{ ref('\2') }}" if realistic or flavour == "dbt" else r"\1.\2"
    files = macro_files(flavour) if realistic else {}
    script = [f"CREATE SCHEMA {schema};" for schema in ("raw", "staging", "intermediate", "marts")]
    for seed in seeds:
        path = f"seeds/raw/{seed.name}.csv"
        script.append(f"CREATE TABLE raw.{seed.name} AS SELECT * FROM read_csv('{path}', header = true);")
        if flavour == "sqlmesh":
            files[f"models/raw/{seed.name}.sql"] = f"MODEL (name raw.{seed.name}, kind SEED (path '../../{path}'));"
    for model in models:
        view = model.schema == "staging"
        if flavour == "sqlbuild":
            reference = r'__seed("\2")' if view else r'__ref("\2")'
        sql = re.sub(r"<<(\w+)\.(\w+)>>", reference, with_macro_calls(flavour, model.sql) if realistic else model.sql)
        script.append(f"CREATE {'VIEW' if view else 'TABLE'} {model.schema}.{model.name} AS\n{sql};")
        files[f"models/{model.schema}/{model.name}.sql"] = heading(flavour, model, realistic) + sql
        if realistic and flavour == "dbt":
            column, checks = model.checks
            tests = f"models:\n  - name: {model.name}\n    columns:\n      - {{name: {column}, data_tests: [{checks}]}}"
            files[f"models/{model.schema}/{model.name}.yml"] = tests
    return {
        "headwater": {"headwater.yml": "name: bench", **files},
        "dbt": {**DBT_FILES, **files},
        "sqlmesh": {"config.yaml": SQLMESH_CONFIG, **files},
        "sqlbuild": {"sqlbuild_project.toml": SQLBUILD_CONFIG, "seeds/seeds.yml": declared(seeds), **files},
        "plain": {"build.sql": "\n\n".join(script)},
    }[flavour]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path, metavar="OUT", help="a new or empty folder")
    parser.add_argument("--models", type=int, required=True, metavar="N", help="models, seeds not counted (5 or more)")
    parser.add_argument("--flavour", choices=["headwater", "dbt", "sqlmesh", "sqlbuild", "plain"], required=True)
    parser.add_argument("--rows", type=int, default=200, metavar="R", help="rows in each seed (default: 200)")
    parser.add_argument("--seed", type=int, default=0, metavar="S", help="random seed (default: 0)")
    parser.add_argument("--realistic", action="store_true", help="make each model a template, with data tests")
    args = parser.parse_args()
    if args.realistic and args.flavour == "sqlmesh":
        parser.error("--realistic has no form for SQLMesh")
    if args.models < 5 or args.rows < 1:
        parser.error("--models must be 5 or more, and --rows 1 or more")
    if args.out.exists() and (not args.out.is_dir() or any(args.out.iterdir())):
        parser.error(f"{args.out} exists and is not an empty folder")
    seeds, models = design(args.models, args.seed)
    files = layout(args.flavour, seeds, models, args.realistic)
    files |= {f"seeds/raw/{seed.name}.csv": csv_text(seed, args.rows, args.seed) for seed in seeds}
    for path, text in files.items():
        (args.out / path).parent.mkdir(parents=True, exist_ok=True)
        (args.out / path).write_text(text + "\n", encoding="utf-8", newline="\n")
    print(f"{args.out}: {len(seeds)} seeds and {len(models)} models ({args.flavour})")


if __name__ == "__main__":
    main()
