"""Short labelled clips of event counts, simulated or cut from recordings. Both networks learn from these."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from spikemot_snn import datasets
from spikemot_snn.boxes import Boxes, make_boxes
from spikemot_snn.boxes.rows import scaled
from spikemot_snn.errors import InputError
from spikemot_snn.events import bin_events
from spikemot_snn.models.settings import pool_for
from spikemot_snn.simulation.generator import SceneGenerator
from spikemot_snn.simulation.scene import IGNORE
from spikemot_snn.simulation.sensor import SensorSettings
from spikemot_snn.timeline import Timeline


@dataclass(frozen=True)
class ClipShape:
    """One or more snippets of the same view, each of `slices` slices and `size` cells a side."""

    size: int
    slices: int
    labelled: tuple[int, ...]
    """The slices of each snippet at whose end the boxes are wanted."""
    starts_us: tuple[int, ...] = (0,)
    slice_us: int = 10_000
    grid: int = 432

    @property
    def duration_us(self) -> int:
        """From the start of the first snippet to the end of the last."""
        return self.starts_us[-1] + self.slices * self.slice_us

    def label_times(self, origin_us: int) -> list[int]:
        """The labelled times, snippet by snippet."""
        return [origin_us + start + (index + 1) * self.slice_us for start in self.starts_us for index in self.labelled]


@dataclass(frozen=True)
class Clip:
    """Counts are `[snippet, slice, 2, size, size]`, summed over `pool` pixels a side."""

    counts: NDArray[np.uint8]
    pool: int
    labels: list[Boxes]
    """The boxes at each labelled time, in cells. Their score is their visibility."""
    unlabelled: tuple[int, ...] = ()
    """Classes that may be in view without a box."""


class ClipSource(Protocol):
    """Draws a random clip."""

    def __call__(self, rng: np.random.Generator, shape: ClipShape) -> Clip: ...


@dataclass(frozen=True)
class SimulatedClips:
    """Random scenes through random sensors."""

    scenes: SceneGenerator

    def __call__(self, rng: np.random.Generator, shape: ClipShape) -> Clip:
        pool = 1 + int(rng.random() < 0.45 and shape.grid < 640)
        scene = self.scenes(rng, shape.size * pool, pool, shape.duration_us * 1e-6)
        sensor, origin = SensorSettings.random(rng), -shape.duration_us // 2
        counts = np.empty((len(shape.starts_us), shape.slices, 2, shape.size, shape.size), np.uint8)
        for snippet, start in zip(counts, shape.starts_us, strict=True):
            times = (origin + start + shape.slice_us * np.arange(shape.slices + 1)).tolist()
            for index, events in enumerate(scene.film(times, sensor, rng)):
                snippet[index] = bin_events(events, scene.size, times[index], shape.slice_us, 1, pool)[0]
        labels = [scaled(scene.boxes(t_us), 1 / pool) for t_us in shape.label_times(origin)]
        return Clip(counts, pool, labels, scene.backdrop.unlabelled)


class RecordedClips:
    """Windows of labelled recordings, most of them around an object."""

    def __init__(self, sequences: Sequence[datasets.Sequence]) -> None:
        self._sequences = [sequence for sequence in sequences if len(sequence.labels)]
        if not self._sequences:
            raise InputError("the recordings have no labels to train on")
        self._timelines = [Timeline(sequence.labels, sequence.times) for sequence in self._sequences]
        self._shares = np.array([len(sequence.labels) for sequence in self._sequences])

    def __call__(self, rng: np.random.Generator, shape: ClipShape) -> Clip:
        choice = rng.choice(len(self._sequences), p=self._shares / self._shares.sum())
        sequence, timeline = self._sequences[choice], self._timelines[choice]
        recording, focus = sequence.recording, sequence.labels[rng.integers(len(sequence.labels))]
        pool = pool_for(recording.sensor_size, shape.grid)
        # Outside the labelled time, objects have no boxes.
        first, last = timeline.times[0] - (min(shape.labelled) + 1) * shape.slice_us, timeline.times[-1]
        origin = int(max(first, min(focus["t"] - rng.integers(shape.duration_us), last - shape.duration_us)))
        middle = np.array([focus["left"] + focus["width"] / 2, focus["top"] + focus["height"] / 2]) / pool
        room = np.maximum(np.array(recording.sensor_size) // pool - shape.size, 0)
        left, top = np.clip(middle - rng.uniform(0.1, 0.9, 2) * shape.size, 0, room).astype(int)
        counts = np.zeros((len(shape.starts_us), shape.slices, 2, shape.size, shape.size), np.uint8)
        for snippet, start in zip(counts, shape.starts_us, strict=True):
            events = recording.window(origin + start, origin + start + shape.slices * shape.slice_us)
            whole = bin_events(events, recording.sensor_size, origin + start, shape.slice_us, shape.slices, pool)
            view = whole[..., top : top + shape.size, left : left + shape.size]
            snippet[..., : view.shape[-2], : view.shape[-1]] = view
        regions = np.zeros((0, 4)) if sequence.ignore is None else sequence.ignore
        labels = []
        for t_us in shape.label_times(origin):
            rows = timeline.at(t_us)
            rows["score"] = 1
            known = timeline.covers(t_us)
            rows = rows if known else rows[:0]
            ignored = make_boxes(t_us, -1, regions if known else [[0, 0, *recording.sensor_size]], IGNORE, 1.0)
            labels.append(scaled(np.concatenate([rows, ignored]), 1 / pool, -left, -top))
        return Clip(counts, pool, labels)
