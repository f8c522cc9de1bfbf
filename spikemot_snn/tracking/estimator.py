"""The Siamese position estimator as the tracker sees it. Boxes are centre x, centre y, width and height, in pixels."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

Floats = NDArray[np.float64]


class Estimate(NamedTuple):
    """One row for each template."""

    boxes: Floats
    spread: Floats
    """The expected absolute error of each of a box's four numbers."""
    confidence: Floats
    """The probability that the template's own object is in the search region."""


class Estimator(Protocol):
    """What a preset supplies. Everything else about tracking is shared."""

    pool: int
    """How many pixels a side are summed in the slices that it takes."""
    slice_us: int
    delay_us: int
    """How far its view lags the latest slice."""
    light: bool
    """Whether its tensors are too small to gain from more than one thread."""

    def expect(self, counts: Tensor) -> None:
        """See `Engine.expect`."""
        return

    def observe(self, counts: Tensor) -> None:
        """Take the next slice, uint8 `[2, H, W]`."""

    def templates(self, boxes: Floats) -> Tensor:
        """What these boxes look like now, one entry each."""

    def locate(self, templates: Tensor, boxes: Floats) -> Estimate:
        """Search for each template around its box."""

    def reset(self) -> None:
        """Forget every slice."""

    def close(self) -> None:
        """Release what it holds."""


class Engine(Protocol):
    """Something that runs the backbone: torch, a fused kernel, an emulator or Lava."""

    delay: int
    """How many slices the output lags the input."""

    def expect(self, counts: Tensor) -> None:
        """A slice that `step` will be given, after those already announced. An engine may start on it."""
        return

    def step(self, counts: Tensor) -> Tensor:
        """From one slice of counts to the last layer's spikes, `[H, W, C]`."""

    def reset(self) -> None: ...

    def close(self) -> None: ...
