"""How large the result of a template's operation can get, worked out before the operation runs."""

from __future__ import annotations

import re
from collections.abc import Collection, ItemsView, KeysView, Mapping, Sequence, Sized, ValuesView
from typing import Any

from jinja2.utils import Namespace

MAX_CHARACTERS = 5_000_000
"""The same as for SQL, so that nothing is rendered only to be refused."""

_CONTAINERS = (list, tuple, set, dict, KeysView, ValuesView, ItemsView)
_SIZED_BY_A_NUMBER = ("center", "ljust", "rjust", "zfill", "to_bytes", "batch", "slice")
_FORMAT_FIELD = re.compile(r"%(?:\([^)]*\))?([-+ #\d.*]*)|\{([^{}]*(?:\{[^{}]*\}[^{}]*)*)\}")


def text_size(value: Any) -> int:
    """Return about how many characters the value has as text. Counting stops once that is over the limit."""
    size, waiting = 0, [value]
    while waiting and size <= MAX_CHARACTERS:
        item = waiting.pop()
        if isinstance(item, str | bytes):
            size += len(item)
        elif isinstance(item, Namespace):
            size += 1
            waiting.append(item._Namespace__attrs)
        elif isinstance(item, _CONTAINERS):
            size += 2 * len(item)
            if size <= MAX_CHARACTERS:
                waiting += [*item, *item.values()] if isinstance(item, dict) else item
        elif isinstance(item, int):
            size += item.bit_length() // 4
    return size


def result_size(operation: str, subject: Any, arguments: Sequence[Any]) -> int:
    """Return an upper estimate for a filter or a method that can multiply its input, and 0 for any other."""
    largest_number = max((abs(argument) for argument in arguments if isinstance(argument, int)), default=0)
    texts = [argument for argument in arguments if isinstance(argument, str | bytes)]
    longest_text = max(map(len, texts), default=0)
    if operation in _SIZED_BY_A_NUMBER:
        return largest_number * (8 if operation in ("batch", "slice") else 1)
    if operation == "round":
        return largest_number * 1000  # It computes ten to that power.
    if operation == "join":
        # The filter takes the items first, and the method the separator.
        lengths = [len(argument) for argument in (subject, *arguments[:1]) if isinstance(argument, Sized)]
        return lengths[0] * lengths[1] if len(lengths) == 2 else 0
    if operation == "sum":
        return len(subject) * text_size(subject) // 100 if any(map(_is_collection, arguments)) else 0
    if operation == "tojson":
        return text_size(subject) * max(largest_number, longest_text)
    if operation not in ("replace", "indent", "expandtabs", "wordwrap", "urlize", "translate", "format", "format_map"):
        return 0
    text = subject.decode("latin-1") if isinstance(subject, bytes) else str(subject)
    if operation == "replace" and len(arguments) > 1:
        old = arguments[0].decode("latin-1") if isinstance(arguments[0], bytes) else str(arguments[0])
        return text.count(old) * text_size(arguments[1])
    if operation in ("indent", "expandtabs"):
        count = text.count("\t") if operation == "expandtabs" else len(text.splitlines()) + 1
        return count * max(largest_number, longest_text)
    if operation.startswith("format"):
        return _formatted_size(text, arguments)
    return len(text) * max(map(text_size, _values(arguments)), default=0)


def _formatted_size(text: str, arguments: Sequence[Any]) -> int:
    values = _values(arguments)
    fields = [percent or braces.partition(":")[2] for percent, braces in _FORMAT_FIELD.findall(text)]
    widths = sum(int(digits[:12]) for field in fields for digits in re.findall(r"[1-9]\d*", field))
    # A width may be given as an argument.
    given = max(
        (int(str(value)[:12]) for value in values if re.fullmatch(r"-?\d+", str(value)[:12])), key=abs, default=0
    )
    widths += abs(given) * sum("*" in field or "{" in field for field in fields)
    return widths + len(fields) * max(map(text_size, values), default=0)


def _values(arguments: Sequence[Any]) -> list[Any]:
    """Return the arguments, with the values of a mapping or a tuple in its place."""
    return [
        value
        for argument in arguments
        for value in (
            argument.values()
            if isinstance(argument, Mapping)
            else argument
            if isinstance(argument, tuple)
            else [argument]
        )
    ]


def _is_collection(value: Any) -> bool:
    return isinstance(value, Collection) and not isinstance(value, str | bytes)
