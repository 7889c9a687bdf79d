"""Each case in bad_projects.txt is a project's files, and the whole of what the user is told."""

import re
from pathlib import Path

import pytest

from tests.project.projects import errors

_, *PARTS = re.split(r"(?m)^=== (.*)\n", Path(__file__).with_name("bad_projects.txt").read_text("utf-8"))
CASES = dict(zip(PARTS[::2], PARTS[1::2], strict=True))


@pytest.mark.parametrize("title", CASES)
def test_a_bad_project_is_told_what_where_and_how_to_mend_it(tmp_path, title):
    _, *parts = re.split(r"(?m)^>>> (.*)\n", CASES[title])
    files = {path: text.rstrip("\n") for path, text in zip(parts[::2], parts[1::2], strict=True)}
    expected = files.pop("gives")
    assert errors(tmp_path, files) == expected


def test_a_file_that_is_not_text_is_named_with_its_line(tmp_path):
    shown = errors(tmp_path, {"models/a.sql": b"select\n'caf\xe9'"})
    assert shown == "error: this file is not UTF-8 text\n  models/a.sql:2:1\n  save it as UTF-8"
