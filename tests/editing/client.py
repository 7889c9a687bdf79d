"""pygls's own client, talking to `headwater lsp` in a process of its own."""

import asyncio
import sys
from pathlib import Path

from lsprotocol import types
from pygls.lsp.client import LanguageClient
from pygls.uris import to_fs_path

SECONDS = 300


class Client:
    """Positions are given as the text that stands there, and counted in UTF-16 as an editor would."""

    def __init__(self, root):
        self.root, self.texts, self.diagnostics = root, {}, {}
        self._versions, self._checked = {}, {}
        self._loop, self._client = asyncio.new_event_loop(), LanguageClient("test", "1")
        self._news = asyncio.Event()

        @self._client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
        def note(said):
            self.diagnostics[self.path(said.uri)], self._checked[said.uri] = list(said.diagnostics), said.version
            self._news.set()

        self._wait(self._client.start_io(sys.executable, "-m", "headwater", "lsp", cwd=root.parent))
        edits = types.WorkspaceEditClientCapabilities(True, [types.ResourceOperationKind.Rename])
        able = types.ClientCapabilities(types.WorkspaceClientCapabilities(workspace_edit=edits))
        self._wait_for(lambda: self._client.initialize_async(types.InitializeParams(able, root_uri=root.as_uri())))
        self._tell("initialized", types.InitializedParams())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._wait_for(lambda: self._client.shutdown_async(None))
        self._tell("exit", None)
        self._wait(self._client.stop())
        self._loop.close()

    def uri(self, path):
        return (self.root / path).as_uri()

    def path(self, uri):
        return Path(to_fs_path(uri)).relative_to(self.root).as_posix()

    def type(self, path, text=None, *, wait=True):
        """Open a file or change its text, and wait until it is checked."""
        text = (self.root / path).read_bytes().decode() if text is None else text
        uri, version = self.uri(path), self._versions.get(path, 0) + 1
        if path in self.texts:
            document = types.VersionedTextDocumentIdentifier(version, uri)
            whole = types.TextDocumentContentChangeWholeDocument(text)
            self._tell("text_document_did_change", types.DidChangeTextDocumentParams(document, [whole]))
        else:
            item = types.TextDocumentItem(uri, "sql", version, text)
            self._tell("text_document_did_open", types.DidOpenTextDocumentParams(item))
        self.texts[path], self._versions[path] = text, version
        if wait:
            self.until(lambda: self._checked.get(uri) == version)

    def close(self, path):
        del self.texts[path]
        self._tell("text_document_did_close", types.DidCloseTextDocumentParams(self._named(path)))

    def until(self, holds):
        while not holds():
            self._news.clear()
            self._wait(self._news.wait())

    def errors(self):
        found = ((path, each) for path, said in self.diagnostics.items() for each in said)
        return [(path, each) for path, each in found if each.severity == types.DiagnosticSeverity.Error]

    def ask(self, kind, path, at=None, **more):
        """Send a request. `at` is some text of the file, with | for the cursor."""
        name = {"formatting": "DocumentFormatting", "references": "Reference"}.get(kind) or kind.title().replace(
            "_", ""
        )
        if at:
            text = self.texts[path]
            before = text[: text.index(at.replace("|", "")) + at.index("|")].split("\n")
            position = types.Position(len(before) - 1, len(before[-1].encode("utf-16-le")) // 2)
            more |= {"position": position}
            if kind == "code_action":
                more = {"range": types.Range(position, position), "context": types.CodeActionContext([])}
        asked = getattr(types, f"{name}Params")(text_document=self._named(path), **more)
        return self._wait_for(lambda: getattr(self._client, f"text_document_{kind}_async")(asked))

    def text(self, path):
        return self.texts.get(path) or (self.root / path).read_bytes().decode()

    def marked(self, path, range_):
        """The text in a range."""
        return self.text(path)[slice(*self._offsets(path, range_))]

    def edited(self, path, edits):
        text = self.text(path)
        for (start, end), new in sorted(
            ((self._offsets(path, each.range), each.new_text) for each in edits), reverse=True
        ):
            text = text[:start] + new + text[end:]
        return text

    def _offsets(self, path, range_):
        lines = self.text(path).split("\n")
        return tuple(
            sum(len(line) + 1 for line in lines[: at.line])
            + len(lines[at.line].encode("utf-16-le")[: 2 * at.character].decode("utf-16-le"))
            for at in (range_.start, range_.end)
        )

    def _named(self, path):
        return types.TextDocumentIdentifier(self.uri(path))

    def _tell(self, method, said):
        async def told():
            getattr(self._client, method)(said)
            await asyncio.sleep(0)

        self._wait(told())

    def _wait_for(self, start):
        async def answered():
            return await start()

        return self._wait(answered())

    def _wait(self, work):
        return self._loop.run_until_complete(asyncio.wait_for(work, SECONDS))
