"""Translates a statement by the rules of a pair of dialects, from its innermost expressions outwards.

An expression that a rule rewrites becomes a node that holds finished text. The clauses around it stay a tree, which
sqlglot writes.
"""

from __future__ import annotations

import re
from decimal import Decimal

from msgspec.structs import replace
from sqlglot import exp
from sqlglot.errors import ErrorLevel

from headwater.sql.effects.file_reads import FILE_FUNCTION
from headwater.sql.parsing.parser import dialect_named
from headwater.sql.transpile.by_rules.binder import bound, duckdb_spelling
from headwater.sql.transpile.by_rules.calls import Form, form_of, function
from headwater.sql.transpile.by_rules.operands import Operand
from headwater.sql.transpile.by_rules.pair import Pair
from headwater.sql.transpile.by_rules.rules import SAME, Call, Modifiers, string_operand
from headwater.sql.transpile.by_rules.syntax import normalized, require_known_clauses, row_as_object, unwrapped
from headwater.sql.transpile.by_rules.templates import Templates
from headwater.sql.transpile.query_walk import UNKNOWN_ROWS, Field, QueryWalk, Rows, Scope, type_of, typed
from headwater.sql.transpile.refusals import NoTranslationError, refused_at, span_of

_CONDITIONS = (exp.Not, exp.Is, exp.Exists, exp.Boolean)
_WRAPPERS = (exp.Window, exp.Filter, exp.WithinGroup, exp.IgnoreNulls, exp.RespectNulls)
_PARTS = (exp.If, exp.Any, exp.All, exp.Window, exp.Kwarg)
"""These are parts of other expressions, which decide about them."""
_VALUES = (exp.Condition, exp.Func, exp.Binary, exp.Lambda, exp.Comprehension, exp.Parameter, exp.PositionalColumn)
_ASSIGNS = (exp.Update, exp.OnConflict, exp.SetItem)
_ROW = "STRUCT(whole_row INTEGER)"
_OPERATORS = (exp.Binary, exp.Unary, exp.Predicate)


