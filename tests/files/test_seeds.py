import random
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import pyarrow
import pytest

from headwater.errors import HeadwaterError
from headwater.files.seeds.load import read_seed
from tests.project.projects import errors, load

CLEAN = "id,name,price,sold_on\n1,Café,1234.50,2024-03-01\n2,Tea,0.75,2024-12-31\n"
ROWS = [
    {"id": 1, "name": "Café", "price": Decimal("1234.50"), "sold_on": date(2024, 3, 1)},
    {"id": 2, "name": "Tea", "price": Decimal("0.75"), "sold_on": date(2024, 12, 31)},
]


def table(root, content, settings="", ending="csv"):
    model = load(root, {f"seeds/a.{ending}": content, "seeds/a.yml": settings})["main.a"]
    with read_seed(root, model) as rows:
        found = pyarrow.table(rows)
    assert tuple(found.column_names) == model.seed_columns
    return found


def column(root, values, settings=""):
    found = table(root, "id;x\n" + "".join(f"1;{value}\n" for value in values), settings)["x"]
    return str(found.type), found.to_pylist()


def refusal(root, content, settings=""):
    with pytest.raises(HeadwaterError) as failure:
        table(root, content, settings)
    return str(failure.value)


@pytest.mark.parametrize(
    ("written", "kind", "values"),
    [
        (["", '""', "NA", "null", " a "], "string", [None, "", "NA", "null", " a "]),
        (["9007199254740993", "", "3000000000", '""', " 7"], "int64", [9007199254740993, None, 3000000000, None, 7]),
        (["9223372036854775807", "-9223372036854775808"], "int64", [2**63 - 1, -(2**63)]),
        (["9223372036854775808"], "decimal128(38, 0)", [2**63]),
        (["1.50", "-2", ".125"], "decimal128(38, 3)", [Decimal("1.5"), -2, Decimal("0.125")]),
        (["1.5e-07", "2"], "decimal128(38, 8)", [Decimal("0.00000015"), 2]),
        (["(1.50)", "2.25-", "3"], "decimal128(38, 2)", [Decimal("-1.5"), Decimal("-2.25"), 3]),
        (["(12)", "12-"], "string", ["(12)", "12-"]),
        (["1.5e-300", "2"], "double", [1.5e-300, 2]),
        (["1e3", "2.5"], "decimal128(38, 1)", [1000, Decimal("2.5")]),
        (["\uff11\uff12", "3"], "int64", [12, 3]),
        (["true", "", "FALSE"], "bool", [True, None, False]),
        (["2024-03-01", ""], "date32[day]", [date(2024, 3, 1), None]),
        (["2024-03-01", "2024-03-01T10:30"], "timestamp[us]", [datetime(2024, 3, 1), datetime(2024, 3, 1, 10, 30)]),
        (["3/13/2024 12:05 AM"], "timestamp[us]", [datetime(2024, 3, 13, 0, 5)]),
        (["2024-03-01 10:00:00+02:00"], "timestamp[us, tz=UTC]", [datetime(2024, 3, 1, 8, tzinfo=UTC)]),
        (["", ""], "string", [None, None]),
    ],
)
def test_a_column_gets_the_type_that_holds_all_its_values(tmp_path, written, kind, values):
    assert column(tmp_path, written) == (kind, values)


@pytest.mark.parametrize(
    "written",
    [
        ["007", "1"],
        ["+31612345678"],
        ["555 123 456"],
        ["1" * 39],
        ["1" + "0" * 40],
        ["12e345"],
        ["1E3", "2"],
        ["1_000"],
        ["nan", "1"],
        ["yes", "no"],
        ["1.2.10"],
        ["10.200.100.100", "1.2.3.4"],
        ["2024-02-30"],
        ["13/01/2024", "01/13/2024"],
        ["2024-03-01 10:00:00.123456789"],
        ["2024-03-01 10:00:00Z", "2024-03-01 10:00:00"],
    ],
)
def test_what_a_type_would_change_stays_text(tmp_path, written):
    assert column(tmp_path, written) == ("string", written)


def test_a_leading_zero_on_line_30_000_makes_the_column_text_and_rows_keep_their_order(tmp_path):
    written = [*map(str, range(150_000)), "01234"]
    assert column(tmp_path, [*written, "NA"], "null_values: NA") == ("string", [*written, None])


