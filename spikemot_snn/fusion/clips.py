"""Training clips that have frames beside their events. Each slice is one of equation 1's intervals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from tqdm import tqdm

from spikemot_snn import datasets
from spikemot_snn.boxes.rows import Boxes, make_boxes, scaled
from spikemot_snn.errors import InputError
from spikemot_snn.events import bin_events
from spikemot_snn.fusion.network import pooled_frame
from spikemot_snn.fusion.sources import FrameSource
from spikemot_snn.models.settings import pool_for
from spikemot_snn.simulation.conditions import Condition
from spikemot_snn.simulation.generator import SceneGenerator
from spikemot_snn.simulation.scene import IGNORE, Backdrop
from spikemot_snn.simulation.sensor import Image, Sensor, SensorSettings
from spikemot_snn.timeline import Timeline
from spikemot_snn.training.clips import Clip, ClipShape

_STEP_US = 17_000
_MAX_LAG_US = 10_000
"""A frame falls anywhere within a slice, and the detector sees only the slices that ended before it."""


@dataclass(frozen=True)
class FramedClip(Clip):
    """Each snippet is three intervals, followed by a BGR frame in cells. The labels are the frame's."""

    frames: tuple[Image, ...] = ()


class VisibleScenes(SceneGenerator):
    """Scenes in which photographed objects have boxes before a fixed camera too: they make no events, but are seen."""

    def _mosaic(self, rng: np.random.Generator, size: int, unit: int, empty: bool, moving: bool) -> Backdrop:
        return super()._mosaic(rng, size, unit, empty, moving=True)


def random_condition(rng: np.random.Generator) -> Condition:
    """Daylight in two of five draws. Otherwise one hard case, or now and then several, of random severity."""
    return Condition(
        darkness=rng.uniform(0.4, 1.15) * (rng.random() < 0.3),
        scale=rng.uniform(0.45, 0.75) if rng.random() < 0.22 else 1.0,
        cover=rng.uniform(0.1, 0.4) * (rng.random() < 0.22),
    )


@dataclass(frozen=True)
class FramedScenes:
    """Random scenes in random conditions, through a random event sensor and a frame camera."""

    scenes: SceneGenerator

    def __call__(self, rng: np.random.Generator, shape: ClipShape) -> FramedClip:
        condition = random_condition(rng)
        pool = 1 + int(condition.scale == 1 and rng.random() < 0.5 and shape.grid < 640)
        size = shape.size * pool
        scene = self.scenes(rng, round(size / condition.scale), pool, (shape.duration_us + 2 * _MAX_LAG_US) * 1e-6)
        scene, condition = condition.obstruct(scene, rng), replace(condition, scale=size / scene.size[0])
        settings = SensorSettings.random(rng)
        settings = condition.sensor(replace(settings, latency_us=min(settings.latency_us, 2_000)))
        now, steps = -shape.duration_us // 2, math.ceil(shape.slice_us / _STEP_US)
        greys = {now: condition.shrink(scene.render(now * 1e-6))}
        sensor = Sensor(greys[now], now, settings, rng)
        counts = np.zeros((shape.duration_us // shape.slice_us, 2, shape.size, shape.size), np.uint8)
        ends, frames, labels = [start // shape.slice_us + shape.slices for start in shape.starts_us], [], []
        for end, total in enumerate(counts, 1):
            start = now
            for now in np.linspace(start, start + shape.slice_us, steps + 1)[1:].round().astype(int).tolist():
                greys[now] = condition.shrink(scene.render(now * 1e-6))
                made = bin_events(sensor.see(greys[now], now), (size, size), start, shape.slice_us, 1, pool)[0]
                total += np.minimum(made, 255 - total)
            if end in ends:
                taken = now + int(rng.integers(_MAX_LAG_US))
                exposed = [grey for t_us, grey in greys.items() if t_us >= taken - condition.exposure_us]
                image = _tinted(condition.shrink(scene.render(taken * 1e-6, colour=True)), rng)
                frames.append(pooled_frame(condition.photograph(image, exposed, rng), pool))
                labels.append(scaled(scene.boxes(taken), condition.scale / pool))
        snippets = np.stack([counts[end - shape.slices : end] for end in ends])
        return FramedClip(snippets, pool, labels, scene.backdrop.unlabelled, tuple(frames))


class FramedRecordings:
    """Windows of labelled recordings that have frames. Those are held in memory as JPEG, at the detector's size."""

    def __init__(self, sequences: Sequence[datasets.Sequence], grid: int) -> None:
        self._shots: list[tuple[datasets.Sequence, int, Any, Boxes]] = []
        for sequence in sequences:
            timeline, pool = Timeline(sequence.labels, sequence.times), pool_for(sequence.recording.sensor_size, grid)
            for t_us, frame in tqdm(FrameSource().open(sequence.recording), sequence.name, leave=False, disable=None):
                if timeline.covers(t_us):
                    packed = cv2.imencode(".jpg", pooled_frame(frame, pool), [cv2.IMWRITE_JPEG_QUALITY, 95])[1]
                    self._shots.append((sequence, t_us, packed, timeline.at(t_us)))
        if not any(len(rows) for *_, rows in self._shots):
            raise InputError("none of the recordings' frames has a label")

    def __call__(self, rng: np.random.Generator, shape: ClipShape) -> FramedClip:
        sequence, t_us, packed, rows = self._shots[rng.integers(len(self._shots))]
        recording, frame = sequence.recording, np.asarray(cv2.imdecode(packed, cv2.IMREAD_COLOR))
        size, pool = recording.sensor_size, pool_for(recording.sensor_size, shape.grid)
        start = t_us - int(rng.integers(_MAX_LAG_US)) - shape.slices * shape.slice_us
        counts = bin_events(recording.window(start, t_us), size, start, shape.slice_us, shape.slices, pool)
        top, left = (int(rng.integers(max(side - shape.size, 0) + 1)) for side in frame.shape[:2])
        window = slice(top, top + shape.size), slice(left, left + shape.size)
        padding = [(0, max(shape.size - side, 0)) for side in frame.shape[:2]]
        counts, frame = (
            np.pad(counts[..., *window], [(0, 0), (0, 0), *padding]),
            np.pad(frame[window], [*padding, (0, 0)]),
        )
        ignored = make_boxes(t_us, -1, [] if sequence.ignore is None else sequence.ignore, IGNORE)
        rows = scaled(np.concatenate([rows, ignored]), 1 / pool)
        rows["left"], rows["top"], rows["score"] = rows["left"] - left, rows["top"] - top, 1
        return FramedClip(counts[None], pool, [rows], (), (frame,))


def _tinted(image: Image, rng: np.random.Generator) -> Image:
    """Another white balance, saturation and turn of hue."""
    grey = np.full((3, 3), 1 / 3)
    turn: Any = cv2.Rodrigues(np.full(3, rng.normal(0, 0.25)))[0]
    mix = np.diag(rng.normal(1, 0.06, 3)) @ (grey + rng.uniform(0.5, 1.4) * (turn - grey))
    tinted: Image = cv2.transform(image, mix)
    return tinted
