"""`spikemot reproduce`."""

import argparse

from spikemot_snn.cli.recording_options import add_recording_options, recording_options
from spikemot_snn.cli.train import PRESETS
from spikemot_snn.tracking.choices import DEVICES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("root", metavar="DATA", help="a DSEC-MOT or FE240hz folder, or any with a train and a test split")
    add("--out", metavar="DIR", required=True, help="for weights, tracks and results.md; a run there is resumed")
    add("--coco", metavar="FILE.pt", help="ultralytics weights for the detector to start from, such as yolov5su.pt")
    add("--preset", choices=PRESETS, default="paper")
    add("--config", metavar="FILE.toml", help="changes to the preset, as in recipes/paper.toml")
    add("--device", choices=DEVICES, default="auto")
    add_recording_options(parser)


def run(args: argparse.Namespace) -> None:
    from spikemot_snn.config import read_config
    from spikemot_snn.experiments.reproduce import reproduce

    options = {"preset": args.preset, "coco": args.coco, "device": args.device, **recording_options(args)}
    if table := reproduce(args.root, args.out, read_config(args.config), **options):
        print(table)
