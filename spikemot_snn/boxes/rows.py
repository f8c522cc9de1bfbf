"""The box type: a structured array with one row for each object at each time."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Boxes = NDArray[Any]

SIDES = ("left", "top", "width", "height")
BOX_DTYPE = np.dtype(
    [("t", "i8"), ("id", "i8"), *((side, "f4") for side in SIDES), ("class", "i4"), ("score", "f4")],
)
CLASS_NAMES = ("car", "pedestrian", "bicycle", "motorcycle", "bus", "truck", "train")  # DSEC-MOT's numbering


def make_boxes(t: ArrayLike, id: ArrayLike, ltwh: ArrayLike, classes: ArrayLike = 0, scores: ArrayLike = 1.0) -> Boxes:
    """One row for each `left, top, width, height` in `ltwh`. The other arguments may be scalars."""
    sides = np.asarray(ltwh, np.float32).reshape(-1, 4)
    rows = np.empty(len(sides), BOX_DTYPE)
    rows["t"], rows["id"], rows["class"], rows["score"] = t, id, classes, scores
    rows["left"], rows["top"], rows["width"], rows["height"] = sides.T
    return rows


def ltwh(rows: Boxes) -> NDArray[np.float64]:
    """The rows' `left, top, width, height`, as a new [N, 4] array."""
    sides = np.empty((len(rows), 4))
    for column, side in enumerate(SIDES):
        sides[:, column] = rows[side]
    return sides


def scaled(rows: Boxes, scale: float, left: float = 0, top: float = 0) -> Boxes:
    """The same boxes in a picture `scale` times the size, whose corner is then put at `left, top`."""
    boxes = ltwh(rows) * scale + np.array([left, top, 0, 0])
    return make_boxes(rows["t"], rows["id"], boxes, rows["class"], rows["score"])


def rows_at(rows: Boxes, times: ArrayLike) -> list[Boxes]:
    """For each time, a view of the rows that have exactly that time. `rows` must be sorted by time."""
    t = np.ascontiguousarray(rows["t"])
    wanted = np.asarray(times, np.int64)
    return [rows[a:b] for a, b in zip(t.searchsorted(wanted), t.searchsorted(wanted, "right"), strict=True)]


def class_name(number: int) -> str:
    """`car` for 0, and so on; `class 9` for a number without a name."""
    return CLASS_NAMES[number] if 0 <= number < len(CLASS_NAMES) else f"class {number}"
