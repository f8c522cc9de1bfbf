"""Running an ablation. Under `torchrun`, each rank trains and tracks its own share of the networks."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from tqdm import tqdm

from spikemot_snn import datasets
from spikemot_snn.config import Table
from spikemot_snn.errors import InputError
from spikemot_snn.experiments.report import write_report
from spikemot_snn.experiments.sweep import Point, shown
from spikemot_snn.experiments.trials import Trial, public_detections, track_settings
from spikemot_snn.files import PathLike
from spikemot_snn.models.weights import load_weights
from spikemot_snn.ranks import my_share
from spikemot_snn.tracking.settings import TrackSettings
from spikemot_snn.training.checkpoints import read_checkpoint
from spikemot_snn.training.running import train
from spikemot_snn.training.samples import Replay
from spikemot_snn.training.sources import Data, open_data, sequences_of

Pools = dict[Any, Replay]


def ablate(
    points: Sequence[Point],
    data: Sequence[PathLike],
    test: Sequence[PathLike],
    out: PathLike,
    config: Table | None = None,
    *,
    detector: Path | int | None = None,
    device: str = "auto",
    **reading: Any,
) -> str | None:
    """Train on `data` and score on `test`, either of which may be empty. See `Trial` for `detector`.

    The last rank to finish scoring writes the report to `out`, and gets its tables.
    """
    if not (data or test):
        raise InputError("name the data to train on, or the data to score on (--test), or both")
    # Whatever can be refused is refused before the training.
    settings = track_settings(points[0].recipe.network, config or {})
    scored = [each for path in test for each in sequences_of(path, "test", "val", **reading)]
    _check_test_data(scored, detector)
    if data:
        opened = open_data(data, **reading)
        opened.check_apart(scored)
        train_points(points, opened, out, device)
    results = score_points(points, scored, out, settings, detector, device) if test else None
    return None if results is None else write_report(results, out)


def _my_runs(points: Sequence[Point]) -> list[Point]:
    return my_share({point.run: point for point in points}.values())


def shared_pool(point: Point, pools: Pools) -> Replay | None:
    """With `fresh = 0`, networks that would make the same samples use one pool of them. Only the latest is kept."""
    network, settings = point.recipe.network, point.recipe.train
    if settings.clips_a_step:
        return None
    key = settings.seed, replace(network, neuron="srm", threshold=1.0)
    if key not in pools:
        pools.clear()
    return pools.setdefault(key, Replay(settings.memory))


def train_points(
    points: Sequence[Point], data: Data, out: PathLike, device: str = "auto", pools: Pools | None = None
) -> None:
    """Train each network into `out/runs/RUN`. Finished ones are skipped, and stopped ones resumed."""
    pools = {} if pools is None else pools
    for point in sorted(_my_runs(points), key=lambda point: point.recipe.train.seed):
        train(
            point.recipe,
            data,
            Path(out, "runs", point.run),
            device=device,
            alone=True,
            replay=shared_pool(point, pools),
        )


def _check_test_data(test: list[datasets.Sequence], detector: Path | int | None) -> None:
    if len({each.name for each in test}) < len(test):
        raise InputError("two test recordings have the same name; name the folder that holds both")
    if isinstance(detector, int):
        if detector < 1:
            raise InputError(f"public detections come in every frame (1) or in fewer, not in one of {detector}")
        for each in test:
            public_detections(each, detector)
    elif detector and not detector.is_file():
        raise InputError(f"the detector {detector} does not exist")


def score_points(
    points: Sequence[Point],
    test: list[datasets.Sequence],
    out: PathLike,
    settings: TrackSettings,
    detector: Path | int | None = None,
    device: str = "auto",
) -> pd.DataFrame | None:
    """A row of scores for each point, or None while other ranks are at work."""
    trials, mine = [], {point.run for point in _my_runs(points)}
    for point in points:
        run, every = Path(out, "runs", point.run), point.detect_every
        if point.run in mine:
            _check_weights(run / "tracker.safetensors", point)
        folder = run / (f"tracks-every-{shown(every)}" if every else "tracks")
        trials.append(Trial(folder, run, settings, detector, every))
    work = [(trial, each) for point, trial in zip(points, trials, strict=True) if point.run in mine for each in test]
    for trial, sequence in tqdm(work, "tracking", unit="recording", delay=2, leave=False, disable=None):
        trial.track(sequence, device)
    if not all(trial.done(test) for trial in trials):
        return None
    figures = {trial: {**trial.scores(test), "speed": trial.speed(test)} for trial in dict.fromkeys(trials)}
    return pd.DataFrame(
        {"factor": point.factor, "value": shown(point.value), "seed": point.recipe.train.seed, **figures[trial]}
        for point, trial in zip(points, trials, strict=True)
    )


def _check_weights(path: Path, point: Point) -> None:
    checkpoint = path.with_suffix(".checkpoint")
    if not path.exists() or (
        checkpoint.exists() and not read_checkpoint(checkpoint)["spikemot"]["outcome"]["finished"]
    ):
        raise InputError(f"{path.parent} is not fully trained; name the data to train on")
    if load_weights(path, type(point.recipe.network))[1] != point.recipe.network:
        raise InputError(f"{path} was trained with other [network] settings")
