"""The `streaming` backbone: strided convolutions, batch norm that can be folded, and spiking neurons."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from spikemot_neurons import LIF, SRM
from torch import Tensor, nn

from spikemot_snn.models.settings import StreamingSettings

NeuronFactory = Callable[[StreamingSettings, int], nn.Module]
"""Makes one layer's neurons from the settings and its channels. They are called `output, state = neurons(x, state)`."""

MAX_EVENTS = 3
"""The input saturates at this many events for each pixel of a cell, so that hot pixels do not swamp it."""


def refractory_gain(settings: StreamingSettings) -> float:
    """The gain that Loihi's adaptive neuron has built in."""
    return 2 * settings.threshold * math.exp(-1 / settings.tau_r)


class Rectifier(nn.Module):
    """The ablation without memory or spikes."""

    def forward(self, x: Tensor, state: None = None) -> tuple[Tensor, None]:
        return x.relu(), state


class PixelLSTM(nn.Module):
    """The ablation with memory but no spikes: one LSTM, shared by all positions."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.cell = nn.LSTMCell(channels, channels)

    def forward(self, x: Tensor, state: Any = None) -> tuple[Tensor, Any]:
        pixels, outputs = x.movedim(2, -1), []
        for step in pixels.flatten(1, -2):
            state = self.cell(step, state)
            outputs.append(state[0])
        return torch.stack(outputs).view(pixels.shape).movedim(-1, 2), state


def native_neurons(settings: StreamingSettings, channels: int) -> nn.Module:
    """The neurons that the settings name."""
    match settings.neuron:
        case "srm":
            return SRM(settings.tau_s, settings.tau_r, settings.threshold, gain=refractory_gain(settings))
        case "lif":
            return LIF(settings.tau_s, settings.threshold)
        case "lstm":
            return PixelLSTM(channels)
    return Rectifier()


class Block(nn.Module):
    """Synapses, then neurons."""

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int, neurons: nn.Module) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
        self.norm = nn.BatchNorm2d(outputs)
        self.neurons = neurons
        nn.init.constant_(self.norm.weight, 1.5)  # with a gain of one, deep layers start almost silent

    def forward(self, x: Tensor, state: Any = None) -> tuple[Tensor, Any]:
        current = self.norm(self.conv(x.flatten(0, 1).contiguous(memory_format=torch.channels_last)))
        spikes, state = self.neurons(current.unflatten(0, x.shape[:2]), state)
        return spikes, state

    def folded(self) -> tuple[Tensor, Tensor]:
        """The kernel and the bias of the convolution with the batch norm folded in."""
        conv = torch.nn.utils.fuse_conv_bn_eval(self.conv.eval(), self.norm.eval())
        assert conv.bias is not None
        return conv.weight.detach(), conv.bias.detach()


class Backbone(nn.Module):
    """Maps events a pixel, `[T, B, 2, H, W]`, to spikes, `[T, B, C, H / stride, W / stride]`."""

    def __init__(self, settings: StreamingSettings, neurons: NeuronFactory = native_neurons) -> None:
        super().__init__()
        self.stride = math.prod(settings.strides)
        shapes = zip((2, *settings.channels), settings.channels, settings.kernels, settings.strides, strict=False)
        self.blocks = nn.ModuleList(Block(*shape, neurons(settings, shape[1])) for shape in shapes)

    def forward(self, x: Tensor, state: Sequence[Any] | None = None) -> tuple[list[Tensor], list[Any]]:
        """Every layer's spikes, and the state to pass in with the next slices."""
        layers, states = [], []
        x = x.clamp(max=MAX_EVENTS)
        for block, before in zip(self.blocks, state or [None] * len(self.blocks), strict=True):
            x, after = block(x, before)
            layers.append(x)
            states.append(after)
        return layers, states
