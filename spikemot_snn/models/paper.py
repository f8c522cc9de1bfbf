"""The `paper` Siamese network: Table 1 and section 5.3.1 of the SpikeMOT paper."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from spikemot_neurons import Neuron
from torch import Tensor, nn
from torch.nn import functional

from spikemot_snn.errors import InputError
from spikemot_snn.models.backbone import NeuronFactory, native_neurons
from spikemot_snn.models.settings import StreamingSettings

CHANNELS = (96, 256, 384, 384, 256)
STRIDE, POSITIONS = 8, 17
"""A score map's cells are so many patch pixels apart, and it has so many a side."""
RADIUS = 2.0
"""R of equation 4, in cells. The paper gives no value, so this is SiamFC's 16 pixels."""


@dataclass(frozen=True)
class PaperSettings:
    """The defaults are the paper's. Time constants are in slices."""

    width: float = 1.0
    """Multiplies the channels of Table 1."""
    duration: int = 100
    """The slices in a voxel. The cost of an update is in proportion."""
    slice_us: int = 10_000
    """The voxel granularity, which is also the time between updates."""
    neuron: str = "srm"
    threshold: float = 1.0
    tau_s: float = 10.0
    tau_r: float = 1.0
    context: float = 0.5
    """The margin around a box in its template, as in `context_regions`."""

    def __post_init__(self) -> None:
        self.neuron_settings()
        if not (0 < self.width <= 4 and 1 <= self.duration <= 1000 and 0 <= self.context <= 4):
            raise InputError("width must be above 0 and at most 4, duration 1 to 1000 slices, and context 0 to 4")
        if not all(0 < value < math.inf for value in (self.slice_us, self.threshold, self.tau_s, self.tau_r)):
            raise InputError("slice_us, threshold, tau_s and tau_r must be positive")

    @property
    def channels(self) -> tuple[int, ...]:
        return tuple(max(1, round(self.width * count)) for count in CHANNELS)

    def neuron_settings(self) -> StreamingSettings:
        """These neurons, in the form that a `NeuronFactory` takes."""
        return StreamingSettings(neuron=self.neuron, threshold=self.threshold, tau_s=self.tau_s, tau_r=self.tau_r)


def _synapses(inputs: int, outputs: int, kernel: int, stride: int = 1, gain: float = 1.0) -> list[nn.Module]:
    """The paper's 3D layers are one slice deep, so they are 2D layers with time folded into the batch."""
    norm = nn.BatchNorm2d(outputs)
    nn.init.constant_(norm.weight, gain)
    return [nn.Conv2d(inputs, outputs, kernel, stride, bias=False), norm, nn.GELU()]


class PaperBackbone(nn.Module):
    """Two blocks that shrink each slice, then three with neurons. It is called as the streaming `Backbone` is."""

    def __init__(self, settings: PaperSettings, neurons: NeuronFactory = native_neurons) -> None:
        super().__init__()
        one, two, three, four, five = settings.channels
        self.shrink = nn.Sequential(
            *_synapses(2, one, 11, 2), nn.MaxPool2d(3, 2), *_synapses(one, two, 5), nn.MaxPool2d(3, 2)
        )
        # With torch's usual initial gains, these layers would never reach a threshold of one.
        last = nn.Conv2d(four, five, 3)
        nn.init.normal_(last.weight, std=4 / math.sqrt(9 * four))
        self.synapses = nn.ModuleList(
            [nn.Sequential(*_synapses(two, three, 3, gain=2)), nn.Sequential(*_synapses(three, four, 3, gain=2)), last]
        )
        self.neurons = nn.ModuleList(neurons(settings.neuron_settings(), count) for count in (three, four, five))
        for layer in self.neurons.modules() if settings.neuron == "srm" else ():
            if isinstance(layer, Neuron):  # equation 2's kernel has unit area; a factory's has Loihi's gain
                layer.configure(gain=1 - math.exp(-1 / settings.tau_r))

    def forward(self, x: Tensor, state: Sequence[Any] | None = None) -> tuple[list[Tensor], list[Any]]:
        """From binary voxels `[T, B, 2, H, W]` to each layer's spikes, and the state to go on from."""
        steps, layers, states = x.shape[:2], [], []
        dtype = self.get_parameter("shrink.0.weight").dtype
        x = self.shrink(x.flatten(0, 1).to(dtype, memory_format=torch.channels_last))
        for synapses, neurons, before in zip(self.synapses, self.neurons, state or [None] * 3, strict=True):
            spikes, after = neurons(synapses(x).unflatten(0, steps), before)
            x = spikes.flatten(0, 1)
            layers.append(spikes)
            states.append(after)
        return layers, states


def correlate(templates: Tensor, searches: Tensor) -> Tensor:
    """The mean product over time, channels and the template's area, at each shift.

    Both are `[T, B, C, H, W]`, and the result is `[B, shifts down, shifts across]`.
    """
    kernels = templates.transpose(0, 1).flatten(1, 2)
    sums = functional.conv2d(searches.transpose(0, 1).flatten(0, 2)[None], kernels, groups=len(kernels))
    return sums[0] / kernels[0].numel()


class PaperNetwork(nn.Module):
    """One backbone for both branches, and their correlation."""

    def __init__(self, settings: PaperSettings, neurons: NeuronFactory = native_neurons) -> None:
        super().__init__()
        self.settings = settings
        self.backbone = PaperBackbone(settings, neurons)
        # Spikes never correlate below zero, so logits need a scale and an offset. SiamFC learns them this way.
        self.adjust = nn.BatchNorm2d(1, eps=1e-10)

    def score_maps(self, templates: Tensor, searches: Tensor) -> Tensor:
        """Logits `[B, POSITIONS, POSITIONS]`, from the last layer's spikes of both branches."""
        with torch.autocast(templates.device.type, enabled=False):  # a sum of a million products overflows float16
            dtype = self.adjust.weight.dtype
            scores: Tensor = self.adjust(correlate(templates.to(dtype), searches.to(dtype))[:, None])[:, 0]
        return scores
