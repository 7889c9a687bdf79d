"""A dbt project and the packages that are installed in it, with their files."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from msgspec import Struct

from headwater.errors import HeadwaterError, Position, error
from headwater.project.settings.config import DBT_FILE
from headwater.project.source_yaml import Located, as_list, yaml_mapping
from headwater.project.text_files import find_files, read_text

PACKAGE_LISTS = ("packages.yml", "dependencies.yml")
PATH_KEYS = {
    "models": ("model-paths", "source-paths"),
    "seeds": ("seed-paths", "data-paths"),
    "snapshots": ("snapshot-paths",),
    "macros": ("macro-paths",),
    "tests": ("test-paths",),
    "analyses": ("analysis-paths",),
    "functions": ("function-paths",),
    "docs": ("docs-paths",),
}
EXTENSIONS = (".sql", ".py", ".csv", ".yml", ".yaml", ".md", ".jinja", ".j2")
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


class File(Struct, frozen=True):
    """One file of a package."""

    path: str
    """From the root project's folder."""
    inner: str
    """From the folder that holds its kind of file."""

    @property
    def stem(self) -> str:
        return posixpath.basename(self.inner).rpartition(".")[0]


class Package:
    """The root project, or an installed package."""

    def __init__(self, root: Path, folder: str, settings: Located, unsaved: Mapping[str, str] = {}) -> None:
        if not re.fullmatch(r"\w+", settings.text("name")):
            hint = "give it one of letters, digits and underscores"
            raise error("this dbt project has no plain `name`", settings.position("name"), hint)
        self.root, self.settings, self.name, self._unsaved = root, settings, settings.text("name"), unsaved
        self.folder = folder
        """Empty for the root project."""
        ignore = posixpath.join(folder, ".dbtignore")
        lines = read_text(root, ignore).split("\n") if (root / ignore).is_file() else []
        self._ignored = [line.strip() for line in lines if line.strip()[:1] not in ("", "#")]
        self._files: dict[str, list[File]] = {}

    @classmethod
    def at(cls, root: Path, folder: str, unsaved: Mapping[str, str] = {}) -> Package:
        """Read the package whose `dbt_project.yml` is in this folder."""
        path = posixpath.join(folder, DBT_FILE)
        return cls(root, folder, yaml_mapping(read_text(root, path, unsaved), path), unsaved)

    def folders(self, kind: str) -> list[str]:
        """Return the folders that hold this kind of file, from the root project's."""
        given = next((self.settings[key] for key in PATH_KEYS[kind] if key in self.settings), kind)
        return list(dict.fromkeys(posixpath.normpath(posixpath.join(self.folder, str(e))) for e in as_list(given)))

    def files(self, kind: str, *extensions: str) -> list[File]:
        """List the files of one kind, such as `models`, that `.dbtignore` lets through."""
        if kind not in self._files:
            self._files[kind] = [
                File(path, path.removeprefix(f"{folder}/"))
                for folder in self.folders(kind)
                for path in find_files(self.root, folder, EXTENSIONS, self._unsaved)
                if not (self._ignored and _is_ignored(posixpath.relpath(path, self.folder or "."), self._ignored))
            ]
        return [file for file in self._files[kind] if file.path.lower().endswith(extensions)]

    def macro_files(self) -> list[File]:
        """List the files that hold macros and generic tests."""
        generic = [file for file in self.files("tests", ".sql") if file.inner.startswith("generic/")]
        return [*self.files("macros", ".sql", ".jinja", ".j2"), *generic]

    def inner(self, path: str) -> str:
        """Return a file's path from the folder that holds its kind of file."""
        folders = (f"{folder}/" for kind in PATH_KEYS for folder in self.folders(kind))
        return path.removeprefix(next(filter(path.startswith, folders), ""))

    def text(self, path: str) -> str:
        """Read a file, or an editor's unsaved text of it."""
        return read_text(self.root, path, self._unsaved)

    def paths(self) -> Iterator[str]:
        """Yield the path of every file that is read for the package."""
        yield from (posixpath.join(self.folder, name) for name in (DBT_FILE, ".dbtignore", *PACKAGE_LISTS))
        yield from (file.path for kind in PATH_KEYS for file in self.files(kind, *EXTENSIONS))


def with_installed(project: Package, unsaved: Mapping[str, str] = {}) -> list[Package]:
    """Return the root project and then its packages. One that is listed and not installed is an error at its line."""
    root, installed = project.root, project.settings.text("packages-install-path") or "dbt_packages"
    folders = [f"{installed}/{path.parent.name}" for path in sorted((root / installed).glob(f"*/{DBT_FILE}"))]
    packages = {package.name: package for package in (Package.at(root, folder, unsaved) for folder in folders)}
    listed = [
        entry
        for path in PACKAGE_LISTS
        if (root / path).is_file()
        for entry in yaml_mapping(project.text(path), path).mappings("packages")
    ]
    for folder in (posixpath.normpath(entry.text("local")) for entry in listed if "local" in entry):
        if (root / folder / DBT_FILE).is_file():
            local = Package.at(root, folder, unsaved)
            packages.setdefault(local.name, local)
    packages.pop(project.name, None)
    # A package's name in the list need not be its project's, so only their number is sure.
    if len(packages) < len(listed):
        entry = next((each for each in listed if not any(name in _source_of(each) for name in packages)), listed[-1])
        shown = entry.text("package") or entry.text("local") or _source_of(entry).rpartition("/")[2]
        raise error(f"the package `{shown}` is not installed in {installed}/", entry.position(), "run `dbt deps`")
    return [project, *packages.values()]


def project_paths(root: Path) -> list[str]:
    """List the files that a project is read from, as far as they can be found."""
    paths = [DBT_FILE, "profiles.yml", *PACKAGE_LISTS]
    with suppress(HeadwaterError):
        # A project of our own has packages too, but no file of dbt's.
        project = Package.at(root, "") if (root / DBT_FILE).is_file() else Package(root, "", Located(name="project"))
        paths += [path for package in with_installed(project) for path in package.paths()]
    return paths


def _source_of(entry: Located) -> str:
    return "".join(entry.text(key) for key in ("package", "git", "local", "private", "name")).replace("-", "_")


def _is_ignored(path: str, lines: list[str]) -> bool:
    """Tell whether `.dbtignore` leaves a file out. As in git, the last line that matches decides, and `!` keeps."""
    last = next((line for line in reversed(lines) if _as_regex(line.removeprefix("!")).fullmatch(path)), "!")
    return not last.startswith("!")


@cache
def _as_regex(pattern: str) -> re.Pattern[str]:
    """Return a line of `.dbtignore` as a regular expression for the paths of the files that it covers."""
    anywhere = "" if "/" in pattern.rstrip("/") else _WILDCARDS["**/"]
    parts = re.findall(r"\*\*/|\*\*$|\[!?\w[\w-]*\]|.", pattern.strip("/"))
    body = "".join(_WILDCARDS.get(part) or (part.replace("!", "^") if part[1:] else re.escape(part)) for part in parts)
    try:
        return re.compile(f"{anywhere}{body}{'/.*' if pattern.endswith('/') else '(?:/.*)?'}")
    except re.error:
        raise error(f"`{pattern}` is no pattern", Position(".dbtignore"), "mend the range in its brackets") from None
