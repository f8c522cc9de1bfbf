"""The streaming network's parts, against torch's own operations."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn import functional

from spikemot_snn import InputError
from spikemot_snn.models.head import CROP, bin_size, crop
from spikemot_snn.models.settings import DetectorSettings, StreamingSettings
from spikemot_snn.models.streaming import StreamingNetwork
from spikemot_snn.models.synapses import Synapses
from spikemot_snn.models.weights import SHIPPED, find_weights, load_weights
from spikemot_snn.tracking.fused import FusedEngine
from spikemot_snn.tracking.streaming import TorchEngine

FORMAT_1 = Path(__file__).with_name("tracker-format-1.safetensors")


@pytest.mark.parametrize(("inputs", "outputs"), [(2, 16), (16, 32), (3, 5)])
def test_the_spike_driven_convolution_is_conv2d(inputs, outputs):
    rng = np.random.default_rng(inputs)
    for _ in range(25):
        window, stride, padding, size = (
            tuple(rng.integers(*span, 2).tolist()) for span in ((1, 6), (1, 4), (0, 4), (5, 14))
        )
        weights, bias = (
            rng.integers(-9, 9, (outputs, inputs, *window)).astype(np.float32),
            np.arange(outputs, dtype=np.float32),
        )
        x = (rng.integers(1, 4, (*size, inputs)) * (rng.random((*size, inputs)) < rng.random())).astype(np.uint8)
        expected = functional.conv2d(
            torch.tensor(x).permute(2, 0, 1).float(), torch.tensor(weights), torch.tensor(bias), stride, padding
        )
        assert np.array_equal(Synapses(weights, bias, stride, padding, size)(x), expected.permute(1, 2, 0))


@pytest.mark.parametrize(("neuron", "pool"), [("srm", 1), ("srm", 3), ("lif", 2)])
def test_the_fused_engine_spikes_as_the_modules_do(neuron, pool):
    torch.manual_seed(0)
    network = StreamingNetwork(StreamingSettings(neuron=neuron))
    slices = torch.poisson(torch.rand(12, 2, 37, 53) ** 8 * 4 * pool**2).to(torch.uint8)
    for block in network.backbone.blocks:
        block.norm.momentum = 1.0
    network.backbone(slices[:, None] / pool**2)  # sets batch norm's statistics
    network.eval().requires_grad_(False)
    engines = FusedEngine(network.backbone, (53 * pool, 37 * pool), pool), TorchEngine(network, pool)
    fused, plain = (torch.stack([engine.step(counts).float() for counts in slices]) for engine in engines)
    assert plain.mean() > 0.01 and (fused != plain).float().mean() < 1e-4


def test_a_fresh_backbone_fires_and_learns_in_every_layer():
    torch.manual_seed(0)
    backbone = StreamingNetwork(StreamingSettings()).backbone
    layers, _ = backbone((torch.rand(10, 2, 2, 48, 48) < 0.01).float())
    (layers[-1] * torch.randn_like(layers[-1])).sum().backward()
    assert all(spikes.mean() > 0.01 for spikes in layers)
    assert all(block.conv.weight.grad.abs().mean() > 1e-3 for block in backbone.blocks)


def test_a_crop_of_a_ramp_reads_its_bins_positions():
    box = torch.tensor([100.5, 80.5, 26, 18])
    ramp = torch.stack(torch.meshgrid(torch.arange(60.0), torch.arange(40.0), indexing="xy"), -1) * 4 + 0.5
    cut = crop(ramp[None], box[None, None], 4)[0]
    steps = torch.arange(CROP) - (CROP - 1) / 2
    assert torch.allclose(cut[0, 3], box[0] + steps * bin_size(box)[0], atol=1e-3)
    assert torch.allclose(cut[1, :, 3], box[1] + steps * bin_size(box)[1], atol=1e-3)


def test_weights_of_format_1_open_whole():
    tensors, settings = load_weights(FORMAT_1, StreamingSettings)
    network = StreamingNetwork(settings)
    network.load_state_dict(tensors)
    assert settings == StreamingSettings(channels=(2, 3), kernels=(3, 3), strides=(2, 2), head_channels=2, tau_s=3.0)
    assert network.memory.tolist() == [-2, 0, 2]


def test_the_shipped_weights_fit_their_limits():
    sizes = {path.stem: path.stat().st_size for path in SHIPPED.glob("*.safetensors")}
    assert sizes["tracker"] + sizes["detector"] <= 15e6 and sum(sizes.values()) < 25e6


def test_a_cut_or_wrong_weights_file_is_named(tmp_path):
    (tmp_path / "tracker.safetensors").write_bytes(FORMAT_1.read_bytes()[:-9])
    with pytest.raises(InputError, match="is cut"):
        load_weights(find_weights("tracker", tmp_path), StreamingSettings)
    with pytest.raises(InputError, match="another kind"):
        load_weights(FORMAT_1, DetectorSettings)
    assert find_weights("detector", tmp_path) == SHIPPED / "detector.safetensors"
