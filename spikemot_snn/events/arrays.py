"""numpy's npy and npz files. Nothing in them is unpickled."""

import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from math import prod
from typing import IO, Any

import numpy as np

from spikemot_snn.errors import InputError
from spikemot_snn.events.columns import Array, Events, SensorSize
from spikemot_snn.events.names import has_fields, match_fields
from spikemot_snn.events.recording import CHUNK_EVENTS, Recording
from spikemot_snn.events.tables import Columns, Table, TableRecording, inspect_table, split_columns, stored_size

_SMALL = 8


class _Stored:
    """An array in npy format, whose rows are read when sliced: a memory map would grow with the file."""

    def __init__(self, file: IO[bytes]) -> None:
        major, _ = np.lib.format.read_magic(file)
        read_header = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
        shape, self.fortran, self.dtype = read_header(file)
        self.shape = shape[:1] if shape[1:] == (1,) else shape
        self.file, self.start = file, file.tell()
        self._last: tuple[range, Array] | None = None

    def refuse_objects(self) -> None:
        if self.dtype.hasobject:
            raise InputError("holds pickled Python objects, which are never loaded; save plain arrays of numbers")

    def read(self, first: int, count: int) -> Array:
        self.refuse_objects()
        self.file.seek(self.start + first * self.dtype.itemsize)
        values = np.empty(count, self.dtype)
        if count and self.file.readinto(values.view(np.uint8)) != values.nbytes:  # type: ignore[attr-defined]
            raise InputError("is cut short: it holds fewer events than its header says")
        return values

    def __getitem__(self, index: slice | tuple[int, slice]) -> Array:
        if isinstance(index, tuple):
            rows = range(self.shape[1])[index[1]]
            return self.read(index[0] * self.shape[1] + rows.start, len(rows))
        # Each column of a table asks for the same rows, and a zip member can only go back by starting again.
        rows, width = range(self.shape[0])[index], prod(self.shape[1:])
        if self._last is None or self._last[0] != rows:
            self._last = rows, self.read(rows.start * width, len(rows) * width).reshape(len(rows), *self.shape[1:])
        return self._last[1]


def _open_stored(file: IO[bytes]) -> _Stored:
    stored = _Stored(file)
    if stored.fortran:  # The same bytes are the transposed table, and either way up will do.
        stored.shape = stored.shape[::-1]
    return stored


class NpyRecording(TableRecording):
    format = "npy"

    def _inspect(self) -> SensorSize | None:
        self._unit = self.options.time_unit
        with self.path.open("rb") as file:
            stored = _open_stored(file)
            stored.refuse_objects()
            if self.path.stat().st_size < stored.start + prod(stored.shape) * stored.dtype.itemsize:
                raise InputError("is cut short: it holds fewer events than its header says")
            inspect_table(stored, self.options)
            self._unit = Columns(split_columns(stored, self.options), self._unit).unit
        return None

    @contextmanager
    def _table(self) -> Iterator[Table]:
        with self.path.open("rb") as file:
            yield Columns(split_columns(_open_stored(file), self.options), self._unit)


class NpzRecording(Recording):
    """Four named columns, or one table, beside an optional `width` and `height`."""

    format = "npz"

    def _inspect(self) -> SensorSize | None:
        self._unit = self.options.time_unit
        with self._members() as member:
            arrays = {name: member(name) for name in self._names}
            plain = {
                name: array for name, array in arrays.items() if not array.dtype.hasobject
            }  # Notes may be pickled.
            small = {name: a.read(0, prod(a.shape)) for name, a in plain.items() if prod(a.shape) <= _SMALL}
            self._offset_us = int(small["t_offset"][0]) if "t_offset" in small else 0
            tables = [name for name, array in arrays.items() if array.dtype.names or len(array.shape) == 2]
            if has_fields(arrays):
                self._table = None
            elif "events" in tables or len(tables) == 1:
                self._table = "events" if "events" in tables else tables[0]
                inspect_table(arrays[self._table], self.options)
            else:
                for array in arrays.values():
                    array.refuse_objects()
                raise InputError(f"needs arrays t, x, y and p, or one named events, but has {', '.join(arrays)}")
            self._unit = self._columns(member).unit
            return stored_size([small])

    @contextmanager
    def _members(self) -> Iterator[Any]:
        with zipfile.ZipFile(self.path) as archive, ExitStack() as stack:
            self._names = tuple(name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy"))
            yield lambda name: _open_stored(stack.enter_context(archive.open(f"{name}.npy")))

    def _columns(self, member: Any) -> Columns:
        if self._table is None:
            named = {name: member(name) for name in match_fields(self._names)}
        else:
            named = split_columns(member(self._table), self.options)
            for part in named.values():
                if not part.axis:  # Columns that lie one after another each need their own place in the stream.
                    part.source = member(self._table)
        return Columns(named, self._unit, self._offset_us)

    def _decode(self) -> Iterator[Events]:
        with self._members() as member:
            table = self._columns(member)
            for first in range(0, len(table), CHUNK_EVENTS):
                yield table.rows(first, first + CHUNK_EVENTS)
