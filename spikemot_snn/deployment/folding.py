"""Reading a torch model as a chain of layers, with batch norm folded into the synapses before it."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from spikemot_adapters.common import Adapter, StatelessHost
from spikemot_neurons import LIF, SRM
from torch import Tensor, nn

from spikemot_snn.deployment.wiring import Array, Shape, Wiring
from spikemot_snn.errors import InputError

_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm)
_IDLE = (nn.Identity, nn.Flatten, nn.Unflatten, nn.Dropout, nn.Dropout1d, nn.Dropout2d, nn.Dropout3d)
_PARTS = (nn.Conv2d, nn.Linear, SRM, LIF, *_NORMS)


@dataclass(frozen=True, eq=False)
class FloatLayer:
    """`v = decay * v + weight * x + bias`, then a spike where `v - refractory >= threshold`.

    A spike either zeroes `v` (`resets`) or adds `gain` to the next step's refractory signal. `bias`, `threshold` and
    `gain` have one entry a channel.
    """

    name: str
    wiring: Wiring
    weight: Array
    bias: Array
    threshold: Array
    decay: float
    resets: bool
    gain: Array
    refractory_decay: float


def fold(model: nn.Module, input_shape: Sequence[int], input_scale: float = 1.0) -> list[FloatLayer]:
    """The layers of a model that was trained on input of `counts * input_scale`, as layers that take the counts."""
    if len(input_shape) not in (1, 3) or min(input_shape) < 1:
        raise InputError(f"the input's shape is (channels, height, width) or (features,), not {tuple(input_shape)}")
    refuse_strangers(model)
    reader = _Reader(input_shape, input_scale)
    with torch.inference_mode(False), torch.no_grad():
        reader.read("", copy.deepcopy(model).cpu().float().eval())
    if reader.pending:
        raise InputError(
            f"layer {reader.pending.name} has no neurons after it; add an SRM or LIF, or keep that layer on the host"
        )
    if not reader.layers:
        raise InputError("the model has no Conv2d or Linear layer followed by an SRM or LIF")
    return reader.layers


def _native(module: nn.Module) -> nn.Module:
    """The SRM or LIF inside an adapter, or else the module itself."""
    host = module.host if isinstance(module, StatelessHost) else module
    return host.neurons if isinstance(host, Adapter) else module


def _is_part(module: nn.Module) -> bool:
    """A subclass with a `forward` of its own may compute anything. SpikingJelly's only add a time axis."""
    module = _native(module)
    forward = type(module).forward
    trusted = forward.__module__.startswith("spikingjelly.activation_based.layer")
    return any(isinstance(module, kind) and (trusted or forward is kind.forward) for kind in _PARTS)


def refuse_strangers(model: nn.Module, remedy: str | None = None) -> None:
    """Name the first module of each kind that Loihi 2 cannot run."""
    found: dict[str, str] = {}

    def visit(name: str, module: nn.Module) -> None:
        if _is_part(module) or isinstance(module, _IDLE):
            return
        if type(module).__module__.startswith("lava.lib.dl.slayer.synapse"):
            raise InputError(f"layer {name} is one of slayer's synapses; write its block with slayer's own export_hdf5")
        if not list(module.children()) and not isinstance(module, nn.Sequential):
            found.setdefault(type(module).__name__, name or "model")
        for child_name, child in module.named_children():
            visit(f"{name}.{child_name}".lstrip("."), child)

    visit("", model)
    if found:
        remedies = dict.fromkeys(
            "a strided convolution in place of pooling"
            if "Pool" in kind
            else "only Conv2d or Linear, batch norm, and spikemot_neurons' SRM or LIF"
            for kind in found
        )
        layers = " or ".join(f"{name} ({kind})" for kind, name in found.items())
        remedy = remedy or f"train with {', and with '.join(remedies)}"
        raise InputError(f"Loihi 2 cannot run layer {layers}; {remedy}")


@dataclass(frozen=True, eq=False)
class _Synapses:
    name: str
    wiring: Wiring
    weight: Array
    bias: Array


