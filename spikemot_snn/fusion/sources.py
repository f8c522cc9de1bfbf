"""Finding the frames that belong to a recording, and their times."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from spikemot_snn.boxes.mot import frame_rate
from spikemot_snn.datasets import find_sequences, open_frames
from spikemot_snn.errors import InputError
from spikemot_snn.events import Recording
from spikemot_snn.events.frames import AedatFrames, Frames, ImageFrames
from spikemot_snn.files import PathLike
from spikemot_snn.fusion.aligned import AlignedFrames, ShiftedFrames
from spikemot_snn.fusion.calibration import MAX_OFFSET_US, Calibration
from spikemot_snn.fusion.dsec import dsec_view
from spikemot_snn.fusion.files import VideoFrames, folder_frames, image_files, read_frame_times

_INSIDE = (
    "frames",
    "img1",
    *(f"{name}.{kind}" for name in ("frames", "video") for kind in ("mov", "mp4", "mkv", "avi")),
)
_START_US = 10_000
"""A recording is taken to start on a multiple of this: its first event comes a moment after its start."""
_NEAR_US = 1_000_000


@dataclass(frozen=True)
class FrameSource:
    """Where a recording's frames are, and how they line up with it."""

    path: PathLike | None = None
    """A video, a folder of images, an AEDAT4 file or a data set's sequence. None takes the recording's own."""
    fps: float | None = None
    """In place of the video's own rate. Frames without a clock start when the recording does."""
    times: PathLike | None = None
    """A file with each frame's time on the recording's clock."""
    calibration: PathLike | Calibration | None = None
    """For a recording's own frames, the default is the `calibration.json` of its sequence."""
    offset_us: int | None = None
    """Added to each frame's time, in place of the calibration's offset."""

    def __post_init__(self) -> None:
        if self.fps is not None and self.times is not None:
            raise InputError("give the frames either a rate or a file of times, not both")
        if abs(self.offset_us or 0) > MAX_OFFSET_US:
            raise InputError(f"the frames' offset of {self.offset_us} µs is more than the clock holds")

    def open(self, recording: Recording) -> AlignedFrames:
        """The frames on the recording's clock, and in its sensor's pixels."""
        given, pixels = self.calibration, None
        if given is None and self.path is None:
            given = find_sequences(recording.path, labelled=False)[0].beside("calibration.json")
        calibration = given if given is None or isinstance(given, Calibration) else Calibration.load(given)
        found = self._find(recording)
        frames = self._on_clock(*found, recording, calibration.offset_us if calibration else 0)
        folder = found[0].paths[0].parent.name if isinstance(found[0], ImageFrames) else ""
        if calibration is None and (folder == "distorted" or "rectified" in folder):
            sequence = find_sequences(recording.path, labelled=False)[0]
            if sequence.layout.startswith("dsec") and folder != "distorted":
                calibration, pixels = dsec_view(sequence.folder, recording)
            elif sequence.layout.startswith("dsec") and recording.options.rectify:
                raise InputError("DSEC's distorted images line up with raw events, so these must not be rectified")
        return AlignedFrames(frames, recording.sensor_size, calibration, pixels)

    def unwarped(self, recording: Recording) -> Frames:
        """The frames on the recording's clock, as their camera took them. The calibration is not used."""
        return self._on_clock(*self._find(recording), recording, 0)

    def _on_clock(self, frames: Frames, clocked: bool, recording: Recording, offset_us: int) -> Frames:
        if not len(frames.times):
            raise InputError(f"{self.path or recording.path} holds no frames")
        # The true start would cost some formats a pass over the whole file.
        start_us = next((int(events.t.min()) for events in recording.chunks()), 0)
        offset_us = offset_us if self.offset_us is None else self.offset_us
        frames = ShiftedFrames(frames, offset_us + (0 if clocked else start_us // _START_US * _START_US))
        first, last = frames.times[[0, -1]].tolist()
        if last < start_us - _START_US or (first > start_us + _NEAR_US and first > recording.end_us):
            raise InputError(
                f"the frames run from {first} to {last} µs, but the events from {start_us} to {recording.end_us} µs; "
                "check the unit of the frames' times, or give an offset"
            )
        return frames

    def _find(self, recording: Recording) -> tuple[Frames, bool]:
        """The frames, and whether their times are on the recording's clock."""
        times = None if self.times is None else read_frame_times(self.times)
        path, timed = (
            Path(recording.path if self.path is None else self.path),
            self.fps is not None or times is not None,
        )
        if not path.exists():
            raise InputError(f"the frames {path} do not exist")
        if path.suffix.lower() == ".aedat4":
            if timed:
                raise InputError(f"the frames in {path} have their own times; only an offset can change them")
            return AedatFrames(path), True
        if self.path is None or (path.is_dir() and not image_files(path)):
            folder = path if path.is_dir() else path.parent
            names = _INSIDE if path.is_dir() or path.stem == "events" else ()
            inside = next((folder / name for name in names if (folder / name).exists()), None)
            if inside is None:
                if path.is_dir() and not any(path.glob("*events*")):
                    raise InputError(f"{path} holds no images (png, jpg or bmp), and no frames.* or video.*")
                own = open_frames(path)
                if not (isinstance(own, ImageFrames) and own.paths):
                    return own, True
                inside = own.paths[0].parent
            path = inside
        if path.is_file():
            return VideoFrames(path, self.fps, times), times is not None
        if not (files := image_files(path)):
            raise InputError(f"{path} holds no images (png, jpg or bmp)")
        if timed:
            return folder_frames(files, self.fps, times), times is not None
        return _self_timed(files, recording)


def _self_timed(files: list[Path], recording: Recording) -> tuple[Frames, bool]:
    """Images whose times are in their data set, in a file among or beside them, or in a `seqinfo.ini`."""
    folder = files[0].parent
    with suppress(InputError):
        own = open_frames(recording.path)
        if isinstance(own, ImageFrames) and own.paths and own.paths[0].parent.samefile(folder):
            return own, True
    for listed in (folder / "timestamps.txt", folder / "times.txt", folder.parent / "timestamps.txt"):
        if listed.is_file():
            return folder_frames(files, None, read_frame_times(listed)), True
    if fps := frame_rate(files[0]) or frame_rate(folder):
        return folder_frames(files, fps, None), False
    raise InputError(f"the images in {folder} need times: give --frame-rate or --frame-times")
