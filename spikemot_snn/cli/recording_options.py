"""The options that settle an ambiguous recording, for every command that reads one."""

import argparse
from typing import Any

from spikemot_snn.cli.options import size


def add_layout_option(parser: argparse.ArgumentParser) -> None:
    """For commands that take data sets: `args.layout` goes to `find_sequences`."""
    parser.add_argument("--layout", help="a data set's layout, such as rgb-event (default: the files decide)")


def add_recording_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading a recording that does not describe itself")
    group.add_argument("--sensor", type=size, metavar="WxH", help="the sensor's size (default: the file's)")
    group.add_argument(
        "--time-unit",
        choices=("s", "ms", "us", "ns"),
        help="of text and arrays (default: whole numbers are microseconds, decimals are seconds)",
    )
    group.add_argument("--columns", metavar="ORDER", help="of text and arrays, such as x,y,p,t (default: t,x,y,p)")
    group.add_argument("--origin", type=int, choices=(0, 1), help="the number of the first pixel (default: 0)")
    group.add_argument("--sort", action="store_true", default=None, help="sort the events by time, in memory")
    group.add_argument("--rectify", action="store_true", default=None, help="apply the rectify_map.h5 beside the file")


def recording_options(args: argparse.Namespace) -> dict[str, Any]:
    """The options that were given, as keywords for `open_recording` or `find_sequences`."""
    options = {name: getattr(args, name) for name in ("time_unit", "columns", "origin", "sort", "rectify")}
    return {name: value for name, value in {"sensor_size": args.sensor, **options}.items() if value is not None}
