#!/usr/bin/env python3
"""How long the language server takes to answer, by a real client, in projects of 10, 1,000 and 10,000 models.

Each project also gets the same small chain of models, so that one edit can be compared across sizes. The servers run
side by side and are asked in turns, so that a busy machine slows all alike.
"""

import argparse
import random
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from measuring import headwater, make_project, timed

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.editing.client import Client

ROUNDS = 30
PROBE = "models/staging/probe.sql"
QUERY = "with base as (select 1 as id, 2 as amount) select id, amount{column} from base where id > {number}"


def add_chain(folder, flavour):
    """Write the model to edit, and three that read it through a star."""
    (folder / PROBE).write_text(QUERY.format(column="", number=0))
    for number in range(3):
        parent = "{{ ref('probe') }}" if flavour == "dbt" else "staging.probe"
        (folder / f"models/staging/probe_reader_{number}.sql").write_text(f"select * from {parent}")


def seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def one_round(client, other, number):
    """Return the seconds of each kind of request. `other` is one of the project's own models."""
    client.type(other)
    text, column = client.texts[other], f", 1 as extra_{number}"
    found = {"a comment in any model": seconds(lambda: client.type(other, f"{text}\n-- {number}"))}
    found["a syntax error in any model"] = seconds(lambda: client.type(other, f"{text} (("))
    assert client.errors()
    client.type(other, text)
    client.close(other)
    found["a new column, with 3 readers"] = seconds(lambda: client.type(PROBE, QUERY.format(column=column, number=0)))
    found["a new filter"] = seconds(lambda: client.type(PROBE, QUERY.format(column=column, number=number + 1)))
    found["hover"] = seconds(lambda: client.ask("hover", PROBE, "id, am|ount"))
    found["completion"] = seconds(lambda: client.ask("completion", PROBE, "where |id"))
    unknown = QUERY.format(column=column, number="(select 1 from staging.stg_ordr_0001)")
    found["a misspelt table"] = seconds(lambda: client.type(PROBE, unknown))
    wrong = QUERY.format(column=column, number="upper(amount)")
    found["a type error"] = seconds(lambda: client.type(PROBE, wrong))
    assert client.errors()
    client.type(PROBE, QUERY.format(column=column, number=0))
    assert not client.errors()
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, nargs="+", default=[10, 1000, 10000], metavar="N")
    parser.add_argument("--flavour", choices=["headwater", "dbt"], default="headwater")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="make the projects here, or use those that are here")
    options, rows, clients = parser.parse_args(), {}, {}
    with TemporaryDirectory() as scratch, ExitStack() as stack:
        for size in options.models:
            folder = (options.keep or Path(scratch)).absolute() / f"{options.flavour}-{size}"
            if not folder.exists():
                add_chain(make_project(folder, size, options.flavour), options.flavour)
            timed(headwater("compile"), folder)
            started = time.perf_counter()
            clients[size] = stack.enter_context(Client(folder))
            clients[size].type(PROBE)
            rows.setdefault("start, after a compile", {})[size] = [time.perf_counter() - started]
        for number in range(ROUNDS):
            for size, client in clients.items():
                paths = sorted(path for path in client.root.glob("models/**/*.sql") if "probe" not in path.name)
                other = random.Random(number).choice(paths).relative_to(client.root).as_posix()
                for what, taken in one_round(client, other, number).items():
                    rows.setdefault(what, {}).setdefault(size, []).append(taken)
    print(f"| median, in ms | {' | '.join(f'{size:,} models' for size in clients)} |\n{'| --- ' * (len(clients) + 1)}|")
    for what, taken in rows.items():
        print(f"| {what} | {' | '.join(f'{median(each) * 1000:,.1f}' for each in taken.values())} |")


if __name__ == "__main__":
    main()
