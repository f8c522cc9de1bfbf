"""Looking up boxes at times other than their own."""

import numpy as np
from numpy.typing import NDArray

from spikemot_snn.boxes.rows import Boxes

Times = NDArray[np.int64]

TICK_US = 10_000  # how often the tracker reports


def typical_step(steps: Times) -> int | None:
    """The period behind some steps in time. Gaps only lengthen steps, so it is a low one: the first quartile."""
    forward = steps[steps > 0]
    return int(np.quantile(forward, 0.25, method="lower")) if len(forward) else None


def report_step(rows: Boxes) -> int | None:
    """How often an identity is reported, or None if none is reported twice."""
    ordered = rows[np.lexsort((rows["t"], rows["id"]))]
    return typical_step(np.diff(ordered["t"])[np.diff(ordered["id"]) == 0])


def sample_boxes(rows: Boxes, times: Times, hold_us: int) -> Boxes:
    """At each of `times`, the latest rows less than `hold_us` old, given that time. Both must be sorted by time."""
    t = np.ascontiguousarray(rows["t"])
    if not len(t):
        return rows
    stop = t.searchsorted(times, "right")
    latest = t[stop - 1]
    start = t.searchsorted(latest)
    counts = np.where((stop > 0) & (times - latest < hold_us), stop - start, 0)
    sampled = rows[spans(start, counts)]
    sampled["t"] = np.repeat(times, counts)
    return sampled


def spans(starts: Times, counts: Times) -> Times:
    """`counts[i]` successive integers from each `starts[i]`, joined."""
    return np.repeat(starts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())
