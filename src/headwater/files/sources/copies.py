"""A typed Parquet copy of each text file of a source, made by the reader for seeds. DuckDB reads the copies.

Each new file is surveyed first, and the types are settled from the surveys of all files. Then a file is copied if
it is new, or if the types or the order of dates have changed for it. A file that cannot be read changes no copy.
"""

from __future__ import annotations

import glob
import gzip
import json
import re
import shutil
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
from msgspec import Struct
from msgspec.structs import replace

from headwater.errors import HeadwaterError, Problem, error
from headwater.files.seeds.examples import examples
from headwater.files.seeds.load import FileLoad, OtherFiles, declared_types, reason_of
from headwater.files.seeds.text_files import SeedFile, seed_file
from headwater.files.sources.folder import COPY_ENDING, copy_path, read_index, replacing, status_of, write_index
from headwater.files.sources.types import ColumnError, SourceTypes, Survey, with_dates
from headwater.project.model import Model
from headwater.project.seeds.csv_layout import MAX_ROW_CHARACTERS
from headwater.project.seeds.text import text_pieces
from headwater.project.settings.config import Source
from headwater.project.settings.model import Settings
from headwater.project.text_files import extension
from headwater.sql.quote import quote_identifier, quote_literal
from headwater.sql.scratch import scratch_cursor
from headwater.sql.types import MAX_DIGITS

_BATCH_ROWS = 10_000


class _Known(Struct, frozen=True):
    """What is known of a file with some content."""

    digest: str
    survey: Survey
    copied_as: tuple[str, str | None] | None = None
    """A digest of how it was read, and the status of the copy that this gave."""


class _OpenFile(Struct, frozen=True):
    cursor: duckdb.DuckDBPyConnection
    file: SeedFile
    load: FileLoad


def update_copies(folder: Path, source: Source, files: Mapping[str, Path], digests: Mapping[str, str]) -> list[Path]:
    """Bring the copies in the folder in line with these files, by name, and return their paths."""
    index = folder / "surveys.index"
    known = {
        name: each for name, each in read_index(index, dict[str, _Known]).items() if each.digest == digests.get(name)
    }
    reader = _Reader(source, files)
    try:
        for name in files:
            known[name] = known.get(name) or _Known(digests[name], reader.survey(name))
        surveys = {name: known[name].survey for name in files if known[name].survey.examples}
        types = reader.settle(surveys)
        written = {}
        with ExitStack() as all_copied:
            for name, survey in surveys.items():
                copy, reading = copy_path(folder, name), types.digest_for(survey)
                if known[name].copied_as != (reading, status_of(copy)):
                    new = all_copied.enter_context(replacing(copy, folder))
                    reader.copy(name, types, new)
                    written[name] = replace(known[name], copied_as=(reading, status_of(new)))
        known |= written
    finally:
        write_index(index, known)
    copies = [copy_path(folder, name) for name in surveys]
    for left in set(folder.rglob(f"*{COPY_ENDING}")).difference(copies):
        if not left.is_dir():
            left.unlink(missing_ok=True)
    return copies


