"""Renders, parses and traces many models on every core, and does the same for other work that parses each model.

Syntax trees are too costly to send, so each model stays with the process that parsed it. A worker that fails loses
nothing but time: what it did not answer is done by the caller.
"""

from __future__ import annotations

import os
import pickle
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import zip_longest
from typing import TYPE_CHECKING, Any, Self, TypeVar

import msgspec

from headwater.compiler.drafts import CacheEntry, ModelDefinition, ParentSchemas
from headwater.compiler.workers.process import Call, Load, Parse, Request, Trace, receive, send
from headwater.project.model import Model
from headwater.project.settings.config import Config

if TYPE_CHECKING:
    from subprocess import Popen

# Starting a process costs as much as this many models.
_MODELS_PER_WORKER = 100
_MOST_WORKERS = 8
# Beyond this many in all, a model is parsed a second time, which bounds the memory.
_MOST_TREES = 4000
_START = "import gc; gc.disable(); from headwater.compiler.workers.process import serve; serve({most_trees})"

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def worthwhile_workers(models: int) -> int:
    """Return how many processes are worth starting for so many models, which may be none."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    count = min(cores, _MOST_WORKERS, models // _MODELS_PER_WORKER)
    return count if count > 1 else 0


def on_every_core(function: Callable[[_Item], _Result], items: Mapping[str, _Item]) -> dict[str, _Result]:
    """Return a function's result for each item, which is about a model's worth of work. All three must pickle."""
    with Workers() as workers:
        found = workers.results(function, items)
    return {name: found[name] if name in found else function(item) for name, item in items.items()}


class Workers:
    """A pool of processes that render, parse and trace. As a context manager, it ends them."""

    def __init__(self) -> None:
        self._processes: list[Popen[bytes]] = []
        self._owners: dict[str, int] = {}

    def start(self, models: int) -> bool:
        """Start processes if so many models are worth it, and tell whether there are any.

        They take a while to get ready.
        """
        if not self._processes and (count := worthwhile_workers(models)):
            from subprocess import DEVNULL, PIPE, Popen

            # -P keeps the user's folder, with whatever Python files are in it, off the path.
            command = [sys.executable, "-P", "-c", _START.format(most_trees=_MOST_TREES // count)]
            environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(os.path.isabs, sys.path))}
            with suppress(OSError):
                for _ in range(count):
                    self._processes.append(Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env=environment))
        return bool(self._processes)

    def load(self, config: Config, dialect: str, paths: Sequence[str]) -> dict[str, Model]:
        """Return the models at these paths, or as many as the processes give, if there are enough to share out."""
        if not (worthwhile_workers(len(paths)) and self.start(len(paths))):
            return {}
        pickled, count = pickle.dumps(config), len(self._processes)
        shares = [list(paths[number::count]) for number in range(count)]
        answers = self._ask(shares, lambda share: Load(pickled, dialect, share), Model | None)
        return {path: model for path, model in answers if model}

    def results(self, function: Callable[[_Item], _Result], items: Mapping[str, _Item]) -> dict[str, _Result]:
        """Return as many of a function's results as the processes give, if there are enough items to share out."""
        if not self.start(len(items)):
            return {}
        names, count = list(items), len(self._processes)
        shares = [names[number::count] for number in range(count)]
        answers = self._ask(shares, lambda share: Call(pickle.dumps((function, [items[n] for n in share]))), bytes)
        return {name: pickle.loads(answer) for name, answer in answers}

    def outlines(self, definitions: Mapping[str, ModelDefinition]) -> Iterator[tuple[str, CacheEntry]]:
        """Share the models out among the processes, and yield each one's outline."""
        first = len(self._owners)
        self._owners |= {name: number % len(self._processes) for number, name in enumerate(definitions, first)}
        return self._ask_owners(definitions, Parse)

    def traces(self, parents: Mapping[str, ParentSchemas]) -> Iterator[tuple[str, CacheEntry]]:
        """Yield the whole entry of each model, which `outlines` has had."""
        return self._ask_owners(parents, Trace)

    def _ask_owners(self, asked: Mapping[str, Any], kind: type[Parse | Trace]) -> Iterator[tuple[str, CacheEntry]]:
        shares = [[name for name in asked if self._owners[name] == n] for n in range(len(self._processes))]
        return self._ask(shares, lambda share: kind({name: asked[name] for name in share}), CacheEntry)

    def _ask(
        self, shares: list[list[str]], request: Callable[[list[str]], Request], answer: Any
    ) -> Iterator[tuple[str, Any]]:
        """Send each process the request for its share, and yield the answers as they come."""
        try:
            for process, share in zip(self._processes, shares, strict=True):
                assert process.stdin is not None
                send(process.stdin, [request(share)])
            for names in zip_longest(*shares):
                for process, name in zip(self._processes, names, strict=True):
                    assert process.stdout is not None
                    if name is not None:
                        yield name, receive(process.stdout, answer)
        except (OSError, EOFError, msgspec.MsgspecError):
            self.stop()

    def stop(self) -> None:
        for process in self._processes:
            process.kill()
        while self._processes:
            with suppress(OSError), self._processes.pop():
                pass

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
