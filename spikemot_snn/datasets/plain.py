"""Folders of one's own recordings."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Self

from spikemot_snn.datasets.sequence import Sequence, split_of
from spikemot_snn.errors import InputError
from spikemot_snn.events import SUFFIXES
from spikemot_snn.events.names import SQUEEZED_NAMES
from spikemot_snn.tables import open_table

_TEXT = (".txt", ".csv", ".tsv")


def events_file(folder: Path, names: frozenset[str]) -> Path | None:
    """The folder's `events.*`."""
    found = sorted(name for name in names if name.lower() in {f"events{suffix}" for suffix in SUFFIXES})
    if len(found) > 1:
        raise InputError(f"{folder} holds {' and '.join(found)}; keep one, or name the one to use")
    return folder / found[0] if found else None


class PlainSequence(Sequence):
    """`SEQ/events.*` with `gt.txt`, and optionally `det.txt`, `times.txt` and `ignore.txt`."""

    layout = "plain"
    title = "a plain folder"
    source = "a sequence is a folder with events.* and gt.txt, or a recording NAME.* with NAME_gt.txt"

    @classmethod
    def find(cls, folder: Path, names: frozenset[str]) -> Iterator[Self]:
        if events := events_file(folder, names):
            yield cls.of(events)

    @classmethod
    def of(cls, events: Path) -> Self:
        folder = events.parent
        labels = (folder / name for name in ("gt.txt", "gt.csv", "gt/gt.txt"))
        return cls(folder.resolve().name, folder, events, next(filter(Path.is_file, labels), None), split_of(folder))


class LooseSequence(PlainSequence):
    """Recordings side by side: `NAME.*` with `NAME_gt.txt` or `NAME.txt`, and optionally `NAME_times.txt` and so on."""

    @classmethod
    def find(cls, folder: Path, names: frozenset[str]) -> Iterator[Self]:
        files = [folder / name for name in sorted(names) if Path(name).suffix.lower() in SUFFIXES]
        binary = {file.stem for file in files if file.suffix.lower() not in _TEXT}
        for file in files:
            # Most text files are something else, such as the tracks of the recording that they are named after.
            if file.suffix.lower() not in _TEXT or (file.stem not in binary and cls.of(file).labels_path):
                yield cls.of(file, names)

    @classmethod
    def of(cls, events: Path, names: frozenset[str] = frozenset()) -> Self:
        """A plain `NAME.txt` counts only among a listed folder's `names`: beside one named file, it is often tracks."""
        marked = (events.with_name(events.stem + ending) for ending in ("_gt.txt", "_gt.csv", ".gt.txt"))
        labels = next(filter(Path.is_file, marked), None)
        if labels is None and events.suffix.lower() not in _TEXT:
            namesakes = (path for path in map(events.with_suffix, _TEXT) if path.name in names)
            labels = next(filter(_may_be_labels, namesakes), None)
        return cls(events.stem, events.parent, events, labels, split_of(events.parent))

    def beside(self, name: str) -> Path | None:
        return super().beside(f"{self.events_path.stem}_{name}")


def _may_be_labels(path: Path) -> bool:
    """A text file named like a recording is often the same events, exported."""
    with suppress(InputError):  # Damaged labels are reported when they are read.
        table = open_table(path, known=SQUEEZED_NAMES, min_columns=4)
        return len(table.names or range(table.width)) not in (4, 5)
    return path.is_file()


def with_labels(sequence: Sequence, labels: Path) -> Sequence:
    """The sequence's recording, with a box file in place of its own labels."""
    if not labels.is_file():
        raise InputError(f"{labels} does not exist")
    options = {**sequence.defaults, **sequence.options, "sensor_size": sequence.recording.stated_size}
    return PlainSequence(sequence.name, labels.parent, sequence.events_path, labels, sequence.split, options)
