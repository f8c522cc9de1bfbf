"""The `streaming` preset's estimator: one trace of the whole sensor's spikes serves every track."""

from typing import Any

import numpy as np
import torch
from safetensors.torch import save
from torch import Tensor, nn

from spikemot_snn.events.binning import pooled_shape
from spikemot_snn.models.head import TEMPLATE, Head, crop
from spikemot_snn.models.settings import pool_for
from spikemot_snn.models.streaming import StreamingNetwork
from spikemot_snn.runtime import Runner, accelerated, replayed, sent
from spikemot_snn.tracking.estimator import Engine, Estimate, Floats


class TorchEngine(Engine):
    """The backbone's own modules, whichever host their neurons come from."""

    delay = 0

    def __init__(self, network: StreamingNetwork, pool: int) -> None:
        self._backbone, self._pixels = network.backbone, pool * pool
        self._device = network.memory.device
        self._state: Any = None

    def step(self, counts: Tensor) -> Tensor:
        events = counts.to(self._device, non_blocking=True)[None, None] / self._pixels
        layers, self._state = self._backbone(events, self._state)
        spikes: Tensor = layers[-1][0, 0].permute(1, 2, 0)
        return spikes

    def reset(self) -> None:
        self._state = None

    def close(self) -> None:
        """There is nothing to release."""


class GraphEngine(TorchEngine):
    """The same on a GPU, for this project's own neurons: their state stays in place, and a slice is one launch."""

    @torch.inference_mode()
    def __init__(self, network: StreamingNetwork, pool: int, blank: Tensor) -> None:
        super().__init__(network, pool)
        super().step(blank)
        self._fixed, self._run = self._state, replayed(self._step_in_place)
        self._run(blank)
        self.reset()

    def _step_in_place(self, counts: Tensor) -> Tensor:
        spikes = super().step(counts)
        for fixed, new in zip(self._fixed, self._state, strict=True):
            for target, tensor in zip(fixed, new, strict=True):
                target.copy_(tensor)
        self._state = self._fixed
        return spikes

    def step(self, counts: Tensor) -> Tensor:
        return self._run(counts)

    @torch.inference_mode()
    def reset(self) -> None:
        for state in self._fixed:
            for tensor in state:
                tensor.zero_()


class _Search(nn.Module):
    """Cuts templates at boxes or, given templates, searches for them there."""

    def __init__(self, head: Head, stride: int) -> None:
        super().__init__()
        self.head, self._stride = head, stride

    def forward(self, traces: Tensor, boxes: Tensor, templates: Tensor | None = None) -> Tensor:
        crops = crop(traces[None], boxes[None], self._stride)
        if templates is None:
            return self.head.template(crops)
        match = self.head(templates, crops, boxes)
        return torch.cat([match.boxes, match.spread, match.presence.sigmoid()[:, None]], 1)


class StreamingEstimator:
    """Keeps the trace, and cuts templates and search regions from it."""

    light = True

    def __init__(self, network: StreamingNetwork, engine: Engine, sensor_size: tuple[int, int]) -> None:
        pool = self.pool = pool_for(sensor_size, network.settings.grid)
        self.slice_us = network.settings.slice_us
        self.delay_us, self.engine, stride = engine.delay * self.slice_us, engine, network.backbone.stride
        self._uptake = 1 - network.decay().detach()
        _, height, width = pooled_shape(sensor_size, pool * stride)
        self._traces = self._uptake.new_zeros(height, width, len(self._uptake))
        self._batch = 48 if self._traces.is_cuda else 4
        boxes = self._traces.new_ones(self._batch, 4)
        templates = self._traces.new_zeros(self._batch, network.settings.head_channels, TEMPLATE, TEMPLATE)
        key = save({name: value.cpu().contiguous() for name, value in network.head.state_dict().items()})
        self._cut, self._find = (
            accelerated(lambda: _Search(network.head, stride), inputs, b"%d %b" % (stride, key), exact=True)
            for inputs in ((self._traces, boxes), (self._traces, boxes, templates))
        )

    def expect(self, counts: Tensor) -> None:
        self.engine.expect(counts)

    def observe(self, counts: Tensor) -> None:
        # The floor keeps silent traces from decaying into denormal numbers, which are slow.
        self._traces.lerp_(self.engine.step(counts).to(self._traces), self._uptake).clamp_(min=1e-6)

    def _in_batches(self, run: Runner, boxes: Floats, *others: Tensor) -> Tensor:
        """The graphs take a fixed number of boxes, so the last one is repeated to fill them."""
        rows = np.arange(-(-len(boxes) // self._batch) * self._batch).clip(max=len(boxes) - 1)
        cells = sent((boxes[rows] / self.pool).astype(np.float32), self._traces)
        filled = (tensor.index_select(0, sent(rows, tensor)) for tensor in others)
        batches = zip(*(tensor.split(self._batch) for tensor in (cells, *filled)), strict=True)
        return torch.cat([run(self._traces, *batch).clone() for batch in batches])[: len(boxes)]

    def templates(self, boxes: Floats) -> Tensor:
        return self._in_batches(self._cut, boxes)

    def locate(self, templates: Tensor, boxes: Floats) -> Estimate:
        table = self._in_batches(self._find, boxes, templates).cpu().numpy().astype(float)
        return Estimate(table[:, :4] * self.pool, table[:, 4:8] * self.pool, table[:, 8])

    def reset(self) -> None:
        self.engine.reset()
        self._traces.zero_()

    def close(self) -> None:
        self.engine.close()
