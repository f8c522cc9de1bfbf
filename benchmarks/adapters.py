"""Time each adapter beside its host's own neuron, step by step and by sequence, in one run.

    python benchmarks/adapters.py [--shapes 16x1000 ...] [--hosts snntorch ...] [--learn]

A figure is the host's time over ours, so above one is faster. Both sides are called in the host's usual way, with the
same surrogate. snnTorch's neurons have no sequence call, so their loop is what `sequence` is compared with.
"""

import argparse
from functools import partial

import torch

from neurons import TAU, forward_and_backward, median_seconds, parse_shape

SHAPES = ["16x1000", "32x32000", "100x150000"]


def snntorch_pairs(learn):
    import snntorch
    from spikemot_adapters.snntorch import LIF, SRM

    def steps(layer, x):
        layer.reset_mem()
        return torch.stack([layer(current) for current in x])

    def sequence(layer, x):
        layer.reset_mem()
        return layer.sequence(x)

    usual = {"init_hidden": True, "spike_grad": snntorch.surrogate.atan(), "learn_beta": learn}
    stock = partial(steps, snntorch.Leaky(0.5, reset_mechanism="zero", **usual))
    for mode in (steps, sequence):
        for kind in (LIF, SRM):
            yield f"{kind.__name__} / Leaky, {mode.__name__}", partial(mode, kind(TAU, **usual)), stock


def spikingjelly_pairs(learn):
    from spikemot_adapters.spikingjelly import LIFNode, SRMNode
    from spikingjelly.activation_based import neuron, surrogate

    def run(node, x):
        node.reset()
        return node(x) if node.step_mode == "m" else torch.stack([node(current) for current in x])

    for step_mode, mode in (("s", "steps"), ("m", "sequence")):
        usual = {"surrogate_function": surrogate.ATan(), "step_mode": step_mode}
        stock = (neuron.ParametricLIFNode if learn else neuron.LIFNode)(2.0, **usual)
        for kind, tau in ((LIFNode, "tau"), (SRMNode, "tau_s")):
            ours = kind(TAU, learn=learn and tau, **usual)
            yield f"{kind.__name__} / {type(stock).__name__}, {mode}", partial(run, ours), partial(run, stock)


def lava_pairs(learn):
    from spikemot_adapters.lava import LIF, SRM, slayer

    def steps(neuron, x):
        return torch.cat([neuron(current) for current in x.split(1, -1)], -1)

    def sequence(neuron, x):
        return neuron(x)

    for mode in (steps, sequence):
        usual = {"persistent_state": mode is steps, "requires_grad": learn, "tau_grad": 0.03, "scale_grad": 3}
        cuba = slayer.neuron.cuba.Neuron(1.0, 1.0, 0.5, **usual)
        alif = slayer.neuron.alif.Neuron(1.0, 0.0, 1.0, 0.5, 1.0, 0.5, **usual)
        yield f"LIF / cuba, {mode.__name__}", partial(mode, LIF(TAU, **usual)), partial(mode, cuba)
        yield f"SRM / alif, {mode.__name__}", partial(mode, SRM(TAU, **usual)), partial(mode, alif)


HOSTS = {"snntorch": snntorch_pairs, "spikingjelly": spikingjelly_pairs, "lava-dl": lava_pairs}


def compare(host, shape, learn):
    steps, neurons = shape
    x = (torch.randn((1, neurons, steps) if host == "lava-dl" else (steps, 1, neurons)) + 1).requires_grad_()
    tasks = {
        "training": partial(forward_and_backward, x=x, d_spikes=torch.randn_like(x)),
        "inference": torch.no_grad()(lambda run: run(x)),
    }
    print(f"{host}, {steps}×{neurons}")
    for name, ours, stock in HOSTS[host](learn):
        line = f"  {name:40}"
        for task, call in tasks.items():
            call(ours)  # The first call compiles.
            times = median_seconds({"ours": partial(call, ours), "stock": partial(call, stock)}, seconds=0.1, rounds=3)
            line += f"  {task} {times['ours'] * 1e3:8.3f} ms {times['stock'] / times['ours']:6.1f}×"
        print(line, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--shapes", nargs="+", type=parse_shape, default=list(map(parse_shape, SHAPES)))
    parser.add_argument("--hosts", nargs="+", choices=HOSTS, default=list(HOSTS))
    parser.add_argument("--learn", action="store_true", help="train the time constants too, on both sides")
    args = parser.parse_args()
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads")
    torch.manual_seed(0)
    for host in args.hosts:
        for shape in args.shapes:
            compare(host, shape, args.learn)


if __name__ == "__main__":
    main()
