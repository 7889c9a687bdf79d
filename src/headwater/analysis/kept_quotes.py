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

from headwater.analysis.places import Schemas, parent_schemas
from headwater.analysis.quotes import Quoted, Quoter
from headwater.compiler.cache import FOLDER
from headwater.compiler.compiler_id import compiler_id
from headwater.compiler.workers.pool import on_every_core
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

    def of(self, wanted: Mapping[str, list[Hop]]) -> dict[str, dict[Hop, list[Quoted]]]:
        """Return, by model, the places that make each of these hops into it, and maybe others."""
        found, missing, inputs = {}, {}, {}
        for name, hops in wanted.items():
            node = self._graph.nodes[name]
            schemas = parent_schemas(self._graph, node)
            inputs[name] = self._inputs(node, schemas)
            found[name] = self._read(name, inputs[name])
            if new := [hop for hop in hops if hop not in found[name]]:
                missing[name] = node, schemas, new
        for name, quoted in on_every_core(_quoted, missing).items():
            found[name] |= quoted
            self._write(name, inputs[name], found[name])
        return found

    def _read(self, name: str, inputs: bytes | None) -> dict[Hop, list[Quoted]]:
        if self._folder and inputs:
            with suppress(OSError, msgspec.MsgspecError):
                content = (self._folder / digest_of_text(name)).read_bytes()
                if content[:_DIGEST_BYTES] == sha256(inputs + content[_DIGEST_BYTES:]).digest():
                    return dict(msgspec.msgpack.decode(content[_DIGEST_BYTES:], type=_Kept))
        return {}

    def _write(self, name: str, inputs: bytes | None, quotes: dict[Hop, list[Quoted]]) -> None:
        # A read-only folder or a full disk costs the next command its speed, and nothing else.
        with suppress(OSError):
            if self._folder and inputs and self._is_ready:
                body = msgspec.msgpack.encode(list(quotes.items()))
                (self._folder / digest_of_text(name)).write_bytes(sha256(inputs + body).digest() + body)

    def _inputs(self, node: Node, schemas: Schemas) -> bytes | None:
        """Return all that a node's quotes follow from. None if they are not kept, or some text is not Unicode."""
        # The names inside a query may be made of a secret.
        if self._folder is None or node.model is None or node.model.environment_variables:
            return None
        own = node.name, node.model, node.columns, node.parents, node.bindings, node.statement
        with suppress(UnicodeError):
            return msgspec.json.encode((_code_id(), own, schemas), order="deterministic")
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


def _quoted(wanted: tuple[Node, Schemas, list[Hop]]) -> dict[Hop, list[Quoted]]:
    node, schemas, hops = wanted
    if node.model is None:
        return {}
    quoter = Quoter(node, node.model, schemas)
    return {hop: quoter.places(hop) for hop in hops}


@cache
def _code_id() -> str:
    """Identify the code that finds the quotes, of which the compiler's id lacks this package."""
    files = sorted(Path(__file__).parent.glob("*.py"))
    return compiler_id() + sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
