"""Finds the macros, generic tests, snapshots and docs blocks in a file, without compiling it."""

from __future__ import annotations

import re
from collections.abc import Iterator

from msgspec import Struct

from headwater.digests import digest_of_text
from headwater.project.dbt.files.packages import PATH_KEYS, Package
from headwater.project.settings.fields import Faults
from headwater.sql.template_tags import STRING, replace_tags

_KEYWORDS = "macro|test|data_test|snapshot|docs|materialization"
_EDGE = re.compile(
    r"\{#.*?#\}|\{%[-+]?\s*raw\s*[-+]?%\}.*?\{%[-+]?\s*endraw\s*[-+]?%\}"
    rf"|\{{%[-+]?\s*(?P<end>end)?(?P<keyword>{_KEYWORDS})\b\s*(?P<name>\w*)(?:{STRING}|[^%]|%(?!\}}))*+%\}}",
    re.DOTALL,
)


class Block(Struct, frozen=True):
    """A top-level block that has a name."""

    keyword: str
    name: str
    line: int
    opening: str
    body: str
    closing: str


class Macro(Struct, frozen=True):
    """A macro, or a generic test as the macro `test_NAME`."""

    package: str
    path: str
    name: str
    block: Block
    digest: str


def named_blocks(text: str) -> Iterator[Block]:
    """Yield the top-level blocks. One that never ends takes the rest, so that compiling it reports that."""
    first, depth = None, 0
    for edge in _EDGE.finditer(text):
        if first is None:
            first, depth = (edge, 1) if edge["keyword"] and not edge["end"] else (None, 0)
        elif edge["keyword"] == first["keyword"]:
            depth += -1 if edge["end"] else 1
            if not depth:
                yield _block(text, first, edge.start(), edge[0])
                first = None
    if first:
        yield _block(text, first, len(text), "")


def read_macros(package: Package, faults: Faults) -> dict[str, Macro]:
    """Return a package's macros by name. A materialization is `materialization_NAME`."""
    macros = {}
    for file in package.macro_files():
        with faults.gathered():
            for block in named_blocks(package.text(file.path)):
                name = block.name if block.keyword == "macro" else f"{block.keyword.removeprefix('data_')}_{block.name}"
                macros[name] = Macro(package.name, file.path, name, block, digest_of_text(block.opening + block.body))
    return macros


def read_docs(package: Package, faults: Faults) -> dict[str, str]:
    """Return the text of a package's docs blocks, by name."""
    docs = {}
    for path in dict.fromkeys(file.path for kind in PATH_KEYS for file in package.files(kind, ".md")):
        with faults.gathered():
            for block in named_blocks(package.text(path)):
                docs[block.name] = replace_tags(block.body, lambda tag: tag.code if tag.is_raw else None).strip()
    return docs


def _block(text: str, first: re.Match[str], end: int, closing: str) -> Block:
    line = text.count("\n", 0, first.start()) + 1
    return Block(first["keyword"], first["name"], line, first[0], text[first.end() : end], closing)
