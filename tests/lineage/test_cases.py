"""Lineage cases, kept as data in `cases/*.txt`. They are model-labelled.

A case is `dialect: SQL`, which may go on in lines that start with `>`, and then what its last statement must give:
a line `name kind origins... role: columns...` for each column, `rows role: columns...` for what all of them have,
and `target name`, `tables names...` and `warns text` where they apply.
"""

import re
import shlex
from pathlib import Path

import pytest

from headwater.lineage.query import trace_query
from headwater.lineage.values import ROLES, TableSchema
from headwater.sql.parsing.parser import parse
from headwater.sql_files.trace import trace

SCHEMA = {
    "t": {"k": "int", "a": "int", "b": "int"},
    "u": {"k": "int", "c": "int", "d": "int"},
    "v": {"k": "int", "e": "int", "f": "int"},
    "n": {
        "id": "int",
        "l": "array<int>",
        "m": "map<text, int>",
        "s": "struct<w int, h int>",
        "r": "array<struct<p text, q int>>",
        "j": "json",
        "day": "int",
        "ts": "timestamp",
    },
    "twins": {"Qty": "int", "qty": "int", "QTY": "int"},
    "Mixed": {"Amount": "int"},
    "d.events_20240101": {"at": "int"},
    "raw.w": {"x": "int", "y": "int"},
}


def read_cases():
    for file in sorted(Path(__file__).with_name("cases").glob("*.txt")):
        for found in re.finditer(r"^(\w+): (.*(?:\n>.*)*)((?:\n  .*)*)", file.read_text(), re.MULTILINE):
            dialect, sql, lines = found[1], found[2].replace("\n>", "\n"), found[3].split("\n")[1:]
            yield pytest.param(dialect, sql, [line.strip() for line in lines], id=f"{file.stem} {dialect}: {sql[:70]}")


def sets_in(words):
    sets, role = {role: set() for role in ROLES}, "origins"
    for word in words:
        if word.endswith(":"):
            role = word[:-1]
        else:
            sets[role].add(word)
    return sets


def described(name, kind, sets):
    return " ".join([name, kind, *(f"{role}: {' '.join(sorted(sets[role]))}" for role in ROLES if sets[role])])


@pytest.mark.parametrize(("dialect", "sql", "lines"), list(read_cases()))
def test_case_is_exact(dialect, sql, lines):
    parts = [line.partition(" ") for line in lines]
    facts = {word: rest for word, _, rest in parts if word in ("rows", "target", "tables", "warns")}
    shared = sets_in(facts.get("rows", "").split())
    expected = [
        described(name, kind, {role: own | shared[role] for role, own in sets_in(rest).items()})
        for name, kind, *rest in (shlex.split(line) for line in lines if line.split()[0] not in facts)
    ]
    statements = trace(sql, dialect, SCHEMA).statements
    last = statements[-1]
    assert [statement.error.message for statement in statements if statement.error] == []
    assert [described(c.name, c.kind, {role: getattr(c, role) for role in ROLES}) for c in last.columns] == expected
    assert last.target == facts.get("target")
    assert " ".join(last.tables) == facts.get("tables", " ".join(last.tables))
    warnings = " | ".join(warning.message for warning in last.warnings)
    assert facts["warns"] in warnings if "warns" in facts else warnings == ""


def shape_of(parts):
    columns = SCHEMA.get(".".join(parts))
    return columns and TableSchema(".".join(parts), tuple(columns), tuple(columns.values()))


def single_queries():
    """Yield the dialect and the SQL of each case that is one query."""
    for case in read_cases():
        dialect, sql, lines = case.values
        if (
            ";" in sql
            or case.id.startswith(("control_flow", "real_scripts", "beyond_sqlglot tsql", "beyond_sqlglot redshift"))
            or any(line.startswith("target") for line in lines)
        ):
            continue
        yield dialect, sql


def test_details_change_no_set_and_leave_the_tree_alone():
    for dialect, sql in single_queries():
        tree = parse(sql, dialect)[0]
        before = repr(tree)
        quick, detailed = (trace_query(tree, sql, dialect, shape_of, detailed=choice) for choice in (False, True))
        assert [(c.name, c.kind, *(getattr(c, role) for role in ROLES)) for c in quick.columns] == [
            (c.name, c.kind, *(getattr(c, role) for role in ROLES)) for c in detailed.columns
        ], sql
        assert [getattr(quick.rows, role) for role in ROLES[3:]] == [getattr(detailed.rows, r) for r in ROLES[3:]], sql
        assert all(column.digest for column in detailed.columns), sql
        assert repr(tree) == before
