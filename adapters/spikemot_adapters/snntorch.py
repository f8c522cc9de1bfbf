"""SRM and LIF as snnTorch neurons.

`snntorch.utils.reset` knows only snnTorch's own classes, so `LIF` is a `Leaky`, and `SRM`, which has two state
variables, is a `Synaptic`. They take their parents' calling conventions and none of their arithmetic.
"""

import inspect
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import spikemot_neurons as native
import torch
from spikemot_neurons import reference
from torch import Tensor, nn

from .common import Adapter, LayerSetting, StatelessHost, also_learning, carried, given, importing

with importing("snnTorch", 'pip install "snntorch>=1.0"'):
    import snntorch

__all__ = ["LIF", "SRM", "Stateless", "reset"]

SpikeFunction = Callable[[Tensor], Tensor]

_CURVES: dict[str, Callable[..., native.Surrogate]] = {
    "atan": lambda alpha: native.Arctan(alpha),
    "sigmoid": lambda slope: native.Sigmoid(slope),
    "fast_sigmoid": lambda slope: native.FastSigmoid(slope, scale=2 / slope),
}


def _surrogate(spike_grad: SpikeFunction | None) -> native.Surrogate | None:
    """The kernels' own curve where there is one. snnTorch's surrogates are closures, known only by their names."""
    if spike_grad is None:
        return None
    stock = getattr(spike_grad, "__module__", None) == "snntorch.surrogate"
    maker, _, inner = getattr(spike_grad, "__qualname__", "").partition(".<locals>.")
    if not callable(spike_grad) or (stock and maker in _CURVES and not inner):
        raise ValueError(f"spike_grad must be a function such as snntorch.surrogate.atan(), got {spike_grad!r}")
    if stock and maker in _CURVES:
        return _CURVES[maker](**inspect.getclosurevars(spike_grad).nonlocals)
    return native.GradientOf(spike_grad)


def _decay_to_tau(beta: native.Setting | None) -> Tensor | None:
    if beta is None:
        return None
    decay = torch.as_tensor(beta, dtype=torch.float64)
    if not ((decay > 0) & (decay < 1)).all():
        raise ValueError(f"beta must lie between 0 and 1, exclusive, got {beta}")
    return -1 / decay.log()


def _enlist(layer: nn.Module) -> None:
    """Join the list that `utils.reset` walks, without being kept alive by it."""
    instances = snntorch.SpikingNeuron.instances

    def leave(dead: Any) -> None:  # The length stays, because a reset may be walking the list just now.
        instances[:] = [None if entry is dead else entry for entry in instances]

    instances.append(weakref.proxy(layer, leave))


class _Neuron(Adapter):
    _layer: Callable[..., native.Neuron[Any]]
    _tau: str
    """The setting that `beta` stands for."""
    threshold = LayerSetting("threshold", plain=False)
    # What snnTorch's base class reads, for features that these neurons do not have.
    inhibition = state_quant = surrogate_disable = False
    graded_spikes_factor = 1.0

    def __init__(
        self,
        *settings: Any,
        beta: native.Setting | None = None,
        spike_grad: SpikeFunction | None = None,
        init_hidden: bool = False,
        output: bool = False,
        learn_beta: bool = False,
        learn_threshold: bool = False,
        **options: Any,
    ) -> None:
        nn.Module.__init__(self)  # The parents' constructors would register coefficients that nothing uses.
        if settings and (torch.as_tensor(settings[0]) < 1).all():
            raise ValueError(f"snnTorch takes a decay first, and we a time constant: write beta= or {self._tau}=")
        options = also_learning(options, threshold=learn_threshold, **{self._tau: learn_beta})
        mapped = given(surrogate=_surrogate(spike_grad), **{self._tau: _decay_to_tau(beta)})
        self.neurons = neurons = self._layer(*settings, **options, **mapped)
        self.init_hidden, self.output = init_hidden, output
        self.spike_grad = spike_grad or reference.SpikeFunction(neurons.surrogate)
        self._followed = [self.spike_grad]
        self.reset_mem()
        _enlist(self)

    @property
    def beta(self) -> Tensor:
        """The decay of `mem`."""
        return self.neurons.coefficients()[0]

    @beta.setter
    def beta(self, value: native.Setting) -> None:
        setattr(self, self._tau, _decay_to_tau(value))

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        _enlist(self)  # Or `utils.reset` would miss a copy.

    def reset_mem(self) -> Any:
        """Return to rest. The result may be passed as the state of an input of any shape."""
        state = self._store([torch.zeros(0) for _ in self._stored])
        return state if len(state) > 1 else state[0]

    def _store(self, state: Sequence[Tensor]) -> tuple[Tensor, ...]:
        for name, part in zip(self._stored, state, strict=True):
            setattr(self, name, part)
        return tuple(state)

    def _advance(self, x: Tensor, state: Sequence[Tensor] | None, timed: bool) -> tuple[Tensor, Sequence[Tensor]]:
        raise NotImplementedError

    def _run(self, x: Tensor, state: Any, timed: bool) -> Any:
        if self.spike_grad is not self._followed[0]:
            self.neurons.configure(surrogate=_surrogate(self.spike_grad))
            self._followed = [self.spike_grad]
        if all(part is None for part in state):
            state = carried([getattr(self, name) for name in self._stored], x, timed)
        elif self.init_hidden:
            raise TypeError("a state must not be passed while init_hidden=True")
        elif len(state) != len(self._stored) or not all(isinstance(part, Tensor) for part in state):
            raise ValueError(f"the state must be {len(self._stored)} tensor(s), as reset_mem() returns them")
        elif all(part.shape == (0,) for part in state):
            state = None
        spikes, state = self._advance(x, state, timed)
        state = self._store(state)
        return spikes if self.init_hidden and not self.output else (spikes, *state)

    def sequence(self, x: Tensor, *state: Tensor) -> Any:
        """As a call for each step of [T, ...], in one kernel. Returns every step's spikes and the last state."""
        if not len(x):
            raise ValueError("the sequence has no steps")
        return self._run(x, state, timed=True)


