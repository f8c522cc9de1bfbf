"""Correcting for the camera: its lens and its defective pixels."""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikemot_snn.events import EventsLike, as_events
from spikemot_snn.events.binning import count_all
from spikemot_snn.events.columns import Array
from spikemot_snn.events.rectify import Rectifier
from spikemot_snn.files import PathLike
from spikemot_snn.transforms.base import Transform, like


@dataclass(frozen=True, eq=False)
class Rectify(Transform):
    """Move each event to the nearest pixel of `rectify_map[y, x] = (x, y)`, and drop those that leave the sensor.

    The map is an `[H, W, 2]` array, or the path of one of DSEC's `rectify_map.h5` files.
    """

    rectify_map: Array | PathLike

    @cached_property
    def _rectifier(self) -> Rectifier:
        if not isinstance(self.rectify_map, str | os.PathLike):
            return Rectifier(np.asarray(self.rectify_map))
        from spikemot_snn.events.hdf5 import read_rectify_map

        return Rectifier(read_rectify_map(self.rectify_map))

    def __call__(self, events: EventsLike) -> Any:
        return like(events, self._rectifier(events))


def find_hot_pixels(
    events: EventsLike, sensor_size: tuple[int, ...], ratio: float = 10.0, min_events: int = 20
) -> NDArray[np.bool_]:
    """`[H, W]`: the pixels with at least `min_events`, and over `ratio` times the events of their neighbours.

    The second busiest of the eight neighbours is the measure, so a pair of defects is found and a thin edge is kept.
    """
    off, on = count_all(events, sensor_size, False, np.int32)
    counts = off + on
    rows, columns = np.divmod(np.flatnonzero(counts >= min_events), counts.shape[1])
    padded = np.pad(counts, 1)
    around = [padded[rows + i, columns + j] for i in range(3) for j in range(3) if (i, j) != (1, 1)]
    hot = np.zeros(counts.shape, bool)
    hot[rows, columns] = counts[rows, columns] > ratio * np.sort(around, axis=0)[-2]
    return hot


@dataclass(frozen=True)
class DropHotPixels(Transform):
    """Drop the events of the pixels that `find_hot_pixels` finds in the sample. Lower settings drop more."""

    sensor_size: tuple[int, ...]
    ratio: float = 10.0
    min_events: int = 20

    def __call__(self, events: EventsLike) -> Any:
        columns = as_events(events)
        hot = find_hot_pixels(columns, self.sensor_size, self.ratio, self.min_events)
        return like(events, columns[~hot[columns.y, columns.x]] if hot.any() else columns)
