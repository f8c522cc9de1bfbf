"""Recipes: a network, the weights that it starts from, and how it learns. A preset is a set of their values."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from spikemot_snn.config import Table, changed, check_tables
from spikemot_snn.errors import InputError
from spikemot_snn.files import PathLike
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
        return "tracker" if isinstance(self.network, StreamingSettings | PaperSettings) else "detector"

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
FINE_TUNING = {"steps": 300, "epochs": None, "learning_rate": 3e-4, "val_every": 50}
"""What changes when a run starts from trained weights."""


def make_recipe(
    part: str, config: Table | None = None, preset: str | None = None, start: PathLike | None = None
) -> Recipe:
    """A preset's recipe, changed by the tables `train` and `network` of `config`, or by those under `config[part]`.

    Args:
        part: `tracker` or `detector`.
        preset: `streaming` or `paper`. By default it is that of the weights in `start`, or else `streaming`.
        start: A folder of weights to fine-tune, or one such file, or an ultralytics `.pt` file for a detector.
    """
    config = config or {}
    if part not in PARTS or preset not in (None, *PRESETS):
        raise InputError(f"the part is one of {', '.join(PARTS)}, and the preset one of {', '.join(PRESETS)}")
    check_tables(config.get(part, {}), TABLES, f"[{part}]")
    recipe = PRESETS[preset or "streaming"][part]
    if start is not None and part == "detector" and Path(start).suffix == ".pt":
        recipe = replace(recipe, start=Path(start))
    elif start is not None:
        recipe = _fine_tuning(part, Path(start) if Path(start).is_file() else find_weights(part, start), preset)
    return recipe.changed(config).changed(config.get(part, {}))


def _fine_tuning(part: str, weights: Path, preset: str | None) -> Recipe:
    kinds: tuple[type[Any], ...] = (StreamingSettings, PaperSettings) if part == "tracker" else (DetectorSettings,)
    network = load_weights(weights, *kinds)[1]
    own = "paper" if isinstance(network, PaperSettings) else "streaming"
    if part == "tracker" and preset not in (None, own):
        raise InputError(f"{weights} holds the {own} preset, which cannot be fine-tuned as the {preset} one")
    return Recipe(network, changed(PRESETS[preset or own][part].train, FINE_TUNING, "train"), weights)
