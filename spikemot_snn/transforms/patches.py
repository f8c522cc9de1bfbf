"""Cutting template and search voxels out of a voxel grid, as the SpikeMOT paper's box mask does."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spikemot_snn.boxes import ltwh
from spikemot_snn.errors import InputError
from spikemot_snn.events.columns import Array
from spikemot_snn.events.compiled import kernel
from spikemot_snn.transforms.base import MovesBoxes

TEMPLATE_SIZE, SEARCH_SIZE = 127, 255  # Table 1 of the paper.


@kernel
def _resize(planes: Array, rows: Array, columns: Array, patches: Array) -> None:
    """`rows[i]` and `columns[j]` are the ranges of pixels whose maximum is `patches[:, i, j]`."""
    left, right = columns[0, 0], columns[-1, 1]
    line = np.zeros(right - left + 1, planes.dtype)  # The spare cell stays 0, for columns outside the sensor.
    firsts = np.where(columns[:, 1] > columns[:, 0], columns[:, 0] - left, right - left).astype(np.uint32)
    widest = (columns[:, 1] - columns[:, 0]).max()
    for plane in range(len(planes)):
        for i in range(len(rows)):
            target = patches[plane, i]
            if rows[i, 1] <= rows[i, 0]:
                continue
            if i and rows[i, 0] == rows[i - 1, 0] and rows[i, 1] == rows[i - 1, 1]:
                previous = patches[plane, i - 1]
                for j in range(len(target)):
                    target[j] = previous[j]
                continue
            for row in range(rows[i, 0], rows[i, 1]):
                source = planes[plane, row, left:right]
                for j in range(len(source)):
                    line[j] = source[j] if row == rows[i, 0] else max(line[j], source[j])
            for j in range(len(target)):
                target[j] = line[firsts[j]]
            if widest > 1:
                for j in range(len(target)):
                    for column in range(columns[j, 0] + 1 - left, columns[j, 1] - left):
                        target[j] = max(target[j], line[np.uint32(column)])


def _sources(start: float, length: float, size: int, limit: int) -> NDArray[np.int64]:
    """For each of `size` cells, the range of pixels that it takes: `[size, 2]`."""
    step = length / size
    if step <= 1:  # The pixel under the cell's centre.
        first = np.floor(start + (np.arange(size) + 0.5) * step)
        ranges = np.stack([first, first + 1], axis=1)
    else:  # The pixels whose centres lie in the cell.
        edges = np.ceil(start + np.arange(size + 1) * step - 0.5)
        ranges = np.stack([edges[:-1], edges[1:]], axis=1)
    return ranges.clip(0, limit).astype(np.int64)


def crop_voxels(voxel: Array, regions: ArrayLike, size: int) -> Array:
    """Cut each `left, top, width, height` region from `voxel [..., H, W]` and resize it: `[N, ..., size, size]`.

    Enlarging repeats pixels and shrinking takes their maximum, so a binary voxel stays binary and loses no spike.
    What lies outside the sensor is 0.
    """
    voxel, sides = np.ascontiguousarray(voxel), np.asarray(regions, np.float64).reshape(-1, 4)
    if voxel.ndim < 2 or voxel.dtype.names or size < 1:
        raise InputError(f"cannot cut patches of {size} pixels from an array of shape {voxel.shape}")
    if not (np.isfinite(sides).all() and (sides[:, 2:] > 0).all()):
        raise InputError("every region needs a finite place, and a width and height above 0")
    height, width = voxel.shape[-2:]
    planes = voxel.reshape(-1, height, width)
    patches = np.zeros((len(sides), len(planes), size, size), voxel.dtype)
    for (left, top, across, down), target in zip(sides, patches, strict=True):
        _resize(planes, _sources(top, down, size, height), _sources(left, across, size, width), target)
    return patches.reshape(len(sides), *voxel.shape[:-2], size, size)


def context_regions(boxes: ArrayLike, scale: float = 1.0, context: float = 0.5) -> NDArray[np.float64]:
    """Squares around boxes (rows, or `left, top, width, height`), as `[N, 4]` regions.

    The paper does not say how far its regions reach, so this is SiamFC's rule: the side is
    `scale * sqrt((w + m) * (h + m))` with a margin `m = context * (w + h)`, and at least one pixel.
    """
    array = np.asarray(boxes)
    sides = ltwh(array) if array.dtype.names else array.astype(np.float64).reshape(-1, 4)
    margin = context * sides[:, 2:].sum(axis=1, keepdims=True)
    side = np.maximum(scale * np.sqrt((sides[:, 2:] + margin).prod(axis=1, keepdims=True)), 1)
    return np.hstack([sides[:, :2] + (sides[:, 2:] - side) / 2, side, side])


@dataclass(frozen=True)
class ToTemplateVoxels(MovesBoxes):
    """`(voxel, boxes)` becomes `([N, T, 2, size, size], boxes)`: a patch around each box."""

    size: int = TEMPLATE_SIZE
    context: float = 0.5
    scale: float = 1.0

    def __call__(self, voxel: Array, boxes: Array) -> tuple[Array, Array]:
        return crop_voxels(voxel, context_regions(boxes, self.scale, self.context), self.size), boxes


@dataclass(frozen=True)
class ToSearchVoxels(ToTemplateVoxels):
    """The wider patches in which a template is sought, at the template's magnification."""

    size: int = SEARCH_SIZE
    scale: float = SEARCH_SIZE / TEMPLATE_SIZE
