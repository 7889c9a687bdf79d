"""What one statement of any kind reads and writes."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Literal

from msgspec import Struct
from sqlglot import exp

from headwater.lineage.resolve.dml import conditional_inserts, target_of, write
from headwater.lineage.resolve.from_clause.items import distinctly_named, table_parts, table_path
from headwater.lineage.resolve.identifiers import display_name
from headwater.lineage.resolve.query import resolve, with_ctes
from headwater.lineage.resolve.resolved import STAR, RelationField, ResolvedRelation, ResolvedRows
from headwater.lineage.resolve.scope import Scope, StatementContext
from headwater.lineage.resolve.tables import with_column_names
from headwater.lineage.spans import span_of
from headwater.lineage.values import LineageWarning
from headwater.sql.dialects import words
from headwater.sql.text import Span, SqlError

Verb = Literal["read", "create table", "create view", "insert", "update", "delete", "merge", "alter", "drop"]
Parts = tuple[str, ...]

_WRITES: dict[type, Verb] = {exp.Insert: "insert", exp.Update: "update", exp.Delete: "delete", exp.Merge: "merge"}
_MAY_MOVE_DATA = words(
    "BEGIN BULK CALL COPY DELETE DO EXEC EXECUTE FETCH GOTO IF INSERT LOAD MERGE REPLACE SELECT UPDATE UPSERT "
    "WHILE WITH"
)
_ONLY_NAME_WRITES = frozenset({"GRANT", "REVOKE", "DENY", "COMMENT", "SHOW"})
_MOVES_DATA = re.compile(r"\b(select|insert|update|delete|merge|into|exec|execute|swap|exchange|switch|append)\b", re.I)
_HOLDS_SQL = re.compile(r"\b(select|insert|update|delete|merge|call)\s", re.IGNORECASE)
_HOLDS_DATA = re.compile(r"\b(table|view|function|proc|procedure|trigger|rule|task|pipe|stream|synonym|macro)\b", re.I)
_ONLY_DESCRIBES = re.compile(r"\s*(sys\.)?sp_(add|update|drop)extendedproperty\b", re.IGNORECASE)
_BARE_STATEMENTS = words("checkpoint vacuum end start return reset savepoint discard unset")


class DeclaredColumns(Struct, frozen=True):
    """The columns that a CREATE TABLE lists."""

    types: Mapping[str, str | None]
    generated: Mapping[str, list[str]] = {}
    """For a computed column, the columns that it reads."""
    complete: bool = True


class StatementEffect(Struct, frozen=True):
    """A statement's columns, and the table that they go to."""

    verb: Verb
    target: Parts | None
    relation: ResolvedRelation
    changes_rows: bool = True
    declared: DeclaredColumns | None = None
    """Set for a table that is created with no rows."""
    actions: tuple[exp.Expr, ...] = ()
    """Of an ALTER TABLE."""


def targets(tree: exp.Expr) -> list[tuple[Verb, Parts]]:
    """Return the tables that a statement changes, read from its surface."""
    return [*((_WRITES[type(node)], _parts(target_of(node))) for node in _writes_in_ctes(tree)), *_own_targets(tree)]


def _writes_in_ctes(tree: exp.Expr) -> list[exp.Expr]:
    holders = [tree, tree.args.get("expression")]
    clauses = [holder.args.get("with_") for holder in holders if isinstance(holder, exp.Expr)]
    return [cte.this for clause in clauses if clause for cte in clause.expressions if type(cte.this) in _WRITES]


def _own_targets(tree: exp.Expr) -> list[tuple[Verb, Parts]]:
    if type(tree) in _WRITES:
        return [(_WRITES[type(tree)], _parts(target_of(tree)))]
    if isinstance(tree, exp.MultitableInserts):
        return [("insert", _parts(target_of(insert))) for insert in tree.find_all(exp.Insert)]
    if isinstance(tree, exp.Query):
        return [("create table", _parts(into.this))] if (into := _into(tree)) else []
    if isinstance(tree, exp.Cache):
        return [("create table", _parts(tree.this))] if tree.expression else []
    kind = str(tree.args.get("kind") or "").upper()
    if not kind.endswith(("TABLE", "VIEW")):
        return []
    if isinstance(tree, exp.Create):
        return [("create view" if kind.endswith("VIEW") else "create table", _parts(tree.this))]
    if isinstance(tree, exp.Drop):
        return [("drop", _parts(table)) for table in tree.args.get("tables") or ()]
    if isinstance(tree, exp.Alter):
        if rename := tree.find(exp.AlterRename):
            return [("create table", _parts(rename.this)), ("drop", _parts(tree.this))]
        return [("alter", _parts(tree.this))]
    return []


