"""When exports are written, and what they leave alone."""

import json
import os
import sys
import threading

import pytest

from headwater.files import progress
from headwater.runner.exports import export as exporting
from tests.workbench import built_tables, model, statuses


def exported(project, *arguments):
    """The models that a run says it exported."""
    result = project.cli(*(arguments or ["run"]))
    assert result.exit_code == 0, result.output
    return [line.split()[1] for line in result.stderr.splitlines() if line.startswith("exported")]


def names(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def test_an_export_is_written_when_its_data_or_its_settings_change_or_its_file_is_gone(anywhere):
    file = anywhere.root / "out/a.csv"
    anywhere.write({"seeds/s.csv": "x\n1", "models/a.sql": model("select x from s")}).run()
    anywhere.edit("models/a.sql", "table", "table\nexport: {path: out/a.csv}")
    assert exported(anywhere, "plan") == []
    answer = anywhere.apply()
    assert ([change["category"] for change in answer["changes"]], built_tables(answer)) == (["metadata"], set())
    assert file.read_text() == "x\n1\n"
    assert exported(anywhere) == []
    file.unlink()
    assert exported(anywhere) == ["main.a"]
    anywhere.write({"seeds/s.csv": "x\n2"}).run()
    assert file.read_text() == "x\n2\n"
    anywhere.edit("models/a.sql", "a.csv", "a.csv, options: {header: false}")
    assert (built_tables(anywhere.run()), file.read_text()) == (set(), "2\n")


def test_new_rows_under_a_view_or_in_a_kept_table_are_exported(project):
    project.sql("create table events as select 1 as x")
    project.configure("sources: {main.events: {loaded_at: x}}")
    view = model("select x from events", "export: {path: a.csv}")
    kept = model("select x from events", "write: {strategy: upsert_by_key, key: x}\nexport: {path: b.csv}")
    project.write({"models/a.sql": view, "models/b.sql": kept}).run()
    assert exported(project) == []
    project.sql("insert into events values (2)")
    assert exported(project, "plan", "--yes") == []
    assert exported(project) == ["main.a", "main.b"]
    assert [sorted((project.root / name).read_text().split()) for name in ("a.csv", "b.csv")] == [["1", "2", "x"]] * 2


def test_rows_that_fail_a_check_are_not_exported_and_a_rollback_reaches_the_file(project):
    settings = "materialized: table\ncolumns: {x: {checks: [not_null]}}\nexport: {path: a.csv}"
    project.write({"models/a.sql": model("select 1 as x", settings)}).run()
    project.write({"models/a.sql": model("select null::int as x", settings)}).run(status=1)
    assert (project.root / "a.csv").read_text() == "x\n1\n"
    project.write({"models/a.sql": model("select 2 as x", settings)}).run()
    project.cli("rollback")
    project.run()
    assert (project.root / "a.csv").read_text() == "x\n1\n"


def test_a_failed_or_interrupted_export_keeps_the_old_file_and_the_next_run_does_it(project, monkeypatch):
    file = project.root / "out/a.csv"
    project.write({"models/a.sql": model("select 1 as x", "export: {path: out/a.csv}")}).run()
    project.edit("models/a.sql", "select 1", "select 2")
    for failure, status in ((OSError(28, "No space left on device"), 1), (KeyboardInterrupt(), 130)):

        def write_half(_place, _config, _relation, made, *_, failure=failure):
            made.write_text("x\n")
            raise failure

        with monkeypatch.context() as patch:
            patch.setattr(exporting, "_write", write_half)
            result = project.cli("run")
        assert (result.exit_code, file.read_text()) == (status, "x\n1\n")
        assert status != 1 or "main.a was not exported to out/a.csv: No space left on device" in result.stderr
    project.write({"out/.headwater-a.csv-killed/new": "x"}).run()
    assert (file.read_text(), names(file.parent), project.rows("a")) == ("x\n2\n", ["a.csv"], [(2,)])


def test_another_environment_never_writes_to_prods_path(project):
    paths = ["a.csv", "{{ env }}/{{ this }}-{{ SL_CURRENT_DATE }}.csv", "{{ env }}/../b.csv"]
    exports = json.dumps([{"path": f"out/{path}"} for path in paths])
    project.write({"models/a.sql": model("select 1 as x", f"export: {exports}")}).run("--now", "2024-01-31")
    project.edit("models/a.sql", "select 1", "select 2")
    said = project.cli("run", "--env", "dev", "--now", "2024-01-31").stderr
    assert "main.a is not exported in dev, because `out/a.csv` is prod's path" in said
    assert "prod exports to that path" in project.fails("export", "a", str(project.root / "out/a.csv"), "--env", "dev")
    found = {name: (project.root / "out" / name).read_text()[2] for name in names(project.root / "out")}
    assert found == {"a.csv": "1", "b.csv": "1", "dev/main.a-2024-01-31.csv": "2", "prod/main.a-2024-01-31.csv": "1"}


def test_replacing_a_folder_removes_only_what_an_export_wrote(project):
    out, settings = project.root / "out", "export: {path: out, format: csv, partition_by: p}"

    def run(values, status=0):
        project.write({"models/a.sql": model(f"select unnest({values}::int[]) as p, 0 as x", settings)})
        return project.run(status=status)

    run([1, 2])
    run([2, 3])
    assert names(out) == ["_HEADWATER", "p=2/part-0.csv", "p=3/part-0.csv"]
    listed = json.dumps({"files": ["p=2/part-0.csv", "p=3/part-0.csv", "../keep.txt"]})
    project.write({"out/p=2/notes.txt": "", "out/p=9/part-0.csv": "mine", "keep.txt": "", "out/_HEADWATER": listed})
    run([4])
    assert names(out) == ["_HEADWATER", "p=2/notes.txt", "p=4/part-0.csv", "p=9/part-0.csv"]
    assert "p=9/part-0.csv is there already" in run([9], status=1)["errors"][0]["message"]
    run([])
    assert names(out) == ["_HEADWATER", "p=2/notes.txt", "p=9/part-0.csv"]
    assert (project.root / "keep.txt").exists()


def test_only_gives_a_file_and_no_view_and_other_models_still_read_it(anywhere):
    anywhere.write({"models/m/a.sql": model("select 1 as x"), "models/m/b.sql": "select x from m.a"}).run()
    anywhere.edit("models/m/a.sql", "table", "table\nexport: {path: a.csv, only: true}")
    assert statuses(anywhere.run())["m.a"] != "built"
    assert (anywhere.objects("m"), anywhere.rows("m.b")) == (["m.b"], [(1,)])
    assert (anywhere.root / "a.csv").read_text() == "x\n1\n"


def test_the_command_writes_where_the_user_stands(project, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    project.write({"models/a.sql": "select 1 as x, 2 as p"})
    assert "is not built in prod" in project.fails("export", "a", "a.csv")
    project.run()
    answer = project.json("export", "a", "out", "--as", "csv", "--partition-by", "p", "--option", "header=false")
    assert (answer["rows"], (tmp_path / "out/p=2/part-0.csv").read_text()) == (1, "1\n")


@pytest.mark.parametrize(
    ("export", "hidden", "message"),
    [
        ("[{path: a.csv}, {path: ./a.csv}]", None, "main.a has the same path"),
        ("{path: '{{ nothing }}.csv'}", None, "`nothing` is not defined"),
        ("{path: 's3://key:hunter22@bucket/a.csv'}", "s3fs", "may not hold credentials"),
        ("{path: a.avro}", "fastavro", "pip install 'headwater[files]'"),
        ("{path: 's3://bucket/a.csv'}", "s3fs", "pip install 'headwater[s3]'"),
    ],
)
def test_an_export_that_cannot_work_says_why(project, monkeypatch, export, hidden, message):
    if hidden:
        monkeypatch.setitem(sys.modules, hidden, None)
    said = project.write({"models/a.sql": model("select 1 as x", f"export: {export}")}).fails("run")
    assert message in said
    assert "models/a.sql" in said
    assert "hunter22" not in said


def test_csv_json_and_parquet_go_in_and_out_without_any_extra(project):
    exports = "export: [{path: a.csv}, {path: a.json}, {path: a.parquet}]"
    project.write({"seeds/s.json": '[{"x": 1}]', "models/a.sql": model("select x from s", exports)})
    hiding = "import sys; sys.modules.update(dict.fromkeys(['pyarrow', 'pandas', 'numpy', 'fsspec', 'openpyxl']))"
    project.write({"hide/sitecustomize.py": hiding})
    process = project.start("run", env=os.environ | {"PYTHONPATH": str(project.root / "hide")})
    assert process.communicate()[1].count("exported main.a") == 3


def test_a_long_transfer_tells_how_it_is_going(project, monkeypatch):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_REPORTS", 0.001)
    write, looked = exporting._write, threading.Semaphore(0)

    def write_until_looked_at(*arguments):
        rows = write(*arguments)
        arguments[-1].watch(lambda: looked.release() or "nearly done")
        looked.acquire()
        return rows

    monkeypatch.setattr(exporting, "_write", write_until_looked_at)
    project.write({"models/a.sql": model("select 1 as x", "export: {path: a.csv}")})
    assert "main.a: exporting to a.csv: nearly done (" in project.cli("run").stderr


@pytest.mark.slow
@pytest.mark.parametrize("path", ["a\\0b.csv", "x" * 300 + ".csv"], ids=["NUL", "too long"])
def test_a_path_that_no_file_can_have_is_an_error_at_its_setting(project, path):
    project.write({"models/a.sql": model("select 1 as x", f'export: {{path: "{path}"}}')})
    assert "models/a.sql:2" in project.fails("run")


@pytest.mark.slow
def test_a_tilde_that_names_no_user_is_part_of_the_name(project):
    project.write({"models/a.sql": model("select 1 as x", "export: {path: ~draft.csv}")}).run()
    assert (project.root / "~draft.csv").read_text() == "x\n1\n"


@pytest.mark.slow
def test_a_garbled_list_of_files_vouches_for_none(project):
    project.write({"models/a.sql": model("select 1 as x", "export: {path: out/, format: csv}")}).run()
    project.write({"out/_HEADWATER": '{"files": [1]}'}).edit("models/a.sql", "1 as", "2 as")
    assert "part-0.csv is there already" in project.fails("run")
