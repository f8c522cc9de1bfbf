"""The `streaming` Siamese network: one backbone pass over the whole sensor serves every object."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from spikemot_snn.models.backbone import Backbone, NeuronFactory, native_neurons
from spikemot_snn.models.head import Head
from spikemot_snn.models.settings import StreamingSettings


class StreamingNetwork(nn.Module):
    """A spiking backbone, a leaky trace of its spikes, and a head that matches crops of that trace."""

    def __init__(self, settings: StreamingSettings, neurons: NeuronFactory = native_neurons) -> None:
        super().__init__()
        self.settings = settings
        self.backbone = Backbone(settings, neurons)
        self.memory = nn.Parameter(torch.linspace(-2, 2, settings.channels[-1]))
        self.head = Head(settings.channels[-1], settings.head_channels)

    def decay(self) -> Tensor:
        """For each channel, `trace = decay * trace + (1 - decay) * spikes`."""
        return (-1 / (self.settings.memory * self.memory.sigmoid())).exp()

    def traces(self, spikes: Tensor, slices: Sequence[int]) -> Tensor:
        """The traces of `[T, B, C, H, W]` spikes after the given slices only, as `[B, len(slices), H, W, C]`."""
        decay, steps = self.decay(), torch.arange(len(spikes), device=spikes.device)
        age = (steps[list(slices), None] - steps)[..., None]
        weights = (1 - decay) * decay ** age.clamp(min=0) * (age >= 0)
        return torch.einsum("ktc,tbchw->bkhwc", weights, spikes)
