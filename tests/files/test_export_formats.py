"""Each format is read back by another library than the one that wrote it."""

import csv
import gzip
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import fastavro
import openpyxl
import pyorc
import pytest
import xlrd
from avro.datafile import DataFileReader
from avro.io import DatumReader
from openpyxl.utils.escape import unescape
from pyarrow import dataset, parquet

from headwater import Project
from headwater.errors import HeadwaterError
from tests.workbench import model

TEXT = 'Zoë "日本", a\nb'
EXACT = Decimal("12345678901234567890.123456789")
VALUES = f"""
select 1 as id, cast({EXACT} as decimal(38, 9)) as exact, 1.50 as price, 9007199254740993 as big, '{TEXT}' as words,
  date '2024-03-01' as sold_on, timestamptz '2024-03-01 10:00:00+02' as sold_at, true as paid,
  array['a,b', null, 'c"\\'] as tags, array[1.5, 2.5] as sizes
union all select 2, null, null, null, '', null, null, null, null, null
"""
FULL = {
    "id": 1,
    "exact": EXACT,
    "price": Decimal("1.50"),
    "big": 9007199254740993,
    "words": TEXT,
    "sold_on": date(2024, 3, 1),
    "sold_at": datetime(2024, 3, 1, 8, tzinfo=UTC),
    "paid": True,
    "tags": ["a,b", None, 'c"\\'],
    "sizes": [Decimal("1.5"), Decimal("2.5")],
}
EMPTY = dict.fromkeys(FULL) | {"id": 2, "words": ""}
LISTS = {"tags": r'["a,b",null,"c\"\\"]', "sizes": "[1.5,2.5]"}
ENDINGS = ("csv", "json", "jsonl", "parquet", "avro", "orc", "xlsx", "xls")


def read(path):
    with path.open("rb") as file:
        match path.suffix:
            case ".csv":
                return list(csv.DictReader(path.read_text().splitlines(keepends=True)))
            case ".json":
                return json.load(file, parse_float=Decimal)
            case ".jsonl":
                return [json.loads(line, parse_float=Decimal) for line in file]
            case ".parquet":
                return parquet.read_table(file).to_pylist()
            case ".avro":
                return list(DataFileReader(file, DatumReader()))
            case ".orc":
                return list(pyorc.Reader(file, struct_repr=pyorc.StructRepr.DICT))
            case ".xlsx":
                header, *rows = openpyxl.load_workbook(file).active.values
            case _:
                header, *rows = (list(map(xls_value, row)) for row in xlrd.open_workbook(path).sheet_by_index(0))
    return [dict(zip(header, row, strict=True)) for row in rows]


def xls_value(cell):
    return xlrd.xldate_as_datetime(cell.value, 0) if cell.ctype == xlrd.XL_CELL_DATE else cell.value


def exporting(sql, name, endings=ENDINGS):
    return model(sql, f"export: [{', '.join(f'{{path: out/{name}.{ending}}}' for ending in endings)}]")


def test_every_format_holds_the_values_of_every_engine(anywhere):
    anywhere.write({"models/a.sql": exporting(VALUES, "a"), "models/b.sql": exporting("select * from a limit 0", "b")})
    anywhere.run()
    found = {ending: read(anywhere.root / f"out/a.{ending}") for ending in ENDINGS}
    for ending in ("parquet", "avro", "orc"):
        assert found[ending] == [FULL, EMPTY], ending
    moments = {"sold_on": "2024-03-01", "sold_at": "2024-03-01 08:00:00+00"}
    assert found["json"] == found["jsonl"] == [FULL | moments, EMPTY]
    as_text = {name: str(value) for name, value in FULL.items()} | moments | LISTS | {"paid": "true"}
    assert found["csv"] == [as_text, dict.fromkeys(FULL, "") | {"id": "2"}]
    assert (anywhere.root / "out/a.csv").read_text().endswith('2,,,,"",,,,,\n')
    cells = FULL | LISTS | {"sold_on": datetime(2024, 3, 1), "sold_at": datetime(2024, 3, 1, 8)}
    cells |= {"exact": str(EXACT), "big": "9007199254740993"}
    assert found["xlsx"] == [cells, EMPTY]
    assert found["xls"] == [cells, dict.fromkeys(FULL, "") | {"id": 2}]
    assert [read(anywhere.root / f"out/b.{ending}") for ending in ENDINGS] == [[]] * len(ENDINGS)


