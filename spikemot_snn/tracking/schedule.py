"""What happens when: slices, detector frames and reports, in order of time.

Nothing here depends on the tracks or on how the events were chunked, and nothing at a time uses a later event.
"""

import itertools
import math
from collections.abc import Generator, Iterable, Iterator
from typing import NamedTuple, cast

import numpy as np
import torch
from numpy.typing import NDArray

from spikemot_snn.detection.base import Detector, Pending, pooled
from spikemot_snn.events import EventsLike, Slice
from spikemot_snn.tracking.slicers import Counts, DeviceSlicer, HostSlicer

_SILENCE_US = 1_000_000
"""After so long without an event the networks have nothing left to remember, and are rested."""
_NEVER = 2**63 - 1
_PIECE = 16


class Piece(NamedTuple):
    """The slices that have closed, and the time up to which all events are in."""

    slices: list[Slice]
    end_us: int


class Observe(NamedTuple):
    """A slice ends. Counts are None in a long silence."""

    t_us: int
    counts: Counts | None


class Detect(NamedTuple):
    """A detector frame is due."""

    t_us: int
    result: Pending


class Report(NamedTuple):
    """Boxes are wanted."""

    t_us: int


Moment = Observe | Detect | Report


class Timing(NamedTuple):
    """The periods of the clock, in microseconds."""

    slice_us: int
    detect_us: int | None
    """None runs the detector at its own times, or else every 50 ms."""
    forget_us: int
    """How long a track may outlive its last detection. Longer pauses are skipped."""
    at: NDArray[np.int64] | None
    """Sorted times to report at, in place of every slice's end."""


class Schedule:
    """Feeds the detector, and yields the moments that the associator must act on."""

    def __init__(
        self, sensor_size: tuple[int, int], pool: int, detector: Detector, timing: Timing, device: torch.device
    ):
        self._pool, self._detector, self._timing = pool, detector, timing
        self._base = math.gcd(pool, detector.pool or pool)
        grid = sensor_size, timing.slice_us, self._base
        self.slicer = DeviceSlicer(*grid, device) if device.type == "cuda" else HostSlicer(*grid)
        silent = torch.zeros(self.slicer.shape, dtype=torch.uint8)
        self._silent = Counts(silent, silent.to(device))
        self.reset()

    def reset(self) -> None:
        self.slicer.reset()
        self._tick = _NEVER
        self._heard = self._detected = -_NEVER
        self._given = self._own_time(-_NEVER)
        self._reported = 0

    def cut(self, chunks: Iterable[EventsLike]) -> Generator[Piece, None, None]:
        """Bin events into slices, a few at a time. Another thread may do this."""
        for events in chunks:
            closed = self.slicer.feed(events)
            while len(slices := list(itertools.islice(closed, _PIECE))) == _PIECE:
                yield Piece(slices, slices[-1].end_us)
            if self.slicer.last_us is not None:
                yield Piece(slices, self.slicer.last_us)

    def feed(self, piece: Piece) -> Iterator[Moment]:
        """Everything up to the end of this piece."""
        for closed in piece.slices:
            yield from self._through(closed)
        yield from self._until(piece.end_us)

    def finish(self) -> Iterator[Moment]:
        """The last slice, and the times asked for after it."""
        for closed in self.slicer.flush():
            yield from self._through(closed)
        while self._given < _NEVER:
            yield from self._until(self._given)
        if self._timing.at is not None and len(self._timing.at):
            yield from self._until(int(self._timing.at[-1]))

    def _through(self, closed: Slice) -> Iterator[Moment]:
        yield from self._until(closed.end_us - 1)
        self._tick = closed.end_us
        yield from self._until(closed.end_us, cast(Counts, closed.counts))

    def _until(self, end_us: int, counts: Counts | None = None) -> Iterator[Moment]:
        at, slice_us = self._timing.at, self._timing.slice_us
        while True:
            wanted = int(at[self._reported]) if at is not None and self._reported < len(at) else _NEVER
            now = min(self._tick, self._given, wanted)
            if now > end_us:
                return
            ticking, due = now == self._tick, False
            if ticking:
                yield self._observe(now, counts)
                period = self._timing.detect_us or 50_000
                due = counts is not None or now - self._heard <= _SILENCE_US
                due = due and now - self._detected >= period and self._detector.on_clock(now)
                self._tick += slice_us
            if now == self._given:
                # A given time may fall a little short of the period: 33,333 µs is not a thirtieth of a second.
                due = due or now - self._detected >= 0.98 * (self._timing.detect_us or 0)
                self._given = self._own_time(now)
                if self._tick == _NEVER:
                    self._tick = (now // slice_us + 1) * slice_us
                    ticking = now % slice_us == 0
            if due:
                self._detected = now
                yield Detect(now, self._detector.prepare(now))
            if now == wanted or (at is None and ticking):
                self._reported += 1
                yield Report(now)
            if ticking and now - max(self._heard, self._detected) > self._timing.forget_us + _SILENCE_US:
                self._tick = _NEVER

    def _own_time(self, after_us: int) -> int:
        t_us = self._detector.next_time(after_us)
        return _NEVER if t_us is None else t_us

    def _observe(self, t_us: int, counts: Counts | None) -> Observe:
        if counts is not None:
            self._heard = t_us
        elif t_us - self._heard <= _SILENCE_US:
            counts = self._silent
        if self._detector.pool:
            self._detector.observe(counts and pooled(counts.device, self._detector.pool // self._base))
        return Observe(t_us, counts and counts.pooled(self._pool // self._base))
