"""`spikemot track`."""

import argparse
from pathlib import Path
from typing import Literal

from spikemot_snn.cli.frame_options import add_frame_options, frame_source
from spikemot_snn.cli.recording_options import add_layout_option, add_recording_options, recording_options
from spikemot_snn.errors import InputError
from spikemot_snn.tracking.choices import ASSOCIATORS, BACKENDS, DEVICES


def interval(text: str) -> float | Literal["auto"]:
    """Milliseconds, or `auto`."""
    return "auto" if text == "auto" else float(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("events", type=Path, nargs="+", metavar="EVENTS", help="recordings, or a data set's folder")
    add("--out", type=Path, required=True, metavar="FILE", help="the tracks; for several recordings, a folder")
    add("--video", type=Path, metavar="FILE.mp4", help="also draw the tracks; for several recordings, a folder")
    add("--format", choices=("events", "mot"), default="events", help="t_us,id,left,top,... or MOTChallenge's columns")
    add("--at", type=Path, metavar="FILE", help="report at the times in this file's first column, or at `labels`")
    add("--split", help="track only this part of a data set, such as test")
    add("--weights", type=Path, metavar="DIR", help="from `spikemot train` or `spikemot export` (the shipped ones)")
    source = parser.add_mutually_exclusive_group().add_argument
    source("--detector", type=Path, metavar="FILE", help="your own ultralytics model, or a detector.safetensors")
    source("--detections", type=Path, metavar="FILE", help="boxes made beforehand; or a folder with NAME.txt")
    add("--detect-every", type=interval, metavar="MS|auto", help="the time between detector frames (50)")
    add("--associator", choices=ASSOCIATORS, default="spikemot", help="the others are frame trackers to compare with")
    add("--backend", choices=BACKENDS, default="native", help="what runs the spiking backbone")
    add("--device", choices=DEVICES, default="auto")
    add("--batch", type=int, default=1, metavar="N", help="track so many recordings at once, each in a process (1)")
    add("--config", type=Path, metavar="FILE.toml", help="the matcher's settings, in the table [track]")
    add_layout_option(parser)
    add_frame_options(parser)
    add_recording_options(parser)


def run(args: argparse.Namespace) -> None:
    from spikemot_snn.config import read_config
    from spikemot_snn.ranks import local_device, my_share
    from spikemot_snn.tracking.batches import run_jobs
    from spikemot_snn.tracking.planning import plan_jobs

    files = args.events, args.out, args.video, args.at, args.detections
    reading = {"layout": args.layout, **recording_options(args)}
    jobs = plan_jobs(*files, args.split, frame_source(args), args.format, (args.config, args.detector), **reading)
    options = {name: getattr(args, name) for name in ("weights", "detector", "detect_every", "associator", "backend")}
    settings = read_config(args.config).get("track")
    if args.config and settings is None:
        raise InputError(f"{args.config} has no [track] table")
    for outcome in run_jobs(my_share(jobs), args.batch, device=local_device(args.device), settings=settings, **options):
        print(outcome, flush=True)
