"""A convolution driven by spikes: its cost follows the number of inputs that are not zero."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikemot_snn.events.compiled import kernel
from spikemot_snn.models.vectors import add_scaled, aligned, load, lowest_bit, nonzero_bits, store

Array = NDArray[Any]

_SCAN = (0,) * 64


class Synapses:
    """A `torch.nn.Conv2d` on one `[H, W, C]` array, in the number type of its `[out, in, height, width]` weights.

    Each input adds its weights to the outputs that see it. In a row, those lie side by side, and are one vector.
    """

    def __init__(
        self, weights: Array, bias: Array, stride: tuple[int, int], padding: tuple[int, int], size: tuple[int, int]
    ) -> None:
        """`stride`, `padding` and the input's `size` give the height first."""
        outputs, inputs, *window = weights.shape
        self._input_shape, (rows, columns) = (*size, inputs), window
        shape = (np.add(size, np.multiply(padding, 2)) - window) // stride + 1
        self.currents = aligned((*shape, outputs), weights.dtype)
        # With one output along an axis any stride will do, and this one lets each input reach that output alone.
        down, across = np.where(shape == 1, window, stride).tolist()
        reach = -(-columns // across)
        spread = np.pad(weights, ((0, 0), (0, 0), (0, 0), (0, reach * across - columns)))
        spread = spread.reshape(outputs, inputs, rows, reach, across)[..., ::-1, :].transpose(2, 4, 1, 3, 0)
        self._weights = aligned((rows, across * inputs * reach * outputs), weights.dtype)
        self._weights[:] = spread.reshape(self._weights.shape)
        last, phase = np.divmod(np.arange(size[1]) + padding[1], across)
        sources = (phase[:, None] * inputs + np.arange(inputs)).ravel() * reach * outputs
        self._routes = np.column_stack([sources, last.repeat(inputs) * outputs]).astype(np.uint32)
        # The rows being summed have margins, which take what falls outside.
        self._blank = np.tile(bias.astype(weights.dtype), max(last[-1] + 1, shape[1]) + reach - 1)
        self._sums = aligned((-(-rows // down), len(self._blank)), weights.dtype)
        self._geometry = down, padding[0], (reach - 1) * outputs
        # A tuple's length is known when a kernel is compiled. LLVM splits only powers of two into whole registers.
        lanes = math.gcd(reach * outputs, 64)
        self._unrolled = (0,) * (reach * outputs // lanes), (0,) * lanes

    def __call__(self, x: Array) -> Array:
        """The currents, `[H, W, out]`. The next call overwrites them."""
        if x.shape != self._input_shape:
            raise ValueError(f"expected input of {self._input_shape}, got {x.shape}")
        rows, currents = (np.ascontiguousarray(array).reshape(len(array), -1) for array in (x, self.currents))
        _convolve(rows, self._routes, self._weights, self._blank, self._geometry, self._unrolled, self._sums, currents)
        return self.currents


@kernel
def _list_inputs(row: Array, places: Array) -> int:
    """List where a row is not zero, and return how many such places there are."""
    one, count, whole = np.uint64(1), np.uint64(0), len(row) - len(row) % len(_SCAN)
    for first in range(0, whole, len(_SCAN)):
        live = nonzero_bits(row, first, _SCAN)
        while live:
            places[count] = np.uint64(first) + lowest_bit(live)
            count, live = count + one, live & (live - one)
    for place in range(whole, len(row)):
        places[count] = place
        count += np.uint64(row[place] != 0)
    return np.int64(count)  # type: ignore[return-value]


@kernel
def _copy(source: Array, target: Array) -> None:
    for i in range(len(target)):
        target[i] = source[i]


@kernel
def _convolve(
    x: Array, routes: Array, weights: Array, blank: Array, geometry: tuple[int, int, int],
    unrolled: tuple[tuple[int, ...], ...], sums: Array, currents: Array,
) -> None:  # fmt: skip
    """`sums` is a ring of the output rows that are still open. It stays in the cache."""
    (down, above, margin), (groups, lanes), ring = geometry, unrolled, len(sums)
    places = np.empty(x.shape[1] + 1, np.uint32)
    for newest in range(len(currents) + ring - 1):
        _copy(blank, sums[newest % ring])
        for phase in range(min(down, len(weights))):
            number = newest * down + phase - above
            if number < 0 or number >= len(x):
                continue
            row = x[number]
            for place in places[: _list_inputs(row, places)]:
                value, source, target = row[place], np.int64(routes[place, 0]), np.int64(routes[place, 1])
                for back in range(ring):
                    if phase + back * down < len(weights):
                        start = source + (phase + back * down) * weights.shape[1]
                        end = target + (newest - back) % ring * sums.shape[1]
                        for at in range(0, len(groups) * len(lanes), len(lanes)):
                            store(sums, end + at, add_scaled(weights, start + at, value, load(sums, end + at, lanes)))
        if newest >= ring - 1:
            _copy(sums[(newest + 1) % ring, margin:], currents[newest + 1 - ring])
