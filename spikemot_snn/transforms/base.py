"""What the transforms share."""

from collections.abc import Callable, Iterable
from typing import Any

from spikemot_snn.boxes import Boxes
from spikemot_snn.events import Events, EventsLike


class Transform:
    """Marks a transform that also takes input without events."""


def like(original: EventsLike, result: Events) -> Any:
    """`Events` for `Events`, and for anything else a new tonic array with fields `x, y, t, p`."""
    return result if isinstance(original, Events) else result.to_array()


class MovesBoxes(Transform):
    """Marks a transform that is called as `transform(events)` or as `transform(events, boxes)`."""


class Compose(MovesBoxes):
    """Transforms in turn. Unlike tonic's, it gives input without events its full shape, and carries boxes along.

    Called with boxes, it returns `(data, boxes)`. Steps that know nothing of boxes see the events alone, so a step
    from another library that moves events leaves the boxes behind.
    """

    def __init__(self, transforms: Iterable[Callable[..., Any]]) -> None:
        self.transforms = list(transforms)

    def __call__(self, events: Any, boxes: Boxes | None = None) -> Any:
        for step in self.transforms:
            if boxes is not None and isinstance(step, MovesBoxes):
                events, boxes = step(events, boxes)
            elif isinstance(step, Transform) or len(events):  # tonic's own steps count on being skipped
                events = step(events)
        return events if boxes is None else (events, boxes)

    def __repr__(self) -> str:
        return f"Compose({self.transforms})"
