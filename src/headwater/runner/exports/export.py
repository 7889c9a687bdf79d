"""Writes one export, and those of a run that are due."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from headwater.engines.protocol import ConnectionLostError, EngineError
from headwater.errors import HeadwaterError, Problem, error
from headwater.files.exports.deliver import MANIFEST, content_digest, deliver_to, is_missing
from headwater.files.exports.protected_paths import ProtectedPaths
from headwater.files.exports.read_paths import paths_named
from headwater.files.progress import Meter, metered
from headwater.files.storage import is_remote, local_path, plain_url
from headwater.graph.graph import Node
from headwater.planner.plan import Plan
from headwater.planner.publish.exports import ExportMarks
from headwater.project.extras import require_extra
from headwater.project.model import Model
from headwater.project.model_files.positions import setting_position
from headwater.project.secrets.hide import redact, redacted
from headwater.project.settings.config import Config
from headwater.project.settings.exports import ExportForm, form_of
from headwater.project.templates.render import RunValues, render_path
from headwater.records import PROD, Publication, Records
from headwater.runner.exports.history import ExportHistory, file_key, files_written, has_label, put_label
from headwater.runner.privacy.errors import without_pii
from headwater.sql.names import Relation
from headwater.sql.spreadsheet_formulas import FORMULA, FORMULA_OR_SIGN
from headwater.warehouse.events import Exported, Notice, Transferring
from headwater.warehouse.warehouse import Warehouse
from headwater.wording import counted

if TYPE_CHECKING:
    from headwater.engines.file_writer import Written

_LIBRARIES = {"avro": "fastavro", "orc": "pyarrow", "xlsx": "xlsxwriter", "xls": "xlwt"}
"""For the formats that are converted from Parquet."""
_FORMULAS = {None: FORMULA, True: FORMULA_OR_SIGN, False: None}
"""By the option `escape_formulas`."""


class ExportTarget(Struct, frozen=True):
    model: str
    path: str
    form: ExportForm


def export(
    warehouse: Warehouse,
    config: Config,
    relation: Relation,
    target: ExportTarget,
    protected: ProtectedPaths,
    before_replacing: Callable[[Path], None] = lambda _: None,
) -> int:
    """Write all rows or none, and count them. `before_replacing` sees a single file before that takes its place."""
    shown = redact(target.path.partition("?")[0], config)
    failed = f"{target.model} was not exported to {shown}"
    try:
        protected.refuse(target.path if target.form.single_file else f"{target.path.rstrip('/')}/{MANIFEST}")
        with (
            metered(lambda news: warehouse.emit(Transferring(target.model, f"exporting to {shown}: {news}"))) as meter,
            deliver_to(config.root, target.path, meter, single_file=target.form.single_file) as made,
        ):
            written = _write(warehouse, config, relation, made, target.form, meter)
            if target.form.single_file:
                before_replacing(made)
            for file in filter(Path.is_file, made.rglob("*")):
                protected.refuse(f"{target.path.rstrip('/')}/{file.relative_to(made).as_posix()}")
        if cells := written.escaped_cells:
            message = f"{shown}: {counted(cells, 'cell')} got a ' in front, to stay text in a spreadsheet"
            hint = "the option `escape_formulas: false` writes text as it is"
            warehouse.emit(Notice(Problem(message, hint=hint, severity="warning", model=target.model)))
        return written.rows
    except ConnectionLostError:
        raise
    except EngineError as failure:
        raise error(f"{failed}: {failure.message}", hint=failure.hint) from None
    except HeadwaterError as failure:
        raise error(f"{failed}: {failure.problems[0].message}", hint=failure.problems[0].hint) from None
    except OSError as failure:
        hint = "check the path, its permissions and the free space"
        raise error(f"{failed}: {failure.strerror or failure}", hint=hint) from None


def place_of(root: Path, path: str) -> str:
    """Return one spelling for all spellings of a path."""
    return plain_url(path) if is_remote(path) else local_path(root, path).as_posix()


def prod_places(config: Config, models: Sequence[Model], now: datetime) -> set[str]:
    """Return where these models' exports go in prod."""
    prod = replace(config, environment=PROD)
    return {
        place_of(config.root, render_path(each.path, model, prod, RunValues(model.name, now)))
        for model in models
        for each in model.settings.export
    }