def _numbers(tensor: Tensor | None, default: float = 0.0) -> Array:
    return np.array(default) if tensor is None else tensor.detach().double().numpy()


class _Reader:
    """Takes modules in the order that they run, and keeps the shape of what passes between them."""

    def __init__(self, input_shape: Sequence[int], input_scale: float) -> None:
        channels, height, width = (int(side) for side in (*input_shape, 1, 1)[:3])
        self.shape: Shape = channels, height, width
        self.flat, self.input_scale = len(input_shape) == 1, input_scale
        self.layers: list[FloatLayer] = []
        self.pending: _Synapses | None = None

    def read(self, name: str, module: nn.Module) -> None:
        if isinstance(module, nn.Flatten):
            self.flat = True
        elif _is_part(module):
            self._take(name, module)
        elif type(module).forward in (nn.Sequential.forward, nn.Module.forward):
            for child_name, child in module._modules.items():  # named_children skips a module's second use
                self.read(f"{name}.{child_name}".lstrip("."), child or nn.Sequential())
        elif not isinstance(module, _IDLE):
            shape = (math.prod(self.shape),) if self.flat else self.shape
            for part_name, part in _running_order(name, module, shape):
                self._take(part_name, part)

    def _take(self, name: str, module: nn.Module) -> None:
        module, pending = _native(module), self.pending
        if isinstance(module, nn.Conv2d | nn.Linear):
            if pending:
                raise InputError(f"layer {name} follows {pending.name} with no neurons between; add an SRM or LIF")
            wiring = _wiring(name, module, self.shape)
            weight = _numbers(module.weight).reshape(wiring.weight_shape) * (1 if self.layers else self.input_scale)
            self.pending = _Synapses(name, wiring, weight, _numbers(module.bias) + np.zeros(wiring.channels))
            self.shape, self.flat = wiring.output_shape, wiring.dense
        elif pending is None:
            raise InputError(f"layer {name} ({type(module).__name__}) must come after a Conv2d or a Linear")
        elif isinstance(module, SRM | LIF):
            self.layers.append(_with_neurons(name, module, pending))
            self.pending = None
        else:
            self.pending = _normalised(name, module, pending)


