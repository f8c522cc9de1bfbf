"""Prophesee's Gen1 and 1Mpx, and eTraM: `NAME_td.*` beside `NAME_bbox.npy`, in a folder for each split."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import ClassVar, Self

import numpy as np

from spikemot_snn.boxes import Boxes
from spikemot_snn.boxes.sampling import Times
from spikemot_snn.datasets.label_arrays import read_label_array
from spikemot_snn.datasets.sequence import Sequence, split_of
from spikemot_snn.errors import InputError
from spikemot_snn.events import Events, open_recording

_LABELS = "_bbox.npy"
_GEN1_SIZE = (304, 240)


class _PairSequence(Sequence):
    ending: ClassVar[str] = "_td.dat"
    camera_size = (1280, 720)

    @classmethod
    def find(cls, folder: Path, names: frozenset[str]) -> Iterator[Self]:
        if not any(name.endswith(_LABELS) for name in names):
            return
        stems = {name.removesuffix(end) for name in names for end in (cls.ending, _LABELS) if name.endswith(end)}
        recordings = sorted(name for name in names if name.endswith(cls.ending))
        if cls._recorded(folder / recordings[0]) if recordings else not any("_td." in name for name in names):
            for stem in sorted(stems):
                labels = folder / (stem + _LABELS) if stem + _LABELS in names else None
                yield cls(stem, folder, folder / (stem + cls.ending), labels, split_of(folder))

    @classmethod
    def _recorded(cls, path: Path) -> bool:
        """Whether this data set's camera made the file."""
        return True

    def require(self, path: Path) -> Path:
        if not path.exists() and not any(self.folder.glob("*_td.*")):  # Labels alone do not tell the three apart.
            sources = "; ".join(kind.source for kind in (Gen1Sequence, MegapixelSequence, EtramSequence))
            raise InputError(f"{self.folder} holds labels but no recordings (NAME_td.dat or NAME_td.h5); {sources}")
        return super().require(path)

    def beside(self, name: str) -> Path | None:
        return super().beside(f"{self.events_path.name.removesuffix(self.ending)}_{name}")

    def _read_labels(self, path: Path) -> Boxes:
        return read_label_array(path)


def _is_gen1(path: Path) -> bool:
    recording = open_recording(path)
    if recording.stated_size:
        return recording.stated_size == _GEN1_SIZE
    events = next(recording.chunks(), Events.empty())
    return bool(events.x.max(initial=0) < _GEN1_SIZE[0] and events.y.max(initial=0) < _GEN1_SIZE[1])


class Gen1Sequence(_PairSequence):
    """Its `track_id` may not follow objects, so each box gets an identity of its own."""

    layout = "gen1"
    title = "Prophesee Gen1"
    source = "Gen1 is at https://www.prophesee.ai/2020/01/24/prophesee-gen1-automotive-detection-dataset/"
    classes: ClassVar[Mapping[str, str | None]] = {"car": "car", "pedestrian": "pedestrian"}
    camera_size = _GEN1_SIZE

    @classmethod
    def _recorded(cls, path: Path) -> bool:
        return _is_gen1(path)

    def _read_labels(self, path: Path) -> Boxes:
        rows = read_label_array(path)
        if not self.native_labels:
            rows["id"] = np.arange(1, len(rows) + 1)
        return rows

    def _listed_times(self) -> Times | None:
        """Labels come at 1 to 4 Hz, so a time without any is not known to be empty."""
        listed = super()._listed_times()
        return np.unique(self._native["t"]) if listed is None else listed


class MegapixelSequence(_PairSequence):
    layout = "1mpx"
    title = "Prophesee 1Mpx"
    source = "1Mpx is at https://www.prophesee.ai/2020/11/24/automotive-megapixel-event-based-dataset/"
    classes: ClassVar[Mapping[str, str | None]] = {
        "pedestrian": "pedestrian",
        "two wheeler": "motorcycle",
        **{name: name for name in ("car", "truck", "bus")},
        "traffic sign": None,
        "traffic light": None,
    }

    @classmethod
    def _recorded(cls, path: Path) -> bool:
        return not _is_gen1(path)


class EtramSequence(_PairSequence):
    layout = "etram"
    title = "eTraM"
    source = "eTraM is at https://eventbasedvision.github.io/eTraM/"
    ending = "_td.h5"
    classes: ClassVar[Mapping[str, str | None]] = {
        **{name: name for name in ("pedestrian", "car", "bicycle", "bus")},
        "motorbike": "motorcycle",
        "truck": "truck",
        "tram": "train",
        "wheelchair": "pedestrian",
    }
