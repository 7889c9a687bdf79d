"""Answers each kind of request about a document, from `editing` and `rename`."""

from __future__ import annotations

from collections.abc import Callable

from lsprotocol import types

from headwater.editing import navigation
from headwater.editing.completion import complete
from headwater.editing.copies import Column
from headwater.editing.fixes import fixes
from headwater.editing.hover import hover
from headwater.editing.project import OpenProject
from headwater.editing.rebuilds import rebuilds
from headwater.editing.symbols import Symbol, Table, symbol_at
from headwater.errors import HeadwaterError, Position, error
from headwater.lsp.documents import Units
from headwater.lsp.projects import Document, Folder, diagnostic
from headwater.rename.plan import Rename, rename_symbol
from headwater.sql_files.rewrite import format_text

_KINDS = {
    "column": types.CompletionItemKind.Field,
    "table": types.CompletionItemKind.Class,
    "cte": types.CompletionItemKind.Struct,
    "macro": types.CompletionItemKind.Function,
    "key": types.CompletionItemKind.Property,
    "value": types.CompletionItemKind.EnumMember,
}


class Features:
    """For one document, as it was when the request came."""

    def __init__(
        self,
        folder: Folder,
        document: Document,
        units: Units,
        client: types.ClientCapabilities,
        tell: Callable[[str], None],
    ) -> None:
        self._folder, self._document, self._units, self._client, self._tell = folder, document, units, client, tell
        self._documents = folder.documents
        self._path, self._text = document.path, document.text

    def completion(self, asked: types.CompletionParams) -> types.CompletionList:
        with self._folder.editor.as_it_was() as project:
            is_known = project.node_at(self._path) is not None
        # The first compile, or that of a new file, may not have begun.
        with self._folder.editor.as_it_was() if is_known else self._folder.promptly(self._documents) as project:
            found = complete(project, self._path, self._text, self._units.offset(self._text, asked.position))
        range_ = self._units.range(self._text, (found.start, found.end))
        items = [
            types.CompletionItem(
                item.label,
                kind=_KINDS[item.kind],
                detail=item.detail or None,
                sort_text=f"{place:05}",
                filter_text=item.label,
                text_edit=types.TextEdit(range_, item.text),
            )
            for place, item in enumerate(found.items)
        ]
        return types.CompletionList(not found.is_whole, items)

    def hover(self, asked: types.HoverParams) -> types.Hover | None:
        with self._folder.promptly(self._documents) as project:
            symbol = self._symbol(project, asked.position)
            text = hover(project, symbol) if symbol else ""
        content = types.MarkupContent(types.MarkupKind.Markdown, text)
        return types.Hover(content, self._units.range(self._text, symbol.span)) if symbol and text else None

    def definition(self, asked: types.DefinitionParams) -> types.Location | None:
        with self._folder.opened(self._documents) as project:
            symbol = self._symbol(project, asked.position)
            found = navigation.definition(project, symbol) if symbol else None
        return self._location(found) if found else None

    def references(self, asked: types.ReferenceParams) -> list[types.Location]:
        with self._folder.opened(self._documents) as project:
            symbol, declares = self._symbol(project, asked.position), asked.context.include_declaration
            found = navigation.references(project, symbol, with_definition=declares) if symbol else []
        return list(map(self._location, found))

    def prepare_rename(self, asked: types.PrepareRenameParams) -> types.PrepareRenamePlaceholder | None:
        with self._folder.opened(self._documents) as project:
            symbol = self._symbol(project, asked.position)
        if symbol is None or not isinstance(symbol.meaning, Column | Table):
            return None
        name = self._text[slice(*symbol.span)].rpartition(".")[2].strip('"`')
        return types.PrepareRenamePlaceholder(self._units.range(self._text, symbol.span), name)

    def rename(self, asked: types.RenameParams) -> types.WorkspaceEdit:
        self._folder.editor.refresh()
        with self._folder.opened(self._documents) as project:
            if (symbol := self._symbol(project, asked.position)) is None:
                raise error("there is no column or model here to rename", hint="the query has to parse")
            planned = rename_symbol(project, symbol, asked.new_name)
        for note in planned.notes:
            self._tell(note)
        return self._workspace_edit(planned)

    def formatting(self, _asked: types.DocumentFormattingParams) -> list[types.TextEdit] | None:
        """Leave a text that does not parse as it is: its diagnostics say why, and editors format at each save."""
        with self._folder.opened(self._documents) as project:
            try:
                text = (
                    format_text(project.config, self._path, self._text) if self._path.lower().endswith(".sql") else None
                )
            except HeadwaterError:
                return None
        whole = self._units.range(self._text, (0, len(self._text)))
        return [] if text in (None, self._text) else [types.TextEdit(whole, text or "")]

    def code_action(self, asked: types.CodeActionParams) -> list[types.CodeAction]:
        span = self._units.offset(self._text, asked.range.start), self._units.offset(self._text, asked.range.end)
        with self._folder.opened(self._documents) as project:
            found = fixes(project, self._path, self._text, span)
        return [
            types.CodeAction(
                fix.title,
                types.CodeActionKind.QuickFix,
                [diagnostic(fix.problem, self._units, self._text)] if fix.problem else None,
                is_preferred=bool(fix.problem),
                edit=types.WorkspaceEdit(
                    {self._document.uri: [types.TextEdit(self._units.range(self._text, fix.span), fix.text)]}
                ),
            )
            for fix in found
        ]

    def code_lens(self, _asked: types.CodeLensParams) -> list[types.CodeLens]:
        self._folder.editor.revisit()
        with self._folder.opened(self._documents) as project:
            found = rebuilds(project, self._path)
        top = self._units.range(self._text, (0, 0))
        return [types.CodeLens(top, types.Command(found.text(), ""))] if found else []

    def _symbol(self, project: OpenProject, position: types.Position) -> Symbol | None:
        return symbol_at(project, self._path, self._text, self._units.offset(self._text, position))

    def _location(self, position: Position) -> types.Location:
        range_ = self._units.range_of(position)
        return types.Location(
            self._folder.uri(position.file), range_ if position.text else types.Range(range_.start, range_.start)
        )

    def _workspace_edit(self, planned: Rename) -> types.WorkspaceEdit:
        uri = self._folder.uri
        edits = {
            file.path: [types.TextEdit(self._units.range(file.before, span), text) for span, text in file.edits]
            for file in planned.files
            if file.edits
        }
        moves = [
            types.RenameFile(uri(file.path), uri(file.new_path)) for file in planned.files if file.path != file.new_path
        ]
        able = self._client.workspace and self._client.workspace.workspace_edit
        if moves and not (able and types.ResourceOperationKind.Rename in (able.resource_operations or ())):
            raise error(
                "this editor cannot move a file in a rename", hint=f"run `headwater rename {planned.old} {planned.new}`"
            )
        if not moves and not (able and able.document_changes):
            return types.WorkspaceEdit({uri(path): each for path, each in edits.items()})
        versions = {path: document.version for path, document in self._documents.items()}
        changed = [
            types.TextDocumentEdit(
                types.OptionalVersionedTextDocumentIdentifier(uri=uri(path), version=versions.get(path)), each
            )
            for path, each in edits.items()
        ]
        return types.WorkspaceEdit(document_changes=[*changed, *moves])
