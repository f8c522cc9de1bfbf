"""Pictures for choosing corresponding points, and for judging a calibration."""

from pathlib import Path

import cv2
import numpy as np

from spikemot_snn.drawing.pictures import BACKGROUND, draw_counts, draw_tag, enlarge
from spikemot_snn.errors import InputError
from spikemot_snn.events import Recording, bin_events
from spikemot_snn.events.frames import Frames, Image
from spikemot_snn.files import PathLike, atomic_path
from spikemot_snn.fusion.aligned import warp
from spikemot_snn.fusion.calibration import Fit

_WINDOW_US = 30_000
_ON, _OFF, _USED, _UNUSED = (60, 60, 255), (255, 160, 40), (90, 255, 90), (0, 220, 255)


class Moment:
    """One frame, and the events of the 30 ms around it. By default it is the middle frame of those with events."""

    def __init__(self, recording: Recording, frames: Frames, seconds: float | None = None) -> None:
        times = frames.times[(frames.times >= recording.start_us - _WINDOW_US) & (frames.times <= recording.end_us)]
        if not len(times):
            raise InputError(f"no frame falls within {recording.path}")
        wanted = times[len(times) // 2] if seconds is None else recording.start_us + seconds * 1e6
        if not times[0] - 1e6 <= wanted <= times[-1] + 1e6:
            first, last = (times[[0, -1]] - recording.start_us).clip(0) / 1e6
            raise InputError(f"there are frames and events from {first:.1f} to {last:.1f} s, not at {seconds:g} s")
        nearest = times[np.abs(times - wanted).argmin()]
        if (found := next((frame for frame in frames if frame[0] >= nearest), None)) is None:
            raise InputError(f"the frames cannot be read from {nearest} µs on; choose an earlier moment")
        self.t_us, self.frame = found
        start, size = self.t_us - _WINDOW_US // 2, recording.sensor_size
        self.counts = bin_events(recording.window(start, start + _WINDOW_US), size, start, _WINDOW_US, 1)[0]

    @property
    def frame_size(self) -> tuple[int, int]:
        return self.frame.shape[1], self.frame.shape[0]

    def save_views(self, folder: PathLike) -> None:
        """Write `frame.png` and `events.png`, each in its own camera's pixels."""
        save_picture(Path(folder) / "frame.png", self.frame)
        save_picture(Path(folder) / "events.png", draw_counts(self.counts))

    def overlay(self, fit: Fit) -> Image:
        """The events, red for ON and blue for OFF, on the warped frame.

        Each pair is a ring at its event point, with a line to where its frame point lands. Those left out are yellow.
        """
        grey = cv2.cvtColor(warp(fit.calibration, None, self.frame_size)(self.frame), cv2.COLOR_BGR2GRAY)
        picture, (off, on) = np.repeat(grey[..., None] * 0.8, 3, 2), self.counts
        for fired, colour in ((on > off, _ON), (off > on, _OFF)):
            picture[fired] = 0.35 * picture[fired] + 0.65 * np.array(colour)
        image, scale = enlarge(picture.astype(np.uint8))
        ends = np.stack([fit.pairs[:, 2:], fit.calibration.to_sensor(fit.pairs[:, :2])], 1)
        for index, (given, landed) in enumerate(
            np.nan_to_num((ends + 0.5) * scale).clip(-1e5, 1e5).astype(int).tolist()
        ):
            colour = _USED if fit.used[index] else _UNUSED
            cv2.circle(image, given, 6, colour, 1, cv2.LINE_AA)
            cv2.line(image, given, landed, colour, 2, cv2.LINE_AA)
            draw_tag(image, str(index + 1), (given[0] + 7, given[1] - 5), BACKGROUND, colour)
        return image


def save_picture(path: PathLike, image: Image) -> None:
    """Write a BGR image as PNG."""
    with atomic_path(path) as scratch:
        scratch.write_bytes(cv2.imencode(".png", image)[1].tobytes())
