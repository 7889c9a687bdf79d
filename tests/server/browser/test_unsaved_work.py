"""No edit is lost, whatever happens to its file, the page or the server."""

import re

import pytest
from playwright.sync_api import expect

from tests.server.browser.acts import (
    button,
    editor,
    expect_lines,
    link,
    listed,
    retype,
    turn_to,
)

pytestmark = pytest.mark.slow

PATH = "models/m/a.sql"
LINES = ["select", "  1 as x,", "  2 as y,", "  3 as z"]


@pytest.fixture
def edited(project, serve, page):
    """The server of a page on which the second line of a model is edited, and not saved."""
    served = serve(project.write({PATH: "\n".join(LINES), "models/m/b.sql": "select 1 as other"}))
    page.goto(served.link + "#/editor?table=m.a")
    retype(page, "\n".join(LINES).replace("as x", "as mine"))
    expect(listed(page, "a")).to_have_text("aunsaved")
    return served


def save(page):
    button(page, "Save").click()
    expect(page.get_by_text("saved", exact=True)).to_be_visible()


def test_an_edit_follows_its_file_that_was_renamed_elsewhere(project, edited, page):
    (project.root / PATH).rename(project.root / "models/m/renamed.sql")
    expect(listed(page, "renamed")).to_be_visible()
    expect(editor(page)).to_contain_text("as mine")
    page.get_by_label("Its new path").fill("models/m/renamed.sql")
    button(page, "Move my edit there").click()
    save(page)
    assert "as mine" in (project.root / "models/m/renamed.sql").read_text()
    assert not (project.root / PATH).exists()


def test_an_edit_of_a_deleted_file_stays_in_the_list_and_can_bring_it_back(project, edited, page):
    project.write({PATH: None})
    expect(listed(page, "a")).to_have_count(0)
    listed(page, "b").click()
    page.get_by_role("region", name="Unsaved").get_by_role("link", name="a.sql").click()
    button(page, "Keep it here").click()
    save(page)
    assert "as mine" in (project.root / PATH).read_text()


@pytest.mark.parametrize("is_pasted", [True, False])
def test_a_tab_saves_again_once_it_has_the_link_of_a_restarted_server(project, edited, serve, page, is_pasted):
    edited.close()
    expect(page.get_by_text("The server does not answer", exact=True)).to_be_visible()
    restarted = serve(project, port=edited.port)
    form = page.get_by_role("form", name="Reconnect")
    expect(form).to_be_visible()
    if is_pasted:
        form.get_by_role("textbox").fill(restarted.link)
        button(page, "Connect").click()
    else:
        page.context.new_page().goto(restarted.link)
    expect(form).to_have_count(0)
    save(page)
    assert "as mine" in (project.root / PATH).read_text()


def test_undo_outlives_a_look_at_another_model_and_an_edit_a_reload(edited, page):
    listed(page, "b").click()
    expect(editor(page)).to_contain_text("other")
    listed(page, "a").click()
    expect(editor(page)).to_contain_text("as mine")
    editor(page).press("ControlOrMeta+z")
    expect_lines(page, *LINES)
    expect(listed(page, "a")).to_have_text("a")
    retype(page, "select 1 as again")
    page.reload()
    expect_lines(page, "select 1 as again")


@pytest.mark.parametrize(
    ("choice", "names"),
    [("Merge both", ["mine", "y", "theirs"]), ("Keep only my edit", ["mine", "y", "z"])],
)
def test_a_conflict_shows_the_other_change_and_keeps_either_or_both(project, edited, page, choice, names):
    project.edit(PATH, "as z", "as theirs")
    page.keyboard.press("ControlOrMeta+s")
    expect(page.locator(".conflict .added")).to_have_text("+  3 as theirs")
    assert "mine" not in (project.root / PATH).read_text()
    button(page, choice).click()
    save(page)
    assert re.findall(r"as (\w+)", (project.root / PATH).read_text()) == names


def test_clashing_lines_are_marked_and_a_dropped_edit_can_be_undone(project, edited, page):
    project.edit(PATH, "as x", "as theirs")
    button(page, "Drop my edit and load it").click()
    expect(editor(page)).to_contain_text("as theirs")
    editor(page).press("ControlOrMeta+z")
    expect(editor(page)).to_contain_text("as mine")
    project.edit(PATH, "as theirs", "as later")
    button(page, "Merge, and mark the clashes").click()
    expect(editor(page)).to_have_text(re.compile("<<<<<<< my edit.*as mine.*=======.*as later.*>>>>>>> on disk"))


def test_the_plan_names_the_unsaved_files_that_it_leaves_out(edited, page):
    turn_to(page, "Plan")
    link(page, PATH).click()
    expect(editor(page)).to_contain_text("as mine")
