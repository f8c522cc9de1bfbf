import copy
import math
import os

import numpy as np
import pytest
import torch
from scipy import signal
from spikemot_neurons import SRM
from torch import nn

from spikemot_snn.errors import InputError
from spikemot_snn.models.backbone import Backbone
from spikemot_snn.models.chunks import in_chunks
from spikemot_snn.models.paper import PaperBackbone, PaperNetwork, PaperSettings, correlate
from spikemot_snn.models.settings import StreamingSettings
from spikemot_snn.training.paper_task import PaperTask
from spikemot_snn.training.recipes import make_recipe

TABLE_1 = [  # layer, kernel, stride, channels, template feature, search feature
    (nn.Conv2d, 11, 2, 96, 59, 123),
    (nn.MaxPool2d, 3, 2, 96, 29, 61),
    (nn.Conv2d, 5, 1, 256, 25, 57),
    (nn.MaxPool2d, 3, 2, 256, 12, 28),
    (nn.Conv2d, 3, 1, 384, 10, 26),
    (SRM, None, None, 384, 10, 26),
    (nn.Conv2d, 3, 1, 384, 8, 24),
    (SRM, None, None, 384, 8, 24),
    (nn.Conv2d, 3, 1, 256, 6, 22),
    (SRM, None, None, 256, 6, 22),
]


def voxels(slices, side, density=0.01, batch=1):
    """Sparse noise, and a busier object in the middle."""
    chance = torch.full((slices, batch, 2, side, side), density)
    chance[..., side // 2 - 30 : side // 2 + 30, side // 2 - 30 : side // 2 + 30] *= 5
    return torch.bernoulli(chance).to(torch.uint8)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_the_layers_and_their_sizes_are_those_of_table_1():
    network, calls = PaperNetwork(PaperSettings()).requires_grad_(False), []
    for layer in network.backbone.modules():
        if not list(layer.children()):
            layer.register_forward_hook(lambda layer, x, y: calls.append((layer, y[0].shape[-3:])))
    features = [network.backbone(voxels(1, side))[0][-1] for side in (127, 255)]
    template, search = calls[: len(calls) // 2], calls[len(calls) // 2 :]

    def side(value):
        return value and np.unique(value).item()

    found = [
        (type(layer), *(side(getattr(layer, name, None)) for name in ("kernel_size", "stride")), small[0],
         side(small[1:]), side(large[1:]))
        for (layer, small), (_, large) in zip(template, search, strict=True)
        if isinstance(layer, nn.Conv2d | nn.MaxPool2d | SRM)
    ]  # fmt: skip
    assert found == TABLE_1
    start = [nn.Conv2d, nn.BatchNorm2d, nn.GELU]
    assert [type(layer) for layer, _ in template] == [*start, nn.MaxPool2d] * 2 + [*start, SRM] * 2 + [nn.Conv2d, SRM]
    assert network.score_maps(*features).shape == (1, 17, 17)


def test_the_neurons_are_those_of_section_5_3_1_with_kernels_of_unit_area():
    for layer in PaperBackbone(PaperSettings(width=0.02)).neurons:
        assert (layer.tau_s, layer.tau_r, layer.threshold) == (10, 1, 1)
        assert layer.gain / (1 - math.exp(-1)) == pytest.approx(1)
        assert type(layer.surrogate).__name__ == "Exponential"


def test_correlation_is_over_time_and_channels_as_scipy_computes_it():
    templates, searches = torch.rand(3, 2, 4, 2, 3), torch.rand(3, 2, 4, 6, 9)
    for pair, scores in enumerate(correlate(templates, searches)):
        expected = signal.correlate(searches[:, pair], templates[:, pair], "valid")[0, 0] / (3 * 4 * 2 * 3)
        np.testing.assert_allclose(scores, expected, rtol=1e-5)


def test_a_fresh_backbone_fires_sparsely_in_every_layer():
    with torch.no_grad():
        layers, _ = PaperBackbone(PaperSettings(width=0.08))(voxels(30, 127))
    assert all(0.005 < spikes.mean() < 0.4 for spikes in layers)


def test_the_full_size_preset_takes_a_training_step():
    """Full width and patch size. All 100 slices take minutes on a CPU, so they need SPIKEMOT_SLOW_TESTS."""
    full = bool(os.environ.get("SPIKEMOT_SLOW_TESTS"))
    recipe = make_recipe(
        "tracker", {"train": {"chunk": 10}, "network": {} if full else {"duration": 2, "tau_s": 1}}, "paper"
    )
    task, slices = PaperTask(PaperNetwork(recipe.network), recipe.train), recipe.network.duration
    batch = {"template": voxels(slices, 127).transpose(0, 1), "search": voxels(slices, 255).transpose(0, 1)}
    before, optimizer = copy.deepcopy(task.network), task.configure_optimizers()["optimizer"]
    loss, _ = task.loss({**batch, "centre": torch.zeros(1, 2), "present": torch.tensor([True])})
    loss.backward()
    optimizer.step()
    assert (type(optimizer), optimizer.param_groups[0]["weight_decay"]) == (torch.optim.AdamW, 1e-4)
    for (name, old), new in zip(before.named_parameters(), task.network.parameters(), strict=True):
        assert (new - old).abs().max().item() == pytest.approx(1e-3, rel=0.05), name  # Adam's first step is its rate


@pytest.mark.parametrize("neuron", ["srm", "lif", "lstm", "cnn"])
@pytest.mark.parametrize("preset", ["paper", "streaming"])
def test_chunks_of_time_give_the_same_gradients_from_less_memory(preset, neuron):
    if preset == "paper":
        backbone, x = PaperBackbone(PaperSettings(width=0.02, neuron=neuron, tau_s=2)), voxels(7, 95, 0.1)
    else:
        backbone, x = Backbone(StreamingSettings(neuron=neuron)), torch.rand(1, 1, 2, 24, 24).repeat(7, 1, 1, 1, 1)
    for norm in backbone.modules():
        norm.momentum = 1.0
    backbone(x)  # without fitting statistics, nothing would fire
    results = []
    for slices in (0, 3):
        kept = []
        with torch.autograd.graph.saved_tensors_hooks(lambda t, kept=kept: kept.append(t.nbytes) or t, lambda t: t):
            spikes = in_chunks(backbone.eval(), x, slices)[-1]
        results.append((spikes, torch.autograd.grad(spikes[-1].sum(), next(backbone.parameters()))[0], sum(kept)))
    (whole, gradient, memory), chunked = results
    assert whole.any() and gradient.any() and chunked[2] < memory / 2
    torch.testing.assert_close(chunked[:2], (whole, gradient), rtol=1e-3, atol=1e-4)


def test_a_chunk_that_is_computed_again_counts_once_in_batch_norm():
    backbone = Backbone(StreamingSettings())
    spikes = in_chunks(backbone, torch.rand(4, 1, 2, 16, 16), 2)[-1]
    norm = backbone.blocks[0].norm
    mean = norm.running_mean.clone()
    spikes.sum().backward()
    assert norm.running_mean.equal(mean) and norm.momentum == 0.1


@pytest.mark.parametrize("setting", [{"width": 0}, {"duration": 10**6}, {"neuron": "gru"}, {"threshold": -1}])
def test_impossible_settings_are_refused(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        PaperSettings(**setting)
