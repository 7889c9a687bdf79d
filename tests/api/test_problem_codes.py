"""A program can tell kinds of problem apart without reading their messages."""

from pathlib import Path
from typing import get_args

import pytest

from headwater import HeadwaterError, Project
from headwater.errors import ProblemCode


def test_the_manual_lists_every_code():
    manual = (Path(__file__).parents[2] / "docs/python.md").read_text()
    assert [code for code in get_args(ProblemCode) if f"| `{code}` |" not in manual] == []


@pytest.mark.parametrize(
    ("sql", "code", "subject"),
    [
        ("select {{ colour }} as c", "undefined_name", "colour"),
        ("select {{ var('colour') }} as c", "undefined_variable", "colour"),
        ("select {{ env_var('NO_SUCH_COLOUR') }} as c", "undefined_variable", "NO_SUCH_COLOUR"),
        ("select {{ 1 / 0 }} as c", "general", None),
    ],
)
def test_a_problem_says_its_kind_and_the_name_that_it_is_about(project, sql, code, subject):
    project.write({"models/m/a.sql": sql})
    with pytest.raises(HeadwaterError) as raised:
        Project(project.root).compile()
    assert [(problem.code, problem.subject) for problem in raised.value.problems] == [(code, subject)]


def test_a_query_of_a_missing_table_has_a_code_and_a_hint(anywhere):
    anywhere.write({"models/m/orders.sql": "select 1 as id"}).run()
    for name in ("m.ordrs", "n.orders"):
        with pytest.raises(HeadwaterError) as raised:
            Project(anywhere.root).query(f"select * from {name}")
        assert [(each.code, each.hint) for each in raised.value.problems] == [
            ("unknown_table", "did you mean `m.orders`?")
        ]
