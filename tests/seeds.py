"""How many random cases the property tests try. `HEADWATER_SEEDS=100-200` tries those seeds instead."""

import os


def seeds(count):
    first, _, last = os.environ.get("HEADWATER_SEEDS", f"0-{count - 1}").partition("-")
    return range(int(first), int(last or first) + 1)
