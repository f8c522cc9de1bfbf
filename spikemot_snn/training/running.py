"""Training a recipe on data."""

import dataclasses
import hashlib
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from spikemot_snn.boxes.sampling import typical_step
from spikemot_snn.detection.frames import ENCODERS
from spikemot_snn.errors import InputError
from spikemot_snn.files import PathLike
from spikemot_snn.fusion.settings import FusionSettings
from spikemot_snn.fusion.training import fusion_sources, fusion_task
from spikemot_snn.models.backbone import NeuronFactory, native_neurons
from spikemot_snn.models.paper import PaperNetwork, PaperSettings
from spikemot_snn.models.settings import StreamingSettings
from spikemot_snn.models.streaming import StreamingNetwork
from spikemot_snn.models.weights import load_weights
from spikemot_snn.models.yolo import build_yolo, load_ultralytics
from spikemot_snn.ranks import rank_and_count
from spikemot_snn.training.detector_task import DetectorTask
from spikemot_snn.training.fit import fit
from spikemot_snn.training.keeper import Outcome
from spikemot_snn.training.pairs import PAPER_SHARES
from spikemot_snn.training.paper_task import PaperTask
from spikemot_snn.training.recipes import Recipe, make_recipe
from spikemot_snn.training.samples import Replay
from spikemot_snn.training.sources import Data, open_data
from spikemot_snn.training.task import Task
from spikemot_snn.training.tracker_task import TrackerTask
from spikemot_snn.training.voxel_pairs import RecordedPairs

_FRAME_US = 50_000


def train_tracker(
    data: PathLike | Sequence[PathLike], out: PathLike, recipe: Recipe | None = None, **options: Any
) -> Outcome:
    """`train` on folders, by default a new `streaming` tracker."""
    return train(recipe or make_recipe("tracker"), open_data(data), out, **options)


def train(
    recipe: Recipe,
    data: Data,
    out: PathLike,
    *,
    device: str = "auto",
    val: Data | None = None,
    neurons: NeuronFactory = native_neurons,
    alone: bool = False,
    replay: Replay | None = None,
) -> Outcome:
    """Write the recipe's weights to the folder `out`, or go on with the run there. See `fit`.

    Args:
        neurons: Makes a tracker's neurons, for training in another library.
        replay: The memory to use. Runs with `fresh = 0` that would make the same samples can share one.
    """
    data.check_apart(val.sequences if val else ())
    sources, held_out = _sources(recipe, data), _sources(recipe, val) if val else []
    task = make_task(_in_steps(recipe, data, 1 if alone else rank_and_count()[1]), neurons)
    if replay is not None:
        task.replay = replay
    identity = {
        "the network": type(recipe.network).__name__,
        **dataclasses.asdict(recipe.network),
        "the start": f"weights {hashlib.sha256(recipe.start.read_bytes()).hexdigest()[:8]}" if recipe.start else "new",
        "the data": data.digest,
        "the validation data": val and val.digest,
    }
    return fit(task, sources, out, device, part=recipe.part, identity=identity, val=held_out, alone=alone)


def _sources(recipe: Recipe, data: Data) -> Sequence[Any]:
    if isinstance(recipe.network, FusionSettings):
        return fusion_sources(data, recipe.network)
    followed = (len(np.unique(each.labels["id"])) < len(each.labels) for each in data.sequences)
    if recipe.part == "tracker" and not (data.simulated or any(followed)):
        raise InputError("no identity is labelled in two frames, so a tracker has nothing to learn to follow")
    if not isinstance(recipe.network, PaperSettings):
        return data.clips
    if data.simulated:
        raise InputError("the paper preset learns from recordings; `spikemot simulate` makes one from a video")
    return [RecordedPairs(data.sequences, recipe.network, recipe.train.pairs or PAPER_SHARES)]


def _in_steps(recipe: Recipe, data: Data, ranks: int) -> Recipe:
    settings = recipe.train
    if settings.epochs is None or settings.minutes:
        return recipe
    if data.simulated:
        raise InputError("simulated scenes never repeat, so they have no epochs; give steps or minutes")
    samples = 0.0
    for each in data.sequences:  # labels at 240 Hz hold little more than those at 20 Hz
        repeats = max(1, round(_FRAME_US / (typical_step(np.diff(each.times)) or _FRAME_US)))
        samples += len(each.labels if recipe.part == "tracker" else each.times) / repeats
    return recipe.changed({"train": {"steps": math.ceil(settings.epochs * samples / (settings.batch * ranks))}})


def make_task(recipe: Recipe, neurons: NeuronFactory = native_neurons) -> Task:
    """The recipe's network with its first weights, ready for `fit`."""
    described, settings = recipe.network, recipe.train
    torch.manual_seed(settings.seed)
    if isinstance(described, FusionSettings):
        return fusion_task(described, recipe.start, settings)
    task: TrackerTask | PaperTask | DetectorTask
    if isinstance(described, StreamingSettings):
        task = TrackerTask(StreamingNetwork(described, neurons), settings)
    elif isinstance(described, PaperSettings):
        task = PaperTask(PaperNetwork(described, neurons), settings)
    else:
        task = DetectorTask(build_yolo(described, len(ENCODERS[described.encoding].blank)), described, settings)
    if recipe.start and recipe.part == "detector" and recipe.start.suffix == ".pt":
        _take_from_ultralytics(task.network, recipe.start, described.architecture)
    elif recipe.start:
        try:
            task.network.load_state_dict(load_weights(recipe.start, type(described))[0])
        except RuntimeError:
            raise InputError(f"[network] changes the size of the layers, so {recipe.start} does not fit") from None
    return task


def _take_from_ultralytics(network: nn.Module, path: Path, architecture: str) -> None:
    """Copy every layer that fits. Those that depend on the classes or on the input's channels may not."""
    given, own = load_ultralytics(path).model.float().state_dict(), network.state_dict()
    fitting = {name: value for name, value in given.items() if name in own and own[name].shape == value.shape}
    if len(fitting) < 0.8 * len(own):
        raise InputError(f"{path} is not a {architecture}; name its architecture in [network]")
    network.load_state_dict(fitting, strict=False)
