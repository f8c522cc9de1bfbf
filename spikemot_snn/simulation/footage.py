"""Video, and the images between its frames."""

import configparser
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from spikemot_snn.boxes import Boxes, make_boxes, read_boxes
from spikemot_snn.errors import InputError
from spikemot_snn.files import PathLike
from spikemot_snn.simulation.sensor import Floats, Image


@dataclass(frozen=True)
class Footage:
    """A video file or a MOTChallenge sequence. Frame `i`, from zero, is at `i / fps` seconds."""

    source: Path
    fps: float
    labels: Boxes
    """Their score is their visibility."""
    detections: Boxes | None = None

    @classmethod
    def open(cls, path: PathLike, fps: float | None = None) -> "Footage":
        """Read the description and the labels; the frames are left on disk."""
        path = Path(path)
        if not path.exists():
            raise InputError(f"{path} does not exist")
        if fps is not None and not 0.1 <= fps <= 100_000:
            raise InputError(f"the frame rate must be between 0.1 and 100,000, not {fps}")
        if path.is_file():
            return cls(path, fps or _video_rate(path), make_boxes(0, 0, np.zeros((0, 4)), 0, 0))
        info = configparser.ConfigParser()
        try:
            info.read(path / "seqinfo.ini", encoding="utf-8-sig")
            stated = info.getfloat("Sequence", "frameRate", fallback=None)
        except (configparser.Error, ValueError) as error:
            raise InputError(f"{path / 'seqinfo.ini'} cannot be read: {str(error).splitlines()[0]}") from error
        source = next(path.glob("video.*"), path / info.get("Sequence", "imDir", fallback="img1"))
        if not source.exists():
            raise InputError(f"{path} holds neither a file called video.* nor a folder of frames called {source.name}")
        fps = fps or stated or (_video_rate(source) if source.is_file() else None)
        if not fps:
            raise InputError(f"{path} has no seqinfo.ini with a frameRate; give one with --fps")
        labels, detections = (_read_mot(path, name, fps) for name in ("gt", "det"))
        return cls(source, fps, make_boxes(0, 0, np.zeros((0, 4)), 0, 0) if labels is None else labels, detections)

    def time_us(self, frame: int) -> int:
        """When a frame was taken."""
        return round(frame * 1e6 / self.fps)

    def frames(self) -> Iterator[Image]:
        """The BGR frames, in order."""
        if self.source.is_dir():
            for file in sorted(self.source.glob("[!.]*.*"), key=lambda file: (len(file.name), file.name)):
                image = cv2.imread(str(file))
                if image is None:
                    raise InputError(f"{file} is not an image")
                yield image
            return
        video, count = _open_video(self.source), 0
        while (image := video.read()[1]) is not None:
            count += 1
            yield image
        if count < 0.98 * video.get(cv2.CAP_PROP_FRAME_COUNT) - 2:  # some containers only estimate their length
            raise InputError(f"{self.source} is cut or corrupt after frame {count}")


def _open_video(path: Path) -> cv2.VideoCapture:
    video = cv2.VideoCapture(str(path.resolve()))
    if not video.isOpened():
        raise InputError(f"{path} is cut, or is not a video")
    return video


def _video_rate(path: Path) -> float:
    return float(_open_video(path).get(cv2.CAP_PROP_FPS))


def _read_mot(folder: Path, name: str, fps: float) -> Boxes | None:
    path = next((path for path in (folder / f"{name}.txt", folder / name / f"{name}.txt") if path.exists()), None)
    return None if path is None else read_boxes(path, "mot", fps=fps, visibility_as_score=name == "gt")


class Interpolator:
    """Grey images at any position between frames, by optical flow. Without it, events clump on the frame times."""

    def __init__(self, frame: Callable[[int], Image], rough: bool = False) -> None:
        """`rough` is several times quicker, and will do where frames lie close together."""
        self._rough = rough
        self._frame = lru_cache(maxsize=2)(frame)
        self._flows = lru_cache(maxsize=1)(self._measure)
        self._estimator = cv2.DISOpticalFlow.create(
            cv2.DISOPTICAL_FLOW_PRESET_FAST if rough else cv2.DISOPTICAL_FLOW_PRESET_MEDIUM
        )

    def _measure(self, index: int) -> tuple[Floats, Floats, Floats | None]:
        first, second = self._frame(index), self._frame(index + 1)
        height, width = first.shape
        pixels = np.dstack(np.meshgrid(np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32)))
        backward = None if self._rough else self._estimator.calc(second, first, None)
        return pixels, self._estimator.calc(first, second, None), backward

    def __call__(self, position: float) -> Image:
        index, part = int(position), position % 1
        if part < 1e-4:
            return self._frame(index)
        pixels, forward, backward = self._flows(index)
        flow = forward if backward is None else cv2.addWeighted(forward, 1 - part, backward, -part, 0)
        first, second = (
            cv2.remap(self._frame(i), cv2.scaleAdd(flow, k, pixels), None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
            for i, k in ((index, -part), (index + 1, 1 - part))
        )
        image: Image = cv2.addWeighted(first, 1 - part, second, part, 0)
        return image
