"""The options that name a frame camera's frames, for every command that takes them."""

import argparse
import math
from typing import TYPE_CHECKING

from spikemot_snn.errors import InputError

if TYPE_CHECKING:
    from spikemot_snn.fusion import FrameSource


def milliseconds(text: str) -> int:
    """Parse milliseconds into microseconds."""
    if not math.isfinite(value := float(text) * 1000):
        raise ValueError(text)
    return round(value)


def add_frame_options(parser: argparse.ArgumentParser, *, calibration: bool = True) -> None:
    add = parser.add_argument_group("frames beside the events").add_argument
    add(
        "--frames",
        metavar="VIDEO_OR_DIR",
        nargs="?",
        const="",
        help="a video or a folder of images; alone, the recording's own (AEDAT4, DSEC, or frames.* beside events.*)",
    )
    add("--frame-rate", type=float, metavar="FPS", help="counted from the recording's start (default: the video's)")
    add("--frame-times", metavar="FILE", help="each frame's time on the events' clock, in µs or decimal seconds")
    add("--frame-offset", type=milliseconds, metavar="MS", help="added to each frame's time")
    if calibration:
        add("--calibration", metavar="FILE", help="from `spikemot align`, where the cameras' views differ")


def frame_source(args: argparse.Namespace) -> "FrameSource | None":
    """What the options describe. Its `open(recording)` gives the frames."""
    given = args.frame_rate, args.frame_times, getattr(args, "calibration", None), args.frame_offset
    if args.frames is None:
        if any(value is not None for value in given):
            raise InputError("--frame-rate, --frame-times, --frame-offset and --calibration need --frames")
        return None
    from spikemot_snn.fusion import FrameSource

    return FrameSource(args.frames or None, *given)
