"""The server itself: its messages, and the thread that does the work.

The event loop only notes texts and hands work on, so it keeps reading while a large project is compiled. Edits that
come during a check are checked together afterwards, so there is no timer to wait for.
"""

from __future__ import annotations

import asyncio
import logging
import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer

from headwater.editing.editor import as_read
from headwater.errors import HeadwaterError, Problem
from headwater.lsp.documents import Units, file_of
from headwater.lsp.features import Features
from headwater.lsp.projects import Document, Folder, Folders

T = TypeVar("T")

_LOG = logging.getLogger(__name__)
_SECONDS_BETWEEN_LOOKS = 1.0
_REST_RATIO = 30
"""The watcher of files rests at least this many times as long as it worked."""
_REQUESTS: dict[str, tuple[Callable[[Features, Any], object], object]] = {
    types.TEXT_DOCUMENT_COMPLETION: (Features.completion, types.CompletionOptions(trigger_characters=[".", "'"])),
    types.TEXT_DOCUMENT_HOVER: (Features.hover, None),
    types.TEXT_DOCUMENT_DEFINITION: (Features.definition, None),
    types.TEXT_DOCUMENT_REFERENCES: (Features.references, None),
    types.TEXT_DOCUMENT_PREPARE_RENAME: (Features.prepare_rename, None),
    types.TEXT_DOCUMENT_RENAME: (Features.rename, None),
    types.TEXT_DOCUMENT_FORMATTING: (Features.formatting, None),
    types.TEXT_DOCUMENT_CODE_ACTION: (Features.code_action, types.CodeActionOptions([types.CodeActionKind.QuickFix])),
    types.TEXT_DOCUMENT_CODE_LENS: (Features.code_lens, None),
}
_PROMPT = (Features.completion, Features.hover)
"""These do not queue up behind a compile."""


