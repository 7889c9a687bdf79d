"""Which random cases the property tests try.

Each test tries a few seeds from `HEADWATER_FIRST_SEED` on, which CI takes from the commit. `HEADWATER_SEEDS=100-200`
makes every test try just those.
"""

import os


def seeds(count):
    start = int(os.environ.get("HEADWATER_FIRST_SEED", "0"))
    first, _, last = os.environ.get("HEADWATER_SEEDS", f"{start}-{start + count - 1}").partition("-")
    return range(int(first), int(last or first) + 1)
