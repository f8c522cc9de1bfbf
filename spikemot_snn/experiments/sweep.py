"""Which networks an ablation trains. Each factor is varied alone, about one base recipe (section 5.5)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from spikemot_snn.config import Table, changed
from spikemot_snn.errors import InputError
from spikemot_snn.models.paper import PaperSettings
from spikemot_snn.training.recipes import Recipe

FACTORS = ("backbone", "threshold", "duration", "granularity", "interval")


@dataclass(frozen=True)
class Sweep:
    """The values that each factor takes."""

    seeds: tuple[int, ...] = (0, 1, 2)
    backbone: tuple[str, ...] = ("cnn", "lstm", "lif", "srm")
    threshold: tuple[float, ...] = (0.1, 1.0, 10.0, 100.0)
    duration: tuple[int, ...] = (2, 4, 8, 16)
    """In slices: the voxel's for `paper`, and the longest time constant of the spike traces for `streaming`."""
    granularity: tuple[float, ...] = (2.0, 5.0, 10.0, 20.0, 50.0)
    """Milliseconds in a slice."""
    interval: tuple[float, ...] = (50.0, 100.0, 200.0, 400.0)
    """Milliseconds between detector frames."""

    def __post_init__(self) -> None:
        for name, values in vars(self).items():
            if not values or len(set(values)) < len(values):
                raise InputError(f"{name} in [sweep] must list at least one value, and none twice")
            if name not in ("seeds", "backbone") and not all(0.001 <= value < 1e6 for value in values):
                raise InputError(f"each {name} in [sweep] must be from 0.001 to a million")


@dataclass(frozen=True)
class Point:
    """One value of one factor, with one seed. Points of one `run` share a trained network."""

    factor: str
    value: Any
    run: str
    recipe: Recipe
    detect_every: float | None = None


def plan(base: Recipe, config: Table | None = None, factors: Sequence[str] = ()) -> list[Point]:
    """The points of `factors`. By default those are the ones that the table `sweep` lists, or else all."""
    table, paper = (config or {}).get("sweep", {}), isinstance(base.network, PaperSettings)
    sweep = changed(Sweep(duration=(10, 30, 50, 100)) if paper else Sweep(), table, "sweep")
    if unknown := set(factors) - set(FACTORS):
        raise InputError(f"cannot sweep {min(unknown)}; choose from {', '.join(FACTORS)}")
    if base.train.minutes:
        raise InputError("an ablation gives every network the same number of steps, so it cannot go by minutes")
    points = []
    for factor in dict.fromkeys(factors or [name for name in FACTORS if name in table] or FACTORS):
        for value in getattr(sweep, factor):
            network = changed(base.network, _change(factor, value, paper), "sweep")
            name = "base" if network == base.network else f"{factor}-{shown(value)}"
            for seed in sweep.seeds:
                recipe = replace(base, network=network, train=replace(base.train, seed=seed))
                every = value if factor == "interval" else None
                points.append(Point(factor, value, f"{name}/seed-{seed}", recipe, every))
    return points


def shown(value: Any) -> str:
    return value if isinstance(value, str) else f"{value:g}"


def _change(factor: str, value: Any, paper: bool) -> Table:
    match factor:
        case "backbone":
            return {"neuron": value}
        case "threshold":
            return {"threshold": value}
        case "duration":
            return {"duration" if paper else "memory": value}
        case "granularity":
            return {"slice_us": round(1000 * value)}
    return {}
