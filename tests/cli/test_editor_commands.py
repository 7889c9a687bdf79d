"""The JSON Schemas say what the project's readers do, and the shell completes."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from jsonschema import Draft202012Validator

from headwater.cli import main
from headwater.project.settings.yaml import parse_yaml

ROOT = Path(__file__).parents[2]


def schema(kind):
    return json.loads(CliRunner().invoke(main, ["schema", kind]).stdout)


def faults(kind, text):
    return [each.message for each in Draft202012Validator(schema(kind)).iter_errors(parse_yaml("file", text).plain())]


def test_the_example_and_the_manual_are_valid_and_a_slip_is_not():
    texts = [path.read_text() for path in (*ROOT.glob("examples/**/*.sql"), *ROOT.glob("docs/*.md"))]
    frontmatters = [found for text in texts for found in re.findall(r"^/\*---\n(.*?)---\*/", text, re.S | re.M)]
    assert len(frontmatters) > 20
    assert [fault for text in frontmatters for fault in faults("model", text)] == []
    assert faults("project", (ROOT / "examples/shop/headwater.yml").read_text()) == []
    assert faults("project", re.search(r"```yaml\n(.*?)```", (ROOT / "docs/project.md").read_text(), re.S)[1]) == []
    for slip in ("materialised: table", "write: {strategy: merge}", "timeout: 30", "incremental: {every: day}"):
        assert faults("model", slip)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_bash_completes_commands_flags_and_models(project):
    project.write({"models/marts/orders.sql": "select 1 as n", "models/staging/orders.sql": "select 1 as n"})
    script = f'PATH="{Path(sys.executable).parent}:$PATH"; eval "$(headwater completion bash)"\n' + "".join(
        f'COMP_WORDS=({words}); COMP_CWORD={len(words.split()) - 1}; COMPREPLY=(); _headwater_completion headwater; echo "${{COMPREPLY[@]}}"\n'
        for words in ("headwater roll", "headwater run --full", "headwater run +ma", "headwater lineage st")
    )
    said = subprocess.run(["bash", "-c", script], cwd=project.root, capture_output=True, text=True, check=True)
    assert said.stdout.splitlines() == ["rollback", "--full-refresh", "+marts.orders", "staging.orders"]


@pytest.mark.parametrize(
    ("shell", "typed", "offered"),
    [
        ("zsh", "dag +ma", "plain\n+marts.orders\n_"),
        ("zsh", "trace mod", "file\nmod\n_"),
        ("fish", "test --generate ma", "marts.orders"),
        ("fish", "export marts.orders out", "file"),
    ],
)
def test_zsh_and_fish_are_offered_models_and_paths(project, monkeypatch, shell, typed, offered):
    monkeypatch.chdir(project.write({"models/marts/orders.sql": "select 1 as n"}).root)
    words = typed.split()
    asked = {
        "_HEADWATER_COMPLETE": f"{shell}_complete",
        "COMP_WORDS": f"headwater {typed}",
        "COMP_CWORD": words[-1] if shell == "fish" else str(len(words)),
    }
    assert offered in CliRunner().invoke(main, env=asked, prog_name="headwater").stdout
