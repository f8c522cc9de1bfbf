"""Turning a video, with its labels, into a recording."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from spikemot_snn.boxes import Boxes, ltwh, make_boxes, write_boxes
from spikemot_snn.errors import InputError
from spikemot_snn.events import Events, check_sensor, write_events
from spikemot_snn.events.ahead import read_ahead
from spikemot_snn.files import PathLike, atomic_path
from spikemot_snn.simulation.conditions import Condition
from spikemot_snn.simulation.filming import frame_writer
from spikemot_snn.simulation.footage import Footage, Interpolator
from spikemot_snn.simulation.motion import Motion, shake
from spikemot_snn.simulation.scene import Backdrop, Scene
from spikemot_snn.simulation.sensor import Image, SensorSettings

MIN_VISIBILITY = 0.1
_BLUR_IMAGES = 4


@dataclass(frozen=True)
class SimulationSettings:
    """How a video is filmed."""

    sensor: SensorSettings = field(default_factory=SensorSettings)
    """The event sensor in daylight."""
    shake: float = 0.0
    """How far the camera shakes on each axis, in pixels, at 1 to 4 Hz."""
    step_us: int = 8_000
    """The longest time between two interpolated images. Lower it for very fast motion."""
    seed: int = 0
    condition: Condition = field(default_factory=Condition)
    frames: bool = False
    """Also write what a frame camera in the same place sees."""

    def __post_init__(self) -> None:
        if not (0 <= self.shake <= 1000 and self.step_us >= 100 and self.seed >= 0):
            raise InputError("the shake must be 0 to 1000 pixels, the step at least 100 µs, and the seed not negative")

    def camera(self) -> Motion:
        """The virtual camera's path, which frames and labels share with the events."""
        return shake(np.random.default_rng([self.seed, 0]), self.shake)


class _Playback:
    """Footage that is read once, two frames at a time."""

    def __init__(self, footage: Footage, condition: Condition) -> None:
        self._footage, self._frames = footage, map(condition.shrink, footage.frames())
        self._held: dict[int, Image] = dict(enumerate(itertools.islice(self._frames, 2)))
        if len(self._held) < 2 or min(self._held[0].shape[:2]) < 16:
            raise InputError(f"{footage.source} needs at least two frames of 16x16 pixels, after any shrinking")
        self.size, self.times = check_sensor(self._held[0].shape[1::-1]), [0]
        self._between = Interpolator(lambda index: cv2.cvtColor(self._held[index], cv2.COLOR_BGR2GRAY))

    def steps(self, step_us: int, reached: Callable[[], None]) -> Iterator[int]:
        """The times to render, reading each frame just before it is needed. `reached` is called at each frame."""
        yield 0
        reached()
        frames = tqdm(itertools.chain([self._held[1]], self._frames), "simulating", unit="frame", disable=None)
        for index, frame in enumerate(frames, 1):
            if frame.shape[1::-1] != self.size:
                raise InputError(f"frame {index + 1} of {self._footage.source} has another size than the first")
            self._held[index] = frame
            self._held.pop(index - 2, None)
            start, end = self.times[-1], self._footage.time_us(index)
            self.times.append(end)
            yield from np.linspace(start, end, math.ceil((end - start) / step_us) + 1)[1:].astype(int).tolist()
            reached()

    def grey(self, t: float) -> Image:
        return self._between(min(t * self._footage.fps, len(self.times) - 1))

    def colour(self, t: float) -> Image:
        return self._held[round(t * self._footage.fps)]


def simulate(footage: Footage, out: PathLike, settings: SimulationSettings | None = None) -> None:
    """Write `events.h5` and `times.txt`, `frames.mov` if asked, and the footage's labels as `gt.txt` and `det.txt`."""
    settings, out = settings or SimulationSettings(), Path(out)
    if out.resolve() == footage.source.parent.resolve() and (len(footage.labels) or footage.detections is not None):
        raise InputError(f"{out} is the sequence's own folder, whose labels would be overwritten")
    if settings.frames and (out / "frames.mov").resolve() == footage.source.resolve():
        raise InputError(f"{footage.source} would be overwritten by the simulated frames")
    condition, video = settings.condition, _Playback(footage, settings.condition)
    pixels, noise, obstacles = (np.random.default_rng([settings.seed, stream]) for stream in (1, 2, 3))
    scene = Scene(video.size, Backdrop(video.grey, video.colour, lambda _: footage.labels[:0]), settings.camera())
    scene = condition.obstruct(scene, obstacles)
    with frame_writer(out / "frames.mov", video.size, footage.fps) if settings.frames else nullcontext() as write:

        def photograph() -> None:
            if write:
                now = video.times[-1]
                opened = max(now - condition.exposure_us, video.times[-2:][0])
                earlier = np.linspace(opened, now, _BLUR_IMAGES * (opened < now), endpoint=False)
                exposed = [scene.render(t_us * 1e-6) for t_us in earlier]
                write(now, condition.photograph(scene.render(now * 1e-6, colour=True), exposed, noise))

        times = video.steps(settings.step_us, photograph)
        write_film(out / "events.h5", scene, times, condition.sensor(settings.sensor), pixels)
    with atomic_path(out / "times.txt") as scratch:
        np.savetxt(scratch, video.times, "%d")
    if len(footage.labels):
        labels = _as_seen(footage.labels[footage.labels["t"] <= video.times[-1]], scene, condition.scale, hide=True)
        labels = labels[labels["score"] > MIN_VISIBILITY]
        labels["score"] = 1
        write_boxes(out / "gt.txt", labels)
    if (found := footage.detections) is not None:
        write_boxes(out / "det.txt", _as_seen(found[found["t"] <= video.times[-1]], scene, condition.scale, hide=False))


def write_film(
    path: Path, scene: Scene, times_us: Iterable[int], sensor: SensorSettings, rng: np.random.Generator
) -> None:
    """Write a scene's events. Rendering, the sensor and the file have a thread each."""
    with closing(read_ahead(scene.film(times_us, sensor, rng, ahead=True), 2)) as events:
        write_events(path, in_order(events), scene.size)


def in_order(chunks: Iterable[Events]) -> Iterator[Events]:
    """Sort each chunk by time, as a camera would send it."""
    for events in chunks:
        offsets = events.t - events.t.min(initial=2**62)
        yield events[np.argsort(offsets.astype(np.min_scalar_type(offsets.max(initial=0))), kind="stable")]


def _as_seen(rows: Boxes, scene: Scene, scale: float, hide: bool) -> Boxes:
    """Shrink boxes and move them with the camera, and drop those that it leaves wholly outside.

    With `hide`, a score falls by the share of its box that is covered.
    """
    boxes, scores = ltwh(rows) * scale, rows["score"].copy()
    for actor in scene.actors if hide else ():
        for index, (left, top, width, height) in enumerate(boxes.round().astype(int).tolist()):
            behind = actor.cutout.alpha[max(top, 0) : max(top + height, 0), max(left, 0) : max(left + width, 0)]
            scores[index] *= 1 - behind.sum() / (255 * max(behind.size, 1))
    times, frame = np.unique(rows["t"], return_inverse=True)
    boxes[:, :2] += np.reshape([scene.camera(t_us * 1e-6)[:2, 2] for t_us in times], (-1, 2))[frame]
    inside = ((boxes[:, :2] < scene.size) & (boxes[:, :2] + boxes[:, 2:] > 0)).all(axis=1)
    return make_boxes(rows["t"], rows["id"], boxes, rows["class"], scores)[inside]
