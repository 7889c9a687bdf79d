"""Keeps `headwater export` from replacing a file that a model may read by a path which cannot be seen."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from headwater.digests import digest
from headwater.errors import error
from headwater.files.exports.deliver import content_digest
from headwater.files.exports.read_paths import computes_paths
from headwater.graph.graph import Node
from headwater.project.model_files.python_inputs import python_inputs
from headwater.project.settings.config import Config
from headwater.records import Records
from headwater.runner.exports.history import ExportHistory, file_key, has_label, put_label


def guard_unseen_reads(config: Config, nodes: Iterable[Node], records: Records, path: str, made: Path) -> None:
    """Raise if `made` would replace such a file, unless an export wrote it. Otherwise note `made` as an export's."""
    root, key = config.root, file_key(config.root, path)
    put_label(made, config.name, key)
    reader = next((node.name for node in nodes if _reads_unseen_files(root, node)), None)
    if reader is None:
        return
    new, notes = content_digest(root, str(made)) or "", root / ".headwater" / "exported"
    if not has_label(root, path, config.name) and (old := content_digest(root, path)):
        is_known = old in {new, *ExportHistory(records).contents(key)}
        if not is_known and not (notes / digest(config.name, key, old)).exists():
            message = (
                f"no export wrote the file there, and {reader} may read it, by a path that is known only as it runs"
            )
            raise error(message, hint="move or delete that file, or choose another path")
    # For object stores, and file systems without labels.
    with suppress(OSError):
        notes.mkdir(parents=True, exist_ok=True)
        (notes / digest(config.name, key, new)).touch()


def _reads_unseen_files(root: Path, node: Node) -> bool:
    if (model := node.model) is None or model.language == "seed":
        return False
    if node.externals.reads_any_table or node.externals.reads_files:
        return True
    if model.language == "python":
        return python_inputs(root, model).may_open_files
    # The compiler has seen only the path of one date.
    if node.reads_files and {"clock", "interval"}.intersection(model.run_values):
        return True
    texts = (model.sql, model.incremental_sql or "", *(hook.sql for hook in node.hooks))
    return any(computes_paths(sql, model.dialect) for sql in texts)
