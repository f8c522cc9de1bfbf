"""Events as three-channel pictures, for detectors made for ordinary images."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from spikemot_snn.errors import InputError
from spikemot_snn.events import EventsLike, check_sensor
from spikemot_snn.events.binning import count_all, is_faulty
from spikemot_snn.events.columns import Array, raw_columns, refuse_event
from spikemot_snn.events.compiled import kernel
from spikemot_snn.transforms.base import Transform


def event_frame(events: EventsLike, sensor_size: tuple[int, ...], *, bgr: bool = False) -> NDArray[np.uint8]:
    """The SpikeMOT paper's frame, `[3, H, W]`: red is 255 where a pixel has an ON event, and green an OFF event."""
    off, on = count_all(events, sensor_size, True, np.uint8)
    frame = np.zeros((3, *on.shape), np.uint8)
    np.negative(on, out=frame[2 if bgr else 0])  # In uint8, -1 is 255.
    np.negative(off, out=frame[1])
    return frame


@kernel
def _sum_polarities(t: Array, x: Array, y: Array, p: Array, edges: Array, sums: Array) -> int:
    """Returns the index of a faulty event or -1."""
    start, second, third, end = edges[0], edges[1], edges[2], edges[3]
    height, width = np.uint64(sums.shape[1]), np.uint64(sums.shape[2])
    for i in range(len(t)):
        if start <= t[i] < end:
            column, row, sign = np.uint64(x[i]), np.uint64(y[i]), np.int64(p[i])
            if is_faulty(column, row, sign, width, height):
                return i
            sums[np.uint64(t[i] >= second) + np.uint64(t[i] >= third), row, column] += 2 * (sign > 0) - 1
    return -1


@kernel
def _shade(sums: Array, base: int, step: int, frame: Array) -> None:
    for i in range(len(sums)):
        level = np.int32(base + step * min(max(sums[i], np.int32(-255)), np.int32(255)))
        frame[i] = min(max(level, np.int32(0)), np.int32(255))


def interval_frame(
    events: EventsLike, sensor_size: tuple[int, ...], start_us: int, end_us: int, base: int = 127, step: int = 30
) -> NDArray[np.uint8]:
    """The RGB-Event paper's frame (its equation 1), `[3, H, W]`.

    Channel k is `base + step * (ON - OFF)` over the k-th third of `[start_us, end_us)`, clipped to 0 to 255.
    """
    width, height = size = check_sensor(sensor_size)
    start, end = int(start_us), int(end_us)
    if end <= start:
        raise InputError(f"a frame must end after it starts, not run from {start} to {end} µs")
    t, x, y, p = raw_columns(events)
    edges = np.array([start - (start - end) * third // 3 for third in range(4)])
    sums = np.zeros((3, height, width), np.int32)
    if (fault := _sum_polarities(t, x, y, p, edges, sums)) >= 0:
        refuse_event(x, y, p, fault, size)
    frame = np.empty(sums.shape, np.uint8)
    _shade(sums.reshape(-1), int(base), int(step), frame.reshape(-1))
    return frame


@dataclass(frozen=True)
class ToEventFrame(Transform):
    """`event_frame` of all the events given: RGB, or BGR with `bgr`."""

    sensor_size: tuple[int, ...]
    bgr: bool = False

    def __call__(self, events: EventsLike) -> NDArray[np.uint8]:
        return event_frame(events, self.sensor_size, bgr=self.bgr)


@dataclass(frozen=True)
class ToIntervalFrame(Transform):
    """`interval_frame`. A time that is not given follows the first or the last event."""

    sensor_size: tuple[int, ...]
    start_time: int | None = None
    end_time: int | None = None
    base: int = 127
    step: int = 30

    def __call__(self, events: EventsLike) -> NDArray[np.uint8]:
        start, end = self.start_time, self.end_time
        if start is None or end is None:
            t = raw_columns(events)[0]
            first, last = (int(t.min()), int(t.max())) if len(t) else (0, 0)
            if start is None:
                start = first if end is None else min(first, end - 1)
            end = max(last, start) + 1 if end is None else end
        return interval_frame(events, self.sensor_size, start, end, self.base, self.step)
