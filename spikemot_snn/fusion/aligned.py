"""Frames as the event camera would have seen them: on its clock, and pixel for pixel."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import cv2
import numpy as np

from spikemot_snn.errors import InputError
from spikemot_snn.events.frames import Frames, Image
from spikemot_snn.fusion.calibration import Calibration, Floats, Size


class AlignedFrames:
    """What the frame camera does not see is black. Without a calibration, the cameras must share one view.

    `pixels`, `[H, W, 2]`, gives each of the sensor's pixels in the calibration's coordinates, where a lens bends them.
    """

    def __init__(
        self,
        frames: Frames,
        sensor_size: Size,
        calibration: Calibration | None = None,
        pixels: Floats | None = None,
    ) -> None:
        if calibration and calibration.sensor_size != sensor_size:
            sizes = f"{_spelt(calibration.sensor_size)} event sensor, not {_spelt(sensor_size)}"
            raise InputError(f"the calibration is for a {sizes}")
        self.times, self.sensor_size, self._frames = frames.times, sensor_size, frames
        self._size = frame_size(frames)
        if not _same_shape(self._size, calibration.frame_size if calibration else sensor_size):
            if calibration:
                raise InputError(
                    f"the calibration is for {_spelt(calibration.frame_size)} frames, not {_spelt(self._size)}"
                )
            raise InputError(
                f"the frames are {_spelt(self._size)} and the event sensor {_spelt(sensor_size)}, so their views "
                "differ; make a calibration with `spikemot align`"
            )
        self._warp = warp(calibration, pixels, self._size) if calibration else partial(_resized, size=sensor_size)

    def __iter__(self) -> Iterator[tuple[int, Image]]:
        for t_us, image in self._frames:
            if (size := image.shape[1::-1]) != self._size:
                raise InputError(f"the frame at {t_us} µs is {_spelt(size)}, but the first is {_spelt(self._size)}")
            yield t_us, self._warp(image)


class ShiftedFrames:
    """The same frames, `offset_us` later."""

    def __init__(self, frames: Frames, offset_us: int) -> None:
        self.times, self._frames, self._offset_us = frames.times + offset_us, frames, offset_us

    def __iter__(self) -> Iterator[tuple[int, Image]]:
        return ((t_us + self._offset_us, image) for t_us, image in self._frames)


def frame_size(frames: Frames) -> Size:
    """The first frame's width and height."""
    for _, image in frames:
        return image.shape[1], image.shape[0]
    raise InputError("there is not one frame that can be read")


def warp(calibration: Calibration, pixels: Floats | None, size: Size) -> Callable[[Image], Image]:
    """The function that takes a frame of `size` to the event sensor's view."""
    width, height = calibration.sensor_size
    sources = calibration.to_frame(np.indices((width, height)).T if pixels is None else pixels)
    sources = np.nan_to_num((sources + 0.5) / calibration.frame_size).clip(-1, 2)  # as shares of the frame
    if not ((sources > 0) & (sources < 1)).all(2).any():
        raise InputError("by this calibration, the frame camera sees nothing of what the event camera sees")
    # Sampling a much finer frame would alias, so it is first shrunk to about the sensor's resolution.
    step = np.median(np.linalg.norm(np.diff(sources * size, axis=1), axis=2))
    shrunk = (math.ceil(size[0] / step), math.ceil(size[1] / step)) if step > 1.25 else size
    table = (sources * shrunk - 0.5).astype(np.float32)
    return lambda image: np.asarray(cv2.remap(_resized(image, shrunk), table, None, cv2.INTER_LINEAR), np.uint8)


def _resized(image: Image, size: Size) -> Image:
    if image.shape[1::-1] == size:
        return image
    method = cv2.INTER_AREA if image.shape[1] > size[0] else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(image, size, interpolation=method), np.uint8)


def _same_shape(a: Size, b: Size) -> bool:
    return math.isclose(a[0] / a[1], b[0] / b[1], rel_tol=0.01)


def _spelt(size: tuple[int, ...]) -> str:
    return f"{size[0]}x{size[1]}"