@pytest.mark.filterwarnings("ignore:Unknown local-timestamp-micros")
def test_types_that_a_format_lacks_lose_nothing(project):
    sql = """select {'n': [sum(9007199254740993)], 'm': map{'k': 1}} as nested, 18446744073709551615::ubigint as u,
        'nan'::double as f, interval 1 month as i, time '10:30' as t, null as nothing, 'x'::enum('x') as e,
        '\\xAA'::blob as b, timestamp '2024-03-01 10:00' as seen"""
    project.write({"models/a.sql": exporting(sql, "a")}).run()
    nested = {"n": [9007199254740993], "m": {"k": 1}}
    expected = {"nested": nested, "u": 2**64 - 1, "i": "1 month", "t": "10:30:00", "nothing": None, "e": "x"}
    for ending in ("avro", "orc", "json"):
        [row] = read(project.root / f"out/a.{ending}")
        assert {name: row[name] for name in expected} == expected, ending
        assert (str(row["f"]), row["b"]) == ("nan", "\\xAA" if ending == "json" else b"\xaa")
    assert read(project.root / "out/a.parquet")[0]["nested"]["n"] == [9007199254740993]
    assert json.loads(read(project.root / "out/a.xlsx")[0]["nested"]) == nested


@pytest.mark.postgres
def test_json_in_postgres_stays_json(postgres):
    sql = """select '{"a": [1]}'::jsonb as j, array[[1], [2]] as grid, array[]::int[] as nothing"""
    postgres.write({"models/a.sql": exporting(sql, "a", ["json"])}).run()
    assert read(postgres.root / "out/a.json") == [{"j": {"a": [1]}, "grid": "{{1},{2}}", "nothing": []}]


def test_text_never_becomes_a_formula(project):
    texts = ["=1+1", "+1", "-1", "@a", "{=1}", "https://example.com", "<r>&</r>"]
    exports = "export: [{path: a.xlsx}, {path: a.xls}, {path: b.csv, options: {escape_formulas: true}}, "
    exports += "{path: a.csv, options: {escape_formulas: false}}]"
    project.write({"models/a.sql": model(f'select unnest({texts}) as "=t", -1 as n', exports)}).run()
    cells = openpyxl.load_workbook(project.root / "a.xlsx").active["A"]
    assert [(cell.value, cell.data_type, cell.hyperlink) for cell in cells] == [(t, "s", None) for t in ["=t", *texts]]
    assert [[row["=t"] for row in read(project.root / name)] for name in ("a.xls", "a.csv")] == [texts, texts]
    escaped = ["'=1+1", "'+1", "'-1", "'@a", *texts[4:]]
    assert read(project.root / "b.csv") == [{"'=t": text, "n": "-1"} for text in escaped]


def test_what_does_not_fit_a_format_is_an_error_and_leaves_no_file(project):
    models = {
        "a": exporting("from range(65536)", "a", ["xls"]),
        "b": exporting("from range(1048576)", "b", ["xlsx"]),
        "c": exporting("select repeat('x', 32768) as long", "c", ["xlsx"]),
        "d": exporting('select 1 as "a b"', "d", ["avro"]),
    }
    said = project.write({f"models/{name}.sql": text for name, text in models.items()}).fails("run")
    assert "main.a was not exported to out/a.xls: there are 65,536 rows, and a sheet in .xls holds 65,535" in said
    assert "there are 1,048,576 rows, and a sheet in .xlsx holds 1,048,575" in said
    assert "`long` in row 2 has more than the 32,767 characters of a cell" in said
    assert "Avro does not allow the name `a b`" in said
    assert list((project.root / "out").iterdir()) == []


