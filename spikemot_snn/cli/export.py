"""`spikemot export`."""

import argparse
from pathlib import Path

from spikemot_snn.cli.recording_options import add_recording_options, recording_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, metavar="DIR", required=True, help="it can be `track`'s --weights")
    parser.add_argument("--weights", type=Path, metavar="DIR", help="a folder from `train` (default: the shipped ones)")
    parser.add_argument(
        "--format",
        choices=("lava", "netx", "nir"),
        default="lava",
        help="netx and nir need LIF neurons (default: lava)",
    )
    parser.add_argument("--events", type=Path, metavar="FILE", help="a recording to measure the report's activity on")
    parser.add_argument("--json", action="store_true", help="print the report as one JSON object")
    parser.epilog = "The network is laid out for --sensor, or else for the size of --events, or else for 640x480."
    add_recording_options(parser)


def run(args: argparse.Namespace) -> None:
    from spikemot_snn.deployment import export_tracker
    from spikemot_snn.events import open_recording

    recording = open_recording(args.events, **recording_options(args)) if args.events else None
    report = export_tracker(args.out, args.weights, format=args.format, sensor_size=args.sensor, recording=recording)
    print(report.json() if args.json else f"{report}\n\nwrote {args.out}")
