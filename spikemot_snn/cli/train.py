"""`spikemot train`."""

import argparse

from spikemot_snn.cli.recording_options import add_recording_options, recording_options
from spikemot_snn.tracking.choices import BACKENDS, DEVICES

PRESETS = ("streaming", "paper")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("part", choices=("tracker", "detector"))
    add("data", metavar="DATA", nargs="+", help="labelled recordings, MOT sequences or COCO stills")
    add("--out", metavar="DIR", required=True, help="for weights and logs; a run there is resumed")
    add("--val", metavar="DATA", nargs="+", help="validate on these, and keep the weights that do best")
    add("--preset", choices=PRESETS, help="the network and how it learns (streaming)")
    add("--config", metavar="FILE.toml", help="changes to the preset, in the tables [train] and [network]")
    add(
        "--fine-tune",
        metavar="DIR",
        nargs="?",
        const="",
        help="start from the shipped weights, from these, or from an ultralytics FILE.pt",
    )
    length = parser.add_mutually_exclusive_group().add_argument
    length("--steps", type=int, help="how many steps to train for")
    length("--epochs", type=float, help="how many passes over the labels")
    length("--minutes", type=float, help="how long to train for")
    add("--seed", type=int)
    add("--backend", choices=BACKENDS[:4], default="native", help="the library whose neurons a tracker learns with")
    add("--device", choices=DEVICES, default="auto")
    add_recording_options(parser)


def run(args: argparse.Namespace) -> None:
    from spikemot_snn.config import read_config
    from spikemot_snn.models.weights import SHIPPED
    from spikemot_snn.ranks import rank_and_count
    from spikemot_snn.training.recipes import ALL_TABLES, make_recipe

    config = read_config(args.config, ALL_TABLES)
    start = None if args.fine_tune is None else args.fine_tune or SHIPPED
    given = {
        name: value for name in ("steps", "epochs", "minutes", "seed") if (value := getattr(args, name)) is not None
    }
    recipe = make_recipe(args.part, config, args.preset, start).changed({"train": given})

    from spikemot_snn.models.backends import neuron_factory
    from spikemot_snn.training.running import train
    from spikemot_snn.training.sources import open_data

    reading = recording_options(args)
    val = open_data(args.val, ("val", "test"), **reading) if args.val else None
    neurons = neuron_factory(args.backend)
    outcome = train(recipe, open_data(args.data, **reading), args.out, device=args.device, val=val, neurons=neurons)
    if rank_and_count()[0] == 0:
        print(outcome)
