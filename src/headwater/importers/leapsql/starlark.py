"""Starlark to Jinja. Starlark is a subset of Python, so it is parsed as that, and never run."""

from __future__ import annotations

import ast
import string
import warnings
from collections.abc import Collection, Iterator, Mapping
from itertools import count
from typing import Any

from headwater.errors import HeadwaterError, Position, error
from headwater.importers.jinja_code import verbatim

_SIGNS: dict[type, str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.In: "in",
    ast.NotIn: "not in",
    ast.And: "and",
    ast.Or: "or",
    ast.Not: "not ",
    ast.USub: "-",
}
_FILTERS = {
    "len": "length",
    "str": "string",
    "int": "int",
    "float": "float",
    "list": "list",
    "abs": "abs",
    "sorted": "sort(case_sensitive=true)",
    "reversed": "reverse | list",
    "min": "min(case_sensitive=true)",
    "max": "max(case_sensitive=true)",
}
_SAME = ("range", "dict", "var")
_NEEDS_BRACKETS = ast.BinOp | ast.BoolOp | ast.Compare | ast.IfExp | ast.UnaryOp
_INDENT = "    "


def parsed(source: str, position: Position) -> list[ast.stmt]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source).body
    except (SyntaxError, ValueError, MemoryError) as failure:
        line = max(position.line, 1) + (getattr(failure, "lineno", None) or 1) - 1
        raise error("this is not valid Starlark", Position(position.file, line), "write it in Jinja") from None


def _unsupported(node: ast.AST) -> HeadwaterError:
    return error(f"`{ast.unparse(node).partition(chr(10))[0][:60]}` has no equal in Jinja", hint="write it in Jinja")


