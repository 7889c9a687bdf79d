"""Postgres's settings: the name that a session goes by, and those that can change a query's result."""

from __future__ import annotations

import os
import re
import socket
from collections.abc import Mapping

from headwater.engines.result_settings import SECRET_WORDS, affecting_results

_SET_IN_POSTGRES = re.compile(
    r"timezone|datestyle|intervalstyle|bytea_output|extra_float_digits|client_encoding|default_transaction_\w+", re.I
)
_POSTGRES_OPTION = re.compile(r"(?:-c\s*|--)([\w.-]+)=((?:\\.|\S)*)")


APPLICATION = "headwater, PID"
"""Starts the `application_name` of Headwater's own sessions."""


def application_name() -> str:
    """Return the name by which other sessions see this process, as when it holds a lock."""
    return f"{APPLICATION} {os.getpid()} on {socket.gethostname()}"


def postgres_options(options: str) -> dict[str, str]:
    """Return the settings that can change a result, from an `options` such as `-c search_path=shop`."""
    return postgres_settings({name.replace("-", "_"): value for name, value in _POSTGRES_OPTION.findall(options)})


def postgres_settings(settings: Mapping[str, str]) -> dict[str, str]:
    """Return the settings that can change a result, and that Headwater does not set itself in each session."""
    given = {name.lower(): value for name, value in settings.items() if not _SET_IN_POSTGRES.fullmatch(name)}
    # A dotted name is the user's own, there to be read by `current_setting`.
    own = {name: value for name, value in given.items() if "." in name and not re.search(SECRET_WORDS, name)}
    return affecting_results(given) | own
