"""`spikemot train`."""

import argparse

from spikemot_snn.tracking.choices import DEVICES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("part", choices=("tracker", "detector"))
    parser.add_argument("data", metavar="DATA", nargs="+", help="labelled recordings, MOT sequences or COCO stills")
    parser.add_argument("--out", metavar="DIR", required=True, help="for weights and logs; a run there is resumed")
    parser.add_argument("--config", metavar="FILE.toml", help="settings, in the tables [train] and [network]")
    parser.add_argument(
        "--fine-tune", metavar="DIR", nargs="?", const="", help="start from these or the shipped weights"
    )
    parser.add_argument("--steps", type=int, help="how many steps to train for")
    parser.add_argument("--minutes", type=float, help="how long to train for, in place of --steps")
    parser.add_argument("--device", choices=DEVICES, default="auto")


def run(args: argparse.Namespace) -> None:
    import tomllib
    from pathlib import Path

    from spikemot_snn.models.settings import DetectorSettings, StreamingSettings
    from spikemot_snn.models.weights import SHIPPED, settings_from
    from spikemot_snn.training.recipes import train_detector, train_tracker
    from spikemot_snn.training.task import TrainSettings

    config = tomllib.loads(Path(args.config).read_text("utf-8-sig")) if args.config else {}
    given = {name: value for name in ("steps", "minutes") if (value := getattr(args, name)) is not None}
    settings = settings_from(TrainSettings, config.get("train", {}) | given)
    start = None if args.fine_tune is None else args.fine_tune or SHIPPED
    network = config.get("network", {})
    if args.part == "tracker":
        train_tracker(args.data, args.out, settings, start or settings_from(StreamingSettings, network), args.device)
    else:
        train_detector(args.data, args.out, settings, start or settings_from(DetectorSettings, network), args.device)
    print(f"wrote {args.out}/{args.part}.safetensors")
