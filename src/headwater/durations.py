"""Lengths of time, as settings and flags write them."""

import re

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_AMOUNT = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,9})?) ?(ms|[smhdw]) ?")
_LONGEST_DURATION = 100 * 366 * 86400


def seconds_in(written: str) -> float | None:
    """`30s`, `6h` or `1h30m`, in seconds. None for anything else."""
    amounts = _AMOUNT.findall(written)
    seconds = sum(float(amount) * _SECONDS[unit] for amount, unit in amounts)
    return seconds if amounts and not _AMOUNT.sub("", written) and seconds <= _LONGEST_DURATION else None
