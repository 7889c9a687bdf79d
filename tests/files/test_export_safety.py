"""What an export refuses to replace, and what it keeps a spreadsheet from running."""

import csv
import os
import shutil
import sys

import pytest

from headwater.digests import digest
from headwater.files.exports import deliver
from headwater.project.settings.exports import ExportForm
from headwater.runner.exports import export
from tests.workbench import model

FOREIGN = "no export of this project wrote"


@pytest.fixture
def without_labels(monkeypatch):
    """As on a file system that keeps no extended attributes."""
    monkeypatch.setattr(export, "put_label", lambda *_: None)


def exporting_to(path, value=1, more=""):
    return {"models/a.sql": model(f"select {value} as x, 7 as p", f"export: {{path: '{path}', format: csv{more}}}")}


def test_no_export_writes_a_source_a_warehouse_or_a_file_of_the_project(project):
    project.configure("sources: {raw.a: {path: 'in/**/*.csv'}}")
    kept = {"in/a.csv": "n\n1\n", "far/b.csv": "n\n2\n", "far/s.csv": "n\n3\n", "lib.py": "", "seeds/t.csv": "n\n4\n"}
    project.write(kept | {"models/a.sql": "select 1 as x, 7 as p"})
    for link, real in {"in/b.csv": "far/b.csv", "seeds/s.csv": "far/s.csv", "door": "in"}.items():
        (project.root / link).symlink_to(project.root / real)
    project.run()
    refused = {
        "is read by the source raw.a": ["in/a.csv", "IN/new/X.CSV", "door/new.csv", "far/b.csv", "in/parts/"],
        "belongs to a warehouse": ["warehouse.duckdb", "warehouse.duckdb.wal", "warehouse.duckdb.sources/a.csv"],
        "belongs to the project's own files": ["headwater.yml", "models/a.sql", "seeds/t.csv", "far/s.csv", "lib.py"],
    }
    for reason, paths in refused.items():
        for path in paths:
            assert reason in project.fails("export", "main.a", f"{project.root}/{path}", "--as", "csv"), path
    assert "is read by" in project.write(exporting_to("in/by", more=", partition_by: p")).fails("run")
    assert "own files" in project.write(exporting_to("seeds/new.csv")).fails("run")
    assert {name: (project.root / name).read_text() for name in kept} == kept
    assert sorted(path.name for path in (project.root / "in").iterdir()) == ["a.csv", "b.csv"]
    for allowed in ("seeds/new.csv", "in/a.json"):
        project.json("export", "main.a", str(project.root / allowed))


def test_no_export_writes_a_file_that_a_model_reads_by_its_path(project):
    reads = ["read_csv('a.csv')", "'./b.csv'", "read_csv(['c.csv', 'in/*.csv'], nullstr = 'free.csv')"]
    kept = dict.fromkeys(["a.csv", "b.csv", "c.csv", "in/d.csv"], "n\n1\n")
    project.write(kept | {f"models/m{at}.sql": f"select 'free.csv' as x from {read}" for at, read in enumerate(reads)})
    project.run()
    for path in (*kept, "in/new.csv"):
        assert "is read by the model main.m" in project.fails("export", "main.m0", str(project.root / path)), path
    assert {name: (project.root / name).read_text() for name in kept} == kept
    project.json("export", "main.m0", str(project.root / "free.csv"))
    project.write({"models/z.sql": model("from main.m2", "export: {path: in/z.csv}")})
    assert "is read by the model main.m2" in project.fails("run")


@pytest.mark.parametrize(
    "reader",
    [
        {"models/r.sql": "select * from read_csv('{}/' || 'in.csv')"},
        {
            "models/r.py": "import pyarrow.csv\nfrom headwater import model\n@model()\ndef r(ctx):\n    return pyarrow.csv.read_csv('{}/in.csv')\n"
        },
    ],
)
def test_export_replaces_no_file_that_a_model_may_read_by_a_path_that_cannot_be_seen(project, reader, without_labels):
    project.write({"in.csv": "x\n1\n", "other.csv": "mine", "models/a.sql": "select 2 as y"}).run()
    project.json("export", "main.a", str(project.root / "other.csv"))
    project.write({name: text.format(project.root) for name, text in reader.items()}).run()
    assert "main.r may read it" in project.fails("export", "main.a", str(project.root / "in.csv"))
    assert (project.root / "in.csv").read_text() == "x\n1\n"
    for name in ("main.a", "main.r"):
        project.json("export", name, str(project.root / "out.csv"))


def test_frontmatter_replaces_only_what_it_wrote(anywhere, without_labels):
    file = anywhere.root / "a.csv"
    assert FOREIGN in anywhere.write(exporting_to("a.csv") | {"a.csv": "mine"}).fails("run")
    assert file.read_text() == "mine"
    anywhere.write({"a.csv": None}).run()
    shutil.rmtree(anywhere.root / ".headwater")
    anywhere.write(exporting_to("a.csv", 2)).run()
    assert file.read_text() == "x,p\n2,7\n"
    assert FOREIGN in anywhere.write(exporting_to("a.csv", 3) | {"a.csv": "mine again"}).fails("run")
    anywhere.json("export", "main.a", str(file))
    anywhere.run()


