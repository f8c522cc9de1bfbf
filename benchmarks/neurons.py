"""Time forward plus backward of our neurons beside snnTorch's and SpikingJelly's LIF, in one run.

    python benchmarks/neurons.py [--device cuda] [--shapes 16x1000 ...]

Every contender has the same decay and threshold, resets to zero and uses the arctan surrogate. The floor is the time
that copies take to move five arrays of the input's size: input and spikes forward; their gradients and one saved
array backward.
"""

import argparse
import ctypes
import math
import re
import statistics
import time
from functools import partial
from pathlib import Path

import torch
from spikemot_neurons import LIF, SRM, layout

TAU = 1 / math.log(2)  # A decay of one half.
SHAPES = {
    "cpu": ["16x1000", "32x32000", "100x150000"],
    "cuda": ["16x1000", "100x150000", "16x8000000", "100x2000000"],
}


def ours(layer):
    return lambda x: layer(x)[0]


def snntorch_lif():
    import snntorch

    layer = snntorch.Leaky(beta=0.5, reset_mechanism="zero")

    def run(x):
        membrane, spikes = torch.zeros_like(x[0]), []
        for current in x:
            spike, membrane = layer(current, membrane)
            spikes.append(spike)
        return torch.stack(spikes)

    return run


def spikingjelly_lif(compiled=False):
    from spikingjelly.activation_based import neuron, surrogate

    node = neuron.LIFNode(tau=2.0, surrogate_function=surrogate.ATan(), step_mode="m")
    torch.compiler.reset()
    forward = torch.compile(node, dynamic=False) if compiled else node

    def run(x):
        node.reset()
        return forward(x)

    return run


def spikingjelly_kernel():
    """Its kernel without the node, and with the float32 state that keeps bfloat16 input on that kernel."""
    from spikingjelly.activation_based import functional, surrogate

    arctan = surrogate.ATan()
    return lambda x: functional.lif_multi_step(
        x, torch.zeros_like(x[0], dtype=torch.float32), surrogate_function=arctan
    )[0]


def contenders(device, compiled):
    makers = {
        "our LIF": lambda: ours(LIF(TAU, surrogate="arctan")),
        "our SRM": lambda: ours(SRM(TAU, surrogate="arctan")),
        "SpikingJelly": spikingjelly_lif,
    }
    makers |= {"snnTorch": snntorch_lif} if device == "cpu" else {"SpikingJelly, kernel only": spikingjelly_kernel}
    if compiled:
        makers["SpikingJelly, compiled"] = partial(spikingjelly_lif, compiled=True)
    return makers


def median_seconds(jobs, device="cpu", seconds=0.5, rounds=5):
    """The median time of each job. They take turns, so that a change in the machine's load meets them all."""
    finish = torch.cuda.synchronize if device == "cuda" else lambda: None
    calls = 10 if device == "cuda" else 1  # Launches overlap with work on the GPU, as they do in a network.
    samples = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, job in jobs.items():
            times, end = [], time.perf_counter() + seconds / rounds
            while not times or time.perf_counter() < end:
                finish()
                start = time.perf_counter()
                for _ in range(calls):
                    job()
                finish()
                times.append((time.perf_counter() - start) / calls)
            samples[name].append(statistics.median(times))
    return {name: statistics.median(times) for name, times in samples.items()}


def peak_bytes(job, device):
    """How far one call raises memory in use. On the CPU this is resident memory, as Linux reports it."""
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        job()
        return torch.cuda.max_memory_allocated() - before

    def status(field):
        return 1024 * int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])

    layout.spares.clear()  # Memory that our kernels have kept counts as theirs.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = status("VmRSS")
    job()
    return status("VmHWM") - before


def forward_and_backward(run, x, d_spikes):
    run(x).backward(d_spikes)
    x.grad = None


def graphed(run, x, d_spikes):
    """Forward and backward as one CUDA graph, which leaves Python out."""
    stream, graph, x = torch.cuda.Stream(), torch.cuda.CUDAGraph(), x.detach().requires_grad_()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        forward_and_backward(run, x, d_spikes)
    with torch.cuda.graph(graph, stream=stream):
        forward_and_backward(run, x, d_spikes)
    return graph.replay


def compare(shape, dtype, device, compiled):
    x = (torch.randn(shape, device=device) + 1).to(dtype).requires_grad_()
    d_spikes, target = torch.randn_like(x), torch.empty_like(x)
    jobs, memory = {}, {}
    for name, make in contenders(device, compiled).items():
        try:
            job = partial(forward_and_backward, make(), x, d_spikes)
            job()
            memory[name], jobs[name] = peak_bytes(job, device), job
        except Exception as error:  # A peer that cannot run here must not lose the other results.
            print(f"  {name} failed: {error!r:.300}")
    if device == "cuda":
        jobs["our LIF, as a CUDA graph"] = graphed(ours(LIF(TAU, surrogate="arctan")), x, d_spikes)
    times = median_seconds(jobs | {"floor": partial(target.copy_, d_spikes)}, device, 0.5 if device == "cpu" else 0.15)
    times["floor"] *= 2.5
    print(f"{'×'.join(map(str, shape))} {dtype}")
    for name, seconds in times.items():
        ratios = "".join(f"{seconds / times[own]:7.2f}× {own}" for own in ("our LIF", "our SRM") if own in times)
        peak = f"{memory[name] / 1e6:9.1f} MB" if name in memory else ""
        print(f"  {name:26}{seconds * 1e3:10.3f} ms{ratios}{peak}", flush=True)


def parse_shape(text):
    return tuple(map(int, text.split("x")))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", choices=SHAPES, default="cpu")
    parser.add_argument("--shapes", nargs="+", metavar="STEPSxNEURONS")
    parser.add_argument("--compile", action=argparse.BooleanOptionalAction, help="default: on the CPU only")
    args = parser.parse_args()
    on_gpu = args.device == "cuda"
    compiled = not on_gpu if args.compile is None else args.compile
    print(
        f"torch {torch.__version__},", torch.cuda.get_device_name() if on_gpu else f"{torch.get_num_threads()} threads"
    )
    torch.manual_seed(0)
    shapes = [parse_shape(text) for text in args.shapes or SHAPES[args.device]]
    for shape in shapes:
        compare(shape, torch.float32, args.device, compiled)
    if on_gpu:
        compare(shapes[-1], torch.bfloat16, args.device, compiled)


if __name__ == "__main__":
    main()
