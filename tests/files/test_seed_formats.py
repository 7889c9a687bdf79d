"""Seeds in other formats than CSV, and CSV seeds too large to look at whole."""

import io
import random
from datetime import date, datetime
from decimal import Decimal

import pyarrow
import pytest
import xlsxwriter
from pyarrow import parquet

from headwater.errors import HeadwaterError
from headwater.files.seeds import load as seeds
from headwater.files.seeds import samples
from tests.files.test_seeds import CLEAN, ROWS, table
from tests.project.projects import errors
from tests.seeds import seeds as random_seeds

LINES = [
    '{"id": 1, "name": "Caf\\u00e9", "price": 1234.50, "sold_on": "2024-03-01"}',
    '{"name": "Tea", "id": 2, "price": 0.75, "sold_on": "2024-12-31"}',
]


def workbook(**sheets):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True, "default_date_format": "dd/mm/yy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return file.getvalue()


def parquet_file(rows):
    file = io.BytesIO()
    parquet.write_table(pyarrow.Table.from_pylist(rows), file)
    return file.getvalue()


def test_every_format_gives_the_same_table_on_every_engine(anywhere):
    cells = [[None, *row] for row in (ROWS[0], ROWS[0].values(), [], ROWS[1].values())]
    files = {
        "a.json": ("[\r\n" + ",\r\n".join(LINES) + "]").encode("utf-16"),
        "b.jsonl": ("\n\n".join(LINES) + "\n").encode("utf-8-sig"),
        "c.parquet": parquet_file(ROWS),
        "d.xlsx": workbook(Sales=[["Sales of March"], [], *cells], Notes=[]),
        "e.csv": CLEAN,
    }
    anywhere.write({f"seeds/raw/{name}": content for name, content in files.items()}).run()
    for name in "abcde":
        assert anywhere.columns(f"raw.{name}") == list(ROWS[0])
        assert anywhere.rows(f"raw.{name}") == [tuple(row.values()) for row in ROWS]


def test_json_keeps_digits_text_and_nested_values(tmp_path):
    first = '{"n": 12345678901234567890.123456789, "code": "12", "tags": [1, {"a": 1.10}], "s": "a\\r\\"b"}'
    assert table(tmp_path, f'{first}\n{{}}\n{{"late": true, "s": ""}}', ending="jsonl").to_pydict() == {
        "n": [Decimal("12345678901234567890.123456789"), None, None],
        "code": ["12", None, None],
        "tags": ['[1,{"a":1.10}]', None, None],
        "s": ['a\r"b', None, ""],
        "late": [None, None, True],
    }


def test_cells_are_read_as_excel_shows_them(tmp_path):
    rows = [
        ["zip", "sum", "seen", "ok"],
        ["007", 0.1 + 0.2, datetime(2024, 3, 1, 10, 30), True],
        [1, 2, date(2024, 3, 2)],
    ]
    assert table(tmp_path, workbook(First=[["x"]], Second=rows), "sheet: Second", "xlsx").to_pydict() == {
        "zip": ["007", "1"],
        "sum": [Decimal("0.3"), 2],
        "seen": [datetime(2024, 3, 1, 10, 30), datetime(2024, 3, 2)],
        "ok": [True, None],
    }


