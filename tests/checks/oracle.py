"""What the manual says of each built-in check, in plain Python.

An oracle takes the rows that `where` keeps, the other table's rows, and the check's arguments. It returns the number of
failing rows, or for a check of the whole table whether it holds.
"""

import math
import re
import statistics
from collections import Counter
from datetime import datetime, time, timedelta
from itertools import combinations, pairwise

NOW = datetime(2024, 1, 6, 12)
ORACLES = {}
TYPES = {
    **dict.fromkeys(("i", "j", "part"), "integer"),
    **dict.fromkeys(("x", "y"), "double precision"),
    **dict.fromkeys(("s", "t"), "text"),
    "d": "date",
}
FORMS = {
    "valid_email": "a@b.nl",
    "valid_url": "https://a.nl/x",
    "valid_uuid": "123e4567-e89b-12d3-a456-426614174000",
    "valid_http_method": "GET",
}
"""The one text in the random tables that has each form."""


def oracle(function):
    ORACLES[function.__name__] = function
    return function


def values_in(rows, column):
    return [row[column] for row in rows if row[column] is not None]


def tuples_in(rows, columns):
    return [tuple(row[column] for column in columns) for row in rows]


def complete(rows, columns):
    return [each for each in tuples_in(rows, columns) if None not in each]


def in_range(value, min=None, max=None, equals=None, more_than=None, inclusive=True):  # noqa: A002
    if value is None:
        return True
    above = min is None or value > min or (inclusive and value == min)
    below = max is None or value < max or (inclusive and value == max)
    return above and below and equals in (None, value) and (more_than is None or value > more_than)


def finds(patterns, text):
    return [bool(re.search(pattern, text)) for pattern in patterns]


def is_like(patterns, text):
    marks = {"%": ".*", "_": "."}
    pieces = (re.findall(r"\\.|.", pattern) for pattern in patterns)
    return finds(["^" + "".join(marks.get(p) or re.escape(p[-1]) for p in each) + "$" for each in pieces], text)


def each_value(passes):
    def failing(rows, other, column, allow_null=True, **given):
        return sum(not (allow_null if row[column] is None else passes(row[column], **given)) for row in rows)

    return failing


def all_values(holds):
    return lambda rows, other, column, **given: holds(values_in(rows, column), **given)


def statistic(compute, fewest=1):
    return all_values(lambda found, **ends: len(found) < fewest or in_range(compute(found), **ends))


def quantile(numbers, percent):
    ordered, place = sorted(numbers), (len(numbers) - 1) * percent / 100
    low, high = ordered[math.floor(place)], ordered[math.ceil(place)]
    return low + (high - low) * (place % 1)


def shares(found):
    return {value: count / len(found) for value, count in Counter(found).items()}


def is_near(found, wanted, threshold):
    terms = (p * math.log(p / wanted[value]) if wanted.get(value) else math.inf for value, p in shares(found).items())
    return sum(terms) < threshold


MATCH_ON = {"any": any, "all": all}
ORACLES |= {
    "not_null": lambda rows, other, column: len(rows) - len(values_in(rows, column)),
    "is_null": each_value(lambda value: False),
    "accepted_values": each_value(lambda value, values: value in values),
    "not_accepted_values": each_value(lambda value, values: value not in values),
    "between": each_value(in_range),
    "matches": each_value(lambda text, pattern, match_on: MATCH_ON[match_on](finds(pattern, text))),
    "not_matches": each_value(lambda text, pattern: not any(finds(pattern, text))),
    "like": each_value(lambda text, like, match_on: MATCH_ON[match_on](is_like(like, text))),
    "not_like": each_value(lambda text, like: not any(is_like(like, text))),
    "length": each_value(lambda text, **ends: in_range(len(text), **ends)),
    "not_empty_string": each_value(lambda text, trim: text.strip(" ") if trim else text),
    **{name: each_value(text.__eq__) for name, text in FORMS.items()},
    "row_count": lambda rows, other, **ends: in_range(len(rows), **ends),
    "at_least_one": all_values(bool),
    "not_constant": all_values(lambda found: len(set(found)) > 1),
    "distinct_count": statistic(lambda found: len(set(found)), fewest=0),
    "distinct_proportion": statistic(lambda found: len(set(found)) / len(found)),
    "contains_values": all_values(lambda found, values: set(found) >= set(values)),
    "exact_values": all_values(lambda found, values: set(found) == set(values)),
    "min_between": statistic(min),
    "max_between": statistic(lambda found: math.nan if math.nan in found else max(found)),
    "sum_between": statistic(sum),
    "mean_between": statistic(lambda found: sum(found) / len(found)),
    "median_between": statistic(statistics.median),
    "stddev_between": statistic(statistics.stdev, fewest=2),
    "distribution": all_values(lambda found, distribution, threshold: is_near(found, distribution, threshold)),
    "equal_rowcount": lambda rows, other: len(rows) == len(other),
    "fewer_rows_than": lambda rows, other: len(rows) < len(other),
    "has_column": lambda rows, other, name: name in TYPES,
    "has_type": lambda rows, other, **given: TYPES[given["column"]] in given["type"],
    "column_count": lambda rows, other, **ends: in_range(len(TYPES), **ends),
    "has_columns": lambda rows, other, names, ordered: names == [*TYPES] if ordered else {*names} == {*TYPES},
}


