"""The fused CUDA kernels, in Triton.

A program owns a block of neurons and takes time in chunks, whose loads are all in flight at once. The backward kernel
replays a chunk in registers, so the forward pass keeps only the input and a checkpoint of the state for each chunk.

Offsets go from step to step by addition. Multiplied out, each step's would be hoisted and keep two registers.

Tensors are laid out by `ops`. An absent one is None, which Triton compiles away.
"""
# Triton compiles annotations, and knows tuples only by their `+`.
# mypy: allow-untyped-defs, allow-untyped-calls, allow-untyped-decorators, allow-incomplete-defs
# mypy: disable-error-code="assignment, var-annotated, misc"
# ruff: noqa: RUF005

from typing import Any

import torch
import triton
import triton.language as tl

from . import dynamics
from . import variant as rows
from .layout import Layout
from .variant import Variant

BLOCK_BYTES = 1024
CHUNK = 16  # More steps would spill the backward kernel's registers.
# A fused multiply-add rounds differently, and would move spikes against the reference.
OPTIONS = {"num_warps": 4, "num_stages": 1, "enable_fp_fusion": False}
_SIZES = ["steps", "channels", "channel_stride"]  # Specialising on these would only add compilations.

SRM, GIVEN = tl.constexpr(dynamics.SRM), tl.constexpr(dynamics.GIVEN)
DECAY, REFRACTORY_DECAY = tl.constexpr(rows.DECAY), tl.constexpr(rows.REFRACTORY_DECAY)
GAIN, THRESHOLD = tl.constexpr(rows.GAIN), tl.constexpr(rows.THRESHOLD)
SHARPNESS, HEIGHT = tl.constexpr(rows.SHARPNESS), tl.constexpr(rows.HEIGHT)


@triton.jit
def _exp(x):
    return tl.exp(x)


@triton.jit
def _abs(x):
    return tl.abs(x)


# The compiler reads only constexpr globals, but the interpreter cannot subtract a block from one.
_constant = tl.constexpr if isinstance(_exp, triton.JITFunction) else lambda value: value
_compiled = dynamics.compile_with(triton.jit, _constant, exp=_exp, abs=_abs, tl=tl, Value=tl.tensor, bool=tl.int1)
_step, _surrogate_slope = _compiled.step, _compiled.surrogate_slope
_step_back, _parameters_back = _compiled.step_back, _compiled.parameters_back
_settle, _settle_back = _compiled.settle, _compiled.settle_back


@triton.jit
def _coefficients(table, index, channels, channel_stride, per_channel: tl.constexpr):
    column = table
    if per_channel:
        column = table + index // channel_stride % channels
    return (
        tl.load(column + channels * DECAY),
        tl.load(column + channels * REFRACTORY_DECAY),
        tl.load(column + channels * GAIN),
        tl.load(column + channels * THRESHOLD),
    )


@triton.jit
def _fetch(source, offsets, mask, zeros):
    values = zeros
    if source is not None:
        values = tl.load(source + offsets, mask, other=0.0).to(zeros.dtype)
    return values


@triton.jit
def _put(target, offsets, mask, values):
    if target is not None:
        tl.store(target + offsets, values.to(target.dtype.element_ty), mask)


@triton.jit
def _fetch_chunk(source, index, inside, first, steps, stride, zeros, chunk: tl.constexpr):
    values, offsets = (), first * stride + index
    for k in tl.static_range(chunk):
        values = values + (_fetch(source, offsets, inside & (k < steps - first), zeros),)
        offsets += stride
    return values


@triton.jit
def _checkpoint(model: tl.constexpr, number, stride):
    """Where the state before a chunk is kept. The first chunk starts from the caller's state, and has none."""
    if model == SRM:
        stride = 2 * stride
    return (number - 1) * stride


