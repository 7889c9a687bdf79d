"""A run of several rounds, killed before one of its steps after another."""

import signal

import pytest

from tests.runner.asking.shop import METHODS, over_a_source, pay_by
from tests.runner.crashes.test_killed_at_each_step import fused, saved, shown
from tests.seeds import seeds
from tests.workbench import model

COUNTED = METHODS + "select {{ methods | length }} as methods, count(*) as n from marts.report"


@pytest.mark.slow
def test_readers_see_all_rounds_or_none_and_the_next_run_ends_as_if_undisturbed(anywhere):
    over_a_source(anywhere).write({"models/marts/counted.sql": model(COUNTED)}).run()
    pay_by(anywhere, "bank")
    old, kills = shown(anywhere), 0
    with saved(anywhere) as restore:
        steps = int(fused(anywhere, -1, ["run"]).stderr.split()[-1])
        new = shown(anywhere)
        anywhere.run()
        stored = len(anywhere.objects())
        assert new["marts.counted"] != old["marts.counted"]
        stride = steps // 2
        for step in (n for n in range(steps) if n % stride in {seed % stride for seed in seeds(1)}):
            restore()
            kills += fused(anywhere, step, ["run"]).returncode == -signal.SIGKILL
            assert shown(anywhere) in (old, new), step
            anywhere.run()
            assert shown(anywhere) == new, step
            anywhere.run()
            assert len(anywhere.objects()) == stored, step
    assert kills
