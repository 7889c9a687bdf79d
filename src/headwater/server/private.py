"""The routes that only the app uses. They may change with any release."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any

from msgspec import Meta, Struct

from headwater.errors import HeadwaterError
from headwater.queries.environments import environments
from headwater.server.answers import RefusalError
from headwater.server.routes import Call, Endpoint
from headwater.server.views import (
    activity,
    cards,
    diffs,
    editor,
    fields,
    health,
    pages,
    plans,
    playground,
    previews,
    tag_paths,
)
from headwater.server.views.quotes import quotes
from headwater.workspace import model_files
from headwater.workspace.index import ProjectIndex
from headwater.workspace.redact import hidden, secrets_of
from headwater.workspace.workspace import Workspace


class CardsRequest(Struct, frozen=True):
    tables: Annotated[list[str], Meta(max_length=500)]


class PastedSql(Struct, frozen=True):
    sql: str
    dialect: str
    schema: str


def session(call: Call) -> object:
    """Tell the app what this server and this caller may do."""
    return {
        "project": call.project is not None,
        "token": call.has_token,
        "read_only": call.policy.read_only,
        "dialects": playground.DIALECTS,
    }


def pulse(call: Call) -> object:
    """Say what is new. An open page polls this, and that is what has a changed project compiled again."""
    live = call.live
    # A broken headwater.yml is a revision too, and the page learns the reason when it loads that.
    with suppress(HeadwaterError):
        live.current()
    applies = call.served.applies.listed() if call.has_token else []
    return {"revision": live.revision, "token": call.has_token, "applies": applies}


def overview(call: Call) -> object:
    index, compiles = call.live.latest(), call.live.revision
    answer = _redacted_for_caller(call, index, pages.overview(index))
    # The environment's name may come from a variable.
    return {**answer, "revision": compiles, **({"environment": index.config.environment} if call.has_token else {})}


def entries(call: Call) -> object:
    index = call.live.latest()
    return _redacted_for_caller(call, index, pages.entries(index))


def some_cards(call: Call) -> object:
    """Return the cards of the tables asked for, leaving out any that no longer exists."""
    index = call.live.latest()
    known = [table for table in set(call.body.tables) if table in index.graph.nodes or table in index.exposures]
    return _redacted_for_caller(call, index, [cards.card(index, table) for table in known])


def hop_quotes(call: Call) -> object:
    index = call.live.latest()
    return _redacted_for_caller(call, index, quotes(index, call.parameter("table")))


def field_path(call: Call) -> object:
    index = call.live.latest()
    return _redacted_for_caller(
        call, index, fields.field_path(index, call.parameter("table"), call.parameter("column"))
    )


def tagged(call: Call) -> object:
    index = call.live.latest()
    return _redacted_for_caller(call, index, tag_paths.tagged(index, call.parameter("tag")))


def selected(call: Call) -> object:
    return pages.selected(call.live.latest(), call.parameter("select"))


def page(call: Call) -> object:
    index = call.live.latest()
    with call.live.open_if_any() as workspace:
        return _redacted_for_caller(
            call, index, pages.page(index, workspace, call.parameter("table"), call.live.options.current_time())
        )


def table_activity(call: Call) -> object:
    index, table, now = call.live.latest(), call.parameter("table"), call.live.options.current_time()
    return _from_warehouse(call, lambda workspace: activity.activity(index, workspace, table, now))


def table_rows(call: Call) -> object:
    table = call.live.latest().node(call.parameter("table")).name
    return _from_warehouse(call, lambda workspace: previews.preview_table(workspace, table))


def failed_tables(call: Call) -> object:
    return _from_warehouse(call, lambda each: sorted(health.failures(each.graph, health.recent_runs(each))))


def differing_tables(call: Call) -> object:
    return _from_warehouse(call, diffs.differing)


def data_diff(call: Call) -> object:
    return _from_warehouse(call, lambda workspace: diffs.data_diff(workspace, call.parameter("table")))


def open_file(call: Call) -> object:
    return model_files.open_file(call.live.root, call.parameter("path"))


def save_file(call: Call) -> object:
    saved = model_files.save_file(call.live.root, call.body)
    call.live.invalidate()
    return saved


def draft(call: Call) -> object:
    """Compile the editor's text, and return its cards and problems."""
    return _without_secrets(call.live.latest(), call.served.drafts.draft(call.body))


