"""Turning a video, with its labels, into a recording."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from spikemot_snn.boxes import Boxes, ltwh, make_boxes, write_boxes
from spikemot_snn.errors import InputError
from spikemot_snn.events import Events, check_sensor, write_events
from spikemot_snn.files import PathLike, atomic_path
from spikemot_snn.simulation.footage import Footage, Interpolator
from spikemot_snn.simulation.motion import Motion, shake
from spikemot_snn.simulation.scene import Backdrop, Scene
from spikemot_snn.simulation.sensor import Image, SensorSettings

MIN_VISIBILITY = 0.1


@dataclass(frozen=True)
class SimulationSettings:
    """How a video is filmed."""

    sensor: SensorSettings = field(default_factory=SensorSettings)
    shake: float = 0.0
    """How far the camera shakes on each axis, in pixels, at 1 to 4 Hz."""
    step_us: int = 8_000
    """The longest time between two interpolated images. Lower it for very fast motion."""
    seed: int = 0

    def __post_init__(self) -> None:
        if not (0 <= self.shake <= 1000 and self.step_us >= 100 and self.seed >= 0):
            raise InputError("the shake must be 0 to 1000 pixels, the step at least 100 µs, and the seed not negative")

    def camera(self) -> Motion:
        """The virtual camera's path, which frames and labels share with the events."""
        return shake(np.random.default_rng([self.seed, 0]), self.shake)


def simulate(footage: Footage, out: PathLike, settings: SimulationSettings | None = None) -> None:
    """Write `events.h5` and `times.txt`, and `gt.txt` and `det.txt` where the footage has labels and detections."""
    settings, out = settings or SimulationSettings(), Path(out)
    if out.resolve() == footage.source.parent.resolve() and (len(footage.labels) or footage.detections is not None):
        raise InputError(f"{out} is the sequence's own folder, whose labels would be overwritten")
    frames = (cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY) for frame in footage.frames())
    held: dict[int, Image] = dict(enumerate(itertools.islice(frames, 2)))
    if len(held) < 2 or min(held[0].shape) < 16:
        raise InputError(f"{footage.source} needs at least two frames of 16x16 pixels")
    size, between, times = check_sensor(held[0].shape[::-1]), Interpolator(held.__getitem__), [0]

    def steps() -> Iterator[int]:
        """The times to render, reading each frame just before it is needed."""
        yield 0
        for index, frame in enumerate(
            tqdm(itertools.chain([held[1]], frames), "simulating", unit="frame", disable=None), 1
        ):
            if frame.shape != size[::-1]:
                raise InputError(f"frame {index + 1} of {footage.source} has another size than the first")
            held[index] = frame
            held.pop(index - 2, None)
            start, end = times[-1], footage.time_us(index)
            times.append(end)
            yield from np.linspace(start, end, math.ceil((end - start) / settings.step_us) + 1)[1:].astype(int).tolist()

    def grey(t: float) -> Image:
        return between(min(t * footage.fps, len(times) - 1))

    scene = Scene(size, Backdrop(grey, grey, lambda _: footage.labels[:0]), settings.camera())
    rng = np.random.default_rng([settings.seed, 1])
    write_events(out / "events.h5", in_order(scene.film(steps(), settings.sensor, rng)), size)
    with atomic_path(out / "times.txt") as scratch:
        np.savetxt(scratch, times, "%d")
    labels = footage.labels[footage.labels["score"] > MIN_VISIBILITY]
    labels["score"] = 1
    for name, rows in (("gt.txt", labels if len(labels) else None), ("det.txt", footage.detections)):
        if rows is not None:
            write_boxes(out / name, _shaken(rows[rows["t"] <= times[-1]], scene))


def in_order(chunks: Iterable[Events]) -> Iterator[Events]:
    """Sort each chunk by time, as a camera would send it."""
    for events in chunks:
        offsets = events.t - events.t.min(initial=2**62)
        yield events[np.argsort(offsets.astype(np.min_scalar_type(offsets.max(initial=0))), kind="stable")]


def _shaken(rows: Boxes, scene: Scene) -> Boxes:
    """Move boxes with the camera, and drop those that it leaves wholly outside."""
    times, frame = np.unique(rows["t"], return_inverse=True)
    boxes = ltwh(rows)
    boxes[:, :2] += np.reshape([scene.camera(t_us * 1e-6)[:2, 2] for t_us in times], (-1, 2))[frame]
    inside = ((boxes[:, :2] < scene.size) & (boxes[:, :2] + boxes[:, 2:] > 0)).all(axis=1)
    return make_boxes(rows["t"], rows["id"], boxes, rows["class"], rows["score"])[inside]
