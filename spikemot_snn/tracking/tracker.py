"""The tracker: events in, boxes with identities out."""

import math
import os
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from itertools import chain
from typing import Any, Literal, Self

import numpy as np
import torch
from numpy.typing import ArrayLike

from spikemot_snn.boxes import BOX_DTYPE, Boxes, read_times
from spikemot_snn.config import Table
from spikemot_snn.detection.base import NOTHING, Detector
from spikemot_snn.devices import inference_on
from spikemot_snn.errors import InputError
from spikemot_snn.events import Events, EventsLike, Recording, check_sensor
from spikemot_snn.events.ahead import read_ahead
from spikemot_snn.events.columns import raw_columns
from spikemot_snn.events.frames import Frames
from spikemot_snn.files import PathLike
from spikemot_snn.tracking import parts
from spikemot_snn.tracking.associator import Associator
from spikemot_snn.tracking.schedule import Detect, Moment, Observe, Schedule, Timing
from spikemot_snn.tracking.settings import TrackSettings
from spikemot_snn.tracking.workers import Workers

DetectEvery = float | Literal["auto"] | None
Source = Recording | EventsLike | Iterable[EventsLike]

_FRAMES_AHEAD, _MOMENTS_AHEAD = 3, 64
_LATE_US = 1_000_000


