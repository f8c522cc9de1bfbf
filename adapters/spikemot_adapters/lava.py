"""SRM and LIF as neurons and blocks of Lava-DL's slayer, on input of [N, ..., T].

They compute in floating point, where slayer's own neurons round as a chip does. `device_params` gives the rounding.
"""

import io
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Any

import numpy as np
import spikemot_neurons as native
import torch
from torch import Tensor, nn

from .common import Adapter, LayerSetting, StatelessHost, also_learning, carried, given, importing


@contextmanager
def _quietly() -> Iterator[None]:
    """Importing slayer prints advice on a demo's data set and on CUDA, which would spoil a caller's output."""
    log = logging.getLogger("torch.utils.cpp_extension")
    before, log.disabled = log.disabled, True
    try:
        with redirect_stdout(io.StringIO()):
            yield
    finally:
        log.disabled = before


with importing("Lava-DL", "python -m spikemot_adapters.install_lava"), _quietly():
    from lava.lib.dl import slayer

__all__ = ["LIF", "SRM", "Conv", "Dense", "Pool", "Stateless"]

_DECAY_SCALE = 1 << 12
_LARGEST_THRESHOLD = (1 << 17) - 1


def _integers(value: Tensor) -> Any:
    """Rounded as slayer gives them: a number, or an array with one for each channel."""
    return np.rint(value.detach().cpu().numpy()).astype(int)[()]


class _Neuron(Adapter, slayer.neuron.base.Neuron):  # type: ignore[misc]
    _layer: Callable[..., native.Neuron[Any]]
    _time_constants: tuple[str, ...]
    threshold = LayerSetting("threshold")
    graded_spike = False

    def __init__(
        self,
        *settings: Any,
        tau_grad: float | None = None,
        scale_grad: float | None = None,
        scale: int = 1 << 6,
        norm: Callable[[], nn.Module] | None = None,
        dropout: nn.Module | None = None,
        persistent_state: bool = False,
        requires_grad: bool = False,
        **options: Any,
    ) -> None:
        options = also_learning(options, **dict.fromkeys(self._time_constants, requires_grad))
        neurons = self._layer(*settings, **options)
        threshold = neurons.value("threshold").mean().item()
        widths = given(tau_grad=tau_grad, scale_grad=scale_grad)
        if scale < 1 or any(value <= 0 for value in widths.values()):
            raise ValueError(f"scale must be 1 or more, and tau_grad and scale_grad positive, got {scale} and {widths}")
        if widths:  # slayer's surrogate is ours, with other names for its width and area.
            width = slayer.neuron.cuba.TAU_RHO_MULT * (tau_grad or 1) * threshold
            area = slayer.neuron.cuba.SCALE_RHO_MULT * (scale_grad or 1)
            neurons = self._layer(*settings, **options, surrogate=native.Exponential(1 / width, area))
        slayer.neuron.base.Neuron.__init__(
            self, threshold, **widths, p_scale=_DECAY_SCALE, w_scale=scale, s_scale=scale * (1 << 6), norm=norm,
            dropout=dropout, persistent_state=persistent_state, shared_param=neurons.channels == 1,
            requires_grad=bool(neurons.learned),
        )  # fmt: skip
        self.neurons = neurons
        self.register_buffer("_marker", torch.zeros(0), persistent=False)
        self.reset_state()

    @property
    def device(self) -> torch.device:
        """Where the module has been moved to."""
        return self.get_buffer("_marker").device

    @property
    def scale(self) -> int:
        """How many of the chip's weight units make 1.0."""
        return int(self.w_scale)

    @property
    def v_th_mant(self) -> Any:
        return self.device_params["vThMant"]

    def reset_state(self) -> None:
        """Return to rest. Only `persistent_state` needs this."""
        for name in self._stored:
            setattr(self, name, torch.zeros(1))
        self.delayed_spikes: Tensor | None = None  # What a block's step of delay holds back for the next call.

    def _chip_units(self, value: Tensor) -> Tensor:
        """A chip does not scale its input by `1 - decay`, so its potentials are larger by that factor."""
        return value * self.scale / (1 - self.neurons.coefficients()[0])

    def _common_params(self, threshold: Tensor) -> dict[str, Any]:
        decay = _integers(_DECAY_SCALE * (1 - self.neurons.coefficients()[0]))
        mantissa = _integers(self._chip_units(threshold).clamp(max=2 * _LARGEST_THRESHOLD))
        if np.any(decay < 1) or np.any(mantissa < 1) or np.any(mantissa > _LARGEST_THRESHOLD):
            raise ValueError(f"{self.neurons} does not fit a 12-bit decay and a 17-bit threshold at scale={self.scale}")
        return {"iDecay": _DECAY_SCALE, "vDecay": decay, "vThMant": mantissa, "refDelay": 1, "gradedSpike": False}

    def forward(self, input: Tensor) -> Tensor:
        if input.dim() < 3:
            raise ValueError(f"the input must be [N, ..., T] with at least three axes, got {tuple(input.shape)}")
        x = (input if self.norm is None else self.norm(input.contiguous())).movedim(-1, 0)
        state = carried([getattr(self, name) for name in self._stored], x, True) if self.persistent_state else None
        spikes, last = self.neurons(x, state)
        if self.persistent_state:
            for name, part in zip(self._stored, last, strict=True):
                setattr(self, name, part.detach())
        self.shape = input.shape[1:-1]
        self.num_neurons = self.shape.numel()
        spikes = spikes.movedim(0, -1)
        if input.is_contiguous():  # slayer's layers take views of what they are given.
            spikes = spikes.contiguous()
        return spikes if self.drop is None else self.drop(spikes)  # type: ignore[no-any-return]


