"""The table of tracks."""

import numpy as np
import torch
from torch import Tensor

from spikemot_snn.boxes import iou
from spikemot_snn.runtime import sent
from spikemot_snn.tracking.estimator import Floats
from spikemot_snn.tracking.filter import Indices

TRACK_DTYPE = np.dtype(
    [
        ("id", "i8"),  # zero until the track is confirmed
        ("class", "i4"),
        ("votes", "f8"),  # the lead of that class over all others
        ("hits", "i8"),
        ("standing", "f8"),  # its hits again, with less for those on top of an older track
        ("misses", "i8"),  # detector frames since the last detection
        ("seen_us", "i8"),
        ("missed_us", "i8"),  # the first of those frames
        ("searched_us", "i8"),
        ("cut_us", "i8"),  # when its template was last refreshed
        ("activity", "f8"),  # the event rate in its box while it was being detected
        ("hidden", "?"),  # missed, and mostly covered by a detected object
        ("resting", "?"),  # missed, because it has stopped and makes no events
        ("quality", "f8"),  # a running mean of its detections' scores
        ("confidence", "f8"),  # a running mean of the estimator's
    ],
    align=True,
)
_TO_CENTRE, _TO_CORNER = (np.eye(4) + half * np.eye(4, k=-2) for half in (0.5, -0.5))


def centred(boxes: Floats) -> Floats:
    """Centre x, centre y, width and height."""
    return boxes @ _TO_CENTRE


def cornered(boxes: Floats) -> Floats:
    """Left, top, width and height."""
    return boxes @ _TO_CORNER


def shares(boxes: Floats, others: Floats) -> Floats:
    """How much of each box each of the others covers. Both are left, top, width and height."""
    overlap, areas = iou(boxes, others), boxes[:, 2:].prod(1)[:, None]
    return np.asarray(overlap / (1 + overlap) * (1 + others[:, 2:].prod(1) / areas))


class Tracks:
    """Three things with one entry for each track: its record, its filter state and its template."""

    def __init__(self) -> None:
        self.records, self.states = np.zeros(0, TRACK_DTYPE), np.zeros((0, 7, 4))
        self._templates = torch.zeros(0)

    def __len__(self) -> int:
        return len(self.records)

    def add(self, states: Floats) -> None:
        """Append blank tracks in these states."""
        if len(states):
            self.records = np.concatenate([self.records, np.zeros(len(states), TRACK_DTYPE)], dtype=TRACK_DTYPE)
            self.states = np.concatenate([self.states, states])
            blank = self._templates.new_zeros(len(states), *self._templates.shape[1:])
            self._templates = torch.cat([self._templates, blank])

    def keep(self, wanted: np.ndarray) -> None:
        """Drop the others."""
        if not wanted.all():
            self.records, self.states = self.records[wanted], self.states[wanted]
            self._templates = self.templates_of(np.flatnonzero(wanted))

    def templates_of(self, chosen: Indices) -> Tensor:
        return self._templates.index_select(0, sent(chosen, self._templates))

    def blend(self, chosen: Indices, fresh: Tensor, shares: Floats) -> None:
        """Replace a share of each chosen track's template. The first ones decide the shape and the device of all."""
        if self._templates.shape[1:] != fresh.shape[1:]:
            self._templates = fresh.new_zeros(len(self), *fresh.shape[1:])
        index, weights = sent(chosen, fresh), sent(shares.astype(np.float32), fresh).view(-1, *[1] * (fresh.ndim - 1))
        self._templates.index_copy_(0, index, self._templates.index_select(0, index).lerp_(fresh, weights.to(fresh)))
