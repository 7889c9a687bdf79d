import gzip
import json
import os
import random
import shutil
from datetime import date, datetime, time
from decimal import Decimal

import duckdb
import pytest

from headwater.digests import digest
from headwater.errors import HeadwaterError
from headwater.files.seeds import load, samples
from headwater.files.sources import copies, stamps
from headwater.files.sources.read import files_stamps, read_source_sql, source_files
from headwater.project.settings.config import Source
from headwater.project.settings.model import ColumnSettings
from tests.files.test_seeds import table as seed_table
from tests.project.projects import write
from tests.workbench import built_tables, model, table


def rows(root, path, **settings):
    call = read_source_sql(root, Source("raw.a", path=path, **settings))
    return duckdb.connect().sql(f"select a, b from {call} order by a").fetchall()


def test_csv_files_are_joined_by_column_name_in_a_folder_with_an_odd_name(tmp_path):
    root = write(tmp_path / "it's [a] *", {"d/2.csv": "b,a\nNA,2", "d/1.csv": "a,b\n1,7\n3,", "d/x.txt": ""})
    assert source_files(root, Source("raw.a", path="d/*.csv")) == [root / "d/1.csv", root / "d/2.csv"]
    assert [(a, b and int(b)) for a, b in rows(root, "d/*.csv", null_values=("NA",))] == [(1, 7), (2, None), (3, None)]


def test_types_come_from_the_whole_file(tmp_path):
    write(tmp_path, {"a.csv": "a,b\n" + "1,90210\n" * 30_000 + "2,01234\n"})
    assert rows(tmp_path, "a.csv")[-1] == (2, "01234")


@pytest.mark.parametrize("name", ["a.parquet", "a.json", "a.jsonl", "a.csv.gz", "a.csv.zst", "a.jsonl.zst"])
def test_the_extension_gives_the_format(tmp_path, name):
    duckdb.connect().execute(f"copy (select 1 as a, 'x' as b) to '{tmp_path / name}'")
    assert rows(tmp_path, str(tmp_path / name)) == [(1, "x")]


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("d/*.parquet", "no file matches `d/*.parquet`, the path of the source raw.a"),
        ("d", "name the files in it: d/*.csv"),
        ("d/a.*", "not all of one format"),
        ("d/b.xls", "the format of b.xls, in the source raw.a, is not known"),
    ],
)
def test_a_path_that_cannot_be_read_is_refused(tmp_path, path, message):
    with pytest.raises(HeadwaterError) as failure:
        rows(write(tmp_path, {"d/a.csv": "", "d/a.json": "", "d/b.xls": ""}), path)
    assert message in str(failure.value)


@pytest.mark.slow
def test_a_file_that_moves_to_another_partition_or_is_hidden_is_new_data(project):
    project.configure("sources: {raw.a: {path: 'd/*/*.csv'}}")
    project.write({"models/m.sql": table("select k, a from raw.a"), "d/k=1/a.csv": "a\n1"}).run()
    (project.root / "d/k=1").rename(project.root / "d/k=2")
    project.run()
    assert project.rows("main.m") == [(2, 1)]
    project.write({"d/k=2/.b.csv": "a\n5"}).run()
    assert project.rows("main.m") == [(2, 1), (2, 5)]


def refusal(root, path, **settings):
    with pytest.raises(HeadwaterError) as failure:
        rows(root, path, **settings)
    return str(failure.value)


