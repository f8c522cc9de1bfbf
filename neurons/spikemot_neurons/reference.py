"""The dynamics as a loop of torch operations, differentiated by autograd. It runs on any device."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from . import dynamics
from .layout import along_channels
from .ops import Outputs
from .surrogates import Surrogate
from .variant import LEARNABLE_ROWS, Variant


class _Spike(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(excess: Tensor, surrogate: Surrogate) -> Tensor:
        spike: Tensor = dynamics.fire(excess, 0.0)
        return spike.to(excess.dtype)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.save_for_backward(inputs[0])
        ctx.surrogate = inputs[1]

    @staticmethod
    def backward(ctx: Any, d_spike: Tensor) -> tuple[Tensor, None]:
        return d_spike * ctx.surrogate(ctx.saved_tensors[0]), None


@dataclass(frozen=True)
class SpikeFunction:
    """One where its argument is zero or more, with the surrogate as its derivative."""

    surrogate: Surrogate

    def __call__(self, excess: Tensor) -> Tensor:
        return _Spike.apply(excess, self.surrogate)  # type: ignore[no-any-return]


def run(
    x: Tensor, voltage: Tensor | None, refractory: Tensor | None, table: Tensor, surrogate: Surrogate, variant: Variant
) -> Outputs:
    """What `ops.run` computes, one step at a time."""
    decay, refractory_decay, gain, threshold = (along_channels(row, x.dim() - 1) for row in table[:LEARNABLE_ROWS])
    voltage = table.new_zeros(x.shape[1:]) if voltage is None else voltage.to(table.dtype)
    refractory = table.new_zeros(x.shape[1:]) if refractory is None else refractory.to(table.dtype)
    spikes, membranes = [], []
    for current in x.to(table.dtype):
        voltage, membrane = dynamics.charge(variant.model, current, voltage, refractory, decay)
        spike = _Spike.apply(membrane - threshold, surrogate)
        cause = spike.detach() if variant.detach_reset else spike
        voltage, refractory = dynamics.discharge(
            variant.model, cause, voltage, refractory, refractory_decay, gain, threshold
        )
        spikes.append(spike)
        membranes.append(membrane)

    def stack(steps: list[Tensor]) -> Tensor:
        return torch.stack(steps) if steps else x.to(table.dtype)

    traced = stack(membranes) if variant.trace else None
    return stack(spikes).to(x.dtype), traced, voltage, refractory if variant.model == dynamics.SRM else None
