"""The lineage of one part of a struct, a JSON value or a list.

A value that the SQL builds has a `Shape`, which knows its members. So does one that is made of others that are left as
they are, as in a union or a CASE. A part of a base column is an origin of its own, with the path after the column's
name. Wherever a part is not known for sure there is none, and the caller takes the whole value.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache

from msgspec.structs import replace

from headwater.lineage.paths import ANY_KEY, is_nested_type, path_named
from headwater.lineage.resolve import types
from headwater.lineage.resolve.resolved import (
    COMPUTED,
    STAR,
    Pick,
    Rebuild,
    Shape,
    Value,
    changed,
    combine,
    digest_of,
    made_of,
    with_own_rows,
)
from headwater.lineage.values import BaseColumn, Path

ELEMENT = "\2"
"""The step from a list to any of its items."""
_SEPARATOR = "\0"
_VIEWS_OF_A_MAP = ("keys", "values")


def part_of(value: Value, step: str, by_position: bool) -> Value | None:
    """Return a field of a value, or with `ELEMENT` an item. `by_position` is `DialectFacts.fields_go_by_position`."""
    shape, fields = value.shape, types.members(value.type)
    if fields is not None and step != ANY_KEY and step not in fields:
        return None
    if shape is None:
        is_column = not value.flags & COMPUTED and len(value.origins) == 1
        return _inside_column(value, step) if is_column and next(iter(value.origins))[1] != STAR else None
    if value.origins is not shape.whole.origins:
        return None
    if shape.is_in_column:
        return _inside_column(value, step)
    if step not in shape.parts:
        shape.parts[step] = shape.pick(step, by_position) if shape.pick else _part_of_options(shape, step, by_position)
    part, was = shape.parts[step], shape.whole
    if part is None or (
        shape.names and value.type != was.type and fields and shape.names != types.member_names(value.type)
    ):
        return None
    part, digest = _since(part, was, value), part.digest
    if value.digest and (value.digest != was.digest or not shape.is_built):
        digest = digest_of(value.digest, "field", step)
    known = types.element(value.type) if step == ELEMENT else types.member(value.type, step)
    result = replace(
        part, digest=digest, flags=part.flags | COMPUTED, type=known or part.type, span=None, comment=None, spelled=""
    )
    if part.shape is None and not part.flags & COMPUTED:
        # A member that is a column as it is has that column's parts.
        return made_of(result, [part], lambda parts: parts[0], is_nested=result.type is None)
    return result


def _since(part: Value, was: Value, whole: Value) -> Value:
    """Add to a part what the whole has gained since it got its shape."""
    if whole.own is not was.own and whole.own is not None:
        part = with_own_rows(part, whole.own)
    return replace(part, flags=part.flags | whole.flags & ~was.flags) if whole.flags != was.flags else part


def field_of(value: Value, key: str, by_position: bool) -> Value | None:
    """Return what a key gives. One that holds dots is taken for a path, as a tag's is."""
    if key.isdigit():
        return element_of(value, by_position)
    if key.lower() in _VIEWS_OF_A_MAP and names_of(value) is None:
        return None
    if key.isidentifier():
        return part_of(value, key, by_position)
    if not key or key[0] in "$/" or STAR in key:
        return None
    found: Value | None = value
    for step in path_named(key):
        found = found and part_of(found, step, by_position)
    return found


def element_of(value: Value, by_position: bool) -> Value | None:
    """Return what a number in brackets gives, unless that may be a struct's field."""
    return part_of(value, ELEMENT, by_position) if not by_position or is_list(value) or _is_json(value) else None


def is_list(value: Value) -> bool:
    return types.element(value.type) is not None or (value.shape is not None and value.shape.is_list)


def is_nested(value: Value) -> bool:
    """Tell whether a value is known to have parts, or is itself a part that may have some."""
    return value.shape.is_nested if value.shape else value.type is not None and is_nested_type(value.type)


def is_built(value: Value) -> bool:
    """Tell whether the SQL puts the value together, so that each part has a digest of its own."""
    return value.shape is not None and value.shape.is_built


def _is_json(value: Value) -> bool:
    return value.type is not None and types.is_json(value.type)


def names_of(value: Value) -> tuple[str, ...] | None:
    """Return the names of all of a struct's fields, in order and in lower case, if they are known."""
    return (value.shape.names if value.shape else None) or types.member_names(value.type)


