"""The first rows of a table or of an unsaved model, as text. The rows are those of `headwater show`."""

from __future__ import annotations

from collections.abc import Sequence
from decimal import Decimal

from msgspec import Struct
from msgspec.structs import replace

from headwater.api.cells import cell_text
from headwater.server.views.editor import Overlay
from headwater.show.rows import Shown, show, stored_rows
from headwater.wording import first_few, shortened
from headwater.workspace.live import LiveWorkspace
from headwater.workspace.workspace import Workspace

MOST_ROWS = 100
MOST_SECONDS = 20.0
_SECONDS_TO_WAIT = 5.0
_LONGEST_VALUE = 2000
_MOST_NAMED = 5


class Preview(Struct, frozen=True):
    columns: tuple[str, ...]
    numeric: tuple[bool, ...]
    rows: tuple[tuple[str | None, ...], ...]
    """As text, since JSON would round large numbers."""
    more: bool = False
    notes: tuple[str, ...] = ()


def preview_table(workspace: Workspace, name: str) -> Preview:
    return _as_text(stored_rows(workspace, name, limit=MOST_ROWS, seconds=MOST_SECONDS))


def preview_text(live: LiveWorkspace, overlay: Overlay) -> Preview:
    """Return the first rows of unsaved text, through the parents as they are edited."""
    environment = overlay.environment or live.options.environment
    options = replace(live.options, unsaved=overlay.texts(live), environment=environment)
    return _as_text(show(options, overlay.path, limit=MOST_ROWS, seconds=MOST_SECONDS, wait=_SECONDS_TO_WAIT))


def preview_of(columns: tuple[str, ...], rows: Sequence[Sequence[object]]) -> Preview:
    """Turn rows into text."""
    numeric = tuple(any(type(row[at]) in (int, float, Decimal) for row in rows) for at in range(len(columns)))
    return Preview(columns, numeric, tuple(tuple(map(_text, row)) for row in rows))


def _as_text(shown: Shown) -> Preview:
    computed = f"Edited or not built, so computed on the way: {first_few(shown.computed, _MOST_NAMED)}"
    notes = (*shown.notes, computed) if shown.computed else shown.notes
    return replace(preview_of(shown.columns, shown.rows), more=shown.more, notes=notes)


def _text(value: object) -> str | None:
    return None if value is None else shortened(cell_text(value), _LONGEST_VALUE)
