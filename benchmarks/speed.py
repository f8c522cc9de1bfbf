"""The whole tracker beside tonic's ToFrame, YOLO11n at 640 in PyTorch and ByteTrack, on the same events.

    python benchmarks/speed.py [--device cuda] [--scaling]

The load is DSEC's: 640×480, 14 million events a second, 10 objects. A frame is 50 ms: one detector call and, for
SpikeMOT, five sets of boxes. Each row runs in a process of its own, so that its peak memory is its own.
Both detectors run in full, but the true boxes take the place of what they find, so that both sides track as many.
"""

import argparse
import itertools
import multiprocessing
import resource
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from spikemot_snn.boxes import ltwh
from spikemot_snn.events import EVENT_DTYPE, open_recording, write_events
from spikemot_snn.simulation import drawn
from spikemot_snn.simulation.convert import in_order
from spikemot_snn.simulation.motion import Motion, Wobble
from spikemot_snn.simulation.scene import Actor, Backdrop, Scene
from spikemot_snn.simulation.sensor import SensorSettings

FRAME_US, LOOP_US = 50_000, 500_000


def make_load(path, size, objects, rate):
    """Half a second in which the camera and every object go once round a circle, so that it can be repeated."""
    rng = np.random.default_rng(0)

    def circle(radius, phase):
        return Wobble(((radius, 2, phase),)), Wobble(((radius, 2, phase + np.pi / 2),)), Wobble()

    columns = int(np.ceil(np.sqrt(objects * 2.2)))
    cell, actors = np.divide(size, (columns, np.ceil(objects / columns))), []
    for index in range(objects):
        person = drawn.person(rng).resized(min(0.8 * cell[1], size[1] / 3) / 190)
        place = (np.array(divmod(index, columns)[::-1]) + 0.5) * cell
        actors.append(Actor(person, Motion(np.divide(person.alpha.shape[::-1], 2), place, wobble=circle(5, index))))
    scene = Scene(size, Backdrop.still(drawn.texture(rng, size, 7, 45)), Motion(wobble=circle(10, 0)), tuple(actors))
    times = range(0, LOOP_US + 1, 5000)

    def film(threshold, steps=None):
        return list(in_order(scene.film(times[:steps], SensorSettings(threshold=threshold), rng)))

    threshold = 0.2
    for _ in range(3):
        threshold *= (sum(map(len, film(threshold, 21)[10:])) / 0.05 / (1.15 * rate)) ** 0.8
    chunks = film(threshold)
    events = np.empty(sum(map(len, chunks)), EVENT_DTYPE)
    for name in "txyp":
        events[name] = np.concatenate([getattr(chunk, name) for chunk in chunks])
    boxes = [scene.boxes(t_us) for t_us in range(0, LOOP_US, 10_000)]
    np.savez(path, events=events[rng.random(len(events)) < rate * LOOP_US / 1e6 / len(events)], boxes=boxes, size=size)


def chunks_of(events, step_us, seconds):
    """Windows of a repeating load. Moving a window's clock on is timed for both sides."""
    cuts = np.searchsorted(events["t"], np.arange(0, LOOP_US + 1, step_us))
    windows = [events[start:end].copy() for start, end in itertools.pairwise(cuts)]
    for index, window in zip(range(round(seconds * 1e6 / step_us)), itertools.cycle(windows)):
        if index >= len(windows):
            window["t"] += LOOP_US
        yield window


def peer(load, seconds, device):
    """Its YOLO has random weights, which cost the same as trained ones."""
    import supervision
    import tonic
    import trackers

    from spikemot_snn.models.yolo import import_ultralytics

    events, boxes, size = load["events"], load["boxes"], load["size"].tolist()
    to_frame, model = tonic.transforms.ToFrame((*size, 2), n_event_bins=1), import_ultralytics().YOLO("yolo11n.yaml")
    image, tracker, stages = np.zeros((*size[::-1], 3), np.uint8), trackers.ByteTrackTracker(), Counter()
    for _ in range(3):
        model.predict(image, imgsz=640, device=device, verbose=False)
    latencies, started = [], time.perf_counter()
    for index, window in enumerate(chunks_of(events, FRAME_US, seconds)):
        marks = [time.perf_counter()]
        image[..., 1], image[..., 2] = (to_frame(window)[0] > 0) * np.uint8(255)
        marks.append(time.perf_counter())
        model.predict(image, imgsz=640, device=device, verbose=False)
        marks.append(time.perf_counter())
        true = ltwh(boxes[5 * index % len(boxes)])
        tracker.update(supervision.Detections(np.hstack([true[:, :2], true[:, :2] + true[:, 2:]])))
        marks.append(time.perf_counter())
        stages.update(dict(zip(("ToFrame", "YOLO11n", "ByteTrack"), np.diff(marks), strict=True)))
        latencies.append(marks[-1] - marks[0])
    return time.perf_counter() - started, len(tracker.tracks), stages, latencies


