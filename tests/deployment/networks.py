"""Small random networks, and a plain way to run them."""

import numpy as np
import torch
from spikemot_neurons import LIF, SRM, Neuron
from torch import nn

from spikemot_snn.models.settings import StreamingSettings
from spikemot_snn.models.streaming import StreamingNetwork
from spikemot_snn.models.weights import save_weights

SHAPE = (2, 11, 16)


def norm(channels, kind=nn.BatchNorm2d):
    layer = kind(channels)
    for values, low, high in (
        (layer.weight, 3, 6),
        (layer.bias, -0.5, 0.8),
        (layer.running_mean, -0.1, 0.1),
        (layer.running_var, 0.5, 1.5),
    ):
        nn.init.uniform_(values, low, high)
    return layer


def mixed(seed=0):
    """Every kind of layer and neuron, with no two axes alike."""
    torch.manual_seed(seed)
    return nn.Sequential(
        *(nn.Conv2d(2, 6, (3, 5), (1, 2), (0, 2)), norm(6), SRM(3.0, 2.0, torch.linspace(0.6, 1.2, 6))),
        *(nn.Conv2d(6, 8, (2, 3), (2, 1), (1, 0), (2, 1), groups=2), norm(8), LIF(2.0, 0.7)),
        *(nn.Conv2d(8, 4, (3, 1), padding="same", bias=False), norm(4), LIF(3.0, 0.5, "subtract")),
        *(nn.Flatten(), nn.Linear(120, 9), norm(9, nn.BatchNorm1d), SRM(2.0, 1.0, 0.5, gain=0.9)),
    ).eval()


def lif_only(seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(
        *(nn.Conv2d(2, 6, (3, 5), (1, 2), (0, 2)), norm(6), LIF(3.0, torch.linspace(0.6, 1.2, 6))),
        *(nn.Conv2d(6, 8, (2, 3), (2, 1), (1, 0), (2, 1), groups=2), norm(8), LIF(2.0, 0.7)),
        *(nn.Flatten(), nn.Linear(240, 9), norm(9, nn.BatchNorm1d), LIF(2.0, 0.5)),
    ).eval()


def counts(steps, shape=SHAPE, seed=0):
    return np.random.default_rng(seed).poisson(0.4, (steps, *shape)).clip(max=3).astype(np.uint8)


@torch.no_grad()
def float_spikes(model, inputs):
    """Time stands in for the batch, which only the neurons notice."""
    x = torch.from_numpy(inputs).float()
    for module in model:
        x = module(x[:, None])[0][:, 0] if isinstance(module, Neuron) else module(x)
    return x.numpy()


def overlap(ours, theirs):
    """The share of spikes that both have. Silence in both is no agreement."""
    ours, theirs = ours.ravel() > 0, theirs.ravel() > 0
    return 2 * (ours & theirs).sum() / max(ours.sum() + theirs.sum(), 1)


def flat(seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(
        nn.Linear(1200, 6), norm(6, nn.BatchNorm1d), SRM(4.0, gain=0.0), nn.Linear(6, 9), LIF(2.0, 0.1)
    )


def tracker_weights(folder, **settings):
    """An untrained tracker that fires, with a head that heeds the spikes."""
    torch.manual_seed(0)
    settings = StreamingSettings(channels=(8, 8), kernels=(5, 3), strides=(2, 2), **settings)
    network = StreamingNetwork(settings)
    for block in network.backbone.blocks:
        block.norm = norm(8)
    for parameter in network.head.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    save_weights(folder / "tracker.safetensors", network.state_dict(), settings)
    return folder


def recording(path, size=(64, 48), slices=12):
    """A square that moves right by a pixel a slice, and a file of its boxes in every third slice."""
    random = np.random.default_rng(0)
    t = np.sort(random.integers(0, slices * 10_000, slices * 300))
    x, y, p = random.integers((8, 10, 0), (24, 26, 2), (len(t), 3)).T
    np.savez(path, t=t, x=x + t // 10_000, y=y, p=p, width=size[0], height=size[1])
    boxes = "".join(f"{k * 10_000},-1,{8 + k},10,16,16,0,0.9\n" for k in range(3, slices, 3))
    path.with_name("boxes.txt").write_text(boxes)
    return path
