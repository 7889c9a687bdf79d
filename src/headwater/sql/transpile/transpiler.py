"""Translates SQL from one dialect to another, and refuses what would change its meaning.

A pair of dialects with rules (`by_rules/`) is translated call by call. Any other is written by sqlglot's generator,
with corrections (`corrected/`). Both go by the types of expressions, which `query_walk.py` carries from the tables.
Neither is imported until something is translated.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache, partial
from importlib import import_module
from itertools import islice

from sqlglot import exp
from sqlglot.errors import ErrorLevel, SqlglotError, UnsupportedError

from headwater.sql.dialects import dialect_facts
from headwater.sql.known_tables import TableColumns
from headwater.sql.parsing.parser import dialect_named, parse
from headwater.sql.text import SqlError
from headwater.sql.transpile.refusals import refusal
from headwater.sql.types import LONG_SCALE, MAX_DIGITS, WIDE_DECIMAL, WIDEST_INTEGER, sql_type

_SUSPECTS = 300
_WITH_RULES = {("postgres", "duckdb"), ("duckdb", "postgres"), ("duckdb", "spark"), ("postgres", "spark")}


def transpile(sql: str, source: str, target: str) -> str:
    """Translate every statement of a script, laid out and with its comments."""
    trees = parse_to_translate(sql, source, target)
    return "".join(f"{translate(tree, sql, source, target, comments=True)};\n" for tree in trees)


def transpile_expression(sql: str, source: str, target: str, columns: Mapping[str, str | None] = {}) -> str:
    """Translate one scalar expression over columns of these types, which are spelled as the target spells them."""
    if source == target:
        return sql
    query = f"SELECT ({sql}\n)"
    _selected(query, len("SELECT ("), sql, source, "expression")
    [expression] = parse_to_translate(query, source, target)[0].expressions
    if isinstance(expression, exp.Paren):
        expression = expression.this
    types = {name: _as_in_duckdb(type_, source, target) for name, type_ in columns.items()}
    return translate(expression, query, source, target, pretty=False, columns=types)


def parse_to_translate(sql: str, source: str, target: str) -> list[exp.Expression]:
    """Parse SQL into the trees that `translate` takes."""
    from headwater.sql.transpile.by_rules.as_written import parse_as_written

    return parse_as_written(sql, source) if has_rules(source, target) else parse(sql, source)


def has_rules(source: str, target: str) -> bool:
    return (source, target) in _WITH_RULES


def give_columns(table: exp.Expr, known: TableColumns, source: str, target: str) -> None:
    """Tell `translate` the columns of a table in a tree."""
    from headwater.sql.transpile.query_walk import Field, Rows

    types = [_as_in_duckdb(type_, source, target) for type_ in known.types] or [None] * len(known.columns)
    table.meta["rows"] = Rows(tuple(map(Field, known.columns, types)), known.complete)


@lru_cache(maxsize=4096)
def _as_in_duckdb(type_: str | None, source: str, target: str) -> str | None:
    """Spell the type of a column in the target as DuckDB does, which is how types are carried."""
    from headwater.sql.transpile.by_rules.binder import duckdb_spelling

    if type_ is None or target == "duckdb":
        return type_
    if target == "postgres" and type_.lower().removesuffix("[]") in ("numeric", "decfloat"):
        return WIDE_DECIMAL + "[]" * type_.endswith("[]")
    if (wide := sql_type(type_)).family == "decimal" and (wide.precision or 0) > MAX_DIGITS:
        return f"DECIMAL({MAX_DIGITS},{min(wide.scale, LONG_SCALE)})"
    try:
        parsed = exp.DataType.build(type_, dialect=dialect_named(target))
        spelled = translate(parsed, type_, target, "duckdb", pretty=False, by_rules=False)
        spelled = spelled.replace("JSONB", "JSON").replace("VARIANT", "JSON")
    except (SqlglotError, SqlError):
        return "BIT"
    # That is how a sum of integers is stored.
    return "HUGEINT" if source == "duckdb" and spelled == WIDEST_INTEGER else duckdb_spelling(spelled) or "BIT"


def transpile_type(type_: str, source: str, target: str) -> str:
    """Return the target's name for a type that holds the same values."""
    if source == target:
        return type_
    query = f"SELECT CAST(NULL AS {type_}\n)"
    cast = _selected(query, len("SELECT CAST(NULL AS "), type_, source, "type")
    if not isinstance(cast, exp.Cast):
        raise SqlError(f"`{type_}` is not one type", (0, len(type_)))
    return translate(cast.to.pop(), query, source, target, pretty=False, by_rules=False)


