"""Snowflake's connector: logging in, sending a statement, and what its failures mean."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from snowflake import connector
from snowflake.connector import errors
from snowflake.connector.config_manager import CONFIG_MANAGER

from headwater.engines.protocol import ConnectionLostError, EngineError, MissingError
from headwater.errors import error
from headwater.sql.text import offset_at

PAUSES = (0.5, 1.0, 2.0, 4.0, 8.0, 16.0)
"""In seconds, before each repeat of a request that got no answer."""

_LOGIN_SECONDS = 30
_ERROR_POSITION = re.compile(r"line (\d+) at position (\d+)")
_CODES = re.compile(r"^\d{6}(?: \(\w{5}\))?: (?:[0-9a-f-]{36}: )?")
_SESSION_IS_GONE = (250002, 390104, 390111, 390112, 390114)
_NO_SUCH_OBJECT = (2003, 2043)
_SETTINGS = {
    "CLIENT_TELEMETRY_ENABLED": False,
    "CLIENT_OUT_OF_BAND_TELEMETRY_ENABLED": False,
    # Otherwise a killed run's statement could still land while the next run is at work.
    "ABORT_DETACHED_QUERY": True,
    "QUOTED_IDENTIFIERS_IGNORE_CASE": False,
}


class _NoAnswerError(Exception):
    pass


class SnowflakeClient:
    """One session on the server."""

    def __init__(self, name: str, options: Mapping[str, str], timezone: str) -> None:
        self._name = name
        self._connection = _logged_in(name, options, timezone)
        self._connection.telemetry_enabled = False
        self._is_lost = False
        self.database: str = self._connection.database or ""
        self.model = ""

    @contextmanager
    def sent(self, sql: str, *, several: bool = False) -> Iterator[Any]:
        """Run a statement, and yield its cursor. The query tag travels in the same request."""
        tag = json.dumps({"application": "headwater"} | ({"model": self.model} if self.model else {}))
        with self._translated(sql), self._connection.cursor() as cursor:
            yield cursor.execute(sql, num_statements=0 if several else None, _statement_params={"QUERY_TAG": tag})

    def described(self, sql: str) -> list[Any]:
        """Return the columns of a query, without running it."""
        with self._translated(sql), self._connection.cursor() as cursor:
            return list(cursor.describe(sql))

    def interrupt(self) -> None:
        with suppress(EngineError), self.sent(f"SELECT SYSTEM$CANCEL_ALL_QUERIES({self._connection.session_id})"):
            pass

    def close(self) -> None:
        with suppress(errors.Error, _NoAnswerError):
            self._connection.close(retry=False)

    @contextmanager
    def _translated(self, sql: str) -> Iterator[None]:
        if self._is_lost:
            raise self._lost("the server does not answer")
        try:
            yield
        except (_NoAnswerError, OSError):
            raise self._lost("the server does not answer") from None
        except errors.Error as failure:
            message = _reason(failure)
            if failure.errno in _SESSION_IS_GONE or isinstance(failure, errors.OperationalError):
                raise self._lost(message) from None
            kind = MissingError if failure.errno in _NO_SUCH_OBJECT else EngineError
            raise kind(message, sql, _offset(sql, message)) from None

    def _lost(self, reason: str) -> ConnectionLostError:
        self._is_lost = True
        return ConnectionLostError(f"lost the connection `{self._name}`: {reason}", hint="run again when it is back")


def _logged_in(name: str, options: Mapping[str, str], timezone: str) -> Any:
    arguments: dict[str, Any] = dict(options)
    if passphrase := arguments.pop("private_key_passphrase", None):
        arguments["private_key_file_pwd"] = passphrase
    if key := options.get("private_key_file"):
        arguments.setdefault("authenticator", "SNOWFLAKE_JWT")
        if not Path(key).is_file():
            raise error(f"the `private_key_file` of the connection `{name}` does not exist: {key}")
    hint = "check the connection in headwater.yml"
    if "account" not in options:
        arguments["connection_name"] = CONFIG_MANAGER["default_connection_name"]
        hint = "give it an `account`, or check the default connection in Snowflake's connections.toml"
    try:
        return connector.connect(
            **arguments,
            autocommit=True,
            arrow_number_to_decimal=True,
            # Lets a sign-in through the browser serve all threads.
            client_store_temporary_credential=options.get("authenticator", "").lower() == "externalbrowser",
            login_timeout=_LOGIN_SECONDS,
            backoff_policy=_pauses,
            session_parameters={**_SETTINGS, "TIMEZONE": timezone},
            log_imported_packages_in_telemetry=False,
            # With any other value the connector asks the clouds' metadata addresses where it runs.
            platform_detection_timeout_seconds=0.0,
        )
    except (errors.OperationalError, _NoAnswerError, OSError):
        reason = "the server does not answer"
    except errors.Error as failure:
        reason = _reason(failure)
    except (TypeError, ValueError):
        reason = "its private key cannot be read with that passphrase" if key else "one of its values is not valid"
    for secret in filter(None, (options.get("password"), passphrase)):
        reason = reason.replace(secret, "***")
    raise error(f"cannot connect to `{name}`: {reason}", hint=hint)


def _pauses() -> Iterator[float]:
    """Yield the pauses between retries, then give up, which the connector never would.

    A request is repeated under its first id, so the server runs it once.
    """
    yield from PAUSES
    raise _NoAnswerError


def _reason(failure: errors.Error) -> str:
    return " ".join(_CODES.sub("", failure.raw_msg or failure.msg or "").split())


def _offset(sql: str, message: str) -> int | None:
    found = _ERROR_POSITION.search(message)
    return found and offset_at(sql, int(found[1]), int(found[2]))
