"""The documented routes as OpenAPI, and as a page that needs no script."""

from __future__ import annotations

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import msgspec

from headwater.server.answers import MOST_BYTES, Failure
from headwater.server.routes import Endpoint

_ABOUT = (
    "These routes need no token. Every answer also has `version`, which is 1, and more keys may be added. "
    f"A request may be up to {MOST_BYTES // 1_000_000} MB. Routes under /api/app are private to the web app."
)
_NAME = {
    "name": "name",
    "in": "path",
    "required": True,
    "description": "TABLE or TABLE.COLUMN, such as marts.orders.total",
    "schema": {"type": "string"},
}


def specification(endpoints: Sequence[Endpoint]) -> dict[str, Any]:
    """Describe the endpoints as an OpenAPI 3.1 document."""
    kinds = [Failure, *(kind for documented in endpoints for kind in (documented.takes, documented.gives) if kind)]
    references, schemas = msgspec.json.schema_components(kinds, ref_template="#/components/schemas/{name}")
    content = {kind: {"application/json": {"schema": schema}} for kind, schema in zip(kinds, references, strict=True)}
    paths = {}
    for endpoint in endpoints:
        assert endpoint.gives is not None
        operation: dict[str, Any] = {
            "operationId": endpoint.answer.__name__,
            "summary": endpoint.answer.__doc__,
            "parameters": [_NAME] if "{name}" in endpoint.path else [],
            "responses": {
                "200": {"description": "The answer.", "content": content[endpoint.gives]},
                "4XX": {"description": "The request or the project is at fault.", "content": content[Failure]},
            },
        }
        if endpoint.takes:
            operation["requestBody"] = {"required": True, "content": content[endpoint.takes]}
        paths[endpoint.path] = {endpoint.method.lower(): operation}
    for name in (Failure.__name__, *(documented.gives.__name__ for documented in endpoints if documented.gives)):
        schemas[name]["properties"]["version"] = {"const": 1}
    info = {"title": "Headwater", "version": version("headwater"), "description": _ABOUT}
    return {"openapi": "3.1.0", "info": info, "paths": paths, "components": {"schemas": schemas}}


def reference_page(document: dict[str, Any]) -> str:
    """Render an OpenAPI document as HTML."""
    from jinja2 import Environment, PackageLoader

    environment = Environment(loader=PackageLoader(__package__, "templates"), autoescape=True)
    return environment.get_template("api.html").render(document)
