"""What a model's settings do to the types that its query gives: a declared `type` casts, and `scd2` adds two dates."""

from __future__ import annotations

from msgspec.structs import replace

from headwater.compiler.types.judge import Judge, RefusedError, Typing
from headwater.errors import Problem
from headwater.project.model import Model
from headwater.project.model_files.positions import setting_position
from headwater.project.settings.config import Config
from headwater.sql.columns import ColumnMap
from headwater.sql.text import SqlError
from headwater.sql.types import family, holds


def with_declared_types(found: Typing, model: Model, judge: Judge, config: Config, dialect: str) -> Typing:
    """Give columns their declared types, with an error for each that does not exist or cannot hold its column."""
    declared = {name: column.type for name, column in model.settings.columns.items() if column.type}
    if not declared:
        return found
    from headwater.sql.transpile.transpiler import transpile_type

    given, untyped = ColumnMap(found.types), ColumnMap(dict.fromkeys(found.untyped))
    types, problems = dict(found.types), []

    def refuse(name: str, message: str, hint: str | None) -> None:
        position = setting_position(model, "columns", name, "type", config=config)
        problems.append(Problem(message, position, hint, model=model.name))

    for name, written in declared.items():
        if name not in given and name not in untyped and "*" not in untyped:
            continue
        try:
            [(stored, type_)] = judge.spelled({name: transpile_type(written, model.dialect, dialect)}).items()
        except (RefusedError, SqlError) as refusal:
            refuse(name, f"the type `{written}` of `{name}` is not known: {refusal.message}", refusal.hint)
            continue
        own = given.get(name)
        if own and own != type_ and not found.is_approximate and not judge.can_cast(own, type_):
            hint = "change the declared type, or convert the column in the query"
            refuse(name, f"`{name}` is declared as {written}, which cannot hold the {own} that the query gives", hint)
        types[given.spelling(name) or stored] = type_
    rest = tuple(name for name in found.untyped if name not in ColumnMap(types))
    return replace(found, types=types, untyped=rest, problems=(*found.problems, *problems))


def with_validity_types(found: Typing, model: Model, judge: Judge) -> Typing:
    """Add the two columns that `scd2` keeps."""
    write, types = model.settings.write, ColumnMap(found.types)
    if write.strategy != "scd2":
        return found
    names = [name for name in (write.valid_from, write.valid_to) if name not in types]
    if write.timestamp and write.timestamp not in types:
        return replace(found, untyped=tuple(dict.fromkeys((*found.untyped, *names))))
    dates = judge.spelled(dict.fromkeys(names, validity_type(types.get(write.timestamp or "")) or judge.timestamp))
    untyped = tuple(name for name in found.untyped if name not in names)
    return replace(found, types=found.types | dates, untyped=untyped)


def validity_type(timestamp: str | None) -> str | None:
    """Return the type of a snapshot's dates, from that of its `timestamp` column. None means a plain timestamp."""
    is_fit = timestamp and (holds(timestamp, "timestamp") or family(timestamp) in ("integer", "decimal"))
    return timestamp if is_fit else None
