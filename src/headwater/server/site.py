"""Writes the lineage and the catalog as a static site. Data comes as scripts, since file:// allows no fetch."""

from __future__ import annotations

import json
import shutil
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import asdict, replace

from headwater.analysis.kept_quotes import KeptQuotes
from headwater.api.project import Project
from headwater.errors import Problem, error
from headwater.server import bundle
from headwater.server.views import cards, fields, pages, tag_paths
from headwater.server.views.quotes import quotes_by_table
from headwater.workspace.garbage_collection import few_collections
from headwater.workspace.live import LiveWorkspace
from headwater.workspace.redact import hidden, written_words

_TABLES_IN_A_SHARD = 20
_MARK = "data/overview.js"


def write_site(project: Project, folder: Path) -> tuple[Problem, ...]:
    """Write the site, and return the project's problems."""
    if not bundle.is_built():
        raise error("the web app is not in this install", hint=bundle.HOW_TO_BUILD)
    if not (folder / _MARK).is_file() and any((folder / name).exists() for name in ("index.html", "assets", "data")):
        raise error(f"{folder} holds another site", hint="choose a new or an empty folder")
    live = LiveWorkspace(project.options)
    index, now = live.current(), live.options.current_time()
    entries, hide, words = pages.entries(index), index.hide_from_guests, written_words(index.graph)
    shards: list[list[object]] = [[] for _ in range(len(entries) // _TABLES_IN_A_SHARD + 1)]
    field_paths, kept = fields.all_field_paths(index), KeptQuotes(index.graph, index.config)
    with few_collections(), live.open_if_any() as workspace:
        quotes = quotes_by_table(index, [entry.table for entry in entries], kept)
        for entry in entries:
            card = cards.card(index, entry.table)
            card = replace(card, problems=_without_details(card.problems))
            page = pages.page(index, workspace, entry.table, now, public=True)
            shards[_shard_of(entry.table, len(shards))].append(
                {
                    "card": card,
                    "page": page,
                    "quotes": quotes[entry.table],
                    "field_paths": list(field_paths.get(entry.table, {}).items()),
                }
            )
    overview = pages.overview(index)
    documents = {
        "overview": {**asdict(overview), "problems": _without_details(overview.problems), "shards": len(shards)},
        "index": entries,
        "tagged": {tag: tag_paths.tagged(index, tag) for tag in index.flows},
        **{f"tables-{number}": shard for number, shard in enumerate(shards)},
    }
    (folder / "data").mkdir(parents=True, exist_ok=True)
    for stale in (folder / "data").glob("tables-*.js"):
        stale.unlink()
    for name, document in documents.items():
        text = json.dumps(hidden(document, hide, only_names_of=words), separators=(",", ":")).replace("<", "\\u003c")
        (folder / "data" / f"{name}.js").write_text(f'headwaterData("{name}",{text});\n', encoding="ascii")
    shutil.copytree(bundle.FOLDER, folder / "assets", dirs_exist_ok=True, copy_function=shutil.copyfile)
    (folder / "index.html").write_text(bundle.index_page(static=True), encoding="utf-8")
    return index.problems


def _without_details(remarks: Iterable[cards.Remark]) -> tuple[cards.Remark, ...]:
    """Say only where the errors are, since their messages may name the connection."""
    places = dict.fromkeys((each.model, each.path) for each in remarks if each.severity == "error")
    hint = "`headwater compile` shows why"
    return tuple(
        cards.Remark(
            f"{model or 'the project'} had errors when this site was written, so lineage may be missing",
            hint,
            "error",
            model,
            path,
        )
        for model, path in places
    )


def _shard_of(table: str, shards: int) -> int:
    """Return the number of the file that holds a table. It must match `shardOf` in web/src/data/files.ts."""
    number = 0
    for byte in table.encode():
        number = (number * 31 + byte) % 1_000_003
    return number % shards
