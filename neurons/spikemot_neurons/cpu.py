"""The fused CPU kernels.

Each walks through time inside a block of neurons small enough for the cache. The backward kernel replays its block's
forward pass first, so nothing but the input is kept between the two, and main memory is crossed as seldom as can be.
Hardware cannot foresee the jumps from one step's row to the next, so each row asks for its part of the next block.

Tensors arrive as addresses, laid out by `ops`. An absent one has the address zero.
"""
# mypy: allow-untyped-decorators

import ctypes
from functools import cache
from typing import Any

import numpy as np
import torch
from numba import cfunc, njit, types
from torch import Tensor

from . import dynamics
from .dynamics import GIVEN, SRM
from .intrinsics import exp, fetch_and_add, load, local, pointer, prefetch_next, store, unpack
from .layout import Layout
from .threads import ARGUMENTS, CLAIMED, FINISHED, SHARE, share
from .variant import DECAY, GAIN, HEIGHT, LEARNABLE_ROWS, REFRACTORY_DECAY, SHARPNESS, THRESHOLD, Variant

BLOCK = 128
_TABLE_SIZE = LEARNABLE_ROWS * BLOCK
_ADDRESSES = ARGUMENTS + 5  # They follow the sizes in a job.
_ZERO = np.float32(0)
# The types in memory and in arithmetic.
_ELEMENTS = {
    torch.float64: (np.float64, np.float64),
    torch.float32: (np.float32, np.float32),
    torch.bfloat16: (np.uint16, np.float32),
}

# No fast-math: a fused multiply-add rounds differently, and would move spikes against the reference.
_inline = njit(forceinline=True, error_model="numpy", no_cfunc_wrapper=True)
_compiled = dynamics.compile_with(
    _inline, lambda value: np.float32(value) if isinstance(value, float) else value, exp=exp
)

step = _compiled.step
"""`dynamics.step` on scalars, for use inside other numba kernels."""
_surrogate_slope = _compiled.surrogate_slope
_step_back = _compiled.step_back
_settle, _settle_back = _compiled.settle, _compiled.settle_back
_parameters_back = _compiled.parameters_back


def _kernel(function: Any, *choices: Any) -> Any:
    """Compile and cache under a name of its own. Processes that cache two kernels under one name can mix them up."""
    function.__qualname__ = "_".join([function.__qualname__.partition(".")[0], *map(str, choices)])
    compiled = cfunc(types.void(types.CPointer(types.intp)), cache=True, error_model="numpy")(function)
    compiled.ctypes.argtypes = [ctypes.c_void_p]  # An address is quicker to pass than a ctypes array.
    return compiled


@_inline
def _claim(job: Any, neurons: int) -> tuple[int, int]:
    first = min(fetch_and_add(job, CLAIMED, job[SHARE]), neurons)
    return first, min(first + job[SHARE], neurons)


@_inline
def _fetch(block: Any, address: int, element: Any, start: int, size: int) -> None:
    source = pointer(address, element, start)
    for i in range(size):
        block[i] = source[i] if address else _ZERO


@_inline
def _put(block: Any, address: int, element: Any, start: int, size: int) -> None:
    if address:
        target = pointer(address, element, start)
        for i in range(size):
            target[i] = block[i]


@_inline
def _spread(block: Any, table: Any, channels: int, channel_stride: int, start: int, size: int) -> None:
    """Give each neuron of a block its channel's coefficients."""
    channel, within, done = start // channel_stride % channels, start % channel_stride, 0
    while done < size:
        run = min(size - done, channels - channel if channel_stride == 1 else channel_stride - within)
        for row in range(LEARNABLE_ROWS):
            source, target = row * channels + channel, row * BLOCK + done
            if channel_stride == 1:
                for i in range(run):
                    block[target + i] = table[source + i]
            else:
                for i in range(run):
                    block[target + i] = table[source]
        channel = 0 if channel_stride == 1 or channel + 1 == channels else channel + 1
        within, done = 0, done + run


@_inline
def _coefficients(block: Any, i: int) -> Any:
    return (
        block[DECAY * BLOCK + i],
        block[REFRACTORY_DECAY * BLOCK + i],
        block[GAIN * BLOCK + i],
        block[THRESHOLD * BLOCK + i],
    )


@_inline
def _settle_block(model: int, voltage: Any, own: Any, per_channel: bool, size: int) -> None:
    for i in range(size):
        voltage[i] = _settle(model, voltage[i], _coefficients(own, i if per_channel else 0)[THRESHOLD])