def is_within(place: str, places: set[str]) -> bool:
    return any(place == other or place.startswith(f"{other}/") for other in places)


def paths_read_by(nodes: Iterable[Node]) -> dict[str, str]:
    """Return the paths and patterns that these models' SQL and hooks read, each with a model that does."""
    return {
        path: node.name
        for node in nodes
        if (model := node.model) and model.language == "sql"
        for sql in (model.sql, model.incremental_sql or "", *(hook.sql for hook in node.hooks))
        for path in paths_named(sql, model.dialect)
    }


class Exporter:
    """The exports of one run. The caller holds the models' locks, and has published them."""

    def __init__(self, warehouse: Warehouse, config: Config, plan: Plan, records: Records, *earlier: Records) -> None:
        self._warehouse, self._config, self._request = warehouse, config, plan.request
        self._records, self._project = records, plan.project
        self._history = ExportHistory(records, *earlier)
        self._marks = ExportMarks(plan, records)
        self._publication: Publication
        """That of the model being exported, as it was last noted."""
        self._taken: dict[str, str] = {}
        models = [node.model for node in plan.project.nodes.values() if node.model and not node.model.broken]
        self._prod_places = set() if plan.request.is_prod else prod_places(config, models, plan.request.now)

    def export(self, model: Model) -> Iterator[Problem]:
        """Write those of a model's exports that are due, and tell what went wrong."""
        publication = self._records.publications.get(self._request.environment, {}).get(model.name)
        if publication is None or publication.version is None:
            return
        stored = self._records.versions[publication.version].relation
        relation = stored if publication.guard.hides else publication.relation or stored
        current, due = files_written(publication.exported), []
        for index, written in enumerate(model.settings.export):
            try:
                if target := self._target(model, written.path, form_of(written)):
                    current |= self._from_first_release(target)
                    key, data = self._marks.mark(publication, target.path, target.form)
                    gone = is_missing(self._config.root, target.path, single_file=target.form.single_file)
                    if gone or publication.exported.get(key) != data:
                        due.append((index, target, {key: data}))
                    else:
                        current[key] = data
            except HeadwaterError as failure:
                yield self._placed(failure, model, index)
        # Forgotten first and noted last, so that the state never claims a file that a kill left otherwise.
        self._publication = publication
        self._note(current)
        for index, target, mark in due:
            try:
                rows = self._write_own_file(model.name, relation, target, mark)
            except HeadwaterError as failure:
                yield self._placed(failure, model, index)
            else:
                self._warehouse.emit(Exported(model.name, redact(target.path, self._config), rows))

    def _write_own_file(self, model: str, relation: Relation, target: ExportTarget, mark: dict[str, str]) -> int:
        """Export, unless that would replace a file that no export wrote. A folder lists its own files."""
        root = self._config.root
        key, written = file_key(root, target.path), {}

        def claim(made: Path) -> None:
            old = None if has_label(root, target.path, self._config.name) else content_digest(root, target.path)
            new = content_digest(root, str(made)) or ""
            others = dict(self._publication.exported)
            known = {new, *others.pop(key, "").split(), *self._history.contents(key)}
            if old and old not in known:
                hint = "move or delete that file, or choose another path"
                raise error("a file is there already that no export of this project wrote", hint=hint)
            # Both count as ours until the file is in place, so that a kill at any moment leaves a known one.
            self._note(others | {key: f"{old or ''} {new}"})
            written[key] = new
            put_label(made, self._config.name, key)

        # Another model may be meant to read this export. Only one upstream would feed on its own output.
        upstream = (self._project.nodes[name] for name in sorted(self._project.ancestors([model])))
        protected = ProtectedPaths(self._config, paths_read_by(upstream), may_add_files=False)
        rows = export(self._warehouse, self._config, relation, target, protected, claim)
        self._note(self._publication.exported | written | mark)
        return rows

    def _from_first_release(self, target: ExportTarget) -> dict[str, str]:
        """Return the entry for a file that was exported before such entries were kept."""
        if not target.form.single_file or not self._history.is_from_first_release(target.path, target.form):
            return {}
        with suppress(OSError):
            return {file_key(self._config.root, target.path): content_digest(self._config.root, target.path) or ""}
        return {}

    def _target(self, model: Model, written: str, form: ExportForm) -> ExportTarget | None:
        config, now = self._config, self._request.now
        path = render_path(written, model, config, RunValues(model.name, now))
        place = place_of(config.root, path)
        if not path.strip():
            raise error(f"{model.name} was not exported: its path is empty")
        if is_within(place, self._prod_places):
            message = f"{model.name} is not exported in {config.environment}, because `{written}` is prod's path"
            hint = "put {{ env }} in the path, outside any folder that prod exports, to give each environment its own"
            self._warehouse.emit(Notice(redacted(Problem(message, hint=hint, severity="warning"), config)))
            return None
        if place in self._taken:
            message = f"{model.name} was not exported: {self._taken[place]} has the same path"
            raise error(message, hint="give each export its own; {{ this }} is the model's name")
        self._taken[place] = model.name
        return ExportTarget(model.name, path, form)

    def _note(self, exported: dict[str, str]) -> None:
        if exported != self._publication.exported:
            self._publication = replace(self._publication, exported=exported)
            with self._warehouse.locks.project(), self._warehouse.ledger.state_transaction() as state:
                state.publish([self._publication])

    def _placed(self, failure: HeadwaterError, model: Model, index: int) -> Problem:
        position = setting_position(model, "export", index, config=self._config)
        problem, *_ = without_pii(failure.problems, failure, self._project, model.name)
        return redacted(replace(problem, position=position, model=model.name), self._config)


