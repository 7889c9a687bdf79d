"""The built-in checks, as `check --list` and the docs show them."""

from __future__ import annotations

from msgspec import Struct

from headwater.checks.builtin.catalog import DEFINITIONS


class BuiltInCheck(Struct, frozen=True, kw_only=True):
    name: str
    arguments: str
    """`[a]` may be left out, and of `a/b` one or more are needed."""
    asserts: str
    on_null: str
    on_empty: str
    takes_mostly: bool
    other_names: tuple[str, ...]


def built_in_checks() -> list[BuiltInCheck]:
    return [
        BuiltInCheck(
            name=each.name,
            arguments=", ".join(
                f"[{word[:-1]}]" if word.endswith("?") else word.replace("|", "/") for word in each.arguments.split()
            ),
            asserts=each.asserts,
            on_null=each.on_null,
            on_empty=each.on_empty,
            takes_mostly=each.counts_rows,
            other_names=tuple(alias.name for alias in each.other_names),
        )
        for each in DEFINITIONS.values()
    ]
