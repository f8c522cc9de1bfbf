"""The Siamese position estimator as the tracker sees it. Boxes are centre x, centre y, width and height, in pixels."""

from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from spikemot_snn.models.head import crop
from spikemot_snn.models.streaming import StreamingNetwork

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

    def step(self, counts: Tensor) -> Tensor:
        """From one slice of counts to the last layer's spikes, `[H, W, C]`."""

    def reset(self) -> None: ...

    def close(self) -> None: ...


class TorchEngine:
    """The backbone's own modules, whichever host their neurons come from."""

    delay = 0

    def __init__(self, network: StreamingNetwork, pool: int) -> None:
        self._backbone, self._pixels = network.backbone, pool * pool
        self._state: Any = None

    def step(self, counts: Tensor) -> Tensor:
        layers, self._state = self._backbone(counts[None, None] / self._pixels, self._state)
        spikes: Tensor = layers[-1][0, 0].permute(1, 2, 0)
        return spikes

    def reset(self) -> None:
        self._state = None

    def close(self) -> None:
        """There is nothing to release."""


class StreamingEstimator:
    """Keeps the trace of the whole sensor's spikes, and cuts templates and search regions from it."""

    light = True

    def __init__(self, network: StreamingNetwork, engine: Engine, sensor_size: tuple[int, int], pool: int) -> None:
        self.pool, self.slice_us = pool, network.settings.slice_us
        self.delay_us = engine.delay * self.slice_us
        self._head, self._engine, self._stride = network.head, engine, network.backbone.stride
        self._uptake = 1 - network.decay().detach()
        height, width = (-(-side // (pool * self._stride)) for side in sensor_size[::-1])
        self._traces = self._uptake.new_zeros(height, width, len(self._uptake))

    def observe(self, counts: Tensor) -> None:
        # The floor keeps silent traces from decaying into denormal numbers, which are slow.
        self._traces.lerp_(self._engine.step(counts).to(self._traces), self._uptake).clamp_(min=1e-12)

    def _crops(self, boxes: Floats) -> tuple[Tensor, Tensor]:
        cells = torch.from_numpy((boxes / self.pool).astype(np.float32)).to(self._traces.device)
        return crop(self._traces[None], cells[None], self._stride), cells

    def templates(self, boxes: Floats) -> Tensor:
        return self._head.template(self._crops(boxes)[0])

    def locate(self, templates: Tensor, boxes: Floats) -> Estimate:
        match = self._head(templates, *self._crops(boxes))
        table = torch.cat([match.boxes, match.spread, match.presence.sigmoid()[:, None]], 1).cpu().numpy().astype(float)
        return Estimate(table[:, :4] * self.pool, table[:, 4:8] * self.pool, table[:, 8])

    def reset(self) -> None:
        self._engine.reset()
        self._traces.zero_()

    def close(self) -> None:
        self._engine.close()
