"""The changes that a rename makes to files, and how they are shown and written."""

from __future__ import annotations

import json
import os
import re
import shutil
from bisect import bisect_left
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from difflib import unified_diff
from pathlib import Path

from msgspec import Struct

from headwater.editing.identifiers import written
from headwater.editing.mentions import Mention
from headwater.errors import HeadwaterError, Position, error
from headwater.project.settings.config import Config
from headwater.project.text_files import decode, encode_like, read_bytes, with_line_feeds
from headwater.sql.text import Span, spliced

_YAML_WORDS = frozenset({"true", "false", "yes", "no", "on", "off", "null", "y", "n"})


class FileChange(Struct, frozen=True):
    """What happens to one file. Paths start at the project's folder."""

    path: str
    new_path: str
    before: str = ""
    """With LF line ends. Empty for a file that is only moved."""
    edits: tuple[tuple[Span, str], ...] = ()
    """In order, each a stretch of `before` and what takes its place."""

    @property
    def after(self) -> str:
        return spliced(self.before, self.edits)

    def diff(self) -> str:
        """Return the change as a unified diff."""
        lines = [f"rename from {self.path}", f"rename to {self.new_path}"] * (self.path != self.new_path)
        old, new = (text.removesuffix("\n").split("\n") for text in (self.before, self.after))
        return "\n".join([*lines, *unified_diff(old, new, f"a/{self.path}", f"b/{self.new_path}", lineterm="")])


class Edits:
    """Gathers changes."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._edits: dict[str, dict[Span, str]] = {}
        self.moves: dict[str, str] = {}

    def replace(self, path: str, span: Span, text: str) -> None:
        self._edits.setdefault(path, {})[span] = text

    def covers(self, path: str, span: Span) -> bool:
        return any(start <= span[0] and span[1] <= end for start, end in self._edits.get(path, ()))

    def rename_mentions(self, mentions: Iterable[Mention], new: str) -> None:
        """Write the new name in each place, with the quotes that SQL and YAML need there."""
        for each in mentions:
            text = self._config.read_text(each.path)
            if each.doubt:
                message = f"it is not sure that this is the column to rename: {each.doubt}"
                raise error(
                    message, Position.at(each.path, text, *each.span), "rename it here by hand, and the rest after"
                )
            is_quoted = (
                text[each.span[0] - 1] in '"`' and text[each.span[1] : each.span[1] + 1] == text[each.span[0] - 1]
            )
            name = written(new, each.dialect) if each.dialect and not is_quoted else new
            if each.scalar == each.span:
                name = in_yaml(name)
            elif each.scalar and name != new:
                name = name.replace('"', '\\"') if text[each.scalar[0]] == '"' else name
                if each.scalar[0] == each.span[0]:
                    self.replace(each.path, (each.scalar[1],) * 2, "'")
                    name = f"'{name}"
            self.replace(each.path, each.span, name)

    def changes(self) -> tuple[FileChange, ...]:
        found = []
        for path in sorted({*self._edits, *self.moves}):
            edits = tuple(sorted(self._edits.get(path, {}).items()))
            before = self._config.read_text(path) if edits else ""
            if path.startswith(("dbt_packages/", "../", "/")):
                position = Position.at(path, before, *edits[0][0]) if edits else Position(path)
                raise error("the rename would change a file that is not this project's own", position)
            change = FileChange(path, self.moves.get(path, path), before, edits)
            found += [change] * (change.after != before or change.new_path != path)
        return tuple(found)


def in_yaml(name: str) -> str:
    """Return a name as a YAML scalar."""
    is_plain = re.fullmatch(r"[^\W\d][\w.]*", name) and name.lower() not in _YAML_WORDS
    return name if is_plain else json.dumps(name, ensure_ascii=False)


def write_all(root: Path, changes: Iterable[FileChange]) -> None:
    """Make all changes or none. Encodings, line ends and permissions are kept."""
    with ExitStack() as tidy, ExitStack() as undo:
        path = ""
        try:
            prepared = []
            for change in changes:
                path = change.path
                prepared.append((change, _written_aside(root, change, tidy) if change.edits else None))
            for change, files in prepared:
                path, old, new = change.path, root / change.path, root / change.new_path
                if files:
                    undo.callback(files[1].replace, old.resolve())
                    files[0].replace(old.resolve())
                if new != old:
                    if new.exists() and not new.samefile(old):
                        raise error(
                            "this file is in the way", Position(change.new_path), "move it, or take another name"
                        )
                    new.parent.mkdir(parents=True, exist_ok=True)
                    old.rename(new)
                    undo.callback(new.rename, old)
        except OSError as failure:
            raise error(f"cannot change this file: {failure.strerror}", Position(path), "no file was changed") from None
        undo.pop_all()


def _written_aside(root: Path, change: FileChange, tidy: ExitStack) -> tuple[Path, Path]:
    """Write a file's new bytes and its old ones beside it, under hidden names."""
    real, stored = (root / change.path).resolve(), read_bytes(root, change.path)
    text = decode(stored, change.path)
    if with_line_feeds(text) != change.before:
        raise error("this file changed during the rename", Position(change.path), "no file was changed; try again")
    if not real.stat().st_mode & 0o222:
        raise error("this file is read-only", Position(change.path), "no file was changed")
    returns = [found.start() - count for count, found in enumerate(re.finditer("\r\n", text))]
    edits = [
        (
            (start + bisect_left(returns, start), end + bisect_left(returns, end)),
            new.replace("\n", "\r\n") if returns else new,
        )
        for (start, end), new in change.edits
    ]
    paths = real.with_name(f".{real.name}.{os.getpid()}.new"), real.with_name(f".{real.name}.{os.getpid()}.old")
    for path, data in zip(paths, (encode_like(stored, spliced(text, edits)), stored), strict=True):
        tidy.callback(_remove, path)
        path.write_bytes(data)
        shutil.copymode(real, path)
    return paths


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def made_by_macro(path: str, text: str, span: Span, what: str) -> HeadwaterError:
    """Return the refusal of a use that a template writes."""
    hint = "write that use out as SQL, or make the rename by hand; no file was changed"
    return error(f"a macro or a template's tag makes this use of {what}", Position.at(path, text, *span), hint)
