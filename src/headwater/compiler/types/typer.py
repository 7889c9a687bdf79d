"""Works out the types of a graph's tables, parents first, and only as far as someone asks.

An answer is cached under a key of all that it follows from, so an edit has only that model described again, and its
readers if a type came out different. A refusal is never cached, since the warehouse may be mended without any edit.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, MutableMapping
from copy import copy
from graphlib import TopologicalSorter
from typing import TYPE_CHECKING

from msgspec.structs import replace

from headwater.compiler.sources import schema_of
from headwater.compiler.types.doubts import Doubts
from headwater.compiler.types.judge import JudgingCatalog, Types, Typing, UncheckedError
from headwater.compiler.types.question import Question, without_engine
from headwater.graph.graph import Graph, Node, reachable
from headwater.lineage.values import TableSchema
from headwater.project.settings.config import Config
from headwater.sql.columns import ColumnMap

if TYPE_CHECKING:
    from concurrent.futures import Future

CachedTypes = MutableMapping[str, tuple[str, Types]]
"""By a node's name, a key and the answer."""


class Typer:
    """The types of one compile's nodes. `nodes` may still be growing, as long as parents come first."""

    def __init__(
        self, config: Config, catalog: JudgingCatalog, nodes: Mapping[str, Node], cached: CachedTypes, doubts: Doubts
    ) -> None:
        self._config = config
        self._catalog = catalog
        self._nodes = nodes
        self._cached = cached
        self._doubts = doubts
        self.known: dict[str, Typing] = {}
        self._may_ask = True

    def starting_from(self, known: Mapping[str, Typing], *, may_ask: bool = True) -> Typer:
        """Return another typer with the same cache, which takes these tables as given."""
        other = copy(self)
        other.known, other._may_ask = dict(known), may_ask
        return other

    def node(self, name: str) -> Node:
        """Return a node with its types, and with the mistakes that its engine finds."""
        if name not in self.known:
            self.work_out([name])
        return with_types(self._nodes[name], self.known[name])

    def schema(self, name: str) -> TableSchema:
        """Return a node's columns, with the engine's types as far as they can be had."""
        node = self.node(name)
        types = tuple(node.type_of(column) for column in node.columns if column.name != "*")
        return replace(schema_of(node), types=types)

    def typed(self, graph: Graph, names: Iterable[str]) -> Graph:
        """Return the graph with the types and the mistakes of these nodes and their ancestors."""
        wanted = graph.ancestors(names)
        self.work_out(wanted)
        nodes = {
            name: with_types(node, self.known[name]) if name in wanted else node for name, node in graph.nodes.items()
        }
        return replace(graph, nodes=nodes)

    def work_out(self, names: Iterable[str]) -> set[str]:
        """Add these nodes and their ancestors to `known`, and return the new ones. Engines are asked side by side."""
        needed = reachable((name for name in names if name not in self.known), self._parents_to_do)
        order = TopologicalSorter({name: self._parents_to_do(name) for name in needed})
        order.prepare()
        with _Asker(self._catalog.judges_at_once) as asker:
            while order.is_active():
                ready = order.get_ready()
                for name in ready:
                    if isinstance(answer := self._answer(self._nodes[name]), Typing):
                        self.known[name] = answer
                        order.done(name)
                    else:
                        asker.ask(name, answer)
                if not ready:
                    name, self.known[name] = asker.next_answer()
                    order.done(name)
        return needed

    def _parents_to_do(self, name: str) -> list[str]:
        return [parent for parent in self._nodes[name].parents if parent not in self.known]

    def _as_read(self, name: str) -> Typing:
        typing, has_more = self.known[name], self._nodes[name].former_columns == "readable"
        return replace(typing, untyped=(*typing.untyped, "*")) if has_more else typing

    def _answer(self, node: Node) -> Typing | Callable[[], Typing]:
        """Return what is known of a node without asking, or else a function that asks."""
        parents = {name: (self._nodes[name], self._as_read(name)) for name in node.parents}
        question = Question(node, parents, self._config, self._catalog, self._doubts)
        if (settled := question.settled()) is not None:
            return settled
        key = question.key()
        if key and (entry := self._cached.get(node.name)) and entry[0] == key:
            return Typing(types=entry[1])
        try:
            if not self._may_ask:
                raise UncheckedError("it was not asked about")
            ask = question.put_to(self._catalog.judge(question.site))
        except UncheckedError as reason:
            return without_engine(node, parents, unchecked=str(reason))

        def asked() -> Typing:
            answer = ask()
            if key and answer == Typing(types=answer.types):
                self._cached[node.name] = key, answer.types
            return answer

        return asked


class _Asker:
    """Threads that wait for engines. They start with the first question, which a warm compile never has."""

    def __init__(self, threads: Callable[[], int]) -> None:
        self._threads = threads
        self._names: dict[Future[Typing], str] = {}
        self._is_started = False

    def ask(self, name: str, question: Callable[[], Typing]) -> None:
        if not self._is_started:
            from concurrent.futures import ThreadPoolExecutor
            from queue import SimpleQueue

            self._pool, self._answered = ThreadPoolExecutor(self._threads()), SimpleQueue["Future[Typing]"]()
            self._is_started = True
        future = self._pool.submit(question)
        self._names[future] = name
        future.add_done_callback(self._answered.put)

    def next_answer(self) -> tuple[str, Typing]:
        future = self._answered.get()
        return self._names.pop(future), future.result()

    def __enter__(self) -> _Asker:
        return self

    def __exit__(self, *_: object) -> None:
        if self._is_started:
            self._pool.shutdown(cancel_futures=True)


def with_types(node: Node, typing: Typing) -> Node:
    """Give a node its types, under the names that lineage has for its columns."""
    names, types = [column.name for column in node.columns], typing.types
    if names != list(types):
        by_name = ColumnMap(types)
        types = {name: by_name[name] for name in names if name in by_name}
        if len(types) < len(names) == len(by_name) and "*" not in names and not typing.untyped:
            # An engine has a name of its own for a column that the query does not name.
            types = dict(zip(names, by_name.values(), strict=True))
    return replace(node, types=types, problems=(*node.problems, *typing.problems), unchecked=typing.unchecked)