def _parts(table: exp.Expr) -> Parts:
    return table_parts(table_path(table.this if isinstance(table, exp.Schema) else table))


def _into(query: exp.Expr) -> exp.Expr | None:
    while isinstance(query, exp.SetOperation | exp.Subquery):
        query = query.this
    into = query.args.get("into")
    return into if into and isinstance(into.this, exp.Table) and type(into.this.this) is exp.Identifier else None


def effects(tree: exp.Expr, span: Span, context: StatementContext) -> list[StatementEffect]:
    """Return an effect for each table that the statement changes, or else one for what it reads."""
    found = []
    for node in _writes_in_ctes(tree):
        holder = node.parent and node.parent.parent and node.parent.parent.parent
        done = write(node, with_ctes(node, with_ctes(holder or tree, Scope(context), before=node.parent)))
        found.append(StatementEffect(_WRITES[type(node)], done.target, done.written, done.changes_rows))
    return [*found, *_own_effects(tree, span, context)]


def _own_effects(tree: exp.Expr, span: Span, context: StatementContext) -> list[StatementEffect]:
    scope, changed = Scope(context), _own_targets(tree)
    if type(tree) in _WRITES:
        done = write(tree, with_ctes(tree, scope))
        return [StatementEffect(_WRITES[type(tree)], done.target, done.written, done.changes_rows)]
    if isinstance(tree, exp.MultitableInserts):
        return [StatementEffect("insert", done.target, done.written) for done in conditional_inserts(tree, scope)]
    if isinstance(tree, exp.Query | exp.Values | exp.Pivot):
        relation = resolve(tree, scope)
        if not changed and (variable := _variable_written(tree, context.sql[slice(*span)])):
            message = "what this variable is given is not traced to where it is used"
            context.errors[LineageWarning("unknown_construct", message, span_of(variable))] = None
        return [StatementEffect(*changed[0], relation) if changed else StatementEffect("read", None, relation)]
    if changed:
        return [_definition(tree, verb, target, scope) for verb, target in changed]
    if isinstance(tree, exp.Copy) and isinstance(tree.this, exp.Query):
        return [StatementEffect("read", None, resolve(tree.this, scope))]
    if isinstance(tree, exp.Copy | exp.LoadData) and isinstance(tree.this, exp.Table | exp.Schema):
        if isinstance(tree, exp.Copy) and not tree.args.get("kind"):
            return [StatementEffect("read", None, resolve(tree.this.find(exp.Table) or tree.this, scope))]
        if tree.this.name.startswith("@") and (sources := tree.args.get("files")):
            return [StatementEffect("read", None, resolve(sources[0], scope))]
        # Rows from a file come from no column.
        return [StatementEffect("insert", _parts(tree.this), _untraced(tree, span, context))]
    return [StatementEffect("read", None, _untraced(tree, span, context))]


def _variable_written(query: exp.Expr, text: str) -> exp.Expr | None:
    """Return the place of a `SELECT ... INTO :v` or of MySQL's `@v := a`."""
    assignments = query.find_all(exp.PropertyEQ) if ":=" in text else ()
    into = query.args.get("into") if isinstance(query, exp.Select) else None
    return into or next((node for node in assignments if type(node.this) is exp.Parameter), None)


def _definition(tree: exp.Expr, verb: Verb, target: Parts, scope: Scope) -> StatementEffect:
    context, nothing = scope.context, ResolvedRelation([], ResolvedRows())
    if verb in ("drop", "alter"):
        if (swap := tree.find(exp.SwapTable)) is not None:
            warning = LineageWarning("unknown_construct", "the rows that SWAP moves are not traced", span_of(swap))
            nothing = ResolvedRelation([], ResolvedRows(warning=warning))
        return StatementEffect(verb, target, nothing, actions=tuple(tree.args.get("actions") or ()))
    if isinstance(tree, exp.Alter):
        return StatementEffect(verb, target, context.table_of(_parts(tree.this), tree.this))
    listed = tree.this.expressions if isinstance(tree.this, exp.Schema) else []
    columns = [column for column in listed if isinstance(column, exp.Identifier | exp.ColumnDef | exp.Literal)]
    clone = tree.args.get("clone")
    query = clone.this if clone else tree.expression
    if not query:
        return StatementEffect(verb, target, nothing, declared=_declared(tree, columns, context))
    relation = resolve(query, with_ctes(tree, scope))
    if context.dialect.create_as_matches_by_name and verb == "create table":
        return StatementEffect(verb, target, relation)
    return StatementEffect(verb, target, distinctly_named(with_column_names(relation, columns, context), scope))


