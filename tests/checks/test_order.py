"""Whatever tables checks read, the steps can be carried out and nothing unchecked is published."""

import random

from headwater.checks.bound import BoundCheck, Declared
from headwater.graph.graph import Node, reachable
from headwater.planner.check_order import in_checking_order
from headwater.planner.steps import CheckStep
from headwater.project.settings.checks import Check


def random_steps(chance):
    names, steps = [f"t{number}" for number in range(chance.randint(2, 9))], {}
    for place, name in enumerate(names):
        checks = tuple(
            BoundCheck(
                label=f"{name}>{to}", name="equality", declared=Declared(Check("equality")), bindings=(((), to),)
            )
            for to in chance.sample(names, chance.randint(0, 2))
        )
        node = Node(name=name, parents=tuple(chance.sample(names[:place], min(place, chance.randint(0, 2)))))
        steps[name] = CheckStep(name=name, node=node, parents=node.parents, reason="", checks=checks)
    return steps


def test_each_check_runs_once_after_its_tables_and_before_their_readers_are_published():
    for seed in range(500):
        steps = random_steps(random.Random(seed))
        ordered = in_checking_order(steps)
        places = {name: place for place, name in enumerate(ordered)}
        assert all(places[before] < places[name] for name, step in ordered.items() for before in step.after)
        runs_in = [(check.label, step.name) for step in ordered.values() for check in step.checks]
        assert sorted(label for label, _ in runs_in) == sorted(c.label for s in steps.values() for c in s.checks)
        for step in ordered.values():
            assert {table for check in step.checks for table in check.reads} <= {step.name, *step.after}
        for name in steps:
            passed = reachable([name, *ordered[name].published_after], lambda each, o=ordered: o[each].after)
            upstream = reachable([name], lambda each, s=steps: s[each].after)
            assert {dict(runs_in)[check.label] for each in upstream for check in steps[each].checks} <= passed
