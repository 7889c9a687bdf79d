"""Short, stable digests. They are stored in the warehouse, so how they are made never changes."""

from __future__ import annotations

from hashlib import blake2b

import msgspec

_encode = msgspec.json.Encoder().encode


def digest(*parts: object) -> str:
    """16 hex digits for any values that JSON can hold."""
    return blake2b(_encode(parts), digest_size=8).hexdigest()
