"""SRM and LIF as SpikingJelly nodes."""

from collections.abc import Callable, Sequence
from typing import Any

import spikemot_neurons as native
import torch
from torch import Tensor

from .common import Adapter, LayerSetting, StatelessHost, given, importing

with importing("SpikingJelly 2", 'pip install "spikingjelly>=2.0"'):
    from spikingjelly.activation_based import base, surrogate
    from spikingjelly.activation_based.neuron.base_node import BaseNode

__all__ = ["LIFNode", "SRMNode", "Stateless"]

_CURVES: dict[type, Callable[[float], native.Surrogate]] = {
    surrogate.ATan: native.Arctan,
    surrogate.PiecewiseExp: native.Exponential,
    surrogate.Sigmoid: native.Sigmoid,
    surrogate.SoftSign: native.FastSigmoid,
}
_UNSET: Any = object()


def _surrogate(function: Any) -> native.Surrogate | None:
    """The kernels' own curve where there is one."""
    if function is None:
        return None
    if isinstance(function, type) or not callable(function) or not getattr(function, "spiking", True):
        raise ValueError(f"surrogate_function must be a surrogate in spiking mode, such as ATan(), got {function!r}")
    return _CURVES[type(function)](function.alpha) if type(function) in _CURVES else native.GradientOf(function)


def _surrogate_function(ours: Any) -> Any:
    """SpikingJelly's name for one of our curves, if it has one."""
    kinds = [theirs for theirs, curve in _CURVES.items() if type(ours) is curve and ours.scale == 1]
    return kinds[0](ours.alpha) if kinds else None


def _signature(function: Any) -> tuple[Any, ...]:
    """What users change about a surrogate while training."""
    return function, getattr(function, "alpha", None), getattr(function, "spiking", None)


class _Node(Adapter, BaseNode):  # type: ignore[misc]
    _stored = ("_memories", "v_seq")
    v_threshold = threshold = LayerSetting("threshold")
    detach_reset = LayerSetting("detach_reset")

    def __init__(self, neurons: native.Neuron[Any], surrogate_function: Any, step_mode: str, store_v_seq: bool) -> None:
        if surrogate_function is None:
            surrogate_function = _surrogate_function(neurons.surrogate)
        BaseNode.__init__(self, surrogate_function=surrogate_function, step_mode=step_mode, store_v_seq=store_v_seq)
        self.neurons, self._followed = neurons, _signature(surrogate_function)

    @property
    def v_reset(self) -> float | None:
        """Zero if a spike resets `v` to zero, or else None."""
        return 0.0 if getattr(self.neurons, "reset_mode", None) == "zero" else None

    @v_reset.setter
    def v_reset(self, value: float | None) -> None:
        if "neurons" in self._modules and value != self.v_reset:
            raise ValueError("v_reset is fixed when the node is built")

    def materialize_states(self, inputs: Any, states: Any, step_mode: str) -> Any:
        """The host would replace a state of the wrong shape. Here it is left to raise, and rest needs no tensor."""
        if all(isinstance(part, Tensor) for part in states) or _at_rest(states):
            return states
        step = inputs[0][0] if step_mode == "m" else inputs[0]
        real = torch.promote_types(step.dtype, torch.float32)
        return tuple(part if isinstance(part, Tensor) else torch.full_like(step, part, dtype=real) for part in states)

    def _run(self, x: Tensor, states: Sequence[Any], timed: bool, trace: bool = False) -> Any:
        if (signature := _signature(self.surrogate_function)) != self._followed:
            self.neurons.configure(surrogate=_surrogate(self.surrogate_function))
            self._followed = signature
        spikes, membrane, *last = self.neurons.run(x, None if _at_rest(states) else states, trace, timed)
        return spikes, membrane, tuple(last[: len(states)])

    def single_step_functional_forward(self, inputs: Sequence[Tensor], states: Sequence[Any]) -> Any:
        spikes, _, states = self._run(inputs[0], states, timed=False)
        return (spikes,), states

    def multi_step_functional_forward(self, inputs: Sequence[Tensor], states: Sequence[Any]) -> Any:
        spikes, _, states = self._run(inputs[0], states, timed=True)
        return (spikes,), states

    def multi_step_forward(self, x_seq: Tensor) -> Tensor:
        states = self.materialize_states((x_seq,), tuple(self._memories.values()), "m")
        spikes, membrane, last = self._run(x_seq, states, timed=True, trace=self.store_v_seq)
        if self.store_v_seq:
            self.v_seq = self._voltages(x_seq, None if _at_rest(states) else states, membrane)
        self._memories.update(zip(self._memories, last, strict=True))
        return spikes  # type: ignore[no-any-return]

    def _voltages(self, x_seq: Tensor, state: Any, membrane: Tensor) -> Tensor:
        """`v` after each step."""
        raise NotImplementedError

    def extra_repr(self) -> str:
        return f"step_mode={self.step_mode}"


