"""Surrogate gradients: what stands in for the derivative of a spike.

A surrogate is any function from `membrane - threshold` to a slope of the same shape. The curves here are
computed inside the kernels. Each has an area of `scale` and, by default, a peak of one.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from . import dynamics

Surrogate = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Curve:
    """A surrogate that the kernels know. Raising `alpha` makes it narrower and taller."""

    alpha: float = 2.0
    scale: float = 1.0
    code: ClassVar[int]
    _factors: ClassVar[tuple[float, float]]

    def __post_init__(self) -> None:
        if not (0 < self.alpha < math.inf and 0 < self.scale < math.inf):
            raise ValueError(f"alpha and scale must be positive and finite, got {self}")

    @property
    def coefficients(self) -> tuple[float, float]:
        """The sharpness and height that `dynamics.surrogate_slope` takes."""
        return self._factors[0] * self.alpha, self._factors[1] * self.alpha * self.scale

    def __call__(self, excess: Tensor) -> Tensor:
        slope: Tensor = dynamics.surrogate_slope(self.code, excess, *self.coefficients)
        return slope


@dataclass(frozen=True)
class Exponential(Curve):
    """`alpha / 2 * exp(-alpha * |z|)`, as in the SpikeMOT paper."""

    code = dynamics.EXPONENTIAL
    _factors = (1.0, 0.5)


@dataclass(frozen=True)
class Arctan(Curve):
    """`alpha / 2 / (1 + (pi / 2 * alpha * z) ** 2)`."""

    code = dynamics.ARCTAN
    _factors = (math.pi / 2, 0.5)


@dataclass(frozen=True)
class Sigmoid(Curve):
    """The derivative of `sigmoid(alpha * z)`."""

    alpha: float = 4.0
    code = dynamics.SIGMOID
    _factors = (1.0, 1.0)


@dataclass(frozen=True)
class FastSigmoid(Curve):
    """`alpha / 2 / (1 + alpha * |z|) ** 2`."""

    code = dynamics.FAST_SIGMOID
    _factors = (1.0, 0.5)


@dataclass(frozen=True)
class GradientOf:
    """The slope of a differentiable spike function, which is how other libraries define their surrogates."""

    spike_function: Callable[[Tensor], Tensor]

    def __call__(self, excess: Tensor) -> Tensor:
        with torch.enable_grad():
            excess = excess.detach().requires_grad_()
            spikes = self.spike_function(excess)
            return torch.autograd.grad(spikes, excess, torch.ones_like(spikes))[0]


_NAMED = {"exponential": Exponential(), "arctan": Arctan(), "sigmoid": Sigmoid(), "fast_sigmoid": FastSigmoid()}


def as_surrogate(surrogate: str | Surrogate) -> Surrogate:
    """Look a name up, and let a function through."""
    if isinstance(surrogate, str) and surrogate in _NAMED:
        return _NAMED[surrogate]
    if isinstance(surrogate, type) or not callable(surrogate):
        raise ValueError(f"surrogate must be one of {', '.join(_NAMED)} or a function of a tensor, got {surrogate!r}")
    if str(getattr(surrogate, "__module__", "")).startswith(("snntorch.", "spikingjelly.")):
        raise ValueError(  # Its spikes would pass for slopes, and training would go wrong without a word.
            "this surrogate gives spikes and not slopes: wrap it in GradientOf, or pass it to an adapter as "
            "spike_grad (snnTorch) or surrogate_function (SpikingJelly)"
        )
    return surrogate
