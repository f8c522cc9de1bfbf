"""`spikemot info`: describe a recording, or each sequence of a data set."""

import argparse
import json
from pathlib import Path
from typing import Any

from spikemot_snn.cli.recording_options import add_layout_option, add_recording_options, recording_options
from spikemot_snn.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("events", type=Path, metavar="EVENTS", help="a recording, or a data set's folder")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--labels", type=Path, metavar="FILE", help="a box file (default: the sequence's own)")
    parser.add_argument("--picture", type=Path, metavar="FILE.png", help="draw the labels on the events")
    add_layout_option(parser)
    add_recording_options(parser)


def run(args: argparse.Namespace) -> None:
    from spikemot_snn.datasets import find_sequences
    from spikemot_snn.datasets.plain import with_labels
    from spikemot_snn.datasets.preview import describe, describe_labels, write_preview

    sequences = find_sequences(args.events, labelled=False, layout=args.layout, **recording_options(args))
    if len(sequences) > 1 and (args.labels or args.picture):
        raise InputError(f"--labels and --picture need one sequence, but {args.events} holds {len(sequences)}")
    if args.labels:
        sequences = [with_labels(sequences[0], args.labels)]
    facts = {}
    for sequence in sequences:
        facts[sequence.name] = describe(sequence)
        # A file that happens to lie beside a recording must not stop the recording from being described.
        if sequence.labels_path and (args.labels or args.picture or args.events.is_dir()):
            facts[sequence.name]["labels"] = describe_labels(sequence)
    if args.picture:
        write_preview(args.picture, sequences[0])
    if args.json:
        print(json.dumps({"sequences": facts} if len(facts) > 1 else facts[sequences[0].name], indent=2))
    else:
        print("\n\n".join((f"{name}\n" if len(facts) > 1 else "") + _text(each) for name, each in facts.items()))


def _text(facts: dict[str, Any]) -> str:
    seconds, count = (facts["end_us"] - facts["start_us"]) / 1e6, facts["events"]
    guessed = "" if facts["size_stated"] else " (the file gives no size; --sensor sets it)"
    lines = {
        "format": facts["format"],
        "sensor": f"{facts['width']}x{facts['height']}{guessed}",
        "events": f"{count:,}" + (f", {facts['on_events'] / count:.1%} ON" if count else ""),
    }
    if count:
        lines["time"] = f"{seconds:.6f} s, from {facts['start_us']} to {facts['end_us']} µs"
    if seconds:
        lines["rate"] = f"{count / seconds:,.0f} events a second"
    if labels := facts.get("labels"):
        lines["labels"] = "{boxes:,} boxes, {identities:,} identities, {frames:,} frames".format(**labels)
        lines["layout"] = ", ".join(filter(None, (labels["layout"], labels["split"])))
        if labels["boxes_outside_recording"]:
            lines["warning"] = f"{labels['boxes_outside_recording']:,} boxes lie outside the recording's time"
    return "\n".join(f"{name:8}{value}" for name, value in lines.items())