def test_a_partition_value_never_leaves_its_folder(project):
    values = ["../../x", "/etc", "..", "a\\b", "é", "", None]
    exports = [f"{{path: out/{each}/, format: {each}, partition_by: [P]}}" for each in ("parquet", "avro")]
    sql = f"select unnest({values}) as p, 1 as x".replace("None", "null").replace("\\\\", "\\")
    project.write({"models/a.sql": model(sql, f"export: [{', '.join(exports)}]")}).run()
    found = dataset.dataset(project.root / "out/parquet", partitioning="hive").to_table()["p"].to_pylist()
    assert sorted(found, key=str) == sorted(values, key=str)
    parts = list(project.root.parent.rglob("*.avro"))
    assert [(part.parent.parent, read(part)) for part in parts] == [(project.root / "out/avro", [{"x": 1}])] * 7


def test_options_shape_the_file(project):
    project.write({"models/a.sql": "select 1 as x, null as y"}).run()
    shop, out = Project(project.root), project.root
    assert shop.export("a", "a.csv.gz", options={"header": False, "separator": ";", "null_text": "NA"}) == 1
    assert gzip.decompress((out / "a.csv.gz").read_bytes()) == b"1;NA\n"
    shop.export("a", "a.txt", format="json", options={"array": False})
    assert (out / "a.txt").read_text() == '{"x":1,"y":null}\n'
    shop.export("a", "parts/", format="tsv", options={"compression": "gzip"})
    assert gzip.decompress((out / "parts/part-0.tsv.gz").read_bytes()) == b"x\ty\n1\t\n"
    shop.export("a", "a.parquet", options={"compression": "zstd"})
    assert parquet.read_metadata(out / "a.parquet").row_group(0).column(0).compression == "ZSTD"
    for codec in ("none", "deflate", "bzip2", "xz"):
        shop.export("a", "a.avro", options={"compression": codec})
        with (out / "a.avro").open("rb") as file:
            reader = fastavro.reader(file)
            assert (reader.codec, list(reader)) == (codec.replace("none", "null"), [{"x": 1, "y": None}])
    shop.export("a", "a.xlsx", options={"sheet": "Sales"})
    assert openpyxl.load_workbook(out / "a.xlsx").sheetnames == ["Sales"]
    for path, choices, message in [
        ("a.doc", {}, "does not tell its format"),
        ("a", {"format": "parket"}, "did you mean `parquet`?"),
        ("a.csv", {"options": {"headers": True}}, "did you mean `header`?"),
        ("a.csv", {"options": {"header": "no"}}, "must be true or false"),
        ("a.avro", {"options": {"compression": "zip"}}, "avro has no compression `zip`"),
        ("b/", {"format": "csv", "partition_by": ["z"]}, "there is no column `z` to partition by"),
        ("parts", {"format": "csv"}, "a folder has that name"),
        ("a.txt/a.csv", {}, "main.a was not exported to a.txt/a.csv"),
        ("unknown://bucket/a.csv", {}, "this kind of storage is not known"),
    ]:
        with pytest.raises(HeadwaterError) as failure:
            shop.export("a", path, **choices)
        assert message in str(failure.value)