def test_each_file_may_be_saved_in_its_own_way(tmp_path):
    files = {
        "d/1.csv": "Sales in March\n\na;b\n1;Café\n \n".encode("windows-1252"),
        "d/2.txt": "B\tA\r\nThé\t2\r\n".encode("utf-16"),
        "d/3.csv.gz": gzip.compress(b'a,b\n3,"x\n\ny"'),
        "d/4.csv": b"",
        "d/5.csv": b"a,b\n",
    }
    assert rows(write(tmp_path, files), "d/*") == [(1, "Café"), (2, "Thé"), (3, "x\n\ny")]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("04/01/2024", "03/31/2024", [date(2024, 4, 1), date(2024, 3, 31)]),
        ("04/01/2024", "31/03/2024", [date(2024, 1, 4), date(2024, 3, 31)]),
        ("1.234", "0,5", [1234, Decimal("0.5")]),
        ("1.234", "0.5", [Decimal("1.234"), Decimal("0.5")]),
        ("1.50", "007", ["1.50", "007"]),
        ("", "2", [None, 2]),
    ],
)
def test_one_file_settles_how_another_is_read(tmp_path, first, second, expected):
    write(tmp_path, {"1.csv": f"a;b\n1;{first}", "2.csv": f"a;b\n2;{second}"})
    assert [b for _, b in rows(tmp_path, "*.csv")] == expected


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("a,b\n2,03/31/2024\n9", "2.csv:3, in the source raw.a: this row has 1 field"),
        ("a,b\n2,03/31/2024", "2.csv:2, in the source raw.a: `03/31/2024` in the column `b` has another order of day"),
        ("a,b\n(kg),\n", "2.csv:2, in the source raw.a: this looks like a row of units"),
        ("2,30/03/2024\n", "2.csv, in the source raw.a, has no column in common with 1.csv"),
    ],
)
def test_a_file_that_does_not_fit_the_others_is_refused_and_their_rows_stay(tmp_path, second, message):
    call = read_source_sql(write(tmp_path, {"1.csv": "a,b\n1,31/03/2024"}), Source("raw.a", path="*.csv"))
    assert message in refusal(write(tmp_path, {"2.csv": second}), "*.csv")
    assert duckdb.connect().sql(f"from {call}").fetchall() == [(1, date(2024, 3, 31))]


def test_what_an_error_names_as_the_cure_can_be_set_on_the_source(project):
    project.write({"a.csv": "day;n;zip\n04/01/2024;1.234;90210", "models/m.sql": "from raw.a"})
    project.configure("sources: {raw.a: {path: a.csv}}")
    assert 'set `date_format`, such as "%d/%m/%Y", on the source' in project.fails("run")
    settings = "date_format: '%m/%d/%Y', decimal_mark: ',', columns: {zip: {type: text}}"
    project.configure(f"sources: {{raw.a: {{path: a.csv, {settings}}}}}")
    project.run()
    assert project.rows("m") == [(date(2024, 4, 1), 1234, "90210")]


def test_a_bad_file_fails_only_what_depends_on_its_source(project):
    project.configure("sources: {raw.a: {path: 'a/*.csv'}, raw.b: {path: b.csv}}")
    models = {
        "models/reader.sql": table("from raw.a"),
        "models/child.sql": table("select x from main.reader"),
        "models/other.sql": table("from raw.b"),
        "models/joined.sql": "select * from raw.a, main.other",
        "models/log.sql": model("from raw.b", "write: append"),
    }
    project.write(models | {"a/1.csv": "x,y\n1,2", "b.csv": "n\n1"}).run()
    failed = project.write({"a/2.csv": "x,y\n3", "b.csv": "n\n2"}).cli("run", "--format", "json")
    report = json.loads(failed.stdout)
    statuses = {each["name"]: each["status"] for each in report["models"]}
    assert failed.exit_code == 1
    assert "a/2.csv:2" in failed.stdout
    assert [statuses[f"main.{name}"] for name in ("reader", "child", "other")] == ["failed", "skipped", "built"]
    assert project.rows("joined") == [(1, 2, 2)]
    project.write({"a/2.csv": "x,y\n3,4"}).run()
    assert project.rows("child") == [(1,), (3,)]
    assert project.rows("log") == [(1,), (2,)]


def test_an_error_shows_no_value_of_a_personal_column(tmp_path):
    write(tmp_path, {"a.csv": "a,b\n1,03/04/1980"})
    columns = {"b": ColumnSettings(tags=("pii",))}
    assert "1980" not in refusal(tmp_path, "a.csv", columns=columns)
    with pytest.raises(HeadwaterError) as failure:
        seed_table(tmp_path, "a,b\n1,03/04/1980", "columns: {b: {tags: [pii]}}")
    assert "1980" not in str(failure.value)


