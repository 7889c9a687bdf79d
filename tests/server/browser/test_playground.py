"""The playground."""

import pytest
from playwright.sync_api import expect

from tests.server.browser.acts import drawn, editor, retype

pytestmark = pytest.mark.slow


def test_outside_a_project_there_is_just_the_playground(serve, page):
    page.goto(serve(None).address)
    expect(page.get_by_role("navigation", name="Pages").get_by_role("link")).to_have_text(["Playground"])
    page.get_by_label("Dialect").select_option("tsql")
    retype(page, "select top 1 * from t order by [b]", "SQL")
    retype(page, "t: {a: int, b: int}", "Schema")
    expect(page.get_by_role("row").nth(1).get_by_role("cell")).to_have_text(["a", "direct", "t.a"])
    expect(page.get_by_label("Every column")).to_have_text("sortt.b")
    expect(drawn(page, "t.b")).to_be_visible()
    retype(page, "select (", "SQL")
    expect(page.get_by_role("alert")).to_be_visible()


def test_what_was_pasted_outlives_a_reload_and_a_schema_may_start_with_a_comment(serve, page):
    page.goto(serve(None).address)
    retype(page, "select * from t", "SQL")
    schemas = {
        "a": "/* mine */ create table t (a int)",
        "b": "-- mine\nt: {b: int}",
        "c": "# mine\ncreate table t (c int)",
    }
    for name, schema in schemas.items():
        retype(page, schema, "Schema")
        expect(drawn(page, f"t.{name}")).to_be_visible()
    page.reload()
    expect(editor(page, "SQL")).to_have_text("select * from t")
    expect(drawn(page, "t.c")).to_be_visible()
