"""A variable that is given as text takes the type of the one that it overrides."""

import pytest

from headwater import Project

SETTINGS = """
vars:
  flag: true
  count: 3
  rate: 0.5
  zip: "00501"
  zips: ["00501"]
  limits: {low: 1}
  unset: ${NOT_SET_ANYWHERE:-1}
environments:
  other: {vars: {elsewhere: 1}}
"""


def rendered(project, template, pair):
    project.configure(SETTINGS)
    return project.write({"models/a.sql": f"select $${template}$$ as a"}).cli("render", "a", "--var", pair)


@pytest.mark.parametrize(
    ("template", "pair", "expected"),
    [
        ("{{ 'on' if flag else 'off' }}", "flag=FALSE", "off"),
        ("{{ count + 1 }}", "count=10", "11"),
        ("{{ count + 1 }}", "count=0.5", "1.5"),
        ("{{ rate }}", "rate=2", "2.0"),
        ("{{ zip }}", "zip=007", "007"),
        ("{{ zips | literal }}", "zips=[007, NO]", "'007', 'NO'"),
        ("{{ limits.low + 1 }}", 'limits={"low": 4}', "5"),
        ("{{ unset + 1 }}", "unset=4", "5"),
        ("{{ elsewhere + 1 }}", "elsewhere=4", "5"),
        ("{{ var('new', 1) + 1 }}", "new=4", "5"),
        ("{{ var('new', true) is false }}", "new=false", "True"),
        ("{{ 'on' if new else 'off' }} {{ new }}", "new=false", "off false"),
        ("{{ new }}", "new=007", "007"),
    ],
)
def test_a_var_takes_the_type_of_what_it_overrides(project, template, pair, expected):
    assert rendered(project, template, pair).stdout == f"select $${expected}$$ as a\n"


@pytest.mark.parametrize(
    ("pair", "message"),
    [
        ("flag=no", "`flag` must be true or false, not `no`"),
        ("count=", "`count` must be a number, not empty"),
        ("zips=a,b", "`zips` must be a list, such as [a, b], not `a,b`"),
        ("new=ten", "`new` must be a number, not `ten`"),
    ],
)
def test_a_var_that_does_not_fit_is_an_error(project, pair, message):
    result = rendered(project, "{{ var('new', 1) }}", pair)
    assert (result.exit_code, message in result.stderr) == (1, True)


def test_text_that_python_passes_is_typed_too(project):
    project.configure(SETTINGS)
    project.write({"models/a.sql": "select {{ 1 if flag else 0 }} as a, {{ count * 2 }} as b"})
    Project(project.root, variables={"flag": "false", "count": "4"}).run()
    assert project.rows("a") == [(0, 8)]


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("{{ 'on' if HW_FLAG else 'off' }} {{ HW_FLAG }}", "off False"),
        ("{{ 'on' if var('HW_UNSET', 'false') else 'off' }} {{ env_var('HW_FLAG') or 'unset' }}", "off False"),
        ("{{ 'on' if quoted or fallback or nested.flags[0] else 'off' }} {{ fallback | literal }}", "off 'false'"),
        ("{{ var('HW_FLAG', true) is false }} {{ var('HW_DAYS', 7) * 2 }} {{ var('HW_DAYS', '7') * 2 }}", "True 6 33"),
    ],
)
def test_text_from_the_environment_is_read_as_a_var_is(project, template, expected):
    project.configure(
        'vars: {quoted: "${HW_FLAG}", fallback: "${HW_UNSET:-false}", nested: {flags: ["${HW_FLAG}"]}}'
    ).write({".env": "HW_FLAG=False\nHW_DAYS=3", "models/a.sql": f"select $${template}$$ as a"})
    assert project.cli("render", "a").stdout == f"select $${expected}$$ as a\n"


def test_an_environment_variable_that_becomes_empty_is_a_change(project):
    sql = "select '{% if SL_CURRENT_DATE > '2000' %}{{ env_var('HW_SUFFIX', 'x') }}{% endif %}' as a"
    project.write({"models/a.sql": f"/*---\nmaterialized: table\n---*/\n{sql}"}).apply()
    assert project.rows("a") == [("x",)]
    project.write({".env": "HW_SUFFIX="}).apply()
    assert project.rows("a") == [("",)]
