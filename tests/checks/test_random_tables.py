"""Every built-in check, with random arguments on small random tables, against what the manual says of it."""

import json
import math
import random
from datetime import date
from fractions import Fraction

import pytest

from tests.checks.oracle import FORMS, NOW, ORACLES, TYPES
from tests.checks.test_built_in import LISTED, checked
from tests.seeds import seeds
from tests.workbench import table

WHOLE = [-1, 0, 1, 2, 3]
TEXTS = ["", " ", "a", "A", "a ", "it's", "a_b", "a%", "é\\", "1", *FORMS.values()]
POOLS = {
    "i": WHOLE,
    "j": WHOLE,
    "part": [1, 1, 2],
    "x": [-0.5, 0.0, 1.0, 2.5, math.nan, math.inf, -math.inf],
    "y": [-0.5, 0.0, 1.0, 2.5],
    "s": TEXTS,
    "t": TEXTS[:4],
    "d": [date(2024, 1, day) for day in range(2, 7)],
}
LISTS = ["i", "y", "s", "t", "d"]


def random_rows(rng):
    pools = {name: rng.sample([*pool, None], rng.randint(1, 4)) for name, pool in POOLS.items()}
    return [{name: rng.choice(pool) for name, pool in pools.items()} for _ in range(rng.choice([0, 1, 2, 3, 5, 8]))]


def query_of(rows):
    def cell(value, type_):
        text = "null" if value is None else "'" + str(value).replace("'", "''") + "'"
        return f"cast({text} as {type_})"

    lines = (", ".join(cell(row.get(name), type_) for name, type_ in TYPES.items()) for row in rows or [{}])
    return f"select * from (values ({'), ('.join(lines)})) as v ({', '.join(TYPES)}) where {bool(rows)}"


def random_arguments(rng):
    """Arguments for each check. No statistic that floats give only roughly can equal its bound."""
    pick = rng.choice

    def some(pool):
        return rng.sample(pool, rng.randint(1, min(3, len(pool))))

    def flags(*names):
        return {name: pick([True, False]) for name in names}

    def ends(pool):
        both = dict(zip(("min", "max"), sorted(rng.choices(pool, k=2)), strict=True))
        return {end: both[end] for end in some([*both])}

    def ranged(columns, pool=None):
        column = pick(columns)
        return {"column": column, **ends(pool or POOLS[column][:4]), **flags("inclusive")}

    def listed():
        return {"column": (column := pick(LISTS)), "values": some(POOLS[column])}

    def pair(*pairs):
        return dict(zip(("column_a", "column_b"), pick(pairs), strict=True))

    def column():
        return {"column": pick([*TYPES])}

    def count(*more):
        return pick([ends(range(10)), *({name: rng.randrange(10)} for name in ("equals", *more))])

    def parts():
        return pick([{}, {"partition_by": some(["part", "t"])}])

    rough, shares, how = [0.0137, 0.6137, 1.0137, 1.6137], [0, 0.2, 0.5, 0.6, 1], {"match_on": pick(["any", "all"])}
    regexes, likes = ["^a", "a$", r"\d", "'", "^.$", r"\\"], ["a%", "_", "%'%", r"a\%", r"%\_%", "%"]
    return {
        **{name: column() for name in ("not_null", "is_null", "at_least_one", "not_constant")},
        **{name: listed() for name in ("accepted_values", "not_accepted_values", "contains_values", "exact_values")},
        **{name: {"column": "s"} for name in FORMS},
        "primary_key": {"columns": some([*TYPES])},
        **{name: ranged(["i", "x", "y"]) for name in ("sum_between", "mean_between")},
        "between": ranged(["i", "x", "x", "d"]),
        "matches": {"column": "s", "pattern": some(regexes), **how, **flags("allow_null")},
        "not_matches": {"column": "s", "pattern": some(regexes)},
        "like": {"column": "s", "like": some(likes), **how},
        "not_like": {"column": "s", "like": some(likes)},
        "length": ranged(["s"], range(5)),
        "not_empty_string": {"column": "t", **flags("trim")},
        "expression": {"sql": some(["i < j", "i = 1 or j is null"])},
        "columns_equal": pair("ij", "st", "xy"),
        "greater_than": pair("ij", "xy", "yx", "xx") | flags("or_equal"),
        "accepted_pairs": pair("it") | {"pairs": [[pick(WHOLE), pick(POOLS["t"])] for _ in range(6)]},
        "distinct_in_row": {"columns": pick([["i", "j", "part"], ["s", "t"]])},
        "columns_sum": {"columns": some(["i", "j", "x", "y"]), "total": pick(WHOLE)},
        "unique": {"columns": some([*TYPES]), **pick([{}, flags("nulls_equal")])},
        "row_count": count("more_than"),
        "not_null_proportion": column() | ends(shares),
        "distinct_count": column() | count(),
        "distinct_proportion": ranged([*TYPES], shares),
        "most_common": listed() | flags("ties_okay"),
        "min_between": ranged(["i", "y", "d"]),
        "max_between": ranged(["i", "x", "d"]),
        "median_between": ranged(["i", "y"]),
        "stddev_between": ranged(["i", "y"], rough),
        "quantiles_between": {
            "column": pick("iy"),
            "quantiles": [25, 100],
            "lowers": [pick(WHOLE), 0],
            "uppers": [2, 2.5],
        },
        "z_score": {"column": pick("iy"), "threshold": pick(rough)},
        "distribution": {"column": "t", "distribution": {"": 0.5, "a": 0.3, "A": 0.2}, "threshold": pick(rough)},
        "kl_divergence": pair("ij", "ts") | {"threshold": pick(rough)},
        "chi_square": pair("ij", "it") | {"critical_value": pick(rough), **flags("dependent")},
        "recency": {"column": "d", "datepart": pick(["hour", "day"]), "interval": pick([1, 2, 12, 36])},
        "sequential_values": pick([{"column": "i"}, {"column": "d", "datepart": "day"}])
        | {"interval": pick([1, 2]), **parts()},
        "mutually_exclusive_ranges": {
            "lower_column": "i",
            "upper_column": "j",
            "gaps": pick(["allowed", "not_allowed", "required"]),
            **flags("zero_length_range_allowed"),
            **parts(),
        },
        "relationships": {
            "column": "i",
            "field": pick("ij"),
            **flags("allow_null"),
            **pick([{}, {"to_where": "part = 1"}]),
        },
        "equal_rowcount": {},
        "fewer_rows_than": {},
        "equality": pick([{}, {"compare_columns": some([*TYPES])}, {"exclude_columns": some([*TYPES])}]),
        "cardinality_equality": {"column": "s", "field": pick("st")},
        "has_column": {"name": pick("ixz")},
        "has_type": column() | {"type": some(sorted({*TYPES.values()}))},
        "column_count": count(),
        "has_columns": {"names": pick([[*TYPES], sorted(TYPES), ["i"]]), **flags("ordered")},
    }