class SRM(_Neuron, snntorch.Synaptic):  # type: ignore[misc]
    """`spk, refractory, mem = layer(x, refractory, mem)` for one step, where `mem` is the response.

    It takes the arguments of `spikemot_neurons.SRM`, and these of snnTorch's:

    Args:
        beta: The response's decay, in place of `tau_s`. The input is scaled by `1 - beta`.
        spike_grad: One of `snntorch.surrogate`, or any spike function, in place of `surrogate`.
        init_hidden: Keep the state in the layer, and return spikes alone.
        output: Return the state even with `init_hidden`.
        learn_beta: Train `tau_s`.
        learn_threshold: Train the threshold.
    """

    _layer, _tau = native.SRM, "tau_s"
    _stored = ("syn", "mem")  # `utils.reset` clears these names. `syn` holds the refractory signal.
    tau_s, tau_r, gain = (LayerSetting(name, plain=False) for name in ("tau_s", "tau_r", "gain"))

    @property
    def reset_mechanism(self) -> str:
        return "none"

    def _advance(self, x: Tensor, state: Sequence[Tensor] | None, timed: bool) -> tuple[Tensor, Sequence[Any]]:
        spikes, _, response, refractory = self.neurons.run(x, state and (state[1], state[0]), timed=timed)
        return spikes, (refractory, response)

    def forward(self, input_: Tensor, refractory: Tensor | None = None, mem: Tensor | None = None) -> Any:
        return self._run(input_, (refractory, mem), timed=False)


class LIF(_Neuron, snntorch.Leaky):  # type: ignore[misc]
    """`spk, mem = layer(x, mem)` for one step. As in `Leaky`, `mem` is the potential before its reset.

    It takes the arguments of `spikemot_neurons.LIF`, those that `SRM` takes from snnTorch, and `reset_mechanism`
    ("zero" or "subtract") in place of `reset`.
    """

    neurons: native.LIF
    _layer, _tau = native.LIF, "tau"
    _stored = ("mem",)
    tau = LayerSetting("tau", plain=False)

    def __init__(self, *settings: Any, reset_mechanism: str | None = None, **options: Any) -> None:
        super().__init__(*settings, **options, **given(reset=reset_mechanism))

    @property
    def reset_mechanism(self) -> str:
        return self.neurons.reset_mode

    def _advance(self, x: Tensor, state: Sequence[Tensor] | None, timed: bool) -> tuple[Tensor, Sequence[Any]]:
        # Zeros that `utils.reset` left were never compared with the threshold, and must give it no gradient.
        learning = (
            "threshold" in self.neurons.learned and self.reset_mechanism == "subtract" and torch.is_grad_enabled()
        )
        if learning and state and not state[0].requires_grad and state[0].shape == x.shape[timed:]:
            state = state if state[0].any() else None
        spikes, membrane, _, _ = self.neurons.run(x, state, trace=True, timed=timed, unreset=True)
        assert membrane is not None
        return spikes, (membrane[-1].clone() if timed else membrane,)

    def forward(self, input_: Tensor, mem: Tensor | None = None) -> Any:
        return self._run(input_, (mem,), timed=False)


def reset(net: nn.Module) -> None:
    """Return the snnTorch neurons of one network to rest, ours and stock, however deep they are nested.

    `snntorch.utils.reset` looks only at a network's direct children, and then resets every network in the process.
    """
    for module in net.modules():
        if isinstance(module, snntorch.SpikingNeuron) and hasattr(module, "reset_mem"):
            module.reset_mem()


class Stateless(StatelessHost):
    """Any snnTorch neuron that takes an explicit state, called `spikes, state = layer(x, state)` on [T, ...]."""

    def __init__(self, neuron: Any) -> None:
        super().__init__(neuron, snntorch.SpikingNeuron)
        if neuron.init_hidden:
            raise ValueError("the neuron must take its state as an argument: build it with init_hidden=False")

    def run(self, x: Tensor, state: Any) -> tuple[Tensor, tuple[Any, ...]]:
        if state is None:
            rest = self.host.reset_mem()
            state = rest if isinstance(rest, tuple) else (rest,)
        if isinstance(self.host, _Neuron) and len(x) > 1:
            spikes, *state = self.host.sequence(x, *state)
        else:
            steps = []
            for current in x:
                outputs = self.host(current, *state)
                steps.append(outputs[0])
                state = outputs[-len(state) :]  # A recurrent neuron's state includes its spikes.
            spikes = torch.stack(steps) if len(steps) > 1 else steps[0][None]
        self.host.reset_mem()  # It has kept the state too, and with it the graph.
        return spikes, tuple(state)