class _Reader:
    """Reads the files of one source as seeds."""

    def __init__(self, source: Source, files: Mapping[str, Path]) -> None:
        self._source, self._files = source, files
        self._settings = Settings(
            columns=source.columns,
            tags=source.tags,
            null_values=source.null_values,
            separator=source.separator,
            encoding=source.encoding,
            date_format=source.date_format,
            decimal_mark=source.decimal_mark,
        )
        with scratch_cursor() as cursor:
            declared = declared_types(cursor, self._as_seed("headwater.yml"))
        # Parquet would hold these as doubles.
        self._declared = {
            name: re.sub("U?HUGEINT", f"DECIMAL({MAX_DIGITS},0)", type_) for name, type_ in declared.items()
        }

    def survey(self, name: str) -> Survey:
        with self._opened(name) as opened:
            if opened is None:
                return Survey()
            file, names = opened.file, [each.casefold() for each in opened.file.header]
            found = {
                column: examples(values, self._source.date_format, stop_at_text=column not in self._declared)
                for column, values in zip(names, opened.load.values(), strict=True)
                if column
            }
            structures = {names[at]: _structure(opened, f"c{at}") for at in sorted(file.nested)}
            return Survey(found, file.separator, frozenset(names[at] for at in file.quoted), structures)

    def settle(self, surveys: Mapping[str, Survey]) -> SourceTypes:
        if not surveys:
            raise error(f"the files of {self._source.name} are empty", hint="one at least must name the columns")
        first = next(iter(surveys))
        seen = set(surveys[first].examples)
        for name, survey in surveys.items():
            if seen.isdisjoint(survey.examples):
                message = f"{name}, in the source {self._source.name}, has no column in common with {first}"
                raise error(message, hint="does one of them lack its header? Else leave it out of the `path`")
            seen.update(survey.examples)
        try:
            return SourceTypes(surveys, self._settings, self._declared)
        except ColumnError as found:
            with self._opened(found.file) as opened:
                assert opened is not None
                index = [each.casefold() for each in opened.file.header].index(found.column)
                raise HeadwaterError(opened.load.problem(index, found.failure)) from None

    def copy(self, name: str, types: SourceTypes, target: Path) -> None:
        with self._opened(name, types.shared) as opened:
            if opened is None:
                raise error("this file was emptied while it was read", hint="try again")
            query, items = opened.load.query(), []
            for column, own, *_ in opened.cursor.execute(f"describe {query}").fetchall():
                quoted, folded = quote_identifier(column, "duckdb"), column.casefold()
                if folded not in types.shared.examples or own != str(opened.cursor.sqltype(types.type_of(folded))):
                    message = f"the column `{column}` is written in another way than in the source's other files"
                    raise error(message, hint="make the files alike, or set the column's `type`")
                structure = quote_literal(types.structures.get(folded), "duckdb")
                items.append(f"from_json({quoted}, {structure}) as {quoted}" if folded in types.structures else quoted)
            path = quote_literal(str(target), "duckdb")
            opened.cursor.execute(f"copy (select {', '.join(items)} from ({query})) to {path} (format parquet)")

    def _as_seed(self, path: str) -> Model:
        return Model(schema="", table="", path=path, language="seed", dialect="duckdb", settings=self._settings)

    @contextmanager
    def _opened(self, name: str, others: OtherFiles | None = None) -> Iterator[_OpenFile | None]:
        """Yield None for an empty file. An error in the block gets the file's name."""
        try:
            with scratch_cursor() as cursor, TemporaryDirectory(prefix="headwater-") as folder:
                path = _unpacked(cursor, self._files[name], Path(folder))
                seed = self._as_seed(path.name)
                if all(re.fullmatch(r"[\s\[\]]*", piece) for piece in text_pieces(path.parent, seed)):
                    yield None
                else:
                    file = seed_file(path.parent, seed, Path(folder))
                    yield _OpenFile(cursor, file, FileLoad(cursor, seed, file, self._declared, others, in_source=True))
        except (duckdb.Error, gzip.BadGzipFile, EOFError, zlib.error) as failure:
            problem = Problem(f"cannot read this file: {reason_of(failure, self._settings)}")
            raise HeadwaterError(self._of_source(problem, name)) from None
        except HeadwaterError as failure:
            raise HeadwaterError(*(self._of_source(problem, name) for problem in failure.problems)) from None

    def _of_source(self, problem: Problem, name: str) -> Problem:
        """Return the reader's problem in words that suit a source. It is shown at the source's own setting."""
        line = f":{problem.position.line}" if problem.position and problem.position.line else ""
        message = (
            f"{name}{line}, in the source {self._source.name}: {problem.message.replace('this seed', 'this file')}"
        )
        hint = problem.hint and re.sub(r"in the \.yml file beside (it|the seed)", "on the source", problem.hint)
        return Problem(message, self._source.position, hint)


def _structure(opened: _OpenFile, field: str) -> Any:
    """Return the structure of a column of JSON arrays or objects, with the types of the dates in it."""
    rows = f"({opened.file.query()})"
    [(written, has_dates)] = opened.cursor.execute(
        f"""select json_group_structure({field}::json), bool_or(regexp_matches({field}, '"[0-9]{{4}}-')) from {rows}"""
    ).fetchall()
    structure = json.loads(written)
    if not has_dates:
        return structure
    result = opened.cursor.execute(f"select {field} from {rows} where {field} is not null")
    batches = iter(lambda: [json.loads(text) for (text,) in result.fetchmany(_BATCH_ROWS)], [])
    return with_dates(structure, batches)


def _unpacked(cursor: duckdb.DuckDBPyConnection, file: Path, folder: Path) -> Path:
    """Return the file, or if it is compressed a plain copy of it in the folder."""
    packing = extension(file.name)
    if packing not in (".gz", ".zst"):
        return file
    plain = folder / f"unpacked{extension(file.stem)}"
    if packing == ".gz":
        with gzip.open(file) as packed, plain.open("wb") as copy:
            shutil.copyfileobj(packed, copy)
        return plain
    # Python has no zstd before 3.14. With no separator and no quote, DuckDB gives each line as it is.
    options = "header false, delim e'\\x01', quote '', escape ''"
    packed_path, plain_path = (quote_literal(each, "duckdb") for each in (glob.escape(str(file)), str(plain)))
    lines = f"""read_csv({packed_path}, columns = {{line: 'VARCHAR'}}, auto_detect = false, header = false,
        delim = e'\\x01', quote = '', escape = '', compression = 'zstd', hive_partitioning = false,
        max_line_size = {MAX_ROW_CHARACTERS})"""
    cursor.execute(f"copy (from {lines}) to {plain_path} (format csv, {options})")
    return plain
