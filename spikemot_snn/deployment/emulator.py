"""The integer network on the CPU, step for step what Lava's fixed-point simulator computes. It needs no Lava."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Self

import numpy as np

from spikemot_snn.deployment.loihi import DECAY_BITS, DECAY_ONE, MAX_STATE, STATE_UNIT, IntegerLayer, IntegerNetwork
from spikemot_snn.deployment.storage import load_network
from spikemot_snn.deployment.wiring import Array
from spikemot_snn.events.compiled import kernel
from spikemot_snn.files import PathLike
from spikemot_snn.models.synapses import Synapses


class Runner(ABC):
    """Runs an integer network. Layer k, counted from one, answers an input k steps after it."""

    def __init__(self, network: IntegerNetwork | PathLike) -> None:
        """`network` is an exported folder, or the network in one."""
        self.network = network if isinstance(network, IntegerNetwork) else load_network(network)

    @abstractmethod
    def step(self, x: Array) -> list[Array]:
        """Take counts, `[C, H, W]`, and return each layer's spikes as uint8 `[C, H, W]` or `[features]`."""

    @abstractmethod
    def reset(self) -> None:
        """Go back to the first step."""

    def run(self, inputs: Iterable[Array]) -> Array:
        """The last layer's spikes, `[T, ...]`, from a fresh start and with the delay taken out."""
        self.reset()
        silence = [np.zeros(self.network.input_shape, np.uint8)] * self.network.delay
        spikes = [self.step(x)[-1] for steps in (inputs, silence) for x in steps]
        return np.stack(spikes)[self.network.delay :]

    def close(self) -> None:
        """Release what it holds. A `with` block does this too."""
        self.reset()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class Emulator(Runner):
    """Its time follows the number of neurons and of spikes."""

    def __init__(self, network: IntegerNetwork | PathLike) -> None:
        super().__init__(network)
        self._layers = [_Layer(layer) for layer in self.network.layers]

    def step(self, x: Array) -> list[Array]:
        passing, spikes = self.network.admit(x).transpose(1, 2, 0), []
        for layer in self._layers:
            passing = layer.step(passing)
            spikes.append(passing.transpose(2, 0, 1).reshape(layer.spike_shape))
        return spikes

    def reset(self) -> None:
        for layer in self._layers:
            layer.reset()


class _Layer:
    """Arrays are `[H, W, C]`."""

    def __init__(self, layer: IntegerLayer) -> None:
        wiring, self._layer = layer.wiring, layer
        channels, height, width = wiring.output_shape
        weight = wiring.spread(layer.weight).astype(np.int32) * STATE_UNIT
        self._bias = (layer.bias << layer.bias_exp).astype(np.int32)
        self.spike_shape, self._size = wiring.spike_shape, wiring.input_shape[1:]
        if wiring.dense:  # as one row of one channel, since the kernels are compiled for each number of channels
            weight, self._size = weight.transpose(0, 2, 3, 1).reshape(channels, 1, 1, -1), (1, weight[0].size)
        self._synapses = Synapses(weight, self._bias, wiring.stride, wiring.padding, self._size)
        self._voltage, self._refractory = np.empty((2, height, width, channels), np.int32)
        self.reset()

    def reset(self) -> None:
        self._voltage[:], self._refractory[:] = self._layer.voltage, 0
        self._synapses.currents[:] = self._bias

    def step(self, x: Array) -> Array:
        layer, spikes = self._layer, np.empty(self._voltage.shape, np.uint8)
        arrays = self._synapses.currents.ravel(), self._voltage.ravel(), self._refractory.ravel(), spikes.ravel()
        kept = DECAY_ONE - layer.decay, DECAY_ONE - layer.refractory_decay
        _update(*arrays, *kept, STATE_UNIT * layer.threshold, layer.neuron == "lif")
        self._synapses(x.reshape(*self._size, -1))  # for the next step
        return spikes


@kernel
def _update(
    currents: Array, voltages: Array, refractories: Array, spikes: Array,
    kept: int, refractory_kept: int, threshold: int, resets: bool,
) -> None:  # fmt: skip
    for i in range(len(currents)):
        product = np.int64(voltages[i]) * np.int32(kept)
        decayed = (product + (DECAY_ONE - 1 if product < 0 else 0)) >> DECAY_BITS  # rounds towards zero
        voltage = min(max(np.int32(decayed + currents[i]), np.int32(-MAX_STATE)), np.int32(MAX_STATE))
        if resets:
            spike = voltage > threshold
            voltages[i] = 0 if spike else voltage
        else:
            refractory = np.int32((np.int64(refractories[i]) * np.int32(refractory_kept)) >> DECAY_BITS)
            spike = np.int32(voltage - refractory) >= np.int32(threshold)
            voltages[i], refractories[i] = voltage, refractory + (2 * threshold if spike else 0)
        spikes[i] = spike
