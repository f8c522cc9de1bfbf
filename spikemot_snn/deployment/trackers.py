"""A tracker's weights as layers to deploy."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import torch

from spikemot_snn.deployment.folding import FloatLayer, fold, refuse_strangers
from spikemot_snn.deployment.loihi import MAX_INPUT
from spikemot_snn.deployment.storage import NETWORK_FILE, read_export
from spikemot_snn.deployment.wiring import Shape
from spikemot_snn.errors import InputError
from spikemot_snn.events import check_sensor
from spikemot_snn.events.binning import pooled_shape
from spikemot_snn.files import PathLike
from spikemot_snn.models.backbone import MAX_EVENTS
from spikemot_snn.models.paper import PaperBackbone, PaperSettings
from spikemot_snn.models.settings import StreamingSettings, pool_for
from spikemot_snn.models.streaming import StreamingNetwork
from spikemot_snn.models.weights import find_weights, load_weights

TRACKER_FILE = "tracker.safetensors"


def digest(path: Path) -> str:
    """Ties an integer network to the float weights that hold its head."""
    return hashlib.sha256(path.read_bytes()).hexdigest()


@dataclass(frozen=True)
class TrackerWeights:
    """A streaming network, and how it sees one sensor."""

    path: Path
    network: StreamingNetwork
    pool: int
    input_shape: Shape

    @classmethod
    def load(cls, folder: PathLike | None, sensor_size: tuple[int, ...]) -> Self:
        """From a weights folder, or the shipped one. A network that Loihi 2 cannot run is refused."""
        if folder is not None and Path(folder, NETWORK_FILE).exists() and not Path(folder, TRACKER_FILE).exists():
            fault = "has lost its" if read_export(folder)[1] else "holds a network that is no tracker: it has no"
            raise InputError(f"{folder} {fault} {TRACKER_FILE}")
        path = find_weights("tracker", folder)
        tensors, settings = load_weights(path, StreamingSettings, PaperSettings)
        with torch.random.fork_rng(devices=[]):  # initial weights would use up the caller's random numbers
            if isinstance(settings, PaperSettings):
                refuse_strangers(PaperBackbone(settings), "use the streaming preset, which has neither")
            assert isinstance(settings, StreamingSettings)
            network = StreamingNetwork(settings)
        refuse_strangers(network.backbone, 'train with neuron = "srm" or "lif"')
        if network.state_dict().keys() != tensors.keys():
            raise InputError(f"{path} was trained with another library's neurons; only our SRM and LIF can be exported")
        network.load_state_dict(tensors)
        size = check_sensor(sensor_size)
        pool = pool_for(size, settings.grid)
        return cls(path, network.eval().requires_grad_(False), pool, pooled_shape(size, pool))

    @property
    def input_max(self) -> int:
        """Where the backbone's input saturates, in events a cell. Slices hold no more than `MAX_INPUT` anyway."""
        return min(MAX_EVENTS * self.pool**2, MAX_INPUT)

    def layers(self) -> list[FloatLayer]:
        """The backbone, taking the counts of pooled slices."""
        return fold(self.network.backbone, self.input_shape, 1 / self.pool**2)
