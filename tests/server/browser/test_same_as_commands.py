"""The pages, served and static, against the commands."""

import re

import pytest
from playwright.sync_api import expect

from headwater import Project
from tests.server.browser.acts import (
    follow,
    labels,
    site_of,
)
from tests.workbench import model

pytestmark = pytest.mark.slow

ODD_SETTINGS = """
exposures:
  by_column: {reads: [m.grouped.total]}
  by_table: {reads: [m.counted]}
  by_constant: {reads: [m.filtered.one]}
  by_unlisted: {reads: [m.unread.anything]}
"""
ODD = {
    "base": model("select 1 as id, 2 as amount, 'x' as kind, 3 as unused", "tags: [daily]"),
    "other": "select 1 as id, 5 as weight",
    "filtered": "select id, amount, 1 as one from m.base where kind = 'x'",
    "grouped": "select id, sum(amount) as total from m.filtered group by id having count(*) > 0",
    "counted": "select count(*) as n from m.filtered",
    "scalar": "select id, (select count(*) from m.filtered) as n, (select max(weight) from m.other) as w from m.other",
    "below_scalar": "select id from m.scalar",
    "existing": "select weight from m.other where exists (select 1 from m.grouped)",
    "dead": "with never as (select * from m.filtered) select weight from m.other",
    "ranked": "select id, rank() over (partition by kind order by amount) as place from m.base order by id limit 5",
    "united": "select id from m.ranked union select weight from m.other",
    "outer_joined": "select o.weight, g.total from m.other as o left join m.grouped as g using (id)",
    "unread": model("select * from m.grouped", "parse: false\ndepends_on: [m.grouped]"),
    "picked": "select total, id + 1 as later from m.unread",
    "passed": "select *, 1 as extra from m.unread",
    "picked_again": "select total from m.passed where extra = 1",
    "packed": "select id, {'amount': amount, 'more': {'kind': kind, 'n': (select count(*) from m.other)}} as p from m.base",
    "copied": "select * from m.packed",
    "unpacked": "select p.amount as amount, p.more.kind as kind from m.copied",
    "one_field": "select p.more.n as n from m.copied",
    "by_field": "select id from m.copied where p.more.kind = 'x'",
    "after": model("select 1 as one", "depends_on: [m.other]"),
}


@pytest.fixture
def odd(project):
    """Each way in which a model can use another."""
    return project.configure(ODD_SETTINGS).write({f"models/m/{name}.sql": sql for name, sql in ODD.items()})


def found_by_commands(project, name):
    """The cards that a column's path should have, the columns that it should light, and the tables downstream."""
    up, down = project.lineage(name), project.impact(name)
    exposures = {each.name for each in down.exposures}
    above = {each.name for each in up.models} | {edge.source_table for edge in up.edges if edge.source_column}
    lit = {edge.source for edge in up.edges if edge.source_column}
    # A model whose rows are reached is so in all its columns, and its card lights none of them.
    whole = {edge.target_table for edge in down.edges if edge.target_column is None}
    lit |= {edge.target for edge in down.edges if edge.target_table not in whole}
    return {name.rpartition(".")[0], *above, *down.models, *exposures}, lit, set(down.columns), len(down.models)


@pytest.mark.parametrize("example", ["shop", "odd"])
def test_every_columns_path_is_what_lineage_and_impact_find(example, request, serve, page, tmp_path):
    workbench = request.getfixturevalue(example)
    project = Project(workbench.root)
    listing = {f"{each.name}.{column}" for each in project.models() for column in each.columns if column != "*"}
    expected = {name: found_by_commands(project, name) for name in sorted(listing)}
    assert len(expected) > 25
    for address in (serve(workbench).address, site_of(workbench, tmp_path)):
        for name, (cards, lit, reached, below) in expected.items():
            follow(page, address, name, "&limit=100")
            assert labels(page, ".card .head") == cards, name
            shown = labels(page, ".column:not(.unlit)") - {name}
            assert lit & listing <= shown | {name}, name
            assert shown & listing <= lit | reached, name
            extent = page.get_by_role("heading", name="Goes to").text_content()
            assert re.findall(r"(\d+) table", extent) == [str(below)] * bool(below), name


def test_a_selector_draws_what_ls_lists(odd, serve, page, tmp_path):
    selectors = [
        "m.*ed",
        "+grouped",
        "filtered+1 other",
        "1+M.United",
        "tag:daily+,*ed",
        "models/m/dead.sql",
        "models/m",
    ]
    expected = {text: {each.name for each in Project(odd.root).models(*text.split())} for text in selectors}
    for address in (serve(odd).address, site_of(odd, tmp_path)):
        page.goto(address)
        for text, names in expected.items():
            page.get_by_label("Selector").fill(text)
            page.keyboard.press("Enter")
            expect(page.locator(".count")).to_have_text(re.compile(rf"^{len(names)} table"))
            expect(page.locator("[aria-busy=true]")).to_have_count(0)
            assert labels(page, ".card .head") == names, text
        page.get_by_label("Selector").fill("tag:never")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("tag:never matches nothing")