def draft_completions(call: Call) -> object:
    return _without_secrets(call.live.latest(), call.served.drafts.completions(call.body))


def draft_rows(call: Call) -> object:
    """Return the first rows of the editor's text."""
    return _without_secrets(call.live.latest(), previews.preview_text(call.live, call.body))


def environment_names(call: Call) -> object:
    return _from_warehouse(call, lambda workspace: [each.name for each in environments(workspace)])


def plan(call: Call) -> object:
    return _without_secrets(call.live.latest(), plans.review(call.live, call.body))


def start_apply(call: Call) -> object:
    return call.served.applies.start(call.body)


def apply_news(call: Call) -> object:
    after = call.parameters.get("after", "0")
    if not (after.isdecimal() and len(after) < 10):
        raise RefusalError(400, "the parameter `after` is not a count")
    return call.served.applies.news(call.parameter("id"), int(after))


def trace_pasted(call: Call) -> object:
    return playground.trace_pasted(call.body.sql, call.body.dialect, call.body.schema)


def _from_warehouse(call: Call, ask: Callable[[Workspace], object]) -> Any:
    """Answer from the environment that the request names, or else from the server's own."""
    with call.live.open(call.parameters.get("env")) as workspace:
        return hidden(ask(workspace), secrets_of(workspace.config))


def _redacted_for_caller(call: Call, index: ProjectIndex, answer: object) -> Any:
    """Take the secrets out of an answer; for a caller without the token, all environment variables too."""
    return hidden(answer, secrets_of(index.config) if call.has_token else index.hide_from_guests)


def _without_secrets(index: ProjectIndex, answer: object) -> Any:
    return hidden(answer, secrets_of(index.config))


ENDPOINTS = (
    Endpoint("GET", "/api/app/session", session),
    Endpoint("GET", "/api/app/pulse", pulse),
    Endpoint("GET", "/api/app/overview", overview),
    Endpoint("GET", "/api/app/index", entries),
    Endpoint("POST", "/api/app/cards", some_cards, takes=CardsRequest),
    Endpoint("GET", "/api/app/quotes", hop_quotes),
    Endpoint("GET", "/api/app/fields", field_path),
    Endpoint("GET", "/api/app/tagged", tagged),
    Endpoint("GET", "/api/app/selected", selected),
    Endpoint("GET", "/api/app/page", page),
    Endpoint("POST", "/api/app/trace", trace_pasted, takes=PastedSql),
    Endpoint("GET", "/api/app/activity", table_activity, "token"),
    Endpoint("GET", "/api/app/rows", table_rows, "token"),
    Endpoint("GET", "/api/app/environments", environment_names, "token"),
    Endpoint("GET", "/api/app/failed", failed_tables, "token"),
    Endpoint("GET", "/api/app/differing", differing_tables, "token"),
    Endpoint("GET", "/api/app/diff", data_diff, "token"),
    Endpoint("GET", "/api/app/apply", apply_news, "token"),
    Endpoint("POST", "/api/app/plan", plan, "token", plans.PlanChoices),
    Endpoint("GET", "/api/app/file", open_file, "writing"),
    Endpoint("PUT", "/api/app/file", save_file, "writing", model_files.ModelFile),
    # A template can read any environment variable, so even compiling someone's text is not for a guest.
    Endpoint("POST", "/api/app/draft", draft, "writing", editor.Overlay),
    Endpoint("POST", "/api/app/draft/completions", draft_completions, "writing", editor.Cursor),
    Endpoint("POST", "/api/app/draft/rows", draft_rows, "writing", editor.Overlay),
    Endpoint("POST", "/api/app/apply", start_apply, "writing", plans.Approval),
)