def translate(
    tree: exp.Expr,
    sql: str,
    source: str,
    target: str,
    *,
    pretty: bool = True,
    comments: bool = False,
    by_rules: bool = True,
    columns: Mapping[str, str | None] = {},
) -> str:
    """Generate SQL in the target dialect from a tree that `parse_to_translate` made of `sql`. The tree is used up."""
    if source != target:
        from headwater.sql.transpile.by_way_of_duckdb import on_the_way_to, second_step
        from headwater.sql.transpile.corrected.annotate import Annotator
        from headwater.sql.transpile.corrected.corrections import correct

        _keep_names_equal(tree, source, target)
        if by_rules and (source, target) == ("postgres", "spark"):
            with on_the_way_to(target):
                tree = _by_rules(tree, source, "duckdb", columns, pretty=False, goes_on=True)
            go_on = partial(
                translate,
                source="duckdb",
                target=target,
                pretty=pretty,
                comments=comments,
                columns=columns,
            )
            return second_step(tree, dialect_named("duckdb").generate(tree, comments=comments), go_on)
        if by_rules and has_rules(source, target):
            tree = _by_rules(tree, source, target, columns, pretty=pretty)
        else:
            tree = correct(Annotator(source).statement(tree, columns), sql, source, target)
    try:
        return _generate(tree, target, pretty=pretty, comments=comments)
    except UnsupportedError as failure:
        raise refusal(_culprit(tree, target), target, str(failure).rstrip(".")) from None
    except RecursionError:
        raise refusal(tree, target, "an expression is too long") from None


def _by_rules(
    tree: exp.Expr,
    source: str,
    target: str,
    columns: Mapping[str, str | None],
    *,
    pretty: bool,
    goes_on: bool = False,
) -> exp.Expr:
    from headwater.sql.transpile.by_rules.translator import Translator

    pairs = import_module(f"headwater.sql.transpile.by_rules.{source}_to_{target}.pair")
    return Translator(pairs.FIRST_STEP if goes_on else pairs.PAIR, pretty=pretty).statement(tree, columns)


def _selected(query: str, offset: int, text: str, dialect: str, what: str) -> exp.Expr:
    """Return the one select item of a query that was made around `text`."""
    try:
        trees = parse(query, dialect)
    except SqlError as failure:
        start, end = (min(max(index - offset, 0), len(text)) for index in failure.span)
        raise SqlError(failure.message, (start, end), failure.hint) from None
    parts = list(trees[0].iter_expressions())
    if len(trees) > 1 or len(parts) > 1 or not isinstance(trees[0], exp.Select):
        raise SqlError(f"`{text}` is not one {what}", (0, len(text)))
    return parts[0]


def _generate(tree: exp.Expr, target: str, *, pretty: bool = False, comments: bool = False) -> str:
    strict = ErrorLevel.IMMEDIATE
    return dialect_named(target).generate(tree, copy=False, unsupported_level=strict, pretty=pretty, comments=comments)


def _culprit(tree: exp.Expr, target: str) -> exp.Expr:
    """Find what the generator refused, which it does not say: the innermost call that it refuses alone."""
    for suspect in reversed(list(islice(tree.find_all(exp.Func, exp.IgnoreNulls), _SUSPECTS))):
        try:
            if not isinstance(suspect, exp.Connector):
                _generate(suspect.copy(), target)
        except UnsupportedError:
            return suspect
    return tree


def _keep_names_equal(tree: exp.Expr, source: str, target: str) -> None:
    """Respell names so that those that are equal in the source stay equal in a target that folds case."""
    source_facts, target_facts = dialect_facts(source), dialect_facts(target)
    if not target_facts.folds_case:
        return
    identifiers = list(tree.find_all(exp.Identifier))
    if source_facts.folds_case:
        for identifier in identifiers:
            if identifier.quoted and identifier.name == source_facts.folded(identifier.name):
                identifier.set("this", target_facts.folded(identifier.name))
    elif source_facts.case == "ignored":
        _spell_alike(identifiers)
    # In standard SQL these words are keywords too. Snowflake's names are quoted by its own correction.
    for identifier in identifiers if target_facts.case == "lower" and source != "ansi" else ():
        if not identifier.quoted and identifier.name.lower() in target_facts.reserved:
            identifier.set("this", identifier.name.lower())
            identifier.set("quoted", True)


def _spell_alike(identifiers: list[exp.Identifier]) -> None:
    """Give each name that is quoted somewhere the spelling of its definition, or else its first quoted one."""
    quoted = {identifier.name.lower() for identifier in identifiers if identifier.quoted}
    if not quoted:
        return
    affected = [identifier for identifier in identifiers if identifier.name.lower() in quoted]
    spellings: dict[str, tuple[str, bool]] = {}
    for identifier in sorted(affected, key=lambda each: (isinstance(each.parent, exp.Column), not each.quoted)):
        spellings.setdefault(identifier.name.lower(), (identifier.name, identifier.quoted))
    for identifier in affected:
        name, is_quoted = spellings[identifier.name.lower()]
        identifier.set("this", name)
        identifier.set("quoted", is_quoted)
