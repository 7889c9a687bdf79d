"""Parses and traces one model. The only part of the compiler that needs sqlglot, so a warm run never imports it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise

from msgspec.structs import replace
from sqlglot import exp
from sqlglot.tokenizer_core import Token

from headwater.compiler.parsing.adjust_lineage import at_another_time, merge_traces, with_clock, without_this
from headwater.compiler.parsing.clock_strings import has_clock_string
from headwater.compiler.parsing.column_case import respelled, spellings_of, without_case
from headwater.compiler.parsing.function_lineage import (
    as_declared,
    changes_rows,
    require_names,
    tree_with_calls,
    with_parameters,
)
from headwater.compiler.parsing.hooks import read_hook
from headwater.compiler.parsing.outline import Outline, Translation
from headwater.compiler.parsing.unparsed import likely_row_types, likely_tables
from headwater.digests import digest
from headwater.errors import Position, Problem, ProblemCode
from headwater.graph.graph import Hook
from headwater.lineage.query import SchemaOf, trace_query
from headwater.lineage.values import LineageWarning, QueryTrace, TableSchema
from headwater.project.model import THIS, Model
from headwater.sql.dialects import dialect_facts
from headwater.sql.effects.file_reads import DATA_FILE, FILE_FUNCTION, QUERY_FUNCTIONS, may_read_files
from headwater.sql.effects.volatile_functions import is_clock_string
from headwater.sql.effects.writes import require_only_reads, written_tables
from headwater.sql.known_tables import Known
from headwater.sql.parsing.parser import parse, parse_with_tokens
from headwater.sql.splice import prepare, prepare_unparsed
from headwater.sql.tables import Scopes, table_names
from headwater.sql.text import SqlError, SqlSyntaxError, Statement, TableName, TypesNotKnownError
from headwater.sql.tokens.calls import Call, Parts, calls_of, with_calls, with_qualified_calls
from headwater.sql.tokens.lexer import code_tokens
from headwater.sql.tokens.word_scan import scan
from headwater.sql.transpile.transpiler import transpile_type

_SERVER_FILES = re.compile(r"pg_read_\w*file", re.I)
_SIGN_OF_CLOCK_STRING = re.compile("now|today|tomorrow|yesterday", re.I)
_WAY_THROUGH = "if the engine accepts it, set `parse: false` and list the tables that it reads in `depends_on`"
_QUERIES = (exp.Query, exp.Values, exp.Pivot, exp.Table, exp.Summarize, exp.Describe)


class ParsedModel:
    """A model's syntax trees, between finding its tables and tracing its columns."""

    def __init__(self, model: Model, hooks: tuple[str, ...], engine_dialect: str, calls: Sequence[Parts] = ()) -> None:
        self._model = model
        self._calls = calls
        self._engine_dialect = engine_dialect or model.dialect
        # A model that no engine will run needs only its lineage.
        self._is_run = bool(engine_dialect)
        self._is_script = model.settings.materialized == "script"
        self._dialects = (self._engine_dialect if self._is_script else model.dialect, self._engine_dialect)
        self._problems: list[Problem] = []
        self._has_syntax_error = False
        self._sent_hooks: list[str] = []
        self._tokens: dict[str, list[Token]] = {}
        self._scopes: dict[str, Scopes] = {}
        self._variants = [model]
        if model.incremental_sql is not None:
            self._variants.append(replace(model, sql=model.incremental_sql, lines=model.incremental_lines))
        parsed = model.language == "sql" and model.settings.parse
        self._trees = [self._parsed(variant) for variant in self._variants] if parsed else []
        self._hooks = [(sql, _parsed_if_possible(sql, model.dialect)) for sql in hooks]
        if model.function and model.dialect != self._engine_dialect:
            message, hint = (
                f"a function is not translated to {self._engine_dialect}",
                "write it in that dialect, and set `dialect`",
            )
            self._problems.append(Problem(message, Position(model.path), hint, model=model.name))
        if model.function and (called := self._calls_in(model.function.defaults)):
            message = f"a parameter's default cannot call `{'.'.join(called[0].parts)}`, a function of the project"
            hint = "make the default NULL, and call it in the body"
            self._problems.append(Problem(message, Position(model.path), hint, model=model.name))
        is_procedural = model.function is not None and not model.function.is_traced
        if model.language == "sql" and not (self._is_script or is_procedural or self._problems):
            self._require_only_reads()

    def _require_only_reads(self) -> None:
        for variant in self._variants:
            try:
                require_only_reads(variant.sql, variant.dialect)
            except SqlError as failure:
                self._problems.append(_sql_problem(variant, failure))
                return

    def outline(self) -> Outline:
        """Return the tables that the model reads and writes."""
        dialect = self._model.dialect
        main = [
            (variant.sql, tree) for variant, trees in zip(self._variants, self._trees, strict=False) for tree in trees
        ]
        hooks = [(sql, tree) for sql, trees in self._hooks for tree in trees or ()]
        writers = [*main, *hooks] if self._is_script else hooks
        function = self._model.function
        reads = [name for sql, tree in main for name in self._scopes[sql].table_names(tree)]
        hooks_read = [name for sql, tree in hooks for name in table_names(tree, sql, dialect)]
        called = [
            TableName(each.parts, each.span) for variant in self._variants for each in self._calls_in(variant.sql)
        ]
        hooks_read += [TableName(each.parts, each.span) for sql, _ in self._hooks for each in self._calls_in(sql)]
        unparsed = likely_tables(self._model) if function and not self._trees else ()
        return Outline(
            reads=_once([*reads, *called]),
            hooks_read=_once(hooks_read),
            may_read=(*unparsed, *likely_row_types(self._model)),
            changes_rows=function is not None and changes_rows(function, main[0][1] if main else None, dialect),
            writes=_once(name for sql, tree in writers for name in written_tables(tree, sql, dialect) or ()),
            reads_files=any(_reads_files(sql, tree) for sql, tree in main)
            or (not self._trees and may_read_files(self._model.sql)),
            problems=tuple(self._problems),
            has_syntax_error=self._has_syntax_error,
        )

    def _calls_in(self, sql: str) -> list[Call]:
        return calls_of(sql, self._model.dialect, self._calls)

    def translation(self, schemas: Mapping[tuple[str, ...], TableSchema], *, lenient: bool) -> Translation:
        """Trace the model, and prepare its SQL for the engine.

        The trees are used up. With `lenient`, an unknown column is only a warning.
        """
        model, problems = self._model, []
        trace, statement, written = None, None, {}
        schema_of = schemas.get
        spellings = {} if self._is_script else spellings_of(schemas.values(), model.dialect, self._engine_dialect)
        known = Known(schemas, spellings)
        has_clock = self._has_clock_string(schemas.values())
        try:
            if self._is_script and self._trees:
                written = self._script_traces(schema_of)
            elif self._trees:
                traces = self._traces(schemas)
                for variant, each in zip(self._variants, traces, strict=True):
                    problems += [_problem(variant, warning, lenient) for warning in each.findings]
                problems += _repeated_columns(model, traces[0])
                trace = replace(without_this(merge_traces(traces)), findings=())
                trace = respelled(trace, spellings) if spellings else trace
                trace = without_case(trace) if dialect_facts(self._engine_dialect).folds_case else trace
            if model.language == "sql" and self._is_run:
                statement = self._statement(known, problems)
            temporary: dict[str, str] = {}
            hooks = tuple(self._hook(index, known, temporary) for index in range(len(self._hooks)))
        except SqlError as failure:
            return Translation(trace, problems=(*problems, _sql_problem(model, failure)))
        return Translation(
            trace,
            statement,
            hooks,
            written,
            tuple(dict.fromkeys(problems)),
            spellings,
            sent=self._digest_of_sent(statement, known),
            has_clock_string=has_clock,
        )

    def _statement(self, known: Known, problems: list[Problem]) -> Statement | None:
        """Return the query for the engine, or None if it has to wait for a run to know its parents' types."""
        model, trees = self._model, self._trees[0] if self._trees else None
        try:
            [statement] = statements(model.sql, trees, self._dialects, known, self._scopes.get(model.sql))
        except TypesNotKnownError as failure:
            problems.append(replace(_sql_problem(model, failure), severity="warning", code="columns_not_known"))
            return None
        return statement

    def _has_clock_string(self, schemas: Iterable[TableSchema]) -> bool:
        if self._is_script or not dialect_facts(self._engine_dialect).reads_clock_strings:
            return False
        texts = [variant.sql for variant in self._variants]
        if not any(_SIGN_OF_CLOCK_STRING.search(sql) for sql in texts):
            return False
        if not self._trees:
            return any(is_clock_string(text) for sql in texts for text in scan(sql, self._model.dialect).strings)
        return any(has_clock_string(tree, schemas) for trees in self._trees for tree in trees)

    def _digest_of_sent(self, statement: Statement | None, known: Known) -> str:
        """Return a digest of the translated query, hooks and declared types. Their layout does not count."""
        source, target = self._model.dialect, self._engine_dialect
        if source == target or self._is_script:
            return ""
        sent = [statement.text if statement else "", *self._sent_hooks]
        # What cannot be translated fails when a run needs it, and may never be needed.
        with suppress(SqlError):
            types = (column.type for column in self._model.settings.columns.values() if column.type)
            sent += [transpile_type(type_, source, target) for type_ in types]
        with suppress(SqlError):
            for variant, trees in zip(self._variants[1:], self._trees[1:], strict=False):
                sent += [each.text for each in statements(variant.sql, trees, self._dialects, known)]
        return _tokens_digest(sent, target)

    def _parsed(self, model: Model) -> list[exp.Expr]:
        try:
            dialect = self._dialects[0]
            found, self._tokens[model.sql] = parse_with_tokens(model.sql, dialect)
            trees: list[exp.Expr] = list(found)
            self._scopes[model.sql] = Scopes(model.sql, dialect)
        except SqlError as failure:
            is_sent_as_written = self._is_run and not self._is_script and model.dialect == self._engine_dialect
            self._has_syntax_error |= is_sent_as_written and not self._problems and type(failure) is SqlSyntaxError
            hint = f"{failure.hint}; {_WAY_THROUGH}" if failure.hint else _WAY_THROUGH
            self._problems.append(replace(_sql_problem(model, failure), hint=hint))
            return []
        if not self._is_script and (problem := _not_one_query(model, trees)):
            self._problems.append(problem)
        return trees

    def _traces(self, schemas: Mapping[Parts, TableSchema]) -> list[QueryTrace]:
        traces: list[QueryTrace] = []
        own_columns: list[str] = []

        def schema_or_this(parts: tuple[str, ...]) -> TableSchema | None:
            if parts[-1].lower() != THIS:
                return schemas.get(parts)
            # A stored table keeps columns that its query no longer gives.
            return TableSchema(THIS, tuple(own_columns), complete=False)

        def to_trace(sql: str, parsed: exp.Expr | None = None) -> exp.Expr:
            # A call that means no one function has been reported.
            calls, model = [call for call in self._calls_in(sql) if call.parts in schemas], self._model
            tree = (
                tree_with_calls(sql, model.dialect, calls, schemas) if calls else parsed or parse(sql, model.dialect)[0]
            )
            if calls and not model.function:
                require_names(tree, calls)
            return with_parameters(tree, model.function, model.table) if model.function else tree

        for variant, [parsed] in zip(self._variants, self._trees, strict=True):
            tree = to_trace(variant.sql, parsed)
            trace = trace_query(tree, variant.sql, variant.dialect, schema_or_this, tokens=self._tokens[variant.sql])
            if not traces:
                own_columns += [column.name for column in trace.columns if column.name != "*"]
                if trace.findings and THIS in variant.sql:
                    trace = trace_query(tree, variant.sql, variant.dialect, schema_or_this)
            if "clock" in variant.run_values:
                later = at_another_time(variant.sql)
                trace = with_clock(trace, trace_query(to_trace(later), later, variant.dialect, schema_or_this))
            traces.append(as_declared(trace, variant.function) if variant.function else trace)
        return traces

    def _script_traces(self, schema_of: SchemaOf) -> dict[str, QueryTrace]:
        """Return what the script writes, by the name of the table, through the temporary tables on the way."""
        from headwater.lineage.scripts.script import Script, trace_scripts

        written: dict[str, list[QueryTrace]] = {}
        for each in trace_scripts([Script(self._model.path, self._model.sql)], self._engine_dialect, schema_of):
            if each.target and not each.error and (schema := schema_of(each.target)):
                written.setdefault(schema.name, []).append(each.trace)
        return {name: merge_traces(traces) for name, traces in written.items()}

    def _hook(self, index: int, known: Known, temporary: dict[str, str]) -> Hook:
        sql, trees = self._hooks[index]
        try:
            self._sent_hooks += [each.text for each in statements(sql, trees, self._dialects, known)]
        except TypesNotKnownError:
            pass  # A run knows the types of the model's own table too.
        except SqlError as failure:
            raise SqlError(f"in a hook: {failure.message}", hint=failure.hint) from None
        return read_hook(self._model, index, sql, trees, self._engine_dialect, temporary)


