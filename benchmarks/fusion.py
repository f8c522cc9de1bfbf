"""Table 4 of the RGB-Event MOT paper, on events and hard cases simulated from labelled video.

    python benchmarks/fusion.py VIDEOS --weights DIR --out WORK

VIDEOS holds MOTChallenge sequences, and DIR is from `spikemot train detector --inputs all`. Recordings
and detections are kept in WORK and reused. The exit status is 1 if fusion misses one of its three targets.
"""

import argparse
import hashlib
import itertools
import sys
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from spikemot_snn import Tracker
from spikemot_snn.boxes import CLASS_NAMES, rows_at
from spikemot_snn.datasets import find_sequences
from spikemot_snn.detection.base import NOTHING, Detector
from spikemot_snn.evaluation import combine, evaluate
from spikemot_snn.fusion import FrameSource
from spikemot_snn.fusion.detector import FusionDetector
from spikemot_snn.fusion.settings import INPUTS
from spikemot_snn.simulation.conditions import CONDITIONS
from spikemot_snn.simulation.convert import SimulationSettings, simulate
from spikemot_snn.simulation.footage import Footage
from spikemot_snn.tracking.schedule import Detect, Schedule, Timing

ASSOCIATORS = {"bytetrack": "ByteTrack", "botsort": "BoT-SORT", "spikemot": "ours"}
HARD = [name for name in CONDITIONS if name != "daylight"]
COLUMNS = {
    "MOTA": "MOTA",
    "IDF1": "IDF1",
    "FP": "FP",
    "FN": "FN",
    "IDs": "IDSW",
    "recall": "recall",
    "MT": "MT",
    "ML": "ML",
}
PAPER_GAIN = 7.8
SLICE_US = 10_000


class Replayed(Detector):
    """Stored detections at every frame's time, those that have none included."""

    def __init__(self, rows, times):
        self.rows, self.times = rows, times

    def next_time(self, after_us):
        return next(iter(self.times[self.times > after_us].tolist()), None)

    def on_clock(self, t_us):
        return False

    def prepare(self, t_us):
        return lambda: rows_at(self.rows, [t_us])[0]


def simulated(video, condition, work):
    folder = work / condition / video.name
    if not (folder / "gt.txt").exists():
        simulate(Footage.open(video), folder, SimulationSettings(condition=CONDITIONS[condition], frames=True))
    return find_sequences(folder)[0]


def detections(sequence, weights):
    """What the detector finds at each frame, just as the tracker would run it."""
    stored = sequence.folder / f"detections-{hashlib.sha256(weights.read_bytes()).hexdigest()[:12]}.npy"
    if not stored.exists():
        recording, cpu = sequence.recording, torch.device("cpu")
        detector = FusionDetector(FrameSource().open(recording), None, weights, recording.sensor_size, SLICE_US, cpu)
        schedule = Schedule(recording.sensor_size, detector.pool, detector, Timing(SLICE_US, None, 0, None), cpu)
        found = [NOTHING]
        fed = itertools.chain.from_iterable(map(schedule.feed, schedule.cut(recording.chunks())))
        for moment in itertools.chain(fed, schedule.finish()):
            if isinstance(moment, Detect):
                found.append(moment.result())
                found[-1]["t"] = moment.t_us
        np.save(stored, np.concatenate(found))
    return np.load(stored)


def score(sequence, found, associator):
    """Only pedestrians are labelled, so only they are tracked."""
    detector = Replayed(found[found["class"] == CLASS_NAMES.index("pedestrian")], sequence.times)
    recording, options = sequence.recording, {"associator": associator, "at": sequence.times, "device": "cpu"}
    with Tracker.pretrained(recording.sensor_size, detector=detector, **options) as tracker:
        return evaluate(sequence.labels, np.concatenate(list(tracker.track(recording))), times=sequence.times)


def table(header, rows):
    cells = [
        [f"{c:.1f}" if isinstance(c, float) else f"{c:,}" if isinstance(c, int) else c for c in row] for row in rows
    ]
    print(*(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *cells)), "", sep="\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("videos", type=Path, metavar="VIDEOS")
    parser.add_argument("--weights", type=Path, required=True, metavar="DIR")
    parser.add_argument("--out", type=Path, required=True, metavar="WORK")
    parser.add_argument("--associators", nargs="+", choices=ASSOCIATORS, default=list(ASSOCIATORS))
    args = parser.parse_args()
    videos = sorted(labels.parent for labels in args.videos.glob("*/seqinfo.ini"))
    weights = {inputs: args.weights / f"fusion-{inputs}.safetensors".replace("-mask", "") for inputs in INPUTS}
    if not videos or not all(path.is_file() for path in weights.values()):
        parser.error(f"needs {args.videos}/*/seqinfo.ini and four fusion*.safetensors in {args.weights}")

    scores = {}
    for condition, video, inputs in tqdm(list(itertools.product(CONDITIONS, videos, INPUTS)), disable=None):
        sequence = simulated(video, condition, args.out)
        found = detections(sequence, weights[inputs])
        for associator in args.associators:
            scores[associator, inputs, condition, video.name] = score(sequence, found, associator)

    def over(associator, inputs, conditions, chosen=videos):
        return combine(scores[associator, inputs, each, video.name] for each in conditions for video in chosen)

    rows = list(itertools.product(args.associators, INPUTS))
    for title, conditions in (("Hard cases", HARD), ("Daylight", ["daylight"])):
        print(f"{title}:\n")
        totals = {row: over(*row, conditions) for row in rows}
        lines = [[ASSOCIATORS[a], i, *(total[key] for key in COLUMNS.values())] for (a, i), total in totals.items()]
        table(["associator", "detector", *COLUMNS], lines)
    print("MOTA in each hard case, and on each video over the hard cases:\n")
    parts = [([each], videos) for each in HARD] + [(HARD, [video]) for video in videos]
    lines = [[ASSOCIATORS[a], i, *(over(a, i, *part)["MOTA"] for part in parts)] for a, i in rows]
    table(["associator", "detector", *HARD, *(video.name for video in videos)], lines)

    missed = False
    targets = (
        ("hard cases", HARD, "rgb", PAPER_GAIN),
        ("hard cases", HARD, "events", 0),
        ("daylight", ["daylight"], "rgb", 0),
    )
    for associator, (title, conditions, alone, least) in itertools.product(args.associators, targets):
        gain = over(associator, "mask", conditions)["MOTA"] - over(associator, alone, conditions)["MOTA"]
        missed |= gain < least
        verdict = "missed" if gain < least else "met"
        print(f"{ASSOCIATORS[associator]}, {title}: mask - {alone} = {gain:+.1f} MOTA (target {least}, {verdict})")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
