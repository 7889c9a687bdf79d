"""What a diff should count, worked out in Python."""

from collections import Counter


def in_python(old, new, names, key):
    """Return the counts of a diff, for rows that are tuples of these columns."""
    places = [names.index(name) for name in key]
    keyed = [[(tuple(row[at] for at in places), row) for row in rows] for rows in (old, new)]
    repeated = {k for rows in keyed for k, count in Counter(k for k, _ in rows).items() if count > 1 or not key}
    whole_old, whole_new = (Counter(row for k, row in rows if k in repeated) for rows in keyed)
    was, now = ({k: row for k, row in rows if k not in repeated} for rows in keyed)
    changed = [k for k in was.keys() & now.keys() if was[k] != now[k]]
    return {
        "old": len(old),
        "new": len(new),
        "added": len(now.keys() - was.keys()) + (whole_new - whole_old).total(),
        "removed": len(was.keys() - now.keys()) + (whole_old - whole_new).total(),
        "changed": len(changed),
        "changed_by_column": Counter(n for k in changed for at, n in enumerate(names) if was[k][at] != now[k][at]),
        "duplicate_keys": len(repeated) if key else 0,
    }