def _at_rest(states: Sequence[Any]) -> bool:
    return all(not isinstance(part, Tensor) and part == 0 for part in states)


class SRMNode(_Node):
    """The SRM, with the memories `v` (the response) and `refractory`.

    It takes the arguments of `spikemot_neurons.SRM`, and these of SpikingJelly's:

    Args:
        v_threshold: In place of `threshold`.
        surrogate_function: One of `activation_based.surrogate`, or any spike function, in place of `surrogate`.
        step_mode: "s" for one step a call, or "m" for [T, ...] in one kernel.
        store_v_seq: Keep each step's `v` in `v_seq`.
    """

    neurons: native.SRM
    tau_s, tau_r, gain = (LayerSetting(name) for name in ("tau_s", "tau_r", "gain"))

    def __init__(
        self,
        *settings: Any,
        v_threshold: native.Setting | None = None,
        surrogate_function: Any = None,
        step_mode: str = "s",
        store_v_seq: bool = False,
        **options: Any,
    ) -> None:
        mapped = given(threshold=v_threshold, surrogate=_surrogate(surrogate_function))
        neurons = native.SRM(*settings, **options, **mapped)  # type: ignore[misc]
        super().__init__(neurons, surrogate_function, step_mode, store_v_seq)
        self.register_memory("refractory", 0.0)

    def _voltages(self, x_seq: Tensor, state: Any, membrane: Tensor) -> Tensor:
        return self.neurons.responses(x_seq, state)


class LIFNode(_Node):
    """The LIF, with the memory `v`: the potential after its reset.

    It takes the arguments of `spikemot_neurons.LIF`, those that `SRMNode` takes from SpikingJelly, and `v_reset`
    (0.0, or None to subtract) in place of `reset`. The decay is `exp(-1 / tau)`, where the stock node's is
    `1 - 1 / tau`.
    """

    neurons: native.LIF
    tau = LayerSetting("tau")

    def __init__(
        self,
        *settings: Any,
        v_threshold: native.Setting | None = None,
        v_reset: float | None = _UNSET,
        surrogate_function: Any = None,
        step_mode: str = "s",
        store_v_seq: bool = False,
        **options: Any,
    ) -> None:
        resets = {_UNSET: None, 0.0: "zero", None: "subtract"}
        if v_reset not in resets:
            raise ValueError(f"v_reset must be 0.0, or None to subtract the threshold, got {v_reset!r}")
        mapped = given(threshold=v_threshold, reset=resets[v_reset], surrogate=_surrogate(surrogate_function))
        neurons = native.LIF(*settings, **options, **mapped)  # type: ignore[misc]
        super().__init__(neurons, surrogate_function, step_mode, store_v_seq)

    def _voltages(self, x_seq: Tensor, state: Any, membrane: Tensor) -> Tensor:
        steps_as_batch = membrane.flatten(0, 1) if membrane.dim() > 2 else membrane
        return self.neurons.after_reset(steps_as_batch).reshape(membrane.shape)


class Stateless(StatelessHost):
    """Any SpikingJelly node, called `spikes, state = layer(x, state)` on [T, ...]."""

    def __init__(self, node: Any) -> None:
        super().__init__(node, base.MemoryModule)
        node.reset()

    def run(self, x: Tensor, state: Sequence[Any] | None) -> tuple[Tensor, tuple[Any, ...]]:
        self.host.step_mode = "m"  # Here and not once, since `set_step_mode` reaches into every container.
        call = base.to_functional_forward(self.host, self.host)
        (spikes,), last = call((x,), tuple(base.extract_memories(self.host) if state is None else state))
        return spikes, last
