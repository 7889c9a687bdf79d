"""What every importer gives: a project as values, and a report of what it could not carry over."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from msgspec import Struct

from headwater.errors import HeadwaterError, Position, Problem
from headwater.project.secrets.hide import redacted
from headwater.project.settings.config import Config
from headwater.project.source_yaml import Located, without_empty


class FromEnvironment(str):
    """Text for `headwater.yml` whose `${VAR}` is meant. In any other text it is escaped."""

    __slots__ = ()


class Options(Struct, frozen=True):
    target: str | None = None
    """Which of the source project's targets becomes the default connection."""
    profiles_dir: Path | None = None


class ConvertedModel(Struct, frozen=True):
    schema: str
    table: str
    path: str
    """Under `models/` or `seeds/`. The writer states the schema and the name where this does not imply them."""
    body: str | Path
    """The SQL, or the file to copy for a seed."""
    settings: dict[str, Any] = {}
    """Frontmatter. A key whose value is None or empty is left out."""


class ConvertedProject(Struct, frozen=True):
    config: dict[str, Any]
    """`headwater.yml`."""
    models: tuple[ConvertedModel, ...]
    files: dict[str, str | dict[str, Any]] = {}
    """Macros, checks and unit tests, by path. A mapping is written as YAML."""


class Report:
    """Collects what could not be converted. Its positions are in the source project."""

    def __init__(self) -> None:
        self._problems: dict[Problem, None] = {}
        self._config: Config | None = None

    def hide_secrets_of(self, config: Config) -> None:
        """Keep a project's secrets out of the problems, since a template's error may quote one."""
        self._config = config

    def unconverted(self, message: str, position: Position, hint: str) -> None:
        """Record something that the new project lacks, or does differently, until its owner acts."""
        self._problems[Problem(message, position, hint)] = None

    def note(self, message: str, position: Position, hint: str | None = None) -> None:
        """Record something worth knowing that changes no table."""
        self._problems[Problem(message, position, hint, "warning")] = None

    @contextmanager
    def catching(self, position: Position) -> Iterator[None]:
        """Record an error in the block as unconverted, so that the rest of the project is still converted."""
        try:
            yield
        except HeadwaterError as failure:
            for problem in failure.problems:
                self.unconverted(problem.message, problem.position or position, problem.hint or "mend it")
        except RecursionError:
            self.unconverted("this is nested too deeply, or refers to itself", position, "write it out")

    def report_unread(self, settings: Located, read: Collection[str], cures: Mapping[str, str] = {}) -> None:
        """List every setting that says something and is not among those that were `read`."""
        for key, value in without_empty(settings).items():
            if key not in read and value is not False:
                hint = cures.get(key, "if it matters, do the same in `pre_sql` or `post_sql`")
                self.unconverted(f"`{key}` has no equal", settings.position(key), hint)

    def problems(self, severity: str) -> tuple[Problem, ...]:
        def position(problem: Problem) -> tuple[str, int]:
            return (problem.position.file, problem.position.line) if problem.position else ("", 0)

        found = sorted((problem for problem in self._problems if problem.severity == severity), key=position)
        return tuple(redacted(problem, self._config) if self._config else problem for problem in found)


def file_name(name: str) -> str:
    """Make a name safe as one part of a path."""
    return re.sub(r"[^\w-]", "_", name)[:60] or "_"
