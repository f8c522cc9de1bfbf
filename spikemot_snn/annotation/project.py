"""One recording being labelled."""

import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import cv2
from tqdm import tqdm

from spikemot_snn.annotation.camera import Camera
from spikemot_snn.annotation.edits import Edit
from spikemot_snn.annotation.exports import SequenceFiles, write_cvat
from spikemot_snn.annotation.journal import Journal
from spikemot_snn.annotation.labels import Labels
from spikemot_snn.annotation.proposals import Proposals
from spikemot_snn.boxes.sampling import Times
from spikemot_snn.drawing import draw_events
from spikemot_snn.errors import InputError
from spikemot_snn.events import Recording
from spikemot_snn.files import PathLike, atomic_path

EXPOSURE_US = 40_000


class Project:
    """The labels of one recording. `open_project` makes it. Hold `lock` to use it from several threads."""

    def __init__(
        self,
        name: str,
        recording: Recording,
        folder: Path,
        journal: Journal,
        proposals: Proposals,
        times: Times,
        camera: Camera | None,
    ) -> None:
        self.name, self.recording, self.folder, self.camera = name, recording, folder, camera
        self.proposals, self.times, self._journal = proposals, times, journal
        self.labels = Labels(journal.items)
        self.files = SequenceFiles(folder, self.labels, times)
        self.lock = threading.Lock()
        self._account(self.labels.frames())

    def edit(self, action: str, frame: int = 0, track: int | None = None, **details: Any) -> dict[str, Any]:
        """Make and save one of `Edit.ACTIONS`, or `undo` or `redo`.

        Returns the `action`, the `frame` and `track` that it leads to, the tracks that `changed`, and a `warning` if
        the edit was saved but `gt.txt` could not follow.
        """
        if action in ("undo", "redo"):
            changes, about = self._journal.undo(redo=action == "redo")
        else:
            if action not in Edit.ACTIONS:
                raise InputError(f"there is no edit called {action!r}")
            if track is not None:
                self.labels.of_track(track)
            self.time(frame)
            edit = Edit(self.labels, self.proposals, self.times, self.recording.sensor_size, track, frame)
            getattr(edit, action)(**details)
            changes = edit.finish()
            self._journal.record(changes, {"action": action, "frame": frame, "track": track})
            about = {"action": action, "frame": edit.frame, "track": edit.track}
        touched = self.labels.apply(changes)
        self._account(touched.frames)
        try:
            self.files.update(touched.frames)
        except (OSError, InputError) as error:
            about["warning"] = f"the edit is saved, but gt.txt lags until it can be written: {error}"
        return about | {"changed": sorted(touched.tracks)}

    def time(self, frame: int) -> int:
        """A frame's time in microseconds. Frames count from 0 here, and from 1 on the page."""
        if type(frame) is not int or not 0 <= frame < len(self.times):
            raise InputError(f"there is no frame {frame!r}")
        return int(self.times[frame])

    def unfinished_frames(self) -> list[int]:
        """Labelled frames with an open proposal. If that is an object, training would take it for background."""
        return sorted({*self.files.frames()} & {*self.proposals.open_frames().tolist()})

    def picture(self, frame: int, exposure_us: int = EXPOSURE_US, suffix: str = ".png") -> bytes:
        """An image file of the events around a frame. Centred, so that a box drawn on it is neither early nor late."""
        start = self.time(frame) - exposure_us // 2
        image = draw_events(self.recording.window(start, start + exposure_us), self.recording.sensor_size)
        return cv2.imencode(suffix, image)[1].tobytes()

    def export_cvat(self, path: PathLike) -> None:
        """Write the labels and a picture of every frame as an archive that CVAT imports as "MOT 1.1"."""
        frames = tqdm(range(len(self.times)), "exporting", unit=" frames", leave=False, disable=None)
        with atomic_path(path) as scratch:
            write_cvat(scratch, self.labels, self.times, map(self.picture, frames))

    def _account(self, frames: Iterable[int]) -> None:
        for frame in frames:
            self.proposals.account(frame, list(self.labels.in_frame(frame).values()))
        self.proposals.dismiss(self.labels.dismissed)
