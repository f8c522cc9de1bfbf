"""FE108 and its extension FE240hz, which follow one object."""

from collections.abc import Iterator
from pathlib import Path
from typing import Self

import numpy as np

from spikemot_snn.boxes import Boxes, make_boxes, read_regions
from spikemot_snn.boxes.sampling import Times
from spikemot_snn.datasets.sequence import Sequence, split_of, upwards
from spikemot_snn.errors import InputError

_LABELS = "groundtruth_rect.txt"


def _lines(path: Path) -> list[list[str]]:
    return [line.split() for line in path.read_text("utf-8-sig", "replace").splitlines()]


class Fe108Sequence(Sequence):
    """`SEQ/events.aedat4` and `SEQ/groundtruth_rect.txt`, with a line `SEQ START` in a `pair.txt` above.

    Label row i belongs to the recording's frame START + i, or to line i of a `times.txt` beside the labels.
    The object has identity 1 and class 0.
    """

    layout = "fe108"
    title = "FE108 or FE240hz"
    source = "FE108 and FE240hz are at https://zhangjiqing.com/dataset/"

    @classmethod
    def find(cls, folder: Path, names: frozenset[str]) -> Iterator[Self]:
        if _LABELS in names:
            name = folder.resolve().name
            lists = {split: upwards(folder, f"{split}.txt") for split in ("train", "test")}
            listed = next((split for split, path in lists.items() if path and [name] in _lines(path)), None)
            yield cls(name, folder, folder / "events.aedat4", folder / _LABELS, listed or split_of(folder))

    def _read_labels(self, path: Path) -> Boxes:
        sides, times = read_regions(path), self.times
        present = (sides[:, 2:] > 0).all(axis=1)
        return make_boxes(times[present], 1, sides[present])

    def _listed_times(self) -> Times:
        count = len(read_regions(self.require(self.folder / _LABELS)))
        times = super()._listed_times()
        if times is None:
            pairs = self.require(upwards(self.folder, "pair.txt") or self.folder.parent / "pair.txt")
            starts = [line[1] for line in _lines(pairs) if len(line) == 2 and line[0] == self.folder.resolve().name]
            if not (starts and starts[0].isdecimal()):
                raise InputError(f"{pairs} has no line that gives the first frame of {self.name}")
            self.require(self.events_path)
            times = self.frames.times[int(starts[0]) :]
        if count > len(times):
            raise InputError(
                f"{self.labels_path} has {count} rows for {len(times)} frames; "
                "for labels at 240 Hz, list their times in a times.txt beside it"
            )
        return np.asarray(times[:count])
