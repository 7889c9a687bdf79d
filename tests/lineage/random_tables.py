"""Small tables for random queries, on DuckDB or Postgres: once as they are, and once for each value that is changed."""

import json
import random

import duckdb

TABLES = {"t": ("k", "a", "b"), "u": ("k", "c", "d"), "v": ("a", "e", "f")}


class Struct(dict):
    """The type of a struct, from each field's name to its type. A number's type is None, and a list's is a list."""


class Json(dict):
    """The type of a JSON object that always has these keys."""


PAIR = Struct(x=None, y=None)
BOX = Struct(p=None, q=PAIR)
NESTED = {"n": {"k": None, "s": BOX, "l": [PAIR], "i": [None], "j": Json(p=None, q=Json(x=None, y=None))}}
SHAPES = {table: dict.fromkeys(columns) for table, columns in TABLES.items()} | NESTED


def leaves(shape, path):
    if isinstance(shape, dict):
        return [leaf for name, inner in shape.items() for leaf in leaves(inner, f"{path}.{name}")]
    return leaves(shape[0], path) if shape else [path]


LEAVES = [leaf for table, shape in SHAPES.items() for leaf in leaves(shape, table)]
"""Each number of the tables, as `table.column` or `table.column.field`."""


def type_name(shape, dialect):
    if isinstance(shape, Json):
        return "jsonb" if dialect == "postgres" else "json"
    if isinstance(shape, Struct) and dialect == "postgres":
        return "pair" if shape == PAIR else "parcel"
    if isinstance(shape, Struct):
        return f"struct({', '.join(f'{name} {type_name(inner, dialect)}' for name, inner in shape.items())})"
    return f"{type_name(shape[0], dialect)}[]" if shape else "bigint"


def schema_for(dialect):
    return {table: {name: type_name(each, dialect) for name, each in shape.items()} for table, shape in SHAPES.items()}


class RandomTables:
    def __init__(self, connection, dialect):
        self.connection, self.dialect = connection, dialect
        if dialect == "postgres":
            connection.execute("create type pair as (x bigint, y bigint); create type parcel as (p bigint, q pair)")
            connection.execute("set jit = off; set statement_timeout = '5s'")
        for changed in (None, *LEAVES):
            self._create(changed)

    def _create(self, changed):
        self.connection.execute(f"create schema {_schema(changed)}")
        for table, columns in schema_for(self.dialect).items():
            chances = {leaf: random.Random(leaf + "changed" * (leaf == changed)) for leaf in LEAVES}
            rows = [
                ", ".join(self._value(shape, f"{table}.{name}", chances, row) for name, shape in SHAPES[table].items())
                for row in range(6)
            ]
            name = f"{_schema(changed)}.{table}"
            self.connection.execute(f"create table {name} ({', '.join(map(' '.join, columns.items()))})")
            self.connection.execute(f"insert into {name} values ({'), ('.join(rows)})")
            self.connection.execute(f"analyze {name}")

    def _value(self, shape, path, chances, row):
        if shape is None:
            return chances[path].choice(["0", "1", "1", "2", "2", "3", "4", "null"])
        if isinstance(shape, list):
            return f"array[{', '.join(self._value(shape[0], path, chances, row) for _ in range(1 + row % 2))}]"
        if isinstance(shape, Json):
            return f"'{json.dumps(self._json(shape, path, chances))}'"
        fields = ", ".join(self._value(inner, f"{path}.{name}", chances, row) for name, inner in shape.items())
        return f"row({fields})::{type_name(shape, self.dialect)}"

    def _json(self, shape, path, chances):
        if shape is None:
            return chances[path].randrange(5)
        return {name: self._json(inner, f"{path}.{name}", chances) for name, inner in shape.items()}

    def values(self, sql, changed=None):
        """Each output column's name, and its values in no particular order. None if the engine refuses the query."""
        try:
            path = _schema(changed) + ", public" * (self.dialect == "postgres")
            self.connection.execute(f"set search_path = {path}")
            cursor = self.connection.execute(sql)
            rows = cursor.fetchall()
        except self._errors():
            return None
        return [(found[0], sorted(repr(row[n]) for row in rows)) for n, found in enumerate(cursor.description)]

    def _errors(self):
        return duckdb.Error if self.dialect == "duckdb" else self.connection.Error


def _schema(changed):
    return changed.replace(".", "_") if changed else "original"