def random_uses(rng, rows, other):
    """Yield each check as it is written, with the status and the number of failing rows that it must give."""
    for name, arguments in random_arguments(rng).items():
        where = rng.choice([{}, {"where": "part = 1 or i = 0"}])
        kept = [row for row in rows if not where or row["part"] == 1 or row["i"] == 0]
        written, found = arguments | where, ORACLES[name](kept, other, **arguments)
        if "to" in LISTED[name].arguments.replace(",", " ").split():
            written["to"] = "other"
        if LISTED[name].takes_mostly and rng.random() < 0.5:
            written["mostly"] = rng.choice([0, 0.5, 0.6, 0.8, 1])
        if isinstance(found, bool):
            expected = ("pass", 0) if found else ("fail", None)
        else:
            passes = (
                len(kept) - found >= Fraction(str(written["mostly"])) * len(kept) if "mostly" in written else not found
            )
            expected = ("pass" if passes else "fail", found)
        yield f"{name}: {json.dumps(written, default=str)}", expected


def test_every_check_has_an_oracle_and_arguments():
    assert ORACLES.keys() == random_arguments(random.Random(0)).keys() == LISTED.keys()


@pytest.mark.parametrize("seed", seeds(3))
def test_every_check_answers_as_the_manual_says(anywhere, seed):
    rng = random.Random(seed)
    rows = random_rows(rng)
    other = rng.choice([random_rows(rng), rows[::-1], rows[1:]])
    expected = dict(random_uses(rng, rows, other))
    anywhere.write({"models/other.sql": table(query_of(other)), "models/tested.sql": checked(query_of(rows), expected)})
    answer = anywhere.run("--now", NOW.isoformat(), status=1)
    assert [each["message"] for each in answer["errors"] if "fails" not in each["message"]] == []
    [results] = [each["checks"] for each in answer["models"] if each["name"] == "main.tested"]
    assert dict(zip(expected, ((c["status"], c["failing_rows"]) for c in results), strict=True)) == expected, rows
