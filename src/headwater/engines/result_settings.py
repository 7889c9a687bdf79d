"""Picks the settings of a connection that can change a query's result, by the words in their names.

A setting is taken to change results unless its name speaks of credentials, addresses or resources. Each engine decides
which of its options to pass through here, and keeps the answer in `Engine.result_settings`.
"""

from __future__ import annotations

import re
from collections.abc import Mapping

SECRET_WORDS = r"secret|passw|pwd|passphrase|token|credential|key|salt"
_CREDENTIALS = rf"{SECRET_WORDS}|auth|login|user|uid|account|ssl|tls|cert|kerb|krb|gss"
_ADDRESSES = (
    r"host|port$|proxy|http|endpoint|region|url|^s3_|^azure_|server|director(?:y|ies)|dir$|app(?:lication)?_?name"
    r"|allow|extension|external_access|lock_configuration|disabled_filesystems|jars"
)
_RESOURCES = (
    r"thread|worker|parallel|cores|memory|_mem\b|mem$|buffer|cache|temp_|spill|checkpoint|^wal_|fsync|synchronous|vacuum"
    r"|timeout|execution_time|retr(?:y|ies)|keepalive|connect|pool|prefetch|fetch_?size|batch|block_size|row_group"
    r"|threshold|_cost$|^jit|optimizer|^enable_(?:\w+scan|\w+join|nestloop|hashagg|sort|material)$|compress"
    r"|(?:^|[._])log|trace|profil|progress|debug|messages|metrics|allocator|storage_compat|max_expression_depth"
    r"|pivot_limit|insertion_order|shuffle|adaptive|broadcast|maxpartition|codegen|db_close|auto_server|prepare"
)
_CHANGES_NO_RESULT = re.compile("|".join((_CREDENTIALS, _ADDRESSES, _RESOURCES)))
_HOLDS_A_WORD_BY_CHANCE = "keywords"


def affecting_results(settings: Mapping[str, object], always: str | None = None) -> dict[str, str]:
    """Return these settings without credentials, addresses and limits on resources, by their names in lower case.

    A name that matches the pattern `always` is kept, whatever words it holds.
    """
    named = {name.lower(): value for name, value in settings.items()}
    return {
        name: str(value).lower() if isinstance(value, bool) else str(value)
        for name, value in named.items()
        if _HOLDS_A_WORD_BY_CHANCE in name
        or (always and re.search(always, name))
        or not _CHANGES_NO_RESULT.search(name)
    }
