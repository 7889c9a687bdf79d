"""Proves that statements change nothing but one table. Whatever is not on the lists here is taken to change more."""

from __future__ import annotations

import re
from itertools import accumulate
from typing import Literal

from sqlglot import exp

from headwater.sql.dialects import dialect_facts
from headwater.sql.effects.side_effects import writing_function
from headwater.sql.parsing.parser import parse
from headwater.sql.text import SqlError
from headwater.sql.tokens.lexer import Token, lex, split_statements

Effect = Literal["nothing", "session", "definition", "rows", "unknown"]
"""`definition` and `rows` are those of the one table. Rows that are written to a view land in the tables behind it."""

_THE_TABLE = "<table>"
_ALTERATION = (
    r"(?:add|drop|alter|modify|rename (?!to\b|as\b)(?:column |constraint )?\S+ to|cluster|owner to|replica identity"
    r"|(?:enable|disable|force|no force) row level|set (?:\(|options|tblproperties|comment|logged|unlogged|\w+ =))"
)
_REACHES_OTHERS = re.compile(
    r"(?<!delete )(?<!update )\bcascade\b|\b(?:references|inherit|(?:attach|detach) partition|swap with|location 0)\b"
    r"|\b(?:set schema|rename to)\b"
)
_HARMLESS_FORMS: dict[Effect, re.Pattern[str]] = {
    "nothing": re.compile(r"(?:begin|start|commit|end)(?: transaction| work)?"),
    "session": re.compile(r"(?:set (?:local|session|variable)|alter session (?:un)?set) .*"),
    "definition": re.compile(
        r"create (?:unique )?index (?:concurrently )?(?:if not exists )?(?:\S+ )?on (?:only )?<table>(?: .*)?"
        rf"|alter (?:table|(?:materialized )?view) (?:if exists )?(?:only )?<table> {_ALTERATION}(?: .*)?"
        r"|comment on (?:table|(?:materialized )?view|column) <table>(?: \. \S+)? is \S+"
        r"|(?:grant|revoke) [^.]* on (?:table |view )?<table> (?:to|from) .*"
        r"|(?:vacuum )?analy[sz]e (?:table |verbose )?<table>(?: (?:\([^()]*\)|compute statistics.*))?"
        r"|vacuum (?:\([\w ,]*\) |(?:full|freeze|verbose|analy[sz]e) )*<table>(?: \([^()]*\))?"
        r"|reindex table (?:concurrently )?<table>"
        r"|cluster <table>(?: using \S+)?|optimize <table>(?: zorder by .*)?"
    ),
    "rows": re.compile(r"truncate (?:table )?(?:only )?<table>|copy <table> (?:\([^()]*\) )?from 0(?: .*)?"),
}
_OBJECT = r"(?P<kind>table|view|macro|function) (?:if (?:not )?exists )?(?P<schema>pg_temp \. )?(?P<name>\w+)"
_CREATES_TEMPORARY = re.compile(rf"create (?:or replace )?(?:local )?(?:temp|temporary) {_OBJECT} (?!\.)")
_DROPS = re.compile(rf"drop {_OBJECT}")
_TIES_TO_OTHERS = re.compile(r"\b(?:inherits|partition of|references|including|using|location|language)\b")
"""`LIKE ... INCLUDING` copies defaults, which may draw from another table's sequence."""
_WRITES_ROWS = (exp.Insert, exp.Update, exp.Delete, exp.Merge)
_BUILT_IN = """
    age btrim cardinality clock_timestamp current_setting getenv getvariable gen_random_uuid hash hashtext isfinite
    jsonb_build_array jsonb_build_object jsonb_set json_build_array json_build_object make_date now octet_length
    quote_ident quote_literal read_csv_auto read_json read_json_auto read_ndjson read_text regexp_match regexp_matches
    statement_timestamp strip_accents timezone to_json to_jsonb to_tsvector transaction_timestamp
"""
_HARMLESS = frozenset(_BUILT_IN.split())
"""Built-in functions that write nothing, and that the parser does not know."""


def effects(sql: str, table: str, dialects: tuple[str, str], temporary: dict[str, str]) -> set[Effect]:
    """Return what the statements change. `table` is a bare word; the dialects are the text's and the engine's.

    `temporary` has the kind of each temporary object that earlier statements made, by its name. It is brought up to
    date unless an effect is unknown, since the statements are then not run.
    """
    after = dict(temporary)
    found = {
        _effect(sql[tokens[0].start : tokens[-1].end], tokens, table, dialects, after)
        for tokens in split_statements(lex(sql, dialects[0]))
    }
    if "unknown" not in found:
        temporary.clear()
        temporary.update(after)
    return found


