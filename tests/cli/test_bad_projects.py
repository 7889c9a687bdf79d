"""What `run` says of each project in bad_projects.txt, word for word. Nothing may be written."""

import re
from pathlib import Path

import pytest

CASES = re.findall(
    r"^=== (.*?)\n(.*?)^>>>\n(.*?)(?=^===|\Z)", Path(__file__).with_name("bad_projects.txt").read_text(), re.M | re.S
)


def files_in(text):
    _, *parts = re.split(r"^--- (\S+)\n", text, flags=re.M)
    return dict(zip(parts[::2], parts[1::2], strict=True))


@pytest.mark.parametrize(("files", "said"), [pytest.param(*case[1:], id=case[0]) for case in CASES])
def test_error_names_the_place_and_the_cure(project, files, said):
    assert project.write(files_in(files)).fails("run").strip() == said.strip()
    assert not (project.root / "warehouse.duckdb").exists()
