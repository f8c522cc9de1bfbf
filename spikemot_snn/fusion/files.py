"""Frames from a video file or a folder of images."""

import itertools
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikemot_snn.errors import InputError
from spikemot_snn.events.frames import IMAGE_SUFFIXES, Image, ImageFrames
from spikemot_snn.events.names import MICROSECONDS_PER
from spikemot_snn.files import PathLike
from spikemot_snn.tables import open_table, plain_name

Times = NDArray[np.int64]

_WORDS = ("t", "time", "ts", "timestamp", "timestamps")
_HEADERS = {word + unit: scale for word in _WORDS for unit, scale in {**MICROSECONDS_PER, "": None}.items()}


def read_frame_times(path: PathLike) -> Times:
    """One time a row. Whole numbers are microseconds and decimals seconds, unless a header such as `time_ms` says."""
    with Path(path).open(encoding="utf-8-sig", errors="replace") as file:
        names = [word for word in re.split(r"[\s,;]", file.read(4096)) if word.lower().endswith(IMAGE_SUFFIXES)]
    # A row such as `0.0192 images/0.png` is not to be taken for a title.
    table = open_table(path, known=_HEADERS, min_columns=1, words=dict.fromkeys(map(plain_name, names), 0))
    if table.preamble and table.preamble[-1].strip()[:1].isdigit():
        raise InputError(f"{path}, line {len(table.preamble)}: {table.preamble[-1][:40]!r} is not a row of numbers")
    column = table.find(tuple(_HEADERS))
    values = table.read([column or 0])[0]
    if column is None and table.width > 1 and not names and values[0] <= 1 and (np.diff(values) == 1).all():
        values = table.read([1])[0]  # the first column numbers the frames
    stated = None if column is None or table.names is None else _HEADERS[table.names[column]]
    scale = stated or (1_000_000 if (values % 1).any() else 1)
    if not len(values) or np.abs(values.astype(float)).max() * scale >= 2**61:
        raise InputError(f"{path} holds no times, or times too large for microseconds")
    times: Times = (values if scale == 1 and values.dtype.kind == "i" else np.rint(values * float(scale))).astype("i8")
    if len(late := np.flatnonzero(np.diff(times) <= 0)):
        raise InputError(f"{path}: time {late[0] + 2} is not after the one before it")
    if len(times) > 1 and (step := np.median(np.diff(times))) < 100:
        raise InputError(f"{path} has frames {step:g} µs apart; head the column of times with time_ms or time_s")
    return times


def steady_times(numbers: NDArray[Any], fps: float) -> Times:
    """The times of frames that are numbered from 0."""
    if not 0.01 <= fps <= 10_000:
        raise InputError(f"the frame rate must be between 0.01 and 10,000, not {fps}")
    times: Times = np.rint(numbers * 1e6 / fps).astype(np.int64)
    return times


class VideoFrames:
    """A video's frames, at `times`, at `fps`, or else at its own times counted from the first.

    Its own times show where a camera dropped frames. Frames that cannot be decoded are left out, with a warning.
    """

    def __init__(self, path: Path, fps: float | None = None, times: Times | None = None) -> None:
        self.path = path
        with self._opened() as (stream, packets):
            # AVI stores when packets are decoded, but not which frame each shows. Bare streams store neither.
            avi = stream.container.format.name == "avi"
            stamps = [packet.dts if avi else packet.pts for packet in packets if packet.size and not packet.is_discard]
            counted = None in stamps or len(set(stamps)) < len(stamps)
            self._stamps = None if counted or avi else {stamp: index for index, stamp in enumerate(sorted(stamps))}
            rate, tick_us = float(stream.guessed_rate or 0), float(stream.time_base or 0) * 1e6
        if times is not None:
            if len(times) < len(stamps):
                raise InputError(f"{path} has {len(stamps)} frames, but there are times for only {len(times)}")
            self.times = times[: len(stamps)]
        elif fps is not None or counted or not stamps:
            self.times = steady_times(np.arange(len(stamps)), rate if fps is None else fps)
        else:
            self.times = np.rint((np.sort(stamps) - min(stamps)) * tick_us).astype(np.int64)

    @contextmanager
    def _opened(self) -> Iterator[tuple[Any, Any]]:
        import av

        try:
            # Playlists name other files and hosts, which are not ours to open.
            with av.open(str(self.path.resolve()), options={"protocol_whitelist": "file"}) as container:
                if not container.streams.video:
                    raise InputError(f"{self.path} holds no video")
                yield container.streams.video[0], container.demux(video=0)
        except av.FFmpegError as error:
            raise InputError(f"{self.path} is cut, or is not a video ({error.strerror})") from error

    def __iter__(self) -> Iterator[tuple[int, Image]]:
        import av

        index, warned = -1, False
        with self._opened() as (_, packets):
            for packet in packets:
                try:
                    frames = packet.decode()
                except av.InvalidDataError:
                    if not warned:
                        warnings.warn(
                            f"{self.path} is damaged after frame {index + 1}; some are left out", stacklevel=2
                        )
                    frames, warned, index = [], True, index + (self._stamps is None)
                for frame in frames:
                    place = index + 1 if self._stamps is None else self._stamps.get(frame.pts, -1)
                    if index < place < len(self.times):
                        index, upright = place, np.rot90(frame.to_ndarray(format="bgr24"), round(frame.rotation / 90))
                        yield int(self.times[index]), np.ascontiguousarray(upright)


def image_files(folder: Path) -> list[Path]:
    """A folder's images, in the order of the numbers in their names."""
    files = (file for file in folder.iterdir() if file.suffix.lower() in IMAGE_SUFFIXES and file.name[0] != ".")
    keyed = sorted(([float(n) for n in re.findall(r"\d+(?:\.\d+)?", file.stem)], file) for file in files)
    for (numbers, file), (next_numbers, other) in itertools.pairwise(keyed):
        if numbers and numbers == next_numbers:
            raise InputError(f"{file} and {other.name} have the same number; keep one camera's frames in a folder")
    return [file for _, file in keyed]


def folder_frames(files: list[Path], fps: float | None, times: Times | None) -> ImageFrames:
    """Images at `times`, or else at `fps` from the first. A gap in their numbers is a dropped frame."""
    found = [re.findall(r"\d+", file.stem) for file in files]
    numbers = np.array([float(digits[-1]) if digits else 0 for digits in found])
    steps = np.diff(numbers)
    counting = len(steps) > 0 and steps.min() == 1
    if times is None:
        assert fps is not None
        return ImageFrames(tuple(files), steady_times(numbers - numbers[0] if counting else np.arange(len(files)), fps))
    if len(times) != len(files):
        # Names may count from 0 or from 1, and only a name at either end of the range can tell which.
        first = 0 if numbers[0] == 0 else 1
        if not counting or numbers[-1] - first >= len(times) or (numbers[0] > 1 and numbers[-1] != len(times)):
            raise InputError(f"{files[0].parent} has {len(files)} images, but there are times for {len(times)}")
        times = times[numbers.astype(int) - first]
    return ImageFrames(tuple(files), times)
