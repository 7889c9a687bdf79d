"""Picks the settings of a connection that can change a query's result. One that is not known here is taken to."""

from __future__ import annotations

import re
from collections.abc import Mapping
from urllib.parse import unquote

_SECRETS = r"secret|passw|pwd|passphrase|token|credential|key|salt"
_CREDENTIALS = rf"{_SECRETS}|auth|login|user|uid|account|ssl|tls|cert|kerb|krb|gss"
_PLACES = (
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
_CHANGES_NO_RESULT = re.compile("|".join((_CREDENTIALS, _PLACES, _RESOURCES)))
# These hold one of the words above by chance.
_CHANGES_RESULTS = re.compile(r"spark\.sql\.(?:legacy|ansi|mapkey|decimal|session\.time)|keywords")
_SET_IN_POSTGRES = re.compile(
    r"timezone|datestyle|intervalstyle|bytea_output|extra_float_digits|client_encoding|default_transaction_\w+", re.I
)
_POSTGRES_OPTION = re.compile(r"(?:-c\s*|--)([\w.-]+)=((?:\\.|\S)*)")


def affecting_results(settings: Mapping[str, object]) -> dict[str, str]:
    """Return these settings without credentials, addresses and limits on resources, by their names in lower case."""
    named = {name.lower(): value for name, value in settings.items()}
    return {
        name: str(value).lower() if isinstance(value, bool) else str(value)
        for name, value in named.items()
        if _CHANGES_RESULTS.search(name) or not _CHANGES_NO_RESULT.search(name)
    }


def postgres_options(options: str) -> dict[str, str]:
    """Return the settings that can change a result, from an `options` such as `-c search_path=shop`."""
    return postgres_settings({name.replace("-", "_"): value for name, value in _POSTGRES_OPTION.findall(options)})


def postgres_settings(settings: Mapping[str, str]) -> dict[str, str]:
    """Return those that can change a result, and that Headwater does not set itself in each session."""
    given = {name.lower(): value for name, value in settings.items() if not _SET_IN_POSTGRES.fullmatch(name)}
    # A dotted name is the user's own, there to be read by `current_setting`.
    own = {name: value for name, value in given.items() if "." in name and not re.search(_SECRETS, name)}
    return affecting_results(given) | own


def url_parameters(url: str) -> dict[str, str]:
    """Return the `name=value` pairs that follow a `?`, `&` or `;`."""
    return {name: unquote(value) for name, value in re.findall(r"[?&;]([\w.-]+)=([^&;]*)", url)}
