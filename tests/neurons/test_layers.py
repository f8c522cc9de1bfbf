"""The layers' settings, errors and manners."""

import copy
import gc
import io
import math
import weakref

import pytest
import torch
from spikemot_neurons import LIF, SRM, Arctan, Exponential, FastSigmoid, Sigmoid, threads
from torch.utils.data import DataLoader

from .equations import triangle


@pytest.fixture
def x():
    return torch.randn(12, 3, 4, generator=torch.Generator().manual_seed(0)) * 2 + 1


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: SRM(tau_s=0), "tau_s must be finite and positive"),
        (lambda: SRM(tau_r=math.nan), "tau_r must be finite"),
        (lambda: SRM(threshold=[1, -1]), "threshold must be finite and positive, got -1"),
        (lambda: SRM(gain=-0.1), "gain must be finite and zero or more"),
        (lambda: SRM(gain=0, learn=True), "gain must start above zero"),
        (lambda: SRM([1, 2], [1, 2, 3]), "differ in length"),
        (lambda: LIF("2"), "tau must be a number"),
        (lambda: LIF(torch.ones(2, 2)), "one number per channel"),
        (lambda: LIF(reset="none"), "reset must be"),
        (lambda: LIF(surrogate="box"), "surrogate must be one of"),
        (lambda: LIF(surrogate=Arctan), "surrogate must be one of"),
        (lambda: LIF(learn="gain"), "cannot learn gain"),
        (lambda: Arctan(alpha=0), "must be positive"),
        (lambda: LIF().configure(gain=1), "has no setting gain"),
        (lambda: LIF()(torch.tensor(1.0)), "time as its first axis"),
        (lambda: LIF([2, 3])(torch.ones(5, 1, 3)), "has 2 channels"),
        (lambda: LIF()(torch.ones(5, 2, 3), [torch.zeros(1, 3)]), r"state has shape \(1, 3\)"),
        (lambda: SRM()(torch.ones(5, 3), [torch.zeros(3)]), "state must be a SRMState"),
        (lambda: LIF()(torch.ones(5, 3), [torch.zeros(3, device="meta")]), "state is on meta"),
    ],
)
def test_a_bad_setting_input_or_state_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_the_registered_op_refuses_tensors_that_do_not_fit(x):
    with pytest.raises(ValueError, match="do not fit"):
        torch.ops.spikemot.neuron(x, torch.zeros(2), None, SRM().table(x), None, 0, 0, False, False, False)


def test_the_default_refractory_kernel_has_unit_area_whatever_is_learned():
    pulse = torch.zeros(200, 1, dtype=torch.float64)
    pulse[0] = 1.5
    for layer in (SRM(0.01, 3.0, fused=False), SRM(0.01, 3.0, learn="tau_r", fused=False).double()):
        spikes, membrane, _ = layer.trace(pulse)
        assert spikes.sum() == 1
        assert membrane[1:].sum().item() == pytest.approx(-1)


@pytest.mark.parametrize("curve", [Exponential, Arctan, Sigmoid, FastSigmoid])
def test_a_surrogate_has_a_peak_of_one_and_an_area_of_its_scale(curve):
    excess = torch.linspace(-8, 8, 20_001, dtype=torch.float64).sinh()
    assert curve()(torch.zeros(())).item() == pytest.approx(1)
    assert torch.trapezoid(curve(3, scale=2)(excess), excess).item() == pytest.approx(2, rel=1e-3)


@pytest.mark.parametrize("learn", [True, ("tau_s", "tau_r")])
def test_gradients_of_the_settings_equal_finite_differences_between_spikes(x, learn):
    layer = SRM([2, 3, 4, 5], 1.5, 0.5, surrogate=torch.zeros_like, learn=learn, fused=False).double()
    names, values = zip(*layer.named_parameters(), strict=True)
    layer.forward = lambda x: layer.trace(x)[1]
    assert torch.autograd.gradcheck(
        lambda *values: torch.func.functional_call(layer, dict(zip(names, values, strict=True)), x.double()),
        values,
        fast_mode=True,
    )


def test_no_optimiser_step_makes_a_learned_setting_negative(x):
    layer = LIF(learn=True, fused=False)
    optimiser = torch.optim.SGD(layer.parameters(), 0.5)
    for _ in range(2):
        optimiser.zero_grad()
        (-10 * layer(x)[0].mean()).backward()
        optimiser.step()
    assert 0 < layer.threshold < 0.5
    assert layer.tau > 0


