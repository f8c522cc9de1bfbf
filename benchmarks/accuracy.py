"""SpikeMOT beside ByteTrack, BoT-SORT and OC-SORT, on the same detections.

    python benchmarks/accuracy.py SEQUENCES --work DIR [--real DIR]

SEQUENCES holds MOTChallenge sequences with public detections. Events are simulated from each, steady and with camera
shake, at two contrast thresholds, and kept in DIR. `--real` adds a labelled recording from a real camera.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path

import numpy as np

from spikemot_snn import Tracker
from spikemot_snn.datasets import find_sequences
from spikemot_snn.evaluation import evaluate
from spikemot_snn.simulation.convert import SimulationSettings, simulate
from spikemot_snn.simulation.footage import Footage
from spikemot_snn.simulation.sensor import SensorSettings
from spikemot_snn.tracking.settings import TrackSettings

CONDITIONS = {"steady-0.2": (0, 0.2), "steady-0.35": (0, 0.35), "shake-0.2": (16, 0.2), "shake-0.35": (16, 0.35)}
PEERS = ("bytetrack", "botsort", "ocsort")
CASES = ("every frame", "every sixth frame", "events alone")


def simulated(folder, work, conditions):
    """Yield each condition's name with each of its sequences."""
    for condition in conditions:
        shake, threshold = CONDITIONS[condition]
        for source in sorted(path.parent for path in folder.glob("*/det.txt")):
            out = work / condition / source.name
            if not (out / "det.txt").exists():
                simulate(Footage.open(source), out, SimulationSettings(SensorSettings(threshold=threshold), shake))
            yield condition, find_sequences(out)[0]


def entrants(case, sequence):
    """Each tracker's options. Between detections a peer both holds and extrapolates; its better mean counts."""
    if case == "events alone":
        return {"spikemot": {}, "spikemot, auto interval": {"detect_every": "auto"}}
    frames = sequence.times[:: 6 if case == "every sixth frame" else 1]
    given = {"detector": sequence.detections[np.isin(sequence.detections["t"], frames)]}
    options = {"spikemot": given, "spikemot, Siamese off": given | {"settings": TrackSettings(siamese=False)}}
    for peer in PEERS:
        for way in ("hold", "extrapolate")[: 2 if case == "every sixth frame" else 1]:
            settings = TrackSettings(peer_extrapolates=way == "extrapolate")
            options[f"{peer}, {way}"] = given | {"associator": peer, "settings": settings}
    return options


def measure(sequence, entries, weights):
    """Scores by entrant. The recording is read once for all of them."""
    size, rows = sequence.recording.sensor_size, defaultdict(list)
    trackers = {
        key: Tracker.pretrained(size, at=sequence.times, weights=weights, **own) for key, own in entries.items()
    }
    for events in sequence.recording.chunks():
        for key, tracker in trackers.items():
            rows[key].append(tracker.update(events))
    for key, tracker in trackers.items():
        with tracker:
            found = np.concatenate([*rows[key], tracker.finish()])
        # MOTChallenge labels only pedestrians, so the cars in view are neither right nor wrong.
        found = found[np.isin(found["class"], sequence.labels["class"])] if sequence.detections is not None else found
        scores = evaluate(sequence.labels, found, ignore=sequence.ignore, times=sequence.times)
        yield key, dict(scores) | {"calls": tracker.detector_calls}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sequences", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--real", type=Path)
    parser.add_argument("--weights", type=Path)
    parser.add_argument("--conditions", nargs="*", choices=CONDITIONS, default=list(CONDITIONS))
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--only", default="", help="run the trackers whose names start with this")
    args = parser.parse_args()
    results = defaultdict(list)
    for condition, sequence in simulated(args.sequences, args.work, args.conditions):
        entries = {
            (case, name): options
            for case in args.cases
            for name, options in entrants(case, sequence).items()
            if name.startswith(args.only)
        }
        for key, scores in measure(sequence, entries, args.weights):
            results[key].append(scores | {"condition": condition, "sequence": sequence.name})
    for sequence in find_sequences(args.real) if args.real else ():
        entries = {("real", name): options for name, options in entrants("events alone", sequence).items()}
        for key, scores in measure(sequence, entries, args.weights):
            results[key].append(scores | {"condition": "real", "sequence": sequence.name})
    (args.work / "scores.json").write_text(json.dumps({": ".join(key): runs for key, runs in results.items()}))

    print("| case | tracker | HOTA | steady | shake | DetA | AssA | MOTA | IDF1 | IDSW | detector calls |")
    print("| --- " * 11 + "|")
    for (case, name), runs in results.items():
        columns = [
            ("HOTA", ""),
            ("HOTA", "steady"),
            ("HOTA", "shake"),
            *((key, "") for key in ("DetA", "AssA", "MOTA", "IDF1")),
        ]
        groups = [[run[key] for run in runs if run["condition"].startswith(kind)] for key, kind in columns]
        means = [f"{np.mean(group):.1f}" if group else "" for group in groups]
        print("", case, name, *means, *(sum(run[key] for run in runs) for key in ("IDSW", "calls")), "", sep=" | ")


if __name__ == "__main__":
    main()
