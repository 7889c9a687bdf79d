"""One command's way into the warehouse, which is opened only if the command turns out to need it."""

from __future__ import annotations

from contextlib import ExitStack
from types import TracebackType

from headwater.engines.protocol import Engine, EngineError
from headwater.errors import HeadwaterError, Problem
from headwater.project.config import Config
from headwater.project.secrets import redacted
from headwater.runner.events import Listener, Notice
from headwater.runner.workplace import Workplace


class Access:
    """As a context manager, it closes the warehouse and lets no error out with a secret in it."""

    def __init__(self, config: Config, engine: Engine, *, write: bool, wait: float | None, emit: Listener) -> None:
        self.config = config
        self.engine = engine
        self.emit = emit
        self._write = write
        self._wait = wait
        self._stack = ExitStack()
        self._place: Workplace | None = None

    def place(self) -> Workplace:
        if self._place is None:
            self._stack.enter_context(self.engine.open(write=self._write, wait=self._wait, notify=self._notify))
            session = self._stack.enter_context(self.engine.session())
            self._place = Workplace(self.engine, session, self.config.name, self._wait, self.emit)
        return self._place

    def _notify(self, message: str) -> None:
        self.emit(Notice(Problem(message, severity="warning")))

    def __enter__(self) -> Access:
        return self

    def __exit__(self, _: object, failure: BaseException | None, __: TracebackType | None) -> None:
        self._stack.close()
        if isinstance(failure, EngineError):
            raise HeadwaterError(redacted(Problem(failure.message, hint=failure.hint), self.config)) from None
        if isinstance(failure, HeadwaterError):
            failure.problems = failure.args = tuple(redacted(problem, self.config) for problem in failure.problems)
