"""LeapSQL's templates and `.star` files to ours."""

from __future__ import annotations

import ast
import posixpath
import re
from collections.abc import Mapping

from headwater.errors import Position, error
from headwater.importers.converted import Report, file_name
from headwater.importers.jinja_code import verbatim
from headwater.importers.leapsql.starlark import Translator, parsed
from headwater.sql.template_tags import STRING

GLOBALS = {"env": "target.name", "env.get": "env_var", "target": "target", "this": "this"}

_TAG = re.compile(
    rf"\{{\{{(?P<value>(?:{STRING}|\{{[^{{}}]*\}}|[^{{}}'\"])*+)\}}\}}|\{{\*(?P<statement>(?:(?!\{{\*).)*?)\*\}}"
    r"|--[ \t]*#(?P<directive>if[ \t]+[^\n]*|endif\b)|(?P<unclosed>\{[{*])",
    re.S,
)


def macro_files(sources: Mapping[str, str], report: Report) -> tuple[dict[str, str], dict[str, str]]:
    """Return our macro files by path, and our name for each `module.function`."""
    files, names = {}, dict[str, str]()
    for path, source in sources.items():
        module = file_name(posixpath.basename(path).removesuffix(".star")).replace("-", "_")
        with report.catching(Position(path)):
            body = parsed(source, Position(path))
            own = {
                statement.name: f"{module}_{statement.name}"
                for statement in body
                if isinstance(statement, ast.FunctionDef)
            }
            names |= {f"{module}.{theirs}": ours for theirs, ours in own.items()}
            known, parts, lines, done = dict(own), [], source.split("\n"), 0
            for node in body:
                comments = re.findall(r"(?m)^\s*#(.*)", "\n".join(lines[done : node.end_lineno]))
                done = node.end_lineno or done
                heading = "".join(f"{{# {each.strip().replace('#}', '# }')} #}}\n" for each in comments)
                with report.catching(Position(path, node.lineno)):
                    if isinstance(node, ast.FunctionDef):
                        parts.append(heading + Translator(known).macro(own[node.name], node))
                    elif constant := _constant(node, known):
                        known[constant[0]] = names[f"{module}.{constant[0]}"] = constant[1]
            files[f"macros/{module}.sql"] = "\n\n".join(parts) + "\n"
    return {path: text for path, text in files.items() if text.strip()}, names


def _constant(node: ast.stmt, known: Mapping[str, str]) -> tuple[str, str] | None:
    """Return the name and Jinja of a constant, which is written out wherever it is used."""
    match node:
        case ast.Expr(value=ast.Constant()):
            return None
        case ast.Assign(targets=[ast.Name(id=name)], value=value):
            needed, code = Translator(known).expression(value)
            if not needed and len(code) < 100_000:
                return name, code if isinstance(value, ast.Constant | ast.List | ast.Dict) else f"({code})"
    raise error("only functions and plain constants are kept", hint="write it in Jinja")


def template(sql: str, start: Position, translator: Translator, report: Report) -> str:
    """Convert a LeapSQL template to Jinja."""
    parts, at, line = [], 0, start.line
    for found in _TAG.finditer(sql):
        line += sql.count("\n", at, found.start())
        position, tag = Position(start.file, line), verbatim(found[0])
        with report.catching(position):
            tag = _tag(found, position, translator)
        parts += [verbatim(sql[at : found.start()]), tag]
        at, line = found.end(), line + found[0].count("\n")
    return "".join(parts) + verbatim(sql[at:])


def _tag(found: re.Match[str], position: Position, translator: Translator) -> str:
    if found["unclosed"]:
        raise error("this tag never ends", hint="close it")
    if directive := found["directive"]:
        if directive == "endif" or "is_incremental" in directive:
            return "{% endif %}" if directive == "endif" else "{% if is_incremental() %}"
        return f"{{% if false %}}-- LeapSQL never runs this: {verbatim(directive)}"
    if found["value"] is not None:
        match parsed(f"({found['value'].strip()}\n)", position):
            case [ast.Expr(value=value)]:
                needed, code = translator.expression(value)
                # Starlark writes nothing for None.
                code = f"{code} or ''" if re.search(r"\.get\([^,()]*\)$", code) else code
                return _statements(needed) + ("" if code == "None" else f"{{{{ {code} }}}}")
    statement = (found["statement"] or "").strip().removesuffix(":").strip()
    if statement in ("else", "endif", "endfor"):
        return _statements([statement])
    is_elif = statement.startswith("elif")
    match parsed(f"{statement.removeprefix('el') if is_elif else statement}: pass", position):
        case [ast.For(target=target, iter=over)]:
            return _statements(translator.loop(target, over))
        case [ast.If(test=test)]:
            needed, code = translator.expression(test)
            if not (is_elif and needed):
                return _statements([*needed, f"{'elif' if is_elif else 'if'} {code}"])
    raise error("this tag has no equal", hint="write it in Jinja")


def _statements(statements: list[str]) -> str:
    return "".join(f"{{% {statement} %}}" for statement in statements)
