"""Teaching the `paper` Siamese network, as sections 3.4 and 3.5 describe."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from spikemot_snn.models.chunks import in_chunks
from spikemot_snn.models.paper import POSITIONS, RADIUS, PaperNetwork
from spikemot_snn.models.weights import save_weights
from spikemot_snn.training.losses import balanced_loss
from spikemot_snn.training.pairs import POSITIVE
from spikemot_snn.training.task import Batch, Task, TrainSettings
from spikemot_snn.training.voxel_pairs import RecordedPairs
from spikemot_snn.transforms.patches import SEARCH_SIZE, TEMPLATE_SIZE


class PaperTask(Task):
    """A sample is one pair of voxels."""

    def __init__(self, network: PaperNetwork, settings: TrainSettings) -> None:
        super().__init__(settings)
        self.network = network

    def samples(self, source: RecordedPairs, rng: np.random.Generator) -> Batch:
        pair = source.draw(rng)
        sample = {
            "template": torch.from_numpy(source.voxel(pair.template, TEMPLATE_SIZE)),
            "search": torch.from_numpy(source.voxel(pair.search, SEARCH_SIZE)),
            "centre": torch.from_numpy(pair.centre).float(),
            "present": torch.tensor(pair.kind == POSITIVE),
        }
        return {name: value[None] for name, value in sample.items()}

    def loss(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        templates, searches = (
            in_chunks(self.network.backbone, batch[name].transpose(0, 1), self.settings.chunk)
            for name in ("template", "search")
        )
        scores, present = self.network.score_maps(templates[-1], searches[-1]), batch["present"]
        loss = balanced_loss(scores, batch["centre"], present, RADIUS, windowed=self.settings.loss != "siamfc")
        peak = scores.flatten(1).argmax(1)
        error = (torch.stack([peak % POSITIONS, peak // POSITIONS], 1) - POSITIONS // 2 - batch["centre"]).abs().mean(1)
        figures = {"error": (error * present).sum() / present.sum().clamp(min=1)}
        for index, spikes in enumerate(searches, 1):
            figures[f"firing_rate/{index}"] = spikes.detach().mean(dtype=torch.float32)
        return loss.mean(), figures

    def save(self, folder: Path) -> None:
        save_weights(folder / "tracker.safetensors", self.network.state_dict(), self.network.settings)
