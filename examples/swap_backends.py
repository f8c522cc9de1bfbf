"""Track a simulated street with the shipped weights, on the neurons of each library in turn.

pip install snntorch spikingjelly && python -m spikemot_adapters.install_lava
python examples/swap_backends.py
"""

import tempfile
from pathlib import Path

import numpy as np

from spikemot_snn import Tracker
from spikemot_snn.evaluation import evaluate
from spikemot_snn.events import open_recording
from spikemot_snn.simulation.street import record, street


def main(seconds=2.0):
    scores = {}
    with tempfile.TemporaryDirectory() as folder:
        labels = record(street(), folder, seconds)
        # Detections come only five times a second, so that the spiking network does the work in between.
        detections = labels[np.isin(labels["t"], np.unique(labels["t"])[::4])]
        recording = open_recording(Path(folder) / "events.h5")
        for backend in ("native", "snntorch", "spikingjelly", "lava-dl"):
            with Tracker.pretrained(recording.sensor_size, backend=backend, detector=detections) as tracker:
                tracks = np.concatenate(list(tracker.track(recording)))
            scores[backend] = evaluate(labels, tracks)["HOTA"]
            print(f"{backend:13} HOTA {scores[backend]:.1f}")
    return scores


if __name__ == "__main__":
    main()
