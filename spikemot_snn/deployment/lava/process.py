"""The integer network out of Lava's stock processes: Conv or Dense, then ATRLIF or LIF.

Lava runs every file of this folder when it looks for the process's model, so the folder holds nothing else.
"""

from typing import Any

import numpy as np
from lava.magma.core.decorator import implements
from lava.magma.core.model.sub.model import AbstractSubProcessModel
from lava.magma.core.process.ports.ports import InPort, OutPort
from lava.magma.core.process.process import AbstractProcess
from lava.magma.core.sync.protocols.loihi_protocol import LoihiProtocol
from lava.proc.atrlif.process import ATRLIF
from lava.proc.conv.process import Conv
from lava.proc.dense.process import Dense
from lava.proc.lif.process import LIF

from spikemot_snn.deployment.loihi import DECAY_ONE, MAX_INPUT, IntegerLayer, IntegerNetwork
from spikemot_snn.deployment.storage import load_network
from spikemot_snn.files import PathLike


class SpikingNetwork(AbstractProcess):  # type: ignore[misc]
    """A hierarchical process. Run it under a configuration that selects fixed-point models.

    Attributes:
        inp: Takes counts from 0 to `network.input_max`, as `(W, H, C)`, or as `(features,)` for a flat input.
        out: Gives the last layer's spikes, as `(W, H, C)` or `(features,)`, `network.delay` steps later.
        synapses: Each layer's `Conv` or `Dense`.
        neurons: Each layer's `ATRLIF` or `LIF`.
    """

    def __init__(self, network: IntegerNetwork | PathLike, name: str | None = None) -> None:
        """`network` is an exported folder, or the network in one."""
        super().__init__(name=name)
        self.network = network if isinstance(network, IntegerNetwork) else load_network(network)
        first, *others = self.network.layers
        bits = MAX_INPUT.bit_length() if self.network.input_max > 1 else 0
        self.synapses = [_synapses(first, bits), *(_synapses(layer, 0) for layer in others)]
        pairs = zip(self.network.layers, self.synapses, strict=True)
        self.neurons = [_neurons(layer, synapses.a_out.shape) for layer, synapses in pairs]
        flat = first.wiring.dense and first.wiring.kernel == (1, 1)
        self.inp = InPort(shape=self.network.input_shape[:1] if flat else self.network.input_shape[::-1])
        self.out = OutPort(shape=self.neurons[-1].s_out.shape)
        port = self.inp
        for synapses, neurons in zip(self.synapses, self.neurons, strict=True):
            (port if port.shape == synapses.s_in.shape else port.reshape(synapses.s_in.shape)).connect(synapses.s_in)
            synapses.a_out.connect(neurons.a_in)
            port = neurons.s_out
        port.connect(self.out)


@implements(proc=SpikingNetwork, protocol=LoihiProtocol)
class SpikingNetworkModel(AbstractSubProcessModel):  # type: ignore[misc]
    """It adds nothing: the layers are already wired to the ports, so that their own ports can be tapped too."""

    def __init__(self, proc: SpikingNetwork) -> None:
        pass


def _synapses(layer: IntegerLayer, message_bits: int) -> Any:
    """Lava's axes are torch's in reverse, and its convolution is a true one, with a flipped kernel."""
    wiring, weight = layer.wiring, layer.weight.astype(np.int32).transpose(0, 3, 2, 1)
    if wiring.dense:
        return Dense(weights=weight.reshape(wiring.channels, -1), num_message_bits=message_bits)
    return Conv(
        weight=weight[:, ::-1, ::-1].copy(),
        input_shape=wiring.input_shape[::-1],
        stride=wiring.stride[::-1],
        padding=wiring.padding[::-1],
        dilation=wiring.dilation[::-1],
        groups=wiring.groups,
        num_message_bits=message_bits,
    )


def _neurons(layer: IntegerLayer, shape: tuple[int, ...]) -> Any:
    shape = tuple(map(int, shape))
    channels = {"v": layer.voltage, "bias_mant": layer.bias, "bias_exp": layer.bias_exp}
    arrays = {name: np.broadcast_to(values, shape).copy() for name, values in channels.items()}
    forget = DECAY_ONE - 1  # Both add one to the current's decay, so this keeps none of the current.
    if layer.neuron == "lif":
        return LIF(shape=shape, du=forget, dv=layer.decay, vth=layer.threshold, **arrays)
    return ATRLIF(
        shape=shape,
        delta_i=forget / DECAY_ONE,
        delta_v=layer.decay / DECAY_ONE,
        delta_r=layer.refractory_decay / DECAY_ONE,
        theta=layer.threshold,
        theta_0=layer.threshold,
        theta_step=0,
        delta_theta=0,
        **arrays,
    )
