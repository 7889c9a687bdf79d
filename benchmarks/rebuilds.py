"""How many tables a one-column edit in staging rebuilds, beside all the tables downstream of the edited model.

    python benchmarks/rebuilds.py [--models 1000] [--edits 200]

The second number is what dbt's `state:modified+` selects.
"""

import argparse
import random
import re
import tempfile
from pathlib import Path

from measuring import make_project

from headwater import Project

COLUMN = re.compile(r"^ +(?P<expression>(?:cast|lower)\(.*\)) as (?!id|parent_id)\w+,?$", re.M)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--models", type=int, default=1000)
    parser.add_argument("--edits", type=int, default=200)
    options, rng = parser.parse_args(), random.Random(0)
    with tempfile.TemporaryDirectory() as folder:
        root = make_project(Path(folder, "project"), options.models)
        project = Project(root)
        project.run()
        models, rebuilt, downstream = project.models(), 0, 0
        for _ in range(options.edits):
            path = rng.choice(sorted(root.glob("models/staging/*.sql")))
            text = path.read_text()
            start, end = rng.choice(list(COLUMN.finditer(text))).span("expression")
            path.write_text(f"{text[:start]}coalesce({text[start:end]}, null){text[end:]}")
            rebuilt += sum(each.materialized == "table" for each in project.plan().planned)
            path.write_text(text)
            reached = {f"staging.{path.stem}"}
            for model in models:
                if not reached.isdisjoint(model.parents):
                    reached.add(model.name)
            downstream += len(reached) - 1
    print(
        f"{options.edits} edits: {rebuilt:,} tables rebuilt, {downstream:,} downstream; ratio {rebuilt / downstream:.3f}"
    )


if __name__ == "__main__":
    main()