def _effect(sql: str, tokens: list[Token], table: str, dialects: tuple[str, str], temporary: dict[str, str]) -> Effect:
    if writing_function(sql, dialects[0]):
        return "unknown"
    outline = " ".join(_plain_name(token) for token in tokens)
    functions = _HARMLESS | {name for name, kind in temporary.items() if kind in ("macro", "function")}
    if created := _CREATES_TEMPORARY.match(outline):
        if not _creates_harmlessly(sql, tokens, dialects[0], functions):
            return "unknown"
        temporary[created["name"]] = created["kind"]
        return "session"
    if dropped := _DROPS.fullmatch(outline):
        is_temporary = temporary.pop(dropped["name"], None) == dropped["kind"]
        return "session" if is_temporary or dropped["schema"] else "unknown"
    tree = _parsed(sql, dialects[0])
    effect = _effect_on(table, tree, tokens, dialects[1], functions)
    # Rows that are written to a temporary view land in the tables behind it.
    tables = (name for name, kind in temporary.items() if kind == "table")
    if effect == "unknown" and any(_effect_on(name, tree, tokens, dialects[1], functions) != effect for name in tables):
        return "session"
    return effect


def _plain_name(token: Token) -> str:
    """Return the token's word in a pattern, with the quotes taken off a name that does not need them."""
    return (
        token.unquoted
        if token.kind == "quoted" and re.fullmatch(r"[a-z_][a-z_0-9]*", token.unquoted)
        else token.pattern_word
    )


def _parsed(sql: str, dialect: str) -> exp.Expr | None:
    try:
        return parse(sql, dialect)[0]
    except SqlError:
        return None


def _creates_harmlessly(sql: str, tokens: list[Token], dialect: str, functions: frozenset[str]) -> bool:
    """Tell whether a temporary object is tied to no other, and its columns, query or expression write nothing."""
    depths = accumulate((token.text == "(") - (token.text == ")") for token in tokens)
    ends = (
        at for at, (token, depth) in enumerate(zip(tokens, depths, strict=True)) if token.word == "as" and not depth
    )
    end = next(ends, len(tokens))
    head, body = " ".join(token.pattern_word for token in tokens[:end]), tokens[end + 1 :]
    if _TIES_TO_OTHERS.search(head):
        return False
    if re.search(r"\b(?:temp|temporary) (?:macro|function)\b", head):
        is_table = len(body) > 1 and body[0].word == "table"
        text = sql[body[is_table].start - tokens[0].start :] if body else ""
        query = tree = _parsed(text if is_table else f"select {text}", dialect)
        # The body of a function in a string is not read, and neither are the defaults of its parameters.
        if not body or body[0].kind == "string" or head.count("(") > 1:
            return False
    else:
        tree = _parsed(sql, dialect)
        query = tree.expression if isinstance(tree, exp.Create) else None
    if tree is None or isinstance(tree, exp.Command) or _may_call_unknown_function(tree, head, functions):
        return False
    return not body or (query is not None and _effect_of_query(query, "") == "nothing")


def _effect_on(
    table: str, tree: exp.Expr | None, tokens: list[Token], engine_dialect: str, functions: frozenset[str]
) -> Effect:
    outline = " ".join(
        _THE_TABLE if token.text.strip('"`').lower() == table else token.pattern_word for token in tokens
    )
    if _may_call_unknown_function(tree, outline, functions):
        return "unknown"
    if isinstance(tree, (exp.Query, exp.Values, *_WRITES_ROWS)):
        return _effect_of_query(tree, table)
    if _REACHES_OTHERS.search(outline):
        return "unknown"
    if re.match(r"set (?!global\b|persist)", outline) and dialect_facts(engine_dialect).set_is_for_session:
        return "session"
    return next((effect for effect, pattern in _HARMLESS_FORMS.items() if pattern.fullmatch(outline)), "unknown")


def _may_call_unknown_function(tree: exp.Expr | None, outline: str, functions: frozenset[str]) -> bool:
    if tree is None or tree.find(exp.Command):
        return bool(
            re.search(r"(?<!\bset)(?<!\boptions)(?<!\btblproperties)(?<!\bby)(?<!\bvacuum)(?<!<table>) \(", outline)
        )
    calls = tree.find_all(exp.Anonymous, exp.AnonymousAggFunc)
    return any(call.name.lower() not in functions or isinstance(call.parent, exp.Dot) for call in calls)


def _effect_of_query(tree: exp.Expr, table: str) -> Effect:
    writes: list[exp.Expr] = []
    for statement in (tree, *(cte.this for cte in tree.find_all(exp.CTE))):
        if isinstance(statement, _WRITES_ROWS):
            writes.append(statement)
        elif not isinstance(statement, exp.Query | exp.Values):
            return "unknown"
    if tree.find(exp.Into) or not all(_writes_only(write, table) for write in writes):
        return "unknown"
    return "rows" if writes else "nothing"


def _writes_only(statement: exp.Expr, table: str) -> bool:
    target = statement.this.this if isinstance(statement.this, exp.Schema) else statement.this
    if not isinstance(target, exp.Table) or target.args.get("joins") or statement.args.get("tables"):
        return False
    return [part.name.lower() for part in target.parts] == [table]
