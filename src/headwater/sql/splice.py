"""A statement with holes where it names tables, so that a run can put stored names in their place.

The user's text is kept, and only the spans of table names are replaced. A stored name differs from the written one, so
a table without an alias gets its own name as one, and qualifiers such as `shop.orders.id` are cut to that alias. When
the dialects differ, the tree is translated with a marker for each table, and the holes are found by the markers.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from itertools import count
from typing import cast

from msgspec import Struct
from sqlglot import exp

from headwater.sql.dialects import dialect_facts
from headwater.sql.known_tables import NOTHING_KNOWN, Known
from headwater.sql.parsing.parser import dialect_named, parse
from headwater.sql.quote import quote_identifier
from headwater.sql.tables import Reference, Scopes
from headwater.sql.text import Hole, Statement
from headwater.sql.tokens.lexer import blank_strings_and_comments
from headwater.sql.tokens.splice_unparsed import mentions
from headwater.sql.transpile.transpiler import give_columns, has_rules, parse_to_translate, translate

_AFTER_TABLE_KEYWORD = re.compile(r"\b(?:table|only\s*\()\s*\Z", re.I)
_BEFORE_STAR = re.compile(r"\s*\*")
_THEN_A_DOT = re.compile(r"""["`\]]?\s*+(?:\.|/[*/]|--|#|\{#)""")
"""Or a comment, which may hide one."""
_MOST_NAMES_SEARCHED = 20


class _Qualifier(Struct, frozen=True):
    """The leading parts of a column's name, which name one of the statement's tables."""

    identifiers: list[exp.Identifier]
    column: exp.Column
    table: Reference


def prepare(
    tree: exp.Expr,
    sql: str,
    dialect: str,
    engine_dialect: str,
    scopes: Scopes | None = None,
    known: Known = NOTHING_KNOWN,
) -> Statement:
    """Return the statement as the engine will get it. When it has to be transpiled, `tree` is used up."""
    if has_rules(dialect, engine_dialect):
        tree, scopes = _parsed_again(tree, sql, dialect, engine_dialect), None
    _respell(tree, known.spellings)
    scopes = scopes or Scopes(sql, dialect)
    references = scopes.references(tree)
    unaliased = {id(reference.node): reference for reference in references if not reference.node.alias}
    qualifiers, clashing = _qualifiers(tree, sql, scopes, unaliased)
    aliases = _aliases([table for table in unaliased.values() if _takes_alias(table, sql, dialect)], clashing, sql)
    # A bare qualifier already says the table's own name, which is its alias unless that was taken.
    qualifiers = [
        qualifier
        for qualifier in qualifiers
        if len(qualifier.identifiers) > 1
        or id(qualifier.table.node) in clashing
        or id(qualifier.table.node) not in aliases
    ]
    if dialect == engine_dialect:
        return _spliced(sql, dialect, references, aliases, qualifiers)
    for table in references:
        if columns := known.tables.get(table.parts):
            give_columns(table.node, columns, dialect, engine_dialect)
    return _transpiled(tree, sql, (dialect, engine_dialect), references, aliases, qualifiers)


def _parsed_again(tree: exp.Expr, sql: str, dialect: str, engine_dialect: str) -> exp.Expr:
    """Return the tree that a translation needs for this statement, which may be one of several in `sql`."""
    trees = parse_to_translate(sql, dialect, engine_dialect)
    return trees[parse(sql, dialect).index(cast(exp.Expression, tree)) if len(trees) > 1 else 0]


def _respell(tree: exp.Expr, spellings: Mapping[str, str]) -> None:
    """Quote every column and alias of such a name alike, so that they go on meaning each other."""
    for identifier in list(tree.find_all(exp.Identifier)) if spellings else ():
        names_a_table = isinstance(identifier.parent, exp.Table | exp.TableAlias) and identifier.arg_key != "columns"
        is_qualifier = isinstance(identifier.parent, exp.Column) and identifier.arg_key != "this"
        if not names_a_table and not is_qualifier and (spelling := spellings.get(identifier.name.lower())):
            identifier.set("this", spelling)
            identifier.set("quoted", True)


