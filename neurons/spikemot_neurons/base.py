"""What the layers share: their parameters, the checks on a call, and the choice of kernel."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar, Generic, TypeVar

import torch
from torch import Tensor, nn

from . import ops, reference
from .dynamics import GIVEN
from .layout import along_channels, channel_axis, state_dtype
from .surrogates import Curve, Surrogate, as_surrogate
from .variant import DECAY, THRESHOLD, Variant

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
        self._tables: dict[tuple[torch.dtype, torch.device], list[Tensor]] = {}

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
        return (logarithm if logarithm.itemsize >= 4 else logarithm.float()).exp()

    def _term(self, name: str) -> Tensor:
        value = self.value(name)
        return value.reciprocal().neg().exp() if name.startswith("tau") else value

    def _rows(self, terms: Mapping[str, Tensor]) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """`coefficients` as an affine function of the settings, in which a time constant stands as its decay."""
        raise NotImplementedError

    def coefficients(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The decay, refractory decay, gain and threshold that `dynamics.step` takes."""
        return self._rows({name: self._term(name) for name in self._fixed})

    def _build_tables(self, x: Tensor) -> list[Tensor]:
        """The table with the learned terms at zero, and then what each of them adds for a unit."""
        curve = self._surrogate.coefficients if isinstance(self._surrogate, Curve) else (0.0, 0.0)
        zero, one, *curve_rows = torch.tensor((0.0, 1.0, *curve), dtype=torch.float64, device="cpu")
        fixed = {name: zero if name in self.learned else self._term(name) for name in self._fixed}
        base, *moved = [
            torch.stack([row.expand(self.channels) for row in (*self._rows(terms), *curve_rows)])
            for terms in (fixed, *[fixed | {name: one} for name in self.learned])
        ]
        return [table.to(x.device, state_dtype(x.dtype)) for table in (base, *[other - base for other in moved])]

    def table(self, x: Tensor) -> Tensor:
        """The coefficients as the kernels take them for this input."""
        if torch.compiler.is_compiling():
            tables = self._build_tables(x)
        elif not (tables := self._tables.get((x.dtype, x.device), [])):
            with torch.inference_mode(False):  # Training may follow, and cannot save an inference tensor.
                tables = self._tables[x.dtype, x.device] = self._build_tables(x)
        table = tables[0]
        for number, name in enumerate(self.learned, 1):
            term = self._term(name)
            table = table.addcmul(tables[number], term if term.dtype is table.dtype else term.to(table.dtype))
        return table

    def _table_without(self, row: int, x: Tensor) -> Tensor:
        table = self.table(x).clone()
        table[row] = 0
        return table

    def after_reset(self, membrane: Tensor) -> Tensor:
        """The voltage that one step's membrane potentials leave behind. A neuron with no memory computes just that."""
        return self.run(membrane, None, timed=False, table=self._table_without(DECAY, membrane))[2]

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
        self, x: Tensor, state: Any, trace: bool = False, timed: bool = True, table: Tensor | None = None,
        unreset: bool = False,
    ) -> ops.Outputs:  # fmt: skip
        """What `forward`, `step` and `trace` compute, as one flat tuple.

        `table` replaces the layer's coefficients. With `unreset`, a LIF's state is its last membrane potential.
        """
        if not isinstance(x, Tensor) or x.dim() < timed or x.is_complex():
            raise ValueError("the input must be a real tensor" + (" with time as its first axis" if timed else ""))
        if not x.is_floating_point():
            x = x.to(torch.get_default_dtype())
        elif x.dtype is torch.float16 and x.is_cpu:  # numba has no float16.
            spikes, *others = self.run(x.float(), state, trace, timed, table, unreset)
            return spikes.half(), *others  # type: ignore[return-value]
        self._check(x, state, timed)
        fused = self.fused and ops.has_kernel(x)
        if not timed and (not fused or ops.is_tracing()):
            spikes, membrane, *last = self.run(x[None], state, trace, True, table, unreset)
            return spikes[0], None if membrane is None else membrane[0], *last  # type: ignore[return-value]
        voltage, refractory = (None, None) if state is None else state if len(state) == 2 else (state[0], None)
        model, curve, detach_reset, _, _ = variant = self._variant
        if voltage is None:
            unreset = False
        elif unreset and (not fused or curve == GIVEN):
            voltage, unreset = self.after_reset(voltage), False
        if trace or unreset:
            variant = Variant(model, curve, detach_reset, trace, unreset)
        if table is None:
            table = self.table(x)
        if not fused:
            return reference.run(x, voltage, refractory, table, self._surrogate, variant)
        slopes = None
        if curve == GIVEN and torch.is_grad_enabled():
            with torch.no_grad():
                membrane = ops.run(
                    x, voltage, refractory, table, None, Variant(model, curve, detach_reset, True), timed
                )[1]
                assert membrane is not None
                slopes = self._surrogate(membrane.sub_(along_channels(table[THRESHOLD], x.dim() - timed)))
            if not isinstance(slopes, Tensor) or (slopes.shape, slopes.device) != (x.shape, x.device):
                raise ValueError("a surrogate must return a tensor of its argument's shape, on its device")
        return ops.run(x, voltage, refractory, table, slopes, variant, timed)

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
        state: dict[str, Any] = super().__getstate__()  # type: ignore[no-untyped-call]
        return state | {"_tables": {}}  # They are keyed by device, which loading may change.

    def extra_repr(self) -> str:
        values = {name: self.value(name) for name in self._fixed}
        parts = [f"{name}=[{len(v)} channels]" if v.dim() else f"{name}={v.item():.4g}" for name, v in values.items()]
        return ", ".join(parts + ([f"learn={self.learned}"] if self.learned else []))
