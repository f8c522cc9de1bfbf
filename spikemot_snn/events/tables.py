"""Recordings whose rows can be read from anywhere, so that a window is found by bisection."""

from abc import abstractmethod
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from spikemot_snn.errors import InputError
from spikemot_snn.events.clock import MAX_STEP_BACK_US, guess_unit, largest_step_back, to_microseconds
from spikemot_snn.events.columns import Array, Events, SensorSize, binary_polarity, integers
from spikemot_snn.events.names import match_fields, unit_of
from spikemot_snn.events.options import ReadOptions
from spikemot_snn.events.recording import CHUNK_EVENTS, Recording, in_time_order, reading

COLUMNS_HINT = "--columns names them, as in --columns t,x,y,p"
_BLOCK = 2**13
_PROBES = 16
_USUAL_LAG_US = 2_000


class Table(Protocol):
    def __len__(self) -> int: ...

    def times(self, first: int, last: int) -> Array: ...

    def rows(self, first: int, last: int) -> Events: ...

    def near(self, time_us: int) -> tuple[int, int]:
        """Rows between which the first event at or after this time lies."""


class Columns:
    """A table over four sliceable columns: arrays, memory maps or HDF5 data sets."""

    def __init__(self, named: Mapping[str, Any], unit: str | None, offset_us: int = 0) -> None:
        names = match_fields(tuple(named))
        self.t, self.x, self.y, self.p = columns = [named[name] for name in names]
        shapes = [column.shape for column in columns]
        if len(set(shapes)) != 1 or len(shapes[0]) != 1:
            raise InputError(f"{', '.join(names)} must be columns of one length, not {', '.join(map(str, shapes))}")
        self.unit = unit or unit_of(names[0]) or guess_unit(self.t[:_BLOCK])
        self.offset_us, self._length = offset_us, int(shapes[0][0])

    def __len__(self) -> int:
        return self._length

    def times(self, first: int, last: int) -> Array:
        return to_microseconds(self.t[first:last], self.unit, self.offset_us)

    def rows(self, first: int, last: int) -> Events:
        x, y, p = (integers(getattr(self, name)[first:last], name) for name in "xyp")
        return Events(self.times(first, last), x, y, binary_polarity(p))

    def near(self, time_us: int) -> tuple[int, int]:
        return 0, len(self)


class Part:
    """One field or column of a larger array, read only when it is sliced."""

    def __init__(self, source: Any, key: str | int, axis: int = 1) -> None:
        self.source, self.key, self.axis = source, key, axis
        self.shape = source.shape if isinstance(key, str) else (source.shape[1 - axis],)

    def __getitem__(self, rows: slice) -> Array:
        if isinstance(self.key, str):
            return np.array(self.source[rows][self.key])
        return np.array(self.source[rows][:, self.key] if self.axis else self.source[self.key, rows])


def inspect_table(array: Any, options: ReadOptions) -> None:
    """What is worth checking once, when a file that holds one table is opened."""
    if not array.dtype.names:
        check_assumed_order(split_columns(array, options), options)


def split_columns(array: Any, options: ReadOptions) -> dict[str, Any]:
    """The columns of a structured array, or of a plain `[N, 4]` or `[4, N]` one."""
    if array.dtype.names:
        return {name: Part(array, name) for name in array.dtype.names}
    names = options.columns or options.unnamed_columns
    if len(array.shape) != 2 or len(names) not in array.shape:
        raise InputError(f"an array of shape {array.shape} is not a table of {len(names)} columns; {COLUMNS_HINT}")
    return {name: Part(array, index, int(array.shape[1] == len(names))) for index, name in enumerate(names)}


