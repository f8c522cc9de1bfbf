"""The data sets as tonic data sets. This is the one module that needs tonic."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from spikemot_snn.datasets.finding import find_sequences
from spikemot_snn.datasets.sequence import Sequence
from spikemot_snn.errors import InputError
from spikemot_snn.files import PathLike
from spikemot_snn.transforms import Compose

try:
    import tonic
except ImportError as error:
    raise ImportError("the data set classes need tonic: pip install tonic") from error

Transform = Callable[..., Any]


class EventFolder(tonic.Dataset):  # type: ignore[misc]
    """One sample for each labelled time: `(events, boxes)`, read when it is asked for. Nothing is downloaded.

    The events are those of the `window_us` before the labelled time, as a tonic array. Times count from the window's
    start, so events lie in `[0, window_us)` and the boxes are at `window_us`. `locate` gives the absolute time.

    Args:
        save_to: The data's folder, or as in tonic the folder that holds one named after the class.
        split: `train`, `val`, `test`, or None for all.
        transform: Applied to the events, after `transforms`.
        target_transform: Applied to the boxes, after `transforms`.
        transforms: Applied to both at once. It runs first, unlike tonic's, so that a flip can precede a voxel grid.
        options: For `find_sequences`, such as `native_labels`, `rectify` or `sensor_size`.
    """

    layout: ClassVar[str | None] = None
    ordering = "xytp"

    def __init__(
        self,
        save_to: PathLike,
        split: str | None = None,
        window_us: int = 50_000,
        transform: Transform | None = None,
        target_transform: Transform | None = None,
        transforms: Transform | None = None,
        **options: Any,
    ) -> None:
        super().__init__(str(save_to), transform, target_transform, transforms)
        if window_us < 1:
            raise InputError(f"a window must last at least 1 µs, not {window_us}")
        if not Path(self.location_on_system).is_dir():  # type: ignore[has-type]
            self.location_on_system = str(save_to)
        self.window_us = int(window_us)
        self.sequences = find_sequences(self.location_on_system, split, **{"layout": self.layout, **options})
        self._starts = np.cumsum([0, *(len(sequence.times) for sequence in self.sequences)])
        self.classes = list(self.sequences[0].class_names)

    @cached_property
    def sensor_size(self) -> tuple[int, int, int]:
        """`(W, H, 2)`, as in tonic: the smallest sensor that holds those of all the recordings."""
        width, height = np.max([sequence.recording.sensor_size for sequence in self.sequences], axis=0).tolist()
        return width, height, 2

    def __len__(self) -> int:
        return int(self._starts[-1])

    def locate(self, index: int) -> tuple[Sequence, int]:
        """A sample's sequence, and its labelled time on that recording's clock."""
        index = range(len(self))[index]
        number = int(np.searchsorted(self._starts, index, "right")) - 1
        return self.sequences[number], int(self.sequences[number].times[index - self._starts[number]])

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        sequence, time = self.locate(index)
        start = time - self.window_us
        events = sequence.recording.window(start, time).to_array()
        events["t"] -= start
        boxes = sequence.labels_at(time)
        boxes["t"] = self.window_us
        if self.transforms is not None:
            events, boxes = self.transforms(events, boxes)
        if self.transform is not None:
            # tonic's Compose skips every step for a window without events, which would leave it without a shape.
            skips = isinstance(self.transform, tonic.transforms.Compose)
            events = (Compose(self.transform.transforms) if skips else self.transform)(events)
        return events, boxes if self.target_transform is None else self.target_transform(boxes)


class DSECMOT(EventFolder):
    """DSEC-MOT, in the SpikeMOT paper's split. `rectify=True` rectifies the events."""

    layout, sensor_size = "dsec-mot", (640, 480, 2)


class DSECDetection(EventFolder):
    """DSEC-Detection."""

    layout, sensor_size = "dsec-detection", (640, 480, 2)


class FE108(EventFolder):
    """FE108: one object in each sequence."""

    layout, sensor_size = "fe108", (346, 260, 2)


class FE240hz(FE108):
    """FE240hz, which has FE108's layout."""


class Gen1(EventFolder):
    """Prophesee's Gen1 automotive detection data set."""

    layout, sensor_size = "gen1", (304, 240, 2)


class OneMpx(EventFolder):
    """Prophesee's 1 megapixel automotive detection data set."""

    layout, sensor_size = "1mpx", (1280, 720, 2)


class ETraM(EventFolder):
    """eTraM: traffic seen by a fixed camera."""

    layout, sensor_size = "etram", (1280, 720, 2)


class RGBEventMOT(EventFolder):
    """The RGB-Event MOT benchmark's format. The benchmark itself is unreleased."""

    layout, sensor_size = "rgb-event", (1280, 800, 2)
