"""The ordinary frames that some recordings carry beside their events."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from spikemot_snn.errors import InputError
from spikemot_snn.events.recording import reading

Image = NDArray[np.uint8]
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp")


class Frames(Protocol):
    """Iterating gives `(t_us, BGR image)` in order, one frame in memory at a time, and can be done again."""

    @property
    def times(self) -> NDArray[np.int64]: ...

    def __iter__(self) -> Iterator[tuple[int, Image]]: ...


@dataclass(frozen=True)
class ImageFrames:
    """Image files with a time each."""

    paths: tuple[Path, ...]
    times: NDArray[np.int64]

    def __iter__(self) -> Iterator[tuple[int, Image]]:
        import cv2

        for time, path in zip(self.times.tolist(), self.paths, strict=True):
            if (image := cv2.imread(str(path), cv2.IMREAD_COLOR)) is None:
                raise InputError(f"{path} cannot be read as an image")
            yield time, np.asarray(image, np.uint8)


def numbered_images(folder: Path, times: NDArray[np.int64], first: int) -> ImageFrames:
    """The images whose names count from `first` through `times`. A missing image does not shift the others."""
    files = (file for file in folder.iterdir() if file.suffix.lower() in IMAGE_SUFFIXES and file.stem.isdecimal())
    numbered = sorted((int(file.stem) - first, file) for file in files)
    for index, file in numbered:
        if not 0 <= index < len(times):
            raise InputError(f"{file} has no time: there are {len(times)}, for images numbered from {first}")
    return ImageFrames(tuple(file for _, file in numbered), times[[index for index, _ in numbered]])


class AedatFrames:
    """The first frame stream of an AEDAT4 file."""

    def __init__(self, path: Path) -> None:
        from faery.extension import aedat

        self.path = path
        with reading(path), aedat.Decoder(path) as decoder:
            tracks = {track.id: track.dimensions for track in decoder.tracks() if track.data_type == "frame"}
        if not tracks:
            raise InputError(f"{path} holds no frames")
        self._track, self._size = min(tracks.items())

    @cached_property
    def times(self) -> NDArray[np.int64]:
        from faery.extension import aedat

        with reading(self.path), aedat.Decoder(self.path) as decoder:
            listed = [entry.start_t for entry in decoder.file_data_definitions() if entry.track_id == self._track]
        # A recorder that was stopped abruptly leaves no table of contents.
        return np.array(listed or [frame.t for frame in self._frames()], np.int64)

    def __iter__(self) -> Iterator[tuple[int, Image]]:
        width, height = self._size
        for frame in self._frames():
            pixels = frame.pixels if frame.pixels.dtype == np.uint8 else frame.pixels >> 8
            colours = pixels[..., None] if pixels.ndim == 2 else pixels[..., 2::-1]
            image = np.zeros((height, width, 3), np.uint8)
            image[frame.offset_y :, frame.offset_x :][: len(pixels), : pixels.shape[1]] = colours
            yield frame.t, image

    def _frames(self) -> Iterator[Any]:
        from faery.extension import aedat

        with reading(self.path), aedat.Decoder(self.path) as decoder:
            yield from (frame for track, frame in decoder if track.id == self._track)
