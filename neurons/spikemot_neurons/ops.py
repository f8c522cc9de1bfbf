"""The kernels as differentiable torch operations.

`torch.ops.spikemot.neuron` is what `torch.compile` and `torch.export` see. Eager calls reach the same code through an
autograd function, because dispatching a custom op takes longer than a small layer does.
"""

from collections.abc import Sequence
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

from . import cpu
from .dynamics import GIVEN, SRM
from .layout import Layout, allocate, arrange, cached_plan, plan, state_dtype
from .variant import LEARNABLE_ROWS, ROWS, Variant

Outputs = tuple[Tensor, Tensor | None, Tensor, Tensor | None]
"""Spikes, membrane potentials if traced, the last voltage, and an SRM's last refractory signal."""

_HAS_TRITON = find_spec("triton") is not None


def has_kernel(x: Tensor) -> bool:
    """Whether a fused kernel runs on this tensor's device."""
    return x.is_cpu or (x.is_cuda and _HAS_TRITON)


def is_tracing() -> bool:
    """Whether a graph is being recorded, which would miss anything but torch operations."""
    return torch.compiler.is_compiling() or torch._C._is_tracing()


@cache
def _gpu() -> Any:
    return import_module(".gpu", __package__)


def _kernels(x: Tensor) -> Any:
    return cpu if x.is_cpu else _gpu()


def _as_state(tensor: Tensor | None, layout: Layout, real: torch.dtype) -> Tensor | None:
    return None if tensor is None else arrange(tensor, layout.step_strides, real)


def _checkpoint_shape(x: Tensor, layout: Layout, model: int) -> tuple[int, int]:
    return _kernels(x).checkpoints(layout.steps), (2 if model == SRM else 1) * layout.neurons


def simulate(
    x: Tensor, voltage: Tensor | None, refractory: Tensor | None, table: Tensor,
    variant: Variant, timed: bool = True, keep: bool = True,
) -> tuple[Outputs, Tensor | None]:  # fmt: skip
    """The forward pass, without autograd. The caller has checked shapes and devices.

    With `keep`, it also returns the checkpoints that the backward kernel needs, if there are any.
    """
    layout = cached_plan(x.shape, x.stride(), timed)
    shape, strides, step_shape, step_strides, steps, neurons, _ = layout
    kernels, dtype, real = _kernels(x), x.dtype, table.dtype
    outputs = (
        allocate(x, shape, strides, dtype),
        allocate(x, shape, strides, real) if variant.trace else None,
        allocate(x, step_shape, step_strides, real),
        allocate(x, step_shape, step_strides, real) if variant.model == SRM else None,
    )
    kept = table.new_empty(_checkpoint_shape(x, layout, variant.model)) if keep and kernels.checkpoints(steps) else None
    if neurons:
        state = _as_state(voltage, layout, real), _as_state(refractory, layout, real)
        kernels.forward(variant, layout, table.shape[1], (arrange(x, strides, dtype), *state, table, *outputs, kept))
    return outputs, kept