def _declared(create: exp.Expr, columns: Sequence[exp.Expr], context: StatementContext) -> DeclaredColumns:
    inherited: list[RelationField] = []
    for model in create.find_all(exp.LikeProperty, exp.InheritsProperty):
        for table in model.find_all(exp.Table):
            inherited += context.table_of(_parts(table), table).fields
    for partitioning in create.find_all(exp.PartitionedByProperty):
        columns = [*columns, *partitioning.find_all(exp.ColumnDef)]
    types = {field.name: field.value.type for field in inherited if field.name != STAR}
    generated = {}
    for column in columns:
        name = display_name(column.this if isinstance(column, exp.ColumnDef) else column)
        kind = column.args.get("kind")
        types[name] = kind.sql() if kind else None
        if formula := column.find(exp.ComputedColumnConstraint, exp.GeneratedAsIdentityColumnConstraint):
            generated[name] = [part.name.lower() for part in formula.find_all(exp.Column)]
    return DeclaredColumns(types, generated, complete=bool(types) and all(field.name != STAR for field in inherited))


def _untraced(tree: exp.Expr, span: Span, context: StatementContext) -> ResolvedRelation:
    """Return the relation of a statement with no columns, with a warning if it may move data all the same."""
    sql = context.sql
    word = sql[span[0] : span[0] + 40].split(maxsplit=1)[0].rstrip(";")
    at = (span[0], span[0] + len(word))
    if isinstance(tree, exp.Condition | exp.Alias | exp.Star | exp.Tuple) and word.lower() not in _BARE_STATEMENTS:
        raise SqlError(f"syntax error at `{word}`: no statement starts like this", at)
    if isinstance(tree, exp.Command) and tree.meta_get("unread"):
        hides_data = True
    elif isinstance(tree, exp.Command | exp.Execute):
        text = sql[at[1] : span[1]]
        only_names = word.upper() in _ONLY_NAME_WRITES or (word.upper() == "EXPLAIN" and "analy" not in text.lower())
        may_move = word.upper() in _MAY_MOVE_DATA and not _ONLY_DESCRIBES.match(text)
        may_move |= word.upper() == "CREATE" and _HOLDS_DATA.search(text) is not None
        only_names |= _ONLY_DESCRIBES.match(text) is not None
        hides_data = may_move or (not only_names and _MOVES_DATA.search(text) is not None)
    else:
        hides_data = not isinstance(tree, exp.Describe) and tree.find(exp.Query, *_WRITES, exp.Heredoc) is not None
        if isinstance(tree, exp.Create) and isinstance(tree.this, exp.UserDefinedFunction) and tree.expression:
            hides_data = hides_data and (tree.expression.find(exp.Heredoc) is not None or _reads_tables(tree))
            body = (
                next(tree.expression.iter_expressions(), None)
                if type(tree.expression) is exp.Block
                else tree.expression
            )
            if isinstance(body, exp.Literal | exp.RawString):
                hides_data = tree.args["kind"].upper() == "PROCEDURE" or _HOLDS_SQL.search(body.name) is not None
    warning = LineageWarning("unknown_construct", f"what this {word.upper()} reads and writes is not traced", at)
    return ResolvedRelation([], ResolvedRows(warning=warning if hides_data else None))


def _reads_tables(function: exp.Create) -> bool:
    """Tell whether a function's body names a table that is none of its CTEs, aliases or parameters."""
    own = {name.name.lower() for name in function.find_all(exp.TableAlias)}
    own |= {column.name.lower() for alias in function.find_all(exp.TableAlias) for column in alias.columns}
    own |= {parameter.name.lower() for parameter in function.this.expressions}
    return any(
        table.parts[0].name.lower() not in own for table in function.expression.find_all(exp.Table) if table.parts
    )
