"""Writing events in DSEC's layout."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from spikemot_snn.events.columns import Array, Events, EventsLike, as_events, check_inside, check_sensor
from spikemot_snn.files import PathLike, atomic_path

_STORED_CHUNK = 2**15
_COPIED_ROWS = 2**20


def write_events(path: PathLike, chunks: Iterable[EventsLike], sensor_size: tuple[int, ...]) -> None:
    """Stream events into a Blosc HDF5 file that DSEC's own tools read, with the sensor size as attributes.

    A recording that outlasts DSEC's 32-bit clock (71 minutes) gets 64-bit times and no `ms_to_idx`.
    """
    import h5py

    from spikemot_snn.events.hdf5 import FORMAT_VERSION

    width, height = size = check_sensor(sensor_size)
    with atomic_path(path) as scratch, h5py.File(scratch, "w") as file:
        for name, dtype in zip("txyp", (np.uint32, np.uint16, np.uint16, np.uint8), strict=True):
            _create(file, f"events/{name}", dtype)
        _create(file, "ms_to_idx", np.uint64)
        offset = count = latest = lag = 0
        for events in _batches(chunks):
            check_inside(events.x, events.y, size)
            if not count:
                offset = int(events.t.min())
            t = events.t - offset
            reached = np.maximum.accumulate(np.maximum(t, latest))
            latest, lag = int(reached[-1]), max(lag, int((reached - t).max()))
            if "ms_to_idx" in file and (latest >= 2**32 or t.min() < 0):
                _widen_times(file)
            if "ms_to_idx" in file:
                marks = 1000 * np.arange(len(file["ms_to_idx"]), latest // 1000 + 1)
                _append(file["ms_to_idx"], count + np.searchsorted(reached, marks))
            for name, column in zip("txyp", (t, events.x, events.y, events.p), strict=True):
                _append(file[f"events/{name}"], column)
            count += len(events)
        file["t_offset"] = np.int64(offset)
        file.attrs.update(width=width, height=height, max_lag_us=lag, spikemot_version=FORMAT_VERSION)


def _batches(chunks: Iterable[EventsLike]) -> Iterator[Events]:
    """Gather small chunks, each of which would compress a stored chunk again, and split large ones."""
    held: list[Events] = []
    count = 0
    for chunk in chunks:
        events = as_events(chunk)
        for first in range(0, len(events), _COPIED_ROWS):
            part = events[first : first + _COPIED_ROWS]
            count += len(part)
            if count >= 4 * _STORED_CHUNK:
                yield Events.concatenate([*held, part])
                held, count = [], 0
            else:  # The caller may fill the same buffers again.
                held.append(part.copy())
    if held:
        yield Events.concatenate(held)


def _create(file: Any, name: str, dtype: type) -> Any:
    import hdf5plugin

    blosc = hdf5plugin.Blosc(cname="lz4", clevel=5, shuffle=hdf5plugin.Blosc.SHUFFLE)
    return file.create_dataset(name, (0,), dtype, maxshape=(None,), chunks=(_STORED_CHUNK,), **blosc)


def _append(dataset: Any, values: Array) -> None:
    first = len(dataset)
    dataset.resize((first + len(values),))
    dataset[first:] = values.astype(dataset.dtype, copy=False)


def _widen_times(file: Any) -> None:
    file.move("events/t", "narrow")
    wide = _create(file, "events/t", np.int64)
    for first in range(0, len(file["narrow"]), _COPIED_ROWS):
        _append(wide, file["narrow"][first : first + _COPIED_ROWS])
    del file["narrow"], file["ms_to_idx"]
