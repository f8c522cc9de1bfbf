"""The kernels against a plain loop of the equations and against autograd, on every device that is to hand."""

import math
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from spikemot_neurons import LIF, SRM, Arctan, Exponential, Sigmoid, ops

from .equations import build, equations, settings, triangle

INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
NEEDS_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.fixture(params=["interpreter"] if INTERPRETED else ["cpu", pytest.param("cuda", marks=NEEDS_GPU)])
def device(request, monkeypatch):
    if request.param != "interpreter":
        return request.param
    monkeypatch.setattr(ops, "_kernels", lambda x: ops._gpu())
    return "cpu"


@pytest.mark.parametrize("model", ["srm", "zero", "subtract"])
def test_spikes_equal_a_float64_loop_of_the_equations(device, model):
    rng = np.random.default_rng(1)
    for _ in range(2 if INTERPRETED else 10):
        shape = rng.integers(17, 33), rng.integers(1, 4), rng.integers(2, 100 if INTERPRETED else 700)
        arguments = settings(model, rng, channels=shape[2])
        layer = (SRM if model == "srm" else LIF)(*arguments)
        x = rng.normal(1, 2, shape)
        spikes, membrane, _ = layer.trace(torch.tensor(x, device=device))
        expected_spikes, expected_membrane = equations(arguments, x)
        assert 0.02 < expected_spikes.mean() < 0.9
        np.testing.assert_array_equal(spikes.cpu(), expected_spikes)
        np.testing.assert_allclose(membrane.cpu(), expected_membrane, atol=1e-12)


def outputs_and_gradients(layer, x, state, trace):
    """Everything that a call returns, and the gradient of a random loss on all of it."""
    generator = torch.Generator().manual_seed(0)
    *sequences, last = layer.trace(x, state) if trace else layer(x, state)
    outputs = [*sequences, *last]
    weights = [torch.randn(output.shape, generator=generator).to(output) for output in outputs]
    return outputs, torch.autograd.grad(outputs, [x, *(state or ()), *layer.parameters()], weights)


def assert_kernel_matches_reference(layer, x, state=None, trace=False):
    outputs, gradients = outputs_and_gradients(layer, x, state, trace)
    layer.fused = False
    expected_outputs, expected_gradients = outputs_and_gradients(layer, x, state, trace)
    layer.fused = True
    assert 0 < expected_outputs[0].mean() < 1
    torch.testing.assert_close(outputs, expected_outputs, rtol=0, atol=0)
    for gradient, expected in zip(gradients, expected_gradients, strict=True):
        tolerance = {torch.float64: 1e-10, torch.float32: 1e-4}.get(gradient.dtype, 1e-2)
        torch.testing.assert_close(gradient, expected, rtol=0, atol=tolerance * expected.abs().max().item())


@pytest.mark.parametrize(
    ("model", "surrogate", "detach_reset", "per_channel"),
    [
        ("srm", Exponential(3), False, True),
        ("zero", Sigmoid(3), False, False),
        ("subtract", Arctan(1.5, scale=2), False, True),
        ("srm", triangle, True, True),
    ],
)
def test_gradients_of_input_state_and_settings_equal_autograds(device, model, surrogate, detach_reset, per_channel):
    rng = np.random.default_rng(2)
    for steps in (17, 32, 37) if device == "cpu" and not INTERPRETED else (35,):  # Triton takes 16 steps at a time.
        shape = steps, 2, rng.integers(2, 6), rng.integers(1, 20 if INTERPRETED else 400)
        options = {"surrogate": surrogate, "detach_reset": detach_reset, "learn": True}
        layer = build(model, rng, shape[2] if per_channel else None, **options).to(device, torch.float64)
        x = torch.tensor(rng.normal(1, 2, shape), device=device, requires_grad=True)
        state = [
            torch.tensor(rng.random(shape[1:]), device=device, requires_grad=True) for _ in layer.state_type._fields
        ]
        assert_kernel_matches_reference(layer, x, state, trace=True)


def test_a_state_whose_reset_is_still_to_come_gives_the_references_gradients(device):
    rng = np.random.default_rng(10)
    layer = build("subtract", rng, 3, learn=True).to(device, torch.float64)
    x, before = (torch.tensor(rng.normal(1, 2, shape), device=device) for shape in ((19, 4, 3), (4, 3)))
    results = []
    for layer.fused in (True, False):
        spikes, membrane, _, _ = layer.run(x, [before.requires_grad_()], trace=True, unreset=True)
        results.append((membrane, torch.autograd.grad((spikes + membrane).sum(), [before, *layer.parameters()])))
    torch.testing.assert_close(*results)
    threshold = layer.threshold.detach()
    torch.testing.assert_close(membrane, layer.trace(x, [before - threshold * (before >= threshold)])[1])


@pytest.mark.parametrize(("dtype", "steps"), [(torch.float32, 1), (torch.bfloat16, 19), (torch.float16, 3)])
def test_narrow_types_keep_their_type_and_a_float32_state(device, dtype, steps):
    torch.manual_seed(3)
    x = (torch.randn(steps, 3, 101) * 2 + 1).to(device, dtype).requires_grad_()
    layer = SRM(2.0, 1.5, 0.5)
    assert_kernel_matches_reference(layer, x)
    spikes, state = layer(x)
    assert (spikes.dtype, state.response.dtype) == (dtype, torch.float32)


