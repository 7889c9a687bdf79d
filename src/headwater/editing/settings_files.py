"""Reads the YAML of a project's settings and tests with its places, and says which table each part is about."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate

import yaml
from msgspec import Struct

from headwater.compiler.names import UnknownTableError
from headwater.editing.identifiers import word_pattern
from headwater.editing.project import OpenProject
from headwater.editing.scopes import table_of_tag
from headwater.errors import HeadwaterError
from headwater.project.model import Model
from headwater.project.model_files.locate import settings_path
from headwater.sql.text import Span

FRONTMATTER = re.compile(r"\s*/\*---+(.*?)-*---\*/", re.DOTALL)
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_MAX_DEPTH = 200


class Entry(Struct, frozen=True):
    """A YAML node in a file."""

    path: str
    text: str
    node: yaml.Node

    @property
    def value(self) -> str:
        """Empty unless it is a scalar."""
        return str(self.node.value) if isinstance(self.node, yaml.ScalarNode) else ""

    @property
    def span(self) -> Span:
        return self.node.start_mark.index, self.node.end_mark.index

    def pairs(self) -> list[tuple[Entry, Entry]]:
        pairs = self.node.value if isinstance(self.node, yaml.MappingNode) else ()
        return [(self._of(key), self._of(value)) for key, value in pairs]

    def items(self) -> list[Entry]:
        return [self._of(each) for each in self.node.value] if isinstance(self.node, yaml.SequenceNode) else []

    def get(self, *keys: str) -> Entry:
        """Return the value under the first of these keys that is there, or else an empty one."""
        found = (value for key, value in self.pairs() if key.value in keys)
        return next(found, None) or self._of(yaml.ScalarNode("", "", self.node.start_mark, self.node.start_mark))

    def _of(self, node: yaml.Node) -> Entry:
        return Entry(self.path, self.text, node)


def parsed(path: str, text: str, span: Span | None = None) -> Entry | None:
    """Parse a file, or a stretch of it. None if that is empty or no YAML."""
    start, end = span or (0, len(text))
    written = re.sub(r"[^\n]", " ", text[:start]) + text[start:end]
    with suppress(yaml.YAMLError, UnicodeError):
        if not _is_too_deep(written) and (node := yaml.compose(written, _LOADER)):
            return Entry(path, text, node)
    return None


def _is_too_deep(written: str) -> bool:
    """Tell whether composing it could overflow the C stack, which no exception would report."""
    steps = (
        isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        for event in yaml.parse(written, _LOADER)
    )
    return any(depth > _MAX_DEPTH for depth in accumulate(steps))


def frontmatter(model: Model) -> Entry | None:
    found = FRONTMATTER.match(model.text)
    return parsed(model.path, model.text, found.span(1)) if found else None


class SettingsFiles:
    """The files that hold a word. No other is parsed."""

    def __init__(self, project: OpenProject, word: str) -> None:
        self._project, self._config = project, project.config
        self.pattern = word_pattern(word)
        self._word = word.lower()
        self.is_dbt = self._config.is_dbt_project
        self._dialect = self._config.dialect or self._config.connection.dialect

    def holds_word(self, text: str) -> bool:
        return self._word in text.lower() and self.pattern.search(text) is not None

    def models(self) -> Iterator[Model]:
        """Yield the models whose own text holds the word."""
        nodes = map(self._project.node, self._project.nodes)
        return (node.model for node in nodes if node.model and self.holds_word(node.model.text))

    def texts(self, kinds: tuple[str, ...], *extensions: str, or_word: str = "") -> Iterator[tuple[str, str]]:
        """Yield the path and text of the files in these folders, which for dbt are kinds, as in `test-paths`."""
        config = self._config
        if self.is_dbt:
            packages = config.dbt.loader(config).reading.scope.packages.values()
            paths = [file.path for package in packages for kind in kinds for file in package.files(kind, *extensions)]
        else:
            paths = [path for kind in kinds for path in config.find_files(kind, extensions)]
        for path in dict.fromkeys(paths):
            with suppress(HeadwaterError):
                if self.holds_word(text := config.read_text(path)) or (or_word and or_word in text):
                    yield path, text

    def documents(self, *kinds: str, or_word: str = "") -> Iterator[Entry]:
        return filter(None, (parsed(path, text) for path, text in self.texts(kinds, ".yml", ".yaml", or_word=or_word)))

    def project_file(self) -> Entry | None:
        text = self._config.read_text(self._config.file)
        return parsed(self._config.file, text) if self.holds_word(text) else None

    def properties(self, or_word: str = "") -> Iterator[Entry]:
        """Yield dbt's properties files, and with `or_word` those that hold that instead."""
        kinds = ("models", "seeds", "snapshots", "tests", "analyses") if self.is_dbt else ()
        return self.documents(*kinds, or_word=or_word)

    def settings(self) -> Iterator[tuple[str, Entry]]:
        """Yield each table's name with its settings. A folder's defaults have no name."""
        for document in self.properties():
            for entry in (each for key in ("models", "seeds", "snapshots") for each in document.get(key).items()):
                yield self.table(f"ref('{entry.get('name').value}')", entry.path) or "", entry
            for source in document.get("sources").items():
                for entry in source.get("tables").items():
                    call = f"source('{source.get('name').value}', '{entry.get('name').value}')"
                    yield self.table(call, entry.path) or "", entry
        if self._config.is_dbt_project:
            return
        for model in self.models():
            if model.language == "sql" and (own := frontmatter(model)):
                yield model.name, own
        models = (node.model for node in self._project.nodes.values() if node.model)
        seeds = {settings_path(self._config.root, each.path): each.name for each in models if each.language == "seed"}
        yield from ((seeds.get(each.path, ""), each) for each in self.documents("seeds"))
        if project := self.project_file():
            yield from ((key.value, value) for key, value in project.get("sources").pairs())
            yield from (("", value) for _, value in project.get("defaults").pairs())

    def table(self, written: str, path: str = "", reader: str = "") -> str | None:
        """Return the table that a name or a call of `ref` means, in the settings of `reader` or the file at `path`."""
        node = self._project.nodes.get(reader)
        model = node.model if node and node.model else Model(schema="", table="", path=path, dialect=self._dialect)
        if "(" in written or written == "this":
            return table_of_tag(self._project, model, written.strip("{} "))
        with suppress(UnknownTableError):
            name = self._project.compiler.names.known(tuple(written.split(".")), model)
            return name if name in self._project.nodes else None
        return None

    def dialect_of(self, table: str) -> str:
        node = self._project.nodes.get(table)
        return node.model.dialect if node and node.model else self._dialect
