"""What share of the data an environment is built from."""

from __future__ import annotations

import re
from collections.abc import Sequence

from msgspec import Struct

from headwater.errors import Position, error

SAMPLE_SCHEMA = "headwater_sample"
"""Holds the models that cut sources down."""
EMPTY = "empty"

_SHARE = re.compile(r"(?P<column>.+?)\s*=\s*(?P<percent>-?(?:\d+\.?\d*|\.\d+))\s*%")


class Share(Struct, frozen=True):
    column: str
    """With its table's name before it."""
    percent: float


class Sample(Struct, frozen=True):
    """No shares stand for no rows at all."""

    shares: tuple[Share, ...] = ()

    def __str__(self) -> str:
        return ", ".join(f"{share.column}={share.percent:g}%" for share in self.shares) or EMPTY


def read_sample(written: Sequence[str], position: Position | None = None) -> Sample | None:
    """Return the sample that some `table.column=N%`, or `empty`, ask for. None if they say nothing, or `whole`."""
    words = [each.strip().lower() for each in written]
    if words in ([], ["whole"], [EMPTY]):
        return Sample() if words == [EMPTY] else None
    shares = []
    for each in written:
        if not (found := _SHARE.fullmatch(each.strip())):
            raise error(f"`{each}` is no sample", position, "name a key and its share, as in raw.users.id=1%")
        if not 0 < float(found["percent"]) <= 100:
            hint = "give more than 0% and at most 100%; for no rows, use --empty"
            raise error(f"the share in `{each}` is out of range", position, hint)
        shares.append(Share(found["column"], float(found["percent"])))
    return Sample(tuple(sorted(shares, key=lambda share: share.column)))
