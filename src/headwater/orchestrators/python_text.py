"""Plain values as Python source, so that a user's text stays text."""

from __future__ import annotations

_WIDTH = 120
_STEP = 4


def literal(value: object, indent: int = 0, taken: int = 0) -> str:
    """Format a value as Python: on one line if that fits after `indent` and `taken` columns, else an item a line."""
    flat = _flat(value)
    if indent + taken + len(flat) < _WIDTH or not value:
        return flat
    inner = indent + _STEP
    if isinstance(value, dict):
        brackets = "{}"
        items = [f"{_flat(key)}: {literal(item, inner, len(_flat(key)) + 2)}" for key, item in value.items()]
    elif isinstance(value, list | tuple):
        brackets, items = "[]", [literal(item, inner) for item in value]
    else:
        return flat
    return "\n".join([brackets[0], *(f"{' ' * inner}{item}," for item in items), " " * indent + brackets[1]])


def _flat(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flat(key)}: {_flat(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_flat, value))}]"
    if isinstance(value, str) and '"' not in value:
        return f'"{repr(value)[1:-1]}"'
    return repr(value)


def without_blanks(**values: object) -> dict[str, object]:
    """Return the arguments as a dict, without those that are empty or false."""
    return {key: value for key, value in values.items() if value}
