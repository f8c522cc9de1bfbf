"""The fused CPU kernels.

Each walks through time inside a block of neurons small enough for the cache. The backward kernel replays its block's
forward pass first, so nothing but the input is kept between the two, and main memory is crossed as seldom as can be.

Tensors arrive as addresses, laid out by `ops`. An absent one has the address zero.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor

from . import dynamics
from .dynamics import GIVEN, SRM
from .intrinsics import exp, load, local, pointer, store
from .layout import Layout
from .threads import share
from .variant import DECAY, GAIN, HEIGHT, LEARNABLE_ROWS, REFRACTORY_DECAY, ROWS, SHARPNESS, THRESHOLD, Variant

BLOCK = 1024
_TABLE_SIZE = ROWS * BLOCK
_SUMS_SIZE = LEARNABLE_ROWS * BLOCK
_ZERO = np.float32(0)
# The types in memory and in arithmetic.
_ELEMENTS = {
    torch.float64: (np.float64, np.float64),
    torch.float32: (np.float32, np.float32),
    torch.bfloat16: (np.uint16, np.float32),
}

# No fast-math: a fused multiply-add rounds differently, and would move spikes against the reference.
_inline = njit(forceinline=True, error_model="numpy")
_kernel = njit(cache=True, nogil=True, error_model="numpy")
_compiled = dynamics.compile_with(
    _inline, lambda value: np.float32(value) if isinstance(value, float) else value, exp=exp
)

step = _compiled.step
"""`dynamics.step` on scalars, for use inside other numba kernels."""
_surrogate_slope = _compiled.surrogate_slope
_step_back = _compiled.step_back
_parameters_back = _compiled.parameters_back


@_inline
def _fetch(block: Any, address: int, element: Any, start: int, size: int) -> None:
    source = pointer(address, element)
    for i in range(size):
        block[i] = source[start + i] if address else _ZERO


@_inline
def _put(block: Any, address: int, element: Any, start: int, size: int) -> None:
    if address:
        target = pointer(address, element)
        for i in range(size):
            target[start + i] = block[i]


@_inline
def _spread(block: Any, table: Any, channels: int, channel_stride: int, start: int, size: int) -> None:
    """Give each neuron of a block its channel's coefficients."""
    channel, within = start // channel_stride % channels, start % channel_stride
    for i in range(size):
        for row in range(ROWS):
            block[row * BLOCK + i] = table[row * channels + channel]
        within += 1
        if within == channel_stride:
            channel, within = (channel + 1 if channel + 1 < channels else 0), 0


@_inline
def _coefficients(block: Any, i: int) -> Any:
    return (
        block[DECAY * BLOCK + i],
        block[REFRACTORY_DECAY * BLOCK + i],
        block[GAIN * BLOCK + i],
        block[THRESHOLD * BLOCK + i],
    )


@cache
def _forward_kernel(dtype: torch.dtype, model: int, trace: bool, per_channel: bool) -> Callable[..., None]:
    stored, real = _ELEMENTS[dtype]

    def kernel(first: int, last: int, sizes: tuple[int, ...], addresses: tuple[int, ...]) -> None:
        steps, neurons, channels, channel_stride = sizes
        x_at, voltage_at, refractory_at, table_at, spikes_at, membrane_at, voltage_to, refractory_to = addresses
        x, spikes, membranes = pointer(x_at, stored), pointer(spikes_at, stored), pointer(membrane_at, real)
        voltage, refractory, table = local(BLOCK, real), local(BLOCK, real), local(_TABLE_SIZE, real)
        for start in range(first, last, BLOCK):
            size = min(BLOCK, last - start)
            _spread(table, pointer(table_at, real), channels, channel_stride, start, size if per_channel else 1)
            _fetch(voltage, voltage_at, real, start, size)
            _fetch(refractory, refractory_at, real, start, size)
            for t in range(steps):
                row = t * neurons + start
                for i in range(size):
                    decay, refractory_decay, gain, threshold = _coefficients(table, i if per_channel else 0)
                    spike, membrane, voltage[i], refractory[i] = step(
                        model, load(x, row + i), voltage[i], refractory[i], decay, refractory_decay, gain, threshold
                    )
                    store(spikes, row + i, spike)
                    if trace:
                        membranes[row + i] = membrane
            _put(voltage, voltage_to, real, start, size)
            _put(refractory, refractory_to, real, start, size)

    return _kernel(kernel)  # type: ignore[no-any-return]


