"""What people call the four columns, and the time units that they write beside them."""

import re
from collections.abc import Iterable
from functools import lru_cache

from spikemot_snn.errors import InputError

MICROSECONDS_PER = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}

_FIELDS = {
    "t": ("t", "ts", "time", "times", "timestamp", "timestamps"),
    "x": ("x", "xs", "col", "column"),
    "y": ("y", "ys", "row"),
    "p": ("p", "ps", "pol", "polarity", "polarities", "on", "sign"),
}
_UNITS = {
    "s": ("s", "sec", "secs", "second", "seconds"),
    "ms": ("ms", "msec", "millis", "milliseconds"),
    "us": ("us", "usec", "micros", "microseconds"),
    "ns": ("ns", "nsec", "nanos", "nanoseconds"),
}


def _lookup(name: str, table: dict[str, tuple[str, ...]]) -> str | None:
    words = re.findall("[a-z]+", re.sub("[µμ]", "u", name.lower()))
    return next((key for word in words for key, spellings in table.items() if word in spellings), None)


def field_of(name: str) -> str | None:
    """Which of `t`, `x`, `y` and `p` a name such as `Timestamp (us)` or `events/xs` stands for."""
    return _lookup(name, _FIELDS)


def unit_of(name: str) -> str | None:
    """The time unit in a name such as `t_us` or `time [s]`."""
    return _lookup(name, _UNITS)


def has_fields(names: Iterable[str]) -> bool:
    return {field_of(name) for name in names} >= set("txyp")


@lru_cache(maxsize=64)
def match_fields(names: tuple[str, ...]) -> tuple[str, ...]:
    """The names of `t, x, y, p`, in that order. A bare name wins over a longer one, so `t` beats `t_offset`."""
    matched = []
    for field, spellings in _FIELDS.items():
        found = [name for name in names if name.lower() == field] or [
            name for name in names if name.lower() in spellings
        ]
        found = found or [name for name in names if field_of(name) == field]
        if len(found) != 1:
            fault = "several columns" if found else "no column"
            raise InputError(f"{fault} for {field} among {', '.join(names) or 'no names'}")
        matched += found
    return tuple(matched)


# Header cells as `spikemot_snn.tables` gives them, without case or punctuation, and the same with the words apart.
SQUEEZED_NAMES = {
    f"{prefix}{name}{suffix}": f"{name} {suffix}".strip()
    for field, names in _FIELDS.items()
    for name in names
    for prefix in ("", "event", "events", "pixel")
    for suffix in ("", *(sum(_UNITS.values(), ()) if field == "t" else ("px", "pixel", "pixels", "pos", "coord", "01")))
} | {name: name for names in _FIELDS.values() for name in names}
