"""`spikemot demo`."""

import argparse
from pathlib import Path

from spikemot_snn.errors import InputError

_MARK = ".spikemot-demo"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, default=Path("spikemot-demo"), metavar="DIR", help="(spikemot-demo)")


def run(args: argparse.Namespace) -> None:
    from spikemot_snn.evaluation import evaluate_dataset
    from spikemot_snn.simulation.street import record, street
    from spikemot_snn.tracking.jobs import run_job
    from spikemot_snn.tracking.planning import plan_jobs

    events, labels, tracks, video = (args.out / name for name in ("events.h5", "gt.txt", "tracks.txt", "tracks.mp4"))
    if not (args.out / _MARK).exists() and any(path.exists() for path in (events, labels, tracks, video)):
        raise InputError(f"{args.out} holds files that the demo would overwrite; choose another --out")
    args.out.mkdir(parents=True, exist_ok=True)
    (args.out / _MARK).touch()
    print("simulating a street with three cars and four people", flush=True)
    record(street(), args.out, seconds=5)
    (job,) = plan_jobs([events], tracks, video)
    print(run_job(job))
    print(evaluate_dataset(args.out, tracks).table())
    print(f"watch {video}")
