import random
import re

import duckdb
import jinja2
import pytest

from headwater.sql.format.formatter import LayoutError, format_sql
from headwater.sql.text import SqlError

QUERIES = [
    "WITH a AS ( SELECT id , x + 1 AS y FROM t WHERE x BETWEEN 1 AND 9 OR x IS NOT DISTINCT FROM NULL ) , b AS"
    " ( SELECT * EXCLUDE ( y ) FROM a ) SELECT DISTINCT a.id , CASE WHEN y > 3 THEN 'a  b' WHEN y < 0 THEN 'AND'"
    " ELSE NULL END AS k , - 1 - - y AS n FROM a LEFT JOIN b ON a.id = b.id AND b.id IN ( 1 , 2 ) ORDER BY 1 DESC",
    "SELECT id , SUM ( CAST ( x AS bigint ) ) OVER ( PARTITION BY id % 2 , id % 3 , id % 5 , id % 7 ORDER BY id"
    ' ROWS BETWEEN 2 PRECEDING AND CURRENT ROW ) AS Running , ( SELECT MAX ( x ) FROM t ) AS "Select" FROM t'
    " WHERE EXISTS ( SELECT 1 FROM t u WHERE u.id >= t.id ) ORDER BY id LIMIT 5 ;",
    "SELECT x IS NULL , COUNT ( * ) FILTER ( WHERE id <> 2 ) , [ 1 , 2 ] [ 1 ] , 1e-3 * 2 , $$ -- ' $$ , E'\\'' AS Desc"
    " FROM t GROUP BY 1 UNION ALL SELECT TRUE , 1 , { 'a' : { 'b' : 2 } } .a.b , 2 , '/*' , 'x' || 'y' ORDER BY ALL",
]
GAPS = [" "] * 20 + ["\n", "\n\n  ", "\t", " -- c{}\n", " /* c{} */ ", "\n-- c{}\n", "\n/* c{}\n */\n", "\n/* c{} */ "]
TAGS = [" {{# c{} #}} ", "\n{{% if true %}} /* c{} */ {{% endif %}}\n", " {{{{ '-- c{}' }}}}\n"]


@pytest.fixture(scope="module")
def answer():
    connection = duckdb.connect()
    connection.execute("create table t as select range as id, nullif(range * 2, 4) as x from range(6)")

    def answer(sql):
        result = connection.execute(jinja2.Template(sql).render())
        return [column[0] for column in result.description], result.fetchall()

    return answer


def scrambled(seed, gaps):
    chance = random.Random(seed)
    words = re.findall(r"\$\$.*?\$\$|E'\\''|'[^']*'|\w+ BY|\S+", chance.choice(QUERIES))
    return "".join(word + chance.choice(gaps).format(number) for number, word in enumerate(words))


@pytest.mark.parametrize("gaps", [[" ", "\n"], GAPS, GAPS + TAGS], ids=["plain", "comments", "tags"])
def test_formatting_keeps_rows_names_and_comments_and_is_idempotent(answer, gaps):
    for seed in range(25):
        sql = scrambled(seed, gaps)
        formatted = format_sql(sql, "duckdb")
        assert answer(formatted) == answer(sql)
        assert re.findall(r"c\d+", formatted) == re.findall(r"c\d+", sql)
        assert format_sql(formatted, "duckdb") == formatted


def test_a_query_gets_a_clause_a_line_and_a_column_a_line():
    sql = (
        "WITH paid AS(SELECT id,SUM(x)AS total FROM raw.t WHERE a=1 AND b<>2 GROUP BY id) SELECT p.id,CASE WHEN"
        " total>9 THEN 'big' WHEN total>0 THEN 'small' END AS size FROM paid p LEFT JOIN u ON u.id=p.id ORDER BY 1 DESC"
    )
    assert format_sql(sql, "duckdb").splitlines() == [
        "with paid as (",
        "    select",
        "        id,",
        "        SUM(x) as total",
        "    from raw.t",
        "    where a = 1",
        "        and b <> 2",
        "    group by id",
        ")",
        "",
        "select",
        "    p.id,",
        "    case",
        "        when total > 9 then 'big'",
        "        when total > 0 then 'small'",
        "    end as size",
        "from paid p",
        "left join u on u.id = p.id",
        "order by 1 desc",
    ]


def test_a_trailing_comment_stays_on_its_columns_line():
    sql = "select a -- first\n  , b, c -- third\n  -- about d\n  , d -- last\nfrom t"
    expected = "select\n    a, -- first\n    b,\n    c, -- third\n    -- about d\n    d -- last\nfrom t\n"
    assert format_sql(sql, "duckdb") == expected


@pytest.mark.parametrize(
    ("dialect", "kept"),
    [
        ("duckdb", "x IS NULL"),
        ("duckdb", "t.End as Order"),
        ("duckdb", "x::INT as y"),
        ("duckdb", "{{ f({'a': {'b': '}}  FROM'}}) }}_x"),
        ("duckdb", "'{{ var('a') }}  FROM'"),
        ("duckdb", "{% set x %}A  AND  B{% endset %}"),
        ("duckdb", "{% raw %}'{{1,2}'{% endraw %}"),
        ("duckdb", "/* a /* nested */  SELECT */ 1"),
        ("bigquery", "ARRAY<STRUCT<a INT64,b STRING>>[] as x"),
        ("bigquery", "'''it's  FROM''' as x"),
        ("mysql", "a+1"),
        ("snowflake", "v:Select.From as x"),
    ],
)
def test_what_is_no_keyword_or_may_name_a_column_stays_as_written(dialect, kept):
    assert kept in format_sql(f"SELECT {kept} FROM t", dialect)


@pytest.mark.parametrize(("dialect", "name"), [("bigquery", "my-project.ds.t_*"), ("snowflake", "@stage/a/b-1.csv")])
def test_a_path_is_not_spaced_like_arithmetic(dialect, name):
    assert format_sql(f"SELECT * FROM {name}", dialect) == f"select *\nfrom {name}\n"


def test_line_ends_stay_as_they_are_found():
    assert format_sql("select 'a\nb' as x from t".replace("\n", "\r\n"), "duckdb") == (
        "select 'a\r\nb' as x\r\nfrom t\r\n"
    )


def test_a_statement_that_is_no_query_keeps_its_shape():
    assert format_sql("GRANT SELECT ON t\n  TO x;SELECT 1", "postgres") == "GRANT SELECT ON t\n  TO x;\n\nselect 1\n"


@pytest.mark.parametrize(
    "sql",
    [
        "select {% if a %}f({% else %}g({% endif %} x) from t",
        "select {% if a %}'x{% else %}'y{% endif %}  z' from t",
    ],
)
def test_a_template_that_branches_across_brackets_or_quotes_is_left_alone(sql):
    with pytest.raises(LayoutError):
        format_sql(sql, "duckdb")


def test_broken_sql_is_an_error_unless_it_need_not_parse():
    with pytest.raises(SqlError, match="syntax error"):
        format_sql("SELECT a FROM t WHERE %% b", "duckdb")
    assert format_sql("SELECT a FROM t WHERE %% b", "duckdb", must_parse=False) == "select a\nfrom t\nwhere %% b\n"
