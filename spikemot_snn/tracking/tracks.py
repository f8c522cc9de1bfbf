"""The table of tracks."""

import numpy as np
import torch
from torch import Tensor

from spikemot_snn.boxes import iou
from spikemot_snn.tracking.estimator import Floats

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


def centred(boxes: Floats) -> Floats:
    """Centre x, centre y, width and height."""
    return np.hstack([boxes[:, :2] + boxes[:, 2:] / 2, boxes[:, 2:]])


def cornered(boxes: Floats) -> Floats:
    """Left, top, width and height."""
    return np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, 2:]])


def shares(boxes: Floats, others: Floats) -> Floats:
    """How much of each box each of the others covers. Both are left, top, width and height."""
    overlap, areas = iou(boxes, others), boxes[:, 2:].prod(1)[:, None]
    return np.asarray(overlap / (1 + overlap) * (1 + others[:, 2:].prod(1) / areas))


class Tracks:
    """Three things with one entry for each track: its record, its filter state and its template."""

    def __init__(self) -> None:
        self.records, self.states = np.zeros(0, TRACK_DTYPE), np.zeros((0, 7, 4))
        self.templates = torch.zeros(0)

    def __len__(self) -> int:
        return len(self.records)

    def add(self, states: Floats, templates: Tensor) -> None:
        """Append blank tracks in these states."""
        self.records = np.concatenate([self.records, np.zeros(len(states), TRACK_DTYPE)])
        self.states = np.concatenate([self.states, states])
        self.templates = torch.cat([self.templates, templates]) if len(self.templates) else templates

    def keep(self, wanted: np.ndarray) -> None:
        """Drop the others."""
        if not wanted.all():
            self.records, self.states = self.records[wanted], self.states[wanted]
            self.templates = self.templates[wanted]
