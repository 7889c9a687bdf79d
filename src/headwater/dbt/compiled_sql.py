"""dbt's compiled SQL, brought back as near as it can be to what its author wrote."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Mapping
from itertools import accumulate

from headwater.dbt.manifest import ManifestResource
from headwater.project.text_files import with_line_feeds
from headwater.sql.tokens.lexer import code_tokens

CTE_PREFIX = "__dbt__cte__"
_WRAPPED = re.compile(
    r"--EPHEMERAL-SELECT-WRAPPER-START\s*select \* from \(\n(.*)\n--EPHEMERAL-SELECT-WRAPPER-END\s*\)\s*\Z", re.DOTALL
)


def compiled_sql(node: ManifestResource, dialect: str = "ansi") -> str:
    """Return a node's compiled SQL without the ephemeral models that dbt pasted in, which remain as bare names."""
    sql = with_line_feeds(node.compiled_code or node.compiled_sql or "")
    pasted = with_line_feeds(", ".join(cte.sql for cte in node.extra_ctes if cte.sql))
    if not pasted:
        return _without_pasted_ctes(sql, dialect) if CTE_PREFIX in sql else sql
    before, found, after = sql.partition(pasted)
    if found and after.startswith(", "):
        return before + after[2:]
    if found and before.endswith("with"):
        return before.removesuffix("with") + after.removeprefix(" ")
    return sql


def _without_pasted_ctes(sql: str, dialect: str) -> str:
    """Take out what dbt 2 pastes in without listing it: the CTEs, and a query that it may put around the model's."""
    if wrapped := _WRAPPED.search(sql):
        return wrapped[1]
    tokens = code_tokens(sql, dialect)
    words = [token.word for token in tokens]
    if words[:1] != ["with"]:
        return sql
    first = place = 1 + (words[1:2] == ["recursive"])
    while words[place + 1 : place + 3] == ["as", "("] and tokens[place].unquoted.startswith(CTE_PREFIX):
        depths = accumulate((word == "(") - (word == ")") for word in words[place + 2 :])
        if (length := next((at for at, depth in enumerate(depths) if not depth), None)) is None:
            return sql
        place += length + 3
        if words[place : place + 1] != [","]:
            return sql[: tokens[0].start] + sql[tokens[place - 1].end :]
        place += 1
    return sql if place == first else sql[: tokens[first].start] + sql[tokens[place - 1].end :].lstrip(" ")


def spelling(node: ManifestResource) -> str | None:
    """Return the name by which compiled SQL refers to a node."""
    return CTE_PREFIX + node.table if node.is_ephemeral else node.relation_name


def respelled(sql: str, names: Mapping[str, str]) -> str:
    """Replace each of these whole names in the SQL."""
    present = sorted((name for name in names if name in sql), key=len, reverse=True)
    if not present:
        return sql
    return re.sub(rf"(?<![\w.])(?:{'|'.join(map(re.escape, present))})(?!\w)", lambda found: names[found[0]], sql)


def line_origins(template: str, sql: str) -> tuple[int, ...]:
    """Return, for each line of `sql`, the line of `template` that it most likely came from."""
    written = [line.strip() for line in template.split("\n")]
    rendered = sql.split("\n")
    if len(written) == len(rendered) and "{%" not in template:
        return ()
    locations: dict[str, list[int]] = {}
    for number, line in enumerate(written, 1):
        locations.setdefault(line, []).append(number)
    tagged = [number for number, line in enumerate(written, 1) if "{{" in line and "config(" not in line]
    origins, last = [], 0
    for line in map(str.strip, rendered):
        same = locations.get(line, [])
        index, tag = bisect_left(same, last + 1), bisect_left(tagged, last + 1)
        next_tag = tagged[tag] if tag < len(tagged) else None
        # A short line, such as a bracket, may as well be a macro's: it cannot vouch for a jump past a tag.
        if line and index < len(same) and (next_tag is None or same[index] < next_tag or len(line) > 12):
            last = same[index]
            origins.append(last)
        elif line and not same and next_tag and not any(map(_is_sql, written[last : next_tag - 1])):
            origins.append(next_tag)
            last = next_tag if _ends_alike(written[next_tag - 1], line) else last
        else:
            origins.append(same[0] if line and same else max(last, 1))
    return tuple(origins)


def _is_sql(line: str) -> bool:
    return line.lower().startswith(("select", "from", "with", "where"))


def _ends_alike(written: str, rendered: str) -> bool:
    return "}}" in written and rendered.endswith(written.rpartition("}}")[2])
