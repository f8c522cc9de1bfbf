"""The images that a detector sees, kept up to date slice by slice.

An encoder takes slices of event counts, `[2, H, W]`, and gives a uint8 image, `[channels, H, W]`. Its `blank` is each
channel's value where there are no events. `add` changes nothing in place, so a shallow copy keeps a moment.
"""

import math
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_FAST_US, _SLOW_US = 25_000, 200_000
_TOPS = (8, 8, 12, 40)
"""The events a pixel at which each channel of a trace frame is full."""
_WINDOW_US = 50_000
_GONE = 0.07


class TraceFrames:
    """Leaky sums of events: OFF and ON over 25 ms, then their difference and their total over 200 ms.

    The fast pair says where an edge is now. The slow difference approaches a high-passed photograph, which shows
    slow objects and sets an object apart from a shaking background.
    """

    blank = (0, 0, 128, 0)

    def __init__(self, slice_us: int, pool: int) -> None:
        self._decays = torch.tensor([math.exp(-slice_us / tau) for tau in (_FAST_US, _SLOW_US)]).view(2, 1, 1, 1)
        # A logarithm evens out the cameras' thresholds. It reaches 1 at the channel's top.
        self._gains = torch.tensor([1 / math.log1p(2 * top) for top in _TOPS]).view(4, 1, 1)
        self._pixels, self._sums = pool * pool, torch.zeros(0)

    def add(self, counts: Tensor) -> None:
        if not len(self._sums):
            self._decays, self._gains = self._decays.to(counts.device), self._gains.to(counts.device)
            self._sums = self._gains.new_zeros(2, *counts.shape)
        # The small constant keeps silent pixels from decaying into denormal numbers, which are slow.
        self._sums = torch.addcmul(counts + 1e-12, self._sums, self._decays)

    def frame(self) -> Tensor:
        fast, (off, on) = self._sums
        change = on - off
        planes = torch.stack([*fast, change.abs(), on + off])
        planes.mul_(2 / self._pixels).add_(1).log_().mul_(self._gains).clamp_(max=1)
        planes[2].copysign_(change).mul_(0.5).add_(0.5)
        return planes.mul_(255).add_(0.75).to(torch.uint8)


def box_sums(plane: NDArray[Any], boxes: NDArray[np.float64]) -> tuple[NDArray[Any], NDArray[np.int_]]:
    """The sum of an image within each `left, top, width, height`, and the number of pixels summed."""
    sums = cv2.integral(plane)
    corners = np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]).clip(0, 2 * plane.shape[::-1])
    left, top, right, bottom = corners.astype(int).T
    total = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
    return total, (right - left) * (bottom - top)


def still_there(frame: Tensor, boxes: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Which boxes of a trace frame hold recent events, and not just the slow trace of something that has gone."""
    off, on, _, slow = frame.cpu().numpy()
    return np.asarray(box_sums(cv2.add(off, on), boxes)[0] > _GONE * box_sums(slow, boxes)[0])


class RedGreenFrames:
    """The paper's frame, as RGB: red where an ON event came in the last 50 ms, green where an OFF event did."""

    blank = (0, 0, 0)

    def __init__(self, slice_us: int, pool: int) -> None:
        self._kept, self._slices = math.ceil(_WINDOW_US / slice_us), list[Tensor]()

    def add(self, counts: Tensor) -> None:
        self._slices = [*self._slices, counts][-self._kept :]

    def frame(self) -> Tensor:
        off, on = torch.stack(self._slices).amax(0).clamp_(max=1) * 255
        return torch.stack([on, off, torch.zeros_like(on)])


ENCODERS: dict[str, type[TraceFrames] | type[RedGreenFrames]] = {"traces": TraceFrames, "red-green": RedGreenFrames}