def differentiate(
    saved: Sequence[Any],
    gradients: Sequence[Tensor | None],
    variant: Variant,
    needed: Sequence[bool],
    timed: bool = True,
) -> tuple[Tensor | None, ...]:
    """From the gradients of `Outputs` to those of the input, the first state and the table."""
    x, voltage, refractory, table, slopes, kept = saved
    d_spikes, d_membrane, d_voltage, d_refractory = gradients
    layout = cached_plan(x.shape, x.stride(), timed)
    shape, strides, step_shape, step_strides, steps, neurons, channel_stride = layout
    dtype, real, channels = x.dtype, table.dtype, table.shape[1]
    if d_spikes is None:
        d_spikes = x.new_zeros(()).expand(shape)
    if steps < 2 or d_spikes.stride(0):
        d_spikes, d_spikes_stride = arrange(d_spikes, strides, dtype), neurons
    else:  # A sum or mean over time sends the same gradient to every step.
        d_spikes, d_spikes_stride = arrange(d_spikes[0], step_strides, dtype), 0
    if d_membrane is not None:
        d_membrane = arrange(d_membrane, strides, real)
    elif variant.trace:
        variant = variant._replace(trace=False)
    d_x = allocate(x, shape, strides, dtype)
    d_first_voltage = allocate(x, step_shape, step_strides, real) if needed[1] else None
    d_first_refractory = allocate(x, step_shape, step_strides, real) if needed[2] else None
    d_neurons = allocate(x, (LEARNABLE_ROWS, neurons), (neurons, 1), real) if needed[3] else None
    if neurons:
        tensors = (
            arrange(x, strides, dtype), _as_state(voltage, layout, real), _as_state(refractory, layout, real), table,
            None if slopes is None else arrange(slopes, strides, real), kept,
            d_spikes, d_membrane, _as_state(d_voltage, layout, real), _as_state(d_refractory, layout, real),
            d_x, d_first_voltage, d_first_refractory, d_neurons,
        )  # fmt: skip
        _kernels(x).backward(variant, layout, channels, d_spikes_stride, tensors)
    d_table = None
    if d_neurons is not None:
        d_table = torch.zeros_like(table)
        if neurons:
            by_channel = d_neurons.view(LEARNABLE_ROWS, -1, channels, channel_stride if channels > 1 else neurons)
            torch.sum(by_channel, (1, 3), out=d_table[:LEARNABLE_ROWS])
    return d_x, d_first_voltage, d_first_refractory, d_table


class _Neuron(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Any, voltage: Any, refractory: Any, table: Any, slopes: Any, choices: Any) -> Outputs:
        outputs, kept = simulate(x, voltage, refractory, table, *choices)
        ctx.save_for_backward(x, voltage, refractory, table, slopes, kept)
        ctx.set_materialize_grads(False)
        ctx.choices = choices
        return outputs

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise RuntimeError("the fused kernels have no second derivative; build the layer with fused=False")
        variant, timed = ctx.choices
        return *differentiate(ctx.saved_tensors, gradients, variant, ctx.needs_input_grad, timed), None, None


def run(
    x: Tensor, voltage: Tensor | None, refractory: Tensor | None, table: Tensor, slopes: Tensor | None,
    variant: Variant, timed: bool,
) -> Outputs:  # fmt: skip
    """The differentiable forward pass.

    `slopes` holds a surrogate that the kernels cannot compute themselves. Unless `timed`, the input is a single step
    with no time axis, which eager calls only may use.
    """
    if is_tracing():
        spikes, membrane, voltage, refractory, _ = neuron(x, voltage, refractory, table, slopes, *variant)
        assert voltage is not None
        return spikes, membrane if variant.trace else None, voltage, refractory if variant.model == SRM else None
    if torch.is_grad_enabled():
        return _Neuron.apply(x, voltage, refractory, table, slopes, (variant, timed))  # type: ignore[no-any-return]
    return simulate(x, voltage, refractory, table, variant, timed, keep=False)[0]


def _filled(x: Tensor, tensors: Sequence[Tensor | None]) -> Any:
    """A custom op cannot return None, so an empty tensor stands for it."""
    return tuple(x.new_empty(0) if tensor is None else tensor for tensor in tensors)


def _check(x: Tensor, states: Sequence[Tensor | None], sequences: Sequence[Tensor | None], table: Tensor) -> None:
    """The kernels trust their addresses, and anyone can call a registered op."""
    expected = [(tensor, x.shape[1:]) for tensor in states] + [(tensor, x.shape) for tensor in sequences]
    expected.append((table, torch.Size((ROWS, max(1, table.shape[-1])))))
    if any(tensor is not None and (tensor.shape, tensor.device) != (shape, x.device) for tensor, shape in expected):
        raise ValueError(f"the state, gradients or coefficients do not fit an input of shape {tuple(x.shape)}")


