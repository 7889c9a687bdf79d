"""After every run, each table equals the same query over the sources as they are."""

import itertools
import random
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.runner.refresh.random_queries import SOURCES, random_change, random_query, random_rows
from tests.seeds import seeds
from tests.workbench import model, table

FUSED = Path(__file__).parent.parent / "crashes" / "fused.py"
MODELS = 7


class Chain:
    """A project of random models, beside plain views of the same queries."""

    def __init__(self, project, seed):
        self.project, self.random = project, random.Random(seed)
        self.queries, self.kinds, self.said = {}, {}, []
        project.sql("create schema raw")
        for name in SOURCES:
            project.sql(
                f"create table {name} (a int, b int, c int, unused int); "
                f"insert into {name} values {random_rows(self.random, 12)}"
            )
        # A source that is a view has no place in storage to go by.
        project.sql("create view raw.viewed as select a, b, c from raw.s0 where a is distinct from 0")
        for number in range(MODELS):
            self.kinds[f"m.t{number}"] = self.random.choice(["view", "table", "table", "table"])
            self.write(f"m.t{number}")

    def write(self, name):
        """Give a model a new query, which gives few enough rows to be read further down."""
        earlier = [*SOURCES, "raw.viewed", *(each for each in self.queries if each < name)]
        while True:
            query = random_query(self.random, earlier)
            query = re.sub(r"select \* from (raw\.s\d)", r"select a, b, c from \1", query)
            if len(self.expected(name, self.queries | {name: query})) <= 60:
                break
        self.queries[name] = query
        mode = self.random.choice(["partial"] * 6 + ["auto", "full"])
        text = model(query, f"materialized: {self.kinds[name]}\nrefresh: {mode}")
        self.project.write({f"models/{name.replace('.', '/')}.sql": text})
        self.said.append(f"{name} ({self.kinds[name]}, {mode}): {query}")

    def expected(self, name, queries):
        steps = ", ".join(f"{each} as materialized ({queries[each]})" for each in sorted(queries) if each <= name)
        return self.project.rows(re.sub(r"\bm\.t(\d)", r"m_t\1", f"(with {steps} select * from {name}) as plain"))

    def change(self):
        for _ in range(self.random.randint(1, 3)):
            self.said.append(random_change(self.random))
            self.project.sql(self.said[-1])

    def run(self, *arguments):
        self.said.append(f"run {' '.join(arguments)}")
        return self.project.run(*arguments)

    def verify(self, schema="m"):
        for name in self.queries:
            found = self.project.rows(name.replace("m.", f"{schema}."))
            assert found == self.expected(name, self.queries), "\n".join([name, *self.said])

    def disturb(self):
        """Do one of the things that happen between scheduled runs."""
        name, draw = self.random.choice(list(self.queries)), self.random.random()
        if draw < 0.2:
            self.run(name)
        elif draw < 0.3:
            self.write(name)
        elif draw < 0.45:
            self.run("--env", "dev")
            self.verify("m__dev")
            shown = {each: self.project.rows(each.replace("m.", "m__dev.")) for each in self.stored()}
            self.change()
            self.run()
            assert shown == {each: self.project.rows(each.replace("m.", "m__dev.")) for each in shown}

    def stored(self):
        return [name for name, kind in self.kinds.items() if kind == "table"]


def in_part(answer):
    return sum(each["refresh"] == "partial" for each in answer["models"])


@pytest.mark.parametrize("seed", seeds(2))
@pytest.mark.slow
def test_each_table_equals_a_build_from_scratch(anywhere, seed):
    chain = Chain(anywhere, seed)
    chain.run()
    for _ in range(6):
        chain.change()
        chain.disturb()
        chain.change()
        chain.run()
        chain.verify()
    assert {each["status"] for each in chain.run()["models"]} == {"unchanged"}


@pytest.mark.slow
def test_the_random_chains_are_mostly_refreshed_in_part(project):
    chain = Chain(project, 1)
    chain.run()
    answers = [chain.change() or chain.run() for _ in range(4)]
    built = sum(each["refresh"] is not None for answer in answers for each in answer["models"])
    assert sum(map(in_part, answers)) * 2 > built


@pytest.mark.slow
@pytest.mark.parametrize("seed", seeds(2))
def test_a_run_can_be_killed_between_any_two_steps(anywhere, seed):
    chain = Chain(anywhere, seed)
    chain.run()
    for _ in range(4):
        chain.change()
        step = chain.random.randrange(70)
        chain.said.append(f"killed before step {step}")
        command = [sys.executable, FUSED, str(step), "run", "--project", anywhere.root]
        assert subprocess.run(command, capture_output=True, check=False).returncode in (0, -9)
        if chain.random.random() < 0.5:
            chain.change()
        chain.run()
        chain.verify()


@pytest.mark.postgres
@pytest.mark.parametrize("seed", seeds(3))
def test_a_source_can_be_written_during_a_run(postgres, seed, monkeypatch):
    """The writes are taken back after the run, so a table that has read one and not recorded it stays wrong."""
    from headwater.engines.postgres.session import PostgresSession

    chain = Chain(postgres, seed)
    chain.run()
    for _ in range(4):
        chain.change()
        postgres.sql(";".join(f"create table {name}_was as table {name}" for name in SOURCES))
        sent, moments, execute = itertools.count(), set(chain.random.sample(range(120), 6)), PostgresSession.execute

        def with_writes(session, sql, sent=sent, moments=moments, execute=execute):
            if next(sent) in moments:
                chain.change()
            return execute(session, sql)

        with monkeypatch.context() as patch:
            patch.setattr(PostgresSession, "execute", with_writes)
            chain.run()
        for name in SOURCES:
            back = f"delete from {name}; insert into {name} table {name}_was;" * (chain.random.random() < 0.7)
            postgres.sql(f"{back} drop table {name}_was")
        chain.run()
        chain.verify()


@pytest.mark.postgres
def test_a_write_that_a_run_has_read_and_that_is_taken_back_leaves_every_table_below(postgres, monkeypatch):
    from headwater.runner.run import Runner

    postgres.sql("create table base as select 1 as n; create view seen as select n from base")
    parents = {"a": "public.seen", "b": "m.a", "c": "m.b"}
    postgres.write({f"models/m/{name}.sql": table(f"select n from {parent}") for name, parent in parents.items()}).run()
    postgres.sql("update base set n = 2")

    def begin_after_a_write(runner, begin=Runner.begin):
        postgres.sql("update base set n = 3")
        begin(runner)

    with monkeypatch.context() as patch:
        patch.setattr(Runner, "begin", begin_after_a_write)
        postgres.run()
    assert postgres.rows("m.c") == [(3,)]
    postgres.sql("update base set n = 2")
    postgres.run()
    assert [postgres.rows(f"m.{name}") for name in parents] == [[(2,)]] * 3
    assert {each["status"] for each in postgres.run()["models"]} == {"unchanged"}
