"""The tracker's backbone on each host."""

import runpy
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import snntorch
import torch
from spikemot_adapters.lava import slayer
from spikemot_neurons import SRM
from spikingjelly.activation_based import neuron

from spikemot_snn import Tracker
from spikemot_snn.boxes import make_boxes, read_boxes, read_regions
from spikemot_snn.errors import InputError
from spikemot_snn.evaluation import evaluate
from spikemot_snn.events import open_recording
from spikemot_snn.models.backbone import Backbone
from spikemot_snn.models.backends import TORCH_BACKENDS, neuron_factory, on_backend, stock_neurons
from spikemot_snn.models.settings import StreamingSettings
from spikemot_snn.models.streaming import StreamingNetwork
from spikemot_snn.models.weights import save_weights

EXAMPLES = Path(__file__).parents[2] / "examples"
HOSTS = {"snntorch": snntorch.SpikingNeuron, "spikingjelly": neuron.BaseNode, "lava-dl": slayer.neuron.base.Neuron}
STOCK = [
    ("snntorch", lambda: snntorch.Synaptic(0.3, 0.6, learn_beta=True)),
    ("spikingjelly", neuron.ParametricLIFNode),
    ("lava-dl", lambda: slayer.neuron.cuba.Neuron(1.0, 1.0, 0.4, tau_grad=0.01, scale_grad=10, requires_grad=True)),
]


def backbone(neurons, kind="srm"):
    torch.manual_seed(0)
    return Backbone(StreamingSettings(channels=(4, 6), kernels=(3, 3), strides=(2, 1), neuron=kind), neurons)


@pytest.fixture
def events():
    return (torch.rand(6, 2, 2, 16, 16, generator=torch.Generator().manual_seed(1)) < 0.1).float()


def streamed(network, events):
    state, pieces = None, []
    for chunk in events.split([1, 3, 2]):
        layers, state = network(chunk, state)
        pieces.append(layers[-1])
    return torch.cat(pieces)


@pytest.mark.parametrize("kind", ["srm", "lif"])
@pytest.mark.parametrize("backend", HOSTS)
def test_a_hosted_backbone_has_the_native_weights_spikes_and_gradients(backend, kind, events):
    results = []
    for name in ("native", backend):
        network = backbone(neuron_factory(name), kind)
        spikes = network(events)[0][-1]
        gradients = torch.autograd.grad(spikes.sum(), list(network.parameters()))
        results.append((network.state_dict(), spikes, gradients, streamed(network, events)))
    assert sum(isinstance(module, HOSTS[backend]) for module in network.modules()) == 2
    assert spikes.mean() > 0.01
    torch.testing.assert_close(*results, rtol=0, atol=0)


@pytest.mark.parametrize("backend", HOSTS)
def test_learned_settings_have_one_name_on_every_backend(backend):
    weights = torch.nn.Sequential(SRM(7.0, learn=True)).state_dict()
    hosted = torch.nn.Sequential(on_backend(SRM(2.0, learn=True), backend))
    hosted.load_state_dict(weights)
    torch.testing.assert_close(hosted.state_dict(), weights)


@pytest.mark.parametrize(("backend", "make"), STOCK, ids=list(HOSTS))
def test_a_stock_neuron_trains_in_the_backbone_and_streams(backend, make, events):
    network = backbone(stock_neurons(backend, make))
    before = {name: value.clone() for name, value in network.named_parameters()}
    optimiser, losses = torch.optim.Adam(network.parameters(), 0.05), []
    for _ in range(12):
        loss = (network(events)[0][-1].mean() - 0.5).square()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0] * 0.7
    moved = [name for name, value in network.named_parameters() if not torch.equal(value, before[name])]
    assert "blocks.0.conv.weight" in moved
    assert any(name.startswith("blocks.0.neurons") for name in moved)

    other_size = events[:, :1, :, :12]
    layers, state = network.eval()(other_size)
    assert layers[-1].any()
    assert torch.equal(streamed(network, other_size), layers[-1])
    with pytest.raises(ValueError, match="state has shape"):
        network(events, state)


def test_weights_trained_with_a_stock_neuron_load_under_that_neuron_alone(tmp_path):
    neurons = stock_neurons("spikingjelly", neuron.LIFNode)
    network = StreamingNetwork(StreamingSettings(), neurons)
    save_weights(tmp_path / "tracker.safetensors", network.state_dict(), network.settings)
    load = partial(Tracker.pretrained, (64, 48), weights=tmp_path, detector=make_boxes([0], -1, [(5, 5, 20, 20)]))
    load(backend=neurons).close()
    with pytest.raises(InputError, match="same neurons"):
        load(backend="spikingjelly")


def test_what_cannot_run_on_a_backend_is_one_line(monkeypatch):
    with pytest.raises(InputError, match="must be one of native, snntorch"):
        neuron_factory("lava")
    with pytest.raises(InputError, match="srm and lif only"):
        backbone(neuron_factory("snntorch"), "lstm")
    with pytest.raises(ValueError, match="got LIFNode"):
        backbone(stock_neurons("snntorch", neuron.LIFNode))
    monkeypatch.delitem(sys.modules, "spikemot_adapters.snntorch")
    monkeypatch.setitem(sys.modules, "snntorch", None)
    with pytest.raises(InputError, match="install it with: pip install"):
        neuron_factory("snntorch")


def test_the_tracker_scores_within_one_hota_on_real_traffic(data):
    folder, scores = data / "events" / "traffic", []
    labels, ignore = read_boxes(folder / "gt.txt"), read_regions(folder / "ignore.txt")
    for backend in TORCH_BACKENDS:
        recording = open_recording(folder / "events.npz")
        with Tracker.pretrained(recording.sensor_size, backend=backend, device="cpu", at=labels["t"]) as tracker:
            scores.append(evaluate(labels, np.concatenate(list(tracker.track(recording))), ignore=ignore)["HOTA"])
    assert min(scores) > 65
    assert max(scores) - min(scores) <= 1


@pytest.mark.parametrize("name", ["snntorch_classifier", "spikingjelly_resnet", "lava_dl_classifier"])
def test_a_hosts_example_learns_its_task(name):
    assert runpy.run_path(str(EXAMPLES / f"{name}.py"))["main"]() >= 0.9


def test_the_example_that_swaps_backends_scores_alike_on_all():
    scores = runpy.run_path(str(EXAMPLES / "swap_backends.py"))["main"](seconds=0.4)
    assert list(scores) == list(TORCH_BACKENDS)
    assert min(scores.values()) > 20
    assert max(scores.values()) - min(scores.values()) <= 1


def test_a_neuron_in_place_of_its_maker_is_named():
    with pytest.raises(InputError, match="lambda: Leaky"):
        stock_neurons("snntorch", snntorch.Leaky(0.5))
