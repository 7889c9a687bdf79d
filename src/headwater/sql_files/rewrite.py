"""Transpiles, formats and parses files of SQL. None of it needs a warehouse, and it works outside a project too."""

from __future__ import annotations

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

from msgspec import Struct

from headwater.compiler.workers.pool import on_every_core
from headwater.errors import HeadwaterError, Position, Problem, did_you_mean, error
from headwater.project.model_files.frontmatter import read_frontmatter, without_frontmatter
from headwater.project.model_files.locate import folder_defaults
from headwater.project.open import load_config
from headwater.project.settings.config import CONFIG_FILE, Config
from headwater.project.settings.config_file import find_root
from headwater.project.settings.defaults import flatten
from headwater.project.text_files import MAX_FILE_BYTES, decode, encode_like, find_files, read_bytes, with_line_feeds
from headwater.sql.dialects import DIALECTS
from headwater.sql.format.formatter import LayoutError, format_sql
from headwater.sql.parsing.syntax_tree import SyntaxNode, syntax_trees
from headwater.sql.text import SqlError
from headwater.sql.tokens.lexer import lex
from headwater.sql.transpile.transpiler import transpile
from headwater.sql_files.paths import STANDARD_INPUT, sql_files_at

_FRONTMATTER = re.compile(r"\s*/\*---(?!-).*?---\*/", re.S)
_DIALECT_SETTING = re.compile(r"^((?:/\*--- *)?dialect: *)[\"']?\w+[\"']?", re.M)


class SqlFile(Struct, frozen=True):
    file: str
    sql: str


class Formatting(Struct, frozen=True):
    changed: list[str] = []
    unchanged: list[str] = []
    problems: list[Problem] = []
    """A file with a problem is left as it is."""
    output: list[str] = []
    """The text that came from standard input."""


class _Source(Struct, frozen=True):
    name: str
    text: str
    data: bytes
    settings: dict[str, Any]
    project_dialect: str | None

    @property
    def head(self) -> str:
        """The frontmatter."""
        found = _FRONTMATTER.match(self.text)
        return found[0] if found else ""


def dialect_hint(name: str) -> str | None:
    """Return None for a known dialect, and else a hint at what to write."""
    return None if name in DIALECTS else did_you_mean(name, DIALECTS) or f"write one of {', '.join(DIALECTS)}"


def transpile_files(paths: Sequence[str], source: str, target: str) -> list[SqlFile]:
    """Translate files to the target dialect. Frontmatter is kept, and names the new dialect."""
    files, problems = [], list[Problem]()
    for name in sql_files_at(paths):
        try:
            file = _read(name, None)
            with _located(file):
                sql = transpile(_plain_sql(file, source), source, target)
        except HeadwaterError as failure:
            problems += failure.problems
        else:
            head = _DIALECT_SETTING.sub(rf"\g<1>{target}", with_line_feeds(file.head))
            files.append(SqlFile(name, f"{head}\n{sql}" if head else sql))
    if problems:
        raise HeadwaterError(*problems)
    return files


def parse_file(path: str, dialect: str | None = None) -> list[SyntaxNode]:
    """Return the syntax tree of each statement in a file."""
    file = _read(path, _project_around(Path(path).resolve().parent))
    dialect = _dialect(file, dialect)
    with _located(file):
        return syntax_trees(_plain_sql(file, dialect), dialect)


def format_files(
    paths: Sequence[str] = (), *, project: str | None = None, dialect: str | None = None, check: bool = False
) -> Formatting:
    """Format files in place; with no paths, the project's models. `check` only tells which would change."""
    config = load_config(find_root(Path(project) if project else None), offline=True) if project or not paths else None
    if config and not paths:
        paths = [_shown(config.root / path) for path in find_files(config.root, "models", (".sql",))]
    result, project_around = Formatting(), cache(_project_around)
    names, files, unread = sql_files_at(paths), {}, {}
    for name in names:
        try:
            files[name] = _read(name, config or project_around(Path(name).resolve().parent))
        except HeadwaterError as failure:
            unread[name] = failure.problems
    outcomes = on_every_core(partial(_text_or_problems, dialect), files) | unread
    for name in names:
        if not isinstance(text := outcomes[name], str):
            result.problems.extend(text)
            continue
        file = files[name]
        is_rewritten = text != file.text and not check and name != STANDARD_INPUT
        if is_rewritten and not _is_as_read(file):
            message = "left as it is: it was changed meanwhile"
            result.problems.append(Problem(message, Position(name), "format it again", "warning"))
            continue
        (result.unchanged if text == file.text else result.changed).append(name)
        if name == STANDARD_INPUT and not check:
            result.output.append(text)
        elif is_rewritten:
            _replace(Path(name), encode_like(file.data, text))
    return result


