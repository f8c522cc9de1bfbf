"""What fine-tuning with the default settings does: to the rest of a recording, and to other recordings.

    python benchmarks/fine_tuning.py OWN [OTHER...] --out DIR [--seconds 4]

Both networks learn from the first seconds of the labelled recording OWN. They are scored on as many seconds that
follow, and on the first seconds of each OTHER.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from spikemot_snn import Tracker
from spikemot_snn.datasets import find_sequences
from spikemot_snn.evaluation import evaluate
from spikemot_snn.models.weights import SHIPPED, find_weights
from spikemot_snn.training.recipes import make_recipe
from spikemot_snn.training.running import train
from spikemot_snn.training.sources import Data


def stretch(sequence, start, end):
    """The sequence with only the labels from `start` to `end`, in seconds."""
    part, (first, last) = replace(sequence), sequence.times[0] + np.array([start, end]) * 1e6
    part.times = sequence.times[(sequence.times >= first) & (sequence.times < last)]
    part.labels = sequence.labels[np.isin(sequence.labels["t"], part.times)]
    return part


def hota(sequence, tracker_folder, detector_folder):
    recording, times = sequence.recording, sequence.times
    detector = find_weights("detector", detector_folder)
    with Tracker.pretrained(recording.sensor_size, weights=tracker_folder, detector=detector, at=times) as tracker:
        steps = range(times[0] - 300_000, times[-1], 100_000)
        rows = np.concatenate(list(tracker.track(recording.window(t, t + 100_000) for t in steps)))
    return evaluate(sequence.labels, rows, ignore=sequence.ignore, times=times)["HOTA"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("recordings", nargs="+", metavar="OWN [OTHER...]")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seconds", type=float, default=4)
    parser.add_argument("--start", type=Path, default=SHIPPED, help="the weights to fine-tune")
    args = parser.parse_args()
    own, *others = (find_sequences(path)[0] for path in args.recordings)
    for part in ("detector", "tracker"):
        started, recipe = time.process_time(), make_recipe(part, {"train": {"workers": 0}}, start=args.start)
        outcome = train(recipe, Data([stretch(own, 0, args.seconds)]), args.out)
        print(f"{outcome}; {time.process_time() - started:.0f} s of CPU time", flush=True)
    print("| HOTA | before | detector tuned | both tuned |\n| --- | ---: | ---: | ---: |")
    for each in (stretch(own, args.seconds, 2 * args.seconds), *(stretch(other, 0, args.seconds) for other in others)):
        choices = (args.start, args.start), (args.start, args.out), (args.out, args.out)
        print(f"| {each.name} |", *(f"{hota(each, *folders):.1f} |" for folders in choices), flush=True)


if __name__ == "__main__":
    main()
