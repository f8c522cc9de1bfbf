"""Flips, crops and time scaling. Each takes events, or events and their boxes, and moves the two together.

Chance comes from numpy's global generator, as in tonic: `np.random.seed` fixes it, and torch seeds it in each worker.
"""

# ruff: noqa: NPY002

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from spikemot_snn.boxes import Boxes
from spikemot_snn.errors import InputError
from spikemot_snn.events import Events, EventsLike, as_events, check_sensor
from spikemot_snn.events.columns import check_inside
from spikemot_snn.transforms.base import MovesBoxes, like


def _result(original: EventsLike, events: Events, boxes: Boxes | None) -> Any:
    return like(original, events) if boxes is None else (like(original, events), boxes)


@dataclass(frozen=True)
class FlipLR(MovesBoxes):
    """Mirror left and right, with probability `p`."""

    sensor_size: tuple[int, ...]
    p: float = 0.5

    _axis: ClassVar[int] = 0

    def __call__(self, events: EventsLike, boxes: Boxes | None = None) -> Any:
        columns, size = as_events(events), check_sensor(self.sensor_size)
        if np.random.random() >= self.p:
            return _result(events, columns, boxes)
        place, side = [columns.x, columns.y], size[self._axis]
        check_inside(columns.x, columns.y, size)
        place[self._axis] = side - 1 - place[self._axis].astype(np.int16)
        if boxes is not None:
            boxes = boxes.copy()
            start, length = (("left", "width"), ("top", "height"))[self._axis]
            boxes[start] = side - boxes[start] - boxes[length]
        return _result(events, Events(columns.t, place[0], place[1], columns.p), boxes)


@dataclass(frozen=True)
class FlipUD(FlipLR):
    """Mirror top and bottom, with probability `p`."""

    _axis: ClassVar[int] = 1


@dataclass(frozen=True)
class Crop(MovesBoxes):
    """Keep a region, which may reach outside the sensor. The new sensor is `width` by `height`.

    Boxes are cut to the region, and dropped if no more than `min_visible` of their area is left.
    """

    left: int
    top: int
    width: int
    height: int
    min_visible: float = 0.1

    def __post_init__(self) -> None:
        check_sensor((self.width, self.height))

    def __call__(self, events: EventsLike, boxes: Boxes | None = None) -> Any:
        columns = as_events(events)
        x, y = columns.x.astype(np.int64) - self.left, columns.y.astype(np.int64) - self.top
        inside = np.flatnonzero((x >= 0) & (x < self.width) & (y >= 0) & (y < self.height))
        kept = Events(columns.t[inside], x[inside].astype(np.uint16), y[inside].astype(np.uint16), columns.p[inside])
        if boxes is not None:
            boxes, area = boxes.copy(), boxes["width"] * boxes["height"]
            for start, length in (("left", "width"), ("top", "height")):
                near = boxes[start] - getattr(self, start)
                near, far = np.clip([near, near + boxes[length]], 0, getattr(self, length))
                boxes[start], boxes[length] = near, far - near
            boxes = boxes[boxes["width"] * boxes["height"] > self.min_visible * area]
        return _result(events, kept, boxes)


@dataclass(frozen=True)
class RandomCrop(MovesBoxes):
    """A `Crop` of `target_size = (W, H)` at a random place. A larger target than the sensor is padded."""

    sensor_size: tuple[int, ...]
    target_size: tuple[int, ...]
    min_visible: float = 0.1

    def __call__(self, events: EventsLike, boxes: Boxes | None = None) -> Any:
        target = check_sensor(self.target_size)
        slack = np.subtract(check_sensor(self.sensor_size), target)
        left, top = np.random.randint(np.minimum(slack, 0), np.maximum(slack, 0) + 1).tolist()
        return Crop(left, top, *target, self.min_visible)(events, boxes)


@dataclass(frozen=True)
class ScaleTime(MovesBoxes):
    """Stretch time about `origin` by `factor`, or by one drawn log-uniformly from a range `(low, high)`.

    With `origin` at the boxes' time, which is `window_us` in our data sets, the boxes stay at the window's end.
    """

    factor: float | tuple[float, float]
    origin: int = 0

    def __post_init__(self) -> None:
        if not 0 < np.min(self.factor) <= np.max(self.factor) < np.inf:
            raise InputError(f"time is scaled by a finite factor above 0, not {self.factor}")

    def __call__(self, events: EventsLike, boxes: Boxes | None = None) -> Any:
        columns, factors = as_events(events), np.ravel(self.factor)
        factor = factors[0] if len(factors) == 1 else np.exp(np.random.uniform(*np.log(factors)))

        def scaled(t: Any) -> Any:
            return np.floor((t - self.origin) * np.float64(factor)).astype(np.int64) + self.origin

        if boxes is not None:
            boxes = boxes.copy()
            boxes["t"] = scaled(boxes["t"])
        return _result(events, Events(scaled(columns.t), columns.x, columns.y, columns.p), boxes)