class Translator:
    """Translates Starlark to Jinja.

    `names` has the Jinja for each global, dotted ones too. `facts` has the mappings that are known now.
    """

    def __init__(self, names: Mapping[str, str], facts: Mapping[str, Mapping[str, Any]] = {}) -> None:
        self._names, self._facts, self._numbers = names, facts, count(1)
        self._locals: dict[str, str] = {}
        self._needed: list[str] = []

    def expression(self, node: ast.expr) -> tuple[list[str], str]:
        """Return the statements that have to come first, as Jinja has no comprehensions, and the expression."""
        outer, self._needed = self._needed, []
        try:
            code = self._code(node)
            return self._needed, code
        finally:
            self._needed = outer

    def loop(self, target: ast.expr, over: ast.expr) -> list[str]:
        """Return the statements that open a `for`."""
        self._locals |= {node.id: node.id for node in ast.walk(target) if isinstance(node, ast.Name)}
        match target, over:
            case ast.Tuple(elts=[ast.Name(id=index), item]), ast.Call(func=ast.Name(id="enumerate"), args=[items]):
                return [*self.loop(item, items), f"set {index} = loop.index0"]
        needed, code = self.expression(over)
        names = ", ".join(map(ast.unparse, target.elts if isinstance(target, ast.Tuple) else [target]))
        return [*needed, f"for {names} in {f'({code})' if isinstance(over, ast.IfExp) else code}"]

    def macro(self, name: str, function: ast.FunctionDef) -> str:
        given = function.args
        if given.kwonlyargs:
            raise error("a macro takes no arguments after a `*`", hint="write it in Jinja, with a list")
        parameters = [argument.arg for argument in given.args]
        defaults = [""] * (len(parameters) - len(given.defaults)) + [
            f"={self._code(default)}" for default in given.defaults
        ]
        self._locals = {each: each for each in (*parameters, *_assigned(function))}
        self._locals |= {each.arg: name for each, name in ((given.vararg, "varargs"), (given.kwarg, "kwargs")) if each}
        # What a loop assigns does not outlive a turn in Jinja, unless it is kept in a namespace.
        kept = sorted({n for node in ast.walk(function) if isinstance(node, ast.For) for n in _assigned(node)})
        start = ", ".join(f"{each}={each}" for each in kept if each in parameters)
        lines = [f"{{%- set kept = namespace({start}) -%}}"] if kept else []
        self._locals |= {each: f"kept.{each}" for each in kept}
        about = ast.get_docstring(function)
        lines += self._block(function.body[1:] if about else function.body, in_loop=False)
        signature = ", ".join(map(str.__add__, parameters, defaults))
        head = [f"{{# {about.replace('#}', '# }')} #}}"] if about else []
        return "\n".join([*head, f"{{% macro {name}({signature}) -%}}", *_indented(lines), "{%- endmacro %}"])

    def _block(self, body: list[ast.stmt], *, in_loop: bool) -> Iterator[str]:
        for index, node in enumerate(body):
            match node:
                case ast.Return(value=value) if not in_loop:
                    yield from self._returned(value)
                    return
                case ast.If(test=test, body=then, orelse=otherwise):
                    # A macro cannot return early, so what follows goes into the branches.
                    returns = any(isinstance(each, ast.Return) for each in ast.walk(node))
                    rest = body[index + 1 :] if returns else []
                    if next(self._numbers) > 500:
                        raise error("this function has too many branches", hint="write it in Jinja")
                    yield from self._statement("if ", test)
                    yield from _indented(self._block([*then, *rest], in_loop=in_loop))
                    if otherwise or rest:
                        yield "{%- else -%}"
                        yield from _indented(self._block([*otherwise, *rest], in_loop=in_loop))
                    yield "{%- endif -%}"
                    if returns:
                        return
                case ast.For(target=target, iter=over, body=inner):
                    yield from _tags(self.loop(target, over))
                    yield from _indented(self._block(inner, in_loop=True))
                    yield "{%- endfor -%}"
                case ast.Assign(targets=[ast.Name(id=name)], value=value):
                    yield from self._statement(f"set {self._locals[name]} = ", value)
                case ast.AugAssign(target=ast.Name(id=name), op=sign, value=value):
                    yield from self._statement(f"set {self._locals[name]} = ", ast.BinOp(ast.Name(name), sign, value))
                case ast.Expr(value=value):
                    yield from self._statement("do ", value)
                case ast.Break() | ast.Continue():
                    yield from _tags([ast.unparse(node)])
                case _ if not isinstance(node, ast.Pass):
                    raise _unsupported(node)

    def _statement(self, start: str, value: ast.expr) -> list[str]:
        needed, code = self.expression(value)
        return _tags([*needed, start + (f"({code})" if start == "if " and isinstance(value, ast.IfExp) else code)])

    def _returned(self, value: ast.expr | None) -> list[str]:
        if value is None or (isinstance(value, ast.Constant) and value.value is None):
            return []
        is_text = isinstance(value, ast.Constant) and not isinstance(value.value, bool)
        if not is_text and isinstance(
            value, ast.Constant | ast.List | ast.ListComp | ast.Dict | ast.Tuple | ast.Compare
        ):
            raise error("a macro can return only text", hint="make it a variable, or write it where it is used")
        parts = _text_parts(value)
        if parts and not any(
            isinstance(each, str) and each != trim(each)
            for each, trim in ((parts[0], str.lstrip), (parts[-1], str.rstrip))
        ):
            outer, self._needed = self._needed, []
            text = "".join(
                verbatim(part) if isinstance(part, str) else f"{{{{ {self._code(part)} }}}}" for part in parts
            )
            needed, self._needed = self._needed, outer
            return [*_tags(needed), text]
        needed, code = self.expression(value)
        return [*_tags(needed), f"{{{{ {code} }}}}"]

    def _operand(self, node: ast.expr) -> str:
        return f"({self._code(node)})" if isinstance(node, _NEEDS_BRACKETS) else self._code(node)

    def _code(self, node: ast.expr) -> str:
        root = node.value if isinstance(node, ast.Attribute) else node
        if isinstance(root, ast.Name) and root.id not in self._locals and ast.unparse(node) in self._names:
            return self._names[ast.unparse(node)]
        match node:
            case ast.Constant(value=str() | int() | float() | None as value):
                return repr(value)
            case ast.Name(id=name) if name in self._locals or name in _SAME:
                return self._locals.get(name, name)
            case (
                ast.Attribute(value=ast.Name(id=name), attr=key)
                | ast.Subscript(value=ast.Name(id=name), slice=ast.Constant(value=str() as key))
            ) if name not in self._locals and key in self._facts.get(name, ()):
                return repr(self._facts[name][key])
            case ast.Name(id=name) if name in self._facts:
                return repr(self._facts[name])
            case ast.Attribute(value=value, attr=key):
                return f"{self._operand(value)}.{key}"
            case ast.Subscript(value=value, slice=index):
                return f"{self._operand(value)}[{self._code(index)}]"
            case ast.Slice(lower=lower, upper=upper, step=step):
                return ":".join(self._code(each) if each else "" for each in (lower, upper, step)).removesuffix(":")
            case ast.List(elts=items):
                return f"[{', '.join(map(self._code, items))}]"
            case ast.Tuple(elts=items):
                return f"({', '.join(map(self._code, items))}{',' * (len(items) == 1)})"
            case ast.Dict(keys=keys, values=values) if all(keys):
                pairs = (f"{self._code(k)}: {self._code(v)}" for k, v in zip(keys, values, strict=True) if k)
                return f"{{{', '.join(pairs)} }}"
            case (
                ast.BinOp(left=left, op=sign, right=right) | ast.Compare(left=left, ops=[sign], comparators=[right])
            ) if type(sign) in _SIGNS:
                return f"{self._operand(left)} {_SIGNS[type(sign)]} {self._operand(right)}"
            case ast.BoolOp(op=word, values=values):
                return f" {_SIGNS[type(word)]} ".join(map(self._operand, values))
            case ast.UnaryOp(op=unary, operand=value) if type(unary) in _SIGNS:
                return _SIGNS[type(unary)] + self._operand(value)
            case ast.IfExp(test=test, body=then, orelse=otherwise):
                return f"{self._operand(then)} if {self._operand(test)} else {self._operand(otherwise)}"
            case ast.ListComp():
                return self._collected(node)
            case ast.Call(func=ast.Name(id=name), args=[value], keywords=[]) if (
                name in _FILTERS and name not in self._names
            ):
                return f"({self._operand(value)} | {_FILTERS[name]})"
            case ast.Call(func=function, args=given, keywords=named) if all(argument.arg for argument in named):
                arguments = [
                    *map(self._code, given),
                    *(f"{argument.arg}={self._code(argument.value)}" for argument in named),
                ]
                return f"{self._operand(function)}({', '.join(arguments)})"
        raise _unsupported(node)

    def _collected(self, node: ast.ListComp) -> str:
        name, before, ends = f"list_{next(self._numbers)}", dict(self._locals), list[str]()
        statements = [f"set {name} = []"]
        for generator in node.generators:
            statements += self.loop(generator.target, generator.iter)
            ends.append("endfor")
            for needed, code in map(self.expression, generator.ifs):
                statements += [*needed, f"if {code}"]
                ends.append("endif")
        needed, code = self.expression(node.elt)
        self._needed += [*statements, *needed, f"do {name}.append({code})", *reversed(ends)]
        self._locals = before
        return name


