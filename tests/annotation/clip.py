"""A short clip with known boxes: a car that is hidden for a while, and a pedestrian."""

import numpy as np

from spikemot_snn.boxes import make_boxes
from spikemot_snn.events import Events, write_events

SIZE, STEP_US, FRAMES = (240, 180), 50_000, 24
TIMES = STEP_US * np.arange(1, FRAMES + 1)
HIDDEN = range(8, 18)  # the car's frames


def car(frame):
    return (10 + 5 * frame, 30, 60, 30)


def walker(frame):
    return (190 - 2 * frame, 100, 24, 60)


GHOST = (20, 130, 30, 30)  # detected in the first three frames, though nothing is there


def truth():
    cars = [make_boxes(TIMES[n], 1, car(n), 0, 0.9) for n in range(FRAMES) if n not in HIDDEN]
    rows = np.concatenate([*cars, make_boxes(TIMES, 2, [walker(n) for n in range(FRAMES)], 1, 0.8)])
    return rows[np.argsort(rows["t"], kind="stable")]


def detections():
    rows = np.concatenate([truth(), make_boxes(TIMES[:3], 0, [GHOST] * 3, 0, 0.3)])
    rows["id"] = -1
    return rows[np.argsort(rows["t"], kind="stable")]


def write_recording(path):
    """Events along the outline of each box."""
    parts = []
    for t in range(0, TIMES[-1] + 1, 5000):
        frame = t / STEP_US - 1
        for left, top, width, height in [walker(frame)] + [car(frame)] * (round(frame) not in HIDDEN):
            outline = np.ones((height, width), bool)
            outline[1:-1, 1:-1] = False
            y, x = np.nonzero(outline)
            x, y, p = (x + round(left)).astype("u2"), (y + top).astype("u2"), (2 * x > width).astype("u1")
            parts.append(Events(np.full(len(x), t), x, y, p))
    write_events(path, parts, SIZE)


def table(path):
    """A box file as `{(frame, identity): (left, top, width, height, class)}`, read without the project's code."""
    rows = [[float(value) for value in line.split(",")] for line in path.read_text().splitlines()]
    found = {(int(t) // STEP_US - 1, int(identity)): tuple(rest) for t, identity, *rest in rows}
    assert len(found) == len(rows)
    return found
