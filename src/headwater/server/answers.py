"""Decodes requests, and turns answers and failures into responses."""

from __future__ import annotations

from typing import Any, TypeVar

import msgspec
from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response

from headwater.errors import HeadwaterError, Problem
from headwater.server.views.cards import Remark, remark
from headwater.workspace.model_files import ChangedMeanwhileError, OutsideModelsError

MOST_BYTES = 2_000_000

Body = TypeVar("Body")

_STATUSES: dict[type[Exception], int] = {OutsideModelsError: 403, ChangedMeanwhileError: 409}


class Failure(Struct, frozen=True, kw_only=True):
    """Why there is no answer."""

    ok: bool
    errors: tuple[Remark, ...]


class RefusalError(HeadwaterError):
    """The request is at fault."""

    def __init__(self, status: int, message: str, hint: str | None = None) -> None:
        super().__init__(Problem(message, hint=hint))
        self.status = status


def json_response(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")


def versioned(answer: Struct) -> dict[str, Any]:
    """Return the answer's fields, with the version of the JSON contract."""
    return {"version": 1, **msgspec.structs.asdict(answer)}


def failure_of(failure: Exception) -> Failure:
    """Describe an exception for the client. An unexpected one shows only its type."""
    if isinstance(failure, HeadwaterError):
        return Failure(ok=False, errors=tuple(map(remark, failure.problems)))
    # Its message was not written for showing, and could hold anything.
    problem = Problem(f"this is a fault in Headwater ({type(failure).__name__})", hint="the server's output has more")
    return Failure(ok=False, errors=(remark(problem),))


def failure_response(failure: Exception) -> Response:
    """Return the response for an exception, with the status that fits it."""
    status = _STATUSES.get(type(failure), 422 if isinstance(failure, HeadwaterError) else 500)
    response = json_response(
        versioned(failure_of(failure)), failure.status if isinstance(failure, RefusalError) else status
    )
    if response.status_code == 401:
        response.headers["www-authenticate"] = "Bearer"
    return response


async def body_of(request: Request, kind: type[Body]) -> Body:
    """Decode a request's JSON. It reads no further than the limit, whatever length the request claims."""
    too_large = RefusalError(413, f"the request is over the limit of {MOST_BYTES // 1_000_000} MB")
    claimed = request.headers.get("content-length", "")
    if claimed.isdecimal() and int(claimed) > MOST_BYTES:
        raise too_large
    data = bytearray()
    async for chunk in request.stream():
        data += chunk
        if len(data) > MOST_BYTES:
            raise too_large
    try:
        return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as failure:
        raise RefusalError(400, f"the request's JSON is not as expected: {failure}", "see /api/docs") from None
