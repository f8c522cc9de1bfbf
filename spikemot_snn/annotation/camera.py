"""The frame camera's pictures, kept as JPEGs: a video is slow to step through backwards, and may be moved away."""

import shutil
import zlib
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from spikemot_snn.boxes import read_times
from spikemot_snn.boxes.sampling import Times, typical_step
from spikemot_snn.errors import InputError
from spikemot_snn.events.frames import Frames

_STAMP = "stamp"  # says which frames these are, and that the folder is not one of the user's own


class Camera:
    """A folder of numbered pictures with their `times.txt`, which `track --frames` and `train` read too."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._times = folder, read_times(folder / "times.txt")
        self._reach = typical_step(np.diff(self._times)) or 0

    def jpeg(self, t_us: int) -> bytes | None:
        """The nearest picture, or None where the camera was not running."""
        (index,) = _nearest(self._times, np.array([t_us]))
        return _picture(self._folder, index).read_bytes() if abs(self._times[index] - t_us) <= self._reach else None


def stored_camera(folder: Path) -> Camera | None:
    """The pictures that `store_frames` left there, if it did."""
    return Camera(folder) if (folder / _STAMP).exists() else None


def discard_frames(folder: Path) -> None:
    if (folder / _STAMP).exists():
        shutil.rmtree(folder)


def store_frames(folder: Path, frames: Frames, times: Times, sensor_size: tuple[int, int]) -> None:
    """Keep the frame nearest to each of `times`, unless these very frames are there already."""
    _, first = next(iter(frames))
    if first.shape[1::-1] != sensor_size:
        raise InputError(f"the frames are not aligned: they are {first.shape[1]}x{first.shape[0]}, unlike the sensor")
    # The first picture stands for the source and its alignment.
    stamp = str(zlib.crc32(frames.times.tobytes() + times.tobytes() + first.tobytes()))
    if folder.exists():
        if not (folder / _STAMP).exists():
            raise InputError(f"{folder} would be overwritten; choose another --out")
        if (folder / _STAMP).read_text() == stamp:
            return
    scratch = folder.with_name(f".{folder.name}")
    discard_frames(scratch)  # left by a run that was killed
    scratch.mkdir(exist_ok=True)
    try:
        (scratch / _STAMP).write_text(stamp)
        _write_pictures(scratch, frames, set(frames.times[_nearest(frames.times, times)].tolist()))
        discard_frames(folder)
        scratch.rename(folder)
    finally:
        discard_frames(scratch)


def _write_pictures(folder: Path, frames: Frames, wanted: set[int]) -> None:
    kept: list[int] = []
    for t_us, image in tqdm(frames, "reading frames", len(frames.times), leave=False, disable=None):
        if t_us in wanted:
            _picture(folder, len(kept)).write_bytes(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 90])[1].data)
            wanted.remove(t_us)
            kept.append(t_us)
        if not wanted:
            break
    if not kept:
        raise InputError("none of the frames at the times to label can be read")
    np.savetxt(folder / "times.txt", kept, "%d")


def _picture(folder: Path, index: int) -> Path:
    return folder / f"{index:06d}.jpg"


def _nearest(known: Times, times: Times) -> Times:
    """For each of `times`, the index of the nearest known one."""
    return np.asarray((known[:-1] + np.diff(known) // 2).searchsorted(times), np.int64)
