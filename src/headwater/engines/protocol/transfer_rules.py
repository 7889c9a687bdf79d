"""What an engine declares about its types, so that rows can be moved between any two engines."""

from __future__ import annotations

from collections.abc import Mapping

from msgspec import Struct


class TransferRules(Struct, frozen=True, kw_only=True):
    """How an engine's types travel. A kind of type is sqlglot's name for it, such as `STRUCT` or `JSONB`.

    Every engine is taken to have text, booleans, numbers, dates, timestamps, bytes and lists of those.
    """

    name: str
    """What messages call the engine."""
    holds: frozenset[str] = frozenset({"TIME"})
    """Which of `TIME`, `STRUCT` and `MAP` it can store."""
    from_text: Mapping[str, str] = {}
    """Its own type for each kind that travels as text. A kind that is left out stays text; an interval is refused."""
    to_json: str | None = None
    """A format for the expression that gives a document as JSON text, if a cast does not."""
    has_infinite_times: bool = False
    """Whether its dates can be infinite, or lie outside the years 1 to 9999."""
    has_nested_lists: bool = False
    casts_lists: bool = False
    """Whether `CAST(list AS type[])` casts each item."""
    reads_own_text: bool = False
    """Whether a value of any type survives a cast to text and back."""
    has_unbounded_decimals: bool = False
    """Whether a decimal may have any number of digits. `Session.read` then fits the type to the values."""
    reads_plus_in_intervals: bool = True
    """Whether it understands `-1 days +02:00:00`."""
    unreadable: str | None = None
    """A pattern for the types whose values cannot leave it, even as text."""
