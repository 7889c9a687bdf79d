"""Parses a script statement by statement, so that a fault in one leaves the others readable."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from heapq import merge

from msgspec import Struct
from msgspec.structs import replace
from sqlglot import exp
from sqlglot.tokenizer_core import Token

from headwater.sql.control_flow.client_commands import without_client_commands
from headwater.sql.control_flow.plain_tables import without_options
from headwater.sql.control_flow.routines import RoutineReader
from headwater.sql.control_flow.steps import Flow, Step, Steps, split_at_semicolons, top_level
from headwater.sql.control_flow.tsql import OTHER_STATEMENTS, tsql_steps
from headwater.sql.dialects import dialect_facts, words
from headwater.sql.parsing.parser import check_size, dialect_named, parse_tokens, tokenize
from headwater.sql.parsing.parser_fixes import word_at
from headwater.sql.text import Span, SqlError, SqlSyntaxError

_MANY_FORMS = words("UNSET DESCRIBE DESC SHOW GRANT REVOKE USE COPY")
_DEFINES = words("CREATE ALTER DROP")
_OBJECTS = words("FUNCTION PROCEDURE AGGREGATE TRIGGER POLICY STAGE INTEGRATION TASK PIPE STREAM WAREHOUSE DATABASE")


class ParsedStatement(Struct, frozen=True):
    """One statement of a script: its tree, or why it has none."""

    span: Span
    tree: exp.Expression | None = None
    error: SqlError | None = None
    flow: Flow = Flow()


def parse_each(sql: str, dialect: str) -> Iterator[ParsedStatement]:
    """Yield the plain statements of a script, and those inside its blocks and routines."""
    dialect_named(dialect)  # An unknown dialect is raised, and is no fault of one statement.
    try:
        check_size(sql)
    except SqlError as fault:
        yield ParsedStatement((0, len(sql)), error=fault)
        return
    sql, moving = without_client_commands(sql, dialect)
    statements = _statements(sql, dialect)
    if moving:
        untraced = (ParsedStatement(span, _command("", hides_data=True)) for span in moving)
        statements = merge(statements, untraced, key=lambda statement: statement.span)
    yield from statements


def _statements(sql: str, dialect: str) -> Iterator[ParsedStatement]:
    scripting, steps, start = dialect_facts(dialect).scripting, Steps(), 0
    reader = RoutineReader(steps, sql, dialect)
    while True:
        tokens, unreadable = tokenize(sql, start, dialect, scripting in (None, "routine bodies"))
        *whole, rest = split_at_semicolons(tokens, sql)
        if scripting == "no semicolons":
            steps.found = tsql_steps(tokens[: len(tokens) - len(rest)] if unreadable else tokens, sql)
        else:
            for piece in filter(None, whole if unreadable else [*whole, rest]):
                (reader.read if scripting else steps.add)(piece)
        for step in steps.found:
            yield from _parse_step(step, sql, dialect)
        steps.found = []
        if not unreadable:
            return
        yield ParsedStatement((rest[0].start if rest else unreadable.span[0], len(sql)), error=unreadable)
        if not (start := sql.find(";", unreadable.span[0]) + 1):
            return


def _parse_step(step: Step, sql: str, dialect: str) -> list[ParsedStatement]:
    if word_at(step.tokens, 0) == "GOTO":
        return [ParsedStatement(step.span, _command("GOTO", hides_data=True), flow=step.flow)]
    try:
        trees = _trees(step.tokens, sql, dialect)
    except SqlError as fault:
        if not _may_be_valid(step, dialect):
            return [ParsedStatement(step.span, error=fault, flow=step.flow)]
        trees = [_command(step.tokens[0].text, hides_data=bool(step.flow.sets))]
    found = [ParsedStatement(step.span, tree, flow=step.flow) for tree in trees]
    scripting = dialect_facts(dialect).scripting
    if scripting == "blocks and bodies" and step.flow.batch:
        for placeholder in [each for tree in trees for each in tree.find_all(exp.Placeholder)]:
            placeholder.replace(exp.Parameter(this=exp.var(placeholder.name or "_")))
    return list(map(_with_assignments, found)) if scripting == "no semicolons" else found


def _trees(tokens: list[Token], sql: str, dialect: str) -> list[exp.Expression]:
    """Parse a statement. A CREATE that sqlglot cannot read is tried again without its options."""
    try:
        trees = parse_tokens(tokens, sql, dialect, only_to_trace=True)
    except SqlSyntaxError:
        if not (plain := without_options(tokens)):
            raise
        return parse_tokens(plain, sql, dialect, only_to_trace=True)
    if len(trees) == 1 and type(trees[0]) is exp.Command and (plain := without_options(tokens)):
        with suppress(SqlError):
            return parse_tokens(plain, sql, dialect, only_to_trace=True)
    return trees


def _command(word: str, hides_data: bool) -> exp.Expression:
    """Return the tree of a statement that is not read."""
    command = exp.Command(this=word)
    command.meta["unread"] = hides_data
    return command


def _may_be_valid(step: Step, dialect: str) -> bool:
    """Tell whether a statement that sqlglot refuses is more likely beyond it than wrong."""
    word, scripting = word_at(step.tokens, 0), dialect_facts(dialect).scripting
    if step.flow.sets or step.flow.in_routine or (scripting == "routine bodies" and step.flow.batch):
        return True
    if word in _MANY_FORMS or step.tokens[0].token_type in dialect_named(dialect).tokenizer_class.COMMANDS:
        return True
    kinds = {word_at(step.tokens, index) for index in range(1, 6)}
    is_table = word == "CREATE" and kinds & {"TABLE", "VIEW"}
    if word in _DEFINES and kinds & _OBJECTS and not is_table:
        return True
    if word == "INSERT" and next(top_level(step.tokens, {"EXEC", "EXECUTE"}), None):
        return True
    return scripting == "no semicolons" and word in OTHER_STATEMENTS | {"ENABLE", "DISABLE"} and not is_table


def _with_assignments(statement: ParsedStatement) -> ParsedStatement:
    """Read `SELECT @x = a` as a query that sets `@x`."""
    items = statement.tree.expressions if type(statement.tree) is exp.Select else []
    if statement.flow.sets or not items or type(items[0]) is not exp.EQ or statement.tree is None:
        return statement
    if not all(type(item) is exp.EQ and type(item.this) is exp.Parameter for item in items):
        return statement
    statement.tree.set("expressions", [item.expression for item in items])
    return replace(statement, flow=replace(statement.flow, sets=tuple("@" + item.this.name.lower() for item in items)))