def _assigned(node: ast.AST) -> Collection[str]:
    statements = (each for each in ast.walk(node) if isinstance(each, ast.Assign | ast.AugAssign))
    targets = (
        statement.targets[0] if isinstance(statement, ast.Assign) else statement.target for statement in statements
    )
    return {target.id for target in targets if isinstance(target, ast.Name)}


def _text_parts(value: ast.expr) -> list[str | ast.expr]:
    """Split a string, or a plain `"...".format(...)`, into the parts of a template. Anything else has none."""
    match value:
        case ast.Constant(value=str() as text):
            return [text]
        case ast.Call(
            func=ast.Attribute(value=ast.Constant(value=str() as text), attr="format"), args=given, keywords=named
        ):
            values: dict[str | None, ast.expr] = {str(n): argument for n, argument in enumerate(given)}
            values |= {argument.arg: argument.value for argument in named}
            parts, numbers = list[str | ast.expr](), count()
            try:
                for literal, field, form, conversion in string.Formatter().parse(text):
                    if form or conversion or "{" in literal:
                        return []
                    parts += [literal] if field is None else [literal, values[field or str(next(numbers))]]
            except (ValueError, KeyError):
                return []
            return parts
    return []


def _tags(statements: list[str]) -> list[str]:
    return [f"{{%- {statement} -%}}" for statement in statements]


def _indented(lines: Iterator[str] | list[str]) -> list[str]:
    return [_INDENT + line for line in lines]
