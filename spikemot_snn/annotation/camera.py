"""The frame camera's pictures, kept as JPEGs: a video is slow to step through backwards, and may be moved away."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from spikemot_snn.boxes.sampling import Times, typical_step
from spikemot_snn.errors import InputError
from spikemot_snn.events.frames import Frames
from spikemot_snn.files import atomic_path


class Camera:
    """An archive with `T_US.jpg` for each picture."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._times = np.sort([int(Path(name).stem) for name in archive.namelist()])
        self._reach = typical_step(np.diff(self._times)) or 0

    def jpeg(self, t_us: int) -> bytes | None:
        """The nearest picture, or None where the camera was not running."""
        nearest = _nearest(self._times, np.array([t_us]))[0]
        return self._archive.read(f"{nearest}.jpg") if abs(nearest - t_us) <= self._reach else None


@contextmanager
def open_camera(path: Path) -> Iterator[Camera | None]:
    """The pictures that `store_frames` left at `path`, if it did."""
    if not path.exists():
        yield None
        return
    with _open(path) as archive:
        yield Camera(archive)


def store_frames(path: Path, frames: Frames, times: Times, sensor_size: tuple[int, int]) -> None:
    """Keep the frame nearest to each of `times`, unless these very frames are there already."""
    _, first = next(iter(frames))
    if first.shape[1::-1] != sensor_size:
        raise InputError(f"the frames are not aligned: they are {first.shape[1]}x{first.shape[0]}, unlike the sensor")
    # The first picture stands for the source and its alignment.
    stamp = b"%d" % zlib.crc32(frames.times.tobytes() + times.tobytes() + first.tobytes())
    if path.exists():
        with _open(path) as archive:
            if archive.comment == stamp:
                return
    wanted = set(_nearest(frames.times, times).tolist())
    with atomic_path(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        archive.comment = stamp
        for t_us, image in tqdm(frames, "reading frames", len(frames.times), leave=False, disable=None):
            if t_us in wanted:
                wanted.remove(t_us)
                archive.writestr(f"{t_us}.jpg", cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].data)
            if not wanted:
                break


def _open(path: Path) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(path)
    except zipfile.BadZipFile as error:
        raise InputError(f"{path} is damaged; delete it, and give --frames again") from error


def _nearest(known: Times, times: Times) -> Times:
    nearest: Times = known[(known[:-1] + np.diff(known) // 2).searchsorted(times)]
    return nearest
