"""Runs a Python model, and streams what it gives as Arrow."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime
from inspect import isgenerator, signature
from itertools import chain
from types import ModuleType
from typing import TYPE_CHECKING, Any

from headwater.engines.protocol import ArrowStream, EngineError
from headwater.errors import HeadwaterError, Position, did_you_mean, error, how_to_install
from headwater.project.templates.render import RunValues
from headwater.runner.confinement import Confinement
from headwater.runner.job import Job
from headwater.runner.python.project_modules import importing_from
from headwater.sql.names import Relation, may_mean, site_of

if TYPE_CHECKING:
    import pyarrow


class Context:
    """What a Python model gets: its parents, the run's variables, and the batch that it is asked for."""

    def __init__(self, job: Job, values: RunValues) -> None:
        self._job = job
        self._confinement = Confinement(job.context, job.node, job.errors)
        self.vars: dict[str, Any] = dict(job.context.config.variables)
        self.env: str = job.context.request.environment
        self.now: datetime = values.now
        self.start: datetime | None = values.start
        self.end: datetime | None = values.end
        self.is_incremental: bool = values.is_incremental

    def table(self, name: str) -> pyarrow.Table:
        """Return all rows of a table in `depends_on`."""
        location = self._location(tuple(name.split(".")))
        site = site_of(location)
        return _read(self._job.sessions.at(site).read(f"SELECT * FROM {self._job.sessions.readable(location, site)}"))

    def query(self, sql: str) -> pyarrow.Table:
        """Return the rows of a query, in the model's dialect, over the tables in `depends_on`."""
        from headwater.compiler.model_sql import prepare_text
        from headwater.sql.parsing.parser import parse
        from headwater.sql.tables import table_names

        self._confinement.require_harmless_query(sql, self._job.node.runs_at)
        dialect = self._job.model.dialect
        [tree] = parse(sql, dialect)
        places = {name.parts: self._location(name.parts) for name in table_names(tree, sql, dialect)}
        job, site = self._job, self._job.node.runs_at
        session = job.sessions.at(site)

        def columns_of(parts: tuple[str, ...]) -> dict[str, str]:
            at = places[parts]
            return session.types_at(job.sessions.readable(at, site)) if site_of(at) == site else {}

        [statement] = prepare_text(sql, (dialect, session.dialect), places, columns_of=columns_of)
        if all(site_of(at) == site for at in places.values()):
            tables = {parts: job.sessions.readable(at, site) for parts, at in places.items()}
            return _read(session.read(statement.fill(tables)))
        # The model's own session may be loading what it has yielded so far, so tables are brought over to another.
        aside = job.new_sessions()
        try:
            tables = {parts: aside.readable(at, site) for parts, at in places.items()}
            return _read(aside.at(site).read_alone(statement.fill(tables)))
        finally:
            aside.tidy_up()
            aside.release(reusable=True)

    def _location(self, parts: tuple[str, ...]) -> Relation | str:
        parents, written = self._job.node.parents, ".".join(parts)
        found = [name for name in parents if may_mean(written, name)]
        # In a run on a sample, a parent has another name than `depends_on` gives it.
        named = (name for key, name in self._job.node.bindings if may_mean(written, ".".join(key)))
        found = found or list(dict.fromkeys(named))
        if len(found) != 1:
            hint = did_you_mean(written, parents) or "add it there, with its schema"
            raise LookupError(f"`{written}` is not one table of `depends_on`: {hint}")
        return self._job.context.locations[found[0]]


def _read(reading: AbstractContextManager[ArrowStream]) -> pyarrow.Table:
    import pyarrow

    with reading as rows:
        return pyarrow.table(rows)


@contextmanager
def run_python_model(job: Job, values: RunValues) -> Iterator[ArrowStream]:
    """Run the model's function, and give its tables as one stream."""
    try:
        import pyarrow
    except ImportError:
        hint = how_to_install("python")
        raise error(f"{job.node.name}: Python models need pyarrow", Position(job.model.path), hint) from None
    failures: list[Exception] = []

    def batches(tables: Iterator[pyarrow.Table], schema: pyarrow.Schema) -> Iterator[pyarrow.RecordBatch]:
        try:
            for table in tables:
                yield from table.select(schema.names).cast(schema).to_batches()
        except Exception as failure:
            # The engine reads this stream from native code, which would turn the exception into bare text.
            failures.append(failure)

    with importing_from(job.context.config.root):
        tables = _tables(job, values)
        first = next(tables, None)
        if first is None:
            raise job.errors.at(
                "it gave no table", hint="return or yield an Arrow table, or a pandas or Polars data frame"
            )
        yield pyarrow.RecordBatchReader.from_batches(first.schema, batches(chain([first], tables), first.schema))
    for failure in failures:
        if isinstance(failure, HeadwaterError):
            raise failure
        raise job.errors.at(
            f"a part does not fit the first one's columns: {failure}", hint="give every part the same columns and types"
        ) from failure


def _tables(job: Job, values: RunValues) -> Iterator[pyarrow.Table]:
    path = str(job.context.config.root / job.model.path)
    module = ModuleType(f"headwater_model_{job.model.file_digest}")
    module.__file__ = path
    # Dataclasses and pickling look their module up by name.
    sys.modules[module.__name__] = module
    try:
        exec(compile(job.model.text, path, "exec"), module.__dict__)
        result = _result(module, job, values)
        for part in result if isgenerator(result) else () if result is None else (result,):
            job.raise_if_cancelled()
            yield _as_arrow(part)
    except (Exception, SystemExit) as failure:
        lines = [frame.lineno or 0 for frame in traceback.extract_tb(failure.__traceback__) if frame.filename == path]
        text = job.model.text.split("\n")[lines[-1] - 1] if lines else ""
        indent = len(text) - len(text.lstrip())
        position = Position(job.model.path, lines[-1] if lines else 0, indent + 1, len(text.strip()), text)
        what = failure.message if isinstance(failure, EngineError) else f"{type(failure).__name__}: {failure}"
        raise error(f"{job.node.name}: {what}", position) from failure
    finally:
        sys.modules.pop(module.__name__, None)


def _result(module: ModuleType, job: Job, values: RunValues) -> Any:
    config, context = job.context.config, Context(job, values)
    if not config.is_dbt_project:
        [function] = {each for each in vars(module).values() if getattr(each, "__headwater_model__", None) is True}
        if config.dbt is None or len(signature(function).parameters) == 1:
            return function(context)
    from headwater.runner.python.dbt_models import run_dbt_model

    def own_rows() -> pyarrow.Table:
        assert job.outcome.store is not None
        return _read(job.session.read(f"SELECT * FROM {job.session.qualify(job.outcome.store.relation)}"))

    node, reading = config.dbt.read(job.model, config)
    return run_dbt_model(module.model, node, reading, context.table, own_rows if values.is_incremental else None)


def _as_arrow(part: Any) -> pyarrow.Table:
    import pyarrow

    if type(part).__module__.startswith("pandas"):
        named_index = any(name is not None for name in part.index.names)
        return pyarrow.Table.from_pandas(part.reset_index() if named_index else part, preserve_index=False)
    if not hasattr(part, "__arrow_c_stream__") and not hasattr(part, "__arrow_c_array__"):
        raise TypeError(f"it gave a {type(part).__name__}, not an Arrow table or a pandas or Polars data frame")
    return pyarrow.table(part)
