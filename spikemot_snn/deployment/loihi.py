"""The integer network, and the widths of Loihi 2 that it must respect.

With `D(x, d) = trunc(x * (4096 - d) / 4096)`, and `a` the weighted sum of the layer's input one step earlier:

    v = clip24(D(v, decay) + 64 * a + (bias << bias_exp))
    atrlif:  r = D(r, refractory_decay);  spike = v - r >= 64 * threshold;  r += 128 * threshold * spike
    lif:     spike = v > 64 * threshold;  v *= 1 - spike
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from spikemot_snn.deployment.wiring import Array, Shape, Wiring
from spikemot_snn.errors import InputError

MAX_WEIGHT = 254
"""Weights are even: eight bits with the sign, shifted left by one."""
MAX_INPUT = 255
"""Graded input spikes carry eight bits."""
MAX_SUM = 2**15 - 1
MAX_STATE = 2**23 - 1
MAX_THRESHOLD = 2**17 - 1
MAX_BIAS = 2**12 - 1
MAX_BIAS_EXP = 7
DECAY_BITS = 12
DECAY_ONE = 2**DECAY_BITS
STATE_UNIT = 64
"""What one unit of weight or of threshold is worth in a neuron's state."""


def largest_sum(weight: Array, input_max: int) -> float:
    """The most that any input can bring to a neuron in one step, of either sign."""
    rows = weight.reshape(len(weight), -1).astype(np.float64)
    return input_max * float(max(rows.clip(min=0).sum(1).max(), -rows.clip(max=0).sum(1).min()))


@dataclass(frozen=True, eq=False)
class IntegerLayer:
    """Synapses and their neurons. `bias`, `bias_exp` and the starting `voltage` have one entry a channel."""

    name: str
    wiring: Wiring
    neuron: str
    """The stock Lava process: `atrlif` or `lif`."""
    weight: Array
    bias: Array
    bias_exp: Array
    voltage: Array
    threshold: int
    decay: int
    refractory_decay: int
    rounding: float
    """The relative error that rounding left in the median channel's kernel."""

    def check(self, input_max: int) -> None:
        """Refuse what the chip cannot hold. Lava's simulator would take most of it, and silently differ."""
        channels, wiring = (self.wiring.channels,), self.wiring
        shapes = self.weight.shape, self.bias.shape, self.bias_exp.shape, self.voltage.shape
        if shapes != (wiring.weight_shape, channels, channels, channels) or min(wiring.output_shape) < 1:
            raise InputError(f"layer {self.name}: its arrays do not fit its shape")
        if self.neuron not in ("atrlif", "lif"):
            raise InputError(f"layer {self.name}: the neuron must be atrlif or lif, not {self.neuron!r}")
        ranges: dict[str, tuple[Array | float, int, int]] = {
            "weight": (self.weight, -MAX_WEIGHT, MAX_WEIGHT),
            "summed input": (int(largest_sum(self.weight, input_max)), 0, MAX_SUM),
            "bias": (self.bias, -MAX_BIAS, MAX_BIAS),
            "bias exponent": (self.bias_exp, 0, MAX_BIAS_EXP),
            "starting voltage": (self.voltage, -MAX_STATE, MAX_STATE),
            "threshold": (self.threshold, 1, MAX_THRESHOLD),
            "decay": (self.decay, 1, DECAY_ONE),
            "refractory decay": (self.refractory_decay, 1, DECAY_ONE),
        }
        if self.neuron == "atrlif":
            peak = 2 * STATE_UNIT * self.threshold * DECAY_ONE // max(self.refractory_decay, 1)
            ranges["refractory signal"] = peak, 0, MAX_STATE
        for what, (values, low, high) in ranges.items():
            if np.asarray(values).dtype.kind != "i" or np.min(values) < low or np.max(values) > high:
                raise InputError(f"layer {self.name}: a {what} is not a whole number from {low} to {high}")
        if (self.weight % 2).any():
            raise InputError(f"layer {self.name}: a weight is odd, and Loihi 2 holds only even ones")


@dataclass(frozen=True, eq=False)
class IntegerNetwork:
    """A chain of layers. Its input is whole numbers from 0 to `input_max`; 1 means plain spikes."""

    layers: tuple[IntegerLayer, ...]
    input_max: int

    def __post_init__(self) -> None:
        if not self.layers or not 1 <= self.input_max <= MAX_INPUT:
            raise InputError(f"a network needs a layer, and an input_max from 1 to {MAX_INPUT}")
        for index, layer in enumerate(self.layers):
            layer.check(1 if index else self.input_max)
        for before, layer in pairwise(self.layers):
            if layer.wiring.input_shape != before.wiring.output_shape:
                raise InputError(f"layer {layer.name}: its input is not the output of {before.name}")

    @property
    def input_shape(self) -> Shape:
        return self.layers[0].wiring.input_shape

    @property
    def delay(self) -> int:
        """How many steps the output lags the input: each layer's synapses take one."""
        return len(self.layers)

    def admit(self, x: Array) -> Array:
        """One step's input, `[C, H, W]` or flat, as uint8 `[C, H, W]` that saturates at `input_max`."""
        x, shape = np.asarray(x), self.input_shape
        if x.shape != shape and (x.shape, 1, 1) != (shape[:1], *shape[1:]):
            raise InputError(f"the network was exported for input of {shape}, not {x.shape}")
        if x.dtype.kind not in "bu" and not ((x >= 0) & (x == np.floor(x))).all():
            raise InputError("the network takes counts: whole numbers that are not negative")
        counts: Array = np.minimum(x, np.uint8(self.input_max)).astype(np.uint8, copy=False)
        return counts.reshape(shape)
