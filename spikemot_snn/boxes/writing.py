"""Writing box files, in this project's columns or in MOTChallenge's."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TextIO

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spikemot_snn.boxes.rows import SIDES, Boxes
from spikemot_snn.errors import InputError
from spikemot_snn.files import PathLike, atomic_path

# TrackEval refuses any class but pedestrians in column 8, and reads no further, so the class goes last.
_LAYOUTS = {
    "events": ("%d,%d,%.2f,%.2f,%.2f,%.2f,%d,%.4f\n", ("id", *SIDES, "class", "score")),
    "mot": ("%d,%d,%.2f,%.2f,%.2f,%.2f,%.4f,-1,-1,%d\n", ("id", *SIDES, "score", "class")),
}
_ROWS_AT_ONCE = 1 << 16


@dataclass(frozen=True)
class BoxWriter:
    """Appends rows to an open box file."""

    file: TextIO
    format: str
    times: NDArray[np.int64] | None
    start_us: int
    period_us: int

    def write(self, rows: Boxes) -> None:
        """Append `rows`."""
        line, fields = _LAYOUTS[self.format]
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            part = rows[start : start + _ROWS_AT_ONCE]
            first = self._frames(part["t"]) if self.format == "mot" else part["t"]
            columns = [first.tolist(), *(part[field].tolist() for field in fields)]
            self.file.write("".join([line % row for row in zip(*columns, strict=True)]))

    def _frames(self, t: NDArray[np.int64]) -> NDArray[np.int64]:
        if self.times is None:
            index, rest = np.divmod(t - self.start_us, self.period_us)
            between = (rest != 0) | (index < 0)
        else:
            index = self.times.searchsorted(t)
            between = self.times.searchsorted(t, "right") == index
        if between.any():
            raise InputError(f"the mot format numbers frames, and {t[between][0]} µs is not the time of one")
        return np.asarray(index + 1, np.int64)


@contextmanager
def open_box_writer(
    path: PathLike,
    format: str = "events",
    *,
    times: ArrayLike | None = None,
    start_us: int = 0,
    period_us: int = 10_000,
) -> Iterator[BoxWriter]:
    """Write a box file piece by piece. It appears when the block ends; Ctrl-C leaves a `.partial` file.

    In the `mot` format, frame n is the n-th of `times`, or without them `start_us + (n - 1) * period_us`.
    """
    if format not in _LAYOUTS:
        raise InputError(f"unknown box format {format!r}; choose from {', '.join(_LAYOUTS)}")
    frames = None if times is None else np.unique(np.asarray(times, np.int64))
    with atomic_path(path, keep_partial=True) as scratch, scratch.open("w", encoding="ascii", newline="\n") as file:
        yield BoxWriter(file, format, frames, start_us, period_us)


def write_boxes(
    path: PathLike,
    rows: Boxes,
    format: str = "events",
    *,
    times: ArrayLike | None = None,
    start_us: int = 0,
    period_us: int = 10_000,
) -> None:
    """Write a whole box file. The options are those of `open_box_writer`."""
    with open_box_writer(path, format, times=times, start_us=start_us, period_us=period_us) as writer:
        writer.write(rows)
