"""What a reviewer should look at in a track."""

from collections.abc import Collection, Set
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spikemot_snn.annotation.labels import Label

SMALLEST_AREA = 0.002  # of the image; DSEC-MOT leaves smaller objects out
_JUMP = 0.5  # of a box's diagonal for each frame that has passed
_SHORT_GAP = 5  # frames


def runs(frames: ArrayLike) -> list[list[int]]:
    """The first and last frame of each unbroken stretch."""
    ordered = np.unique(np.asarray(frames, np.int64))
    firsts, lasts = np.diff(ordered, prepend=-2) > 1, np.diff(ordered, append=2**62) > 1
    stretches: list[list[int]] = np.column_stack([ordered[firsts], ordered[lasts]]).tolist()
    return stretches


def short_gaps(frames: ArrayLike, skipped: Set[int]) -> list[tuple[int, int]]:
    """The frames on either side of each gap that looks like a detector's miss: it is short, and nobody skipped it."""
    sides = ((before[1], after[0]) for before, after in pairwise(runs(frames)))
    return [(a, b) for a, b in sides if b - a - 1 <= _SHORT_GAP and skipped.isdisjoint(range(a + 1, b))]


def findings(labels: Collection[Label], sensor_size: tuple[int, int], skipped: Set[int]) -> list[dict[str, Any]]:
    """The stretches of one track that hold its identity `twice`, that `jump`, that are `small`, or a short `gap`."""
    table = np.array([(label.frame, *label.box) for label in labels]).reshape(-1, 5)
    table = table[np.argsort(table[:, 0], kind="stable")]
    frames, corners, sizes = table[:, 0], table[:, 1:3], table[:, 3:]
    passed = np.diff(frames)
    moved = np.maximum(np.hypot(*np.diff(corners, axis=0).T), np.hypot(*np.diff(corners + sizes, axis=0).T))
    diagonals = np.hypot(*sizes.T)
    doubtful: dict[str, ArrayLike] = {
        "twice": frames[1:][passed == 0],
        "jump": frames[1:][(passed > 0) & (moved > _JUMP * passed * np.minimum(diagonals[1:], diagonals[:-1]))],
        "small": frames[sizes.prod(axis=1) < SMALLEST_AREA * sensor_size[0] * sensor_size[1]],
        "gap": [frame for before, after in short_gaps(frames, skipped) for frame in range(before + 1, after)],
    }
    return [{"kind": kind, "first": a, "last": b} for kind, found in doubtful.items() for a, b in runs(found)]
