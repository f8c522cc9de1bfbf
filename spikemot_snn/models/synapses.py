"""A convolution driven by spikes: its cost follows the number of inputs that are not zero."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikemot_snn.events.compiled import kernel
from spikemot_snn.models.vectors import add_scaled, load, lowest_bit, nonzero_bits, store

Array = NDArray[Any]


class Synapses:
    """A `torch.nn.Conv2d` on one `[H, W, C]` array, in the number type of its `[out, in, height, width]` weights."""

    def __init__(
        self, weights: Array, bias: Array, stride: tuple[int, int], padding: tuple[int, int], size: tuple[int, int]
    ) -> None:
        """`stride`, `padding` and the input's `size` give the height first."""
        outputs, inputs, *window = weights.shape
        self._weights = np.ascontiguousarray(weights.transpose(3, 2, 1, 0))
        self._bias, self._geometry = bias.astype(weights.dtype), (*stride, *padding)
        # The channels are summed in groups that stay in registers. A tuple's length is known when it is compiled.
        self._lanes = (0,) * next(lanes for lanes in (64, 48, 32, 16, 8, 1) if outputs % lanes == 0)
        self._input_shape = (*size, inputs)
        height, width = (np.add(size, np.multiply(padding, 2)) - window) // stride + 1
        self.currents = np.empty((height, width, outputs), weights.dtype)

    def __call__(self, x: Array) -> Array:
        """The currents, `[H, W, out]`. The next call overwrites them."""
        if x.shape != self._input_shape:
            raise ValueError(f"expected input of {self._input_shape}, got {x.shape}")
        channels = (0,) * x.shape[2]
        _convolve(
            np.ascontiguousarray(x), channels, self._weights, self._bias, self._geometry, self._lanes, self.currents
        )
        return self.currents


@kernel
def _list_inputs(
    x: Array, channels: tuple[int, ...], top: int, rows: int, starts: Array, places: Array, values: Array
) -> None:
    """List what is not zero in a band of rows, column by column. A column's entries begin at its start."""
    flat, one, count = x.reshape(-1), np.uint64(1), np.uint64(0)
    for column in range(x.shape[1]):
        starts[column] = count
        for row in range(max(top, 0), min(top + rows, len(x))):
            first = np.uint64((row * x.shape[1] + column) * len(channels))
            place = np.uint64((column * rows + row - top) * len(channels))
            if len(channels) % 8 or len(channels) > 64:
                for channel in range(len(channels)):
                    value = flat[first + np.uint64(channel)]
                    places[count], values[count] = place + np.uint64(channel), value
                    count += np.uint64(value != 0)
                continue
            live = nonzero_bits(flat, first, channels)
            while live:
                places[count], values[count] = place + lowest_bit(live), flat[first + lowest_bit(live)]
                count, live = count + one, live & (live - one)
    starts[x.shape[1]] = count


@kernel
def _convolve(
    x: Array, channels: tuple[int, ...], weights: Array, bias: Array, geometry: tuple[int, int, int, int],
    lanes: tuple[int, ...], currents: Array,
) -> None:  # fmt: skip
    """The listed inputs under a window lie side by side, so each output has one loop, over nothing but spikes."""
    down, across, above, before = geometry
    columns, rows, inputs, outputs = weights.shape
    starts, places = np.empty(x.shape[1] + 1, np.uint32), np.empty(x.shape[1] * rows * inputs + 1, np.uint32)
    values = np.empty(len(places), weights.dtype)
    for row in range(currents.shape[0]):
        _list_inputs(x, channels, row * down - above, rows, starts, places, values)
        for column in range(currents.shape[1]):
            left = column * across - before
            first, last = starts[min(max(left, 0), x.shape[1])], starts[min(max(left + columns, 0), x.shape[1])]
            for group in range(0, outputs, len(lanes)):
                total, origin = load(bias, group, lanes), group - left * rows * inputs * outputs
                for entry in range(first, last):
                    index = np.uint64(entry)
                    total = add_scaled(weights, origin + places[index] * outputs, values[index], total)
                store(currents, (row * currents.shape[1] + column) * outputs + group, total)
