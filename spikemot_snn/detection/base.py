"""What the tracker asks of a source of detections, and the two simplest ones."""

import copy
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from torch import Tensor
from torch.nn import functional

from spikemot_snn.boxes import BOX_DTYPE, Boxes, ltwh, make_boxes
from spikemot_snn.detection.frames import ENCODERS
from spikemot_snn.errors import InputError

NOTHING = np.zeros(0, BOX_DTYPE)
Pending = Callable[[], Boxes]
"""Work that no later slice affects, so that another thread may do it."""
Slice = TypeVar("Slice", Tensor, Tensor | None)


def pooled(counts: Slice, factor: int) -> Slice:
    """A slice of counts, summed over `factor` cells a side."""
    if counts is None or factor == 1:
        return counts
    sums = functional.avg_pool2d(counts.float(), factor, ceil_mode=True, divisor_override=1)
    return sums.clamp_(max=255).byte()


class Detector:
    """The base of all detectors."""

    pool: int | None = None
    """How many pixels a side are summed in the slices that it takes. None if it takes none."""
    threaded = False
    """Whether other threads should do its work while the tracker goes on."""
    _times: NDArray[np.int64] = np.zeros(0, np.int64)
    """Its own times, in order, if it has any, as a file or a frame camera does."""

    def observe(self, counts: Tensor | None) -> None:
        """Take the next slice, uint8 `[2, H, W]`, or None in a long silence."""

    def next_time(self, after_us: int) -> int | None:
        """The first of its own times after this one."""
        index = self._times.searchsorted(after_us, "right")
        return int(self._times[index]) if index < len(self._times) else None

    def on_clock(self, t_us: int) -> bool:
        """Whether it wants to be run on the tracker's clock at this time."""
        return True

    def prepare(self, t_us: int) -> Pending:
        """Capture what it sees now, and return the function that finds the objects in that."""
        raise NotImplementedError

    def reset(self) -> None:
        """Start again."""
        self.observe(None)


class GivenDetections(Detector):
    """Detections made beforehand. Each time that has a row is one detector frame."""

    def __init__(self, rows: Boxes) -> None:
        self._rows = usable(rows[np.argsort(rows["t"], kind="stable")])
        self._times = np.ascontiguousarray(self._rows["t"])

    def on_clock(self, t_us: int) -> bool:
        return False

    def prepare(self, t_us: int) -> Pending:
        start, end = self._times.searchsorted([t_us, t_us + 1])
        return lambda: self._rows[start:end]


class FrameDetector(Detector):
    """A detector that looks at event frames."""

    def __init__(self, encoding: str, slice_us: int, pool: int) -> None:
        self.pool, self._make = pool, partial(ENCODERS[encoding], slice_us, pool)
        self._encoder, self._blank = self._make(), True

    def observe(self, counts: Tensor | None) -> None:
        if counts is not None:
            self._encoder.add(counts)
        elif not self._blank:
            self._encoder = self._make()
        self._blank = counts is None

    def prepare(self, t_us: int) -> Pending:
        if self._blank:
            return lambda: NOTHING
        encoder = copy.copy(self._encoder)
        return lambda: self.find(encoder.frame())

    def find(self, frame: Tensor) -> Boxes:
        """The objects in a uint8 `[channels, H, W]` frame, in sensor pixels."""
        raise NotImplementedError


class FunctionDetector(FrameDetector):
    """Calls a function on the paper's red and green frame, as a BGR `[H, W, 3]` uint8 array.

    The function returns box rows, or `[N, 6]` of left, top, width, height, class and score. Class and score may be
    left out.
    """

    def __init__(self, function: Callable[[NDArray[np.uint8]], ArrayLike], slice_us: int = 10_000) -> None:
        super().__init__("red-green", slice_us, 1)
        self._function = function

    def find(self, frame: Tensor) -> Boxes:
        return as_detections(self._function(frame.flip(0).permute(1, 2, 0).contiguous().cpu().numpy()))


def as_detections(found: ArrayLike | None) -> Boxes:
    """Box rows from what a user's function returned."""
    table = np.asarray([] if found is None else found)
    if not table.size:
        return NOTHING
    if table.dtype != BOX_DTYPE:
        if table.ndim != 2 or not 4 <= table.shape[1] <= 6:
            raise InputError(
                f"a detector returns rows of left, top, width, height, class, score; got shape {table.shape}"
            )
        table = make_boxes(0, -1, table[:, :4], *table[:, 4:].T)
    return usable(table)


def usable(rows: Boxes) -> Boxes:
    """The rows that have an area."""
    boxes = ltwh(rows)
    if not (np.isfinite(boxes).all() and np.isfinite(rows["score"]).all()):
        raise InputError("a detection's box or score is not a finite number")
    return rows[(boxes[:, 2:] > 0).all(1)]
