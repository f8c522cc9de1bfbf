"""`spikemot eval`: score tracks against labels."""

import argparse
import json
import sys
from pathlib import Path

from spikemot_snn.cli.recording_options import add_layout_option
from spikemot_snn.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("labels", type=Path, metavar="LABELS", help="a box file, or a data set's folder")
    parser.add_argument("tracks", type=Path, metavar="TRACKS", help="a box file, or a folder with NAME.txt a sequence")
    parser.add_argument("--ignore", type=Path, metavar="FILE", help="unlabelled regions: left,top,width,height")
    parser.add_argument("--at", type=Path, metavar="FILE", help="score at the times in this file's first column")
    parser.add_argument("--split", help="score only this part of a data set, such as test")
    add_layout_option(parser)
    parser.add_argument("--fps", type=float, help="the frame rate of a file in MOTChallenge format")
    parser.add_argument("--any-class", action="store_true", help="let a box match a label of another class")
    parser.add_argument("--json", action="store_true", help="print one JSON object instead of a table")


def run(args: argparse.Namespace) -> None:
    from spikemot_snn.boxes import read_regions, read_times
    from spikemot_snn.evaluation import evaluate_dataset, evaluate_files

    options = {
        "ignore": read_regions(args.ignore) if args.ignore else None,
        "times": read_times(args.at) if args.at else None,
        "fps": args.fps,
        "any_class": args.any_class,
    }
    if args.labels.is_dir():
        scores = evaluate_dataset(args.labels, args.tracks, split=args.split, layout=args.layout, **options)
    elif args.split or args.layout:
        raise InputError(f"--split and --layout need a data set's folder, and {args.labels} is not a folder")
    else:
        scores = evaluate_files(args.labels, args.tracks, **options)
    print(json.dumps(scores.to_dict(), indent=2) if args.json else scores.table())
    if scores["FP"] and scores["FN"] and not scores["TP"]:
        classes = "" if args.any_class else ", and the same class numbers (--any-class ignores them)"
        print(f"No box matches a label. Check that both files use microseconds and pixels{classes}.", file=sys.stderr)
