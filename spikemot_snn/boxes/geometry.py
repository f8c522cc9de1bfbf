"""Overlap, distance and matching between two sets of `left, top, width, height` boxes."""

import math

import numba
import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import linear_sum_assignment

Floats = NDArray[np.float64]


def iou(a_ltwh: ArrayLike, b_ltwh: ArrayLike) -> Floats:
    """Intersection over union of every pair, [N, M]. Boxes without area overlap nothing."""
    overlap: Floats = _iou(_as_boxes(a_ltwh), _as_boxes(b_ltwh))
    return overlap


def hausdorff(a_ltwh: ArrayLike, b_ltwh: ArrayLike) -> Floats:
    """The Hausdorff distance of every pair in pixels, [N, M]: how far a point of either box can be from the other."""
    distance: Floats = _hausdorff(_as_boxes(a_ltwh), _as_boxes(b_ltwh))
    return distance


def assign(cost: ArrayLike, limit: float = math.inf) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Match rows to columns at the least total cost, leaving out pairs that cost more than `limit`, or NaN.

    Staying unmatched costs `limit`, so a good pair is never broken up to make two poor ones.
    """
    costs = np.asarray(cost, np.float64)
    allowed = costs <= limit if limit < math.inf else costs < limit
    if limit == math.inf:  # dearer than any set of pairs, so that as many as possible are matched
        limit = 2 * float(np.abs(costs[allowed]).sum()) + 1
    rows, columns = linear_sum_assignment(np.where(allowed, costs, limit + 1e-9 * (1 + abs(limit))))
    keep = allowed[rows, columns]
    return rows[keep], columns[keep]


def _as_boxes(boxes: ArrayLike) -> Floats:
    array = np.ascontiguousarray(boxes, np.float64)
    if array.size and array.shape[-1] != 4:
        raise ValueError(f"boxes must be [N, 4] (left, top, width, height), not {list(array.shape)}")
    return array.reshape(-1, 4)


@numba.njit(cache=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _iou(a: Floats, b: Floats) -> Floats:
    out = np.empty((len(a), len(b)))
    lefts, tops, widths, heights = np.ascontiguousarray(b.T)  # columns, so that the inner loop is vectorised
    for i in range(len(a)):
        left, top, width, height = a[i]
        for j in range(len(b)):
            across = max(min(left + width, lefts[j] + widths[j]) - max(left, lefts[j]), 0.0)
            down = max(min(top + height, tops[j] + heights[j]) - max(top, tops[j]), 0.0)
            shared = across * down
            out[i, j] = min(shared / max(width * height + widths[j] * heights[j] - shared, 1e-300), 1.0)
    return out


@numba.njit(cache=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _hausdorff(a: Floats, b: Floats) -> Floats:
    out = np.empty((len(a), len(b)))
    lefts, tops, widths, heights = np.ascontiguousarray(b.T)
    for i in range(len(a)):
        left, top, width, height = a[i]
        for j in range(len(b)):
            # How far each side of a sticks out of b. The farthest point is a corner, and the axes are independent.
            west, east = lefts[j] - left, left + width - lefts[j] - widths[j]
            north, south = tops[j] - top, top + height - tops[j] - heights[j]
            a_from_b = max(west, east, 0.0) ** 2 + max(north, south, 0.0) ** 2
            b_from_a = min(west, east, 0.0) ** 2 + min(north, south, 0.0) ** 2
            out[i, j] = math.sqrt(max(a_from_b, b_from_a))
    return out