@pytest.mark.parametrize(("first", "last", "kind"), [("(kg),(EUR)\n", "", "units"), ("", "Total,7\n,\n", "totals")])
def test_a_row_of_units_or_totals_is_refused_in_a_large_file_too(tmp_path, monkeypatch, first, last, kind):
    monkeypatch.setattr(load, "LARGE_BYTES", 0)
    assert f"a row of {kind}" in refusal(write(tmp_path, {"a.csv": f"a,b\n{first}1,3\n2,4\n{last}"}), "a.csv")


def test_nested_json_keeps_its_structure_across_files(tmp_path):
    write(tmp_path, {"1.json": '{\n "a": 1,\n "b": {"x": [1]}\n}', "2.json": '[{"a": 2, "b": {"x": [0.5], "y": "z"}}]'})
    assert rows(tmp_path, "*.json") == [(1, {"x": [1], "y": None}), (2, {"x": [0.5], "y": "z"})]


def test_dates_in_nested_json_are_typed_where_every_file_has_dates(tmp_path):
    first = '{"a": 1, "b": {"days": ["2024-01-15"], "at": "2024-01-15", "note": "2024-01-15"}}'
    second = '{"a": 2, "b": {"days": [], "at": "2024-01-16T10:00:00.123456789", "note": "soon"}}'
    assert [b for _, b in rows(write(tmp_path, {"1.jsonl": first, "2.jsonl": second}), "*.jsonl")] == [
        {"days": [date(2024, 1, 15)], "at": datetime.fromisoformat("2024-01-15"), "note": "2024-01-15"},
        {"days": [], "at": datetime.fromisoformat("2024-01-16 10:00:00.123456"), "note": "soon"},
    ]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ("9.5 NaN -inf", [9.5, float("nan"), float("-inf")]),
        ("NaN 1 word", ["NaN", "1", "word"]),
        ("250000.0 0.30000000000000004 1e-20", [250000.0, 0.1 + 0.2, 1e-20]),
        ("1.5 1e+300", [1.5, 1e300]),
        ("1234567890123456.78 0.10", [Decimal("1234567890123456.78"), Decimal("0.10")]),
        ("1.000000000000000001", [Decimal("1.000000000000000001")]),
        ("9007199254740993 1", [9007199254740993, 1]),
        ("t f", [True, False]),
        ("F F", ["F", "F"]),
        ("9:30:00 10:00:00", [time(9, 30), time(10)]),
        ("2024-01-01T10:00:00.123456789", [datetime.fromisoformat("2024-01-01 10:00:00.123456")]),
        ("2024-01-01 infinity", [date(2024, 1, 1), date.max]),
    ],
)
@pytest.mark.parametrize("is_large", [False, True])
def test_what_programs_write_gets_its_type(tmp_path, monkeypatch, values, expected, is_large):
    lines = [f"{a},{b}\n" for a, b in enumerate(values.split())]
    if is_large:
        monkeypatch.setattr(load, "LARGE_BYTES", 0)
        monkeypatch.setattr(samples, "SAMPLE_CELLS", 0)
    write(tmp_path, {f"{at}.csv": f"a,b\n{text}" for at, text in enumerate(["".join(lines)] if is_large else lines)})
    assert repr([b for _, b in rows(tmp_path, "*.csv")]) == repr(expected)


@pytest.mark.parametrize(
    ("first", "second", "cure"),
    [("9007199254740993", "NaN", "null_values"), ("2024-01-01T10:00:00Z", "2024-01-01T09:00:00", "timestamptz")],
)
def test_values_with_no_type_in_common_are_refused_and_not_made_text(tmp_path, first, second, cure):
    message = refusal(write(tmp_path, {"1.csv": f"a,b\n1,{first}", "2.csv": f"a,b\n2,{second}"}), "*.csv")
    assert f"2.csv:2, in the source raw.a: `{second}`" in message
    assert cure in message


SPELLINGS = [
    ["1", "-20", "0", "9223372036854775808", "1.5", "1.234", "0.125", "1e3", "2.5e-3", "007", ""],
    ["1,5", "1.234", "1,234", "1.234,56", "12", "0,125"],
    ["01/02/2024", "03/03/2024", "13/02/2024", "2024-02-01", "1 Mar 2024", "01/02/2024 10:30", "soon"],
]


