"""What holds for all three adapters."""

import copy
import importlib
import subprocess
import sys

import numpy as np
import pytest
import spikemot_neurons
import torch
from spikemot_adapters import lava, snntorch, spikingjelly

from ..neurons.equations import equations, settings


def by_steps(layer, x):
    return torch.stack([layer(current) for current in x])


def by_halves(layer, x):
    return torch.cat([layer(half) for half in x.chunk(2)])


def time_last(layer, x):
    return layer(x.movedim(0, -1).contiguous()).movedim(-1, 0)


def time_last_by_halves(layer, x):
    return torch.cat([time_last(layer, half) for half in x.chunk(2)])


def snntorch_sequences(layer, x):
    return torch.cat([layer.sequence(half) for half in x.chunk(2)])


SNNTORCH, JELLY, LAVA = (snntorch.SRM, snntorch.LIF), (spikingjelly.SRMNode, spikingjelly.LIFNode), (lava.SRM, lava.LIF)
WAYS = {
    "snntorch steps": (SNNTORCH, {"init_hidden": True}, by_steps),
    "snntorch sequences": (SNNTORCH, {"init_hidden": True}, snntorch_sequences),
    "spikingjelly steps": (JELLY, {}, by_steps),
    "spikingjelly sequences": (JELLY, {"step_mode": "m"}, by_halves),
    "lava-dl": (LAVA, {}, time_last),
    "lava-dl persistent": (LAVA, {"persistent_state": True}, time_last_by_halves),
}
STATEFUL = [way for way in WAYS if way != "lava-dl"]


def make(way, model, *arguments, **options):
    kinds, usual, run = WAYS[way]
    return kinds[model != "srm"](*arguments, **usual, **options), run


@pytest.mark.parametrize("model", ["srm", "zero", "subtract"])
@pytest.mark.parametrize("way", WAYS)
def test_spikes_equal_a_float64_loop_of_the_equations(way, model):
    rng = np.random.default_rng(0)
    for training in (True, False, True, False):
        x = rng.normal(1, 2, (rng.integers(10, 30), rng.integers(1, 4), rng.integers(5, 40)))
        arguments = settings(model, rng, x.shape[2])
        layer, run = make(way, model, *arguments)
        expected = equations(arguments, x)[0]
        assert 0.02 < expected.mean() < 0.9
        np.testing.assert_array_equal(run(layer.train(training), torch.tensor(x)), expected)


@pytest.mark.parametrize("model", ["srm", "subtract"])
@pytest.mark.parametrize("way", [way for way in WAYS if way != "lava-dl persistent"])
def test_gradients_equal_autograds_through_the_reference(way, model):
    rng = np.random.default_rng(1)
    for _ in range(3):
        x, weights = (torch.tensor(rng.normal(1, 2, (12, 2, 5)), requires_grad=True) for _ in range(2))
        arguments = settings(model, rng, 5)
        layer, run = make(way, model, *arguments, learn=True)
        reference = type(layer.double().neurons)(*arguments, learn=True, fused=False).double()
        torch.testing.assert_close(
            torch.autograd.grad(run(layer, x), [x, *layer.parameters()], weights),
            torch.autograd.grad(reference(x)[0], [x, *reference.parameters()], weights),
        )


@pytest.mark.parametrize("way", STATEFUL)
def test_a_state_is_never_dropped_because_the_batch_changed(way):
    layer, run = make(way, "srm")
    run(layer, torch.ones(4, 2, 3))
    with pytest.raises(ValueError, match=r"state has shape \(2, 3\) but one step of the input has \(5, 3\)"):
        run(layer, torch.ones(4, 5, 3))


@pytest.mark.parametrize("way", STATEFUL)
def test_a_copy_made_halfway_goes_on_from_there(way):
    x = torch.randn(8, 2, 30, generator=torch.Generator().manual_seed(2)).mul(2).add(1).requires_grad_()
    layer, run = make(way, "srm", 3.0)
    run(layer, x[:4])
    assert torch.equal(run(copy.deepcopy(layer), x[4:]), spikemot_neurons.SRM(3.0)(x)[0][4:])


@pytest.mark.parametrize("way", WAYS)
def test_a_setting_changed_on_the_adapter_takes_effect(way):
    x = torch.randn(8, 2, 30, generator=torch.Generator().manual_seed(3)) * 2 + 1
    layer, run = make(way, "srm")
    layer.threshold, layer.tau_s = 0.3, 2.0
    assert (layer.threshold, layer.tau_s) == (0.3, 2.0)
    assert torch.equal(run(layer, x), spikemot_neurons.SRM(2.0, threshold=0.3)(x)[0])
    with pytest.raises(ValueError, match="threshold must be finite and positive"):
        layer.threshold = -1.0


HOSTS = {"snntorch": "pip install", "spikingjelly": "pip install", "lava": "python -m spikemot_adapters.install_lava"}


@pytest.mark.parametrize("host", HOSTS)
def test_a_missing_host_says_what_to_install(host, monkeypatch):
    monkeypatch.delitem(sys.modules, f"spikemot_adapters.{host}")
    for name in [name for name in sys.modules if name.partition(".")[0] == host]:
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(ModuleNotFoundError, match=f"is needed .* install it with: {HOSTS[host]}"):
        importlib.import_module(f"spikemot_adapters.{host}")


def test_importing_an_adapter_is_silent_and_loads_neither_another_host_nor_the_tracker():
    script = f"""if True:
        import importlib, os, sys, spikemot_neurons
        for host in {list(HOSTS)}:  # A fork for each saves importing torch three times.
            if not os.fork():
                importlib.import_module("spikemot_adapters." + host)
                print(*[name for name in {[*HOSTS, "spikemot_snn"]} if name in sys.modules], flush=True)
                os._exit(0)
            os.wait()
    """
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert (result.stdout.splitlines(), result.stderr) == (list(HOSTS), "")
