"""Whatever is done to another tool's files, an import gives a result or a clear error."""

import random
import re
import shutil
import textwrap
from pathlib import Path

import pytest

from headwater.api.importing import import_project
from headwater.errors import HeadwaterError
from tests.importers.other_projects import LEAPSQL, STARLAKE, write_files

ROUNDS = 20
NOISE = [
    *"()[]{}'\",;:@*\n\0\\",
    "{{",
    "{%",
    "{*",
    "/*",
    "[]",
    "{}",
    "null",
    "-1",
    "true",
    "[[1]]",
    "{a: {b: 1}}",
    "../..",
    "\udcff",
]


def files_of(tool):
    if written := {"starlake": STARLAKE, "leapsql": LEAPSQL}.get(tool):
        return {path: textwrap.dedent(text) for path, text in written.items()}
    folder = Path(__file__).with_name(f"{tool}_shop")
    return {
        each.relative_to(folder).as_posix(): each.read_text() for each in sorted(folder.rglob("*")) if each.is_file()
    }


def damaged(text, rng):
    spots = list(
        re.finditer(rng.choice([r"\w+", r"\S", r"(?<=: ).+", r"\([^()]*\)|\[[^\[\]]*\]", r".+\n", r"(?s)\n.*"]), text)
    )
    if not spots:
        return ""
    spot = rng.choice(spots)
    new = rng.choice([rng.choice(NOISE), rng.choice(NOISE), "", spot[0] * 2, rng.choice(spots)[0]])
    return text[: spot.start()] + new + text[spot.end() :]


@pytest.mark.slow
@pytest.mark.parametrize("tool", ["dbt", "sqlmesh", "starlake", "leapsql"])
def test_damaged_project_gives_a_result_or_a_clear_error(tool, tmp_path):
    files, results = files_of(tool), 0
    for seed in range(ROUNDS):
        rng = random.Random(seed)
        texts = {path: damaged(text, rng) if rng.random() < 0.3 else text for path, text in files.items()}
        write_files(tmp_path / "old", {path: text.encode(errors="surrogateescape") for path, text in texts.items()})
        shutil.rmtree(tmp_path / "new", ignore_errors=True)
        try:
            problems = import_project(tool, tmp_path / "old", tmp_path / "new").unconverted
            results += 1
        except HeadwaterError as failure:
            problems = failure.problems
        assert all(each.message and (each.position or each.hint) for each in problems), seed
    assert results > ROUNDS / 3
