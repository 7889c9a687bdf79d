"""Finds the pieces of a secret that are secret by themselves, as each half of `id:key` is.

Python code can split or slice a value in ways that cannot be followed, so the pieces are told by their look.
"""

from __future__ import annotations

import re
from base64 import b64encode, urlsafe_b64encode
from collections.abc import Collection
from functools import lru_cache

_SHORTEST = 8
_LONGEST_WORD = 15
_ADDRESS = re.compile(r"\b[a-z][\w+.-]*://(?:[^/\s]*@)?[\w.:-]*|^(?:~|\.{0,2})/[\w.-]+/[\w./ -]*$", re.IGNORECASE)
"""A URL up to its path, and a file's path. The password of a URL is a secret of its own."""
_SEPARATORS = (r":", r"[\s:;,|@&=./?\"'\\]", r"[^A-Za-z0-9]")
_WORDS = re.compile(r"(?:[A-Z]?[a-z]{3,}+)++|[a-z]+|[A-Z]+[a-z]?")
_SLICE = re.compile(rf"[A-Za-z0-9]{{{_SHORTEST},}}")


@lru_cache(maxsize=256)
def secret_pieces(secret: str) -> frozenset[str]:
    """Return the parts between a secret's separators, but for short ones, ordinary words and addresses."""
    parts = (part for rest in _ADDRESS.split(secret) for separator in _SEPARATORS for part in re.split(separator, rest))
    return frozenset(part for part in parts if _is_unusual(part))


@lru_cache(maxsize=256)
def encoded_forms(secret: str) -> frozenset[str]:
    """Return a secret in hexadecimal and in base64, also as part of a longer text such as `user:password`."""
    data = secret.encode(errors="replace")
    forms = {data.hex(), data.hex().upper()}
    for encode in (b64encode, urlsafe_b64encode):
        forms.add(encode(data).decode())
        for before in range(3):
            # A character at either end may hold bits of its neighbours.
            forms.add(encode(bytes(before) + data).decode()[(before * 8 + 5) // 6 : (before + len(data)) * 8 // 6])
    return frozenset(form for form in forms if len(form) >= _SHORTEST)


def slices_in(text: str, pieces: Collection[str]) -> set[str]:
    """Return the words of a text that were cut out of one of the pieces, as by `key[:10]`."""
    if not pieces:
        return set()
    joined = " ".join(pieces)
    return {word for word in set(_SLICE.findall(text)) if word in joined and _is_unusual(word)}


def _is_unusual(text: str) -> bool:
    return len(text) >= _SHORTEST and not all(map(_is_ordinary, re.split(r"[^A-Za-z0-9]", text)))


def _is_ordinary(word: str) -> bool:
    """Tell whether it is like `live`, `AccountName`, `oauth2` or the `1` of `us-east-1`."""
    letters = re.sub(r"\d{1,2}$", "", word)
    return not letters or (len(letters) <= _LONGEST_WORD and bool(_WORDS.fullmatch(letters)))


def without_any_form(text: str, secret: str) -> str:
    """Hide a secret in a text, and its pieces and slices, in any letter case."""
    pieces = secret_pieces(secret)
    slices = slices_in(text.lower(), [piece.lower() for piece in pieces])
    forms = sorted({secret, *pieces, *slices, *encoded_forms(secret)}, key=len, reverse=True)
    return re.sub("|".join(map(re.escape, forms)), "***", text, flags=re.IGNORECASE)