def clocked(stages, name, owner, method):
    """Add a method's CPU time to `stages[name]`."""
    inner = getattr(owner, method)

    def outer(*args):
        started = time.thread_time()
        result = inner(*args)
        stages[name] += time.thread_time() - started
        return result

    setattr(owner, method, outer)


def without_networks(tracker):
    """Leave only the work that stays on the host when there is a GPU. Every search finds its box where it was."""
    import torch

    estimator = tracker.associator.estimator
    tracker.detector.observe = estimator.observe = estimator.expect = lambda counts: None
    estimator.templates = lambda boxes: torch.zeros(len(boxes), 1)
    estimator.locate = lambda _, boxes: (boxes, np.ones_like(boxes), np.ones(len(boxes)))


def ours(load, seconds, device, way):
    """`way` is `track`, `update` (10 ms at a time), `file` (LZ4 HDF5) or `host` (`track` without the networks)."""
    from spikemot_snn import Tracker

    events, boxes, size = load["events"], load["boxes"], tuple(load["size"].tolist())
    tracker, stages, latencies = Tracker.pretrained(size, device=device), Counter(), []
    prepare = tracker.detector.prepare

    def replaced(t_us):
        find = prepare(t_us)
        return lambda: (find(), boxes[t_us // 10_000 % len(boxes)])[1]

    tracker.detector.prepare = replaced
    if way == "host":
        without_networks(tracker)
    list(tracker.track(chunks_of(events, FRAME_US, 0.5)))
    tracker.reset()
    if way == "update":
        clocked(stages, "event frames", tracker.detector, "observe")
        clocked(stages, "detector", tracker.detector, "find")
        clocked(stages, "camera, backbone and search", tracker.associator, "observe")
        clocked(stages, "matching and templates", tracker.associator, "associate")
        clocked(stages, "reporting", tracker.associator, "report")
    with tempfile.TemporaryDirectory() as folder:
        source = chunks_of(events, 10_000 if way == "update" else FRAME_US, seconds)
        if way == "file":
            write_events(Path(folder) / "events.h5", (window.copy() for window in source), size)
            source = open_recording(Path(folder) / "events.h5")
        started, cpu, rows = time.perf_counter(), time.process_time(), 0
        for item in source if way == "update" else tracker.track(source):
            before = time.perf_counter()
            rows += len(tracker.update(item) if way == "update" else item)
            latencies += [time.perf_counter() - before] * (way == "update")
        took = time.perf_counter() - started
    if stages:
        stages["binning and the rest"] = time.process_time() - cpu - stages.total()
    return took, rows / seconds / 100, stages, latencies


def child(function, path, *args):
    return *function(np.load(path), *args), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def row(name, function, path, seconds, *args):
    """Print one row, and return its frames a second."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        took, tracks, stages, latencies, memory = process.submit(child, function, path, seconds, *args).result()
    frames = seconds * 1e6 / FRAME_US
    line = f"{name:44}{frames / took:7.1f} frames/s {tracks:6.1f} tracks {memory:6.0f} MB"
    if latencies:
        line += "   a call: median {:.1f} ms, 99th percentile {:.1f} ms".format(
            *np.percentile(latencies, [50, 99]) * 1e3
        )
    print(line, *(f"    {stage:30}{1e3 * total / frames:7.2f} ms a frame" for stage, total in stages.items()), sep="\n")
    return frames / took


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seconds", type=float, default=5, help="of events, for each row")
    parser.add_argument("--no-peer", action="store_true")
    parser.add_argument("--scaling", action="store_true", help="also vary the objects, the length and the sensor")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path, common = Path(folder) / "load.npz", (args.seconds, args.device)
        make_load(path, (640, 480), 10, 14e6)
        print(f"{len(np.load(path)['events']) / LOOP_US:.1f} million events a second")
        speed = row("SpikeMOT, track", ours, path, *common, "track")
        row("SpikeMOT, update every 10 ms", ours, path, *common, "update")
        if not args.no_peer:
            print(f"SpikeMOT is {speed / row('tonic, YOLO11n and ByteTrack', peer, path, *common):.1f}× the peer")
        if args.scaling:
            row("without the networks", ours, path, *common, "host")
            row("from a file", ours, path, *common, "file")
            row("ten times as long", ours, path, 10 * args.seconds, args.device, "track")
            for objects in (1, 10, 100, 200):
                make_load(path, (640, 480), objects, 14e6)
                row(f"{objects} objects", ours, path, *common, "track")
            for size, rate in (((346, 260), 1e6), ((1280, 720), 30e6)):
                make_load(path, size, 10, rate)
                row(f"{size[0]}×{size[1]}, {rate / 1e6:.0f} million events a second", ours, path, *common, "track")


if __name__ == "__main__":
    main()
