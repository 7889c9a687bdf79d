import os
from datetime import UTC, datetime

from tests.workbench import model

LIMITS = "warn: 6h, error: 1d"
HOUR = 3600


def ages(project, now, *selection, status=0):
    answer = project.json("freshness", *selection, "--now", now, status=status)
    assert answer["version"] == 1
    return {each["name"]: (each["status"], each["error"] or each["age"] / HOUR) for each in answer["tables"]}


def test_sources_and_models_pass_then_warn_then_fail(anywhere):
    anywhere.sql("create schema raw; create table raw.events (loaded timestamp, zoned timestamptz)")
    anywhere.sql("insert into raw.events values ('2024-01-01 01:00', '2024-01-01 01:00+00')")
    anywhere.configure(
        f"timezone: Europe/Amsterdam\nsources: {{raw.events: {{loaded_at: loaded, freshness: {{{LIMITS}}}}}}}"
    )
    anywhere.write(
        {
            "models/by_column.sql": model("select zoned from raw.events", f"freshness: {{{LIMITS}, column: zoned}}"),
            "models/by_build.sql": model("select zoned from raw.events", f"write: append\nfreshness: {{{LIMITS}}}"),
        }
    ).run("--now", "2024-01-01T02:00")
    assert ages(anywhere, "2024-01-01T07:00") == {
        "raw.events": ("warn", 7),
        "main.by_column": ("pass", 6),
        "main.by_build": ("pass", 5),
    }
    anywhere.run("by_build", "--force", "--now", "2024-01-02T00:00")
    assert ages(anywhere, "2024-01-02T02:00", "by_build") == {"main.by_build": ("pass", 2)}
    assert "error  raw.events  1d2h old" in anywhere.cli("freshness", "raw.events", "--now", "2024-01-02T02:00").stdout


def test_files_go_by_their_column_or_their_time_and_an_unknown_age_is_an_error(project):
    project.sql("create schema raw; create table raw.empty (day date); create table raw.vague (day date)")
    project.write(
        {"data/days.csv": "day\n2024-01-01\n", "models/unbuilt.sql": model("select 1", "freshness: {warn: 1h}")}
    )
    os.utime(project.root / "data/days.csv", (0, datetime(2024, 1, 1, 2, tzinfo=UTC).timestamp()))
    project.configure(f"""
        sources:
          raw.by_column: {{path: data/days.csv, freshness: {{{LIMITS}, column: day}}}}
          raw.by_time: {{path: data/days.csv, freshness: {{{LIMITS}}}}}
          raw.empty: {{loaded_at: day, freshness: {{warn: 1h}}}}
          raw.vague: {{freshness: {{warn: 1h}}}}
    """)
    found = ages(project, "2024-01-01T03:00", status=1)
    assert "`loaded_at`" in found.pop("raw.vague")[1]
    assert found == {
        "raw.by_column": ("pass", 3),
        "raw.by_time": ("pass", 1),
        "raw.empty": ("error", "`day` has no values"),
        "main.unbuilt": ("error", "it is not built in prod"),
    }


def test_a_bad_duration_is_an_error_at_compile(project):
    project.write({"models/t.sql": model("select 1", "freshness: {warn: 6 hors}")})
    assert "models/t.sql:2:" in project.fails("compile")