def _wiring(name: str, module: nn.Conv2d | nn.Linear, shape: Shape) -> Wiring:
    if isinstance(module, nn.Linear):
        if module.in_features != math.prod(shape):
            raise InputError(f"layer {name} takes {module.in_features} features but gets {shape}; check input_shape")
        return Wiring(shape, module.out_features, shape[1:], dense=True)
    conv: Any = module
    wiring = Wiring(shape, conv.out_channels, conv.kernel_size, conv.stride, (0, 0), conv.dilation, conv.groups)
    height, width = wiring.window
    if conv.padding_mode != "zeros" or (conv.padding == "same" and not height % 2 == width % 2 == 1):
        raise InputError(f"layer {name}: Lava pads with zeros, and equally on both sides; train with such padding")
    padding = {"same": (height // 2, width // 2), "valid": (0, 0)}.get(conv.padding, conv.padding)
    wiring = replace(wiring, padding=padding)
    if conv.in_channels != shape[0] or min(wiring.output_shape) < 1:
        raise InputError(f"layer {name} cannot take input of {shape}; check input_shape")
    if max(*wiring.kernel, *wiring.stride, *wiring.padding, *wiring.dilation, wiring.groups) > 127:
        raise InputError(f"layer {name}: Lava holds kernel sizes, strides and groups up to 127; use smaller ones")
    return wiring


def _normalised(name: str, norm: Any, synapses: _Synapses) -> _Synapses:
    if norm.running_var is None or norm.num_features != synapses.wiring.channels:
        raise InputError(f"layer {name} cannot be folded; it needs running statistics for each channel")
    factor = _numbers(norm.weight, 1.0) / np.sqrt(_numbers(norm.running_var) + norm.eps)
    bias = (synapses.bias - _numbers(norm.running_mean)) * factor + _numbers(norm.bias)
    return replace(synapses, weight=synapses.weight * factor[:, None, None, None], bias=bias)


def _with_neurons(name: str, neurons: SRM | LIF, synapses: _Synapses) -> FloatLayer:
    channels = synapses.wiring.channels
    if neurons.channels not in (1, channels):
        raise InputError(f"layer {name} has {neurons.channels} channels, but {synapses.name} gives {channels}")
    decay, refractory_decay, gain, threshold = (_numbers(row) + np.zeros(channels) for row in neurons.coefficients())
    if np.ptp(decay) or np.ptp(refractory_decay):
        raise InputError(f"layer {name}: Lava has one time constant a layer; train with one tau for all channels")
    resets = isinstance(neurons, LIF) and neurons.reset_mode == "zero"
    if isinstance(neurons, LIF) and not resets:
        # What is subtracted from the voltage leaks away with it, so it is a refractory signal of the same decay.
        refractory_decay, gain = decay, decay * threshold
    weight, bias = (1 - decay[0]) * synapses.weight, (1 - decay[0]) * synapses.bias
    if not all(np.isfinite(values).all() for values in (weight, bias, threshold, gain)):
        raise InputError(f"layer {synapses.name} holds NaN or infinity; export a checkpoint from before that happened")
    return FloatLayer(
        synapses.name, synapses.wiring, weight, bias, threshold, decay[0], resets, gain, refractory_decay[0]
    )


def _running_order(prefix: str, module: nn.Module, shape: tuple[int, ...]) -> list[tuple[str, nn.Module]]:
    """The parts of a module with a `forward` of its own, found by running it on one step.

    Each part's output is replaced by noise, which must arrive unchanged at the next. That catches what no list of
    modules shows, such as `F.gelu` or a skip connection.
    """
    names = {part: name for name, part in module.named_modules(prefix=prefix) if _is_part(part)}
    for inner in [inner for part in names for inner in part.modules() if inner is not part]:
        names.pop(inner, None)
    generator, order = torch.Generator().manual_seed(0), list[tuple[str, nn.Module]]()
    sent = probe = torch.rand(1, 1, *shape, generator=generator)

    def expect(received: Any, where: str) -> None:
        if not isinstance(received, Tensor) or not torch.equal(received.flatten(), sent.flatten()):
            raise InputError(
                f"{type(module).__name__}.forward computes something {where} (a function, pooling or a skip "
                "connection); Loihi 2 gets a plain chain of layers, so export an nn.Sequential of those"
            )

    def arrive(part: nn.Module, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        expect((*arguments, *keywords.values())[0], f"before layer {names[part]}")
        order.append((names[part], part))

    def leave(part: nn.Module, arguments: Any, output: Any) -> Any:
        nonlocal sent
        paired = isinstance(output, tuple)
        sent = torch.rand((output[0] if paired else output).shape, generator=generator) * 8 - 4
        return (sent.clone(), *output[1:]) if paired else sent.clone()

    def stepping(part: Any) -> Any:
        return lambda x, state=None: _first_step(*part(x[None], state))

    hooks = [part.register_forward_pre_hook(arrive, with_kwargs=True) for part in names]
    hooks += [part.register_forward_hook(leave) for part in names]
    for part in names:
        if isinstance(part, SRM | LIF):
            vars(part)["step"] = stepping(part)  # `step` does not pass through the hooks
    try:
        output = module(probe.clone())
    except (RuntimeError, TypeError, IndexError) as error:
        raise InputError(
            f"{type(module).__name__} does not run on [T, B, ...] input of {tuple(probe.shape)} "
            f"({str(error).splitlines()[0]}); check input_shape, or export an nn.Sequential of its layers"
        ) from error
    finally:
        for hook in hooks:
            hook.remove()
    if prefix:  # What the outermost module does with the last spikes is its readout, which stays on the host.
        expect(output[0] if isinstance(output, tuple) else output, f"at the end of {prefix}")
    return order


def _first_step(spikes: Tensor, state: Any) -> tuple[Tensor, Any]:
    return spikes[0], state