def test_a_changed_setting_takes_effect_and_an_invalid_change_leaves_all_alone(x):
    layer = SRM(2.0, learn="tau_s")
    layer(x)
    layer.configure(tau_s=4.0, gain=3.0)
    with pytest.raises(ValueError, match="differ in length"):
        layer.configure(tau_s=9.0, threshold=[1, 2], tau_r=[1, 2, 3])
    with torch.no_grad():
        torch.testing.assert_close(layer(x), SRM(4.0, gain=3.0)(x))


def test_steps_equal_a_sequence_and_no_state_stays_in_the_layer(x):
    layer, state, steps = SRM(2.0), None, []
    whole = layer(x)
    for current in x:
        spikes, state = layer.eval().step(current, state)
        steps.append(spikes)
    torch.testing.assert_close((torch.stack(steps), state), whole, rtol=0, atol=0)
    assert 0 < whole[0].mean() < 1


def test_event_counts_are_taken_as_floats():
    counts = torch.tensor([[0], [3], [0]], dtype=torch.uint8)
    assert LIF()(counts)[0].tolist() == [[0.0], [1.0], [0.0]]


def test_a_layer_that_has_run_can_be_copied_saved_and_freed(x):
    layer = SRM(2.0, learn="tau_s")
    expected = layer(x)[0]
    torch.save(layer, file := io.BytesIO())
    file.seek(0)
    for other in (copy.deepcopy(layer), torch.load(file, weights_only=False)):
        assert torch.equal(other(x)[0], expected)
    alive = weakref.ref(layer)
    del layer
    gc.collect(0)
    assert alive() is None


def test_training_may_follow_inference_mode(x):
    layer = SRM(2.0)
    with torch.inference_mode():
        layer(x)
    layer(x.requires_grad_())[0].sum().backward()
    assert x.grad.abs().sum() > 1


def test_a_users_surrogate_compiles_as_one_graph(x):
    layer, x = SRM([2, 3, 4, 5], surrogate=triangle, detach_reset=True, learn=True).double(), x.double()
    compiled = torch.compile(layer.trace, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(
        *(torch.autograd.grad(sum(run(x)[:2]).sum(), list(layer.parameters())) for run in (compiled, layer.trace))
    )


def test_a_second_derivative_points_to_the_layer_that_has_one(x):
    with pytest.raises(RuntimeError, match="fused=False"):
        torch.autograd.grad(SRM()(x.requires_grad_())[0].sum(), x, create_graph=True)


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_threads_give_the_same_result_here_and_in_a_forked_worker(monkeypatch):
    def run(x):
        spikes, _ = SRM(2.0)(x.requires_grad_())
        return spikes.detach(), *torch.autograd.grad(spikes, x, x)

    x = torch.randn(5, 3001, generator=torch.Generator().manual_seed(1)) * 2 + 1
    expected = run(x)
    monkeypatch.setattr(threads, "VALUES_PER_THREAD", 1000)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    torch.testing.assert_close(run(x), expected, rtol=0, atol=0)
    loader = DataLoader([x], None, num_workers=1, collate_fn=run, multiprocessing_context="fork", timeout=60)
    torch.testing.assert_close(list(loader), [expected], rtol=0, atol=0)


def test_a_large_outputs_memory_is_reused_only_when_no_view_of_it_is_left():
    layer, x = SRM(2.0), torch.full((2, 4_200_000), 3.0)
    view = layer(x)[0][:, ::997]
    address = view.data_ptr()
    silent = layer(-x)[0]
    assert view.any()
    assert torch.equal(view, layer(x[:, ::997])[0])
    del view
    again = layer(-x)[0]
    assert again.data_ptr() == address != silent.data_ptr()
    assert not again.any()


def one_rank(rank, store, x, expected):
    torch.distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    network = torch.nn.parallel.DistributedDataParallel(SRM(2.0, learn=True))
    for _ in range(2):
        network(x[:, rank])[0].sum().backward()
    torch.testing.assert_close([parameter.grad for parameter in network.parameters()], expected)


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_two_ranks_average_the_gradients_of_learned_settings(x, tmp_path):
    layer = SRM(2.0, learn=True)
    expected = torch.autograd.grad(layer(x[:, :2])[0].sum(), list(layer.parameters()))
    torch.multiprocessing.start_processes(one_rank, (tmp_path / "store", x, expected), 2, start_method="fork")
