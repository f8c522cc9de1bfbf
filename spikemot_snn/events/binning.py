"""Counting events into bins of time and space."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from spikemot_snn.errors import InputError
from spikemot_snn.events.columns import Array, EventsLike, SensorSize, check_sensor, raw_columns, refuse_event
from spikemot_snn.events.compiled import kernel

MAX_VOXEL_BYTES = 2**33
_PAGE_BYTES = 4096

Columns = tuple[Array, Array, Array, Array]


@kernel
def is_faulty(column: np.uint64, row: np.uint64, sign: np.int64, width: np.uint64, height: np.uint64) -> np.bool_:
    # Unsigned arithmetic tests both ends of a range at once, and spares numba's check for negative indices.
    return column >= width or row >= height or np.uint64(sign + 1) > np.uint64(2)


@kernel
def count_run(
    t: Array, x: Array, y: Array, p: Array, first: int, start: int, end: int, counts: Array, ceiling: int,
    listed: Array | None,
) -> tuple[int, int]:  # fmt: skip
    """Count events from `first` into `counts [2, H, W]`, until one is outside `[start, end)` or is faulty.

    Returns that event's index and the latest time counted. With `listed`, each event's cell is written there instead,
    until that is full.
    """
    height, width = np.uint64(counts.shape[1]), np.uint64(counts.shape[2])
    cells = counts.reshape(-1)
    origin = np.uint64(start)
    span, latest, stop = np.uint64(end) - origin, np.uint64(0), len(t)
    if listed is not None:
        stop = min(stop, first + len(listed))
    for i in range(np.uint64(first), np.uint64(stop)):
        since, column, row, sign = np.uint64(t[i]) - origin, np.uint64(x[i]), np.uint64(y[i]), np.int64(p[i])
        if since >= span or is_faulty(column, row, sign, width, height):
            stop = np.int64(i)  # type: ignore[assignment]
            break
        cell = (np.uint64(sign > 0) * height + row) * width + column
        if listed is None:
            count = cells[cell]
            cells[cell] = count + np.uint8(count < ceiling)
        else:
            listed[i - np.uint64(first)] = cell
        latest = max(latest, since)
    return stop, np.int64(origin + latest)  # type: ignore[return-value]


@kernel
def pool_counts(counts: Array, pool: int, pooled: Array) -> None:
    """Sum squares of `pool` pixels of `counts [2, H, W]` into `pooled`, saturating."""
    height, width = counts.shape[1:]
    sums = np.zeros(pooled.shape[2] * pool, np.uint16)
    for channel in range(2):
        for row in range(pooled.shape[1]):
            sums[:] = 0
            for source in range(row * pool, min(row * pool + pool, height)):
                line = counts[channel, source]
                for i in range(width):
                    sums[i] += line[i]
            target = pooled[channel, row]
            if pool == 2:  # A constant stride vectorises.
                for i in range(len(target)):
                    target[i] = min(np.uint16(sums[2 * i] + sums[2 * i + 1]), np.uint16(255))
            else:
                for i in range(len(target)):
                    total = 0
                    for j in range(pool):
                        total += sums[i * pool + j]
                    target[i] = min(total, 255)


@kernel
def _clear(voxel: Array, first: int, last: int) -> None:
    cells = voxel[first:last].reshape(-1)
    for i in range(len(cells)):
        cells[i] = 0


@kernel
def _count_bins(
    t: Array, x: Array, y: Array, p: Array, start: int, end: int, step: int, voxel: Array, cleared: int, ceiling: int
) -> tuple[int, int]:
    """Fill `voxel`, whose first `cleared` bins hold zeros already.

    Returns the index of a faulty event or -1, and how many events were outside `[start, end)`.
    """
    i = left_out = 0
    while i < len(t):
        if start <= t[i] < end:
            index = (t[i] - start) // step
            if index >= cleared:  # Clearing a bin just before it is filled also brings it into the cache.
                _clear(voxel, cleared, index + 1)
                cleared = index + 1
            opens = start + index * step
            stop, _ = count_run(t, x, y, p, i, opens, opens + min(step, end - opens), voxel[index], ceiling, None)
            if stop == i:
                return i, left_out
            i = stop
        else:
            i += 1
            left_out += 1
    _clear(voxel, cleared, len(voxel))
    return -1, left_out


def count_into_bins(
    columns: Columns, size: SensorSize, start: int, end: int, step: int, binary: bool, dtype: np.dtype[Any]
) -> tuple[Array, int]:
    """The voxel `[T, 2, H, W]` of `[start, end)`, and how many events lay outside that."""
    if dtype.kind not in "iuf" or dtype == np.float16:
        raise InputError(f"a voxel holds integers, float32 or float64, not {dtype}")
    bins, (width, height) = max(-((start - end) // step), 0), size
    if bins * 2 * height * width * dtype.itemsize > MAX_VOXEL_BYTES:
        raise InputError(f"{bins:,} bins of {width}x{height} pixels exceed 8 GiB; use a shorter span or longer bins")
    # Few events in a large voxel leave most of its pages untouched, and those cost nothing if the system clears them.
    sparse = len(columns[0]) * _PAGE_BYTES < bins * 2 * height * width * dtype.itemsize
    voxel = (np.zeros if sparse else np.empty)((bins, 2, height, width), dtype)
    ceiling = 1 if binary else 2 ** min(8 * dtype.itemsize - (dtype.kind == "i"), 62) - 1
    fault, left_out = _count_bins(*columns, start, end, step, voxel, bins if sparse else 0, ceiling)
    if fault >= 0:
        refuse_event(*columns[1:], fault, size)
    return voxel, left_out


def count_all(events: EventsLike, sensor_size: tuple[int, ...], binary: bool, dtype: DTypeLike) -> Array:
    """`[2, H, W]` of every event, whatever its time."""
    columns, size, forever = raw_columns(events), check_sensor(sensor_size), 2**62 - 1
    counts: Array = count_into_bins(columns, size, -forever, forever, 2 * forever, binary, np.dtype(dtype))[0][0]
    return counts


def pooled_shape(sensor_size: SensorSize, pool: int) -> tuple[int, int, int]:
    if not 1 <= pool <= 256:
        raise InputError(f"pool must be 1 to 256 pixels, not {pool}")
    return 2, -(-sensor_size[1] // pool), -(-sensor_size[0] // pool)


def bin_events(
    events: EventsLike,
    sensor_size: tuple[int, ...],
    start_us: int,
    bin_us: int,
    bins: int,
    pool: int = 1,
    *,
    binary: bool = False,
) -> NDArray[np.uint8]:
    """Counts of shape `[bins, 2, ceil(H / pool), ceil(W / pool)]`, which stop at 255. Channel 0 is OFF and 1 is ON.

    Bin k is `[start_us + k * bin_us, start_us + (k + 1) * bin_us)`. Events may come in any order. Those outside
    every bin are left out. With `binary`, a cell is 1 where it has any event.
    """
    size = check_sensor(sensor_size)
    shape = pooled_shape(size, pool)
    if bin_us < 1 or bins < 0:
        raise InputError(f"cannot make {bins} bins of {bin_us} µs")
    start, step = int(start_us), int(bin_us)
    voxel, _ = count_into_bins(raw_columns(events), size, start, start + int(bins) * step, step, binary, np.dtype("u1"))
    if pool == 1:
        return voxel
    pooled = np.empty((bins, *shape), np.uint8)
    for counts, target in zip(voxel, pooled, strict=True):
        pool_counts(counts, pool, target)
    return np.minimum(pooled, 1, out=pooled) if binary else pooled