def listed_names(value: Value) -> list[str]:
    """Return the names of the members that the SQL gives the value, or any of the values that it may be."""
    names: dict[str, None] = {}
    seen, waiting = set(), [value.shape] if value.shape else []
    for shape in waiting:
        if shape not in seen and shape.is_built:
            seen.add(shape)
            names.update(dict.fromkeys(shape.names or ()))
            waiting += [option.shape for option in shape.options if option.shape and not shape.names]
    return list(names)


def _inside_column(value: Value, step: str) -> Value:
    [(table, column)] = origins = value.origins
    if step == ELEMENT:
        kind = types.element(value.type)
    else:
        kind, origins = types.member(value.type, step), frozenset([(table, column + _SEPARATOR + step)])
    digest = value.digest and digest_of(value.digest, "field", step)
    part = Value(origins, own=value.own, flags=value.flags | COMPUTED, digest=digest, type=kind, marks=value.marks)
    return replace(part, shape=Shape(part, is_in_column=True, is_nested=kind is None or is_nested_type(kind)))


def _part_of_options(shape: Shape, step: str, by_position: bool) -> Value | None:
    options = shape.options
    if shape.rebuild is None or (step != ELEMENT and not _are_aligned(options, by_position)):
        return None
    parts = [part_of(option, step, by_position) for option in options]
    if not any(parts):
        return None
    found = [part or combine([option], digest=option.digest) for part, option in zip(parts, options, strict=True)]
    return made_of(shape.rebuild(found), found, shape.rebuild)


def _are_aligned(options: Sequence[Value], by_position: bool) -> bool:
    """Tell whether a name means the same field in all these values, which the engine gives one type."""
    typed = [option for option in options if option.origins or option.shape or option.type]
    names = {names_of(option) for option in typed}
    if len(names - {None}) > 1:
        return False
    if None not in names or not by_position or len(typed) < 2 or any(map(_is_json, typed)):
        return True
    return len({option.origins for option in typed}) == 1 and not any(map(is_built, typed))


def struct_of(whole: Value, members: Mapping[str, Value], mark: str) -> Value:
    """Return `whole` as a struct or object with these members. `mark` goes into each one's digest."""
    folded = {name.lower(): name for name in members}
    if len(folded) < len(members) or any(path_named(name) != (name,) for name in folded):
        return whole

    def pick(step: str, _by_position: bool) -> Value | None:
        name = folded.get(step.lower())
        return None if name is None else with_mark(members[name], mark, name)

    return _shaped(whole, pick, names=tuple(folded), is_built=True)


def with_mark(value: Value, *marks: str) -> Value:
    """Return the value and each of its parts under another digest."""
    if not value.digest:
        return value
    return changed(value, lambda each: replace(each, digest=digest_of(each.digest, *marks)))


def list_of(whole: Value, items: list[Value], rebuild: Rebuild) -> Value:
    """Return `whole` as a list. `rebuild` gives the lineage of any one item, or of a part of it, from those of all."""
    item = made_of(rebuild(items), items, rebuild)
    return _shaped(whole, lambda step, _: item if step == ELEMENT else None, is_built=is_built(item), is_list=True)


def _shaped(
    whole: Value,
    pick: Pick,
    names: tuple[str, ...] | None = None,
    *,
    is_built: bool = False,
    is_list: bool = False,
) -> Value:
    return replace(whole, shape=Shape(whole, pick, names=names, is_built=is_built, is_list=is_list, is_nested=True))


def without_parts(value: Value) -> Value:
    """Return the value as one whose fields cannot be told apart."""
    return replace(value, shape=Shape(value))


def split_path(origin: BaseColumn) -> tuple[BaseColumn, Path]:
    """Return the base column of an origin, and the path in it."""
    column, *path = origin[1].split(_SEPARATOR)
    return (origin[0], column), tuple(path)


def has_path(origins: frozenset[BaseColumn] | set[BaseColumn]) -> bool:
    for _, column in origins:  # noqa: SIM110
        if _SEPARATOR in column:
            return True
    return False


@lru_cache(maxsize=1024)
def base_columns(origins: frozenset[BaseColumn]) -> frozenset[BaseColumn]:
    """Return the origins without their paths."""
    return frozenset(split_path(origin)[0] for origin in origins) if has_path(origins) else origins