def test_a_label_makes_a_file_known_until_it_is_changed(project):
    project.write(exporting_to("out/a.csv") | {"models/b.sql": "select 5 as x"}).run("b")
    file = project.root / "out/a.csv"
    project.cli("export", "b", str(file))
    if sys.platform != "linux" or not os.listxattr(file):
        pytest.skip("this file system keeps no extended attributes")
    file.write_text("x\n6\n")
    assert FOREIGN in project.fails("run")
    assert file.read_text() == "x\n6\n"
    project.cli("export", "b", str(file))
    project.run()
    assert file.read_text() == "x,p\n1,7\n"


def test_the_file_of_an_earlier_day_is_still_known(project, without_labels):
    for value, day in enumerate(["2024-01-01", "2024-01-02", "2024-01-01"]):
        project.write(exporting_to("{{ SL_CURRENT_DATE }}.csv", value)).run("--now", day)
    assert (project.root / "2024-01-01.csv").read_text() == "x,p\n2,7\n"


@pytest.mark.parametrize("moves", [False, True])
def test_a_run_that_stops_as_the_file_takes_its_place_does_not_disown_it(project, monkeypatch, without_labels, moves):
    project.write(exporting_to("a.csv", 1)).run()
    move = deliver._move

    def stop(*paths):
        if moves:
            move(*paths)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(deliver, "_move", stop)
        assert project.write(exporting_to("a.csv", 2)).cli("run").exit_code == 130
    project.write(exporting_to("a.csv", 3)).run()
    assert (project.root / "a.csv").read_text() == "x,p\n3,7\n"


def test_a_file_that_the_first_release_exported_goes_on_being_replaced(project, without_labels):
    project.write({"models/a.sql": "select 1 as x, 7 as p", "a.csv": "x,p\n1,7\n"}).run()
    [(version,)] = project.sql("select record ->> 'version' from headwater.publications")
    mark = digest("a.csv", ExportForm(format="csv", compression="none", single_file=True, partition_by=()), version)
    patch = f'{{"exported": {{"{mark}": "data"}}}}'
    project.sql(f"update headwater.publications set record = json_merge_patch(record, '{patch}')")
    project.write(exporting_to("a.csv", 2)).run()
    assert (project.root / "a.csv").read_text() == "x,p\n2,7\n"


def test_a_link_in_an_exported_folder_leads_to_no_other_file(project):
    project.write(exporting_to("out", more=", partition_by: p") | {"far/part-0.csv": "mine", "out/notes": ""})
    (project.root / "out/p=7").symlink_to(project.root / "far")
    assert "p=7/part-0.csv is there already" in project.fails("run")
    assert (project.root / "far/part-0.csv").read_text() == "mine"


def test_by_default_only_what_a_spreadsheet_would_run_is_escaped_and_counted(anywhere):
    run = ["=1+1", "=1+1", "\t=A1", "+SUM(A1)", "-2+cmd|x!A0", "@hyperlink (A1)", "-1\n+f(2)"]
    inert = ["+1 (555) 010-0199", "+31612345678", "@ann", "@ann (sales)", "-1.5", "- milk", "a=f(1)", ""]
    values = ", ".join(f"('{text}')" for text in run + inert)
    sql = f"""select t as "=t", '=c' as c, -1 as n from (values {values}) as v(t)"""
    exports = "export: [{path: a.csv}, {path: b/, format: tsv}]"
    said = anywhere.write({"models/a.sql": model(sql, exports)}).cli("run").stderr
    expected = [["'=t", "c", "n"], *([f"'{t}" if t in run else t, "'=c", "-1"] for t in run + inert)]
    for name, separator in (("a.csv", ","), ("b/part-0.tsv", "\t")):
        with (anywhere.root / name).open(newline="") as file:
            assert list(csv.reader(file, delimiter=separator)) == expected
    assert said.count(f": {1 + len(run) + len(run + inert)} cells got a ' in front") == 2


def test_export_replaces_no_file_that_a_function_reads_beside_one_that_reads_the_clock(project):
    project.write({"in.csv": "x\n1\n", "models/a.sql": "select 2 as y"})
    project.sql(
        f"create macro rates() as table from read_csv('{project.root}/in.csv'); create macro a_clock() as now()"
    )
    project.write({"models/r.sql": "select x, a_clock() as seen from rates()"}).run()
    assert "main.r may read it" in project.fails("export", "main.a", str(project.root / "in.csv"))


@pytest.mark.parametrize(("path", "mode"), [("out.csv", 0o600), ("out/", 0o700)])
def test_export_opens_no_path_that_its_owner_has_closed(project, path, mode):
    project.write(exporting_to(path)).run()
    (project.root / path).chmod(mode)
    project.write(exporting_to(path, 2)).run()
    [file] = project.root.glob(f"{path}*.csv" if path.endswith("/") else path)
    assert (file.read_text(), (project.root / path).stat().st_mode & 0o777) == ("x,p\n2,7\n", mode)


def test_export_keeps_a_file_that_came_into_its_folder_while_it_was_written(project, monkeypatch):
    def write_beside_a_colleague(*arguments):
        project.write({"out/notes.txt": "mine"})
        return write(*arguments)

    project.write(exporting_to("out/")).run()
    write = export._write
    monkeypatch.setattr(export, "_write", write_beside_a_colleague)
    project.write(exporting_to("out/", 2)).run()
    assert [(project.root / "out" / name).read_text() for name in ("notes.txt", "part-0.csv")] == ["mine", "x,p\n2,7\n"]
