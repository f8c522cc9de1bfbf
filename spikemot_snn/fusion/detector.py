"""Detectors that run at a frame camera's times, and hand over to the event detector where frames are missing."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from spikemot_snn.detection.base import NOTHING, Detector, Pending, as_detections, pooled
from spikemot_snn.detection.yolo import YoloDetector, compile_yolo, decode, ultralytics_function
from spikemot_snn.errors import InputError
from spikemot_snn.events.binning import pooled_shape
from spikemot_snn.events.frames import Frames, Image
from spikemot_snn.files import PathLike
from spikemot_snn.fusion.aligned import AlignedFrames
from spikemot_snn.fusion.calibration import Size
from spikemot_snn.fusion.network import BLANK, build_fusion, fusion_input, pooled_frame
from spikemot_snn.fusion.settings import FusionSettings
from spikemot_snn.models.settings import pool_for
from spikemot_snn.models.weights import find_weights, load_weights

_PATIENCE, _MAX_WAIT_US = 1.5, 500_000
"""A frame counts as dropped after so many frame periods. A slower camera than that allows is helped out as well."""
_LEAST_INTERVAL_US = 30_000
"""A third of the time between a fast camera's frames holds too few events of a slow object."""


class FramesDetector(Detector):
    """Runs `look` on each frame. Where a frame is overdue or cannot be read, `fallback` runs on the tracker's clock."""

    def __init__(self, frames: Frames, fallback: Detector | None) -> None:
        self._frames, self._times, self._fallback = frames, np.asarray(frames.times, np.int64), fallback
        if (np.diff(self._times) <= 0).any():
            raise InputError("the frames' times must increase")
        self.period_us = int(np.median(np.diff(self._times))) if len(self._times) > 1 else 50_000
        self.pool = fallback.pool if fallback else None
        self._upcoming: Iterator[tuple[int, Image]] | None = None
        self._latest: tuple[int, Image] | None = None

    def look(self, frame: Image) -> Pending:
        """The work of finding the objects in a BGR frame of the sensor's size."""
        raise NotImplementedError

    def observe(self, counts: Tensor | None) -> None:
        if self.pool and self._fallback and self._fallback.pool:
            self._fallback.observe(pooled(counts, self._fallback.pool // self.pool))

    def on_clock(self, t_us: int) -> bool:
        taken = self._times.searchsorted(t_us, "right")
        overdue = not taken or t_us - int(self._times[taken - 1]) > min(_PATIENCE * self.period_us, _MAX_WAIT_US)
        return self._fallback is not None and overdue

    def prepare(self, t_us: int) -> Pending:
        if self.next_time(t_us - 1) == t_us:
            self._upcoming = self._upcoming or iter(self._frames)
            if self._latest is None or self._latest[0] < t_us:
                self._latest = next((frame for frame in self._upcoming if frame[0] >= t_us), None)
            if self._latest is not None and self._latest[0] == t_us:
                return self.look(self._latest[1])
        return self._fallback.prepare(t_us) if self._fallback else lambda: NOTHING

    def reset(self) -> None:
        super().reset()
        self._upcoming = self._latest = None


class RgbDetector(FramesDetector):
    """Calls a function on each BGR frame. It returns what `FunctionDetector` describes."""

    def __init__(self, frames: Frames, fallback: Detector | None, function: Callable[[Image], Any]) -> None:
        super().__init__(frames, fallback)
        self._function = function

    def look(self, frame: Image) -> Pending:
        return lambda: as_detections(self._function(frame))


class FusionDetector(FramesDetector):
    """A detector from a `fusion.safetensors` file. With each frame it sees the whole slices before it."""

    pool: int
    threaded = True

    def __init__(
        self, frames: Frames, fallback: Detector | None, path: Path, size: Size, slice_us: int, device: torch.device
    ) -> None:
        super().__init__(frames, fallback)
        tensors, settings = load_weights(path, FusionSettings)
        self._scale = pool = pool_for(size, settings.grid)
        self.pool = math.gcd(pool, (fallback and fallback.pool) or pool)
        _, height, width = pooled_shape(size, pool)
        self._silent = torch.zeros(2, height, width, dtype=torch.uint8, device=device)
        interval_us = np.clip(max(self.period_us / 3, _LEAST_INTERVAL_US), *settings.interval_us)
        self._slices: deque[Tensor] = deque(maxlen=3 * max(1, round(interval_us / slice_us)))

        def build() -> Any:
            network = build_fusion(settings)
            network.load_state_dict(tensors)
            return network

        self._run = compile_yolo(path, build, BLANK, (width, height), device)

    def observe(self, counts: Tensor | None) -> None:
        super().observe(counts)
        if (cells := pooled(counts, self._scale // self.pool)) is None:
            self._slices.clear()
        else:
            self._slices.append(cells)

    def look(self, frame: Image) -> Pending:
        slices = [self._silent] * ((self._slices.maxlen or 0) - len(self._slices)) + list(self._slices)
        pool = self._scale
        return lambda: decode(self._run(fusion_input(pooled_frame(frame, pool), torch.stack(slices), pool)), pool)


def frames_detector(
    frames: Frames, source: Any, sensor_size: Size, weights: PathLike | None, slice_us: int, device: torch.device
) -> Detector:
    """The detector for a tracker that has frames, which must be on the events' clock and share their view.

    `source` is None for the fusion detector in `weights` or the shipped one, the path of a `fusion.safetensors` or of
    an ultralytics model for ordinary images, or a function of a BGR frame.
    """
    if not (hasattr(frames, "times") and hasattr(frames, "__iter__")) or isinstance(frames, str):
        raise InputError(f"frames come from FrameSource(...).open(recording); these are a {type(frames).__name__}")
    source = find_weights("fusion", weights) if source is None else source
    named = isinstance(source, str | os.PathLike)
    if not (named or callable(source)):
        raise InputError("with frames, a detector is a path or a function; ready-made detections need no frames")
    if not (isinstance(frames, AlignedFrames) and frames.sensor_size == sensor_size):
        frames = AlignedFrames(frames, sensor_size)
    fallback = YoloDetector(find_weights("detector", weights), sensor_size, slice_us, device)
    if named and Path(source).suffix == ".safetensors":
        return FusionDetector(frames, fallback, Path(source), sensor_size, slice_us, device)
    return RgbDetector(frames, fallback, ultralytics_function(source, device) if named else source)
