"""What a model's `pre_sql` and `post_sql` read and write."""

from __future__ import annotations

import re

from sqlglot import exp

from headwater.compiler.parsing.adjust_lineage import at_another_time
from headwater.graph.graph import Hook
from headwater.project.model import THIS, Model
from headwater.sql.effects.file_reads import mentions_outside_data
from headwater.sql.effects.own_writes import effects
from headwater.sql.effects.volatile_functions import mentions_clock
from headwater.sql.effects.writes import written_tables
from headwater.sql.tokens.word_scan import scan

_CLOCK_NAMES = "SL_CURRENT_"
_IS_OPAQUE = re.compile(r"\b(?:select|call|execute|do|merge|from)\b", re.IGNORECASE)


def read_hook(
    model: Model, place: int, sql: str, trees: list[exp.Expr] | None, engine_dialect: str, temporary: dict[str, str]
) -> Hook:
    """Describe one hook. `trees` is None if it does not parse; `temporary` is kept by `effects` from hook to hook."""
    written = [written_tables(tree, sql, model.dialect) for tree in trees] if trees is not None else [None]
    targets = {name.parts[-1].lower() for names in written for name in names or ()}
    found = effects(sql, THIS, (model.dialect, engine_dialect or model.dialect), temporary)
    template = (*model.settings.pre_sql, *model.settings.post_sql)[place]
    before, asks_the_time = place < len(model.settings.pre_sql), _asks_the_time(model, template)
    # A branch that the compiler's date does not take may still write it.
    may_branch_to_this = asks_the_time and "{%" in template and bool(re.search(r"\bthis\b", template))
    writes_this = THIS in targets or (None in written and THIS in sql)
    shapes_rows = writes_this or may_branch_to_this or (before and bool(re.match(r"\s*set\b", sql, re.IGNORECASE)))
    reads_clock = asks_the_time or sql != at_another_time(sql) or mentions_clock(sql)
    is_unread = trees is None or any(isinstance(tree, exp.Command) for tree in trees)
    reads_unseen = (shapes_rows or before) and mentions_outside_data(scan(sql, model.dialect, into_strings=True))
    return Hook(
        before=before,
        sql=sql,
        place=place,
        writes_this=writes_this,
        writes_rows="rows" in found,
        reads_clock=reads_clock,
        writes_elsewhere="unknown" in found,
        moves_by_itself=reads_unseen
        or (shapes_rows and reads_clock)
        or (shapes_rows and is_unread and "unknown" in found and bool(_IS_OPAQUE.search(sql))),
    )


def _asks_the_time(model: Model, template: str) -> bool:
    """Tell whether a hook's template uses the run's clock, even if it prints only a part of it or branches on it."""
    if not model.template or "{" not in template:
        return False
    by_macro = any(_CLOCK_NAMES in lookup for lookup in model.lookups) and not any(
        _CLOCK_NAMES in text for text in (model.text, *model.settings.pre_sql, *model.settings.post_sql)
    )
    return by_macro or _CLOCK_NAMES in template
