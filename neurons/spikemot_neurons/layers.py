"""The SRM and LIF layers. Times are in steps, and a decay is `exp(-1 / tau)`."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from . import dynamics
from .base import Neuron, Setting
from .surrogates import Surrogate
from .variant import GAIN

_RESETS = {"zero": dynamics.LIF_ZERO, "subtract": dynamics.LIF_SUBTRACT}


class SRMState(NamedTuple):
    """The last response, and the refractory signal that the next step subtracts (the last spike included)."""

    response: Tensor
    refractory: Tensor


class LIFState(NamedTuple):
    """The potential after the last step's reset."""

    voltage: Tensor


class SRM(Neuron[SRMState]):
    """The spike response model of the SpikeMOT paper, on input of [T, ...].

        response[t]   = a_s * response[t-1] + (1 - a_s) * x[t]
        refractory[t] = a_r * refractory[t-1] + gain * spike[t-1]
        spike[t]      = response[t] - refractory[t] >= threshold

    Each setting is a number, or one number for each channel of [T, B, C, ...].

    Args:
        tau_s: Time constant of the response. Raising it makes the neuron slower, with a longer memory.
        tau_r: Time constant of the refractory signal. Raising it makes a spike inhibit for longer.
        threshold: Raising it gives fewer spikes.
        gain: What a spike adds to the refractory signal. None is `1 - a_r`, a kernel of unit area.
        surrogate: "exponential", "arctan", "sigmoid", "fast_sigmoid", or a function from `membrane - threshold` to
            a slope.
        learn: The names of the settings to train, or True for all.
        detach_reset: Let no gradient pass through a spike's effect on its own neuron.
        fused: False runs a loop of torch operations, which is slow but has second derivatives and works in torch.func.
    """

    state_type = SRMState
    setting_names = ("tau_s", "tau_r", "threshold", "gain")

    def __init__(
        self,
        tau_s: Setting = 10.0,
        tau_r: Setting = 1.0,
        threshold: Setting = 1.0,
        gain: Setting | None = None,
        surrogate: str | Surrogate = "exponential",
        *,
        learn: bool | Collection[str] = False,
        detach_reset: bool = False,
        fused: bool = True,
    ) -> None:
        settings = {"tau_s": tau_s, "tau_r": tau_r, "threshold": threshold}
        if gain is None and "gain" in self.names_to_learn(learn, self.setting_names):
            gain = SRM(tau_r=tau_r).gain
        if gain is not None:
            settings["gain"] = gain
        super().__init__(dynamics.SRM, settings, surrogate, learn, detach_reset, fused)

    @property
    def tau_s(self) -> Tensor:
        return self.value("tau_s")

    @property
    def tau_r(self) -> Tensor:
        return self.value("tau_r")

    @property
    def threshold(self) -> Tensor:
        return self.value("threshold")

    @property
    def gain(self) -> Tensor:
        return self.coefficients()[GAIN]

    def _rows(self, terms: Mapping[str, Tensor]) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        gain = terms["gain"] if "gain" in terms else 1 - terms["tau_r"]
        return terms["tau_s"], terms["tau_r"], gain, terms["threshold"]

    def responses(self, x: Tensor, state: SRMState | None = None) -> Tensor:
        """Each step's response, which is the membrane potential of a neuron that has no refractory signal."""
        start = None if state is None else (state[0], torch.zeros_like(state[0]))
        response = self.run(x, start, trace=True, table=self._table_without(GAIN, x))[1]
        assert response is not None
        return response


class LIF(Neuron[LIFState]):
    """Leaky integrate-and-fire neurons, on input of [T, ...].

        membrane[t] = a * voltage[t-1] + (1 - a) * x[t]
        spike[t]    = membrane[t] >= threshold
        voltage[t]  = membrane[t] * (1 - spike[t])   or   membrane[t] - threshold * spike[t]

    Args:
        tau: Time constant of the membrane. Raising it makes the neuron slower, with a longer memory.
        threshold: Raising it gives fewer spikes.
        reset: After a spike, go to "zero" or "subtract" the threshold.

    The other arguments are those of `SRM`.
    """

    state_type = LIFState
    setting_names = ("tau", "threshold")

    def __init__(
        self,
        tau: Setting = 2.0,
        threshold: Setting = 1.0,
        reset: str = "zero",
        surrogate: str | Surrogate = "exponential",
        *,
        learn: bool | Collection[str] = False,
        detach_reset: bool = False,
        fused: bool = True,
    ) -> None:
        if reset not in _RESETS:
            raise ValueError(f"reset must be 'zero' or 'subtract', got {reset!r}")
        super().__init__(_RESETS[reset], {"tau": tau, "threshold": threshold}, surrogate, learn, detach_reset, fused)

    @property
    def tau(self) -> Tensor:
        return self.value("tau")

    @property
    def threshold(self) -> Tensor:
        return self.value("threshold")

    @property
    def reset_mode(self) -> str:
        """The `reset` argument. Hosts call any attribute named `reset`, so it cannot have that name."""
        return "zero" if self._variant.model == dynamics.LIF_ZERO else "subtract"

    def _rows(self, terms: Mapping[str, Tensor]) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        unused = torch.zeros((), dtype=torch.float64, device="cpu")
        return terms["tau"], unused, unused, terms["threshold"]

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, reset={self.reset_mode!r}"