class SRM(_Neuron):
    """The SRM as a slayer neuron, with `voltage_state` (the response) and `refractory_state`.

    It takes the arguments of `spikemot_neurons.SRM`, and these of slayer's:

    Args:
        tau_grad: The width of slayer's surrogate, in place of `surrogate`.
        scale_grad: The area of slayer's surrogate.
        scale: How many of the chip's weight units make 1.0.
        norm: A class such as `slayer.neuron.norm.MeanOnlyBatchNorm`, applied to the input.
        dropout: A module such as `slayer.neuron.Dropout(p=0.05)`, applied to the spikes.
        persistent_state: Start each call where the last one ended. No gradient passes between calls.
        requires_grad: Train the time constants.
    """

    _layer = native.SRM
    _time_constants = ("tau_s", "tau_r")
    _stored = ("voltage_state", "refractory_state")
    tau_s, tau_r, gain = (LayerSetting(name) for name in ("tau_s", "tau_r", "gain"))

    @property
    def device_params(self) -> dict[str, Any]:
        """The settings of the chip's ALIF neuron that behaves the same, for unchanged weights.

        That neuron's gain is tied to its threshold. Any other gain is met by moving the threshold, and the resting
        voltage with it: `bias` and `vInit`, in state units, hold it there. They are zero for the tied gain.
        """
        decay, refractory_decay, gain, threshold = self.neurons.coefficients()
        tied = gain / (2 * refractory_decay)
        rest = self._chip_units(tied - threshold) * (self.s_scale // self.w_scale)
        return self._common_params(tied) | {
            "type": "ALIF",
            "thDecay": _DECAY_SCALE,
            "vThStep": 0,
            "refDecay": _integers(_DECAY_SCALE * (1 - refractory_decay)),
            "bias": _integers(rest * (1 - decay)),
            "vInit": _integers(rest),
        }


class LIF(_Neuron):
    """The LIF as a slayer neuron, with `voltage_state`.

    It takes the arguments of `spikemot_neurons.LIF`, and those that `SRM` takes from slayer.
    """

    neurons: native.LIF
    _layer = native.LIF
    _time_constants = ("tau",)
    _stored = ("voltage_state",)
    tau = LayerSetting("tau")

    @property
    def device_params(self) -> dict[str, Any]:
        """The settings of the chip's CUBA neuron that behaves the same, for unchanged weights."""
        if self.neurons.reset_mode != "zero":
            raise ValueError("the chip's CUBA neuron resets to zero, so reset='subtract' has no device_params")
        return self._common_params(self.neurons.threshold) | {"type": "CUBA"}


def _one_step_later(neuron: Any, _: Any, spikes: Tensor) -> Tensor:
    held = getattr(neuron, "delayed_spikes", None)
    neuron.delayed_spikes = last = spikes[..., -1:].detach().clone()
    first = held.to(last) if held is not None and held.shape == last.shape else torch.zeros_like(last)
    return torch.cat([first, spikes[..., :-1]], -1)


class _Block(nn.Module):
    """Fills in one of slayer's abstract blocks, as `slayer.block.cuba` does."""

    _synapse: Callable[..., nn.Module]

    def __init__(
        self, neuron_params: Mapping[str, Any], *shape: Any, neuron: Callable[..., nn.Module] = SRM, **options: Any
    ) -> None:
        super().__init__(dict(neuron_params), *shape, **options)
        block: Any = self
        block.neuron = neuron(**block.neuron_params)
        block.synapse = self._synapse(**block.synapse_params)
        block.delay = slayer.axon.Delay(max_delay=62) if options.get("delay") else None
        if "pre_hook_fx" not in options:
            block.synapse.pre_hook_fx = block.neuron.quantize_8bit
        del block.neuron_params, block.synapse_params

    def forward(self, x: Tensor) -> Any:
        block: Any = self
        if not (block.delay_shift and block.neuron.persistent_state):
            return super().forward(x)
        block.delay_shift = False  # slayer carries its delay by writing into a view, which autograd refuses.
        try:
            with block.neuron.register_forward_hook(_one_step_later):
                return super().forward(x)
        finally:
            block.delay_shift = True


class Dense(_Block, slayer.block.base.AbstractDense):  # type: ignore[misc]
    """As `slayer.block.cuba.Dense`, with `neuron=SRM` or `neuron=LIF` built from `neuron_params`."""

    _synapse = slayer.synapse.Dense


class Conv(_Block, slayer.block.base.AbstractConv):  # type: ignore[misc]
    """As `slayer.block.cuba.Conv`, with `neuron=SRM` or `neuron=LIF` built from `neuron_params`."""

    _synapse = slayer.synapse.Conv


class Pool(_Block, slayer.block.base.AbstractPool):  # type: ignore[misc]
    """As `slayer.block.cuba.Pool`, with `neuron=SRM` or `neuron=LIF` built from `neuron_params`."""

    _synapse = slayer.synapse.Pool


class Stateless(StatelessHost):
    """Any slayer neuron, called `spikes, state = layer(x, state)` on [T, N, ...]. The state carries no gradient."""

    def __init__(self, neuron: Any) -> None:
        super().__init__(neuron, slayer.neuron.base.Neuron)
        neuron.persistent_state = True
        attributes = vars(neuron) | dict(neuron.named_buffers(recurse=False))
        self._names = [name for name, value in attributes.items() if name.endswith("_state") and torch.is_tensor(value)]

    def _swap(self, state: Sequence[Tensor]) -> tuple[Tensor, ...]:
        before = tuple(getattr(self.host, name) for name in self._names)
        for name, part in zip(self._names, state, strict=True):
            setattr(self.host, name, part)
        return before

    def run(self, x: Tensor, state: Sequence[Any] | None) -> tuple[Tensor, tuple[Any, ...]]:
        x = x.movedim(0, -1)
        if self.host.shape is not None:  # A stock neuron would insist on the shape of its first input.
            self.host.shape = x.shape[1:-1]
        rest = self._swap([getattr(self.host, name) for name in self._names] if state is None else state)
        try:
            spikes = self.host(x if self.host.norm is None else x.contiguous())
        finally:
            last = self._swap(rest)
        return spikes.movedim(-1, 0), last
