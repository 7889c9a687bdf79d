"""The quotes of a model's hops, kept in `.headwater/`, since finding them costs several parses of the model.

Each model has one file, which starts with a digest of itself and of all that the quotes follow from. So a file that is
outdated, damaged or half written is ignored.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from functools import cache, cached_property
from hashlib import sha256
from pathlib import Path

import msgspec

from headwater.analysis.places import parent_schemas
from headwater.analysis.quotes import Quoted, Quoter
from headwater.compiler.cache import FOLDER
from headwater.compiler.compiler_id import compiler_id
from headwater.digests import digest_of_text
from headwater.graph.columns import Hop
from headwater.graph.graph import Graph, Node
from headwater.project.settings.config import Config

_Kept = list[tuple[Hop, list[Quoted]]]
_DIGEST_BYTES = sha256().digest_size


class KeptQuotes:
    """Quotes the hops into the models of one graph. With no `config` it keeps nothing."""

    def __init__(self, graph: Graph, config: Config | None = None) -> None:
        self._graph = graph
        # Of a dbt manifest, the root is dbt's project, where nothing is written.
        keeps = config and not (config.manifest or config.unsaved)
        self._folder = config.root / FOLDER / "quotes" if config and keeps else None

    def of(self, node: Node, hops: list[Hop]) -> Mapping[Hop, list[Quoted]]:
        """Return the places that make each of these hops into the node, and maybe others."""
        if (model := node.model) is None:
            return {}
        # The names inside a query may be made of a secret.
        if self._folder is None or model.environment_variables or (inputs := self._inputs(node)) is None:
            quoter = Quoter(self._graph, node, model)
            return {hop: quoter.places(hop) for hop in hops}
        file = self._folder / digest_of_text(node.name)
        found = _read(file, inputs)
        if new := [hop for hop in hops if hop not in found]:
            quoter = Quoter(self._graph, node, model)
            found |= {hop: quoter.places(hop) for hop in new}
            # A read-only folder or a full disk costs the next command its speed, and nothing else.
            with suppress(OSError):
                if self._is_ready:
                    body = msgspec.msgpack.encode(list(found.items()))
                    file.write_bytes(sha256(inputs + body).digest() + body)
        return found

    def _inputs(self, node: Node) -> bytes | None:
        """Return all that a node's quotes follow from, or None if some text of it is not Unicode."""
        own = node.name, node.model, node.columns, node.parents, node.bindings, node.statement
        with suppress(UnicodeError):
            return msgspec.json.encode((_code_id(), own, parent_schemas(self._graph, node)), order="deterministic")
        return None

    @cached_property
    def _is_ready(self) -> bool:
        """Make the folder if a compile has made its parent, and delete the files of models that are gone."""
        if self._folder is None or not self._folder.parent.is_dir() or self._folder.is_symlink():
            return False
        self._folder.mkdir(exist_ok=True)
        names = set(map(digest_of_text, self._graph.nodes))
        for file in self._folder.iterdir():
            if file.name not in names or file.is_symlink():
                file.unlink(missing_ok=True)
        return True


def _read(file: Path, inputs: bytes) -> dict[Hop, list[Quoted]]:
    with suppress(OSError, msgspec.MsgspecError):
        content = file.read_bytes()
        if content[:_DIGEST_BYTES] == sha256(inputs + content[_DIGEST_BYTES:]).digest():
            return dict(msgspec.msgpack.decode(content[_DIGEST_BYTES:], type=_Kept))
    return {}


@cache
def _code_id() -> str:
    """Identify the code that finds the quotes, of which the compiler's id lacks this package."""
    files = sorted(Path(__file__).parent.glob("*.py"))
    return compiler_id() + sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