@cache
def _forward_kernel(dtype: torch.dtype, model: int, trace: bool, unreset: bool, per_channel: bool) -> Any:
    stored, real = _ELEMENTS[dtype]

    def kernel(job: Any) -> None:
        steps, neurons, channels, channel_stride = unpack(job, ARGUMENTS, 4)
        addresses = unpack(job, _ADDRESSES, 8)
        x_at, voltage_at, refractory_at, table_at, spikes_at, membrane_at, voltage_to, refractory_to = addresses
        first, last = _claim(job, neurons)
        table = pointer(table_at, real, 0)
        voltage, refractory, own = local(BLOCK, real), local(BLOCK, real), local(_TABLE_SIZE, real)
        for start in range(first, last, BLOCK):
            size = min(BLOCK, last - start)
            if start == first or (per_channel and BLOCK % (channels * channel_stride)):
                _spread(own, table, channels, channel_stride, start, size if per_channel else 1)
            _fetch(voltage, voltage_at, real, start, size)
            _fetch(refractory, refractory_at, real, start, size)
            if unreset:
                _settle_block(model, voltage, own, per_channel, size)
            for t in range(steps):
                row = t * neurons + start
                x, spikes = pointer(x_at, stored, row), pointer(spikes_at, stored, row)
                membranes = pointer(membrane_at, real, row)
                prefetch_next(x, BLOCK)
                prefetch_next(spikes, BLOCK)
                for i in range(size):
                    decay, refractory_decay, gain, threshold = _coefficients(own, i if per_channel else 0)
                    spike, membrane, voltage[i], refractory[i] = step(
                        model, load(x, i), voltage[i], refractory[i], decay, refractory_decay, gain, threshold
                    )
                    store(spikes, i, spike)
                    if trace:
                        membranes[i] = membrane
            _put(voltage, voltage_to, real, start, size)
            _put(refractory, refractory_to, real, start, size)
        fetch_and_add(job, FINISHED, job[SHARE])

    return _kernel(kernel, stored.__name__, model, trace, unreset, per_channel)


