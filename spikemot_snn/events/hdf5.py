"""HDF5 recordings: DSEC's and eTraM's layouts, and any other with named columns or one table of events."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin  # noqa: F401  (registers Blosc, in each worker process too)
import numpy as np

from spikemot_snn.errors import InputError
from spikemot_snn.events.columns import Array, SensorSize
from spikemot_snn.events.names import has_fields, match_fields
from spikemot_snn.events.recording import reading
from spikemot_snn.events.tables import Columns, Table, TableRecording, inspect_table, split_columns, stored_size
from spikemot_snn.files import PathLike

FORMAT_VERSION = 1
_DSEC_SIZE = (640, 480)
_PROPHESEE_FILTER = "36559"


class _IndexedColumns(Columns):
    """DSEC's `ms_to_idx[ms]` is the first event with `t >= 1000 * ms`, before the offset."""

    index: Any = None

    def near(self, time_us: int) -> tuple[int, int]:
        if self.index is None or not (entries := len(self.index)):
            return 0, len(self)
        ms = (time_us - self.offset_us) // 1000
        low = 0 if ms <= 0 else int(self.index[min(ms, entries - 1)])
        high = len(self) if ms + 1 >= entries else int(self.index[max(ms + 1, 0)])
        return low, high


class Hdf5Recording(TableRecording):
    format = "HDF5"

    def _inspect(self) -> SensorSize | None:
        with h5py.File(self.path, "r") as file:
            if file.attrs.get("spikemot_version", 0) > FORMAT_VERSION:
                raise InputError("a newer version of spikemot wrote this file")
            node = _find_events(file)
            group = node if isinstance(node, h5py.Group) else node.parent
            self._node = node.name
            self._names = match_fields(tuple(node)) if node is group else ()
            self._offset_us = int(np.ravel(file["t_offset"])[0]) if "t_offset" in file else 0
            if not self._names:
                inspect_table(node, self.options)
            self._unit = self.options.time_unit
            self._unit = self._columns(file).unit
            stored = [node[name] for name in self._names] or [node]
            self._cache_bytes = max(_row_of_chunks(dataset) for dataset in stored)
            self._has_index = "ms_to_idx" in file and self._unit == "us" and "t_offset" in file
            if "max_lag_us" in file.attrs:
                self.lag_us = int(file.attrs["max_lag_us"])
            size = stored_size([group, node.attrs, file, file.attrs])
            return size or (_DSEC_SIZE if self._has_index else None)

    def _columns(self, file: h5py.File) -> _IndexedColumns:
        node = file[self._node]
        named = {name: node[name] for name in self._names} or split_columns(node, self.options)
        return _IndexedColumns(named, self._unit, self._offset_us)

    @contextmanager
    def _table(self) -> Iterator[Table]:
        # A cache of one stored chunk decompresses each once, into memory that is still in the CPU's cache.
        with h5py.File(self.path, "r", rdcc_nbytes=self._cache_bytes) as file:
            table = self._columns(file)
            table.index = file["ms_to_idx"] if self._has_index else None
            yield table


def _row_of_chunks(dataset: h5py.Dataset) -> int:
    """The bytes in the stored chunks that one event touches: one chunk, or for a plain table one for each column."""
    if dataset.chunks is None:
        return 0
    across = min(-(-side // step) for side, step in zip(dataset.shape, dataset.chunks, strict=True))
    return int(prod(dataset.chunks) * dataset.dtype.itemsize * (across if dataset.ndim == 2 else 1))


def _find_events(file: h5py.File) -> Any:
    """The group of four columns, or the table, that holds the events."""
    found = []

    def visit(name: str, node: Any) -> None:
        if isinstance(node, h5py.Group):
            if has_fields(key for key in node if isinstance(node.get(key), h5py.Dataset)):
                found.append(node)
        elif isinstance(node, h5py.Dataset) and (
            has_fields(node.dtype.names or ()) or (node.ndim == 2 and "events" in name.lower().rpartition("/")[2])
        ):
            found.append(node)

    # The usual places come first, since a file may also hold thousands of images.
    for name in ("events", "/", "CD/events"):
        if name in file and not found:
            visit(name, file[name])
    if not found:
        file.visititems(visit)
    if not found:
        raise InputError("holds no events: no group with t, x, y and p, and no table named events")
    left = [node for node in found if "left" in node.name]
    if len(found) > 1 and len(left) != 1:
        raise InputError(f"holds several recordings ({', '.join(node.name for node in found[:4])}); save one alone")
    node = (left or found)[0]
    if isinstance(node, h5py.Dataset) and _PROPHESEE_FILTER in node._filters and not h5py.h5z.filter_avail(36559):
        raise InputError("needs Prophesee's ECF codec; set HDF5_PLUGIN_PATH to it, or use the RAW file")
    return node


def read_rectify_map(path: PathLike) -> Array:
    """The `[H, W, 2]` map in one of DSEC's `rectify_map.h5` files."""
    if not Path(path).is_file():
        raise InputError(f"the rectification map {path} does not exist")
    with reading(Path(path)), h5py.File(path, "r") as file:
        return np.asarray(file["rectify_map"])
