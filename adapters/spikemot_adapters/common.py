"""What the three adapters share. Nothing here imports a host."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from spikemot_neurons import Neuron
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only


class MissingHostError(ModuleNotFoundError):
    """A host library is not installed. The message is one line, and says how to install it."""


@contextmanager
def importing(host: str, command: str) -> Iterator[None]:
    """Put around a host's imports."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingHostError(f"{host} is needed ({error}); install it with: {command}", name=error.name) from error


def given(**arguments: Any) -> Any:
    """The arguments that are not None."""
    return {name: value for name, value in arguments.items() if value is not None}


def also_learning(options: dict[str, Any], **wanted: bool) -> Any:
    """A layer's arguments, with the settings that a host's flags select added to `learn`."""
    learn = options.get("learn", False)
    if learn is True:
        return options
    names = [learn] if isinstance(learn, str) else list(learn or ())
    return options | {"learn": names + [name for name, flag in wanted.items() if flag]}


def carried(parts: Sequence[Tensor], x: Tensor, timed: bool) -> Sequence[Tensor] | None:
    """The state that a host has stored, or None if it is at rest.

    Hosts reset a state by zeroing it, and expect it to fit any input then. Any other misfit is left to raise.
    """
    shape = x.shape[timed:]
    fits = all(part.shape == shape and part.device == x.device for part in parts)
    return parts if fits or any(part.numel() and part.any() for part in parts) else None


class LayerSetting:
    """An adapter's attribute, under its host's name, that reads and changes a setting of the layer inside.

    With `plain`, a fixed setting for the whole layer reads as a Python number.
    """

    def __init__(self, name: str, plain: bool = True) -> None:
        self.name, self.plain = name, plain

    def __get__(self, adapter: Any, owner: Any = None) -> Any:
        if adapter is None:
            return self
        value = getattr(adapter.neurons, self.name)
        is_number = self.plain and isinstance(value, Tensor) and not value.dim() and not value.requires_grad
        return value.item() if is_number else value

    def __set__(self, adapter: Any, value: Any) -> None:
        if "neurons" in adapter._modules:  # Until then, it is the host's constructor that sets its defaults.
            adapter.neurons.configure(**{self.name: value})


class Adapter(nn.Module):
    """A host's neuron that leaves its arithmetic to `neurons`, one of our layers."""

    neurons: Neuron[Any]
    _stored: tuple[str, ...]
    """The attributes that hold state between calls."""

    if TYPE_CHECKING:  # The hosts' classes have no types.

        def __getattr__(self, name: str) -> Any: ...

    def __getstate__(self) -> dict[str, Any]:
        """A state that is part of a graph cannot be copied, so a copy gets it detached."""
        state: dict[str, Any] = super().__getstate__()  # type: ignore[no-untyped-call]
        return state | {name: tree_map_only(Tensor, Tensor.detach, state[name]) for name in self._stored}


class StatelessHost(nn.Module):
    """A host's neuron, called as our layers are: `spikes, state = layer(x, state)` on [T, ...]."""

    def __init__(self, host: nn.Module, kind: type[nn.Module]) -> None:
        if not isinstance(host, kind):
            raise ValueError(f"expected a {kind.__module__}.{kind.__name__}, got {type(host).__name__}")
        super().__init__()
        self.host: Any = host

    def run(self, x: Tensor, state: Sequence[Any] | None) -> tuple[Tensor, tuple[Any, ...]]:
        """Run the host from a state that fits, and leave it as it was."""
        raise NotImplementedError

    def forward(self, x: Tensor, state: Sequence[Any] | None = None) -> tuple[Tensor, tuple[Any, ...]]:
        for part in state or ():  # The hosts would start again from rest without a word.
            if isinstance(part, Tensor) and part.shape != x.shape[1:]:
                raise ValueError(
                    f"state has shape {tuple(part.shape)} but one step of the input has {tuple(x.shape[1:])}"
                )
        return self.run(x, state)
