"""Time in files: its unit, its order and its wrapping."""

import numpy as np

from spikemot_snn.errors import InputError
from spikemot_snn.events.columns import Array, integers
from spikemot_snn.events.compiled import kernel
from spikemot_snn.events.names import MICROSECONDS_PER

MAX_STEP_BACK_US = 100_000
_WRAP_US = 2**32
_LONGEST_GAP_AT_WRAP_US = 60_000_000
_LATEST_US = 10**17  # Unix time in microseconds stays below this, and in nanoseconds above it.


def guess_unit(times: Array) -> str:
    """Whole numbers are microseconds and decimals are seconds, unless the first `times` make that absurd."""
    if not len(times):
        return "us"
    whole = times.dtype.kind != "f" or np.array_equal(times, np.floor(times))
    unit = "us" if whole else "s"
    too_late = abs(float(times[0])) * MICROSECONDS_PER[unit] > _LATEST_US
    too_slow = not whole and len(times) >= 100 and np.median(np.diff(times)) > 0.1
    if too_late or too_slow:
        raise InputError(
            f"times from {times[0]} to {times[-1]} do not look like {'microseconds' if whole else 'seconds'}; "
            "give their unit with --time-unit"
        )
    return unit


def to_microseconds(times: Array, unit: str, offset_us: int = 0) -> Array:
    """int64 microseconds, with the offset added after widening so that nothing wraps."""
    if times.dtype.kind == "f":
        times = np.rint(times.astype(np.float64, copy=False) * MICROSECONDS_PER[unit])
    elif unit == "ns":
        times = times // np.int64(1000) if times.dtype != np.uint64 else times // 1000
    elif unit != "us":
        times = times * MICROSECONDS_PER[unit]
    times = integers(times, "t")
    return np.add(times, offset_us, dtype=np.int64) if offset_us else times.astype(np.int64, copy=False)


@kernel
def largest_step_back(t: Array) -> int:
    """How far time falls from one event to the next, at most; 0 if it never does."""
    step = 0
    for i in range(len(t) - 1):
        step = max(step, t[i] - t[i + 1])
    return step


class Clock:
    """Follows time through a file: undoes the wrap of a 32-bit counter, and refuses any other leap backwards."""

    def __init__(self) -> None:
        self._previous: int | None = None
        self._offset = 0

    def follow(self, t: Array) -> Array:
        previous = int(t[0]) if self._previous is None else self._previous
        self._previous = int(t[-1])
        if max(previous - int(t[0]), largest_step_back(t)) <= MAX_STEP_BACK_US:
            return t + self._offset if self._offset else t
        steps = np.diff(t, prepend=previous)
        # An event that is late across the wrap steps forward by nearly 2**32 and back again.
        wraps = -np.sign(steps) * (np.abs(np.abs(steps) - _WRAP_US) < _LONGEST_GAP_AT_WRAP_US)
        leaps = np.flatnonzero(steps + wraps * _WRAP_US < -MAX_STEP_BACK_US)
        if len(leaps):
            after = t[leaps[0]]
            raise InputError(
                f"time runs backwards from {after - steps[leaps[0]]} to {after} µs; "
                "if the events are one recording out of order, --sort sorts them"
            )
        offsets: Array = self._offset + np.cumsum(wraps) * _WRAP_US
        self._offset = int(offsets[-1])
        return t + offsets