@cache
def _backward_kernel(dtype: torch.dtype, variant: Variant, per_channel: bool, learn: bool) -> Callable[..., None]:
    stored, real = _ELEMENTS[dtype]
    model, curve, detach_reset, trace = variant

    def kernel(first: int, last: int, sizes: tuple[int, ...], addresses: tuple[int, ...]) -> None:
        steps, neurons, channels, channel_stride, d_spikes_stride = sizes
        x_at, voltage_at, refractory_at, table_at, slopes_at, d_spikes_at, d_membrane_at = addresses[:7]
        d_voltage_at, d_refractory_at, d_x_at, d_voltage_to, d_refractory_to, d_table_at = addresses[7:]
        x, d_spikes, d_x = pointer(x_at, stored), pointer(d_spikes_at, stored), pointer(d_x_at, stored)
        slopes, d_membranes, d_table = pointer(slopes_at, real), pointer(d_membrane_at, real), pointer(d_table_at, real)
        voltage, refractory, table = local(BLOCK, real), local(BLOCK, real), local(_TABLE_SIZE, real)
        d_voltage, d_refractory, sums = local(BLOCK, real), local(BLOCK, real), local(_SUMS_SIZE, real)
        width = min(BLOCK, last - first)
        replay = np.empty((3 if learn else 1) * steps * width, real)
        past, lags, refractories = pointer(replay.ctypes.data, real), steps * width, 2 * steps * width
        for start in range(first, last, BLOCK):
            size = min(BLOCK, last - start)
            _spread(table, pointer(table_at, real), channels, channel_stride, start, size if per_channel else 1)
            _fetch(voltage, voltage_at, real, start, size)
            _fetch(refractory, refractory_at, real, start, size)
            for t in range(steps):
                row, slot = t * neurons + start, t * width
                for i in range(size):
                    decay, refractory_decay, gain, threshold = _coefficients(table, i if per_channel else 0)
                    current = load(x, row + i)
                    if learn:
                        past[lags + slot + i] = voltage[i] - current
                        past[refractories + slot + i] = refractory[i]
                    _, past[slot + i], voltage[i], refractory[i] = step(
                        model, current, voltage[i], refractory[i], decay, refractory_decay, gain, threshold
                    )

            _fetch(d_voltage, d_voltage_at, real, start, size)
            _fetch(d_refractory, d_refractory_at, real, start, size)
            if learn:
                _fetch(sums, 0, real, 0, _SUMS_SIZE)
            for t in range(steps - 1, -1, -1):
                row, slot, d_row = t * neurons + start, t * width, t * d_spikes_stride + start
                for i in range(size):
                    own = i if per_channel else 0
                    decay, refractory_decay, gain, threshold = _coefficients(table, own)
                    membrane, d_later = past[slot + i], d_refractory[i]
                    if curve == GIVEN:
                        slope = slopes[row + i]
                    else:
                        sharpness, height = table[SHARPNESS * BLOCK], table[HEIGHT * BLOCK]
                        slope = _surrogate_slope(curve, membrane - threshold, sharpness, height)
                    d_spike, d_membrane = load(d_spikes, d_row + i), d_membranes[row + i] if trace else _ZERO
                    d_current, d_voltage[i], d_refractory[i], d_threshold, d_charged = _step_back(
                        model, detach_reset, d_spike, d_membrane, d_voltage[i], d_later,
                        membrane, slope, decay, refractory_decay, gain, threshold,
                    )  # fmt: skip
                    store(d_x, row + i, d_current)
                    if learn:
                        d_decay, d_refractory_decay, d_gain = _parameters_back(
                            d_charged,
                            d_later,
                            past[lags + slot + i],
                            past[refractories + slot + i],
                            membrane,
                            threshold,
                        )
                        sums[DECAY * BLOCK + i] += d_decay
                        sums[THRESHOLD * BLOCK + i] += d_threshold
                        if model == SRM:
                            sums[REFRACTORY_DECAY * BLOCK + i] += d_refractory_decay
                            sums[GAIN * BLOCK + i] += d_gain
            _put(d_voltage, d_voltage_to, real, start, size)
            _put(d_refractory, d_refractory_to, real, start, size)
            if learn:
                for row in range(LEARNABLE_ROWS):
                    for i in range(size):
                        d_table[row * neurons + start + i] = sums[row * BLOCK + i]
        replay[0] = 0  # numba frees an array after its last use, and does not count uses of its address.

    return _kernel(kernel)  # type: ignore[no-any-return]


def forward(variant: Variant, layout: Layout, channels: int, tensors: tuple[Any, ...]) -> None:
    """Run the forward kernel on the tensors that `ops.simulate` lists."""
    kernel = _forward_kernel(tensors[0].dtype, variant.model, variant.trace, channels > 1)
    _launch(kernel, (layout.shape[0], layout.neurons, channels, layout.channel_stride), tensors)


def backward(variant: Variant, layout: Layout, channels: int, d_spikes_stride: int, tensors: tuple[Any, ...]) -> None:
    """Run the backward kernel on the tensors that `ops.differentiate` lists."""
    kernel = _backward_kernel(tensors[0].dtype, variant, channels > 1, tensors[-1] is not None)
    _launch(kernel, (layout.shape[0], layout.neurons, channels, layout.channel_stride, d_spikes_stride), tensors)


def _launch(kernel: Callable[..., None], sizes: tuple[int, ...], tensors: tuple[Tensor | None, ...]) -> None:
    addresses = tuple([0 if tensor is None else tensor.data_ptr() for tensor in tensors])
    share(kernel, sizes[1], sizes[0], sizes, addresses)