class Tracker:
    """Follows objects through a stream of events. `Tracker.pretrained` makes one.

    Rows have the fields `t, id, left, top, width, height, class, score`. They do not depend on how the stream is cut
    into chunks, and a row never depends on a later event.
    """

    def __init__(
        self,
        sensor_size: tuple[int, ...],
        detector: Detector,
        associator: Associator,
        *,
        detect_every: DetectEvery = None,
        at: ArrayLike | PathLike | None = None,
        device: torch.device | None = None,
    ) -> None:
        self.sensor_size, self.detector, self.associator = check_sensor(sensor_size), detector, associator
        self._adaptive, device = detect_every == "auto", device or torch.device("cpu")
        if not (
            detect_every is None or self._adaptive or (not isinstance(detect_every, str) and 0 < detect_every < 1e9)
        ):
            raise InputError(
                f"the detector's interval is a positive number of milliseconds or auto, not {detect_every}"
            )
        detect_us = None if detect_every is None or isinstance(detect_every, str) else math.ceil(detect_every * 1000)
        at = read_times(at) if isinstance(at, str | os.PathLike) else at
        times = None if at is None else np.unique(np.asarray(at, np.int64))
        timing = Timing(associator.slice_us, detect_us, associator.forget_us, times)
        self.schedule = Schedule(self.sensor_size, associator.pool, detector, timing, device)
        self._workers, self._reading = Workers(device), ExitStack()
        self._device, self._closed = device, False
        self.reset()

    @classmethod
    def pretrained(
        cls,
        sensor_size: tuple[int, ...],
        *,
        weights: PathLike | None = None,
        backend: parts.Backend = "native",
        device: str | torch.device = "auto",
        detector: Any = None,
        detect_every: DetectEvery = None,
        associator: str = "spikemot",
        settings: TrackSettings | Table | None = None,
        at: ArrayLike | PathLike | None = None,
        frames: Frames | None = None,
    ) -> Self:
        """A tracker with the shipped weights, or with those in the folder `weights`.

        Args:
            sensor_size: Width and height in pixels.
            backend: What runs the spiking backbone; one of `choices.BACKENDS`, or a function that makes neurons.
            device: `cpu`, `cuda`, or `auto` for a GPU where there is one.
            detector: In place of the shipped one: the path of an ultralytics model, box rows made beforehand, or a
                function as `FunctionDetector` describes.
            detect_every: Milliseconds between detector frames (50), or `auto` to skip those that are not needed.
            associator: `spikemot`, or a frame tracker to compare with; see `choices.ASSOCIATORS`.
            settings: The matcher's, or a dict of changes to those that go with the weights' preset.
            at: The times to report at, in microseconds, or a file of them. By default, every 10 ms.
            frames: A frame camera's pictures, on the events' clock and in their pixels, for the detector to see too.
        """
        size, place = check_sensor(sensor_size), parts.choose_device(device, backend)
        keeper = parts.make_associator(associator, size, weights, backend, place, settings)
        try:
            finder = parts.make_detector(detector, size, weights, keeper.slice_us, place, frames)
            return cls(size, finder, keeper, detect_every=detect_every, at=at, device=place)
        except BaseException:
            keeper.close()
            raise

    def reset(self) -> None:
        """Forget everything, ready for another recording. Identities start again at 1."""
        self._reading.close()
        self._reading = ExitStack()
        with inference_on(self._device):
            self.detector.reset()
            self.associator.reset()
            self.schedule.reset()
        self.detector_calls = 0
        self._waiting: deque[Moment] = deque()
        self._frames_waiting, self._finished, self._tracking = 0, False, False

    def update(self, events: EventsLike) -> Boxes:
        """Take the next events, and return the rows for all times up to the last of them."""
        if self._finished or self._tracking:
            self.reset()
        times, latest = raw_columns(events)[0], self.schedule.slicer.last_us
        if len(times) and latest is not None and int(times[-1]) < latest - _LATE_US:
            raise InputError(f"time goes back from {latest} to {times[-1]} µs; call reset() before another recording")
        return self._run(chain.from_iterable(map(self.schedule.feed, self.schedule.cut([events]))), drain=True)

    def finish(self) -> Boxes:
        """The stream has ended: return the rows of its last slice, and of any later times that were asked for.

        The next events start a new stream.
        """
        if self._tracking:  # `track` was left halfway, and has taken events beyond its rows
            self.reset()
            return NOTHING.copy()
        self._finished = True
        return self._run(self.schedule.finish(), drain=True)

    def track(self, source: Source) -> Iterator[Boxes]:
        """The rows of a whole recording or series of chunks, piece by piece.

        It is quicker than `update`, since other threads take the next chunks and work on them meanwhile.
        """
        self._check_open()
        chunks = self._chunks(source)
        self.reset()
        self._tracking = True
        with self._reading as reading:
            reading.enter_context(closing(chunks))
            pieces = reading.enter_context(closing(read_ahead(self.schedule.cut(chunks))))
            while True:
                try:
                    piece = next(pieces, None)
                except Exception:  # the events before a failure keep their rows
                    yield self._run(iter(()), drain=True)
                    raise
                if piece is None:
                    break
                yield self._run(self.schedule.feed(piece), drain=False)
                if reading is not self._reading:
                    raise InputError("this tracker was reset while it was tracking")
        self._tracking = False
        yield self.finish()

    @property
    def seconds(self) -> float:
        """The time from the first event so far to the latest."""
        slicer = self.schedule.slicer
        return ((slicer.last_us or 0) - (slicer.first_us or 0)) / 1e6

    def close(self) -> None:
        """Stop the threads and processes that it started. A `with` block does this too."""
        self._closed = True
        self._reading.close()
        self._workers.close()
        self.associator.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _chunks(self, source: Source) -> Generator[EventsLike, None, None]:
        """Closing the result leaves a caller's own iterator open."""
        if isinstance(source, Recording):
            if source.stated_size not in (None, self.sensor_size):
                raise InputError(f"{source.path} has a sensor of {source.stated_size}, not {self.sensor_size}")
            return source.chunks(ahead=True)
        chunks = [source] if isinstance(source, np.ndarray | Events | Mapping) else source
        if isinstance(chunks, str) or not (isinstance(chunks, Iterable) or hasattr(chunks, "__getitem__")):
            raise InputError(f"track takes events, chunks of them or what open_recording returns, not {source!r}")
        return (events for events in chunks)

    def _check_open(self) -> None:
        if self._closed:
            raise InputError("this tracker is closed")

    def _run(self, moments: Iterator[Moment], drain: bool) -> Boxes:
        """Start the detector and the backbone on each moment as it comes, and let the associator catch up meanwhile."""
        self._check_open()
        rows, waiting = [NOTHING], self._waiting
        early = self.detector.threaded and not self._adaptive
        with inference_on(self._device), _torch_threads(1 if self.associator.light else torch.get_num_threads()):
            for moment in moments:
                room = _MOMENTS_AHEAD if early or not drain else 0
                if isinstance(moment, Detect):
                    self._frames_waiting += 1
                    moment = Detect(moment.t_us, self._workers.start(moment.result)) if early else moment
                elif isinstance(moment, Observe) and not drain:
                    if moment.counts is None:
                        room = 0  # a silence resets the backbone, which must not have gone past it
                    else:
                        self.associator.expect(moment.counts.device)
                waiting.append(moment)
                while len(waiting) > room or self._frames_waiting > _FRAMES_AHEAD:
                    self._act(waiting.popleft(), rows)
            while drain and waiting:
                self._act(waiting.popleft(), rows)
        return np.concatenate(rows, dtype=BOX_DTYPE)

    def _act(self, moment: Moment, rows: list[Boxes]) -> None:
        if isinstance(moment, Observe):
            self.associator.observe(*moment)
        elif isinstance(moment, Detect):
            self._frames_waiting -= 1
            if not self._adaptive or self.associator.unsure(moment.t_us):
                self.detector_calls += 1
                self.associator.associate(moment.t_us, moment.result())
        else:
            rows.append(self.associator.report(moment.t_us))


@contextmanager
def _torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
