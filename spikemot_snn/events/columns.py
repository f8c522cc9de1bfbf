"""The one type for events, and the conversion into it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikemot_snn.errors import InputError
from spikemot_snn.events.names import match_fields

Array = NDArray[Any]
SensorSize = tuple[int, int]

MAX_SIDE = 4096
EVENT_DTYPE = np.dtype([("x", np.int16), ("y", np.int16), ("t", np.int64), ("p", np.int8)])


@dataclass(frozen=True, slots=True, eq=False)
class Events:
    """Columns of equal length: `t` in int64 microseconds, `x` and `y` in pixels, `p` 0 (OFF) or 1 (ON).

    The constructor takes its columns as they are. `as_events` converts and checks other people's arrays.
    """

    t: Array
    x: Array
    y: Array
    p: Array

    def __post_init__(self) -> None:
        # The compiled kernels index all four by one counter.
        if not len(self.t) == len(self.x) == len(self.y) == len(self.p):
            lengths = ", ".join(str(len(column)) for column in (self.t, self.x, self.y, self.p))
            raise InputError(f"the columns t, x, y and p differ in length: {lengths}")

    def __len__(self) -> int:
        return len(self.t)

    def __getitem__(self, index: slice | Array) -> "Events":
        return Events(self.t[index], self.x[index], self.y[index], self.p[index])

    @staticmethod
    def empty(count: int = 0) -> "Events":
        """No events, or room for `count` that are yet to be filled in."""
        return Events(*(np.empty(count, dtype) for dtype in (np.int64, np.uint16, np.uint16, np.uint8)))

    @staticmethod
    def concatenate(parts: Iterable["Events"]) -> "Events":
        filled = [part for part in parts if len(part)]
        if len(filled) < 2:
            return filled[0] if filled else Events.empty()
        return Events(*(np.concatenate([getattr(part, name) for part in filled]) for name in "txyp"))

    def copy(self) -> "Events":
        return Events(self.t.copy(), self.x.copy(), self.y.copy(), self.p.copy())

    def between(self, start_us: int, end_us: int) -> "Events":
        """The events with `start_us <= t < end_us`, in their present order."""
        return self[(self.t >= start_us) & (self.t < end_us)]

    def to_array(self) -> Array:
        """A structured array with tonic's fields `x, y, t, p`."""
        array = np.empty(len(self), EVENT_DTYPE)
        for name in "xytp":
            array[name] = getattr(self, name)
        return array


EventsLike = Events | Array | Mapping[str, Array]


def as_events(events: EventsLike) -> Events:
    """Convert a structured array, a mapping of columns or an `[N, 4]` array of `t, x, y, p`.

    Any field order, integer width and polarity coding (bool, 0/1, -1/+1) will do. The input is never changed,
    and the result shares its memory where it can.
    """
    if isinstance(events, Events) and events.t.dtype == np.int64:
        return events
    t, x, y, p = raw_columns(events)
    return Events(t, x, y, binary_polarity(p))


def raw_columns(events: EventsLike) -> tuple[Array, Array, Array, Array]:
    """`t, x, y, p` as integers with the polarity still in its own coding, which saves the kernels a pass."""
    if isinstance(events, Events):
        t, x, y, p = events.t, events.x, events.y, events.p
    elif isinstance(events, np.ndarray) and events.dtype.names:
        t, x, y, p = (events[name] for name in match_fields(events.dtype.names))
    elif isinstance(events, np.ndarray) and events.ndim == 2 and events.shape[1] == 4:
        t, x, y, p = events.T
    elif isinstance(events, Mapping):
        t, x, y, p = (np.asarray(events[name]) for name in match_fields(tuple(events)))
    else:
        raise InputError(
            "events must be a structured array with fields x, y, t and p, or an [N, 4] array of t, x, y, p"
        )
    if not (t.ndim == 1 and t.shape == x.shape == y.shape == p.shape):
        raise InputError(f"t, x, y and p must be columns of one length, not {t.shape}, {x.shape}, {y.shape}, {p.shape}")
    if t.dtype.kind == "f" and not np.array_equal(t, np.floor(t)):
        raise InputError("event times must be whole microseconds; multiply seconds by 1e6 and round them")
    return integers(t, "t").astype(np.int64, copy=False), integers(x, "x"), integers(y, "y"), integers(p, "p")


def integers(column: Array, name: str) -> Array:
    """A column as native integers that numba can mix with int64. Fractions of a pixel are rounded down."""
    dtype = column.dtype
    if dtype.kind == "b":
        return column.view(np.uint8)
    if dtype.kind in "iu":
        return column if dtype.isnative and dtype != np.uint64 else column.astype(np.int64)
    if dtype.kind != "f" or not (np.abs(column) < np.float64(2**62)).all():
        raise InputError(f"column {name} holds values that are not finite numbers")
    return np.floor(column).astype(np.int64)


def binary_polarity(p: Array) -> Array:
    """An integer column of 0/1 or -1/+1 as uint8 0/1."""
    low, high = (0 if p.dtype.kind == "u" else p.min(initial=0)), p.max(initial=0)
    if low < -1 or high > 1:
        raise polarity_error(high if high > 1 else low)
    return p.view(np.uint8) if p.itemsize == 1 and low == 0 else (p > 0).view(np.uint8)


def polarity_error(value: int) -> InputError:
    return InputError(f"polarity must be 0/1 or -1/+1, but an event has {value}")


def check_sensor(sensor_size: Iterable[int]) -> SensorSize:
    """`(W, H)` from `(W, H)` or tonic's `(W, H, 2)`."""
    try:
        sides = tuple(int(side) for side in sensor_size)
    except (TypeError, ValueError):  # tonic's data sets give None where the size varies
        raise InputError(f"a sensor size is (width, height) or (width, height, 2), not {sensor_size!r}") from None
    if len(sides) < 2 or sides[2:] not in ((), (2,)):
        raise InputError(f"a sensor size is (width, height) or (width, height, 2), not {sides}")
    width, height = sides[:2]
    if not (0 < width <= MAX_SIDE and 0 < height <= MAX_SIDE):
        raise InputError(f"a sensor has 1 to {MAX_SIDE} pixels a side, not {width}x{height}")
    return width, height


def check_inside(x: Array, y: Array, sensor_size: SensorSize) -> None:
    """Refuse coordinates outside the sensor."""
    for column, side in zip((x, y), sensor_size, strict=True):
        if column.max(initial=0) >= side or (column.dtype.kind != "u" and column.min(initial=0) < 0):
            index = np.argmax((column < 0) | (column >= side))
            width, height = sensor_size
            raise InputError(f"an event at x={x[index]}, y={y[index]} lies outside the {width}x{height} sensor")


def refuse_event(x: Array, y: Array, p: Array, index: int, sensor_size: SensorSize) -> None:
    """Raise the error for the event at which a kernel stopped."""
    check_inside(x[index : index + 1], y[index : index + 1], sensor_size)
    raise polarity_error(p[index])
