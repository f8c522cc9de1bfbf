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
        self._weights = np.ascontiguousarray(weights.transpose(2, 3, 1, 0))
        self._bias, self._geometry = bias.astype(weights.dtype), (*stride, *padding)
        # The channels are summed in groups that stay in registers. A tuple's length is known when it is compiled.
        self._lanes = (0,) * next(lanes for lanes in (64, 48, 32, 16, 8, 1) if outputs % lanes == 0)
        self._input_shape = (*size, inputs)
        height, width = (np.add(size, np.multiply(padding, 2)) - window) // stride + 1
        self.currents = np.empty((height, width, outputs), weights.dtype)
        self._starts = np.empty((size[0], size[1] + 1), np.uint32)
        self._places = np.empty(np.prod(self._input_shape) + 1, np.uint32)
        self._values = np.empty(len(self._places), weights.dtype)

    def __call__(self, x: Array) -> Array:
        """The currents, `[H, W, out]`. The next call overwrites them."""
        if x.shape != self._input_shape:
            raise ValueError(f"expected input of {self._input_shape}, got {x.shape}")
        lists = self._starts, self._places, self._values
        _list_inputs(np.ascontiguousarray(x), (0,) * x.shape[2], *lists)
        _gather(*lists, self._weights, self._bias, self._geometry, self._lanes, self.currents)
        return self.currents


@kernel
def _list_inputs(x: Array, channels: tuple[int, ...], starts: Array, places: Array, values: Array) -> None:
    """List the inputs that are not zero, each with its place in its row. A pixel's entries begin at its start."""
    count = np.uint64(0)
    for row in range(x.shape[0]):
        line = x[row].reshape(-1)
        for column in range(x.shape[1]):
            starts[row, column] = count
            first = np.uint64(column * len(channels))
            if len(channels) % 8 or len(channels) > 64:
                for channel in range(len(channels)):
                    place = first + np.uint64(channel)
                    places[count], values[count] = place, line[place]
                    count += np.uint64(line[place] != 0)
                continue
            live = nonzero_bits(line, first, channels)
            while live:
                place = first + lowest_bit(live)
                places[count], values[count] = place, line[place]
                count, live = count + np.uint64(1), live & (live - np.uint64(1))
        starts[row, x.shape[1]] = count


@kernel
def _gather(
    starts: Array, places: Array, values: Array, weights: Array, bias: Array, geometry: tuple[int, int, int, int],
    lanes: tuple[int, ...], currents: Array,
) -> None:  # fmt: skip
    """The listed inputs under one row of a window lie side by side, and so do their weights."""
    down, across, above, before = geometry
    rows, columns, inputs, outputs = weights.shape
    for y in range(currents.shape[0]):
        top = y * down - above
        for x in range(currents.shape[1]):
            left = x * across - before
            first = np.uint64(min(max(left, 0), starts.shape[1] - 1))
            last = np.uint64(min(max(left + columns, 0), starts.shape[1] - 1))
            for group in range(0, outputs, len(lanes)):
                total = load(bias, group, lanes)
                for row in range(max(top, 0), min(top + rows, len(starts))):
                    origin = ((row - top) * columns - left) * inputs * outputs + group
                    for entry in range(starts[np.uint64(row), first], starts[np.uint64(row), last]):
                        index = np.uint64(entry)
                        total = add_scaled(weights, origin + places[index] * outputs, values[index], total)
                store(currents, (y * currents.shape[1] + x) * outputs + group, total)
