import copy
import dataclasses

import numpy as np
import pytest
import torch
from spikemot_neurons import LIF, SRM
from torch import nn
from torch.nn import functional

from spikemot_snn import InputError
from spikemot_snn.deployment import Emulator, IntegerNetwork, quantise
from spikemot_snn.deployment.loihi import largest_sum
from spikemot_snn.models.backbone import Backbone
from spikemot_snn.models.backends import neuron_factory
from spikemot_snn.models.settings import StreamingSettings

from .networks import SHAPE, counts, flat, float_spikes, lif_only, mixed, norm, overlap

NEURONS = {
    "the paper's SRM": lambda: SRM(threshold=0.3),
    "Loihi's gain": lambda: SRM(2.0, 1.0, gain=2 / np.e),
    "no gain": lambda: SRM(2.0, gain=0.0),
    "a brief refractory signal": lambda: SRM(2.0, 0.1),
    "settings for each channel": lambda: SRM(3.0, 2.0, torch.linspace(0.5, 1.5, 6), torch.linspace(2.0, 0.5, 6)),
    "learnt settings": lambda: SRM(3.0, 2.0, learn=True),
    "zero reset": lambda: LIF(3.0),
    "subtractive reset": lambda: LIF(3.0, reset="subtract"),
    "no memory": lambda: LIF(0.05),
}


@pytest.mark.parametrize("kind", NEURONS)
def test_the_integer_layer_fires_as_the_float_one_does(kind):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(2, 6, (3, 5), (1, 2), (0, 2)), norm(6), NEURONS[kind]()).eval()
    x = counts(40)
    spikes = Emulator(quantise(model, SHAPE, input_max=3)).run(x)
    assert overlap(spikes, float_spikes(model, x)) > 0.95


@pytest.mark.parametrize(("make", "shape"), [(lif_only, SHAPE), (flat, (1200,))])
def test_a_whole_chain_fires_as_the_float_one_does(make, shape):
    model, x = make().eval(), counts(60, shape)
    spikes, expected = Emulator(quantise(model, shape, input_max=3)).run(x), float_spikes(model, x)
    assert spikes.shape == expected.shape
    assert overlap(spikes, expected) > 0.8
    assert overlap(spikes[1:], expected[:-1]) < overlap(spikes, expected) - 0.1


def test_a_bias_does_not_get_a_head_start_while_the_input_is_on_its_way():
    model = nn.Sequential(*(part for _ in range(3) for part in (nn.Linear(1, 1), LIF(10.0))))
    for layer in model[::2]:
        nn.init.constant_(layer.weight, 0.5)
        nn.init.constant_(layer.bias, 2.1)
    x = np.zeros((30, 1), np.uint8)
    expected = float_spikes(model, x)
    assert expected.sum() == 4
    np.testing.assert_array_equal(Emulator(quantise(model, (1,))).run(x), expected)


def test_the_input_is_scaled_and_saturates():
    model, x = lif_only()[:3], counts(30) * 4
    spikes = Emulator(quantise(model, SHAPE, input_max=6, input_scale=0.25)).run(x)
    assert overlap(spikes, float_spikes(model, x.clip(max=6) / 4)) > 0.96


def test_no_input_can_overflow_a_neuron():
    model = nn.Sequential(nn.Linear(1200, 6), LIF())
    nn.init.uniform_(model[0].weight, 0, 0.01)
    assert 30_000 < largest_sum(quantise(model, (1200,), input_max=3).layers[0].weight, 3) < 2**15


def test_the_model_is_left_as_it_was():
    model = mixed().train()
    before, random = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    quantise(model, SHAPE)
    assert model.training and torch.equal(random, torch.get_rng_state())
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)


class Custom(nn.Module):
    """Its parts are listed in another order than they run in."""

    def __init__(self, between=lambda current, x: current, stepwise=False):
        super().__init__()
        torch.manual_seed(0)
        self.second, self.first, self.neurons = nn.Linear(6, 6), nn.Linear(6, 6), LIF(threshold=0.1)
        self.between, self.stepwise = between, stepwise

    def forward(self, x):
        for synapses in (self.first, self.second):
            current = self.between(synapses(x), x)
            x = (
                torch.stack([self.neurons.step(now)[0] for now in current])
                if self.stepwise
                else self.neurons(current)[0]
            )
        return x.sum(0)


@pytest.mark.parametrize("stepwise", [False, True])
def test_a_module_with_its_own_forward_is_read_in_running_order(stepwise):
    model = Custom(stepwise=stepwise)
    chain = nn.Sequential(model.first, model.neurons, model.second, model.neurons)
    layers = quantise(model, (6,)).layers
    assert [layer.name for layer in layers] == ["first", "second"]
    for layer, expected in zip(layers, quantise(chain, (6,)).layers, strict=True):
        np.testing.assert_array_equal(layer.weight, expected.weight)


