import copy
import gc
import weakref

import pytest
import snntorch
import spikemot_neurons
import torch
from snntorch import surrogate, utils
from spikemot_adapters.snntorch import LIF, SRM, reset
from torch import nn


def unroll(layer, x):
    """Every step's outputs, with the state passed explicitly."""
    rest = layer.reset_mem()
    state, steps = rest if isinstance(rest, tuple) else (rest,), []
    for current in x:
        spikes, *state = layer(current, *state)
        steps.append((spikes, *state))
    return [torch.stack(part) for part in zip(*steps, strict=True)]


def hidden(net, x):
    return torch.stack([net(current) for current in x])


@pytest.mark.parametrize("spike_grad", [surrogate.atan(3), surrogate.spike_rate_escape(2, 1)], ids=["known", "other"])
def test_lif_equals_leaky_in_spikes_potentials_and_gradients(x, spike_grad):
    usual = {"beta": 0.75, "threshold": 0.8, "spike_grad": spike_grad, "reset_mechanism": "zero"}
    results = []
    for layer, current in ((LIF(detach_reset=True, **usual), x), (snntorch.Leaky(**usual), 0.25 * x)):
        spikes, mem = unroll(layer, current)
        results.append((spikes, mem, *torch.autograd.grad((spikes * x.detach() + mem).sum(), x)))
    assert 0.1 < spikes.mean() < 0.9
    torch.testing.assert_close(*results)


def test_subtraction_equals_leakys_without_its_delay_until_a_neuron_stays_above_the_threshold(x):
    stock = snntorch.Leaky(0.75, 2.0, reset_delay=False)
    spikes, mem = unroll(stock, 0.25 * (x + 1))
    assert spikes.mean() > 0.05
    assert mem.max() < 2.0
    assert torch.equal(unroll(LIF(beta=0.75, threshold=2.0, reset="subtract", fused=False), x + 1)[0], spikes)


def test_at_the_threshold_leaky_is_silent_and_ours_fires():
    assert snntorch.Leaky(0.5)(torch.ones(1))[0] == 0
    assert LIF(beta=0.5, fused=False)(torch.full((1,), 2.0))[0] == 1


@pytest.mark.parametrize("spike_grad", [surrogate.atan(3), surrogate.sigmoid(5), surrogate.fast_sigmoid(7)])
def test_the_usual_surrogates_become_the_kernels_curves(spike_grad):
    excess = torch.linspace(-2, 2, 41, requires_grad=True)
    layer = SRM(fused=False)
    layer.spike_grad = spike_grad
    layer(excess)
    curve = layer.neurons.surrogate
    assert not isinstance(curve, spikemot_neurons.GradientOf)
    torch.testing.assert_close(curve(excess), *torch.autograd.grad(spike_grad(excess).sum(), excess))


def test_the_hosts_fire_method_uses_the_layers_threshold_and_surrogate():
    mem = torch.tensor([0.25, 0.5, 1.0], requires_grad=True)
    spikes = LIF(threshold=0.5).fire(mem)
    assert spikes.tolist() == [0, 1, 1]
    torch.testing.assert_close(*torch.autograd.grad(spikes.sum(), mem), (-2 * (mem - 0.5).abs()).exp())


def test_the_srms_explicit_state_is_its_refractory_signal_and_its_response(x):
    spikes, refractory, mem = unroll(SRM(2.0), x)
    torch.testing.assert_close((spikes, (mem[-1], refractory[-1])), spikemot_neurons.SRM(2.0)(x))


@pytest.mark.parametrize("kind", [SRM, LIF])
def test_utils_reset_clears_a_sequential_network_and_its_copy_for_any_batch(kind, x):
    net = nn.Sequential(nn.Identity(), kind(3.0, init_hidden=True))
    first = hidden(net, x)
    twin = copy.deepcopy(net)
    assert not torch.equal(hidden(net, x), first)
    for each in (twin, net):
        utils.reset(each)
        assert torch.equal(hidden(each, x[:, :3]), first[:, :3])


def test_the_same_batch_after_a_reset_gives_the_same_gradients(x):
    net = nn.Sequential(LIF([2.0] * 50, reset="subtract", learn=True, init_hidden=True)).double()
    gradients = []
    for _ in range(2):
        gradients.append(torch.autograd.grad(hidden(net, x.double()).sum(), list(net.parameters())))
        utils.reset(net)
    torch.testing.assert_close(*gradients)


def test_reset_reaches_nested_layers_and_no_other_network(x):
    nets = [nn.Sequential(nn.Sequential(nn.Sequential(SRM(3.0, init_hidden=True)))) for _ in range(2)]
    whole = hidden(nets[0], x)
    hidden(nets[1], x[:10])
    reset(nets[0])
    assert torch.equal(hidden(nets[0], x), whole)
    assert torch.equal(hidden(nets[1], x[10:]), whole[10:])


def test_detach_hidden_truncates_the_graph_and_keeps_the_state(x):
    layer = SRM(3.0, init_hidden=True)
    hidden(layer, x[:10])
    SRM.detach_hidden()
    later = hidden(layer, x[10:])
    (gradient,) = torch.autograd.grad(later.sum(), x)
    assert torch.equal(later, spikemot_neurons.SRM(3.0)(x)[0][10:])
    assert not gradient[:10].any()
    assert gradient[10:].any()


def test_snntorchs_list_of_instances_does_not_keep_a_layer_alive():
    alive = weakref.ref(LIF())
    gc.collect(0)
    assert alive() is None
    utils.reset(nn.Sequential(LIF()))


@pytest.mark.parametrize("spike_grad", [None, surrogate.atan()])
def test_a_layer_compiles_as_one_graph(x, spike_grad):
    layer = torch.compile(SRM(3.0, spike_grad=spike_grad, init_hidden=True), fullgraph=True, backend="eager")
    assert torch.equal(hidden(layer, x.detach()[:4]), spikemot_neurons.SRM(3.0)(x)[0][:4])


def test_the_hosts_flags_choose_what_is_learned():
    layer = SRM(learn_beta=True, learn_threshold=True, learn="gain")
    assert layer.neurons.learned == ("tau_s", "threshold", "gain")
    assert LIF(learn_beta=True).neurons.learned == ("tau",)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: LIF(beta=1.0), ValueError, "beta must lie between"),
        (lambda: LIF(0.9), ValueError, "write beta= or tau="),
        (lambda: SRM(0.9, 0.8), ValueError, "write beta= or tau_s="),
        (lambda: LIF(surrogate=surrogate.atan()), ValueError, "GradientOf"),
        (lambda: LIF(2.0, beta=0.5), TypeError, "multiple values for argument 'tau'"),
        (lambda: LIF(reset_mechanism="none"), ValueError, "reset must be"),
        (lambda: LIF(spike_grad="atan"), ValueError, "spike_grad must be"),
        (lambda: LIF(spike_grad=surrogate.atan), ValueError, "spike_grad must be"),
        (lambda: LIF()(torch.ones(2, 3), torch.zeros(4, 3)), ValueError, "state has shape"),
        (lambda: SRM()(torch.ones(3), torch.ones(3)), ValueError, "must be 2 tensor"),
        (lambda: LIF(init_hidden=True)(torch.ones(3), torch.ones(3)), TypeError, "init_hidden"),
    ],
)
def test_misuse_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("kind", [LIF, SRM])
def test_beta_can_be_read_and_assigned(kind, x):
    layer = kind(beta=0.9)
    assert layer.beta.item() == pytest.approx(0.9)
    layer.beta = 0.5
    assert torch.equal(layer.sequence(x)[0], kind(beta=0.5).sequence(x)[0])