def statements(
    sql: str,
    trees: list[exp.Expr] | None,
    dialects: tuple[str, str],
    known: Known,
    scopes: Scopes | None = None,
) -> list[Statement]:
    """Prepare SQL for the engine, with holes for the known tables. Text that is not transpiled stays whole."""
    dialect, engine_dialect = dialects
    if trees is None:
        unparsed = prepare_unparsed(sql, dialect, [parts for parts in known.tables if parts != (THIS,)])
        return [with_calls(unparsed, dialect, known.tables)]
    if dialect != engine_dialect and (qualified := with_qualified_calls(sql, dialect, known.tables)) != sql:
        sql, trees, scopes = qualified, list(parse(qualified, dialect)), None
    prepared = [prepare(tree, sql, dialect, engine_dialect, scopes, known) for tree in trees]
    if dialect == engine_dialect:
        holes = sorted((hole for statement in prepared for hole in statement.holes), key=lambda hole: hole.span)
        prepared = [Statement(sql, tuple(holes))]
    prepared = [with_calls(statement, engine_dialect, known.tables) for statement in prepared]
    return [
        replace(
            statement, holes=tuple(hole for hole in statement.holes if not hole.table or hole.table[-1].lower() != THIS)
        )
        for statement in prepared
    ]


def rendered_statements(sql: str, dialects: tuple[str, str], known: Known, *, parsed: bool) -> list[Statement]:
    """Do as `statements` does, for a template that a run has rendered again."""
    return statements(sql, _parsed_if_possible(sql, dialects[0]) if parsed else None, dialects, known)