def prepare_unparsed(sql: str, dialect: str, tables: Iterable[tuple[str, ...]]) -> Statement:
    """Do as `prepare` does for SQL that is not parsed: `tables` are found by their names, in full or bare."""
    found = mentions(sql, dialect, tables)
    sharing: dict[str, set[tuple[str, ...]]] = {}
    for mention in found:
        if mention.clause is not None:
            sharing.setdefault(f"{mention.clause} {mention.table[-1].lower()}", set()).add(mention.table)
    clashing = {table for group in sharing.values() if len(group) > 1 for table in group}
    aliases: dict[tuple[str, ...], str] = {}
    for mention in found:
        if mention.clause is not None and mention.table not in aliases:
            name = _unused("_".join(mention.table), sql, aliases.values()) if mention.table in clashing else None
            aliases[mention.table] = _quoted(name or mention.name, mention.quoted, dialect)
    holes = []
    for mention in found:
        alias = aliases.get(mention.table)
        if mention.qualifies and alias:
            holes.append(Hole(mention.span, None, alias))
        else:
            holes.append(Hole(mention.span, mention.table, "" if mention.clause is None else f" AS {alias}"))
    return Statement(sql, tuple(holes))


def _qualifiers(
    tree: exp.Expr, sql: str, scopes: Scopes, unaliased: dict[int, Reference]
) -> tuple[list[_Qualifier], set[int]]:
    """Return the qualifiers that name a table with no alias, and the tables that cannot go by their own last name."""
    qualifiers: list[_Qualifier] = []
    clashing: set[int] = set()
    for node_id, table in unaliased.items():
        neighbours = next(scopes.sources_named(scopes.key(table.identifiers[-1]), table.node), [])
        if len(neighbours) > 1 and any(source is table.node for source in neighbours):
            clashing.add(node_id)
    last_names = {table.identifiers[-1].name.lower() for table in unaliased.values()}
    for column in tree.find_all(exp.Column) if _may_qualify(last_names, sql) else ():
        if not column.args.get("table"):
            continue
        path = [part for part in column.parts[:-1] if isinstance(part, exp.Identifier)]
        for length in range(min(len(path), 3), 0, -1):
            if path[length - 1].name.lower() not in last_names:
                continue
            named, shadowed = _table_named(path[:length], column, scopes, unaliased)
            if named:
                qualifiers.append(_Qualifier(path[:length], column, named))
                clashing.update([id(named.node)] if shadowed else [])
                break
    return qualifiers, clashing


def _may_qualify(names: set[str], sql: str) -> bool:
    """Tell quickly whether one of the names may stand before a dot. Walking the tree costs far more."""
    if len(names) > _MOST_NAMES_SEARCHED or not all(name.isidentifier() and name.isascii() for name in names):
        return True
    text = sql.lower()
    for name in names:
        start = -1
        while (start := text.find(name, start + 1)) >= 0:
            if _THEN_A_DOT.match(text, start + len(name)):
                return True
    return False


def _table_named(
    path: list[exp.Identifier], column: exp.Expr, scopes: Scopes, unaliased: dict[int, Reference]
) -> tuple[Reference | None, bool]:
    """Return the table that a qualifier means, and whether a nearer FROM item has the same last name."""
    keys = [scopes.key(part) for part in reversed(path)]
    if keys[-1] != keys[0] and next(scopes.sources_named(keys[-1], column), None):
        return None, False  # `o.items.price` is a field of `o`, whatever else is called `items`.
    for depth, sources in enumerate(scopes.sources_named(keys[0], column)):
        tables = [unaliased[id(source)] for source in sources if id(source) in unaliased]
        if len(path) == 1:
            return (tables[0] if len(tables) == len(sources) == 1 else None), False
        for table in sorted(tables, key=lambda each: -len(each.identifiers)):
            if all(scopes.key(part) == key for part, key in zip(reversed(table.identifiers), keys, strict=False)):
                return table, depth > 0
    return None, False


def _takes_alias(reference: Reference, sql: str, dialect: str) -> bool:
    """Tell whether an alias may stand right after the name."""
    table, (start, end) = reference.node, reference.span
    if not isinstance(table.parent, exp.From | exp.Join | exp.Subquery | exp.Update | exp.Delete | exp.Merge):
        return False
    if isinstance(table.parent, exp.Subquery) and not table.args.get("joins"):
        return False
    if isinstance(table.parent, exp.Update | exp.Delete) and not dialect_facts(dialect).alias_after_write_target:
        return False
    if any(table.args.get(clause) for clause in ("pivots", "partition", "changes")):
        return False
    if (table.args.get("version") or table.args.get("when")) and not dialect_facts(dialect).alias_before_time_travel:
        return False
    if table.args.get("sample") and dialect_named(dialect).ALIAS_POST_TABLESAMPLE:
        return False
    if _follows_table_keyword(sql, start, dialect):
        return False
    return not _BEFORE_STAR.match(sql, end)


