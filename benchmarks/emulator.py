"""Compare the integer backbone with Lava's simulator and with the float tracker.

    python benchmarks/emulator.py spikes RECORDING [--slices 100]
    python benchmarks/emulator.py scores LABELLED... [--backends native loihi-emulator lava] [--public]

`spikes` gives the same slices to Lava, the emulator and the float backbone, in turn and in one run. It times the first
two, and fails if a spike differs between them. `scores` runs the whole tracker on each backend.
"""

import argparse
import os
import sys
import time
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from spikemot_snn import Tracker
from spikemot_snn.datasets import find_sequences
from spikemot_snn.deployment import LavaSimulator, load_engine
from spikemot_snn.deployment.reports import recording_slices
from spikemot_snn.evaluation import combine, evaluate
from spikemot_snn.events import Slicer, open_recording
from spikemot_snn.models.settings import pool_for


def processor_seconds():
    """This process's, and those of its children that have ended."""
    return sum(os.times()[:4])


def timed_run(runner, slices):
    """Every layer's spikes at every step, packed; and the median seconds a step, which leaves the start-up out."""
    spikes, seconds, before = [], [], processor_seconds()
    with runner:
        for counts in slices:
            start = time.perf_counter()
            layers = runner.step(counts)
            seconds.append(time.perf_counter() - start)
            spikes.append([np.packbits(layer) for layer in layers])
    return spikes, np.median(seconds), (processor_seconds() - before) / len(slices)


def count(packed):
    return int(np.bitwise_count(packed).sum())


def compare_spikes(args):
    recording = open_recording(args.recording)
    network, engine = load_engine("loihi-emulator", args.weights, recording.sensor_size)
    pool = pool_for(recording.sensor_size, network.settings.grid)
    slicer = Slicer(recording.sensor_size, network.settings.slice_us, pool)
    slices = list(islice(recording_slices(recording, slicer), args.skip, args.skip + args.slices))
    engine.runner.step(slices[0])  # compiles the kernels
    engine.reset()
    theirs, their_time, their_processor = timed_run(LavaSimulator(engine.runner.network), slices)
    ours, our_time, our_processor = timed_run(engine.runner, slices)
    floats, state = [], None
    for counts in slices:
        layers, state = network.backbone(torch.from_numpy(counts)[None, None] / pool**2, state)
        floats.append([np.packbits(layer.numpy() > 0) for layer in layers])

    print(f"{len(slices)} slices of {recording.sensor_size}\n")
    print("| layer | spikes in Lava | outputs that differ in the emulator | spikes shared with the float backbone |")
    print("| --- | ---: | ---: | ---: |")
    differences = 0
    for index in range(engine.delay):
        lava, emulated, exact = (np.stack([step[index] for step in steps]) for steps in (theirs, ours, floats))
        late, early = emulated[index + 1 :], exact[: -index - 1]
        shared = 2 * count(late & early) / (count(late) + count(early))
        differences += count(lava ^ emulated)
        print(f"| {index + 1} | {count(lava):,} | {count(lava ^ emulated)} | {shared:.1%} |")
    print("\n| ms a slice | Lava | emulator | ratio |\n| --- | ---: | ---: | ---: |")
    for name, slow, fast in (("median", their_time, our_time), ("processor", their_processor, our_processor)):
        print(f"| {name} | {slow * 1e3:,.0f} | {fast * 1e3:.2f} | {slow / fast:,.0f}× |")
    if differences:
        sys.exit("Lava and the emulator disagree")


def score(sequence, backend, args):
    options = {"detector": sequence.detections} if args.public else {}
    size = sequence.recording.sensor_size
    with Tracker.pretrained(size, weights=args.weights, backend=backend, at=sequence.times, **options) as tracker:
        rows = np.concatenate(list(tracker.track(sequence.recording.chunks())))
    return evaluate(sequence.labels, rows, ignore=sequence.ignore, times=sequence.times)


def compare_scores(args):
    print(f"| HOTA | {' | '.join(args.backends)} |\n| --- |{' ---: |' * len(args.backends)}")
    for folder in args.labelled:
        sequences = find_sequences(folder)
        scores = (combine([score(sequence, backend, args) for sequence in sequences]) for backend in args.backends)
        print(f"| {folder.name} | {' | '.join(format(each['HOTA'], '.2f') for each in scores)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    spikes, scores = commands.add_parser("spikes"), commands.add_parser("scores")
    spikes.add_argument("recording", type=Path)
    spikes.add_argument("--slices", type=int, default=100)
    spikes.add_argument("--skip", type=int, default=0, help="slices to leave out at the start")
    scores.add_argument("labelled", type=Path, nargs="+", help="folders of labelled recordings; each gets a row")
    scores.add_argument("--backends", nargs="+", default=["native", "loihi-emulator"])
    scores.add_argument("--public", action="store_true", help="use each sequence's det.txt in place of the detector")
    for command, run in ((spikes, compare_spikes), (scores, compare_scores)):
        command.add_argument("--weights", type=Path, metavar="DIR")
        command.set_defaults(run=run)
    args = parser.parse_args()
    args.run(args)


if __name__ == "__main__":
    main()