class Translator(QueryWalk):
    def __init__(self, pair: Pair, *, pretty: bool) -> None:
        self._pair = pair
        self._templates = Templates(pair)
        self._generator = dialect_named(pair.target).generator(unsupported_level=ErrorLevel.IMMEDIATE, comments=False)
        # The generator would indent the lines of a string, but for those that it has marked so.
        self._line_break = self._generator.SENTINEL_LINE_BREAK if pretty else "\n"

    def expression(self, node: exp.Expr, scope: Scope) -> None:
        with refused_at(node, self._pair.target):
            if (plain := normalized(node, self._pair.source)) is not None:
                self.visit(plain, scope)
            elif isinstance(node, exp.Literal | exp.Null):
                self._literal(node)
            elif isinstance(node, exp.DataType):
                node.replace(exp.DataType(this=exp.DType.USERDEFINED, kind=self._pair.type_named(node)))
            elif isinstance(node, exp.EQ) and isinstance(node.parent, _ASSIGNS):
                self.visit(node.right, scope)
            elif isinstance(node, _WRAPPERS) and node.arg_key != "windows":
                self._aggregate(node, scope)
            elif isinstance(node, exp.Dot) and isinstance(node.expression, exp.Anonymous):
                self._qualified_call(node, scope)
            elif form := form_of(node):
                self._call(node, form, scope)
            else:
                self._other(node, scope)

    def query(self, node: exp.Expr, outer: Scope) -> Rows:
        if (
            isinstance(node, exp.Values)
            and isinstance(node.parent, exp.From | exp.Join)
            and not node.alias_column_names
        ):
            name, first = ("column", 1) if self._pair.source == "postgres" else ("col", 0)
            names = [exp.to_identifier(f"{name}{first + n}") for n in range(len(node.expressions[0].expressions))]
            node.set("alias", exp.TableAlias(this=exp.to_identifier(node.alias or "_values"), columns=names))
        return super().query(node, outer)

    def _other(self, node: exp.Expr, scope: Scope) -> None:
        is_value = isinstance(node, _VALUES)
        if is_value and not isinstance(node, (*_CONDITIONS, *_PARTS, exp.Paren)):
            raise NoTranslationError(f"{_named(node)} has no translation that is known to give the same values")
        self.visit_parts(node, scope)
        if isinstance(node.parent, exp.Order) and not isinstance(node.parent.parent, exp.Query):
            self._convert(node.this, self._pair.sort_key)
        is_inner = isinstance(node, exp.Paren | exp.Kwarg)
        inner = node.expression if isinstance(node, exp.Kwarg) else node.this
        typed(node, "BOOLEAN" if isinstance(node, _CONDITIONS) else type_of(inner) if is_inner else None)

    def _literal(self, node: exp.Expr) -> None:
        if isinstance(node, exp.Null) or node.is_string:
            typed(node, "VARCHAR" if node.is_string else '"NULL"')
            return
        if "e" in node.name.lower() and self._pair.source == "postgres":
            node.set("this", re.sub(r"^\d+$", r"\g<0>.", f"{Decimal(node.name):f}"))
        columns = bound(f"SELECT {node.name}", ())
        typed(node, columns[0][1] if columns else None)
        if "e" in node.name.lower() and self._pair.target == "postgres":
            self._replace(node, Operand(f"CAST({node.name} AS DOUBLE PRECISION)", "DOUBLE"))

    def _call(self, node: exp.Expr, form: Form, scope: Scope, modifiers: Modifiers = Modifiers()) -> None:  # noqa: B008
        if isinstance(node, exp.Anonymous) and unwrapped(node).is_modified:
            self._aggregate(node, scope)
            return
        parts = self._visited(form, scope)
        if isinstance(node, exp.Case):
            for condition in filter(None, [node.this, *(branch.this for branch in node.args["ifs"])]):
                self.visit(condition, scope)
        call = Call(form.name, [self._operand(part) for part in parts], form.written, self._pair.target, modifiers)
        call.is_shown = isinstance(node.parent, exp.Alias | exp.Select) or (
            isinstance(node.parent, exp.Anonymous) and node.parent.name.lower() in ("concat", "concat_ws", "format")
        )
        name = node.name if isinstance(node, exp.Anonymous) else node.meta.get("call", "")
        if name.lower() == form.name and self._is_the_users(form.name):
            call.name = name
            call.operands = [
                replace(each, sql=f"{each.keyword} => {each.sql}", is_atom=True) if each.keyword else each
                for each in call.operands
            ]
            self._replace(node, replace(self._templates.filled(call, SAME), type=None))
            return
        template = self._templates.chosen(call, self._pair.rules)
        changed = {place: call[place] for place in call.conversions}
        result = self._templates.filled(call, template)
        if form.stays and template == SAME:
            for place, operand in changed.items():
                self._replace(parts[place], operand)
            typed(node, "BOOLEAN" if isinstance(node, exp.Predicate) else result.type)
        else:
            self._replace(node, replace(result, type="BOOLEAN") if isinstance(node, exp.Predicate) else result)

    def _is_the_users(self, name: str) -> bool:
        return not (name in self._pair.rules or self._pair.is_built_in(name))

    def _visited(self, form: Form, scope: Scope) -> list[exp.Expr]:
        """Visit the operands of a call, and return what stands in their places then."""
        parts: list[exp.Expr] = []
        for operand in form.operands:
            parent = operand.parent or exp.Paren(this=operand)
            key, index = operand.arg_key or "this", operand.index
            if isinstance(parent, exp.Lambda):
                item = Field(parts[-1].name, self._operand(parts[0]).element)
                scope = Scope(scope, sources=[(None, Rows((item,)))])
                for name in [each for each in operand.find_all(exp.Identifier) if each.name == item.name]:
                    if not isinstance(name.parent, exp.Column):
                        name.replace(exp.column(name.copy()))
                operand = parent.this
            if not isinstance(operand, exp.DataType):
                self.visit(operand, scope)
            parts.append(parent.args[key] if index is None else parent.args[key][index])
        return parts

    def _aggregate(self, node: exp.Expr, scope: Scope) -> None:
        found = unwrapped(node)
        if not isinstance(found.call, exp.Anonymous):
            raise NoTranslationError(f"{_named(found.call)} is not known as an aggregate or a window function")
        for clause in filter(None, (found.order, found.filter, found.window)):
            self.visit_parts(clause, scope, but=() if clause is found.filter else ("this",))
        modifiers = Modifiers(
            distinct=found.distinct,
            order=f"ORDER BY {', '.join(map(self._generator.sql, found.order.expressions))}" if found.order else "",
            ignores_nulls=found.ignores_nulls,
            filter=self._generator.sql(found.filter.this) if found.filter else "",
            window=self._over(found.window) if found.window else "",
            descends=bool(found.within and found.within.args.get("desc")),
        )
        form = function(found.call.name.lower(), *found.arguments)
        if found.within:
            key = f"{{{len(form.operands)}}}"
            direct = ", ".join(f"{{{place}}}" for place in range(len(form.operands)))
            written = f"{form.name}({direct}) WITHIN GROUP (ORDER BY {key}{' DESC' * modifiers.descends}){{over}}"
            form = Form(f"{form.name}:within", [*form.operands, found.within.this], written)
        holder = exp.Tuple()
        node.replace(holder)
        holder.meta.update(start=span_of(node)[0], end=span_of(node)[1] - 1, call=found.call.name)
        self._call(holder, form, scope, modifiers)

    def _over(self, window: exp.Window) -> str:
        clause = exp.Window(**{key: value for key, value in window.args.items() if key != "this"})
        return self._generator.sql(clause).strip()

    def _qualified_call(self, node: exp.Dot, scope: Scope) -> None:
        """Keep a call with a schema, which names a function of the user's, or read `x.f(y)` as `f(x, y)`."""
        call, owner = node.expression, node.this
        if owner.name.lower() == "pg_catalog":
            self.visit(node.replace(call), scope)
        elif (
            self._pair.source == "duckdb"
            and not self._is_the_users(call.name.lower())
            and _may_be_a_value(owner, scope)
        ):
            first = exp.column(owner) if isinstance(owner, exp.Identifier) else owner
            call.set("expressions", [first, *call.expressions])
            self.visit(node.replace(call), scope)
        else:
            self.visit_parts(call, scope)

    def table_function(self, node: exp.Expr, scope: Scope) -> Rows:
        with refused_at(node, self._pair.target):
            inner = node if isinstance(node, exp.Unnest) else node.this
            form = form_of(inner)
            if form is None or node.args.get("db") or self._is_left_to_the_target(form.name):
                self.visit_parts(inner, scope, but=("expressions",) if FILE_FUNCTION.fullmatch(inner.name) else ())
                return UNKNOWN_ROWS.renamed(node.alias_column_names)
            operands = [self._operand(part) for part in self._visited(form, scope)]
            call = Call(form.name, operands, form.written, self._pair.target)
            template = self._templates.chosen(call, self._pair.table_functions)
            types = [
                type_ for _, type_ in self._templates.columns(replace(call, operands=list(call.operands)), template)
            ]
            names = self._pair.column_names.get(form.name) or (form.name,) * (
                len(operands) if form.name == "unnest" else 1
            )
            if (
                len(names) == 1
                and node.alias
                and self._pair.source == "postgres"
                and form.name not in self._pair.column_names
            ):
                names = (node.alias,)
            fields = [Field(name, types[place] if place < len(types) else None) for place, name in enumerate(names)]
            return self._write_table_function(node, inner, self._templates.filled(call, template).sql, fields)

    def _is_left_to_the_target(self, name: str) -> bool:
        """Tell whether a function in FROM is the user's own, or one by which the target reads files."""
        reads_files = self._pair.target == "duckdb" and bool(FILE_FUNCTION.fullmatch(name))
        return reads_files or (self._is_the_users(name) and name not in self._pair.table_functions)

    def _write_table_function(self, node: exp.Expr, inner: exp.Expr, sql: str, fields: list[Field]) -> Rows:
        alias, offset = node.args.get("alias"), inner.args.get("offset")
        given = [*(alias.columns if alias else ()), *([offset] if isinstance(offset, exp.Identifier) else ())]
        is_scalar = len(fields) == 1
        if offset or node.args.get("ordinality"):
            if sql.startswith("("):
                raise NoTranslationError("WITH ORDINALITY is known only for a function that gives one column")
            sql, fields = f"{sql} WITH ORDINALITY", [*fields, Field("ordinality", "BIGINT")]
        names = [*given, *(exp.to_identifier(field.name) for field in fields[len(given) :])]
        table = alias.this if alias and alias.this else exp.to_identifier(fields[0].name)
        lateral = "LATERAL " * (sql.startswith("(") and isinstance(node.parent, exp.Join))
        written = exp.Table(this=exp.var(lateral + sql), alias=exp.TableAlias(this=table.copy(), columns=names))
        written.set("joins", node.args.get("joins"))
        node.replace(written)
        rows = Rows(tuple(fields), is_scalar=is_scalar and len(fields) == 1)
        return rows.renamed([name.name for name in given])

    def common_type(self, values: list[exp.Expr]) -> str | None:
        with refused_at(values[0], self._pair.target):
            call = Call("case", [self._operand(value) for value in values], "coalesce({*})", self._pair.target)
            self._templates.chosen(call, self._pair.rules)
            for place in call.conversions:
                if values[place].parent is None and call[place].type != type_of(values[place]):
                    raise NoTranslationError("the branches of this UNION have different types; cast them to one")
                self._replace(values[place], call[place])
            distinct = list(
                {each.type: each for each in sorted(call.operands, key=lambda each: not each.fixed)}.values()
            )
            return self._templates.type_of_written(replace(call, operands=distinct, given=len(distinct)))

    def before_items(self, select: exp.Select, scope: Scope) -> None:
        require_known_clauses(select, self._pair.target)
        for rewrite in self._pair.before_items:
            with refused_at(select, self._pair.target):
                rewrite(select, scope)
        if having := select.args.get("having"):
            having.meta["grouped"] = _names_grouped_by(select)

    def after_query(self, query: exp.Query, scope: Scope, rows: Rows) -> None:
        if not isinstance(query, exp.Select):
            require_known_clauses(query, self._pair.target)
        for rewrite in self._pair.after_query:
            with refused_at(query, self._pair.target):
                rewrite(query, scope, rows)

    def alias_read(self, column: exp.Column, selected: exp.Expr) -> None:
        """Write the expression out, since few dialects let one read a selected name."""
        if isinstance(column.parent, exp.Group):
            typed(column, type_of(selected))
        else:
            self._replace(column, replace(self._operand(selected), number=None))

    def is_alias_in_having(self, column: exp.Column) -> bool:
        """In DuckDB's HAVING it does, outside an aggregate, unless the rows are grouped by that column."""
        holder = column.parent
        while isinstance(holder, _OPERATORS):
            holder = holder.parent
        if self._pair.source != "duckdb" or not isinstance(holder, exp.Having):
            return False
        return column.name.lower() not in holder.meta.get("grouped", (column.name.lower(),))

    def row_read(self, column: exp.Column, rows: Rows, scope: Scope) -> None:
        fields: dict[str, exp.Expr] = {
            each.name: exp.column(each.name, column.this.copy(), quoted=True) for each in rows.fields
        }
        if self._pair.source == "postgres" and rows.is_complete and (made := row_as_object(column, fields)):
            self.visit(made, scope)
        else:
            typed(column, _ROW)

    def field_read(self, column: exp.Column, scope: Scope) -> None:
        """Read `a.b.c` as a path into the JSON of the column `a`."""
        first, *keys = column.parts
        value: exp.Expr = exp.column(first.copy())
        for key in keys:
            value = exp.Operator(this=value, operator="->", expression=exp.Literal.string(key.name))
        self.visit(column.replace(value), scope)

    def _convert(self, node: exp.Expr, template: str) -> None:
        operand = self._operand(node)
        if (converted := self._templates.through(template, operand)).sql != operand.sql:
            self._replace(node, replace(converted, type=operand.type))

    def _operand(self, node: exp.Expr) -> Operand:
        while isinstance(node, exp.Paren):
            node = node.this
        if found := node.meta.get("operand"):
            assert isinstance(found, Operand)
            return found
        if node.is_string:
            return string_operand(node.name, self._pair.target)
        if isinstance(node, exp.DataType):
            name = self._pair.type_named(node.copy())
            own = name if self._pair.target == "duckdb" else dialect_named("duckdb").generate(node)
            return Operand(name, duckdb_spelling(own) or "BIT", fixed=own, declared=node)
        sql = self._generator.sql(node)
        if isinstance(node, exp.Column):
            return Operand(sql, type_of(node))
        if node.is_number:
            return Operand(sql, type_of(node), not sql.startswith("-"), number=sql, fixed=sql)
        if isinstance(node, exp.Null | exp.Star | exp.Var):
            return Operand(sql, type_of(node) or "BIT", fixed=sql)
        if isinstance(node, exp.Kwarg):
            return replace(self._operand(node.expression), keyword=node.this.name.lower())
        is_row = isinstance(node, exp.Tuple)
        return Operand(
            sql,
            _ROW if is_row else type_of(node),
            not isinstance(node, (*_OPERATORS, exp.Select)),
        )

    def _replace(self, node: exp.Expr, operand: Operand) -> None:
        """Put finished text in a node's place. It keeps the node's position, for an error about what is around it."""
        text = operand.sql.replace("\n", self._line_break)
        is_beside_operator = isinstance(node.parent, _OPERATORS) and not isinstance(
            node.parent, exp.Paren | exp.Connector
        )
        finished = typed(
            exp.Var(this=f"({text})" if is_beside_operator and not operand.is_atom else text), operand.type
        )
        start, end = span_of(node)
        finished.meta.update(operand=operand, start=start, end=end - 1)
        finished.comments = node.comments
        node.replace(finished)


def _names_grouped_by(select: exp.Select) -> set[str]:
    """Return the names that the keys of GROUP BY read, those given by position included."""
    keys = list(group.iter_expressions()) if (group := select.args.get("group")) else []
    keys += [item for key in keys if key.is_int for item in select.expressions[int(key.name) - 1 :][:1]]
    return {column.name.lower() for key in keys for column in key.find_all(exp.Column)}


def _may_be_a_value(owner: exp.Expr, scope: Scope) -> bool:
    """Tell whether what stands before a call's dot can be a value, and not only a schema."""
    names = (field.name.lower() for each in scope.outwards() for _, field in each.starred())
    return (
        not isinstance(owner, exp.Identifier)
        or not scope.is_complete()
        or owner.name.lower() in (*names, *scope.aliases)
    )


def _named(node: exp.Expr) -> str:
    return (
        node.sql_name()
        if isinstance(node, exp.Func)
        else {"dot": "a field of a struct"}.get(node.key, node.key.upper())
    )
