"""Moving events to their place in an undistorted image."""

import numpy as np

from spikemot_snn.errors import InputError
from spikemot_snn.events.columns import Array, Events, EventsLike, as_events, check_inside


class Rectifier:
    """Applies a map `[H, W, 2]` whose entry `[y, x]` is the rectified `(x, y)`, as DSEC's does.

    Events move to the nearest pixel, and those that leave the sensor are dropped.
    """

    def __init__(self, rectify_map: Array) -> None:
        if rectify_map.ndim != 3 or rectify_map.shape[2] != 2:
            raise InputError(f"a rectification map has the shape [H, W, 2], not {list(rectify_map.shape)}")
        self.sensor_size = rectify_map.shape[1], rectify_map.shape[0]
        targets = np.floor(rectify_map.reshape(-1, 2) + 0.5)
        self._kept = ((targets >= 0) & (targets < self.sensor_size)).all(axis=1)
        self._x, self._y = np.where(self._kept, targets.T, 0).astype(np.uint16, order="C")

    def __call__(self, events: EventsLike) -> Events:
        events = as_events(events)
        check_inside(events.x, events.y, self.sensor_size)
        pixels = events.y.astype(np.intp) * self.sensor_size[0] + events.x
        kept = self._kept.take(pixels)
        pixels = pixels[kept]
        return Events(events.t[kept], self._x.take(pixels), self._y.take(pixels), events.p[kept])
