"""User-defined functions, as a warehouse's catalog lists them or a script creates them."""

from __future__ import annotations

import re

from msgspec import Struct

from headwater.sql.tokens.word_scan import name_parts, statements_of

_CREATES = re.compile(
    r"create (?:or replace )?(?:(?:temp|temporary|secure|table) )*(?:function|macro|aggregate|procedure) "
    r"(?:if not exists )?(?P<name>.+?) (?:\(|as )",
    re.I | re.S,
)
_CREATES_TYPE = re.compile(r"create (?:or replace )?type (?:if not exists )?(?P<name>.+?) as ", re.I | re.S)


class UserFunction(Struct, frozen=True):
    """One overload of a function, macro, aggregate, procedure or operator. Its names are in lower case."""

    schema: str
    name: str
    definition: str = ""
    """Any text that changes when the function does."""
    body: str | None = None
    """SQL that names all that it reads and calls. None if the catalog does not tell."""
    changes_rows: bool = False
    """Whether it can change the number of rows from a select list, as an aggregate or a set does."""
    on_path: bool = True
    """Whether a call finds it without its schema."""
    is_type: bool = False
    """A type on DuckDB is only a name for another, which a cast looks up as a call does a macro."""


class FunctionListing(Struct, frozen=True):
    """The user-defined functions of one database."""

    functions: tuple[UserFunction, ...] = ()
    builtin_prefixes: frozenset[str] | None = None
    """Set if the list may lack some. A call whose name has any other prefix is then taken for a user's function."""


def created_functions(sql: str, dialect: str) -> list[UserFunction]:
    """Return the functions that these statements create. Each has its statement as its definition and its body."""
    if not re.search(r"function|macro|aggregate|procedure|type", sql, re.I):
        return []
    found = []
    statements = iter(statements_of(sql, dialect))
    for statement in statements:
        if created := _CREATES.match(statement):
            *schema, name = name_parts(created["name"]) or ("",)
            while "begin atomic" in statement.lower() and not statement.lower().endswith("; end"):
                statement += f" ; {next(statements, 'end')}"
            found.append(UserFunction("".join(schema[-1:]), name, statement, statement, changes_rows=True))
        elif dialect == "duckdb" and (created := _CREATES_TYPE.match(statement)):
            *schema, name = name_parts(created["name"]) or ("",)
            found.append(UserFunction("".join(schema[-1:]), name, statement, "", is_type=True))
    return found
