"""Cutting a stream of events into slices on a fixed clock."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spikemot_snn.errors import InputError
from spikemot_snn.events.binning import Columns, count_run, pool_counts, pooled_shape
from spikemot_snn.events.columns import Array, EventsLike, check_sensor, raw_columns, refuse_event
from spikemot_snn.events.compiled import kernel

HOT_AFTER_SLICES = 10
_EARLIEST = -(2**63)


class Slice(NamedTuple):
    """The counts `[2, h, w]` of the slice that ends just before `end_us`."""

    end_us: int
    counts: NDArray[np.uint8]


@kernel
def _mute_hot_pixels(counts: Array, streaks: Array, totals: Array) -> None:
    """Empty the pixels that have outfired their neighbours in each of the last `HOT_AFTER_SLICES` slices.

    An edge fires a line of pixels and moves on, so only a defect keeps this up. The busiest of the four neighbours
    is left out of the comparison, or two defects side by side would shield each other. `totals` has a border of zeros.
    """
    height, width = streaks.shape
    for row in range(height):
        off, on, total = counts[0, row], counts[1, row], totals[row + 1, 1:]
        for i in range(width):
            total[i] = min(np.uint16(off[i] + on[i]), np.uint16(255))
    for row in range(height):
        above, line, below, streak = totals[row], totals[row + 1], totals[row + 2], streaks[row]
        longest = np.uint8(0)
        for i in range(width):
            left, right, up, down = line[i], line[i + 2], above[i + 1], below[i + 1]
            others = np.uint16(left + right + up + down - max(max(left, right), max(up, down)))
            grown = min(np.uint8(streak[i] + 1), np.uint8(HOT_AFTER_SLICES))
            length = grown if np.uint16(line[i + 1]) > others else np.uint8(0)
            streak[i] = length
            longest = max(longest, length)
        if longest == HOT_AFTER_SLICES:
            for i in range(width):
                if streak[i] == HOT_AFTER_SLICES:
                    counts[0, row, i] = counts[1, row, i] = 0


class Slicer:
    """Turns chunks of events into slices. Slice k is `[k * slice_us, (k + 1) * slice_us)`.

    Only slices that hold events come out, so a pause costs nothing. A late event counts in the open slice, so the
    result never depends on how the stream was cut into chunks. With `mute_hot_pixels`, a pixel that outfires its
    neighbours in ten slices running is left out until it stops; the other pixels of its pooled cell still count.

    `first_us` is the time of the first event, and `last_us` the latest time so far.
    """

    def __init__(
        self, sensor_size: tuple[int, ...], slice_us: int = 10_000, pool: int = 1, *, mute_hot_pixels: bool = True
    ) -> None:
        if slice_us < 1:
            raise InputError(f"a slice must last at least 1 µs, not {slice_us}")
        self.sensor_size = check_sensor(sensor_size)
        self.slice_us, self.pool, self.mute_hot_pixels = int(slice_us), int(pool), mute_hot_pixels
        self.shape = pooled_shape(self.sensor_size, pool)
        self.reset()

    def reset(self) -> None:
        """Forget every event, ready for another stream."""
        width, height = self.sensor_size
        self.first_us: int | None = None
        self.last_us: int | None = None
        self._counts = np.zeros((2, height, width), np.uint8)
        self._streaks = np.zeros((height, width), np.uint8)
        self._totals = np.zeros((height + 2, width + 2), np.uint8)
        self._end_us = _EARLIEST
        self._open = False

    def feed(self, events: EventsLike) -> Iterator[Slice]:
        """Yield each slice that these events close. The events are taken in as the iterator is consumed."""
        t, x, y, p = raw_columns(events)
        done = 0
        while done < len(t):
            time = int(t[done])
            if time >= self._end_us:
                yield from self.flush()
            if not self._open:
                # After a flush, a late event must not open a slice that has already come out.
                self._end_us = (max(time, self._end_us) // self.slice_us + 1) * self.slice_us
            stop, latest = self._take((t, x, y, p), done)
            if stop == done:
                refuse_event(x, y, p, done, self.sensor_size)
            if self.first_us is None:
                self.first_us = time
            self.last_us = latest if self.last_us is None else max(self.last_us, latest)
            self._open, done = True, stop

    def flush(self) -> Iterator[Slice]:
        """Yield the open slice, if there is one."""
        if self._open:
            self._open = False
            yield Slice(self._end_us, self._close())

    def _take(self, columns: Columns, first: int, listed: Array | None = None) -> tuple[int, int]:
        return count_run(*columns, first, _EARLIEST, self._end_us, self._counts, 255, listed)

    def _close(self) -> Any:
        if self.mute_hot_pixels:
            _mute_hot_pixels(self._counts, self._streaks, self._totals)
        if self.pool == 1:
            counts = self._counts.copy()
        else:
            counts = np.empty(self.shape, np.uint8)
            pool_counts(self._counts, self.pool, counts)
        self._counts.fill(0)
        return counts
