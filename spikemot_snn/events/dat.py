"""Prophesee's DAT files, in which the Gen1 and 1Mpx data sets come."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from faery.extension import dat

from spikemot_snn.errors import InputError
from spikemot_snn.events.cameras import gathered, prophesee_header
from spikemot_snn.events.columns import MAX_SIDE, Array, Events, SensorSize, binary_polarity
from spikemot_snn.events.tables import Table, TableRecording

_EVENT_BYTES = 8
_CHANGE_TYPES = (0x00, 0x0C)


def _decode(path: Path) -> Iterator[Events]:
    with dat.Decoder(path, (MAX_SIDE, MAX_SIDE), "dat2") as decoder:
        for events in gathered(decoder):
            yield Events(events.t, events.x, events.y, binary_polarity(events.p))


class _Excerpts:
    """Rows from anywhere in the file. The decoder cannot seek, so it is given a short file with just those rows."""

    def __init__(self, file: BinaryIO, header: bytes, count: int, scratch: Path) -> None:
        self.file, self.header, self.count, self.scratch = file, header, count, scratch

    def __len__(self) -> int:
        return self.count

    def times(self, first: int, last: int) -> Array:
        return self.rows(first, last).t

    def rows(self, first: int, last: int) -> Events:
        self.file.seek(len(self.header) + first * _EVENT_BYTES)
        self.scratch.write_bytes(self.header + self.file.read((last - first) * _EVENT_BYTES))
        try:
            return Events.concatenate(_decode(self.scratch))
        finally:
            self.scratch.unlink()  # Writing over a file would make ext4 flush it to disk.

    def near(self, time_us: int) -> tuple[int, int]:
        return 0, self.count


class DatRecording(TableRecording):
    format = "DAT"

    def _inspect(self) -> SensorSize | None:
        text, size = prophesee_header(self.path)
        with self.path.open("rb") as file:
            self._header = file.read(len(text) + 2)  # Two bytes follow the text: the events' type and size.
        self._count, rest = divmod(self.path.stat().st_size - len(text) - 2, _EVENT_BYTES)
        if rest:
            raise InputError("is cut short: it ends in the middle of an event")
        if self._header[-2] not in _CHANGE_TYPES or self._header[-1] != _EVENT_BYTES:
            raise InputError(f"holds events of type {self._header[-2]}, not changes of brightness (type 0 or 12)")
        return size

    def _decode(self) -> Iterator[Events]:
        return _decode(self.path)

    @contextmanager
    def _table(self) -> Iterator[Table]:
        with self.path.open("rb") as file, TemporaryDirectory(prefix="spikemot-") as folder:
            yield _Excerpts(file, self._header, self._count, Path(folder) / "excerpt.dat")
