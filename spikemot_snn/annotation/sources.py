"""What a new project starts from: its frames' times, proposals and earlier labels."""

import contextlib

import numpy as np
from numpy.typing import ArrayLike

from spikemot_snn.annotation.edits import MAX_CLASS
from spikemot_snn.annotation.journal import Changes
from spikemot_snn.annotation.labels import Label, Track
from spikemot_snn.annotation.proposals import link
from spikemot_snn.boxes import Boxes, ltwh
from spikemot_snn.boxes.clipping import inside
from spikemot_snn.boxes.sampling import TICK_US, Times, report_step, sample_boxes, steady_frames, typical_step
from spikemot_snn.errors import InputError
from spikemot_snn.events import Recording
from spikemot_snn.events.frames import Frames

DEFAULT_STEP_US = 50_000
MAX_FRAMES = 200_000
_SHORTEST_FOLLOWED_US = 20_000  # nobody wants to confirm a hundred boxes a second
_LONGEST_HOLD_US = 100_000
_MARGIN_US = 1_000_000


def frame_times(
    recording: Recording,
    times: ArrayLike | None,
    every_us: int | None,
    labels: Boxes | None = None,
    frames: Frames | None = None,
    proposals: Boxes | None = None,
) -> Times:
    """The times to label, from the first of these arguments that has any to offer."""
    if recording.start_us == recording.end_us:
        raise InputError(f"{recording.path} has no events, or all are at one time")
    if times is not None:
        chosen = np.unique(np.asarray(times, np.int64))
        check_overlap(recording, chosen, "the times")
    elif every_us is not None:
        chosen = _grid(recording, every_us)
    elif labels is not None and len(labels):
        chosen = _continued(recording, np.unique(labels["t"]), "the labels")
    elif frames is not None:
        check_overlap(recording, frames.times, "the frames")
        known = np.unique(frames.times)
        stride = -(-_SHORTEST_FOLLOWED_US // (typical_step(np.diff(known)) or DEFAULT_STEP_US))
        chosen = _near(recording, known)[::stride]
    elif proposals is not None and (typical_step(np.diff(np.unique(proposals["t"]))) or 0) >= _SHORTEST_FOLLOWED_US:
        chosen = _near(recording, _continued(recording, np.unique(proposals["t"]), "the proposals"))
    else:
        chosen = _grid(recording, DEFAULT_STEP_US)
    _check_count(len(chosen))
    return chosen


def check_overlap(recording: Recording, times: Times, what: str) -> None:
    if not len(times):
        raise InputError(f"{what} are empty")
    if not len(_near(recording, times)):
        raise InputError(
            f"{what}, from {times[0]} to {times[-1]} µs, miss the recording, "
            f"which runs from {recording.start_us} to {recording.end_us} µs"
        )


def _near(recording: Recording, times: Times) -> Times:
    return times[(times >= recording.start_us - _MARGIN_US) & (times <= recording.end_us + _MARGIN_US)]


def _check_count(count: int) -> None:
    if count > MAX_FRAMES:
        raise InputError(f"a project holds at most {MAX_FRAMES:,} frames, not {count:,}; see --every and --at")


def _grid(recording: Recording, step: int) -> Times:
    if not 0 < step < 2**40:
        raise InputError(f"frames cannot be {step} µs apart")
    first = recording.start_us // step + 1
    last = max(recording.end_us // step, first)
    _check_count(last - first + 1)
    return np.minimum(np.arange(first, last + 1) * step, recording.end_us)  # which may come before the first step


def _continued(recording: Recording, given: Times, what: str) -> Times:
    """The given times, and more at their rate through the whole recording, if they have a steady one."""
    check_overlap(recording, given, what)
    start, end = recording.start_us, recording.end_us
    with contextlib.suppress(InputError):
        steady = steady_frames(given, typical_step(np.diff(given)) or DEFAULT_STEP_US, np.array([start]), end - start)
        return np.union1d(given, steady[(steady > start) & (steady <= end)])
    return given


def linked_proposals(rows: Boxes, times: Times, sensor_size: tuple[int, int]) -> Boxes:
    """The nearest proposals to each frame, cut to the picture. Tracks keep their identities; detections are linked."""
    rows = rows[np.argsort(rows["t"], kind="stable")]
    hold = min(typical_step(np.diff(rows["t"])) or TICK_US, _LONGEST_HOLD_US)
    near = sample_boxes(rows, times + hold // 2, hold)
    if len(rows) and not len(near):
        raise InputError(f"no proposal is near a frame: they start at {rows['t'][0]} µs, and frames at {times[0]} µs")
    cut = inside(near, sensor_size)
    cut = cut[(cut["width"] >= 1) & (cut["height"] >= 1)]
    cut["t"] -= hold // 2
    cut["class"] = cut["class"].clip(0, MAX_CLASS)
    if len(near) and not len(cut):
        raise InputError("no proposal covers a whole pixel of the picture; boxes are in pixels, not fractions")
    are_tracks = (cut["id"] >= 0).all() and report_step(cut) and len(np.unique(cut[["t", "id"]])) == len(cut)
    return cut if are_tracks else link(cut)


def imported_labels(rows: Boxes, times: Times) -> Changes:
    """Earlier labels as journal items. The frames between their first and last count as labelled."""
    between = ~np.isin(rows["t"], times)
    if between.any():
        raise InputError(f"there is a label at {rows['t'][between][0]} µs, which is not the time of a frame")
    if (rows["id"] < 0).any():
        raise InputError("the labels have boxes without an identity; pass detections as --proposals")
    if ((rows["class"] < 0) | (rows["class"] > MAX_CLASS)).any():
        raise InputError(f"the labels have a class outside 0 to {MAX_CLASS}")
    frames = times.searchsorted(rows["t"]).tolist()
    items: Changes = {("seen", n): True for n in set(range(min(frames, default=0), max(frames, default=0))) - {*frames}}
    columns = zip(rows["id"].tolist(), rows["class"].tolist(), frames, ltwh(rows).round(2).tolist(), strict=True)
    for serial, (identity, number, frame, box) in enumerate(columns, 1):
        if items.setdefault(("track", identity), Track(number)) != Track(number):
            raise InputError(f"the labels give identity {identity} more than one class")
        items["label", serial] = Label(identity, frame, box)
    return items
