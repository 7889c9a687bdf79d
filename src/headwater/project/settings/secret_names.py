"""Tells from a name whether its value is a secret."""

import re

_SECRET_NAME = re.compile(
    r"secret|passw|passphrase|token|credential|(api|access|private)key|_(pwd|keys?)($|_)|keyfile_json"
    r"|(^|_)(salt|pepper|hmac|bearer|pass|auth)($|_)"
)
_SECRET_VARIABLE = re.compile(r"(?i)(secret|password|passphrase|token|salt|(api|access|private|secret)_?key)$")


def looks_secret(name: str) -> bool:
    """Tell whether a variable or a key of this name is likely to hold a password, a token or a key."""
    lower = name.lower()
    return name == "KEY" or (lower not in ("primary_key", "unique_key") and bool(_SECRET_NAME.search(lower)))


def is_secret_variable(name: str) -> bool:
    """Tell whether a project's variable is surely a secret. `key` alone is no sign, as `partition_key` shows."""
    return bool(_SECRET_VARIABLE.search(name))
