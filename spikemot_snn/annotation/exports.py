"""The files that other programs read: a labelled sequence folder, and an archive for CVAT."""

import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO

from spikemot_snn.annotation.labels import Label, Labels
from spikemot_snn.boxes import class_name
from spikemot_snn.boxes.mot import PEDESTRIAN
from spikemot_snn.boxes.sampling import Times
from spikemot_snn.files import atomic_path


def _exported(labels: Labels, frame: int) -> list[Label]:
    """One box for each identity, since scoring refuses more: the oldest, until review settles it."""
    return sorted({label.track: label for label in reversed(labels.in_frame(frame).values())}.values())


def _sides(label: Label) -> str:
    return ",".join(f"{side:.2f}" for side in label.box)


class SequenceFiles:
    """Keeps `gt.txt` and `times.txt` equal to the labels. An edit formats only the frames that it touches."""

    def __init__(self, folder: Path, labels: Labels, times: Times) -> None:
        self._folder, self._labels, self._times = folder, labels, times
        self._lines: dict[int, tuple[bytes, bytes]] = {}
        self._format(labels.frames())
        self.set_aside = [
            path.rename(path.with_name(f"{name}.{path.stat().st_mtime_ns}.bak"))
            for name, text in self._texts().items()
            if (path := folder / name).exists() and path.read_bytes() != b"".join(text)
        ]
        """Copies of files that differed from the labels: somebody may have edited them since the last session."""
        self.update([])

    def frames(self) -> list[int]:
        """The frames that count as labelled."""
        return sorted(self._lines)

    def update(self, frames: Iterable[int]) -> None:
        self._format(frames)
        for name, text in self._texts().items():
            with atomic_path(self._folder / name) as scratch, scratch.open("wb", buffering=1 << 18) as file:
                file.writelines(text)

    def _format(self, frames: Iterable[int]) -> None:
        for frame in frames:
            t, tracks = self._times[frame], self._labels.tracks
            rows = [
                f"{t},{label.track},{_sides(label)},{tracks[label.track].class_number}\n"
                for label in _exported(self._labels, frame)
            ]
            if rows or frame in self._labels.seen:
                self._lines[frame] = b"%d\n" % t, "".join(rows).encode()
            else:
                self._lines.pop(frame, None)

    def _texts(self) -> dict[str, list[bytes]]:
        lines = [self._lines[frame] for frame in self.frames()]
        return {name: [line[n] for line in lines] for n, name in enumerate(("times.txt", "gt.txt"))}


def write_cvat(file: Path | IO[bytes], labels: Labels, times: Times, pictures: Iterable[bytes] = ()) -> None:
    """Write an archive in CVAT's "MOT 1.1" format, with a PNG for each frame if `pictures` has them."""
    highest = max([6, *(track.class_number for track in labels.tracks.values())])
    # Pedestrians go first, since MOTChallenge's tools take class 1 for them.
    classes = sorted(range(highest + 1), key=lambda number: number != PEDESTRIAN)
    rows = [
        f"{frame + 1},{label.track},{_sides(label)},1,{classes.index(labels.tracks[label.track].class_number) + 1},1\n"
        for frame in sorted(labels.frames())
        for label in _exported(labels, frame)
    ]
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("gt/gt.txt", "".join(rows))
        archive.writestr("gt/labels.txt", "".join(f"{class_name(number)}\n" for number in classes))
        archive.writestr("gt/times.txt", "".join(f"{t}\n" for t in times))
        for number, picture in enumerate(pictures, 1):
            archive.writestr(f"img1/{number:06d}.png", picture)
