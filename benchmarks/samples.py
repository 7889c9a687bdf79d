"""What a first build of the shop in daily/ costs from a sample, and from no rows, beside a whole one.

    python benchmarks/samples.py [--orders 3000000]
    scripts/with-postgres python benchmarks/samples.py --engine postgres --orders 1000000

Times are of whole commands, each into a new environment of a warehouse where nothing else is built.
"""

import argparse
import shutil
import tempfile
from contextlib import nullcontext
from pathlib import Path

from daily_data import Shop
from measuring import headwater, postgres_database, report, timed
from refresh import HERE, Warehouse

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--engine", choices=["duckdb", "postgres"], default="duckdb")
    parser.add_argument("--orders", type=int, default=3_000_000)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as scratch,
        postgres_database() if options.engine == "postgres" else nullcontext() as url,
    ):
        root = Path(shutil.copytree(HERE / "daily", Path(scratch) / "daily"))
        if url:
            with (root / "headwater.yml").open("a") as settings:
                settings.write(f"connections:\n  pg: {{type: postgres, url: '{url}'}}\n")
        Warehouse(root, url).run(Shop(options.orders).load())
        timed(headwater("compile"), root)
        seconds = {}
        for name, flags in {"1%": ["--sample", "raw.customers.id=1%"], "empty": ["--empty"], "whole": []}.items():
            seconds[name] = timed(headwater("run", "--env", "dev", *flags), root)
            timed(headwater("env", "drop", "dev"), root)
    for name in ("1%", "empty"):
        report(name, seconds[name], "whole", seconds["whole"])
