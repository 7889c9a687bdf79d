"""Reads the host, port and parameters of a connection's URL."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

_HOST = r"//(?:[^?]*@)?(?P<host>\[[^\]]*\]|[\w.-]*)(?::(?P<port>\d+))?(?=[/?;,]|$)"


def server_namespace(
    scheme: str, url: str, options: Mapping[str, Any], default_port: int | None = None, *, has_properties: bool = True
) -> str:
    """Return `scheme://host:port`, from the options or else from the URL. It never holds a user or a password.

    With `has_properties`, `;name=value` may follow the address, and an @ in such a value does not end a user's name.
    """
    address = re.search(_HOST, re.split(r";[\w.-]+=", url)[0] if has_properties else url)
    in_url = {key: str(value) for key, value in (address.groupdict() if address else {}).items() if value}
    in_url |= dict(re.findall(r"(?:^|[\s?&])(host|port)=([\w.-]+)", url))
    host, port = (options.get(key) or in_url.get(key) for key in ("host", "port"))
    port = port or default_port
    return f"{scheme}://{host or 'localhost'}{f':{port}' if port else ''}"


def url_parameters(url: str) -> dict[str, str]:
    """Return the `name=value` pairs that follow a `?`, `&` or `;`."""
    return {name: unquote(value) for name, value in re.findall(r"[?&;]([\w.-]+)=([^&;]*)", url)}
