"""`spikemot train`."""

import argparse
from typing import TYPE_CHECKING, Any

from spikemot_snn.cli.recording_options import add_recording_options, recording_options
from spikemot_snn.tracking.choices import BACKENDS, DEVICES

if TYPE_CHECKING:
    from spikemot_snn.training.recipes import Recipe

PRESETS = ("streaming", "paper")


def add_recipe_options(parser: argparse.ArgumentParser) -> Any:
    """Returns the group of the options that set a run's length."""
    parser.add_argument("--preset", choices=PRESETS, help="the network and how it learns (streaming)")
    parser.add_argument("--config", metavar="FILE.toml", help="changes to the preset, such as [train] and [network]")
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--steps", type=int, help="how many steps to train for")
    length.add_argument("--epochs", type=float, help="how many passes over the labels")
    return length


def read_recipe(args: argparse.Namespace, part: str, config: dict[str, Any], start: Any = None) -> "Recipe":
    """Options take the place of the file's settings."""
    from spikemot_snn.training.recipes import make_recipe

    given = {name: getattr(args, name, None) for name in ("steps", "epochs", "minutes", "seed")}
    train = {name: value for name, value in given.items() if value is not None}
    return make_recipe(part, config, args.preset, start, getattr(args, "inputs", None)).changed({"train": train})


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("part", choices=("tracker", "detector"))
    add("data", metavar="DATA", nargs="+", help="labelled recordings, MOT sequences or COCO stills")
    add("--out", metavar="DIR", required=True, help="for weights and logs; a run there is resumed")
    add("--val", metavar="DATA", nargs="+", help="validate on these, and keep the weights that do best")
    add(
        "--fine-tune",
        metavar="DIR",
        nargs="?",
        const="",
        help="start from the shipped weights, from these, or from an ultralytics FILE.pt",
    )
    add_recipe_options(parser).add_argument("--minutes", type=float, help="how long to train for")
    add("--inputs", choices=("rgb", "events", "avg", "mask", "all"), help="make a detector for frames and events")
    add("--seed", type=int)
    add("--backend", choices=BACKENDS[:4], default="native", help="the library whose neurons a tracker learns with")
    add("--device", choices=DEVICES, default="auto")
    add_recording_options(parser)


def run(args: argparse.Namespace) -> None:
    from spikemot_snn.config import read_config
    from spikemot_snn.models.backends import neuron_factory
    from spikemot_snn.models.weights import SHIPPED
    from spikemot_snn.ranks import rank_and_count
    from spikemot_snn.training.sources import open_data

    start = None if args.fine_tune is None else args.fine_tune or SHIPPED
    recipe, neurons = read_recipe(args, args.part, read_config(args.config), start), neuron_factory(args.backend)
    data = open_data(args.data, **recording_options(args))
    val = open_data(args.val, ("val", "test"), **recording_options(args)) if args.val else None

    from spikemot_snn.training.running import train  # only now, since Lightning takes seconds to import

    outcome = train(recipe, data, args.out, device=args.device, val=val, neurons=neurons)
    if rank_and_count()[0] == 0:
        print(outcome)