@torch.library.custom_op("spikemot::neuron", mutates_args=(), device_types=("cpu", "cuda"))
def neuron(
    x: Tensor, voltage: Tensor | None, refractory: Tensor | None, table: Tensor, slopes: Tensor | None,
    model: int, curve: int, detach_reset: bool, trace: bool, unreset: bool,
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:  # fmt: skip
    """`simulate` as a custom op."""
    _check(x, (voltage, refractory), (slopes,), table)
    table = table.to(state_dtype(x.dtype)).contiguous()
    outputs, kept = simulate(x, voltage, refractory, table, Variant(model, curve, detach_reset, trace, unreset))
    return _filled(x, (*outputs, kept))  # type: ignore[no-any-return]


@torch.library.custom_op("spikemot::neuron_backward", mutates_args=(), device_types=("cpu", "cuda"))
def neuron_backward(
    saved: Sequence[Tensor | None], gradients: Sequence[Tensor | None], needed: Sequence[bool],
    model: int, curve: int, detach_reset: bool, unreset: bool,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:  # fmt: skip
    """`differentiate` as a custom op."""
    x, voltage, refractory, table, slopes, kept = saved
    if x is None or table is None or (curve == GIVEN and slopes is None):
        raise ValueError("the input, the coefficients or the slopes are missing")
    _check(x, (voltage, refractory, *gradients[2:]), (slopes, *gradients[:2]), table)
    real, shape = state_dtype(x.dtype), _checkpoint_shape(x, plan(x.shape, x.stride()), model)
    if shape[0] and (kept is None or (kept.shape, kept.device) != (shape, x.device)):
        raise ValueError("the checkpoints are not those of this input's forward pass")
    kept = kept.to(real).contiguous() if shape[0] and kept is not None else None
    saved = x, voltage, refractory, table.to(real).contiguous(), slopes, kept
    variant = Variant(model, curve, detach_reset, True, unreset)
    return _filled(x, differentiate(saved, gradients, variant, needed))  # type: ignore[no-any-return]


def _shaped(x: Tensor) -> tuple[Tensor, Tensor]:
    layout = plan(x.shape, x.stride())
    state = x.new_empty_strided(layout.step_shape, layout.step_strides, dtype=state_dtype(x.dtype))
    return x.new_empty_strided(layout.shape, layout.strides), state


@neuron.register_fake
def _neuron_shapes(x: Tensor, *arguments: Any) -> Any:
    variant = Variant(*arguments[4:])
    spikes, voltage = _shaped(x)
    membrane = spikes.new_empty_strided(spikes.shape, spikes.stride(), dtype=voltage.dtype) if variant.trace else None
    shape = _checkpoint_shape(x, plan(x.shape, x.stride()), variant.model)
    kept = voltage.new_empty(shape) if shape[0] else None
    return _filled(x, (spikes, membrane, voltage, _shaped(x)[1] if variant.model == SRM else None, kept))


@neuron_backward.register_fake
def _backward_shapes(saved: Sequence[Any], gradients: Any, needed: Sequence[bool], *variant: Any) -> Any:
    x, table = saved[0], saved[3]
    d_states = [_shaped(x)[1] if need else None for need in needed[1:3]]
    d_table = table.new_empty(table.shape, dtype=state_dtype(x.dtype)) if needed[3] else None
    return _filled(x, (_shaped(x)[0], *d_states, d_table))


def _remember(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
    ctx.save_for_backward(*inputs[:5], output[-1])
    ctx.variant = Variant(*inputs[5:])


def _backward(
    ctx: Any, d_spikes: Tensor, d_membrane: Tensor, d_voltage: Tensor, d_refractory: Tensor, _: Tensor
) -> Any:
    model, curve, detach_reset, trace, unreset = ctx.variant
    gradients = [d_spikes, d_membrane if trace else None, d_voltage, d_refractory if model == SRM else None]
    needed = list(ctx.needs_input_grad[:4])
    results = neuron_backward(list(ctx.saved_tensors), gradients, needed, model, curve, detach_reset, unreset)
    return *(result if need else None for result, need in zip(results, needed, strict=True)), *[None] * 6


neuron.register_autograd(_backward, setup_context=_remember)
