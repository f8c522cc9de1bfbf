"""Looking up boxes at times other than their own."""

import numpy as np
from numpy.typing import NDArray

from spikemot_snn.boxes.rows import Boxes
from spikemot_snn.errors import InputError

Times = NDArray[np.int64]

TICK_US = 10_000  # how often the tracker reports
_MAX_FRAMES = 20_000_000


def typical_step(steps: Times) -> int | None:
    """The period behind some steps in time. Gaps only lengthen steps, so it is a low one: the first quartile."""
    forward = steps[steps > 0]
    return int(np.quantile(forward, 0.25, method="lower")) if len(forward) else None


def report_step(rows: Boxes) -> int | None:
    """How often an identity is reported, or None if none is reported twice."""
    order = np.lexsort((rows["t"], rows["id"]))
    return typical_step(np.diff(rows["t"][order])[np.diff(rows["id"][order]) == 0])


def sample_boxes(rows: Boxes, times: Times, hold_us: int) -> Boxes:
    """At each of `times`, the latest rows less than `hold_us` old, given that time. Both must be sorted by time."""
    t = np.ascontiguousarray(rows["t"])
    if not len(t):
        return rows
    stop = t.searchsorted(times, "right")
    latest = t[stop - 1]
    start = t.searchsorted(latest)
    counts = np.where((stop > 0) & (times - latest < hold_us), stop - start, 0)
    sampled = rows.take(_spans(start, counts))
    sampled["t"] = np.repeat(times, counts)
    return sampled


def steady_frames(labelled: Times, period: int, starts: Times, length: int) -> Times:
    """Continue the rate of `labelled` through its gaps and past its ends, over `length` µs from each of `starts`."""
    steps = np.diff(labelled)
    single = np.abs(steps - period) <= 0.35 * period
    mean = float(steps[single].mean()) if single.any() else float(period)
    lengths = np.maximum(np.rint(steps / mean), 1)
    if 2 * single.sum() < len(steps) and (np.abs(steps / mean - lengths) > 0.1).any():
        raise InputError(
            "the boxes have no steady frame rate, so their empty frames are unknown; "
            "list the frames' times with --at (the box file will do if no frame is empty)"
        )
    # Frame number against time, exact at each label, with one more point far out on either side.
    reach = np.ceil((max(starts[-1] + length, labelled[-1]) - min(starts[0], labelled[0])) / mean) + 1
    numbers = np.cumsum([-reach, reach, *lengths, reach])
    offsets = np.concatenate([[-reach * mean], labelled - labelled[0], [np.ptp(labelled) + reach * mean]])
    first = np.floor(np.interp(starts - labelled[0], offsets, numbers)).astype(np.int64)
    last = np.ceil(np.interp(starts + length - labelled[0], offsets, numbers)).astype(np.int64)
    if (last - first).sum() > _MAX_FRAMES:
        raise InputError(f"a frame every {period} µs makes too many frames; are all times in microseconds?")
    wanted = np.unique(_spans(first, last - first + 1))
    return np.asarray(labelled[0] + np.rint(np.interp(wanted, numbers, offsets)).astype(np.int64))


def _spans(starts: Times, counts: Times) -> Times:
    """`counts[i]` successive integers from each `starts[i]`, joined."""
    return np.asarray(np.repeat(starts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum()))
