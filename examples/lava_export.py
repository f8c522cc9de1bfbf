"""Export a network of your own, wire it into a Lava graph, and compare its spikes with the emulator's.

    python examples/lava_export.py [FOLDER]

Needs Lava: `python -m spikemot_adapters.install_lava`. Given a folder, it runs the export in there instead.
"""

import sys
import tempfile

import numpy as np

from spikemot_snn.deployment import Emulator, load_network
from spikemot_snn.deployment.lava import SpikingNetwork  # before lava, which it mends

# isort: split
from lava.magma.core.run_conditions import RunSteps
from lava.magma.core.run_configs import Loihi2SimCfg
from lava.proc.io import sink, source

STEPS = 20


def export_a_stack(folder):
    import torch
    from spikemot_neurons import LIF, SRM
    from torch import nn

    from spikemot_snn.deployment import export

    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Conv2d(2, 8, (3, 5), stride=2),
        nn.BatchNorm2d(8),
        SRM(tau_s=2.0, threshold=0.4),
        nn.Flatten(),
        nn.Linear(8 * 5 * 6, 10),
        LIF(tau=2.0, threshold=0.1),
    )
    print(export(model, folder, input_shape=(2, 12, 16), input_max=3), end="\n\n")


def run_in_lava(folder, counts):
    """Lava's axes are torch's in reverse: `[T, C, H, W]` becomes `(W, H, C, T)`."""
    network = SpikingNetwork(folder)
    events = source.RingBuffer(data=counts.T.reshape(*network.inp.shape, STEPS))
    spikes = sink.RingBuffer(shape=network.out.shape, buffer=STEPS)
    events.s_out.connect(network.inp)
    network.out.connect(spikes.a_in)
    try:
        network.run(RunSteps(STEPS), Loihi2SimCfg(select_tag="fixed_pt"))
        return spikes.data.get().T
    finally:
        network.stop()


def compare(folder):
    network = load_network(folder)
    counts = np.random.default_rng(0).integers(0, network.input_max + 1, (STEPS, *network.input_shape))
    theirs = run_in_lava(folder, counts)
    emulator = Emulator(network)
    ours = np.stack([emulator.step(x)[-1] for x in counts])
    print(f"Lava gave {theirs.sum():.0f} spikes; {np.count_nonzero(ours != theirs)} outputs differ from the emulator's")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if len(sys.argv) == 1:
            export_a_stack(scratch)
        compare(sys.argv[1] if len(sys.argv) > 1 else scratch)
