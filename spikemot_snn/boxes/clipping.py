"""Boxes at the edge of the sensor."""

import numpy as np
from numpy.typing import NDArray

from spikemot_snn.boxes.rows import Boxes, ltwh, make_boxes

Floats = NDArray[np.float64]


def clipped(boxes: Floats, sensor_size: tuple[int, int]) -> Floats:
    """Left, top, width and height, cut to the sensor. A box outside it is left a sliver at its edge."""
    corner = boxes[:, :2].clip(0, sensor_size)
    return np.hstack([corner, np.maximum((boxes[:, :2] + boxes[:, 2:]).clip(0, sensor_size) - corner, 1e-3)])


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
    return np.asarray(rows[part[:, 2:].prod(1) > 0.2 * whole[:, 2:].prod(1)])


def overhangs(rows: Boxes, sensor_size: tuple[int, int]) -> bool:
    """Whether a box reaches well past the sensor. Where a detector's do, so should the tracks'."""
    boxes = ltwh(rows)
    return bool((np.maximum(-boxes[:, :2], boxes[:, :2] + boxes[:, 2:] - sensor_size) > 3).any())
