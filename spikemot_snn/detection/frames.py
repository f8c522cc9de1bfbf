"""The images that a detector sees, kept up to date slice by slice.

An encoder takes slices of event counts, `[2, H, W]`, and gives a uint8 image, `[channels, H, W]`. Its `blank` is each
channel's value where there are no events.
"""

import math
from collections import deque
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_FAST_US, _SLOW_US = 25_000, 200_000
_WINDOW_US = 50_000
_GONE = 0.07


class TraceFrames:
    """Leaky sums of events: OFF and ON over 25 ms, then their difference and their total over 200 ms.

    The fast pair says where an edge is now. The slow difference approaches a high-passed photograph, which shows
    slow objects and sets an object apart from a shaking background.
    """

    blank = (0, 0, 128, 0)

    def __init__(self, slice_us: int, pool: int) -> None:
        self._decays = [math.exp(-slice_us / tau) for tau in (_FAST_US, _SLOW_US)]
        self._pixels, self._sums = pool * pool, torch.zeros(0)

    def add(self, counts: Tensor) -> None:
        counts = counts.float()
        if not len(self._sums):
            self._sums = counts.new_zeros(2, *counts.shape)
        for sums, decay in zip(self._sums, self._decays, strict=True):
            # The small constant keeps silent pixels from decaying into denormal numbers, which are slow.
            torch.add(counts, sums, alpha=decay, out=sums).add_(1e-12)

    def frame(self) -> Tensor:
        fast, (off, on) = self._sums
        change = on - off
        signed = 0.5 + 0.5 * change.sign() * self._squash(change.abs(), 12)
        planes = torch.cat([self._squash(fast, 8), signed[None], self._squash(on + off, 40)[None]])
        return planes.mul_(255).add_(0.75).to(torch.uint8)

    def _squash(self, counts: Tensor, top: float) -> Tensor:
        """A logarithm from 0 to 1, reached at `top` events a pixel. It evens out the cameras' thresholds."""
        return (counts * (2 / self._pixels)).add_(1).log_().mul_(1 / math.log1p(2 * top)).clamp_(max=1)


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
        self._slices: deque[Tensor] = deque(maxlen=math.ceil(_WINDOW_US / slice_us))

    def add(self, counts: Tensor) -> None:
        self._slices.append(counts)

    def frame(self) -> Tensor:
        off, on = torch.stack(list(self._slices)).amax(0).clamp_(max=1) * 255
        return torch.stack([on, off, torch.zeros_like(on)])


ENCODERS: dict[str, type[TraceFrames] | type[RedGreenFrames]] = {"traces": TraceFrames, "red-green": RedGreenFrames}