@triton.jit(do_not_specialize=_SIZES)
def forward_kernel(
    x, first_voltage, first_refractory, table, spikes, membranes, last_voltage, last_refractory, checkpoints,
    steps, neurons, channels, channel_stride,
    model: tl.constexpr, unreset: tl.constexpr, per_channel: tl.constexpr, chunk: tl.constexpr, block: tl.constexpr,
):  # fmt: skip
    index = tl.program_id(0).to(tl.int64) * block + tl.arange(0, block)
    inside, stride = index < neurons, tl.cast(neurons, tl.int64)
    zeros = tl.zeros((block,), table.dtype.element_ty)
    decay, refractory_decay, gain, threshold = _coefficients(table, index, channels, channel_stride, per_channel)
    voltage = _fetch(first_voltage, index, inside, zeros)
    refractory = _fetch(first_refractory, index, inside, zeros)
    if unreset:
        voltage = _settle(model, voltage, threshold)
    for first in range(0, steps, chunk):
        currents = _fetch_chunk(x, index, inside, first, steps, stride, zeros, chunk)
        checkpoint = _checkpoint(model, first // chunk, stride) + index
        _put(checkpoints, checkpoint, inside & (first > 0), voltage)
        if model == SRM:
            _put(checkpoints, checkpoint + stride, inside & (first > 0), refractory)
        offsets = first * stride + index
        for k in tl.static_range(chunk):
            live = k < steps - first
            spike, membrane, next_voltage, next_refractory = _step(
                model, currents[k], voltage, refractory, decay, refractory_decay, gain, threshold
            )
            voltage = tl.where(live, next_voltage, voltage)
            refractory = tl.where(live, next_refractory, refractory)
            _put(spikes, offsets, inside & live, spike)
            _put(membranes, offsets, inside & live, membrane)
            offsets += stride
    _put(last_voltage, index, inside, voltage)
    _put(last_refractory, index, inside, refractory)


@triton.jit(do_not_specialize=_SIZES)
def backward_kernel(
    x, first_voltage, first_refractory, table, slopes, checkpoints,
    d_spikes, d_membranes, d_last_voltage, d_last_refractory, d_x, d_first_voltage, d_first_refractory, d_table,
    steps, neurons, channels, channel_stride, d_spikes_stride,
    model: tl.constexpr, curve: tl.constexpr, detach_reset: tl.constexpr, unreset: tl.constexpr,
    per_channel: tl.constexpr, chunk: tl.constexpr, block: tl.constexpr,
):  # fmt: skip
    index = tl.program_id(0).to(tl.int64) * block + tl.arange(0, block)
    inside, stride, d_stride = index < neurons, tl.cast(neurons, tl.int64), tl.cast(d_spikes_stride, tl.int64)
    zeros = tl.zeros((block,), table.dtype.element_ty)
    decay, refractory_decay, gain, threshold = _coefficients(table, index, channels, channel_stride, per_channel)
    sharpness, height = tl.load(table + channels * SHARPNESS), tl.load(table + channels * HEIGHT)
    chunks = (steps + chunk - 1) // chunk
    d_voltage = _fetch(d_last_voltage, index, inside, zeros)
    d_refractory = _fetch(d_last_refractory, index, inside, zeros)
    sum_decay, sum_refractory_decay, sum_gain, sum_threshold = zeros, zeros, zeros, zeros
    for done in range(0, chunks):
        number = chunks - 1 - done
        first = number * chunk
        voltage = _fetch(first_voltage, index, inside & (number == 0), zeros)
        refractory = _fetch(first_refractory, index, inside & (number == 0), zeros)
        if unreset:
            voltage = _settle(model, voltage, threshold)
        checkpoint = _checkpoint(model, number, stride) + index
        voltage += _fetch(checkpoints, checkpoint, inside & (number > 0), zeros)
        if model == SRM:
            refractory += _fetch(checkpoints, checkpoint + stride, inside & (number > 0), zeros)
        currents = _fetch_chunk(x, index, inside, first, steps, stride, zeros, chunk)
        d_chunk = _fetch_chunk(d_spikes, index, inside, first, steps, d_stride, zeros, chunk)
        membranes, lags, refractories = (), (), ()
        for k in tl.static_range(chunk):
            lags, refractories = lags + (voltage - currents[k],), refractories + (refractory,)
            replayed = _step(model, currents[k], voltage, refractory, decay, refractory_decay, gain, threshold)
            membranes, voltage, refractory = membranes + (replayed[1],), replayed[2], replayed[3]
        offsets = (first + chunk) * stride + index
        for k in tl.static_range(chunk - 1, -1, -1):
            live = k < steps - first
            offsets, mask = offsets - stride, inside & live
            if curve == GIVEN:
                slope = _fetch(slopes, offsets, mask, zeros)
            else:
                slope = _surrogate_slope(curve, membranes[k] - threshold, sharpness, height)
            d_current, d_earlier_voltage, d_earlier_refractory, d_threshold, d_charged = _step_back(
                model, detach_reset, d_chunk[k], _fetch(d_membranes, offsets, mask, zeros), d_voltage, d_refractory,
                membranes[k], slope, decay, refractory_decay, gain, threshold,
            )  # fmt: skip
            _put(d_x, offsets, mask, d_current)
            if d_table is not None:
                d_decay, d_refractory_decay, d_gain = _parameters_back(
                    d_charged, d_refractory, lags[k], refractories[k], membranes[k], threshold
                )
                sum_decay += tl.where(live, d_decay, zeros)
                sum_refractory_decay += tl.where(live, d_refractory_decay, zeros)
                sum_gain += tl.where(live, d_gain, zeros)
                sum_threshold += tl.where(live, d_threshold, zeros)
            d_voltage = tl.where(live, d_earlier_voltage, d_voltage)
            d_refractory = tl.where(live, d_earlier_refractory, d_refractory)
    if unreset:
        given = _fetch(first_voltage, index, inside, zeros)
        given_slope = _surrogate_slope(curve, given - threshold, sharpness, height)
        d_voltage, d_given_threshold = _settle_back(model, detach_reset, d_voltage, given, given_slope, threshold)
        sum_threshold += d_given_threshold
    _put(d_first_voltage, index, inside, d_voltage)
    _put(d_first_refractory, index, inside, d_refractory)
    _put(d_table, stride * DECAY + index, inside, sum_decay)
    _put(d_table, stride * REFRACTORY_DECAY + index, inside, sum_refractory_decay)
    _put(d_table, stride * GAIN + index, inside, sum_gain)
    _put(d_table, stride * THRESHOLD + index, inside, sum_threshold)


def checkpoints(steps: int) -> int:
    """How many times the forward kernel must note the state for the backward one."""
    return (steps - 1) // CHUNK if steps > CHUNK else 0


def _launch(kernel: Any, layout: Layout, itemsize: int, *arguments: Any) -> None:
    chunk = min(CHUNK, 1 << max(0, layout.steps - 1).bit_length())
    block = BLOCK_BYTES // itemsize
    with torch.cuda.device_of(arguments[0]):
        kernel[(-(-layout.neurons // block),)](*arguments, chunk, block, **OPTIONS)


def forward(variant: Variant, layout: Layout, channels: int, tensors: tuple[Any, ...]) -> None:
    """Run the forward kernel on the tensors that `ops.simulate` lists."""
    sizes = layout.steps, layout.neurons, channels, layout.channel_stride
    _launch(forward_kernel, layout, tensors[0].itemsize, *tensors, *sizes, variant.model, variant.unreset, channels > 1)


def backward(variant: Variant, layout: Layout, channels: int, d_spikes_stride: int, tensors: tuple[Any, ...]) -> None:
    """Run the backward kernel on the tensors that `ops.differentiate` lists."""
    sizes = layout.steps, layout.neurons, channels, layout.channel_stride, d_spikes_stride
    choices = variant.model, variant.curve, variant.detach_reset, variant.unreset, channels > 1
    # Registers limit this kernel, and they hold float32 even where the input is narrower.
    _launch(backward_kernel, layout, max(tensors[0].itemsize, 4), *tensors, *sizes, *choices)
