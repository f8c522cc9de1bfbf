"""The `spikemot` command. Each sub-command is a module here with `add_arguments(parser)` and `run(args)`.

Those modules import the library inside `run`, so that `--help` answers at once.
"""

import argparse
import atexit
import gc
import importlib
import signal
import sys
from collections.abc import Sequence

from spikemot_snn.errors import EXPECTED
from spikemot_snn.signals import handling

COMMANDS = {
    "demo": "track a generated scene, score it and write a video",
    "track": "track the objects in event recordings",
    "eval": "score tracks against labels",
    "info": "describe a recording",
    "simulate": "turn a video into events and labels",
    "train": "train the tracker or the detector",
    "ablate": "sweep the tracker's settings and tabulate the scores",
    "reproduce": "train, track and score as in the SpikeMOT paper, beside its figures",
    "export": "export the spiking backbone to Lava, NetX or NIR",
    "align": "fit the mapping from a frame camera to an event camera",
    "annotate": "label tracks in the browser",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    if argv is None:
        # Importing torch makes a million objects that last. Looking among them for garbage is a fifth of a short run.
        gc.set_threshold(50_000)
        atexit.register(gc.freeze)
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="spikemot", description="Multi-object tracking for event cameras.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if words[:1] == [name]:
            module = importlib.import_module(f"{__name__}.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    args = parser.parse_args(words)
    try:
        with handling(signal.default_int_handler, signal.SIGTERM):  # as torchrun and schedulers send
            args.run(args)
    except EXPECTED as error:
        print(f"spikemot {args.command}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt as interrupt:
        print(f"spikemot {args.command}: interrupted", *interrupt.args, sep="; ", file=sys.stderr)
        return 130
    return 0
