"""Track a simulated street with a frame camera beside the event camera.

    python examples/frames.py

The frame camera is finer than the event sensor and a little askew. Two people stop, and so make no events. The video
ends before the events do.
"""

import tempfile
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from spikemot_snn import Tracker
from spikemot_snn.evaluation import evaluate
from spikemot_snn.events import open_recording
from spikemot_snn.fusion import FrameSource, fit_calibration
from spikemot_snn.simulation.filming import frame_writer
from spikemot_snn.simulation.street import record, street

FRAME_SIZE, FPS = (900, 560), 20
TO_FRAME = np.array([[2.1, 0.05, 20], [-0.04, 2.1, 35], [2e-5, 0, 1]])


def film(folder, seconds):
    """Write events.h5 and camera.mov. Returns the labels, and points that both cameras see, as one would pick them."""
    scene = street()
    for actor in scene.actors[-2:]:
        actor.motion = replace(actor.motion, pause=(0.1 * seconds, 0.8 * seconds))
    labels = record(scene, folder, seconds)
    with frame_writer(folder / "camera.mov", FRAME_SIZE, FPS) as write:
        for t_us in range(0, round(0.85 * seconds * 1e6), 1_000_000 // FPS):
            write(t_us, cv2.warpPerspective(scene.render(t_us * 1e-6, colour=True), TO_FRAME, FRAME_SIZE))
    on_sensor = np.array([(x, y) for x in (30.0, 200.0, 370.0) for y in (25.0, 120.0, 215.0)])
    in_frame = cv2.perspectiveTransform(on_sensor[None], TO_FRAME)[0].round()
    return labels, np.hstack([in_frame, on_sensor])


def main(seconds=3.0):
    scores = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        labels, pairs = film(folder, seconds)
        recording = open_recording(folder / "events.h5")

        fit = fit_calibration(pairs, FRAME_SIZE, recording.sensor_size)
        print(fit)
        aligned = FrameSource(folder / "camera.mov", calibration=fit.calibration).open(recording)

        for title, frames in (("events", None), ("events and frames", aligned)):
            with Tracker.pretrained(recording.sensor_size, frames=frames) as tracker:
                tracks = np.concatenate(list(tracker.track(recording)))
            scores[title] = evaluate(labels, tracks)
            print(f"{title:17}  HOTA {scores[title]['HOTA']:.1f}  recall {scores[title]['recall']:.1f}")
    return scores


if __name__ == "__main__":
    main()
