"""A video of a recording with its tracks."""

from collections import deque
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from spikemot_snn.boxes import Boxes, ltwh
from spikemot_snn.boxes.sampling import TICK_US, report_step, sample_boxes
from spikemot_snn.drawing.pictures import BACKGROUND, Image, draw_boxes, draw_counts, draw_tag, enlarge, identity_colour
from spikemot_snn.errors import InputError
from spikemot_snn.events import Recording, Slice, Slicer
from spikemot_snn.files import PathLike, atomic_path

_SUFFIXES = (".mp4", ".mov", ".mkv")
_LONGEST_PAUSE_US = 1_000_000
_TRAIL_FRAMES = 25
_CLOCK_INK = (200, 195, 190)
_BT601 = 6  # FFmpeg's number for the matrix that OpenCV converts with; players guess another for large pictures


def check_video_path(path: PathLike) -> None:
    """Refuse a name that `write_video` cannot write, so that a command can say so before its long work."""
    if Path(path).suffix.lower() not in _SUFFIXES:
        raise InputError(f"{path}: a video's name must end in {', '.join(_SUFFIXES)}")


def write_video(
    path: PathLike,
    recording: Recording,
    rows: Boxes,
    *,
    fps: int = 25,
    frame_us: int | None = None,
    each_frame: Callable[[], None] | None = None,
) -> None:
    """Write H.264 video of the events, with each track's box, identity and trail. Pauses are cut to a second.

    A frame shows `frame_us` of events: by default `1 / fps`, which is real time. Less gives slow motion.
    `each_frame` is called in place of the progress bar.
    """
    check_video_path(path)
    if fps < 1:
        raise InputError(f"a video needs at least one frame a second, not {fps}")
    with atomic_path(path) as scratch, av.open(str(scratch), "w", options={"movflags": "+faststart"}) as container:
        stream = container.add_stream("libx264", fps, {"preset": "ultrafast", "crf": "24"})
        images = render(recording, rows, frame_us or 1_000_000 // fps)
        for number, image in enumerate(
            images if each_frame else tqdm(images, "drawing", unit=" frames", leave=False, disable=None)
        ):
            if each_frame:
                each_frame()
            if image.shape[0] % 2 or image.shape[1] % 2:  # H.264 keeps colour at half the resolution
                image = np.pad(image, ((0, image.shape[0] % 2), (0, image.shape[1] % 2), (0, 0)), "edge")
            if number == 0:
                stream.codec_context.height, stream.codec_context.width = image.shape[:2]
                stream.codec_context.colorspace = _BT601
            frame = av.VideoFrame.from_ndarray(np.asarray(cv2.cvtColor(image, cv2.COLOR_BGR2YUV_I420)), "yuv420p")
            frame.pts, frame.time_base = number, Fraction(1, fps)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def render(recording: Recording, rows: Boxes, frame_us: int) -> Iterator[Image]:
    """The video's frames, one at a time. Each shows the boxes at the end of its events."""
    rows = rows.take(np.argsort(rows["t"], kind="stable"))
    times = np.ascontiguousarray(rows["t"])
    hold = report_step(rows) or max(TICK_US, frame_us)
    recent: deque[NDArray[np.int64]] = deque(maxlen=_TRAIL_FRAMES)
    origin = None
    for end_us, counts in _slices(recording, frame_us):
        origin = end_us - frame_us if origin is None else origin
        first, last = times.searchsorted([end_us - hold, end_us], "right")
        shown = sample_boxes(rows[first:last], np.array([end_us]), hold)
        image, scale = enlarge(draw_counts(counts))
        _draw_trails(image, recent, shown, scale)
        draw_boxes(image, shown, scale)
        draw_tag(image, f"{(end_us - origin) / 1e6:.2f} s", (6, image.shape[0] - 6), _CLOCK_INK, BACKGROUND)
        yield image


def _slices(recording: Recording, frame_us: int) -> Iterator[Slice]:
    """Every frame's events, with empty frames for the start of each pause. There is always at least one."""
    slicer = Slicer(recording.sensor_size, frame_us)
    empty = np.zeros(slicer.shape, np.uint8)

    def busy() -> Iterator[Slice]:
        for events in recording.chunks(ahead=True):
            yield from slicer.feed(events)
        yield from slicer.flush()

    previous = None
    for piece in busy():
        if previous is not None:
            for end_us in range(previous + frame_us, min(piece.end_us, previous + _LONGEST_PAUSE_US + 1), frame_us):
                yield Slice(end_us, empty)
        previous = piece.end_us
        yield piece
    if previous is None:
        yield Slice(frame_us, empty)


def _draw_trails(image: Image, recent: deque[NDArray[np.int64]], rows: Boxes, scale: int) -> None:
    """Add the rows to `recent`, as `identity, x, y`, and draw the path of each."""
    boxes = np.nan_to_num(ltwh(rows) * scale).clip(-1e5, 1e5)
    recent.append(np.column_stack([rows["id"], (boxes[:, :2] + boxes[:, 2:] / 2).round().astype(np.int64)]))
    points = np.concatenate(recent)
    points = points[np.argsort(points[:, 0], kind="stable")]
    centres, identities = points[:, 1:].astype(np.int32), rows["id"][rows["id"] >= 0]
    firsts, lasts = (points[:, 0].searchsorted(identities + step).tolist() for step in (0, 1))
    for identity, first, last in zip(identities.tolist(), firsts, lasts, strict=True):
        cv2.polylines(image, [centres[first:last]], False, identity_colour(identity), 1, cv2.LINE_AA)
