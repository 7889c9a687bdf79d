"""What a model's `pre_sql` and `post_sql` read and write."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec import Struct

from headwater.project.model import THIS, Model

if TYPE_CHECKING:
    from sqlglot import exp


class Hook(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """One entry of `pre_sql` or `post_sql`."""

    before: bool
    place: int
    """In `pre_sql` followed by `post_sql`."""
    sql: str
    """Rendered with placeholders, in each way that it can be."""
    writes_this: bool = False
    reads_clock: bool = False
    writes_elsewhere: bool = False
    """Also true of one that does not parse."""


def read_hook(model: Model, place: int, sql: str, trees: list[exp.Expr] | None) -> Hook:
    """Describe one hook. `trees` is None if it does not parse."""
    from headwater.compiler.traces import at_another_time
    from headwater.sql.unsteady import mentions_clock
    from headwater.sql.writes import written_tables

    written = [written_tables(tree, sql, model.dialect) for tree in trees] if trees is not None else [None]
    targets = {name.parts[-1].lower() for names in written for name in names or ()}
    return Hook(
        before=place < len(model.settings.pre_sql),
        sql=sql,
        place=place,
        writes_this=THIS in targets or (None in written and THIS in sql),
        reads_clock=sql != at_another_time(sql) or mentions_clock(sql),
        writes_elsewhere=None in written or bool(targets - {THIS}),
    )
