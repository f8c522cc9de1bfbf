"""Which times are scored, and which track rows answer for each.

A box file has no row for an empty frame, so neither file shows its whole clock. Tracks that were made at the labels'
times are compared time for time. Tracks on a clock of their own are sampled at the labels' frames, empty ones included.
"""

import numpy as np

from spikemot_snn.boxes import Boxes
from spikemot_snn.boxes.sampling import TICK_US, Times, report_step, sample_boxes, steady_frames, typical_step
from spikemot_snn.errors import InputError

_FAR_APART_US = 60_000_000


def align(labels: Boxes, tracks: Boxes, times: Times | None) -> tuple[Boxes, Boxes]:
    """The labels and the tracks at the scored times, which are `times` if given. All must be sorted by time."""
    labelled, reported = np.unique(labels["t"]), np.unique(tracks["t"])
    frames = labelled if times is None else np.union1d(labelled, times)
    _check_clocks(frames, reported)
    step = report_step(tracks)
    period = typical_step(np.diff(frames)) or step or TICK_US
    slack = int(min(period, step or period) > 100)  # frame times that are not whole microseconds round either way
    if _share_a_clock(frames, period, reported, step, slack):
        hold = 2 * slack + 1
        if times is None:
            times = np.union1d(labelled, reported[_distance(reported, labelled) > slack])
    else:
        hold = min(step or TICK_US, typical_step(np.diff(reported)) or TICK_US)
        if times is None:
            times = np.union1d(labelled, steady_frames(labelled, period, reported - slack, hold))
    scored_labels = _sample(labels, times, slack, 2 * slack + 1)
    if len(labels) and not len(scored_labels):
        raise InputError(f"no label is at any of the {len(times)} times to score; the first is at {labelled[0]} µs")
    return scored_labels, _sample(tracks, times, slack, hold)


def _sample(rows: Boxes, times: Times, slack: int, hold: int) -> Boxes:
    sampled = sample_boxes(rows, times + slack, hold)
    sampled["t"] -= slack
    return sampled


def _check_clocks(frames: Times, reported: Times) -> None:
    if len(frames) and len(reported):
        apart = max(frames[0], reported[0]) - min(frames[-1], reported[-1])
        if apart > max(_FAR_APART_US, np.ptp(frames), np.ptp(reported)):
            raise InputError(
                f"the labels ({frames[0]} to {frames[-1]} µs) and the tracks ({reported[0]} to {reported[-1]} µs) "
                "are on different clocks"
            )


def _distance(times: Times, frames: Times) -> Times:
    """From each time to the nearest frame."""
    if not len(frames):
        return np.full(len(times), np.iinfo(np.int64).max)
    after = frames.searchsorted(times).clip(max=len(frames) - 1)
    return np.asarray(np.minimum(np.abs(frames[after] - times), np.abs(frames[(after - 1).clip(min=0)] - times)))


def _share_a_clock(frames: Times, period: int, reported: Times, step: int | None, slack: int) -> bool:
    if step == TICK_US and period < 0.75 * TICK_US:
        return False  # labels at 200 Hz fall on every tick, yet the tracker has not missed the frames between
    distance = _distance(reported, frames)
    if not len(frames) or (distance <= slack).all():
        return True
    if step is not None and step < 0.75 * period:
        return False
    near = distance[2 * distance < period]
    return bool((near <= slack).sum() >= 0.75 * len(near))