def text_digest(model: Model) -> str:
    """Return a digest of a model's SQL without its comments and layout."""
    return _tokens_digest((model.sql, model.incremental_sql or ""), model.dialect)


def _tokens_digest(texts: Iterable[str], dialect: str) -> str:
    return digest([[token.word or token.text for token in code_tokens(sql, dialect)] for sql in texts])


def _parsed_if_possible(sql: str, dialect: str) -> list[exp.Expr] | None:
    try:
        return list(parse(sql, dialect))
    except SqlError:
        return None


def _not_one_query(model: Model, trees: list[exp.Expr]) -> Problem | None:
    if len(trees) == 1 and isinstance(trees[0], _QUERIES) and not isinstance(trees[0].args.get("into"), exp.Into):
        return None
    if not trees:
        return Problem("this model has no query", Position(model.path), "write a SELECT", model=model.name)
    code = code_tokens(model.sql, model.dialect)
    if len(trees) > 1:
        token = next((after for before, after in pairwise(code) if before.text == ";"), code[0])
        message, hint = "has more than one statement", "a model is one query: move this one to a file of its own"
    else:
        token = code[0]
        message, hint = "is not a query", "write one SELECT, or for other statements set `materialized: script`"
    return Problem(f"the model {message}", model.position((token.start, token.end)), hint, model=model.name)


