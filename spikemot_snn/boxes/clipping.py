"""Boxes at the edge of the sensor."""

import numpy as np

from spikemot_snn.boxes.rows import Boxes, ltwh, make_boxes


def inside(rows: Boxes, sensor_size: tuple[int, int]) -> Boxes:
    """The rows cut to the sensor, without those that have mostly left it."""
    whole = ltwh(rows)
    corner = whole[:, :2].clip(0, sensor_size)
    size = (whole[:, :2] + whole[:, 2:]).clip(0, sensor_size) - corner
    cut = make_boxes(rows["t"], rows["id"], np.hstack([corner, size]), rows["class"], rows["score"])
    return np.asarray(cut[size.prod(1) > 0.3 * whole[:, 2:].prod(1)])
