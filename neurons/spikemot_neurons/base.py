"""What the layers share: their parameters, the checks on a call, and the choice of kernel."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar, Generic, TypeVar

import torch
from torch import Tensor, nn

from . import ops, reference
from .dynamics import GIVEN
from .layout import along_channels, channel_axis, state_dtype
from .surrogates import Curve, Surrogate, as_surrogate
from .variant import THRESHOLD, Variant

Setting = float | Sequence[float] | Tensor
"""One number for the whole layer, or one for each channel."""

State = TypeVar("State", bound=tuple[Tensor, ...])


def _checked(name: str, setting: Setting) -> Tensor:
    try:
        value = torch.as_tensor(setting, dtype=torch.float64, device="cpu").detach().squeeze().clone()
    except (TypeError, ValueError, RuntimeError):
        raise ValueError(f"{name} must be a number or one number per channel, got {setting!r}") from None
    if value.dim() > 1 or not value.numel():
        raise ValueError(f"{name} must be a number or one number per channel, got shape {tuple(value.shape)}")
    valid = value.isfinite() & (value >= 0 if name == "gain" else value > 0)
    if not valid.all():
        least = "zero or more" if name == "gain" else "positive"
        raise ValueError(f"{name} must be finite and {least}, got {value[~valid][0].item()}")
    return value


class Neuron(nn.Module, Generic[State]):
    """A layer of spiking neurons that holds no state: it takes one, and returns the next.

    A fixed setting stays in float64 whatever the module is cast to, and is not in the `state_dict`. A learned one is
    the parameter `log_<name>`, so that no optimiser step can make it negative.
    """

    state_type: type[State]
    setting_names: ClassVar[tuple[str, ...]]

    def __init__(
        self,
        model: int,
        settings: Mapping[str, Setting],
        surrogate: str | Surrogate,
        learn: bool | Collection[str],
        detach_reset: bool,
        fused: bool,
    ) -> None:
        super().__init__()
        self.fused = fused
        self.learned = self.names_to_learn(learn, settings)
        self._fixed = {name: _checked(name, setting) for name, setting in settings.items()}
        for name in self.learned:
            if not self._fixed[name].all():
                raise ValueError(f"{name} must start above zero to be learned")
            self.register_parameter(f"log_{name}", nn.Parameter(self._fixed[name].log().to(torch.get_default_dtype())))
        self._variant = Variant(model, detach_reset=bool(detach_reset))
        self.configure(surrogate=surrogate)

    @staticmethod
    def names_to_learn(learn: bool | Collection[str], names: Collection[str]) -> tuple[str, ...]:
        """The settings that `learn` selects, in their own order."""
        if isinstance(learn, bool):
            return tuple(names) if learn else ()
        chosen = {learn} if isinstance(learn, str) else set(learn)
        if unknown := chosen - set(names):
            raise ValueError(f"cannot learn {', '.join(sorted(unknown))}: choose from {', '.join(names)}")
        return tuple(name for name in names if name in chosen)

    @staticmethod
    def _count_channels(values: Mapping[str, Tensor]) -> int:
        counts = {name: value.numel() for name, value in values.items() if value.dim()}
        if len(set(counts.values())) > 1:
            raise ValueError(f"per-channel settings differ in length: {counts}")
        return max(counts.values(), default=1)

    def configure(
        self, *, surrogate: str | Surrogate | None = None, detach_reset: bool | None = None, **settings: Setting
    ) -> None:
        """Change settings of a layer that is already built. If one is invalid, none changes."""
        if unknown := settings.keys() - self.setting_names:
            raise ValueError(f"{type(self).__name__} has no setting {', '.join(sorted(unknown))}")
        values = self._fixed | {name: _checked(name, setting) for name, setting in settings.items()}
        parameters = {name: self.get_parameter(f"log_{name}") for name in self.learned if name in settings}
        for name, parameter in parameters.items():
            if values[name].shape not in ((), parameter.shape) or not values[name].all():
                raise ValueError(f"{name} is learned, so it must stay positive and of shape {tuple(parameter.shape)}")
            values[name] = values[name].expand(parameter.shape)
        channels = self._count_channels(values)
        self._surrogate: Surrogate = self._surrogate if surrogate is None else as_surrogate(surrogate)
        self.channels, self._fixed = channels, values
        for name, parameter in parameters.items():
            parameter.detach().copy_(values[name].log())
        curve = self._surrogate.code if isinstance(self._surrogate, Curve) else GIVEN
        self._variant = self._variant._replace(curve=curve)
        if detach_reset is not None:
            self._variant = self._variant._replace(detach_reset=bool(detach_reset))
        self._tables: dict[tuple[torch.dtype, torch.device], Tensor] = {}

    @property
    def model(self) -> int:
        """Which of the models in `dynamics` this is."""
        return self._variant.model

    @property
    def surrogate(self) -> Surrogate:
        """The function that stands in for a spike's derivative."""
        return self._surrogate

    @property
    def detach_reset(self) -> bool:
        """Whether gradients ignore a spike's effect on its own neuron."""
        return self._variant.detach_reset

    def value(self, name: str) -> Tensor:
        """A setting as it stands now, with a gradient if it is learned."""
        if name not in self.learned:
            return self._fixed[name].clone()
        logarithm: Tensor = getattr(self, f"log_{name}")
        return logarithm.to(state_dtype(logarithm.dtype)).exp()

    def coefficients(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The decay, refractory decay, gain and threshold that `dynamics.step` takes."""
        raise NotImplementedError

    def _build_table(self, dtype: torch.dtype, device: torch.device) -> Tensor:
        curve = self._surrogate.coefficients if isinstance(self._surrogate, Curve) else (0.0, 0.0)
        rows = (*self.coefficients(), *torch.tensor(curve, dtype=torch.float64, device="cpu"))
        return torch.stack([row.to(dtype).to(device, non_blocking=True).expand(self.channels) for row in rows])

    def table(self, x: Tensor) -> Tensor:
        """The coefficients as the kernels take them for this input."""
        if self.learned or torch.compiler.is_compiling():
            return self._build_table(state_dtype(x.dtype), x.device)
        key = x.dtype, x.device
        table = self._tables.get(key)
        if table is None:
            with torch.inference_mode(False):  # Training may follow, and cannot save an inference tensor.
                table = self._tables[key] = self._build_table(state_dtype(x.dtype), x.device)
        return table

    def _table_without(self, row: int, x: Tensor) -> Tensor:
        table = self.table(x).clone()
        table[row] = 0
        return table

    def _check(self, x: Tensor, state: Any, timed: bool) -> None:
        if state is None and self.channels == 1:
            return
        shape = tuple(x.shape)[timed:]
        if self.channels > 1 and (not shape or shape[channel_axis(len(shape))] != self.channels):
            raise ValueError(
                f"the layer has {self.channels} channels, but one step [B, C, ...] of the input is {shape}"
            )
        if state is None:
            return
        fields = self.state_type._fields  # type: ignore[attr-defined]
        if not isinstance(state, (tuple, list)) or len(state) != len(fields):
            raise ValueError(f"state must be a {self.state_type.__name__}({', '.join(fields)}) or None")
        for part in state:
            if not isinstance(part, Tensor):
                raise ValueError(f"state must hold tensors, got {type(part).__name__}")
            if part.shape != shape:
                raise ValueError(
                    f"state has shape {tuple(part.shape)} but one step of the input has {shape}; "
                    "reset the state to start a new sequence"
                )
            if part.device != x.device:
                raise ValueError(f"state is on {part.device} but the input is on {x.device}")

    def run(
        self, x: Tensor, state: Any, trace: bool = False, timed: bool = True, table: Tensor | None = None
    ) -> ops.Outputs:
        """What `forward`, `step` and `trace` compute, as one flat tuple. `table` replaces the layer's coefficients."""
        if not isinstance(x, Tensor) or x.dim() < timed or x.is_complex():
            raise ValueError("the input must be a real tensor" + (" with time as its first axis" if timed else ""))
        if not x.is_floating_point():
            x = x.to(torch.get_default_dtype())
        elif x.dtype is torch.float16 and x.is_cpu:  # numba has no float16.
            spikes, *others = self.run(x.float(), state, trace, timed, table)
            return spikes.half(), *others  # type: ignore[return-value]
        self._check(x, state, timed)
        fused = self.fused and ops.has_kernel(x)
        if not timed and (not fused or ops.is_tracing()):
            spikes, membrane, *last = self.run(x[None], state, trace, True, table)
            return spikes[0], None if membrane is None else membrane[0], *last  # type: ignore[return-value]
        voltage, refractory = (None, None) if state is None else state if len(state) == 2 else (state[0], None)
        model, curve, detach_reset, _ = variant = self._variant
        traced = Variant(model, curve, detach_reset, True) if trace or curve == GIVEN else variant
        if table is None:
            table = self.table(x)
        if not fused:
            return reference.run(x, voltage, refractory, table, self._surrogate, traced if trace else variant)
        slopes = None
        if curve == GIVEN and torch.is_grad_enabled():
            with torch.no_grad():
                membrane = ops.run(x, voltage, refractory, table, None, traced, timed)[1]
                assert membrane is not None
                slopes = self._surrogate(membrane.sub_(along_channels(table[THRESHOLD], x.dim() - timed)))
            if not isinstance(slopes, Tensor) or (slopes.shape, slopes.device) != (x.shape, x.device):
                raise ValueError("a surrogate must return a tensor of its argument's shape, on its device")
        return ops.run(x, voltage, refractory, table, slopes, traced if trace else variant, timed)

    def _state(self, voltage: Tensor, refractory: Tensor | None) -> State:
        parts: Any = (voltage,) if refractory is None else (voltage, refractory)
        return self.state_type(*parts)

    def forward(self, x: Tensor, state: State | None = None) -> tuple[Tensor, State]:
        """Spikes for an input of [T, ...], and the state to go on from. A state of None is rest."""
        spikes, _, voltage, refractory = self.run(x, state)
        return spikes, self._state(voltage, refractory)

    def step(self, x: Tensor, state: State | None = None) -> tuple[Tensor, State]:
        """As `forward`, for a single step without a time axis."""
        spikes, _, voltage, refractory = self.run(x, state, timed=False)
        return spikes, self._state(voltage, refractory)

    def trace(self, x: Tensor, state: State | None = None) -> tuple[Tensor, Tensor, State]:
        """As `forward`, with each step's membrane potential (before any reset) between the spikes and the state."""
        spikes, membrane, voltage, refractory = self.run(x, state, trace=True)
        assert membrane is not None
        return spikes, membrane, self._state(voltage, refractory)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_tables": {}}  # They are keyed by device, which loading may change.

    def extra_repr(self) -> str:
        values = {name: self.value(name) for name in self._fixed}
        parts = [f"{name}=[{len(v)} channels]" if v.dim() else f"{name}={v.item():.4g}" for name, v in values.items()]
        return ", ".join(parts + ([f"learn={self.learned}"] if self.learned else []))
