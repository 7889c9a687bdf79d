"""One command's way into the warehouses, each of which is opened only if the command turns out to need it."""

from __future__ import annotations

from collections.abc import Sequence
from types import TracebackType

from headwater.engines.protocol import Engine, EngineError
from headwater.engines.registry import engine_for
from headwater.errors import HeadwaterError, Problem, error
from headwater.graph.graph import Graph
from headwater.project.secrets import redacted
from headwater.project.settings.config import Config
from headwater.runner.privacy.errors import without_pii
from headwater.warehouse.connections import Engines
from headwater.warehouse.events import Event, Listener, Notice
from headwater.warehouse.listings import Listings
from headwater.warehouse.warehouse import Warehouse


class Access:
    """As a context manager, it closes the warehouses and lets no error out with a secret or a `pii` value."""

    def __init__(self, config: Config, *, write: bool, wait: float | None, emit: Listener) -> None:
        self.config = config
        self.listeners = [emit]
        self.engines = Engines(self._engine_named, write=write, wait=wait, notify=self._notify)
        self.engine = self.engines.home
        self.listings = Listings(self.engines)
        self.project = Graph(nodes={})
        """As last compiled. It says which columns are personal."""
        self._place: Warehouse | None = None

    def emit(self, event: Event) -> None:
        for listener in self.listeners:
            listener(event)

    def place(self) -> Warehouse:
        if self._place is None:
            self._place = Warehouse(self.config, self.engines, self.listings, self.emit)
        return self._place

    def _engine_named(self, name: str) -> Engine:
        config = self.config
        chosen = config.connections.get(name) if name else config.connection
        if chosen is None:
            hint = "put it back in headwater.yml under that name until nothing is stored there"
            raise error(f"the project has stored objects on the connection `{name}`, which is gone", hint=hint)
        if chosen.problems:
            raise HeadwaterError(*chosen.problems)
        return engine_for(
            chosen.name,
            chosen.type,
            chosen.options,
            root=config.root,
            timezone=config.timezone,
            position=chosen.position,
        )

    def _notify(self, message: str) -> None:
        self.emit(Notice(Problem(message, severity="warning")))

    def __enter__(self) -> Access:
        return self

    def __exit__(self, _: object, failure: BaseException | None, __: TracebackType | None) -> None:
        self.engines.close()
        if isinstance(failure, EngineError):
            raise HeadwaterError(
                *self._fit_to_show([Problem(failure.message, hint=failure.hint, code=failure.code)], failure)
            ) from None
        if isinstance(failure, HeadwaterError):
            failure.problems = failure.args = self._fit_to_show(failure.problems, failure)

    def _fit_to_show(self, problems: Sequence[Problem], failure: BaseException) -> tuple[Problem, ...]:
        return tuple(redacted(problem, self.config) for problem in without_pii(problems, failure, self.project))