def format_text(config: Config, path: str, text: str) -> str:
    """Return the formatted form of a text, which is that of the project's file at `path`."""
    file = _source(path, config.root / path, text, b"", config)
    return _formatted(file, _dialect(file, None))


def _text_or_problems(dialect: str | None, file: _Source) -> str | tuple[Problem, ...]:
    try:
        return _formatted(file, _dialect(file, dialect))
    except HeadwaterError as failure:
        return failure.problems


def _formatted(file: _Source, dialect: str) -> str:
    head, settings = file.head, file.settings
    must_parse = settings.get("parse") is not False and settings.get("materialized") != "script"
    with _located(file, len(head)):
        body = file.text[len(head) :]
        sql = format_sql(body, dialect, template=settings.get("template") is not False, must_parse=must_parse)
    line_end = "\r\n" if "\r\n" in file.text else "\n"
    gap = line_end * (2 if re.match(r"[ \t]*\r?\n[ \t]*\r?\n", body) and sql else 1)
    return head + gap + sql if head else sql


def _plain_sql(file: _Source, dialect: str) -> str:
    """Return the text with its frontmatter blanked. Refuse a template, which some dialects would read as structs."""
    sql = without_frontmatter(file.name, file.text)
    for token in lex(sql, dialect) if file.settings.get("template") is not False and "{" in sql else ():
        if token.word == "{" and sql.startswith(("{{", "{%", "{#"), token.start):
            hint = "`headwater render MODEL` prints the SQL that it makes"
            raise SqlError("this is a template, not yet SQL", (token.start, token.start + 2), hint)
    return sql


@contextmanager
def _located(file: _Source, offset: int = 0) -> Iterator[None]:
    """Turn a `SqlError` in the block into a problem at its place in the file."""
    try:
        yield
    except SqlError as failure:
        start, end = failure.span
        position = Position.at(file.name, file.text, start + offset, end + offset) if end else Position(file.name)
        if isinstance(failure, LayoutError):
            raise HeadwaterError(
                Problem(f"left as it is: {failure.message}", position, failure.hint, "warning")
            ) from None
        raise error(failure.message, position, failure.hint) from None


def _dialect(file: _Source, given: str | None) -> str:
    """Choose a file's dialect: its own, else the command line's, else the project's."""
    dialect = str(file.settings.get("dialect") or given or file.project_dialect or "ansi").lower()
    if hint := dialect_hint(dialect):
        raise error(f"there is no dialect `{dialect}`", Position(file.name), hint)
    return dialect


def _project_around(folder: Path) -> Config | None:
    root = next((parent for parent in (folder, *folder.parents) if (parent / CONFIG_FILE).is_file()), None)
    return load_config(root, offline=True) if root else None


def _shown(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def _read(name: str, config: Config | None) -> _Source:
    data = sys.stdin.buffer.read() if name == STANDARD_INPUT else read_bytes(Path(), name, MAX_FILE_BYTES)
    return _source(name, Path(name).resolve(), decode(data, name), data, config)


def _source(name: str, path: Path, text: str, data: bytes, config: Config | None) -> _Source:
    own = read_frontmatter(name, with_line_feeds(text)).value
    settings = _folder_settings(config, path) if config else {}
    project_dialect = config and (settings.pop("dialect", None) or config.dialect or config.connection.dialect)
    settings |= {key: node.value for key, node in own.items()} if isinstance(own, dict) else {}
    return _Source(name, text, data, settings, project_dialect if project_dialect in DIALECTS else None)


def _folder_settings(config: Config, path: Path) -> dict[str, Any]:
    if not path.is_relative_to(config.root / "models"):
        return {}
    defaults = folder_defaults(config, path.relative_to(config.root).as_posix())
    return {key: given.value for key, given in flatten(defaults).items()}


def _is_as_read(file: _Source) -> bool:
    try:
        return Path(file.name).read_bytes() == file.data
    except OSError:
        return False


def _replace(path: Path, data: bytes) -> None:
    """Replace a file in one step, keeping its permissions. A link is followed, not overwritten."""
    path = path.resolve()
    descriptor, aside = tempfile.mkstemp(dir=path.parent, prefix=".format-")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
        shutil.copymode(path, aside)
        Path(aside).replace(path)
    finally:
        Path(aside).unlink(missing_ok=True)
