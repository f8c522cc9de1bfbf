"""What the events outside the tracks say: how the camera moves, and where something stirs.

A moving camera makes edges fire all over the image. Each slice is matched, block by block, with a fading picture of
the slices before it. Before a fixed camera too few blocks match, and the shift is zero.
"""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from spikemot_snn.events.compiled import kernel
from spikemot_snn.models.vectors import add_scaled, load, store
from spikemot_snn.tracking.estimator import Floats

Plane = NDArray[np.float32]

_CELLS, _BLOCKS, _REACH = 20_000, 6, 3
_FADE, _QUORUM = 0.8, 0.45
_ACTIVITY_US = 80_000
_LANES = (0,) * 16


@kernel
def _totals(counts: NDArray[np.uint8], cell: int, totals: Plane) -> None:
    height, width = totals.shape
    line = np.empty(width * cell, np.uint16)
    for y in range(height):
        line[:] = 0
        for polarity in range(2):
            for row in range(y * cell, (y + 1) * cell):
                source = counts[polarity, row]
                for x in range(len(line)):
                    line[x] += source[x]
        for x in range(width):
            total = 0
            for part in range(cell):
                total += line[np.uint64(x * cell + part)]
            totals[y, x] = total


@kernel
def _blank_out(image: Plane, boxes: Floats) -> Floats:
    """Zero the boxes, with a margin, and return the share of each block that is left."""
    height, width = image.shape
    free = np.ones((height, width), np.uint8)
    for x, y, w, h in boxes:
        rows = slice(max(int(y - 0.55 * h - 1), 0), max(int(y + 0.55 * h + 2), 0))
        columns = slice(max(int(x - 0.6 * w - 1), 0), max(int(x + 0.6 * w + 2), 0))
        image[rows, columns], free[rows, columns] = 0, 0
    shares = np.empty((_BLOCKS, _BLOCKS))
    for j in range(_BLOCKS):
        for i in range(_BLOCKS):
            block = free[j * height // _BLOCKS : (j + 1) * height // _BLOCKS : 3]
            shares[j, i] = block[:, i * width // _BLOCKS : (i + 1) * width // _BLOCKS : 3].mean()
    return shares.ravel()


@kernel
def _means(image: Plane, boxes: Floats) -> Floats:
    means = np.zeros(len(boxes))
    for index, (x, y, w, h) in enumerate(boxes):
        part = image[max(int(y - h / 2), 0) : max(int(y + h / 2 + 1), 0)]
        part = part[:, max(int(x - w / 2), 0) : max(int(x + w / 2 + 1), 0)]
        means[index] = part.sum() / max(part.size, 1)
    return means


@kernel
def _products(a: Plane, b: Plane, down: int, across: int, sums: Floats) -> None:
    """For each block, the sum of `a` times `b` moved down and across. The image's rim is left out."""
    height, width = a.shape[0] - 2 * _REACH, a.shape[1] - 2 * _REACH
    zeros, line = np.zeros((2, width), np.float32)
    offset = down * a.shape[1] + across
    for j in range(_BLOCKS):
        for first in range(0, width, len(_LANES)):
            x, total = min(first, width - len(_LANES)), load(zeros, 0, _LANES)
            for y in range(_REACH + j * height // _BLOCKS, _REACH + (j + 1) * height // _BLOCKS):
                place = y * a.shape[1] + _REACH + x
                total = add_scaled(b, place - offset, load(a, place, _LANES), total)
            store(line, x, total)
        for i in range(_BLOCKS):
            block = np.float32(0)
            for column in range(np.uint64(i * width // _BLOCKS), np.uint64((i + 1) * width // _BLOCKS)):
                block += line[column]
            sums[j * _BLOCKS + i] = block


@kernel
def _align(image: Plane, reference: Plane, free: Floats) -> tuple[float, float, float]:
    """The shift from the reference to the image, and the share of the background that bears it out."""
    side = 2 * _REACH + 1
    surfaces, energies = np.empty((side, side, len(free))), np.empty((2, len(free)))
    _products(image, image, 0, 0, energies[0])
    _products(reference, reference, 0, 0, energies[1])
    for j in range(side):
        for i in range(side):
            _products(image, reference, j - _REACH, i - _REACH, surfaces[j, i])
    surfaces /= np.sqrt((energies[0] + 1) * (energies[1] + 1))
    total = (surfaces * free).sum(2)
    j, i = divmod(total[1:-1, 1:-1].argmax(), side - 2)
    before, peak, after = total[j + 1, i : i + 3]
    above, _, below = total[j : j + 3, i + 1]
    x = i + 1 - _REACH + min(max((after - before) / max(2 * (2 * peak - before - after), 1e-9), -1), 1)
    y = j + 1 - _REACH + min(max((below - above) / max(2 * (2 * peak - above - below), 1e-9), -1), 1)
    beyond_chance = 0.2 + 3 * _BLOCKS / math.sqrt(image.size)
    support = 0.0
    for block, share in enumerate(free):
        support += share * (surfaces[j + 1, i + 1, block] > max(beyond_chance, 0.8 * surfaces[:, :, block].max()))
    return x, y, support / max(free.sum(), 0.25 * len(free))


class Background:
    """Boxes are centre x, centre y, width and height. All lengths are in pixels."""

    def __init__(self, sensor_size: tuple[int, int], pool: int, slice_us: int) -> None:
        self._cell = max(1, round(math.sqrt(math.prod(sensor_size) / _CELLS) / pool))
        self._pixels, self._slice_us = pool * self._cell, slice_us
        self._size = sensor_size[0] // self._pixels, sensor_size[1] // self._pixels
        self._totals, self._reference, self._activity = np.zeros((3, *self._size[::-1]), np.float32)
        self._step, self._rate = np.zeros(2), 1e6 / slice_us / self._pixels**2
        self.moving = 0.0
        """From 0 to 1: how much of the last moments the camera has moved in."""

    def observe(self, counts: NDArray[np.uint8], boxes: Floats) -> Floats:
        """Take a slice and the tracks' boxes, and return how far the background has moved since the last slice."""
        if min(self._size) < 2 * _REACH + len(_LANES):
            return self._step
        _totals(counts, self._cell, self._totals)
        cv2.accumulateWeighted(self._totals + 1e-9, self._activity, min(self._slice_us / _ACTIVITY_US, 1))
        edges = cv2.sqrt(self._totals)
        edges = cv2.GaussianBlur(edges, (3, 3), 0) - cv2.blur(edges, (7, 7))
        free = _blank_out(edges, boxes / self._pixels)
        x, y, support = _align(edges, self._moved(self._step), free)
        found = support >= (0.65 if self.moving > 0.3 else 1) * _QUORUM
        self._step = np.add(self._step, (x, y)) if found else np.zeros(2)
        self._reference = cv2.scaleAdd(self._moved(self._step), _FADE, edges + 1e-9)
        self.moving += 0.1 * (found - self.moving)
        return self._step * self._pixels

    def activity(self, boxes: Floats) -> Floats:
        """Recent events a pixel a second in each box, above the level of the quieter half of the image."""
        floor = float(np.median(self._activity[::4, ::4])) if self._activity.size else 0.0
        return np.maximum(_means(self._activity, boxes / self._pixels) - floor, 0) * self._rate

    def stirring(self, boxes: Floats) -> float:
        """The highest such rate in a patch outside the boxes."""
        rest = self._activity.copy()
        if min(self._size) < 16:
            return math.inf
        _blank_out(rest, boxes / self._pixels)
        patches = cv2.blur(rest, (7, 7))
        return float(patches.max() - np.median(patches[::4, ::4])) * self._rate

    def _moved(self, step: Floats) -> Plane:
        if not step.any():
            return self._reference
        centre = (self._size[0] - 1) / 2 - step[0], (self._size[1] - 1) / 2 - step[1]
        moved: Plane = cv2.getRectSubPix(self._reference, self._size, centre)
        return moved