@pytest.mark.parametrize("seed", range(12))
def test_files_give_what_one_seed_of_all_their_rows_gives(tmp_path, seed):
    chance = random.Random(seed)
    lines = [f"{a};{chance.choice(SPELLINGS[seed % 3])}\n" for a in range(4)]
    write(tmp_path, {f"d/{a}.csv": f"a;b\n{line}" for a, line in enumerate(lines)})
    try:
        whole = seed_table(tmp_path, "a;b\n" + "".join(lines))
    except HeadwaterError:
        assert "could be" in refusal(tmp_path, "d/*.csv")
    else:
        assert rows(tmp_path, "d/*.csv") == [tuple(row.values()) for row in whole.to_pylist()]


def test_only_files_that_are_new_or_get_other_types_are_read(tmp_path, monkeypatch):
    opened, open_file = [], copies.seed_file
    monkeypatch.setattr(copies, "seed_file", lambda *a: opened.append(a[1].path) or open_file(*a))

    def read_after(files):
        opened.clear()
        found = rows(write(tmp_path, files), "*.csv")
        return sorted(set(opened)), [b for _, b in found]

    assert read_after({"1.csv": "a,b\n1,5"}) == (["1.csv"], [5])
    assert read_after({"1.csv": "a,b\n1,5"}) == ([], [5])
    assert read_after({"2.csv": "a,b\n2,600"}) == (["2.csv"], [5, 600])
    assert read_after({"2.csv": "a,b\n2,x"}) == (["1.csv", "2.csv"], ["5", "x"])
    min(tmp_path.rglob("*.rows")).write_bytes(b"damaged")
    assert read_after({}) == (["1.csv"], ["5", "x"])


def test_a_view_needs_no_cache_and_shows_a_later_file_only_once_it_is_checked(project):
    project.configure("sources: {raw.a: {path: '*.csv'}}")
    project.write({"1.csv": "day\n03/31/2024", "models/v.sql": "from raw.a"}).run()
    shutil.rmtree(project.root / ".headwater")
    assert project.write({"2.csv": "day\n04/01/2024"}).rows("v") == [(date(2024, 3, 31),)]
    project.run()
    assert project.rows("v") == [(date(2024, 3, 31),), (date(2024, 4, 1),)]


def test_new_bytes_are_new_data_and_a_new_time_is_not(project, monkeypatch):
    monkeypatch.setattr(stamps, "_CLOCK_STEP_NS", 0)
    project.configure("sources: {raw.a: {path: a.csv}}")
    project.write({"models/log.sql": model("from raw.a", "write: append")})
    for text, modified, built in (("n\n1", 10, {"main.log"}), ("n\n2", 10, {"main.log"}), ("n\n2", 20, set())):
        project.write({"a.csv": text})
        os.utime(project.root / "a.csv", (modified, modified))
        assert built_tables(project.run()) == built
    assert project.rows("log") == [(1,), (2,)]


def test_the_first_releases_stamp_stands_for_the_content_that_it_was_seen_with(tmp_path):
    def former_stamp(text, modified):
        os.utime(write(tmp_path, {"a.csv": text}) / "a.csv", (modified, modified))
        return files_stamps(tmp_path, Source("raw.a", path="a.csv"))[1]

    stored = digest([("a.csv", 3, 10_000_000_000)])
    assert [former_stamp("n\n1", 10), former_stamp("n\n1", 20), former_stamp("n\n2", 10)] == [stored, stored, None]


@pytest.mark.parametrize(
    ("row", "is_units"),
    [
        ("text,kWh,", True),
        (",tonnes,heads", True),
        (",m/s,-", True),
        ("x,n/a,NULL", False),
        ("x,ill,ill", False),
        ("m,m,2", False),
        ("currency,EUR,", False),
    ],
)
def test_a_first_row_is_units_when_it_names_them_above_numbers(tmp_path, row, is_units):
    write(tmp_path, {"a.csv": f"a,b,c\n{row}\ny,1,2\nz,3,4"})
    assert "a row of units" in refusal(tmp_path, "a.csv") if is_units else len(rows(tmp_path, "a.csv")) == 3