@pytest.mark.parametrize(
    ("ending", "content", "message", "place"),
    [
        ("jsonl", '{"a": 1}\n\n{"a": 1.5}', "`1.5` in the column `a` would be rounded", ":3:"),
        ("json", '[\n{"a": 1},\n{"a":\n1},\n{"a": "x"}]', "`x` in the column `a` does not fit", ":5:"),
        ("jsonl", '{"a": 1}\n{"a": }', "this row is not a JSON object", ":2:"),
        ("json", '[{"a": 1},\n7]', "this row is not a JSON object", ":2:"),
        ("json", '[{"a": 1},\n]', "this seed is not valid JSON", ":2:"),
        ("json", "[]", "this seed is empty", "\n"),
        ("xlsx", workbook(S=[["a"], [1], [], ["x"]]), "`x` in the column `a` does not fit", ":4:"),
        ("xlsx", workbook(A=[["a"]], B=[["a"]]), "this workbook has 2 sheets with data", "\n"),
        ("xlsx", "a\n1", "this seed is not an Excel workbook", "\n"),
        ("parquet", "a\n1", "this seed is not a Parquet file", ""),
        ("parquet", parquet_file([{"a": 1.0}, {"a": 1.5}]), "`1.5` in the column `a` does not fit INTEGER", "\n"),
    ],
    ids=lambda value: "file" if isinstance(value, bytes) else None,
)
def test_a_bad_file_is_refused_with_its_place(tmp_path, ending, content, message, place):
    settings = "columns: {a: {type: int}}"
    if not (said := errors(tmp_path, {f"seeds/a.{ending}": content, "seeds/a.yml": settings})):
        with pytest.raises(HeadwaterError) as failure:
            table(tmp_path, content, settings, ending)
        said = str(failure.value)
    assert said.startswith(f"error: {message}")
    assert f"seeds/a.{ending}{place}" in said


KINDS = [
    ["1", "-20", "0", "9223372036854775807", "9223372036854775808", "007", " 7", "1.000"],
    ["1.5", "2.25", "1.234", "0.1234567", "1,5", "1.234,5", "1.5e-300", "1" * 30],
    ["2024-03-01", "2024-12-31", "2024-02-30", "2024-03-01 10:00:00", "2024-03-01T10:00:00Z", "13/01/2024"],
    ["true", "FALSE", "", '""', "NA", "word"],
]


@pytest.mark.parametrize("seed", random_seeds(10))
def test_a_large_file_gets_the_answer_that_looking_at_every_value_gives(tmp_path, monkeypatch, seed):
    chance = random.Random(seed)

    def column():
        kind = chance.choice(KINDS)
        usual = chance.choices(kind, [4 / rank for rank in range(1, len(kind) + 1)], k=2)
        return [*chance.choices(usual, k=5), chance.choice(chance.choice([kind, usual, chance.choice(KINDS)]))]

    content = "a;b;c\n" + "".join(f"{';'.join(row)}\n" for row in zip(column(), column(), column(), strict=True))
    settings = chance.choice(["", "", "null_values: NA", "decimal_mark: ','", "columns: {a: {type: smallint}}"])
    settings += chance.choice(["", "\ncolumns: {b: {type: 'decimal(9, 3)'}}"]) * ("columns" not in settings)

    def answer():
        try:
            found = table(tmp_path, content, settings)
        except HeadwaterError as failure:
            return [problem.message.partition(" in the column ")[2][:3] for problem in failure.problems]
        return found.schema, sorted(found.to_pylist(), key=repr)

    whole = answer()
    monkeypatch.setattr(seeds, "LARGE_BYTES", 0)
    monkeypatch.setattr(samples, "SAMPLE_CELLS", 3)
    assert answer() == whole, content


def test_a_dot_far_down_a_large_file_with_decimal_commas_groups_digits(tmp_path, monkeypatch):
    monkeypatch.setattr(seeds, "LARGE_BYTES", 0)
    monkeypatch.setattr(samples, "SAMPLE_CELLS", 3)
    content = "id;price\n" + "1;0,125\n" * 5 + "2;1.234\n"
    assert max(table(tmp_path, content, "decimal_mark: ','")["price"].to_pylist()) == 1234


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_bad_row_far_down_a_large_file_is_refused_with_its_line(tmp_path, end):
    content = f"a,b{end}" + f"1,{'x' * 100}{end}" * 12_000 + f"  {end}2{end}"
    with pytest.raises(HeadwaterError, match=r"this row has 1 field.*\n  seeds/a.csv:12003:"):
        table(tmp_path, content)
    assert table(tmp_path, content.replace("2", "2.5,é"))["a"].to_pylist()[-2:] == [1, Decimal("2.5")]


def test_a_time_of_day_may_say_that_it_is_in_utc(project):
    project.write({"seeds/raw/t.csv": "at\n10:00:00Z\n11:00:00+00\n", "seeds/raw/t.yml": "columns: {at: {type: time}}"})
    project.run()
    assert project.rows("raw.t", 'hour("at")') == [(10,), (11,)]
