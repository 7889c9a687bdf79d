"""Finds a SQLMesh project's models, audits and macros."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from headwater.errors import Position, error
from headwater.importers.converted import Report
from headwater.importers.sqlmesh.config import SqlMeshSettings, dialect_named
from headwater.importers.sqlmesh.files import Audit, SqlMeshFile, jinja_in_our_names, read_file
from headwater.importers.sqlmesh.functions import Caller
from headwater.importers.sqlmesh.macros import Expander, MacroValues
from headwater.importers.sqlmesh.models import SqlMeshModel, read_model
from headwater.importers.sqlmesh.pieces import Piece, assignments, code, items, read_pieces
from headwater.importers.validate import unknown_names
from headwater.project.dbt.files.blocks import named_blocks
from headwater.project.source_yaml import Located
from headwater.project.text_files import find_files, read_text
from headwater.sql.quote import quote_literal

_PYTHON = {
    "models": ("model", "write it with `@model` and `ctx.table(...)`; see the page on custom code"),
    "macros": ("macro", "write it as a Jinja macro in macros/"),
    "signals": ("signal", "have your scheduler wait, and then start `headwater run`"),
    "materializations": ("materialization", "choose a `write` strategy, or write a script"),
    "linter": ("lint rule", "see what `headwater lint` has"),
}
_STATEMENTS = ("pre_statements", "post_statements")


class Loader:
    def __init__(
        self, root: Path, settings: SqlMeshSettings, columns_of: Callable[[str], list[str]], report: Report
    ) -> None:
        self._root, self._settings, self._columns_of, self._report = root, settings, columns_of, report
        self.macro_files = {path: jinja_in_our_names(text) for path, text in self.texts("macros", ".sql")}
        macros = (block.name for text in self.macro_files.values() for block in named_blocks(text))
        self._known = {*macros, *settings.variables, "epoch_millis", "blueprint_var"}
        for path, text in self.macro_files.items():
            for name, position in unknown_names(text, self._known - {"blueprint_var"}, Position(path), report).items():
                report.unconverted(f"`{name}` has no equal in a template", position, "write what it gives")

    def texts(self, folder: str, *extensions: str) -> Iterator[tuple[str, str]]:
        ignored = self._settings.document.names("ignore_patterns")
        for path in find_files(self._root, folder, extensions):
            text = ""
            if not any(fnmatch(path, pattern) or fnmatch(path, f"*/{pattern}") for pattern in ignored):
                with self._report.catching(Position(path)):
                    text = read_text(self._root, path)
            if text.strip():
                yield path, text

    def expander(self, given: MacroValues, report: Report, dialect: str | None = None) -> Expander:
        caller = Caller(dialect or self._settings.dialect, self._columns_of)
        return Expander(caller, self._settings.variables, given, report)

    def pieces(self, sql: str, position: Position) -> list[Piece]:
        return read_pieces(sql, self._settings.dialect, position)

    def audits(self) -> list[Audit]:
        found = []
        for path, text in self.texts("audits", ".sql"):
            with self._report.catching(Position(path)):
                found += read_file(text, path, self._settings.dialect, self._known, self._report).audits
        return found

    def models(self) -> list[SqlMeshModel]:
        found: list[SqlMeshModel] = []
        for path, text in self.texts("models", ".sql"):
            with self._report.catching(Position(path)):
                own = re.search(r"(?i)[(,\n]\s*dialect\s+['\"]?(\w+)", text.partition(";")[0])
                dialect = dialect_named(own[1]) if own else self._settings.dialect
                found += self._blueprints(read_file(text, path, dialect, self._known, self._report), dialect)
        return found

    def report_python(self) -> None:
        for folder, (what, hint) in _PYTHON.items():
            for path, text in self.texts(folder, ".py"):
                found = list(re.finditer(rf"(?m)^(@{what}\b|class \w+\((Rule|CustomMat))", text))
                for each in found:
                    position = Position(path, text.count("\n", 0, each.start()) + 1)
                    self._report.unconverted(f"a Python {what} is left out", position, hint)
                if not found and not path.endswith("__init__.py"):
                    self._report.unconverted("this Python file is left out", Position(path), hint)
        for path, _ in self.texts("metrics", ".sql"):
            self._report.unconverted("metrics have no equal", Position(path), "write each as a model")

    def _blueprints(self, file: SqlMeshFile, dialect: str) -> Iterator[SqlMeshModel]:
        block = self._over_defaults(file)
        loops = self.expander({}, self._report, dialect).fixed(block.get("blueprints", []))
        pieces = code(read_pieces(loops, dialect, block.position("blueprints")))
        if "blueprints" in block and any(piece.kind == "macro" for piece in pieces):
            raise error(
                "this model is left out: its blueprints are not known", block.position("blueprints"), "list them"
            )
        is_bare_list = "blueprints" in block and any(blueprint.kind == "macro" for blueprint in block["blueprints"][:1])
        for blueprint in (items(pieces) if pieces[1:] or not is_bare_list else [pieces]) or [[]]:
            plain = self.expander({}, self._report, dialect)
            given = {name.lower(): plain.sql(each) for name, each in assignments(blueprint).items()}
            yield read_model(file, block, self.expander(given, self._report, dialect), given)

    def _over_defaults(self, file: SqlMeshFile) -> Located:
        settings, defaults = self._settings, self._settings.defaults
        own = file.properties
        infers_names = settings.document.mapping("model_naming").get("infer_names")
        if own is None and not infers_names:
            raise error("this file has no MODEL block", Position(file.path), "add one, or take the file out")
        own = Located() if own is None else own
        own.file = file.path
        given = {key: value for key, value in defaults.items() if key not in (*_STATEMENTS, "audits")}
        given |= {"time_column_format": settings.document.get("time_column_format")}
        block = {
            key: self.pieces(self._as_sql(key, value), own.position())
            for key, value in given.items()
            if value is not None
        }
        if infers_names:
            block["name"] = self.pieces(".".join(file.path.removesuffix(".sql").split("/")[1:][-3:]), own.position())
        for key, hooks in zip(_STATEMENTS, (file.before, file.after), strict=True):
            hooks[:0] = [self.pieces(sql, defaults.position(key)) for sql in defaults.names(key) if file.query]
        return own.with_values(block | own)

    def _as_sql(self, key: str, value: Any) -> str:
        """Return a default as it would stand in a MODEL block."""
        if key == "kind" and isinstance(value, dict):
            arguments = (f"{name} {self._as_sql(name, each)}" for name, each in value.items() if name != "name")
            return f"{value.get('name')} ({', '.join(arguments)})"
        if key == "kind" or (str(value).startswith("@") and key != "cron"):
            return str(value)
        if isinstance(value, list):
            return f"({', '.join(self._as_sql(key, each) for each in value)})"
        return quote_literal(value if isinstance(value, bool | int) else str(value), self._settings.dialect)
