"""How a layer's synapses are laid out. Shapes are torch's, `(C, H, W)`, and pairs give the height first."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Pair = tuple[int, int]
Shape = tuple[int, int, int]


@dataclass(frozen=True)
class Wiring:
    """A convolution. A linear layer is a `dense` one: its kernel covers its whole input, so its output is 1×1."""

    input_shape: Shape
    channels: int
    kernel: Pair
    stride: Pair = (1, 1)
    padding: Pair = (0, 0)
    dilation: Pair = (1, 1)
    groups: int = 1
    dense: bool = False

    @property
    def weight_shape(self) -> tuple[int, int, int, int]:
        return self.channels, self.input_shape[0] // self.groups, *self.kernel

    @property
    def window(self) -> Pair:
        """The extent of the dilated kernel."""
        height, width = ((side - 1) * gap + 1 for side, gap in zip(self.kernel, self.dilation, strict=True))
        return height, width

    @property
    def output_shape(self) -> Shape:
        axes = zip(self.input_shape[1:], self.padding, self.window, self.stride, strict=True)
        height, width = ((side + 2 * padding - window) // stride + 1 for side, padding, window, stride in axes)
        return self.channels, height, width

    @property
    def spike_shape(self) -> tuple[int, ...]:
        """The output's shape as torch has it: flat for a linear layer."""
        return self.output_shape[: 1 if self.dense else 3]

    @property
    def neurons(self) -> int:
        return math.prod(self.output_shape)

    def fan_out(self) -> Array:
        """How many synapses leave one input at each position, `[H, W]`. Inputs near the border have fewer."""
        counts = []
        for axis, side in enumerate(self.input_shape[1:]):
            starts = np.arange(self.output_shape[axis + 1]) * self.stride[axis] - self.padding[axis]
            taps = np.add.outer(starts, np.arange(self.kernel[axis]) * self.dilation[axis])
            counts.append(np.bincount(taps[(taps >= 0) & (taps < side)], minlength=side))
        return np.outer(*counts) * (self.channels // self.groups)

    def spread(self, weight: Array) -> Array:
        """The same kernel for a convolution without groups or dilation: zeros fill the gaps."""
        outputs, inputs = self.channels // self.groups, weight.shape[1]
        whole = np.zeros((self.groups, outputs, self.groups, inputs, *self.window), weight.dtype)
        for group, part in enumerate(np.split(weight, self.groups)):
            whole[group, :, group, :, :: self.dilation[0], :: self.dilation[1]] = part
        return whole.reshape(self.channels, self.input_shape[0], *self.window)
