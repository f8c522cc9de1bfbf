"""The tracker's backbone on the emulator or on Lava. The head, the detector and the matcher stay on the host."""

import torch
from torch import Tensor

from spikemot_snn.deployment.emulator import Emulator, Runner
from spikemot_snn.deployment.loihi import IntegerNetwork
from spikemot_snn.deployment.quantising import quantise_layers
from spikemot_snn.deployment.simulator import LavaSimulator
from spikemot_snn.deployment.storage import NETWORK_FILE, read_export
from spikemot_snn.deployment.trackers import TRACKER_FILE, TrackerWeights, digest
from spikemot_snn.errors import InputError
from spikemot_snn.files import PathLike
from spikemot_snn.models.streaming import StreamingNetwork
from spikemot_snn.tracking.estimator import Engine

RUNNERS: dict[str, type[Runner]] = {"loihi-emulator": Emulator, "lava": LavaSimulator}


class IntegerEngine(Engine):
    """An integer network behind the streaming estimator."""

    def __init__(self, runner: Runner) -> None:
        self.runner, self.delay = runner, runner.network.delay

    def step(self, counts: Tensor) -> Tensor:
        return torch.from_numpy(self.runner.step(counts.cpu().numpy())[-1]).permute(1, 2, 0)

    def reset(self) -> None:
        self.runner.reset()

    def close(self) -> None:
        self.runner.close()


def load_engine(
    backend: str, weights: PathLike | None, sensor_size: tuple[int, ...]
) -> tuple[StreamingNetwork, IntegerEngine]:
    """The float network, for its head, and an engine for its backbone.

    `weights` is an exported folder, a weights folder, or None for the shipped weights. An export's integers are used
    as they are for the sensor that it was made for. Anything else is quantised here, as `spikemot export` would.
    """
    if backend not in RUNNERS:
        raise InputError(f"unknown backend {backend!r}; choose from {', '.join(RUNNERS)}")
    tracker = TrackerWeights.load(weights, sensor_size)
    network = _exported(tracker) or quantise_layers(tracker.layers(), tracker.input_max)
    return tracker.network, IntegerEngine(RUNNERS[backend](network))


def _exported(tracker: TrackerWeights) -> IntegerNetwork | None:
    folder = tracker.path.parent
    if not (folder / NETWORK_FILE).exists():
        return None
    network, copies = read_export(folder)
    if copies.get(TRACKER_FILE) != digest(tracker.path):
        raise InputError(
            f"{folder}: {TRACKER_FILE} has changed since {NETWORK_FILE} was made; export it to a new folder"
        )
    return network if (network.input_shape, network.input_max) == (tracker.input_shape, tracker.input_max) else None