@cache
def _backward_kernel(dtype: torch.dtype, variant: Variant, per_channel: bool, learn: bool) -> Any:
    stored, real = _ELEMENTS[dtype]
    model, curve, detach_reset, trace, unreset = variant

    def kernel(job: Any) -> None:
        steps, neurons, channels, channel_stride, d_spikes_stride = unpack(job, ARGUMENTS, 5)
        first, last = _claim(job, neurons)
        addresses = unpack(job, _ADDRESSES, 14)
        x_at, voltage_at, refractory_at, table_at, slopes_at, _, d_spikes_at, d_membrane_at = addresses[:8]
        d_voltage_at, d_refractory_at, d_x_at, d_voltage_to, d_refractory_to, d_table_at = addresses[8:]
        table = pointer(table_at, real, 0)
        sharpness, height = table[SHARPNESS * channels], table[HEIGHT * channels]
        voltage, refractory, own = local(BLOCK, real), local(BLOCK, real), local(_TABLE_SIZE, real)
        d_voltage, d_refractory, sums = local(BLOCK, real), local(BLOCK, real), local(_TABLE_SIZE, real)
        # Each step of the replay keeps its membrane potentials and, for learning, its lags and refractory signals.
        width = min(BLOCK, last - first)
        kept = (3 if learn else 1) * width
        replay = np.empty(steps * kept + 1, real)
        replay_at = replay.ctypes.data
        for start in range(first, last, BLOCK):
            size = min(BLOCK, last - start)
            if start == first or (per_channel and BLOCK % (channels * channel_stride)):
                _spread(own, table, channels, channel_stride, start, size if per_channel else 1)
            _fetch(voltage, voltage_at, real, start, size)
            _fetch(refractory, refractory_at, real, start, size)
            if unreset:
                _settle_block(model, voltage, own, per_channel, size)
            for t in range(steps):
                x, past = pointer(x_at, stored, t * neurons + start), pointer(replay_at, real, t * kept)
                prefetch_next(x, BLOCK)
                for i in range(size):
                    decay, refractory_decay, gain, threshold = _coefficients(own, i if per_channel else 0)
                    current = load(x, i)
                    if learn:
                        past[width + i], past[2 * width + i] = voltage[i] - current, refractory[i]
                    _, past[i], voltage[i], refractory[i] = step(
                        model, current, voltage[i], refractory[i], decay, refractory_decay, gain, threshold
                    )

            _fetch(d_voltage, d_voltage_at, real, start, size)
            _fetch(d_refractory, d_refractory_at, real, start, size)
            if learn:
                _fetch(sums, 0, real, 0, _TABLE_SIZE)
            for t in range(steps - 1, -1, -1):
                row = t * neurons + start
                d_spikes, d_x = pointer(d_spikes_at, stored, t * d_spikes_stride + start), pointer(d_x_at, stored, row)
                slopes, d_membranes = pointer(slopes_at, real, row), pointer(d_membrane_at, real, row)
                past = pointer(replay_at, real, t * kept)
                prefetch_next(d_spikes, BLOCK)
                prefetch_next(d_x, BLOCK)
                for i in range(size):
                    decay, refractory_decay, gain, threshold = _coefficients(own, i if per_channel else 0)
                    membrane, d_later = past[i], d_refractory[i]
                    if curve == GIVEN:
                        slope = slopes[i]
                    else:
                        slope = _surrogate_slope(curve, membrane - threshold, sharpness, height)
                    d_current, d_voltage[i], d_refractory[i], d_threshold, d_charged = _step_back(
                        model, detach_reset, load(d_spikes, i), d_membranes[i] if trace else _ZERO,
                        d_voltage[i], d_later, membrane, slope, decay, refractory_decay, gain, threshold,
                    )  # fmt: skip
                    store(d_x, i, d_current)
                    if learn:
                        d_decay, d_refractory_decay, d_gain = _parameters_back(
                            d_charged, d_later, past[width + i], past[2 * width + i], membrane, threshold
                        )
                        sums[DECAY * BLOCK + i] += d_decay
                        sums[THRESHOLD * BLOCK + i] += d_threshold
                        if model == SRM:
                            sums[REFRACTORY_DECAY * BLOCK + i] += d_refractory_decay
                            sums[GAIN * BLOCK + i] += d_gain
            if unreset:
                _fetch(voltage, voltage_at, real, start, size)
                for i in range(size):
                    threshold = _coefficients(own, i if per_channel else 0)[THRESHOLD]
                    slope = _surrogate_slope(curve, voltage[i] - threshold, sharpness, height)
                    d_voltage[i], d_threshold = _settle_back(
                        model, detach_reset, d_voltage[i], voltage[i], slope, threshold
                    )
                    if learn:
                        sums[THRESHOLD * BLOCK + i] += d_threshold
            _put(d_voltage, d_voltage_to, real, start, size)
            _put(d_refractory, d_refractory_to, real, start, size)
            if learn:
                for row in range(LEARNABLE_ROWS):
                    d_table = pointer(d_table_at, real, row * neurons + start)
                    for i in range(size):
                        d_table[i] = sums[row * BLOCK + i]
        replay[0] = 0  # numba frees an array after its last use, and does not count uses of its address.
        fetch_and_add(job, FINISHED, job[SHARE])

    return _kernel(kernel, stored.__name__, *variant, per_channel, learn)


def checkpoints(steps: int) -> int:
    """None are needed: a block's whole replay stays in the cache."""
    return 0


def forward(variant: Variant, layout: Layout, channels: int, tensors: tuple[Any, ...]) -> None:
    """Run the forward kernel on the tensors that `ops.simulate` lists."""
    kernel = _forward_kernel(tensors[0].dtype, variant.model, variant.trace, variant.unreset, channels > 1)
    _launch(kernel, (layout.steps, layout.neurons, channels, layout.channel_stride, 0), tensors)


def backward(variant: Variant, layout: Layout, channels: int, d_spikes_stride: int, tensors: tuple[Any, ...]) -> None:
    """Run the backward kernel on the tensors that `ops.differentiate` lists."""
    kernel = _backward_kernel(tensors[0].dtype, variant, channels > 1, tensors[-1] is not None)
    _launch(kernel, (layout.steps, layout.neurons, channels, layout.channel_stride, d_spikes_stride), tensors)


def _launch(kernel: Any, sizes: tuple[int, ...], tensors: tuple[Tensor | None, ...]) -> None:
    addresses = [0 if tensor is None else tensor.data_ptr() for tensor in tensors]
    share(kernel.ctypes, sizes[1], sizes[0], *sizes, *addresses)