def test_channels_last_input_keeps_its_layout_and_its_channels(device):
    torch.manual_seed(4)
    images = (torch.randn(8, 5, 6, 7, device=device) * 2 + 1).contiguous(memory_format=torch.channels_last)
    x = images.view(4, 2, 5, 6, 7).requires_grad_()
    layer = build("srm", np.random.default_rng(4), channels=5, learn=True).to(device)
    contiguous_state = [torch.rand(2, 5, 6, 7, device=device, requires_grad=True) for _ in range(2)]
    assert_kernel_matches_reference(layer, x, contiguous_state)
    assert layer(x)[0].stride() == x.stride()


@pytest.mark.parametrize(
    "view",
    [
        pytest.param(lambda x: x.permute(2, 0, 1), id="time last"),
        pytest.param(lambda x: x[::2, 1:, ::3], id="sliced"),
        pytest.param(lambda x: x[0].expand(7, 6, 8), id="constant in time"),
        pytest.param(lambda x: x[:, :1].expand(7, 6, 8), id="constant over the batch"),
        pytest.param(lambda x: x[:, 0, 0], id="one neuron"),
    ],
)
def test_strided_input_gives_the_references_result(device, view):
    torch.manual_seed(5)
    x = torch.randn(7, 6, 8, device=device) * 2 + 1
    assert_kernel_matches_reference(SRM(2.0, 1.5, 0.5), view(x.requires_grad_()))


def test_a_loss_on_spike_counts_gives_the_references_gradient(device):
    torch.manual_seed(6)
    x = (torch.randn(6, 50, device=device) * 2 + 1).requires_grad_()
    gradients = [torch.autograd.grad(LIF(fused=fused)(x)[0].sum(0).square().sum(), x) for fused in (True, False)]
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("model", ["srm", "zero"])
def test_chunks_with_carried_state_equal_the_whole_sequence(device, model):
    torch.manual_seed(7)
    layer = build(model, np.random.default_rng(7))
    x = torch.randn(9, 40, device=device) * 2 + 1
    state, pieces = None, []
    for chunk in x.split([1, 4, 0, 4]):
        spikes, state = layer(chunk, state)
        pieces.append(spikes)
    torch.testing.assert_close((torch.cat(pieces), state), layer(x), rtol=0, atol=0)


def test_a_neuron_exactly_at_the_threshold_fires(device):
    threshold = (1 - math.exp(-1)) * 2
    x = torch.tensor([[2.0, 2.0 - 1e-15]], dtype=torch.float64, device=device)
    assert SRM(tau_s=1.0, threshold=threshold)(x)[0].tolist() == [[1, 0]]


@pytest.mark.skipif(INTERPRETED, reason="tracing does not reach the kernels")
def test_a_compiled_layer_is_one_graph_with_the_same_gradients(device):
    torch.manual_seed(8)
    layer = SRM([2.0, 3.0, 4.0], threshold=0.5, learn=True).to(device)
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    for steps in (18, 20):  # The second length makes the graph dynamic.
        x = (torch.randn(steps, 2, 5, 3, device=device) * 2 + 1).transpose(2, 3).requires_grad_()
        state = [torch.rand(2, 3, 5, device=device, requires_grad=True) for _ in range(2)]
        torch.testing.assert_close(*(outputs_and_gradients(run, x, state, False) for run in (compiled, layer)))


@pytest.mark.skipif(INTERPRETED, reason="the interpreter is too slow")
def test_autocast_trains_a_channels_last_convolution_through_the_kernels(device):
    torch.manual_seed(9)
    convolution = torch.nn.Conv2d(2, 16, 3).to(device, memory_format=torch.channels_last)
    images = torch.randn(10, 2, 12, 12, device=device) * 4
    results = []
    for fused in (True, False):
        with torch.autocast(device, torch.bfloat16):
            spikes, _ = SRM(2.0, 1.5, 0.5, fused=fused)(convolution(images).unflatten(0, (5, 2)))
        results.append((spikes, *torch.autograd.grad(spikes.float().mean(), convolution.weight)))
    assert results[0][0].dtype == torch.bfloat16
    assert results[0][1].abs().max() > 0.001
    torch.testing.assert_close(*results, rtol=0.02, atol=1e-4)


@pytest.mark.skipif(INTERPRETED, reason="this is the test that starts the interpreter")
def test_the_triton_kernels_pass_these_tests_in_the_interpreter():
    pytest.importorskip("triton")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__]
    result = subprocess.run(command, env=os.environ | {"TRITON_INTERPRET": "1"}, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-4000:]


@pytest.mark.skipif(INTERPRETED, reason="the interpreter compiles nothing")
def test_the_triton_kernels_compile_for_an_h100_without_spilling_registers():
    pytest.importorskip("triton")
    script = Path(__file__).parents[2] / "benchmarks" / "kernel_code.py"
    table = subprocess.check_output([sys.executable, script, "--layers", "learned-SRM"], text=True)
    names, _, *rows = (line.strip("| ").split(" | ") for line in table.splitlines())
    assert [row[names.index("bytes spilled")] for row in rows] == ["0"] * 4
