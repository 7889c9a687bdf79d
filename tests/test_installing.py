"""A wheel and a git URL each install outside the checkout, with no extras, and work."""

import shutil
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]


def run(*command, folder):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_installed_package_starts_and_runs_a_project(way, tmp_path):
    uv = shutil.which("uv")
    assert uv, "scripts/test installs uv"
    package = f"git+{ROOT.as_uri()}"
    if way == "wheel":
        run(uv, "build", "--wheel", "--out-dir", tmp_path, folder=ROOT)
        [package] = tmp_path.glob("*.whl")
    run(uv, "venv", "--python", shutil.which("python"), "env", folder=tmp_path)
    run(uv, "pip", "install", "--python", "env", package, folder=tmp_path)
    headwater = tmp_path / "env/bin/headwater"
    run(headwater, "init", "first", folder=tmp_path)
    assert run(headwater, "run", folder=tmp_path / "first/models").endswith("prod: 3 built\n")
    (tmp_path / "first/headwater.yml").write_text("name: first\nconnections: {pg: {type: postgres}}")
    said = subprocess.run([headwater, "run"], cwd=tmp_path / "first", capture_output=True, text=True, check=False)
    assert "pip install 'headwater[postgres]'" in said.stderr
