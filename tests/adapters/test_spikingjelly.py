import math

import pytest
import spikemot_neurons
import torch
from spikemot_adapters.spikingjelly import LIFNode, SRMNode
from spikingjelly.activation_based import base, functional, monitor, neuron, surrogate
from torch import nn

TAU = -1 / math.log(1 - 1 / 4)  # The stock node's tau of 4.


def run(node, x):
    return node(x) if node.step_mode == "m" else functional.multi_step_forward(x, node)


@pytest.mark.parametrize("step_mode", ["s", "m"])
@pytest.mark.parametrize(
    "usual",
    [
        {"v_reset": 0.0, "surrogate_function": surrogate.PiecewiseExp(3.0)},
        {"v_reset": None, "surrogate_function": surrogate.Erf(), "detach_reset": True},
    ],
    ids=["zero", "subtract"],
)
def test_lif_equals_the_stock_node_in_spikes_potentials_and_gradients(x, step_mode, usual):
    results = []
    for kind, tau in ((LIFNode, TAU), (neuron.LIFNode, 4.0)):
        node = kind(tau, v_threshold=0.8, step_mode=step_mode, store_v_seq=True, **usual)
        spikes = run(node, x)
        gradient = torch.autograd.grad((spikes * x.detach() + node.v_seq).sum(), x)
        results.append((spikes, node.v, node.v_seq, gradient, node.v_threshold, node.v_reset))
    assert 0.1 < spikes.mean() < 0.9
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("kind", [surrogate.ATan, surrogate.Sigmoid, surrogate.PiecewiseExp, surrogate.SoftSign])
def test_the_usual_surrogates_become_the_kernels_curves_and_follow_their_alpha(kind):
    excess = torch.linspace(-2, 2, 41, requires_grad=True)
    node = SRMNode(surrogate=SRMNode(surrogate_function=kind()).neurons.surrogate, fused=False)
    assert type(node.surrogate_function) is kind
    node.surrogate_function.alpha = 3.0
    node(excess)
    curve = node.neurons.surrogate
    assert not isinstance(curve, spikemot_neurons.GradientOf)
    torch.testing.assert_close(curve(excess), *torch.autograd.grad(kind(3.0)(excess).sum(), excess))


@pytest.mark.parametrize("kind", [SRMNode, LIFNode])
def test_set_step_mode_reset_net_and_monitors_see_the_same_run_in_both_modes(kind, x):
    node = kind(torch.linspace(1, 5, 50), store_v_seq=True, fused=False)
    net = nn.Sequential(nn.Sequential(node))
    outputs, voltages = monitor.OutputMonitor(net, neuron.BaseNode), monitor.AttributeMonitor("v", False, net, kind)
    steps, v_seq = functional.multi_step_forward(x, net), node.v_seq
    functional.reset_net(net)
    functional.set_step_mode(net, "m")
    whole = net(x[:, :3])
    assert whole.any()
    torch.testing.assert_close((whole, node.v_seq), (steps[:, :3], v_seq[:, :3]), rtol=0, atol=0)
    assert torch.equal(torch.stack(outputs.records[:-1]), steps)
    assert torch.equal(torch.stack(voltages.records[:-1]), v_seq)


def test_detach_net_truncates_the_graph_and_keeps_the_state(x):
    node = SRMNode(3.0, step_mode="m")
    node(x[:10])
    functional.detach_net(node)
    later = node(x[10:])
    assert torch.equal(later, spikemot_neurons.SRM(3.0)(x)[0][10:])
    assert not torch.autograd.grad(later.sum(), x)[0][:10].any()


def test_the_functional_form_starts_from_a_given_number_and_leaves_the_node_alone(x):
    node = SRMNode(3.0, step_mode="m")
    (spikes,), state = base.to_functional_forward(node)((x,), (0.9, 0.0))
    start = torch.full_like(x[0], 0.9), torch.zeros_like(x[0])
    torch.testing.assert_close((spikes, state), spikemot_neurons.SRM(3.0)(x, start))
    assert node.v == 0


def test_a_node_compiles_as_one_graph(x):
    node = SRMNode(3.0, step_mode="m", surrogate_function=surrogate.PiecewiseExp(2.0))
    compiled = torch.compile(node, fullgraph=True, backend="eager")
    assert torch.equal(torch.cat([compiled(half) for half in x.detach().chunk(2)]), spikemot_neurons.SRM(3.0)(x)[0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: LIFNode(v_reset=-0.5), "v_reset must be"),
        (lambda: setattr(LIFNode(), "v_reset", None), "v_reset is fixed"),
        (lambda: SRMNode(step_mode="x"), "step_mode can only be"),
        (lambda: SRMNode(surrogate_function=surrogate.ATan), "surrogate_function must be"),
        (lambda: SRMNode(surrogate_function=surrogate.ATan(spiking=False)), "spiking mode"),
    ],
)
def test_misuse_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_spike_function_is_not_taken_for_a_slope():
    with pytest.raises(ValueError, match="GradientOf"):
        LIFNode(surrogate=surrogate.ATan())
