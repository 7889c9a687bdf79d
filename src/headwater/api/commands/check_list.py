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
    """List every built-in check, with its arguments and other names."""
    return [
        BuiltInCheck(
            name=check.name,
            arguments=", ".join(
                f"[{word[:-1]}]" if word.endswith("?") else word.replace("|", "/") for word in check.arguments.split()
            ),
            asserts=check.asserts,
            on_null=check.on_null,
            on_empty=check.on_empty,
            takes_mostly=check.counts_rows,
            other_names=tuple(alias.name for alias in check.other_names),
        )
        for check in DEFINITIONS.values()
    ]
