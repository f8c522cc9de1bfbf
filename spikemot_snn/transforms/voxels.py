"""Events as a voxel grid."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from spikemot_snn.errors import InputError
from spikemot_snn.events import EventsLike, check_sensor
from spikemot_snn.events.binning import count_into_bins
from spikemot_snn.events.columns import Array, raw_columns
from spikemot_snn.transforms.base import Transform


@dataclass(frozen=True)
class ToEventVoxel(Transform):
    """Events as `[T, 2, H, W]`, with OFF in channel 0 and ON in channel 1. Events may come in any order.

    Args:
        sensor_size: `(W, H, 2)` or `(W, H)`.
        time_window: A bin's length in microseconds.
        start_time: Where the first bin starts. By default, the multiple of `time_window` at or before the first event.
        end_time: Events from here on are left out. By default the last event's bin is the last. Give both times to
            get the same shape for every sample.
        binary: 1 where a cell has any event, as in the SpikeMOT paper. Otherwise counts, up to the most `dtype` holds.
        dtype: An integer or floating type.
    """

    sensor_size: tuple[int, ...]
    time_window: int = 10_000
    start_time: int | None = None
    end_time: int | None = None
    binary: bool = True
    dtype: DTypeLike = np.uint8

    def __post_init__(self) -> None:
        check_sensor(self.sensor_size)
        if self.time_window < 1 or self.time_window % 1:
            raise InputError(f"time_window is a whole number of microseconds, at least 1, not {self.time_window}")
        if self.start_time is not None and self.end_time is not None and self.end_time <= self.start_time:
            raise InputError(f"end_time ({self.end_time}) must come after start_time ({self.start_time})")

    def __call__(self, events: EventsLike) -> Array:
        columns = raw_columns(events)
        t, size = columns[0], check_sensor(self.sensor_size)
        step, binary, dtype = int(self.time_window), self.binary, np.dtype(self.dtype)
        if not len(t):
            time = int(self.start_time or 0) if self.end_time is None else int(self.end_time)
            return count_into_bins(columns, size, *self._span(time, time), step, binary, dtype)[0]
        # The ends of the array are nearly always its earliest and latest events, which saves a pass to find those.
        span = self._span(int(min(t[0], t[-1])), int(max(t[0], t[-1])))
        voxel, left_out = count_into_bins(columns, size, *span, step, binary, dtype)
        open_ended = self.start_time is None or self.end_time is None
        if left_out and open_ended and span != (wider := self._span(int(t.min()), int(t.max()))):
            voxel, _ = count_into_bins(columns, size, *wider, step, binary, dtype)
        return voxel

    def _span(self, earliest: int, latest: int) -> tuple[int, int]:
        """Start and end of at least one bin."""
        step = int(self.time_window)
        if self.end_time is not None:
            earliest = min(earliest, int(self.end_time) - 1)
        start = earliest // step * step if self.start_time is None else int(self.start_time)
        end = start + (max(latest - start, 0) // step + 1) * step if self.end_time is None else int(self.end_time)
        return start, end
