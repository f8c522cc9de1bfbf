"""The RGB-Event MOT benchmark, as section 3.3 of its paper describes it. It has not been released."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from spikemot_snn.boxes import Boxes, read_boxes
from spikemot_snn.boxes.mot import frame_rate, frame_times
from spikemot_snn.boxes.sampling import Times
from spikemot_snn.datasets.plain import events_file
from spikemot_snn.datasets.sequence import Sequence, split_of
from spikemot_snn.errors import InputError
from spikemot_snn.events.frames import Frames, numbered_images
from spikemot_snn.tables import open_table

# Table 3 of the paper.
_TRAIN, _TEST = ("01", "02", "04", "08", "09", "11"), ("03", "05", "06", "07", "10", "12")
_AT_30_FPS = ("09", "10", "11", "12")
_BARE_FORMATS = (".txt", ".csv", ".npy", ".npz")


class RgbEventSequence(Sequence):
    """MOT20's folders, `SEQ/gt/gt.txt` and `SEQ/img1/`, with `SEQ/events.*`.

    The paper numbers neither its classes nor its folders. Classes are taken to count from 1 in the order that it
    names them, and boxes to count pixels from 1, as its events do.
    """

    layout = "rgb-event"
    title = "RGB-Event MOT"
    source = "the benchmark is unreleased; a sequence is a folder with events.*, gt/gt.txt and img1/"
    classes: ClassVar[Mapping[str, str | None]] = {
        "unused": None,
        "pedestrian": "pedestrian",
        "vehicle": "car",
        "truck": "truck",
        "two-wheels": "motorcycle",
    }
    camera_size = (1280, 800)
    defaults: ClassVar[Mapping[str, Any]] = {"origin": 1, "unnamed_columns": "xypt"}

    @classmethod
    def find(cls, folder: Path, names: frozenset[str]) -> Iterator[Self]:
        if events := events_file(folder, names):
            name = folder.resolve().name
            labels = next(filter(Path.is_file, (folder / "gt/gt.txt", folder / "gt.txt")), None)
            split = split_of(folder) or ("train" if name in _TRAIN else "test" if name in _TEST else None)
            yield cls(name, folder, events, labels, split)

    def is_certain(self) -> bool:
        """Whether the files could not be a plain folder's: bare events, and ten columns with a class last."""
        if self.events_path.suffix.lower() not in _BARE_FORMATS or self.labels_path != self.folder / "gt/gt.txt":
            return False
        table = open_table(self.folder / "gt/gt.txt", known=(), min_columns=6)
        return table.width == 10 and all(
            column[0] in allowed
            for column, allowed in zip(next(table.chunks([7, 8, 9], 1)), ([-1], [-1], [1, 2, 3, 4]), strict=True)
        )

    @property
    def frames(self) -> Frames:
        return numbered_images(self.require(self.folder / "img1"), self.times, first=1)

    def _read_labels(self, path: Path) -> Boxes:
        rows = read_boxes(path, "mot", times=super()._listed_times(), fps=self._fps())
        rows["left"] -= 1
        rows["top"] -= 1
        if (rows["class"] == 0).any():
            raise InputError(f"{path} has class 0, but {self.title}'s are taken to be 1 to 4")
        return rows

    def _listed_times(self) -> Times:
        listed = super()._listed_times()
        if listed is not None:
            return listed
        last_us = self._native["t"].max(initial=0) if self.labels_path else 0
        images = [int(file.stem) for file in self.folder.glob("img1/*") if file.stem.isdecimal()]
        count = max([round(last_us * self._fps() / 1e6) + 1, *images])
        return frame_times(self.folder, np.arange(1, count + 1), None, self._fps())

    def _fps(self) -> float:
        return frame_rate(self.folder / "gt/gt.txt") or (30 if self.name in _AT_30_FPS else 24)
