"""The routes that only the app uses. They may change with any release."""

from __future__ import annotations

import logging
import queue
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct
from starlette.responses import StreamingResponse

from headwater.api.project import Project
from headwater.errors import HeadwaterError
from headwater.server.answers import failure_of
from headwater.server.routes import Call, Endpoint
from headwater.server.views import activity, cards, editor, pages, plans, playground, previews
from headwater.workspace import model_files
from headwater.workspace.index import ProjectIndex
from headwater.workspace.redact import hidden, secrets_of


class CardsRequest(Struct, frozen=True):
    tables: Annotated[list[str], Meta(max_length=500)]


class UnsavedText(Struct, frozen=True):
    path: str
    text: str


class PastedSql(Struct, frozen=True):
    sql: str
    dialect: str
    schema: str


class Approval(Struct, frozen=True):
    choices: plans.PlanChoices
    digest: str


def session(call: Call) -> object:
    """Tell the app what this server and this caller may do."""
    return {
        "project": call.project is not None,
        "token": call.has_token,
        "read_only": call.policy.read_only,
        "dialects": playground.DIALECTS,
    }


def revision(call: Call) -> object:
    """Count the compiles. An open page polls this, and that is what has a changed project compiled again."""
    live = call.live
    # A broken headwater.yml is a revision too, and the page learns the reason when it loads that.
    with suppress(HeadwaterError):
        live.current()
    return live.revision


def overview(call: Call) -> object:
    index, compiles = call.live.latest(), call.live.revision
    answer = _redacted_for_caller(call, index, pages.overview(index))
    return {**answer, "environment": index.config.environment, "revision": compiles}


def entries(call: Call) -> object:
    index = call.live.latest()
    return _redacted_for_caller(call, index, pages.entries(index))


def some_cards(call: Call) -> object:
    """Return the cards of the tables asked for, leaving out any that no longer exists."""
    index = call.live.latest()
    known = [table for table in set(call.body.tables) if table in index.graph.nodes or table in index.exposures]
    return _redacted_for_caller(call, index, [cards.card(index, table) for table in known])


def tagged(call: Call) -> object:
    index = call.live.latest()
    return _redacted_for_caller(call, index, pages.tagged(index, call.parameter("tag")))


def page(call: Call) -> object:
    index = call.live.latest()
    with call.live.open_if_any() as workspace:
        return _redacted_for_caller(
            call, index, pages.page(index, workspace, call.parameter("table"), call.live.options.current_time())
        )


def table_activity(call: Call) -> object:
    index = call.live.latest()
    with call.live.open() as workspace:
        return _without_secrets(
            index, activity.activity(index, workspace, call.parameter("table"), call.live.options.current_time())
        )


def table_rows(call: Call) -> object:
    index = call.live.latest()
    with call.live.open() as workspace:
        return _without_secrets(index, previews.preview_table(index, workspace, call.parameter("table")))


def open_file(call: Call) -> object:
    return model_files.open_file(call.live.root, call.parameter("path"))


def save_file(call: Call) -> object:
    saved = model_files.save_file(call.live.root, call.body)
    call.live.invalidate()
    return saved


def draft(call: Call) -> object:
    """Compile the editor's text, and return its card and problems."""
    index = call.live.latest()
    with call.live.open() as workspace:
        return _without_secrets(index, editor.draft(index, workspace, call.body.path, call.body.text))


def draft_rows(call: Call) -> object:
    """Return the first rows of the editor's text."""
    index = call.live.latest()
    with call.live.open() as workspace:
        return _without_secrets(
            index,
            previews.preview_text(index, workspace, call.body.path, call.body.text, call.live.options.current_time()),
        )


def environments(call: Call) -> object:
    return Project.from_options(call.live.options).environments()


def plan(call: Call) -> object:
    return _without_secrets(call.live.latest(), plans.review(call.live, call.body))


def apply(call: Call) -> object:
    """Apply a reviewed plan, and stream a line of JSON for each event. Closing the page does not stop it."""
    live, index, lines = call.live, call.live.latest(), queue.SimpleQueue[bytes]()

    def send(event: Struct) -> None:
        lines.put(msgspec.json.encode({"event": type(event).__name__, **_without_secrets(index, event)}) + b"\n")

    def work() -> None:
        try:
            send(plans.apply(live, call.body.choices, call.body.digest, send))
        except Exception as failure:
            if not isinstance(failure, HeadwaterError):
                logging.getLogger(__name__).exception("a plan could not be applied")
            send(failure_of(failure))
        finally:
            lines.put(b"")

    threading.Thread(target=work, name="apply").start()
    stream: Iterator[bytes] = iter(lines.get, b"")
    return StreamingResponse(stream, media_type="application/x-ndjson")


def trace_pasted(call: Call) -> object:
    return playground.trace_pasted(call.body.sql, call.body.dialect, call.body.schema)


def _redacted_for_caller(call: Call, index: ProjectIndex, answer: object) -> Any:
    """Take the secrets out of an answer; for a caller without the token, all environment variables too."""
    return hidden(answer, secrets_of(index.config) if call.has_token else index.hide_from_guests)


def _without_secrets(index: ProjectIndex, answer: object) -> Any:
    return hidden(answer, secrets_of(index.config))


ENDPOINTS = (
    Endpoint("GET", "/api/app/session", session),
    Endpoint("GET", "/api/app/revision", revision),
    Endpoint("GET", "/api/app/overview", overview),
    Endpoint("GET", "/api/app/index", entries),
    Endpoint("POST", "/api/app/cards", some_cards, takes=CardsRequest),
    Endpoint("GET", "/api/app/tagged", tagged),
    Endpoint("GET", "/api/app/page", page),
    Endpoint("POST", "/api/app/trace", trace_pasted, takes=PastedSql),
    Endpoint("GET", "/api/app/activity", table_activity, "token"),
    Endpoint("GET", "/api/app/rows", table_rows, "token"),
    Endpoint("GET", "/api/app/environments", environments, "token"),
    Endpoint("POST", "/api/app/plan", plan, "token", plans.PlanChoices),
    Endpoint("GET", "/api/app/file", open_file, "writing"),
    Endpoint("PUT", "/api/app/file", save_file, "writing", model_files.ModelFile),
    # A template can read any environment variable, so even compiling someone's text is not for a guest.
    Endpoint("POST", "/api/app/draft", draft, "writing", UnsavedText),
    Endpoint("POST", "/api/app/draft/rows", draft_rows, "writing", UnsavedText),
    Endpoint("POST", "/api/app/apply", apply, "writing", Approval),
)