@pytest.mark.parametrize("host", ["snntorch", "spikingjelly", "lava"])
def test_a_backbone_on_a_hosts_layers_exports_as_the_native_one_does(host):
    pytest.importorskip(host)
    settings = StreamingSettings(channels=(4, 4), kernels=(3, 3), strides=(2, 1))
    native, hosted = Backbone(settings), Backbone(settings, neuron_factory(host.replace("lava", "lava-dl")))
    hosted.load_state_dict(native.state_dict())
    np.testing.assert_equal(*([vars(layer) for layer in quantise(each, SHAPE).layers] for each in (native, hosted)))


def test_a_spikingjelly_stack_of_our_nodes_is_exported():
    layer = pytest.importorskip("spikingjelly.activation_based.layer")
    from spikemot_adapters.spikingjelly import SRMNode

    torch.manual_seed(0)
    model = nn.Sequential(layer.Conv2d(2, 6, 3, step_mode="m"), SRMNode(2.0, 1.0, 0.3, step_mode="m"))
    x = counts(30)
    expected = model(torch.from_numpy(x).float()[:, None]).detach().numpy()
    assert overlap(Emulator(quantise(model, SHAPE, input_max=3)).run(x), expected) > 0.95


def with_value(name, value):
    model = nn.Sequential(nn.Conv2d(2, 6, 3), LIF())
    getattr(model[0], name).data.view(-1)[0] = value
    return model


def chain(*layers):
    return nn.Sequential(nn.Conv2d(2, 6, 3), *layers)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (chain(nn.GELU(), LIF()), r"layer 1 \(GELU\); train with only Conv2d"),
        (chain(LIF(), nn.MaxPool2d(2)), r"layer 2 \(MaxPool2d\); train with a strided convolution"),
        (chain(), "layer 0 has no neurons after it"),
        (chain(nn.Conv2d(6, 6, 1), LIF()), "layer 1 follows 0 with no neurons between"),
        (chain(LIF(), nn.BatchNorm2d(6)), r"layer 2 \(BatchNorm2d\) must come after"),
        (chain(nn.BatchNorm2d(6, track_running_stats=False), LIF()), "layer 1 cannot be folded"),
        (chain(LIF(torch.linspace(2, 3, 6))), "layer 1: Lava has one time constant"),
        (chain(LIF(1e5)), "layer 0: a time constant is too long"),
        (chain(LIF(), nn.Flatten(), nn.Linear(5, 2), LIF()), "layer 3 takes 5 features"),
        (nn.Sequential(nn.Conv2d(3, 6, 3), LIF()), "layer 0 cannot take input"),
        (nn.Sequential(nn.Conv2d(2, 6, 3, padding=1, padding_mode="reflect"), LIF()), "layer 0: Lava pads with zeros"),
        (nn.Sequential(), "no Conv2d or Linear"),
        (with_value("weight", 1e3), "layer 0: its largest weight is out of range.*clip"),
        (with_value("bias", -1e4), "layer 0: its largest bias is out of range"),
        (with_value("weight", float("nan")), "layer 0 holds NaN"),
    ],
)
def test_what_cannot_be_deployed_is_refused_by_name(model, message):
    with pytest.raises(InputError, match=message):
        quantise(model, SHAPE)


@pytest.mark.parametrize("between", [lambda current, x: functional.gelu(current), lambda current, x: current + x])
def test_a_function_or_a_skip_connection_in_forward_is_not_silently_dropped(between):
    with pytest.raises(InputError, match=r"Custom\.forward computes something before layer neurons"):
        quantise(Custom(between), (6,))


@pytest.mark.parametrize(
    ("field", "change", "message"),
    [
        ("weight", lambda weight: weight * 2, "a weight is not a whole number from -254 to 254"),
        ("weight", lambda weight: weight // 2, "a weight is odd"),
        ("bias", lambda bias: bias + 9000, "a bias is not"),
        ("threshold", lambda threshold: 2**17, "a threshold is not"),
        ("refractory_decay", lambda decay: 1, "a refractory signal is not"),
    ],
)
def test_integers_made_by_other_means_are_checked(field, change, message):
    layer = quantise(mixed()[:3], SHAPE).layers[0]
    with pytest.raises(InputError, match=f"layer 0: {message}"):
        IntegerNetwork((dataclasses.replace(layer, **{field: change(getattr(layer, field))}),), 1)


@pytest.mark.parametrize("x", [np.zeros((2, 16, 11)), np.full(SHAPE, 0.5), np.full(SHAPE, -1), np.full(SHAPE, np.nan)])
def test_input_that_is_not_counts_of_the_right_shape_is_refused(x):
    with pytest.raises(InputError, match=r"input of|whole numbers"):
        Emulator(quantise(mixed()[:3], SHAPE)).step(x)
