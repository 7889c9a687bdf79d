"""Users' text as Markdown that shows it as it is."""

from __future__ import annotations

import re


def code(text: str) -> str:
    text = " ".join(text.split("\n")).replace("|", "\\|")
    fence = "`" * max([1, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"
