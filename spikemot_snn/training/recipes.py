"""Recipes: a network, the weights that it starts from, and how it learns. A preset is a set of their values."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from spikemot_snn.config import Table, changed, check_tables
from spikemot_snn.errors import InputError
from spikemot_snn.files import PathLike
from spikemot_snn.fusion.settings import FusionSettings
from spikemot_snn.models.paper import PaperSettings
from spikemot_snn.models.settings import DetectorSettings, StreamingSettings
from spikemot_snn.models.weights import find_weights, load_weights
from spikemot_snn.training.settings import LENGTHS, TrainSettings

PARTS = ("tracker", "detector")
TABLES = ("train", "network")


@dataclass(frozen=True)
class Recipe:
    """`start` is a weights file to fine-tune. A detector's may be an ultralytics `.pt` file, which is a pickle."""

    network: Any
    train: TrainSettings
    start: Path | None = None

    @property
    def part(self) -> str:
        """What its weights file is called."""
        return {DetectorSettings: "detector", FusionSettings: "fusion"}.get(type(self.network), "tracker")

    def changed(self, config: Table) -> "Recipe":
        """With the values in the tables `train` and `network`. Any length of run replaces the recipe's own."""
        train = config.get("train", {})
        if len(given := [name for name in LENGTHS if name in train]) > 1:
            raise InputError(f"[train] has both {given[0]} and {given[1]}; keep one")
        train = {"epochs": None, "minutes": None, **train} if given else train
        network = changed(self.network, config.get("network", {}), "network")
        return Recipe(network, changed(self.train, train, "train"), self.start)


PRESETS = {
    "streaming": {
        "tracker": Recipe(StreamingSettings(), TrainSettings()),
        "detector": Recipe(DetectorSettings(), TrainSettings(memory=3000)),
    },
    "paper": {  # section 5.3.2
        "tracker": Recipe(
            PaperSettings(),
            TrainSettings(
                epochs=50,
                batch=4,
                memory=0,
                learning_rate=1e-3,
                final_rate=0.1,
                schedule="exponential",
                weight_decay=1e-4,
                workers=4,
                val_every=2000,
            ),
        ),
        "detector": Recipe(
            DetectorSettings("yolov5s", "red-green", grid=640),
            TrainSettings(epochs=100, fresh=2, memory=3000, learning_rate=1e-3, workers=4, val_every=2000),
        ),
    },
}
_GENTLY = {"epochs": None, "steps": 200, "freeze_norm": True, "val_every": 50}
FINE_TUNING = {
    "tracker": {**_GENTLY, "batch": 4, "learning_rate": 3e-4},
    "detector": {**_GENTLY, "batch": 8, "learning_rate": 1e-4},
}
"""What changes when a run starts from trained weights. Statistics from one short recording would suit no other."""


def make_recipe(
    part: str,
    config: Table | None = None,
    preset: str | None = None,
    start: PathLike | None = None,
    inputs: str | None = None,
) -> Recipe:
    """A preset's recipe, changed by the tables `train` and `network` of `config`, then by those in `config[part]`.

    Args:
        part: `tracker` or `detector`.
        preset: `streaming` or `paper`. By default it is that of the weights in `start`, or else `streaming`.
        start: A folder of weights to fine-tune, or one such file, or an ultralytics `.pt` file for a detector.
        inputs: Makes the detector one for frames and events; see `FusionSettings`.
    """
    config = config or {}
    if part not in PARTS or preset not in (None, *PRESETS):
        raise InputError(f"the part is one of {', '.join(PARTS)}, and the preset one of {', '.join(PRESETS)}")
    if inputs and (part, preset or "streaming") != ("detector", "streaming"):
        raise InputError("only the streaming preset's detector has a choice of inputs")
    check_tables(config.get(part, {}), TABLES, f"[{part}]")
    recipe = PRESETS[preset or "streaming"][part]
    if inputs:
        recipe = _with_frames(recipe.train, inputs, start)
    elif start is not None and part == "detector" and Path(start).suffix == ".pt":
        if not Path(start).is_file():
            raise InputError(f"{start} does not exist; ultralytics publishes COCO weights, such as yolov5su.pt")
        recipe = replace(recipe, start=Path(start))
    elif start is not None:
        recipe = _fine_tuning(part, _weights_file(part, start), preset)
    own = config.get(part, {})
    if recipe.changed(config).changed(own).network != recipe.network:  # whose statistics will be different too
        recipe = recipe.changed({"train": {"freeze_norm": False}})
    return recipe.changed(config).changed(own)


def _weights_file(part: str, start: PathLike) -> Path:
    return Path(start) if Path(start).is_file() else find_weights(part, start)


def _fine_tuning(part: str, weights: Path, preset: str | None) -> Recipe:
    kinds: tuple[type[Any], ...] = (StreamingSettings, PaperSettings) if part == "tracker" else (DetectorSettings,)
    network = load_weights(weights, *kinds)[1]
    own = "paper" if isinstance(network, PaperSettings) else "streaming"
    if part == "tracker" and preset not in (None, own):
        raise InputError(f"{weights} holds the {own} preset, which cannot be fine-tuned as the {preset} one")
    return Recipe(network, changed(PRESETS[preset or own][part].train, FINE_TUNING[part], "train"), weights)


def _with_frames(train: TrainSettings, inputs: str, start: PathLike | None) -> Recipe:
    if start is None:
        return Recipe(FusionSettings(inputs), train)
    weights = own if (own := Path(start, "fusion.safetensors")).exists() else _weights_file("detector", start)
    kinds: tuple[type[Any], ...] = (FusionSettings, DetectorSettings)
    stored = load_weights(weights, *kinds)[1]
    if isinstance(stored, FusionSettings):
        return Recipe(replace(stored, inputs=inputs), changed(train, FINE_TUNING["detector"], "train"), weights)
    # An event detector needs a new first layer, which fine-tuning would be too gentle to teach.
    return Recipe(FusionSettings(inputs, stored.architecture, stored.classes, stored.grid), train, weights)
