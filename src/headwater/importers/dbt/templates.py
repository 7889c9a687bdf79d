"""Writes a template more plainly, where that is the very same thing. All else in it stays as it is."""

from __future__ import annotations

import re
from collections.abc import Iterator

from headwater.project.dbt.reading.calls import call_in, is_config_call
from headwater.project.dbt.reading.nodes import DbtNode
from headwater.project.dbt.reading.project import Reading
from headwater.sql.template_tags import Tag, scan_tags
from headwater.sql.text import spliced
from headwater.sql.tokens.lexer import blank_strings_and_comments

_PLAIN_NAME = re.compile(r"[a-z_][a-z0-9_]*\.[a-z_][a-z0-9_]*")
_SAME_IN_OURS = re.compile(r"""\s*(?:this|if\s+is_incremental\(\)|else|endif|(?:env_)?var\(\s*['"]\w+['"]\s*\))\s*""")
_VALUE_BLOCKS = ("set", "macro", "call", "filter")


def needs_dbt(template: str) -> bool:
    """Tell whether a template uses more than what our own Jinja has too, with the same meaning."""
    tags = (tag for tag in scan_tags(template) if not (tag.is_comment or tag.is_raw))
    return not all(_SAME_IN_OURS.fullmatch(tag.code) for tag in tags)


def has_this_as_text(template: str, dialect: str) -> bool:
    """Tell whether `{{ this }}` stands in a string or a comment."""
    tags = list(scan_tags(template))
    own = [tag for tag in tags if tag.code.strip() == "this"]
    code = _blanked(template, tags, dialect) if own else ""
    return any(code[tag.start] != "x" for tag in own)


def plain_template(node: DbtNode, reading: Reading, *, keeps_config: bool = False) -> str:
    """Return a node's template without its calls of `config`, and with a table's name for each plain `ref`."""
    text, pieces, done = node.template, [], 0
    if node.is_python:
        return text
    tags = list(scan_tags(text))
    code = _blanked(text, tags, reading.scope.dialect)
    for tag in _written_out(tags):
        if is_config_call(tag) and not keeps_config:
            instead = ""
        elif code[tag.start] == "x" and (name := _table_name(tag, node, reading)):
            instead = name
        else:
            continue
        before = text[done : tag.start]
        pieces += [before.rstrip() if tag.opening.endswith("-") else before, instead]
        done = tag.end + (len(rest := text[tag.end :]) - len(rest.lstrip())) * tag.closing.startswith("-")
    return "".join([*pieces, text[done:]]).strip()


def _blanked(text: str, tags: list[Tag], dialect: str) -> str:
    """Return the text with an `x` for each character of a tag that stands in code, not in a string or a comment."""
    masked = spliced(text, (((tag.start, tag.end), "x" * (tag.end - tag.start)) for tag in tags))
    return blank_strings_and_comments(masked, dialect)


def _written_out(tags: list[Tag]) -> Iterator[Tag]:
    """Yield the expressions whose value goes into the query, and not into a variable or a macro's argument."""
    depth = 0
    for tag in tags:
        if tag.opens_block and tag.keyword in _VALUE_BLOCKS:
            depth += 1
        elif tag.keyword.startswith("end") and tag.keyword[3:] in _VALUE_BLOCKS:
            depth -= 1
        elif depth <= 0 and tag.is_code and tag.opening.startswith("{{"):
            yield tag


def _table_name(tag: Tag, node: DbtNode, reading: Reading) -> str | None:
    call, scope = call_in(tag.code), reading.scope
    if call is None or scope.macro(call.partition(":")[0], node.package):
        return None
    table = reading.find(call, node.package)
    if table is None or not table.is_enabled or table.name == node.table.name:
        return None
    # A microbatch model reads such a table through a filter.
    if table.event_time and node.config.get("incremental_strategy") == "microbatch":
        return None
    is_elsewhere = str(table.database).lower() != str(scope.target["database"]).lower()
    return table.name if _PLAIN_NAME.fullmatch(table.name) and not is_elsewhere and not table.quoting else None
