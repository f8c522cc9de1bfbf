"""Labels between the times at which they were given."""

import numpy as np
from numpy.typing import NDArray

from spikemot_snn.boxes import Boxes
from spikemot_snn.boxes.sampling import typical_step


class Timeline:
    """Box rows, sorted by time, that can be asked for any time. `times` are the labelled ones, empty frames too."""

    def __init__(self, rows: Boxes, times: NDArray[np.int64] | None = None) -> None:
        self.rows, self._row_times = rows, np.ascontiguousarray(rows["t"])
        if times is None:
            # Labels come at a steady rate, so a longer gap holds at least one empty frame at each end.
            times = np.unique(self._row_times)
            if len(times) > 1:
                step = int(np.median(np.diff(times)))
                gaps = np.flatnonzero(np.diff(times) > 1.5 * step)
                times = np.unique(np.concatenate([times, times[gaps] + step, times[gaps + 1] - step]))
        self.times, self._step = times, typical_step(np.diff(times)) or 0

    def covers(self, t_us: int) -> bool:
        """Whether this time is labelled, or lies between two frames that follow each other."""
        after = int(np.searchsorted(self.times, t_us))
        if after == len(self.times):
            return False
        return bool(
            self.times[after] == t_us or (after and self.times[after] - self.times[after - 1] <= 2.5 * self._step)
        )

    def _frame(self, index: int) -> Boxes:
        t_us = self.times[min(max(index, 0), len(self.times) - 1)]
        start, end = np.searchsorted(self._row_times, [t_us, t_us + 1])
        return self.rows[start:end]

    def at(self, t_us: int) -> Boxes:
        """The nearest frame's rows. Those that the frame on the other side also has are interpolated."""
        if not len(self.times):
            return self.rows[:0]
        after = int(np.searchsorted(self.times, t_us))
        earlier, later = self.times[max(after - 1, 0)], self.times[min(after, len(self.times) - 1)]
        near, far = (after - 1, after) if t_us - earlier < later - t_us else (after, after - 1)
        rows, other = self._frame(near).copy(), self._frame(far)
        if earlier < later:
            part = min(t_us - earlier, later - t_us) / (later - earlier)
            _, here, there = np.intersect1d(rows["id"], other["id"], return_indices=True)
            for name in ("left", "top", "width", "height", "score"):
                rows[name][here] += part * (other[name][there] - rows[name][here])
        rows["t"] = t_us
        return rows
