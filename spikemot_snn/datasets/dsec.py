"""DSEC-MOT and DSEC-Detection, which label the same recordings."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Self

import numpy as np

from spikemot_snn.boxes import Boxes, read_times
from spikemot_snn.boxes.sampling import Times
from spikemot_snn.datasets.label_arrays import read_label_array
from spikemot_snn.datasets.sequence import Sequence, split_of, upwards
from spikemot_snn.events import Recording
from spikemot_snn.events.frames import Frames, numbered_images

# Table 3 of the SpikeMOT paper. DSEC's own train and test folders divide the recordings differently.
MOT_SPLITS = {
    "train": (
        *("interlaken_00_a", "interlaken_00_b", "interlaken_00_c", "interlaken_00_e", "zurich_city_01_d"),
        *("zurich_city_01_e", "zurich_city_04_b", "zurich_city_09_c", "zurich_city_09_d", "zurich_city_14_b"),
    ),
    "test": ("interlaken_00_d", "zurich_city_00_b"),
}
_EVENTS = ("events/left/events.h5", "events_left/events.h5", "{}_events_left/events.h5")
_TIMESTAMPS = (
    *("images/timestamps.txt", "{}_image_timestamps.txt", "image_timestamps/{}_image_timestamps.txt"),
    "image_timestamps.txt",
)
_RECTIFIED_IMAGES = ("images/left/rectified", "images_rectified_left", "{}_images_rectified_left")
_DSEC = "recordings are at https://dsec.ifi.uzh.ch/dsec-datasets/download/"


def _first(folder: Path, patterns: tuple[str, ...]) -> Path:
    """The first of these files that exists, or else the first."""
    paths = [folder / pattern.format(folder.resolve().name) for pattern in patterns]
    return next(filter(Path.exists, paths), paths[0])


class _DsecSequence(Sequence):
    """The option `rectify=True` applies the `rectify_map.h5` beside the events."""

    camera_size = (640, 480)

    @cached_property
    def recording(self) -> Recording:
        if self.options.get("rectify") is True:
            self.require(self.events_path.with_name("rectify_map.h5"))
        return super().recording

    @property
    def frames(self) -> Frames:
        """DSEC-Detection's images in the event camera's view if present, else the frame camera's rectified ones."""
        images = self.require(_first(self.folder, ("images/left/distorted", *_RECTIFIED_IMAGES)))
        return numbered_images(images, read_times(self.require(_first(self.folder, _TIMESTAMPS))), first=0)

    def _listed_times(self) -> Times | None:
        """The image times, if those are what the labels follow."""
        if not (path := _first(self.folder, _TIMESTAMPS)).exists():
            return None
        times = read_times(path)
        return times if self.labels_path is None or np.isin(self._native["t"], times).all() else None


class DsecMotSequence(_DsecSequence):
    """`SEQ/events/left/events.h5` or `SEQ/events_left/events.h5`, with `annotations/{train,test}/SEQ.txt` above."""

    layout = "dsec-mot"
    title = "DSEC-MOT"
    source = f"labels are at https://github.com/CASR-HKU/DSEC-MOT and {_DSEC}"

    @classmethod
    def find(cls, folder: Path, names: frozenset[str]) -> Iterator[Self]:
        if (events := _first(folder, _EVENTS)).exists():
            name = folder.resolve().name
            places = (f"annotations/{part}{name}.txt" for part in ("train/", "test/", ""))
            yield cls._named(name, folder, events, upwards(folder, f"{name}.txt", *places))

    @classmethod
    def expected(cls, root: Path) -> Iterator[Self]:
        """A sequence for each label file under `root`, whether or not its recording has been downloaded."""
        for labels in sorted(root.glob("annotations/*/*_[0-9][0-9]_?.txt")):
            yield cls._named(labels.stem, root / labels.stem, root / labels.stem / _EVENTS[0], labels)

    @classmethod
    def _named(cls, name: str, folder: Path, events: Path, labels: Path | None) -> Self:
        split = next((split for split, members in MOT_SPLITS.items() if name in members), None)
        return cls(name, folder, events, labels, split or split_of(labels.parent if labels else folder))


class DsecDetectionSequence(_DsecSequence):
    """`{train,test}/SEQ/object_detections/left/tracks.npy` beside the recording."""

    layout = "dsec-detection"
    title = "DSEC-Detection"
    source = f"labels are at https://dsec.ifi.uzh.ch/dsec-detection/ and {_DSEC}"
    classes: ClassVar[Mapping[str, str | None]] = {
        "pedestrian": "pedestrian",
        "rider": "pedestrian",
        **{name: name for name in ("car", "bus", "truck", "bicycle", "motorcycle", "train")},
    }

    @classmethod
    def find(cls, folder: Path, names: frozenset[str]) -> Iterator[Self]:
        events, labels = _first(folder, _EVENTS), folder / "object_detections/left/tracks.npy"
        if events.exists() or labels.exists():
            yield cls(folder.resolve().name, folder, events, labels if labels.exists() else None, split_of(folder))

    def _read_labels(self, path: Path) -> Boxes:
        return read_label_array(path)