def check_assumed_order(named: Mapping[str, Any], options: ReadOptions) -> None:
    """Refuse columns without names whose first rows contradict the order that was assumed for them."""
    if options.columns:
        return
    head = {name: np.asarray(column[:_BLOCK], np.float64) for name, column in named.items()}
    signs = [name for name, column in head.items() if np.isin(column, (-1, 0, 1)).all()]
    falls = {name: np.mean(np.diff(column) < 0) for name, column in head.items() if len(set(column[:1000])) > 20}
    rising = [name for name, share in falls.items() if share < 0.05 and name != "t"]
    if "p" not in signs:
        doubt = f"column {list(head).index('p') + 1} is not a polarity (0/1 or -1/+1)"
    elif rising and falls.get("t", 0) > 0.2 and not options.sort:
        doubt = f"column {list(head).index(rising[0]) + 1} looks like the time"
    else:
        return
    order = ", ".join(head)
    raise InputError(f"{doubt}; without names the columns are taken as {order}, and --columns gives another order")


def stored_size(stores: list[Mapping[str, Any]]) -> SensorSize | None:
    """The sensor size among the small arrays or attributes of a file."""
    for store in stores:
        keys = {key.lower(): key for key in store}
        if "width" in keys and "height" in keys:
            width, height = (int(np.ravel(store[keys[side]])[0]) for side in ("width", "height"))
            return width, height
        if "sensor_size" in keys:
            width, height = np.ravel(store[keys["sensor_size"]])[:2].tolist()
            return int(width), int(height)
        if "geometry" in keys:
            width, height = map(int, np.asarray(store[keys["geometry"]]).astype(str).item().split("x"))
            return width, height
    return None


class TableRecording(Recording):
    """`lag_us` is how late an event can be, where the file says."""

    lag_us: int | None = None

    @abstractmethod
    def _table(self) -> AbstractContextManager[Table]: ...

    def _decode(self) -> Iterator[Events]:
        with self._table() as table:
            for first in range(0, len(table), CHUNK_EVENTS):
                yield table.rows(first, min(first + CHUNK_EVENTS, len(table)))

    @cached_property
    def _ordered(self) -> bool:
        """Whether time rises through the file. A counter that wraps, or a shuffled file, defeats bisection."""
        if self.options.sort or self.lag_us is not None:
            return not self.options.sort
        with reading(self.path), self._table() as table:
            rows = np.linspace(0, len(table) - 1, min(_PROBES, len(table))).astype(int).tolist()
            times = [int(table.times(row, row + 1)[0]) for row in rows]
        return times == sorted(times)

    @property
    def quick_span(self) -> tuple[int, int] | None:
        return self._span if self._ordered else super().quick_span

    @cached_property
    def _span(self) -> tuple[int, int]:
        if not self._ordered:
            return self.summary.start_us, self.summary.end_us
        with reading(self.path), self._table() as table:
            if not (count := len(table)):
                return 0, 0
            head, tail = table.times(0, min(count, CHUNK_EVENTS)), table.times(max(count - CHUNK_EVENTS, 0), count)
            return int(head.min()), int(tail.max())

    def window(self, start_us: int, end_us: int) -> Events:
        if not self._ordered:
            return super().window(start_us, end_us)
        start, end = int(start_us), int(end_us)
        with reading(self.path), self._table() as table:
            events = _around(table, start, end, _USUAL_LAG_US if self.lag_us is None else self.lag_us)
            if largest_step_back(events.t):
                if self.lag_us is None:
                    events = _around(table, start, end, MAX_STEP_BACK_US)
                events = in_time_order(events)
            first, last = np.searchsorted(events.t, [start, end])
            return self._place(events[first:last])


def _around(table: Table, start: int, end: int, lag: int) -> Events:
    """Rows that include all of `[start, end)`, if no event is more than `lag` late."""
    first = _bracket(table, start - lag)[0]
    return table.rows(first, max(first, _bracket(table, end + lag)[1]))


def _bracket(table: Table, time: int) -> tuple[int, int]:
    """A short range of rows in which the events reach `time`."""
    low, high = table.near(time)
    rows = range(low, high, _BLOCK)
    if len(rows) <= 2:
        return low, high
    block = bisect_left(rows, time, key=lambda row: int(table.times(row, row + 1)[0]))
    return rows[max(block - 1, 0)], rows[block] if block < len(rows) else high
