"""SQLMesh's built-in macros that only write SQL. Each takes its arguments as text, under SQLMesh's names."""

from __future__ import annotations

import re
from collections.abc import Callable

from msgspec import Struct

from headwater.errors import Position, error
from headwater.importers.sqlmesh.formulas import evaluate_formula
from headwater.importers.sqlmesh.pieces import items, read_pieces, tree_of, unquoted, written
from headwater.sql.columns import spellings
from headwater.sql.parsing.parser import dialect_named
from headwater.sql.quote import quote_identifier


class Caller(Struct, frozen=True):
    dialect: str
    columns_of: Callable[[str], list[str]]

    def items(self, sql: str) -> list[str]:
        if "{%" in sql:
            raise error("its list depends on a condition")
        return [written(item).strip() for item in items(read_pieces(sql, self.dialect, Position("")))]

    def name(self, name: str) -> str:
        return name if re.fullmatch(r"[a-z_][a-z0-9_]*", name) else quote_identifier(name, self.dialect)

    def translated(self, form: str, *arguments: str) -> str:
        """Translate plain SQL to this dialect, with `arg_0` and so on filled in."""
        if (tree := tree_of(form, "ansi")) is None:
            raise error("its arguments make no SQL")
        sql = tree.sql(dialect_named(self.dialect))
        return re.sub(r"\barg_(\d+)\b", lambda found: arguments[int(found[1])], sql)


def _operand(sql: str) -> str:
    return sql if re.fullmatch(r"""[\w."`']*(\([^()]*\))?""", sql) else f"({sql})"


def _is_true(sql: str) -> bool:
    return sql.lower() == "true"


def _safe_div(caller: Caller, numerator: str, denominator: str) -> str:
    return caller.translated("arg_0 / nullif(arg_1, 0)", _operand(numerator), denominator)


def _safe(sign: str) -> Callable[..., str]:
    def combined(_: Caller, *fields: str) -> str:
        all_null = " AND ".join(f"{_operand(field)} IS NULL" for field in fields)
        return f"CASE WHEN {all_null} THEN NULL ELSE {f' {sign} '.join(f'COALESCE({each}, 0)' for each in fields)} END"

    return combined


def _joined(word: str) -> Callable[..., str]:
    def combined(_: Caller, *conditions: str) -> str:
        return (
            f" {word} ".join(_operand(condition) for condition in conditions if condition.lower() not in ("", "null"))
            or "TRUE"
        )

    return combined


def _surrogate_key(caller: Caller, *fields: str, hash_function: str = "MD5") -> str:
    texts = (f"coalesce(cast(arg_{n} as text), '_sqlmesh_surrogate_key_null_')" for n in range(len(fields)))
    joined = " || '|' || ".join(texts)
    if unquoted(hash_function).upper() == "MD5":
        return caller.translated(f"md5({joined})", *fields)
    return f"{unquoted(hash_function)}({caller.translated(joined, *fields)})"


def _star(
    caller: Caller,
    relation: str,
    alias: str = "",
    exclude: str = "",
    prefix: str = "",
    suffix: str = "",
    quote_identifiers: str = "true",
    except_: str = "",
) -> list[str]:
    left_out = spellings(map(unquoted, caller.items(exclude or except_)))
    table, selected = alias or relation.rpartition(".")[2], []
    for column in caller.columns_of(relation):
        if column not in left_out:
            name = unquoted(prefix) + column + unquoted(suffix)
            label = caller.name(name) if _is_true(quote_identifiers) else name
            selected.append(f"{table}.{caller.name(column)}" + (f" AS {label}" if name != column else ""))
    return selected


def _union(caller: Caller, first: str, *others: str) -> str:
    tables, is_wanted = [first, *others], True
    if not re.fullmatch(r"""(?i)'(all|distinct)'|(?!true$|false$)[\w."`]+""", first):
        is_wanted = evaluate_formula(tables.pop(0), caller.dialect)
    if not isinstance(is_wanted, bool):
        raise error("its condition reads a variable")
    kind = unquoted(tables.pop(0)).upper() if tables[1:] and tables[0].startswith("'") else "ALL"
    columns = [caller.columns_of(table) for table in tables] or [[]]
    shared = ", ".join(caller.name(name) for name in columns[0] if all(name in column for column in columns))
    return f"\nUNION {kind}\n".join(f"SELECT {shared} FROM {table}" for table in tables[: None if is_wanted else 1])


def _pivot(
    caller: Caller,
    column: str,
    values: str,
    alias: str = "true",
    agg: str = "SUM",
    cmp: str = "=",
    prefix: str = "",
    suffix: str = "",
    then_value: str = "1",
    else_value: str = "0",
    quote: str = "true",
    distinct: str = "false",
) -> list[str]:
    def aggregate(value: str) -> str:
        case = f"CASE WHEN {column} {unquoted(cmp)} {value} THEN {then_value} ELSE {else_value} END"
        name = unquoted(prefix) + unquoted(value) + unquoted(suffix)
        label = f" AS {quote_identifier(name, caller.dialect) if _is_true(quote) else name}" if _is_true(alias) else ""
        return f"{unquoted(agg)}({'DISTINCT ' * _is_true(distinct)}{case}){label}"

    return [aggregate(each) for each in caller.items(values)]


def _deduplicate(caller: Caller, relation: str, partition_by: str, order_by: str) -> str:
    order = ", ".join(map(unquoted, caller.items(order_by)))
    window = f"PARTITION BY {', '.join(caller.items(partition_by))} ORDER BY {order}"
    return f"SELECT * FROM {relation} QUALIFY ROW_NUMBER() OVER ({window}) = 1"


def _date_spine(caller: Caller, datepart: str, start_date: str, end_date: str) -> str:
    unit = unquoted(datepart).lower()
    step = "3 month" if unit == "quarter" else f"1 {unit}"
    dates = f"generate_date_array(cast(arg_0 as date), cast(arg_1 as date), interval {step})"
    return caller.translated(f"select date_{unit} from unnest({dates}) as _exploded(date_{unit})", start_date, end_date)


def _haversine(_: Caller, lat1: str, lon1: str, lat2: str, lon2: str, unit: str = "mi") -> str:
    north, east = (
        f"POWER(SIN(RADIANS(({_operand(b)} - {_operand(a)}) / 2)), 2)" for a, b in ((lat1, lat2), (lon1, lon2))
    )
    miles = f"7922 * ASIN(SQRT({north} + COS(RADIANS({lat1})) * COS(RADIANS({lat2})) * {east}))"
    return f"{miles} * 1.60934" if unquoted(unit) == "km" else miles


FUNCTIONS: dict[str, Callable[..., str | list[str]]] = {
    "safe_div": _safe_div,
    "safe_add": _safe("+"),
    "safe_sub": _safe("-"),
    "and": _joined("AND"),
    "or": _joined("OR"),
    "generate_surrogate_key": _surrogate_key,
    "star": _star,
    "union": _union,
    "pivot": _pivot,
    "deduplicate": _deduplicate,
    "date_spine": _date_spine,
    "haversine_distance": _haversine,
}
