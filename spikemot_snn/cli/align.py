"""`spikemot align`."""

import argparse
from pathlib import Path

from spikemot_snn.cli.frame_options import add_frame_options, frame_source
from spikemot_snn.cli.recording_options import add_recording_options, recording_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("events", metavar="EVENTS", help="a recording in which things move")
    add("--points", metavar="FILE", help="rows of frame_x,frame_y,event_x,event_y; without it, pictures to pick from")
    add("--out", type=Path, metavar="DIR", required=True, help="the folder for calibration.json and overlay.png")
    add("--tolerance", type=float, default=3.0, metavar="PX", help="pairs further off on the sensor are left out (3)")
    add("--moment", type=float, metavar="S", help="what to draw, in seconds from the recording's start (the middle)")
    add_frame_options(parser, calibration=False)
    add_recording_options(parser)
    parser.set_defaults(frames="")


def run(args: argparse.Namespace) -> None:
    from spikemot_snn.events import open_recording
    from spikemot_snn.fusion.calibration import fit_calibration, read_pairs
    from spikemot_snn.fusion.overlay import Moment, save_picture

    pairs = None if args.points is None else read_pairs(args.points)
    recording, source = open_recording(args.events, **recording_options(args)), frame_source(args)
    assert source is not None
    moment = Moment(recording, source.unwarped(recording), args.moment)
    if pairs is None:
        moment.save_views(args.out)
        print(f"wrote frame.png and events.png in {args.out}; list points that both show, and give them as --points")
        return
    fit = fit_calibration(pairs, moment.frame_size, recording.sensor_size, source.offset_us or 0, args.tolerance)
    save_picture(args.out / "overlay.png", moment.overlay(fit))
    fit.calibration.save(args.out / "calibration.json")
    print(f"{fit}\nwrote calibration.json and overlay.png in {args.out}")
