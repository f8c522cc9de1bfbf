"""Boxes at the edge of the sensor."""

import numba
import numpy as np
from numpy.typing import NDArray

from spikemot_snn.boxes.rows import Boxes, ltwh, make_boxes

Floats = NDArray[np.float64]


@numba.njit(cache=True)  # type: ignore[untyped-decorator]
def clipped(boxes: Floats, sensor_size: tuple[int, int]) -> Floats:
    """Left, top, width and height, cut to the sensor. A box outside it is left a sliver at its edge."""
    parts = np.empty((len(boxes), 4))
    for row in range(len(boxes)):
        for axis in range(2):
            start, end, side = boxes[row, axis], boxes[row, axis] + boxes[row, axis + 2], sensor_size[axis]
            parts[row, axis] = min(max(start, 0), side)
            parts[row, axis + 2] = max(min(max(end, 0), side) - parts[row, axis], 1e-3)
    return parts


def completed(boxes: Floats, expected: Floats, sensor_size: tuple[int, int]) -> Floats:
    """Boxes that one edge of the sensor cuts off, continued past it to their expected sizes."""
    before, beyond = boxes[:, :2] < 2, boxes[:, :2] + boxes[:, 2:] > np.subtract(sensor_size, 2)
    lacking = np.maximum(expected[:, 2:] - boxes[:, 2:], 0) * (before ^ beyond)
    return np.hstack([boxes[:, :2] - lacking * before, boxes[:, 2:] + lacking])


def inside(rows: Boxes, sensor_size: tuple[int, int], cut: bool = True) -> Boxes:
    """The rows that have not mostly left the sensor. With `cut`, their boxes end at its edge."""
    whole = ltwh(rows)
    part = clipped(whole, sensor_size)
    if cut:
        rows = make_boxes(rows["t"], rows["id"], part, rows["class"], rows["score"])
    kept = part[:, 2] * part[:, 3] > 0.2 * (whole[:, 2] * whole[:, 3])
    return rows.compress(kept)


def overhangs(rows: Boxes, sensor_size: tuple[int, int]) -> bool:
    """Whether a box reaches well past the sensor. Where a detector's do, so should the tracks'."""
    boxes = ltwh(rows)
    return bool((np.maximum(-boxes[:, :2], boxes[:, :2] + boxes[:, 2:] - sensor_size) > 3).any())
