"""The backbone on a CPU, one slice at a time: batch norm folded, and convolutions driven by spikes."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor, wait

import numpy as np
import torch
from numpy.typing import NDArray
from spikemot_neurons import LIF, SRM
from spikemot_neurons.cpu import step
from torch import Tensor

from spikemot_snn.events.binning import pooled_shape
from spikemot_snn.events.compiled import kernel
from spikemot_snn.models.backbone import MAX_EVENTS, Backbone, Block
from spikemot_snn.models.synapses import Synapses
from spikemot_snn.tracking.estimator import Engine

Floats = NDArray[np.float32]
_TINY = np.float32(1e-20)


@kernel
def _fire(model: int, currents: Floats, state: Floats, coefficients: Floats, spikes: NDArray[np.uint8]) -> None:
    decay, refractory_decay, gain, threshold = coefficients
    voltages, refractories = state[0], state[1]
    for i in range(len(currents)):
        spike, _, voltage, refractory = step(
            model, currents[i], voltages[i], refractories[i], decay, refractory_decay, gain, threshold
        )
        # The tiny term keeps a silent neuron's signal from decaying into denormal numbers, which are slow.
        spikes[i], voltages[i], refractories[i] = spike > 0, voltage, refractory + _TINY


class _Layer:
    def __init__(self, block: Block, size: tuple[int, int], scale: float) -> None:
        weights, bias = block.folded()
        stride, padding = block.conv.stride[0], block.conv.kernel_size[0] // 2
        self._synapses = Synapses(
            weights.numpy() * np.float32(scale), bias.numpy(), (stride,) * 2, (padding,) * 2, size
        )
        assert isinstance(block.neurons, SRM | LIF)
        self._model = block.neurons.model
        self._coefficients = np.array([float(value) for value in block.neurons.coefficients()], np.float32)
        self.size = self._synapses.currents.shape[0], self._synapses.currents.shape[1]
        self.spikes = np.zeros(self._synapses.currents.shape, np.uint8)
        self.state = np.zeros((2, self.spikes.size), np.float32)

    def __call__(self, x: NDArray[np.uint8]) -> NDArray[np.uint8]:
        _fire(self._model, self._synapses(x).reshape(-1), self.state, self._coefficients, self.spikes.reshape(-1))
        return self.spikes


@kernel
def _saturated(counts: NDArray[np.uint8], limit: int) -> NDArray[np.uint8]:
    """Channels last."""
    off, on = counts[0].reshape(-1), counts[1].reshape(-1)
    pairs = np.empty(len(off), np.uint16)
    for i in range(len(pairs)):
        pairs[i] = min(off[i], np.uint8(limit)) | min(on[i], np.uint8(limit)) << 8
    return pairs.view(np.uint8).reshape(counts.shape[1], counts.shape[2], 2)


class FusedEngine(Engine):
    """For a backbone of this project's own SRM or LIF layers, with one setting for all channels.

    The backbone does not depend on the tracks, so slices that are announced are done ahead, on a thread.
    """

    delay = 0

    def __init__(self, backbone: Backbone, sensor_size: tuple[int, int], pool: int) -> None:
        size, self._limit = pooled_shape(sensor_size, pool)[1:], min(MAX_EVENTS * pool**2, 255)
        self._layers: list[_Layer] = []
        self._worker, self._coming = ThreadPoolExecutor(1, "spikemot-backbone"), deque[Future[Tensor]]()
        for block in backbone.blocks:
            assert isinstance(block, Block)
            self._layers.append(_Layer(block, size, 1 if self._layers else pool**-2))
            size = self._layers[-1].size

    def expect(self, counts: Tensor) -> None:
        self._coming.append(self._worker.submit(self._spikes, counts))

    def step(self, counts: Tensor) -> Tensor:
        return self._coming.popleft().result() if self._coming else self._spikes(counts)

    def _spikes(self, counts: Tensor) -> Tensor:
        x = _saturated(counts.contiguous().numpy(), self._limit)
        for layer in self._layers:
            x = layer(x)
        return torch.from_numpy(x.copy())

    def reset(self) -> None:
        wait(self._coming)
        self._coming.clear()
        for layer in self._layers:
            layer.state.fill(0)

    def close(self) -> None:
        self._worker.shutdown(cancel_futures=True)
        self._coming.clear()  # `wait` would never return for the cancelled ones
