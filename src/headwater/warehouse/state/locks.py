"""Who may write what at the same time. Every lock dies with its holder."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager

from headwater.engines.protocol import Engine

# A server has room for some thousands of locks in all, so a large run takes the whole environment instead.
_MOST_MODEL_LOCKS = 500


class Locks:
    """The locks of one project, held by the engine that keeps its state."""

    def __init__(self, engine: Engine, project: str) -> None:
        self._engine = engine
        self._project = project
        self.holds_project = False

    @contextmanager
    def models(self, environment: str, names: Collection[str] | None) -> Iterator[None]:
        """Hold the right to write these models, or with None all of them, in one environment."""
        whole = f"the environment {environment} of {self._project}"
        if names is None or len(names) > _MOST_MODEL_LOCKS:
            with self._engine.lock([whole]):
                yield
        else:
            each = [f"{name} in {whole}" for name in sorted(names)]
            with self._engine.lock([whole], shared=True), self._engine.lock(each):
                yield

    @contextmanager
    def project(self) -> Iterator[None]:
        """Hold the short lock for reading the state whole, publishing and cleaning up."""
        with self._engine.lock([f"the state of {self._project}"]):
            self.holds_project = True
            try:
                yield
            finally:
                self.holds_project = False

    def schemas(self) -> AbstractContextManager[None]:
        """Hold the short lock for creating schemas, which projects may share."""
        return self._engine.lock(["the list of schemas"])

    def alive(self, run: str) -> AbstractContextManager[None]:
        """Hold the lock by which other runs tell that this one has not died."""
        return self._engine.lock([f"the run {run}"])

    def is_alive(self, run: str) -> bool:
        return self._engine.is_locked(f"the run {run}")
