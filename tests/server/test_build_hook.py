"""The wheel, built from a copy of the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

APP = "headwater/server/assets/app.js"


def test_the_wheel_has_the_app_when_it_can_be_built_and_is_made_all_the_same_when_not(tmp_path):
    root, checkout = Path(__file__).parents[2], tmp_path / "checkout"
    for folder in ("src", "web"):
        shutil.copytree(
            root / folder, checkout / folder, ignore=shutil.ignore_patterns("assets", "node_modules", "__pycache__")
        )
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(root / name, checkout)

    def build(**environment):
        command = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path / "dist"]
        done = subprocess.run(
            command, cwd=checkout, env={**os.environ, **environment}, capture_output=True, text=True, check=True
        )
        [wheel] = (tmp_path / "dist").iterdir()
        with zipfile.ZipFile(wheel) as archive:
            return APP in archive.namelist(), "could not be built" in done.stderr

    no_registry = {"npm_config_offline": "true", "npm_config_cache": str(tmp_path / "empty")}
    assert build(HEADWATER_SKIP_WEB="1") == (False, False)
    assert build(**no_registry) == (False, True)
    assert build() == (True, False)
    assert build(**no_registry) == (True, False)
    assert not (checkout / "web/node_modules").exists()
