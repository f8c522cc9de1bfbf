"""One labelled recording. Each data set is a subclass that says where its files are and how its labels read."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from spikemot_snn.boxes import CLASS_NAMES, Boxes, read_boxes, read_regions, read_times
from spikemot_snn.boxes.sampling import Times, steady_frames, typical_step
from spikemot_snn.errors import InputError
from spikemot_snn.events import Recording, SensorSize, open_recording
from spikemot_snn.events.frames import AedatFrames, Frames


@dataclass(eq=False)
class Sequence(ABC):
    """A recording with its labels. Each file is read when it is first asked for.

    `options` go to `open_recording`. With `native_labels`, classes and identities stay as the publisher gives them.
    """

    name: str
    folder: Path
    events_path: Path
    labels_path: Path | None
    split: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    native_labels: bool = False

    layout: ClassVar[str]
    title: ClassVar[str]
    source: ClassVar[str]  # Completes the message about a missing file.
    classes: ClassVar[Mapping[str, str | None]] = {}  # The publisher's classes in order, each with ours or None.
    camera_size: ClassVar[SensorSize | None] = None  # For files that state none.
    defaults: ClassVar[Mapping[str, Any]] = {}  # What else `open_recording` cannot learn from the file.

    @classmethod
    @abstractmethod
    def find(cls, folder: Path, names: frozenset[str]) -> Iterator[Self]:
        """The sequences that lie directly in `folder`, which holds `names`."""

    @cached_property
    def recording(self) -> Recording:
        options = {**self.defaults, **self.options}
        recording = open_recording(self.require(self.events_path), **options)
        recording.stated_size = recording.stated_size or self.camera_size
        return recording

    @cached_property
    def labels(self) -> Boxes:
        """Box rows sorted by time, on the recording's clock, with DSEC-MOT's class numbers."""
        rows = self._native
        if self.native_labels or not self.classes:
            return rows
        ours = np.array([-1 if name is None else CLASS_NAMES.index(name) for name in self.classes.values()])
        if len(unknown := rows["class"][(rows["class"] < 0) | (rows["class"] >= len(ours))]):
            raise InputError(f"{self.labels_path} has class {unknown[0]}, which is not one of {self.title}'s")
        rows = rows[ours[rows["class"]] >= 0]
        rows["class"] = ours[rows["class"]]
        return np.asarray(rows)

    @cached_property
    def times(self) -> Times:
        """The labelled times, those of empty frames too.

        Unless the data set lists them, the labels' own rate is continued through the whole recording.
        """
        listed = self._listed_times()
        if listed is not None:
            return listed
        labelled = np.unique(self._native["t"])
        if (period := typical_step(np.diff(labelled))) is None:
            return labelled
        start, end = self.recording.start_us, self.recording.end_us
        try:
            steady = steady_frames(labelled, period, np.array([start]), end - start)
        except InputError:  # Labels without a steady rate say nothing of the times between them.
            return labelled
        return np.union1d(labelled, steady[(steady >= start) & (steady <= end)])

    @cached_property
    def ignore(self) -> NDArray[np.float64] | None:
        """Regions `[N, 4]` that were left unlabelled."""
        return read_regions(path) if (path := self.beside("ignore.txt")) else None

    @cached_property
    def detections(self) -> Boxes | None:
        """Public detections, where the sequence has some."""
        path = self.beside("det.txt") or self.beside("det/det.txt")
        return read_boxes(path) if path else None

    @property
    def frames(self) -> Frames:
        """The frames that were recorded with the events."""
        if self.events_path.suffix.lower() != ".aedat4":
            raise InputError(f"{self.events_path} comes with no frames; put frames.* or video.* beside events.*")
        return AedatFrames(self.events_path)

    @property
    def class_names(self) -> tuple[str, ...]:
        return tuple(self.classes) if self.native_labels and self.classes else CLASS_NAMES

    def labels_at(self, t_us: int) -> Boxes:
        """A copy of the labels that have exactly this time."""
        first, last = np.searchsorted(self._label_times, [t_us, t_us + 1])
        return self.labels[first:last].copy()

    def beside(self, name: str) -> Path | None:
        """An optional file of this sequence."""
        return path if (path := self.folder / name).is_file() else None

    def require(self, path: Path) -> Path:
        if not path.exists():
            raise InputError(f"{path} is missing; {self.source}")
        return path

    @cached_property
    def _label_times(self) -> Times:
        return np.ascontiguousarray(self.labels["t"])

    @cached_property
    def _native(self) -> Boxes:
        if self.labels_path is None:
            raise InputError(f"{self.events_path} has no labels; {self.source}")
        return self._read_labels(self.require(self.labels_path))

    def _read_labels(self, path: Path) -> Boxes:
        return read_boxes(path)

    def _listed_times(self) -> Times | None:
        return read_times(path) if (path := self.beside("times.txt")) else None


def split_of(folder: Path) -> str | None:
    """`train`, `val` or `test`, if the folder or one just above it is named like `train`, `val_b` or `testing`."""
    for name in reversed(folder.absolute().parts[-3:]):
        word, _, part = name.lower().replace("-", "_").partition("_")
        if word in _SPLITS and len(part) <= len("twilight"):
            return _SPLITS[word]
    return None


_SPLITS = {"train": "train", "training": "train", "val": "val", "validation": "val", "test": "test", "testing": "test"}


def upwards(folder: Path, *names: str) -> Path | None:
    """The nearest of `names` in `folder` or up to three levels above it."""
    folder = folder.absolute()
    paths = (parent / name for parent in (folder, *folder.parents[:3]) for name in names)
    return next((path for path in paths if path.exists()), None)
