"""Boxes at the edge of the sensor."""

import numpy as np

from spikemot_snn.boxes.rows import Boxes, ltwh, make_boxes


def inside(rows: Boxes, sensor_size: tuple[int, int], cut: bool = True) -> Boxes:
    """The rows that have not mostly left the sensor. With `cut`, their boxes end at its edge."""
    whole = ltwh(rows)
    corner = whole[:, :2].clip(0, sensor_size)
    size = (whole[:, :2] + whole[:, 2:]).clip(0, sensor_size) - corner
    if cut:
        rows = make_boxes(rows["t"], rows["id"], np.hstack([corner, size]), rows["class"], rows["score"])
    return np.asarray(rows[size.prod(1) > 0.3 * whole[:, 2:].prod(1)])


def overhangs(rows: Boxes, sensor_size: tuple[int, int]) -> bool:
    """Whether a box reaches well past the sensor. Where a detector's do, so should the tracks'."""
    boxes = ltwh(rows)
    return bool((np.maximum(-boxes[:, :2], boxes[:, :2] + boxes[:, 2:] - sensor_size) > 3).any())