def _write(
    warehouse: Warehouse, config: Config, relation: Relation, made: Path, form: ExportForm, meter: Meter
) -> Written:
    from headwater.engines.file_writer import FileForm, write_files

    session = warehouse.engines.session(relation.site)
    sql, ending = f"SELECT * FROM {session.qualify(relation)}", None if form.single_file else form.ending
    meter.watch(lambda: f"{sum(file.stat().st_size for file in made.parent.rglob('*')) / 1e6:,.0f} MB written")
    if form.format not in _LIBRARIES:
        file_form = FileForm(
            purpose="parquet" if form.format == "parquet" else "json" if "json" in form.format else "csv",
            compression=form.compression,
            ending=ending,
            partition_by=form.partition_by,
            header=form.header,
            separator=form.separator,
            null_text=form.null_text,
            formulas=_FORMULAS[form.escape_formulas],
            array=form.array,
        )
        return write_files(session, sql, made, file_form, config.timezone)
    for library in ("pyarrow", _LIBRARIES[form.format]):
        require_extra("files", library, f"an export to {form.format}")
    from headwater.files.exports.formats import convert

    file_form = FileForm(
        purpose="cells" if "xls" in form.format else "records",
        compression="snappy",
        ending=ending,
        partition_by=form.partition_by,
    )
    staged = made.with_name("staged")
    written = write_files(session, sql, staged, file_form, config.timezone)
    for file in [staged] if form.single_file else filter(Path.is_file, staged.rglob("*")):
        converted = made / file.relative_to(staged)
        converted.parent.mkdir(parents=True, exist_ok=True)
        convert(file, converted, form, meter)
    return written