def _repeated_columns(model: Model, trace: QueryTrace) -> list[Problem]:
    seen: set[str] = set()
    problems = []
    for column in trace.columns:
        if column.name.lower() in seen and column.name != "*":
            position = model.position(column.span) if column.span else Position(model.path)
            message = f"{model.name} has two columns named `{column.name}`"
            problems.append(Problem(message, position, "rename one with AS, or leave it out", model=model.name))
        seen.add(column.name.lower())
    return problems


def _reads_files(sql: str, tree: exp.Expr) -> bool:
    if not may_read_files(sql):
        return False
    if any(_SERVER_FILES.fullmatch(call.name) for call in tree.find_all(exp.Anonymous)):
        return True
    tables = (table.this for table in tree.find_all(exp.Table) if table.this)
    return any(map(_is_file_or_reader, tables))


def _is_file_or_reader(table: exp.Expr) -> bool:
    """Tell whether what stands in FROM is a file's name, or a call of a function that reads files."""
    text = table.name if isinstance(table, exp.Identifier) else table.sql()
    function = text.partition("(")[0].strip().lower() if "(" in text else ""
    return bool(DATA_FILE.match(text) or FILE_FUNCTION.fullmatch(function)) or function in QUERY_FUNCTIONS


def _once(names: Iterable[TableName]) -> tuple[TableName, ...]:
    first: dict[tuple[str, ...], TableName] = {}
    for name in names:
        if name.parts[-1].lower() != THIS:
            first.setdefault(name.parts, name)
    return tuple(first.values())


def _problem(model: Model, warning: LineageWarning, lenient: bool) -> Problem:
    fatal = warning.code == "invalid" or (warning.code == "unknown_column" and not lenient)
    position = model.position(warning.span)
    code: ProblemCode = "columns_not_known" if warning.lacks_columns else "general"
    return Problem(warning.message, position, warning.hint, "error" if fatal else "warning", model.name, code)


def _sql_problem(model: Model, failure: SqlError) -> Problem:
    position = model.position(failure.span) if failure.span != (0, 0) else Position(model.path)
    return Problem(failure.message, position, failure.hint, model=model.name)
