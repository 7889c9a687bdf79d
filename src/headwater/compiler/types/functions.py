"""What stands for a function of the project while its callers are described."""

from __future__ import annotations

from functools import partial

from msgspec.structs import replace

from headwater.compiler.inline_functions import Inlined, inlined_function
from headwater.compiler.model_sql import no_rows
from headwater.compiler.parsing.unparsed import row_types_in_head
from headwater.compiler.types.doubts import Parents
from headwater.compiler.types.judge import Typing
from headwater.graph.graph import Node
from headwater.sql.quote import quote_identifier
from headwater.sql.text import SqlError
from headwater.sql.tokens.calls import is_function


def function_typing(node: Node, parents: Parents) -> Typing:
    """Return a function as the types that it declares, or else as its body over tables without rows."""
    model = node.model
    assert model is not None
    assert model.function is not None
    function, quote = model.function, partial(quote_identifier, dialect=model.dialect)
    if row_types_in_head(node):
        # It takes a type from a table, which need not be built yet.
        return Typing(untyped=tuple(column.name for column in node.columns))
    if function.columns or (function.returns and "any" not in function.returns.lower()):
        types = {each.name: each.type for each in function.columns}
        body = no_rows(types, quote) if types else "NULL"
        return Typing(inlined=Inlined(model.table, replace(function, columns=()), body))
    called = {name: typing.inlined for name, (_, typing) in parents.items() if typing.inlined}
    is_known = all(not typing.untyped and not typing.is_approximate for _, typing in parents.values())
    if is_known and function.is_traced and node.statement:
        read = {parts: parents[name][1] for parts, name in node.bindings if name in parents and not is_function(parts)}
        tables = {parts: f"({no_rows(typing.types, quote)})" for parts, typing in read.items()}
        try:
            return Typing(inlined=inlined_function(node, tables, called))
        except SqlError:
            pass  # It calls another with the wrong arguments, which the engine says when it is created.
    return Typing(untyped=tuple(column.name for column in node.columns))