def test_decimals_are_wide_enough_to_multiply(tmp_path):
    prices = duckdb.connect()
    prices.register("prices", table(tmp_path, "x\n99999999999.99"))
    assert prices.sql("select sum(x * x) from prices").fetchall() == [(Decimal("9999999999998000000000.0001"),)]


@pytest.mark.parametrize(
    ("settings", "written", "kind", "values"),
    [
        ("columns: {x: {type: text}}", ["1", "03/04/2024"], "string", ["1", "03/04/2024"]),
        ("columns: {X: {type: integer}}", ["007", "2.0"], "int32", [7, 2]),
        ("columns: {x: {type: 'number(5, 2)'}}", ["1,5"], "decimal128(5, 2)", [Decimal("1.5")]),
        ("columns: {x: {type: int}}", ["$5", "-$1,234.00"], "int32", [5, -1234]),
        ("columns: {x: {type: boolean}}", ["yes", "0"], "bool", [True, False]),
        (
            "columns: {x: {type: timestamptz}}",
            ["2024-03-01"],
            "timestamp[us, tz=UTC]",
            [datetime(2024, 3, 1, tzinfo=UTC)],
        ),
        ("null_values: [NA, NULL, -999]", ["NA", "NULL", "-999", "1"], "int64", [None, None, None, 1]),
        ("date_format: '%d/%m/%Y'", ["03/04/2024"], "date32[day]", [date(2024, 4, 3)]),
        ("date_format: '%m/%d/%y'", ["03/04/24"], "date32[day]", [date(2024, 3, 4)]),
        ("decimal_mark: ','", ["1,234", "1.000"], "decimal128(38, 3)", [Decimal("1.234"), 1000]),
        ("decimal_mark: .", ["1,234"], "int64", [1234]),
    ],
)
def test_settings_decide_how_a_column_is_read(tmp_path, settings, written, kind, values):
    assert column(tmp_path, written, settings) == (kind, values)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.rstrip(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("windows-1252"),
        CLEAN.replace("\n", "\r\n", 2),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", ").replace("Tea", '"Tea"'),
        "sep=|\n" + CLEAN.replace(",", "|"),
        "Sales of March\n" + CLEAN,
        "Sales,,,\nMade on March 3, 2024\n,,,\n" + CLEAN,
        "\n" + CLEAN.replace("\n", "\n\n,,,\n  \n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("id,name,", " id , name ,"),
        "\n".join(",".join(f'"{cell}"' for cell in line.split(",")) for line in CLEAN.split()),
        "id;name;price;sold_on\n1;Café;1.234,50;01.03.2024\n2;Tea;0,75;31.12.2024",
        'id,name,price,sold_on\n1,Café,"1,234.50",3/1/2024\n2,Tea,0.75,12/31/2024',
        'id,name,price,sold_on\n1,Café,1234.5,"Mar 1, 2024"\n2,Tea,0.75,31-Dec-2024',
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_table(tmp_path, content):
    assert table(tmp_path, content).to_pylist() == ROWS


def test_quotes_line_breaks_and_odd_names_stay_as_written(tmp_path):
    found = table(tmp_path, 'order,"Unit ""Price"""\r\n"a\r\nb","5"" disk, it\'s"\r\n#c,d')
    assert found.to_pydict() == {"order": ["a\nb", "#c"], 'Unit "Price"': ["5\" disk, it's", "d"]}


def test_a_last_row_named_total_is_data_if_its_column_is_declared_text(tmp_path):
    assert table(tmp_path, "a,b\nx,1\nTotal,2", "columns: {a: {type: text}}")["a"].to_pylist() == ["x", "Total"]


def test_a_header_alone_is_an_empty_table(tmp_path):
    assert table(tmp_path, "a,b").to_pydict() == {"a": [], "b": []}


def test_separator_and_encoding_can_be_set(tmp_path):
    found = table(tmp_path, "a:b,c\nŁ:1,x".encode("iso-8859-2"), "separator: ':'\nencoding: iso-8859-2")
    assert found.to_pylist() == [{"a": "Ł", "b,c": "1,x"}]


@pytest.mark.parametrize(
    ("content", "settings", "message", "line"),
    [
        ('a,b\n"x\ny",1\n\n1,2,3', "", "this row has 3 fields, but the header on line 1 has 2", 5),
        ("a,b\n1,2\n3", "", "this row has 1 field, but the header on line 1 has 2", 3),
        ("full name\nAnn Lee\nBo, Jr\nCy, Sr", "", "this row has 2 fields, but the header on line 1 has 1", 3),
        ('a,b\n1,2\n3,"x\n4,y', "", "a quote in this row is not closed", 3),
        ("a,b\nx,1\nTotal,2\nTotal,3", "", "this looks like a row of totals", 4),
        ("a,b\n,(kg)\nx,1", "", "this looks like a row of units", 2),
        ("a\n$5\n€5", "columns: {a: {type: int}}", "`$5` in the column `a` does not fit INTEGER", 2),
        ("a\n$5\n$1.5", "columns: {a: {type: int}}", "`$1.5` in the column `a` would be rounded", 3),
        ("a,\n1,2", "", "`2` in column 2 stands under no name", 2),
        ("a\n03/04/2024", "", "`03/04/2024` in the column `a` could be 2024-04-03 or 2024-03-04", 2),
        ("a\n03/14/24", "", "`03/14/24` in the column `a` looks like a date with no century", 2),
        ('a,b\n5,1\n"1,234",1', "", "`1,234` in the column `a` could be 1234 or 1.234", 3),
        ("a;b\n1.234;1", "", "`1.234` in the column `a` could be 1.234 or 1234", 2),
        ('a,b\n"1,2",1', "", "`1,2` in the column `a` could be 1.2 or text", 2),
        ("a\n1\nx", "columns: {a: {type: int}}", "`x` in the column `a` does not fit INTEGER", 3),
        ("a\n1\n300", "columns: {a: {type: tinyint}}", "`300` in the column `a` does not fit TINYINT", 3),
        ("a\n1\n1.5", "columns: {a: {type: int}}", "`1.5` in the column `a` would be rounded as INTEGER", 3),
        ('a\n"[1.5, 2]"', "columns: {a: {type: 'int[]'}}", "`[1.5, 2]` in the column `a` would be rounded", 2),
        (
            "a\n2024-01-01 10:00:00.7",
            "columns: {a: {type: timestamp(0)}}",
            "`2024-01-01 10:00:00.7` in the column `a` would be rounded",
            2,
        ),
        ("a\n10:00\n10:00:00+02", "columns: {a: {type: time}}", "`10:00:00+02` in the column `a` does not fit", 3),
        ("a\n1e99", "columns: {a: {type: real}}", "`1e99` in the column `a` does not fit FLOAT", 2),
        ("a\n2024-01-01\nsoon", "columns: {a: {type: date}}", "`soon` in the column `a` does not fit DATE", 3),
        ("a\n2024-01-01 10:00", "columns: {a: {type: date}}", "`2024-01-01 10:00` in the column `a` would lose", 2),
    ],
)
def test_a_bad_row_is_refused_with_its_line(tmp_path, content, settings, message, line):
    first, place, *_ = refusal(tmp_path, content, settings).split("\n")
    assert first.startswith(f"error: {message}")
    assert place.startswith(f"  seeds/a.csv:{line}:")


def test_threads_read_different_seeds_at_once(tmp_path):
    models = load(tmp_path, {f"seeds/s{n}.csv": f"x\n {n}" for n in range(8)})

    def read(model):
        with read_seed(tmp_path, model) as rows:
            return pyarrow.table(rows).to_pydict()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(read, models.values())) == [{"x": [n]} for n in range(8)]


def test_a_damaged_seed_gives_a_table_or_an_error_with_a_line(tmp_path):
    chance = random.Random(1)
    for _ in range(60):
        text = CLEAN
        for _ in range(3):
            at = chance.randrange(len(text))
            text = text[:at] + chance.choice(',;"\n\t .-/e9') + text[at + chance.randrange(3) :]
        try:
            assert errors(tmp_path, {"seeds/a.csv": text}) or table(tmp_path, text).num_columns
        except HeadwaterError as failure:
            shown = str(failure)
            assert "seeds/a.csv:" in shown, text


def test_a_list_of_decimals_loads_as_it_is_declared(tmp_path):
    settings = "columns: {x: {type: 'decimal(5, 2)[]'}}"
    assert column(tmp_path, ["[1.5, 2]"], settings)[1] == [[Decimal("1.5"), 2]]