@oracle
def expression(rows, other, sql):
    is_false = {
        "i < j": lambda i, j: None not in (i, j) and i >= j,
        "i = 1 or j is null": lambda i, j: j is not None and i not in (1, None),
    }
    return sum(any(is_false[each](row["i"], row["j"]) for each in sql) for row in rows)


@oracle
def columns_equal(rows, other, column_a, column_b):
    return sum(a != b for a, b in tuples_in(rows, [column_a, column_b]))


@oracle
def greater_than(rows, other, column_a, column_b, or_equal):
    return sum(not (a >= b if or_equal else a > b) for a, b in complete(rows, [column_a, column_b]))


@oracle
def accepted_pairs(rows, other, column_a, column_b, pairs):
    return sum([*pair] not in pairs for pair in complete(rows, [column_a, column_b]))


@oracle
def distinct_in_row(rows, other, columns):
    return sum(any(a is not None and a == b for a, b in combinations(row, 2)) for row in tuples_in(rows, columns))


@oracle
def columns_sum(rows, other, columns, total):
    return sum(sum(row) != total for row in complete(rows, columns))


@oracle
def unique(rows, other, columns, nulls_equal=None):
    counts_nulls = len(columns) > 1 if nulls_equal is None else nulls_equal
    return sum(n for n in Counter((tuples_in if counts_nulls else complete)(rows, columns)).values() if n > 1)


@oracle
def primary_key(rows, other, columns):
    return sum(n for key, n in Counter(tuples_in(rows, columns)).items() if n > 1 or None in key)


@oracle
def not_null_proportion(rows, other, column, **ends):
    return not rows or in_range(len(values_in(rows, column)) / len(rows), **ends)


@oracle
def most_common(rows, other, column, values, ties_okay):
    modes = statistics.multimode(values_in(rows, column))
    return not modes or (any if ties_okay else all)(mode in values for mode in modes)


@oracle
def quantiles_between(rows, other, column, quantiles, lowers, uppers):
    found, ranges = values_in(rows, column), zip(quantiles, lowers, uppers, strict=True)
    return not found or all(lower <= quantile(found, percent) <= upper for percent, lower, upper in ranges)


@oracle
def z_score(rows, other, column, threshold):
    found = values_in(rows, column)
    if len(set(found)) < 2:
        return 0
    return sum(abs(value - statistics.mean(found)) >= threshold * statistics.stdev(found) for value in found)


@oracle
def kl_divergence(rows, other, column_a, column_b, threshold):
    return is_near(values_in(rows, column_a), shares(values_in(rows, column_b)), threshold)


@oracle
def chi_square(rows, other, column_a, column_b, critical_value, dependent):
    pairs = complete(rows, [column_a, column_b])
    of_a, of_b = Counter(a for a, _ in pairs), Counter(b for _, b in pairs)
    expected = {(a, b): of_a[a] * of_b[b] / len(pairs) for a in of_a for b in of_b}
    found = sum((pairs.count(pair) - count) ** 2 / count for pair, count in expected.items())
    return not pairs or (found > critical_value) == dependent


@oracle
def recency(rows, other, column, datepart, interval):
    oldest = NOW - timedelta(**{f"{datepart}s": interval})
    return any(datetime.combine(day, time()) >= oldest for day in values_in(rows, column))


def partitions(rows, partition_by):
    keys = tuples_in(rows, partition_by)
    return [[row for row, key in zip(rows, keys, strict=True) if key == each] for each in set(keys)]


@oracle
def sequential_values(rows, other, column, interval, datepart=None, partition_by=()):
    step = timedelta(days=interval) if datepart else interval
    runs = (sorted(values_in(part, column)) for part in partitions(rows, partition_by))
    return sum(after - before != step for run in runs for before, after in pairwise(run))


@oracle
def mutually_exclusive_ranges(
    rows, other, lower_column, upper_column, gaps, zero_length_range_allowed, partition_by=()
):
    failing = 0
    for part in partitions(rows, partition_by):
        ends = tuples_in(part, [lower_column, upper_column])
        ranges = sorted((start, math.inf if end is None else end) for start, end in ends if start is not None)
        for (start, end), (following, _) in pairwise([*ranges, (None, None)]):
            is_forward = start < end or (zero_length_range_allowed and start == end)
            is_apart = following is None or (
                gaps != "required" if end == following else end < following and gaps != "not_allowed"
            )
            failing += not (is_forward and is_apart)
    return failing


@oracle
def relationships(rows, other, column, field, allow_null, to_where=None):
    known = values_in([row for row in other if not to_where or row["part"] == 1], field)
    return each_value(known.__contains__)(rows, other, column, allow_null)


def surplus(ours, theirs):
    return ((Counter(ours) - Counter(theirs)) + (Counter(theirs) - Counter(ours))).total()


@oracle
def equality(rows, other, compare_columns=TYPES, exclude_columns=()):
    columns = [name for name in compare_columns if name not in exclude_columns]
    return surplus(tuples_in(rows, columns), tuples_in(other, columns))


@oracle
def cardinality_equality(rows, other, column, field):
    return surplus(tuples_in(rows, [column]), tuples_in(other, [field]))
