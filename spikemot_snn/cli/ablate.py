"""`spikemot ablate`."""

import argparse
from pathlib import Path

from spikemot_snn.cli.recording_options import add_recording_options, recording_options
from spikemot_snn.cli.train import add_recipe_options, read_recipe
from spikemot_snn.tracking.choices import DEVICES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA", nargs="*", help="what to train on; without it, the networks in --out are scored")
    add("--test", metavar="DATA", nargs="+", default=(), help="labelled recordings to score on; without it, only train")
    add("--out", metavar="DIR", required=True, help="for the runs, tables and plots; a sweep there is resumed")
    add(
        "--sweep",
        metavar="FACTOR",
        nargs="+",
        default=(),
        help="of backbone, threshold, duration, granularity and interval (those in [sweep], or else all)",
    )
    add_recipe_options(parser)
    source = parser.add_mutually_exclusive_group().add_argument
    source(
        "--detector", type=Path, metavar="FILE", help="a detector.safetensors or ultralytics model (the shipped one)"
    )
    source("--public", type=int, metavar="N", dest="detector", help="use each det.txt, in one of every N frames")
    add("--device", choices=DEVICES, default="auto")
    add_recording_options(parser)


def run(args: argparse.Namespace) -> None:
    from spikemot_snn.config import read_config
    from spikemot_snn.experiments.ablation import ablate
    from spikemot_snn.experiments.sweep import plan

    config = read_config(args.config)
    points = plan(read_recipe(args, "tracker", config), config, args.sweep)
    options = {"detector": args.detector, "device": args.device, **recording_options(args)}
    if tables := ablate(points, args.data, args.test, args.out, config, **options):
        print(tables)