def _follows_table_keyword(sql: str, start: int, dialect: str) -> bool:
    if not _AFTER_TABLE_KEYWORD.search(sql, max(0, start - 80), start):
        return False
    # Only now is it worth seeing whether the word ends a comment.
    return bool(_AFTER_TABLE_KEYWORD.search(blank_strings_and_comments(sql[:start], dialect)))


def _aliases(tables: list[Reference], clashing: set[int], sql: str) -> dict[int, exp.Identifier]:
    aliases: dict[int, exp.Identifier] = {}
    made: list[str] = []
    for table in tables:
        own = table.identifiers[-1]
        if id(table.node) in clashing:
            made.append(_unused("_".join(table.parts), sql, made))
            aliases[id(table.node)] = exp.Identifier(this=made[-1], quoted=True)
        elif not own.name.endswith("*"):
            aliases[id(table.node)] = exp.Identifier(this=own.name, quoted=own.quoted)
    return aliases


def _unused(name: str, sql: str, taken: Iterable[str]) -> str:
    # Short enough for Postgres, which cuts longer names without a word.
    stem = re.sub(r"\W", "_", name, flags=re.ASCII).lower()[:50]
    text = " ".join([sql, *taken]).lower()
    return next(candidate for number in count(1) if (candidate := f"{stem}_{number}") not in text)


def _quoted(name: str, quoted: bool, dialect: str) -> str:
    """Quote a name in the case that the dialect folds it to. An alias needs quotes for a name such as `marts.order`."""
    return quote_identifier(name if quoted else dialect_facts(dialect).folded(name), dialect)


def _spliced(
    sql: str,
    dialect: str,
    references: list[Reference],
    aliases: dict[int, exp.Identifier],
    qualifiers: list[_Qualifier],
) -> Statement:
    written = {node_id: _quoted(alias.name, alias.quoted, dialect) for node_id, alias in aliases.items()}
    holes = {}
    for qualifier in qualifiers:
        first, last = qualifier.identifiers[0].meta, qualifier.identifiers[-1].meta
        if "start" in first and "end" in last:
            span, alias = (first["start"], last["end"] + 1), written.get(id(qualifier.table.node))
            holes[span] = Hole(span, None, alias) if alias else Hole(span, qualifier.table.parts)
    for table in references:
        alias = written.get(id(table.node))
        holes[table.span] = Hole(table.span, table.parts, f" AS {alias}" if alias else "")
    return Statement(sql, tuple(holes[span] for span in sorted(holes)))


def _transpiled(
    tree: exp.Expr,
    sql: str,
    dialects: tuple[str, str],
    references: list[Reference],
    aliases: dict[int, exp.Identifier],
    qualifiers: list[_Qualifier],
) -> Statement:
    """Translate the statement.

    Each table goes through the generator as a marker, which then shows where its hole is.
    """
    marker = _unused("headwater_table", sql, ()) + "_"
    markers = {id(table.node): f"{marker}{number}" for number, table in enumerate(references)}
    for qualifier in qualifiers:
        node_id = id(qualifier.table.node)
        _requalify(qualifier, aliases[node_id].copy() if node_id in aliases else exp.to_identifier(markers[node_id]))
    for table in references:
        node_id = id(table.node)
        table.node.set("catalog", None)
        table.node.set("db", None)
        table.node.set("this", exp.to_identifier(markers[node_id]))
        table.node.meta.pop("quoted_table", None)
        if node_id in aliases:
            table.node.set("alias", exp.TableAlias(this=aliases[node_id]))

    pieces = re.split(rf"[\"`\[]?{marker}(\d+)[\"`\]]?", translate(tree, sql, *dialects), flags=re.I)
    holes, length = [], len(pieces[0])
    for index in range(1, len(pieces), 2):
        table = references[int(pieces[index])]
        pieces[index] = ".".join(_quoted(part.name, part.quoted, dialects[1]) for part in table.identifiers)
        holes.append(Hole((length, length + len(pieces[index])), table.parts))
        length += len(pieces[index]) + len(pieces[index + 1])
    return Statement("".join(pieces), tuple(holes), verbatim=False)


def _requalify(qualifier: _Qualifier, name: exp.Identifier) -> None:
    own, *fields = qualifier.column.parts[len(qualifier.identifiers) :]
    column = exp.Column(this=own, table=name)
    qualifier.column.replace(exp.Dot.build([column, *fields]) if fields else column)
