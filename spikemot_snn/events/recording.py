"""What every recording offers, whatever its format."""

import re
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from spikemot_snn.errors import InputError
from spikemot_snn.events.ahead import read_ahead
from spikemot_snn.events.clock import Clock
from spikemot_snn.events.columns import MAX_SIDE, Events, SensorSize, check_inside, check_sensor
from spikemot_snn.events.options import ReadOptions
from spikemot_snn.events.rectify import Rectifier

CHUNK_EVENTS = 2**17  # Small enough to be binned while it is still in the cache.
MAX_HELD_EVENTS = 2**21
MAX_SORTED_EVENTS = 2**27
_SIZE_WITHOUT_EVENTS = (128, 128)


@dataclass(frozen=True)
class Summary:
    """What one pass over a recording finds. `extent` is the smallest sensor that holds its events."""

    events: int
    on_events: int
    start_us: int
    end_us: int
    extent: SensorSize


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Put the file's name before an error, and turn a decoder's complaint into one line."""
    try:
        yield
    except (ImportError, MemoryError):
        raise
    except InputError as error:
        if str(error).startswith(str(path)):
            raise
        raise InputError(f"{path}: {error}") from None
    except PermissionError:
        raise InputError(f"{path}: permission denied") from None
    except BaseException as error:  # The decoders share no narrower class, and Rust's panic is not even an Exception.
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        cause = re.sub(r"[^ -~]+", " ", str(error))[:200]
        raise InputError(f"{path} is cut short or corrupt: {cause}") from error


class Recording(ABC):
    """A file of events, read lazily. It holds no open file, so it can be pickled and used in DataLoader workers."""

    format: str

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path, self.options = path, options
        with reading(path):
            stated = self._inspect()
            size = options.sensor_size or stated
            self.stated_size = None if size is None else check_sensor(size)

    @abstractmethod
    def _inspect(self) -> SensorSize | None:
        """Read the header, and return the sensor size if the file states one."""

    @abstractmethod
    def _decode(self) -> Iterator[Events]:
        """The events as the file has them, in pieces of bounded size."""

    @property
    def sensor_size(self) -> SensorSize:
        """`(W, H)`. Where neither the file nor the caller states it, the smallest that holds the events."""
        return self.stated_size or self.summary.extent

    @property
    def start_us(self) -> int:
        """The time of the earliest event, or 0 without events."""
        return self._span[0]

    @property
    def end_us(self) -> int:
        """The time of the latest event, or 0 without events. `window(start_us, end_us + 1)` is everything."""
        return self._span[1]

    @property
    def quick_span(self) -> tuple[int, int] | None:
        """`(start_us, end_us)`, or None if finding them would take a pass over the file."""
        return self._span if "summary" in vars(self) else None

    def chunks(self, *, ahead: bool = False) -> Generator[Events, None, None]:
        """Every event in file order, in chunks that are never empty.

        With `ahead`, a thread decodes the next few chunks meanwhile. Do not fork until such an iterator has ended.
        """
        return read_ahead(self._chunks()) if ahead else self._chunks()

    def chunks_with_progress(self) -> Iterator[Events]:
        """`chunks`, with a count on the terminal if they take long."""
        from tqdm import tqdm

        with tqdm(desc=self.path.name, unit=" events", unit_scale=True, delay=2, leave=False, disable=None) as bar:
            for events in self.chunks():
                bar.update(len(events))
                yield events

    def window(self, start_us: int, end_us: int) -> Events:
        """The events with `start_us <= t < end_us`, in order of time."""
        source = self._indexed
        if isinstance(source, Recording):
            return source.window(start_us, end_us)
        first, last = np.searchsorted(source.t, [int(start_us), int(end_us)])
        return source[first:last].copy()

    @cached_property
    def summary(self) -> Summary:
        """Reads the whole file, once."""
        return summarise(self.chunks_with_progress())

    @cached_property
    def _span(self) -> tuple[int, int]:
        return self.summary.start_us, self.summary.end_us

    @cached_property
    def _indexed(self) -> "Events | Recording":
        """A format without an index is held in memory if small, or else copied once into one that has an index."""
        from spikemot_snn.events.cache import cached_copy, write_copy

        if copy := cached_copy(self):
            return copy
        parts, count = [], 0
        for events in self.chunks():
            parts.append(events)
            count += len(events)
            if count > MAX_HELD_EVENTS:
                return write_copy(self)
        return in_time_order(Events.concatenate(parts))

    @cached_property
    def _rectifier(self) -> Rectifier | None:
        if self.options.rectify is None:
            return None
        from spikemot_snn.events.hdf5 import read_rectify_map

        return Rectifier(read_rectify_map(self.options.rectify))

    def _chunks(self) -> Generator[Events, None, None]:
        with reading(self.path):
            for events in self._sorted() if self.options.sort else self._followed():
                if len(placed := self._place(events)):
                    yield placed

    def _followed(self) -> Iterator[Events]:
        clock = Clock()
        for events in self._decode():
            if len(events):
                yield Events(clock.follow(events.t), events.x, events.y, events.p)

    def _sorted(self) -> Iterator[Events]:
        parts, count = [], 0
        for events in self._decode():
            parts.append(events)
            count += len(events)
            if count > MAX_SORTED_EVENTS:
                raise InputError(f"at most {MAX_SORTED_EVENTS:,} events can be sorted")
        events = in_time_order(Events.concatenate(parts))
        return (events[first : first + CHUNK_EVENTS] for first in range(0, count, CHUNK_EVENTS))

    def _place(self, events: Events) -> Events:
        """Put the file's coordinates on the sensor, as uint16 so that the kernels are compiled for one type."""
        x, y = events.x, events.y
        if self.options.origin:
            x, y = x.astype(np.int64) - 1, y.astype(np.int64) - 1
        try:
            check_inside(x, y, self.stated_size or (MAX_SIDE, MAX_SIDE))
        except InputError as error:
            hint = "--sensor sets the size" if self.stated_size else "that is the largest size supported"
            if self.options.origin and min(x.min(), y.min()) == -1:
                hint = "the file counts pixels from 0, so use --origin 0"
            elif (
                self.stated_size and np.less_equal((x.max(), y.max()), self.stated_size).all() and x.min() > 0 < y.min()
            ):
                hint += ", and --origin 1 is for files that count pixels from 1"
            raise InputError(f"{error}; {hint}") from None
        x, y = np.ascontiguousarray(x, np.uint16), np.ascontiguousarray(y, np.uint16)
        events = Events(np.ascontiguousarray(events.t), x, y, np.ascontiguousarray(events.p))
        return self._rectifier(events) if self._rectifier else events

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_indexed", "_rectifier")}

    def __repr__(self) -> str:
        return f"<Recording {self.path} ({self.format})>"


def in_time_order(events: Events) -> Events:
    """Events at one time keep their order."""
    return events[np.argsort(events.t, kind="stable")] if (events.t[1:] < events.t[:-1]).any() else events


def summarise(chunks: Iterator[Events]) -> Summary:
    count = on = width = height = 0
    start, end = 2**63, -(2**63)
    for events in chunks:
        count, on = count + len(events), on + int(np.count_nonzero(events.p))
        start, end = min(start, int(events.t.min())), max(end, int(events.t.max()))
        width, height = max(width, int(events.x.max()) + 1), max(height, int(events.y.max()) + 1)
    return Summary(count, on, start, end, (width, height)) if count else Summary(0, 0, 0, 0, _SIZE_WITHOUT_EVENTS)