@pytest.mark.filterwarnings("ignore:Unknown local-timestamp-micros")
def test_avro_holds_the_edges_of_each_type_in_every_batch(project):
    sql = """
    with n as (
      select i, case when i % 7 > 0 then (2::hugeint ** (i % 64))::hugeint * (1 - i % 3) - (i % 3 = 0)::int end::bigint as v
      from range(1500) as t(i)
    )
    select i, v, (v % 128)::tinyint as tiny, v / 3 as d, (v / 3)::float as f, v > 0 as b, repeat('é', i % 90) || v as s,
      encode(v::text) as bytes, (v % 100)::decimal(2, 0) as d2, (v % 10000000 * 0.01)::decimal(7, 2) as d7,
      (repeat('-', (v < 0)::int) || repeat('9', i % 28 + 1) || '.9999999999')::decimal(38, 10) as d38,
      date '1970-01-01' + (v % 700000)::int as day, timestamptz '1970-01-01 00:00:00+00' + to_microseconds(v % 10000000000000000) as at,
      case when i % 5 > 0 then [[v, null], [], null, range(i % 70)][:i % 6] end as lists,
      case when i % 4 > 0 then {'a': [{'b': v}, null], 'm': case when i % 3 > 0 then map(['k', 'é'][:i % 5], [v, null][:i % 5]) end} end as nested,
      """ + ", ".join(f"null::int as empty_{n}" for n in range(100))
    project.write({"models/a.sql": exporting(f"{sql} from n", "a", ["avro", "parquet"])}).run()
    expected = parquet.read_table(project.root / "out/a.parquet").to_pylist(maps_as_pydicts="strict")
    assert {row["v"] for row in expected} >= {-(2**63), 2**63 - 1, 0, None}
    assert read(project.root / "out/a.avro") == expected


def test_a_cell_has_a_value_exactly_or_as_text(project):
    first_day, moment = datetime(1900, 3, 1), datetime(2024, 2, 29, 23, 59, 58)
    columns = {
        "bigint": {"999999999999999": 10**15 - 1, "-1000000000000000": "-1000000000000000", "0": 0},
        "decimal(38, 22)": {
            "0": 0,
            "-1234567890123.45": -1234567890123.45,
            "1000000000000000": "1000000000000000." + "0" * 22,
            "0.000000123456789012345": 0.000000123456789012345,
            "0.0000001234567890123456": "0.0000001234567890123456",
        },
        "double": {"0.30000000000000004": 0.1 + 0.2, "1e300": 1e300, "nan": "nan", "-inf": "-inf"},
        "date": {"1900-02-28": "1900-02-28", "1900-03-01": first_day, "9999-12-31": datetime(9999, 12, 31)},
        "timestamp": {"1900-02-28 23:59:59": "1900-02-28 23:59:59", "1900-03-01": first_day, str(moment): moment},
        "text": {text: text for text in (" a\n", "</t>&amp;", "a_x", "007")},
    }
    lists = ", ".join(f'unnest({list(map(str, values))})::{kind} as "{kind}"' for kind, values in columns.items())
    project.write({"models/a.sql": exporting("select " + lists.replace("\\n", "\n"), "a", ["xlsx", "xls"])}).run()
    for ending, empty in (("xlsx", None), ("xls", "")):
        rows = read(project.root / f"out/a.{ending}")
        expected = {kind: [*values.values(), empty, empty][:5] for kind, values in columns.items()}
        assert {kind: [row[kind] for row in rows] for kind in columns} == expected


def test_xlsx_escapes_what_xml_cannot_hold(project):
    texts = ["\x00\x01\r", "_x0041_", "_x0041_x0042_", "_x0041\x02", "\uffff"]
    items = (" || ".join(f"chr({ord(letter)})" for letter in text) for text in texts)
    project.write({"models/a.sql": exporting(f"select unnest([{', '.join(items)}]) as t", "a", ["xlsx"])}).run()
    assert [unescape(row["t"]) for row in read(project.root / "out/a.xlsx")] == texts


def test_a_sheet_has_its_size_and_each_row_in_its_place(project):
    nulls = ", ".join(f"null::int as c{n}" for n in range(600))
    project.write({"models/a.sql": exporting(f"select {nulls}, i from range(600) as t(i)", "a", ["xlsx"])}).run()
    sheet = openpyxl.load_workbook(project.root / "out/a.xlsx", read_only=True).active
    assert sheet.calculate_dimension() == "A1:WC601"
    assert [value for (value,) in sheet.iter_rows(min_col=601, values_only=True)] == ["i", *range(600)]
    sheet.parent.close()


def test_an_infinite_date_is_refused_where_it_would_become_a_day(project):
    said = project.write({"models/a.sql": exporting("select date 'infinity' as d", "a", ["avro", "xlsx"])}).fails("run")
    assert "a value does not fit avro" in said
    assert "a value does not fit xlsx" in said
