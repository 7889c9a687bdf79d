"""Tells from a name whether its value is a secret."""

import re

_SECRET_NAME = re.compile(
    r"secret|passw|passphrase|token|credential|(api|access|private)key|_(pwd|keys?)($|_)|keyfile_json"
    r"|(^|_)(salt|pepper|hmac|bearer|pass|auth)($|_)"
)


def looks_secret(name: str) -> bool:
    """Tell whether a variable or a key of this name is likely to hold a password, a token or a key."""
    lower = name.lower()
    return name == "KEY" or (lower not in ("primary_key", "unique_key") and bool(_SECRET_NAME.search(lower)))