class Server:
    def __init__(self, root: Path | None, flags: dict[str, Any]) -> None:
        # Whole texts are small, and pygls would end a line at a form feed when it applies a part of one.
        self.protocol = LanguageServer("headwater", version("headwater"), types.TextDocumentSyncKind.Full)
        self._root, self._folders, self._units = root, Folders(flags), Units()
        self._worker, self._others = ThreadPoolExecutor(1, "analysis"), ThreadPoolExecutor(2, "aside")
        self._due: dict[Folder, bool] = {}
        """The projects to check, each with whether to look at the disk and the warehouse first."""
        self._tasks: set[asyncio.Task[None]] = set()
        self._is_checking = False
        self._fault = ""
        notices: dict[str, Callable[[Any], None]] = {
            types.INITIALIZE: self._agree_on_units,
            types.INITIALIZED: self._start,
            types.TEXT_DOCUMENT_DID_OPEN: lambda said: self._note(said.text_document.uri, looks=True),
            types.TEXT_DOCUMENT_DID_CHANGE: lambda said: self._note(said.text_document.uri),
            types.TEXT_DOCUMENT_DID_SAVE: lambda said: self._note(said.text_document.uri, looks=True),
            types.TEXT_DOCUMENT_DID_CLOSE: lambda said: self._note(said.text_document.uri),
            types.WORKSPACE_DID_CHANGE_WATCHED_FILES: self._look_at_all,
        }
        for method, handler in notices.items():
            # pygls marks each handler, which a bound method does not allow.
            self.protocol.feature(method)(lambda said, handler=handler: handler(said))
        for method, (answer, options) in _REQUESTS.items():
            self.protocol.feature(method, options)(self._handler(answer))

    def _agree_on_units(self, _asked: types.InitializeParams) -> None:
        encoding = self.protocol.workspace.position_encoding
        self._units = Units(getattr(encoding, "value", encoding) or "utf-16")

    def _start(self, _said: types.InitializedParams) -> None:
        workspace = self.protocol.workspace
        uris = filter(None, (workspace.root_uri, *workspace.folders))
        for root in filter(None, (self._root, *map(file_of, uris))):
            if folder := self._folders.at(root):
                self._check(folder)
        self._spawn(self._watch())

    def _note(self, uri: str, *, looks: bool = False) -> None:
        """Take a document's text as pygls has it now. A file outside any project is passed over."""
        if (found := self._folders.find(uri)) is None:
            return
        folder, path = found
        documents = {key: each for key, each in folder.documents.items() if key != path}
        if (known := self.protocol.workspace.get_text_document(uri)).version is not None:
            documents[path] = Document(uri, path, as_read(known.source), known.version)
        folder.documents = documents
        self._check(folder, looks=looks)

    def _look_at_all(self, _said: object) -> None:
        for folder in self._folders.all():
            self._check(folder, looks=True)

    def _check(self, folder: Folder, *, looks: bool = False) -> None:
        self._due[folder] = looks or self._due.get(folder, False)
        if not self._is_checking:
            self._is_checking = True
            self._spawn(self._publish())

    async def _publish(self) -> None:
        while self._due:
            folder, looks = self._due.popitem()
            try:
                has_moved = looks and await self._in_worker(folder.editor.refresh)
                for each in await self._in_worker(folder.new_diagnostics, self._units):
                    self.protocol.text_document_publish_diagnostics(each)
                if has_moved:
                    self._refresh_lenses()
            except Exception as failure:
                self._report(failure)
        self._is_checking = False

    async def _watch(self) -> None:
        """Notice files that another program changed, such as git or a coding agent. Not every editor reports them."""
        pause = _SECONDS_BETWEEN_LOOKS
        while True:
            await asyncio.sleep(pause)
            started = time.monotonic()
            for folder in () if self._is_checking else self._folders.all():
                if await self._aside(partial(folder.editor.refresh, warehouse=False)):
                    self._check(folder)
            pause = max(_SECONDS_BETWEEN_LOOKS, _REST_RATIO * (time.monotonic() - started))

    def _refresh_lenses(self) -> None:
        able = self.protocol.client_capabilities.workspace
        if able and able.code_lens and able.code_lens.refresh_support:
            self.protocol.workspace_code_lens_refresh(None)

    def _handler(self, answer: Callable[[Features, Any], object]) -> Callable[[Any], Any]:
        async def handle(asked: Any) -> object:
            if (features := self._features(asked.text_document.uri)) is None:
                return None
            try:
                return await (self._aside if answer in _PROMPT else self._in_worker)(answer, features, asked)
            except HeadwaterError as failure:
                said = "\n".join(map(_in_one_line, failure.problems))
                raise JsonRpcException(said, types.LSPErrorCodes.RequestFailed.value) from None

        return handle

    def _features(self, uri: str) -> Features | None:
        if (found := self._folders.find(uri)) is None:
            return None
        folder, path = found
        try:
            document = folder.documents.get(path) or Document(uri, path, (folder.root / path).read_text("utf-8-sig"))
        except (OSError, ValueError):
            return None
        loop = asyncio.get_running_loop()

        def tell(note: str) -> None:
            loop.call_soon_threadsafe(
                self.protocol.window_show_message, types.ShowMessageParams(types.MessageType.Info, note)
            )

        return Features(folder, document, self._units, self.protocol.client_capabilities, tell)

    async def _in_worker(self, work: Callable[..., T], *arguments: object) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._worker, work, *arguments)

    async def _aside(self, work: Callable[..., T], *arguments: object) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._others, work, *arguments)

    def _spawn(self, work: Any) -> None:
        task = asyncio.ensure_future(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def _report(self, failure: Exception) -> None:
        """Tell the user of a fault in Headwater, but not again at each key."""
        message = (
            f"Headwater could not check the project: {type(failure).__name__}. The server's log has the traceback."
        )
        _LOG.exception("the check failed")
        if message != self._fault:
            self._fault = message
            self.protocol.window_show_message(types.ShowMessageParams(types.MessageType.Error, message))


def _in_one_line(problem: Problem) -> str:
    parts = f"{problem.position}:" if problem.position else "", problem.message, problem.hint and f"({problem.hint})"
    return " ".join(filter(None, parts))


def serve(root: Path | None, **flags: Any) -> NoReturn:
    """Talk to one editor, and end the process after. `root` is a project to check before any file is opened."""
    output = sys.stdout.buffer
    # A refusal goes to the user as an answer, and is no fault to log.
    logging.getLogger("pygls.protocol.json_rpc").addFilter(
        lambda record: not (record.exc_info and isinstance(record.exc_info[1], JsonRpcException))
    )
    # A template's `print` must not end up among the messages.
    with redirect_stdout(sys.stderr):
        Server(root, flags).protocol.start_io(stdout=output)
    # Python would wait for a compile that is under way, whose result nobody wants any more.
    os._exit(0)
