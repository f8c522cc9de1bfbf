"""The backbone's neurons as layers of snnTorch, SpikingJelly or Lava-DL. One weights file serves them all."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import torch
from spikemot_adapters.common import MissingHostError
from spikemot_neurons import LIF, SRM
from torch import nn

from spikemot_snn.errors import InputError
from spikemot_snn.models.backbone import NeuronFactory, native_neurons
from spikemot_snn.models.settings import StreamingSettings

_HOSTS = {  # The adapter's module, and the names of its SRM and LIF.
    "snntorch": ("snntorch", "SRM", "LIF"),
    "spikingjelly": ("spikingjelly", "SRMNode", "LIFNode"),
    "lava-dl": ("lava", "SRM", "LIF"),
}
TORCH_BACKENDS = ("native", *_HOSTS)
"""The backends whose neurons are torch modules, and so can be trained."""


def _adapter(backend: str) -> Any:
    if backend not in _HOSTS:
        raise InputError(f"{backend!r} is not a host library; choose from {', '.join(_HOSTS)}")
    try:
        return import_module(f"spikemot_adapters.{_HOSTS[backend][0]}")
    except MissingHostError as error:
        raise InputError(str(error)) from error


def _rename(old: str, new: str, module: nn.Module, tensors: dict[str, Any], prefix: str, *_: Any) -> None:
    for name in [name for name in tensors if name.startswith(prefix + old)]:
        tensors[prefix + new + name.removeprefix(prefix + old)] = tensors.pop(name)


def on_backend(neurons: nn.Module, backend: str) -> nn.Module:
    """A native SRM or LIF as a layer of that backend, with the same call and the same names in its state dict."""
    if backend == "native":
        return neurons
    adapter = _adapter(backend)
    if not isinstance(neurons, SRM | LIF):
        raise InputError(f"the backend {backend} runs the neurons srm and lif only; this network needs native")
    layer = getattr(adapter, _HOSTS[backend][1 if isinstance(neurons, SRM) else 2])()
    layer.neurons = neurons
    hosted: nn.Module = adapter.Stateless(layer)
    hosted.register_state_dict_post_hook(partial(_rename, "host.neurons.", ""))
    hosted.register_load_state_dict_pre_hook(partial(_rename, "", "host.neurons."))
    return hosted


def _hosted(backend: str, settings: StreamingSettings, channels: int) -> nn.Module:
    return on_backend(native_neurons(settings, channels), backend)


def neuron_factory(backend: str) -> NeuronFactory:
    """Makes the neurons that a network's settings name, as layers of one of `TORCH_BACKENDS`."""
    if backend not in TORCH_BACKENDS:
        raise InputError(f"the backend must be one of {', '.join(TORCH_BACKENDS)}, not {backend!r}")
    if backend == "native":
        return native_neurons
    _adapter(backend)  # A missing host is reported now, before any work.
    return partial(_hosted, backend)


def stock_neurons(backend: str, make: Callable[[], nn.Module]) -> NeuronFactory:
    """Puts a host's own neuron in every layer: `stock_neurons("snntorch", lambda: snntorch.Synaptic(0.5, 0.8))`."""
    adapter = _adapter(backend)
    if isinstance(make, nn.Module):
        raise InputError(f"each layer needs its own neurons, so pass a function: lambda: {type(make).__name__}(...)")

    def neurons(settings: StreamingSettings, channels: int) -> nn.Module:
        host = make()
        layer: nn.Module = adapter.Stateless(host)
        # A neuron may have no tensors of its own. This one keeps its weights from loading under other neurons.
        layer.register_buffer(f"stock_{type(host).__name__}", torch.ones(()))
        return layer

    return neurons
