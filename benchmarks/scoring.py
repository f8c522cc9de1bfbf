"""Time `spikemot eval` and the video writer on a generated crowd.

    python benchmarks/scoring.py [--objects 1 20 200] [--seconds 600] [--video-seconds 4]

Labels come at 25 Hz and tracks at 100 Hz, and each object is replaced after 20 s. Times are CPU time.
Peak memory is that of a fresh process, as Linux reports it.
"""

import argparse
import multiprocessing
import re
import tempfile
import time
from pathlib import Path

import numpy as np

from spikemot_snn.boxes import make_boxes, write_boxes
from spikemot_snn.drawing import write_video
from spikemot_snn.evaluation import evaluate_files
from spikemot_snn.events import Events, open_recording, write_events

LIFE_S, EVENTS_A_SECOND = 20, 500_000


def crowd(objects, seconds, size):
    """Labels of objects that cross the picture, and tracks with jitter, misses and one switch each."""
    random, t = np.random.default_rng(0), 10_000 * np.arange(1, 100 * seconds + 1)
    generation, age = np.divmod(t[:, None] / 1e6 / LIFE_S + random.random(objects), 1)
    identities = generation.astype(int) * objects + np.arange(objects)
    starts, ends = random.random((2, identities.max() + 1, 2), np.float32) * (np.float32(size) - 50)
    boxes = np.full((*age.shape, 4), (0, 0, 30, 50), np.float32)
    boxes[..., :2] = starts[identities] + age[..., None] * (ends - starts)[identities]
    labels = make_boxes(t[3::4].repeat(objects), identities[3::4].ravel(), boxes[3::4])
    boxes[..., :2] += random.integers(-3, 4, (*age.shape, 2), np.int8)
    tracks = make_boxes(t.repeat(objects), (2 * identities + (age > 0.7)).ravel(), boxes)
    return labels, tracks[random.random(len(tracks)) > 0.05]


def score(folder):
    start = time.process_time()
    hota = evaluate_files(folder / "labels.txt", folder / "tracks.txt")["HOTA"]
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
    return f"{time.process_time() - start:6.1f} s{peak:6.0f} MB   HOTA {hota:.1f}"


def draw(folder, objects, seconds, size):
    random, count = np.random.default_rng(0), seconds * EVENTS_A_SECOND
    x, y, p = (random.integers(0, side, count, np.uint16) for side in (*size, 2))
    write_events(folder / "events.h5", [Events(np.arange(count) * 10**6 // EVENTS_A_SECOND, x, y, p)], size)
    tracks, start = crowd(objects, seconds, size)[1], time.process_time()
    write_video(folder / "video.mp4", open_recording(folder / "events.h5"), tracks)
    return (time.process_time() - start) / seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--objects", type=int, nargs="+", default=[1, 20, 200])
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--video-seconds", type=int, default=4)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        draw(folder, 1, 1, (64, 64))  # Loads the kernels.
        for objects in args.objects:
            for file, rows in zip(("labels", "tracks"), crowd(objects, args.seconds, (1280, 720)), strict=True):
                write_boxes(folder / f"{file}.txt", rows)
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(f"{objects:4} objects: eval of {args.seconds} s{pool.apply(score, (folder,))}")
            for size in ((346, 260), (1280, 720)):
                cost = draw(folder, objects, args.video_seconds, size)
                print(f"{'':14}video at {size[0]}x{size[1]}: {cost:.2f} s for each second", flush=True)


if __name__ == "__main__":
    main()
