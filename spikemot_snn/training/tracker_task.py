"""Teaching the `streaming` Siamese network to follow objects."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from spikemot_snn.boxes import ltwh
from spikemot_snn.models.chunks import in_chunks
from spikemot_snn.models.head import POSITIONS, Match, bin_size, crop
from spikemot_snn.models.streaming import StreamingNetwork
from spikemot_snn.models.weights import save_weights
from spikemot_snn.simulation.sensor import log_uniform
from spikemot_snn.training.clips import Clip, ClipShape, ClipSource
from spikemot_snn.training.losses import balanced_loss
from spikemot_snn.training.pairs import Pairs, sample_pairs
from spikemot_snn.training.task import Batch, Task, TrainSettings

SIZE, SLICES, LABELLED = 176, 20, (4, 9, 14, 17, 19)
_OBJECTS, _PAIRS = 16, 32
_SHARES = (0.7, 0.2, 0.03, 0.07)
_FIRING_RATE = 0.08
"""Layers that fire more are penalised: spikes are what costs time, on a CPU as on a chip."""


def object_table(clip: Clip, size: int) -> Batch:
    """A clip's labels as `[time, object]` tables, padded to a fixed number of objects."""
    boxes = np.ones((len(clip.labels), _OBJECTS, 4), np.float32)
    visibility, classes = np.zeros(boxes.shape[:2], np.float32), np.zeros(_OBJECTS, np.int64)
    slots: dict[int, int] = {}
    for time, rows in enumerate(clip.labels):
        for row, box in zip(rows, ltwh(rows), strict=True):
            inside = np.prod(np.clip(box[:2] + box[2:], 0, size) - np.clip(box[:2], 0, size))
            if row["class"] < 0 or box[2] * box[3] < 60 or box[2:].min() < 4 or inside <= 0:
                continue
            if (slot := slots.setdefault(row["id"], len(slots))) < _OBJECTS:
                boxes[time, slot], classes[slot] = (*box[:2] + box[2:] / 2, *box[2:]), row["class"]
                visibility[time, slot] = max(row["score"] * inside / (box[2] * box[3]), 1e-3)
    return {"boxes": torch.tensor(boxes), "visibility": torch.tensor(visibility), "classes": torch.tensor(classes)}


class TrackerTask(Task):
    """Two snippets of one scene, up to a second apart, give templates and search regions at several times each."""

    def __init__(self, network: StreamingNetwork, settings: TrainSettings) -> None:
        super().__init__(settings)
        self.network, self._size = network, settings.crop or SIZE

    def samples(self, source: ClipSource, rng: np.random.Generator) -> Batch:
        slice_us, grid = self.network.settings.slice_us, self.network.settings.grid
        for _ in range(3):
            second = round(log_uniform(rng, 120_000, 1_000_000))
            clip = source(rng, ClipShape(self._size, SLICES, LABELLED, (0, second), slice_us, grid))
            table = object_table(clip, self._size)
            if table["visibility"].max() > 0.5:
                break
        sample = {"counts": torch.from_numpy(clip.counts), "pool": torch.tensor(clip.pool), **table}
        return {name: value[None] for name, value in sample.items()}

    def loss(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        counts, boxes = _mirrored(batch["counts"], batch["boxes"])
        gain = (0.25 * torch.randn_like(batch["pool"], dtype=torch.float32)).exp() / batch["pool"].square()
        events = (counts * gain.view(-1, 1, 1, 1, 1, 1)).flatten(0, 1).transpose(0, 1)
        layers = in_chunks(self.network.backbone, events, self.settings.chunk)
        traces = self.network.traces(layers[-1], LABELLED).flatten(0, 1).contiguous()
        pairs = sample_pairs(
            boxes, batch["visibility"], batch["classes"], _PAIRS, self._size, self.settings.pairs or _SHARES
        )
        first = torch.arange(len(counts), device=counts.device)[:, None] * boxes.shape[1]

        def crops(time: Tensor, boxes: Tensor) -> Tensor:
            maps = traces.index_select(0, (first + time).flatten())
            return crop(maps, boxes.view(-1, 1, 4), self.network.backbone.stride)

        # Detections are often further off than labels. From these templates the head learns to correct them.
        error = 0.1 * torch.randn_like(pairs.template) * torch.rand_like(pairs.seen)[..., None] ** 2
        cut = pairs.template + error * pairs.template[..., 2:].repeat(1, 1, 2)
        templates = self.network.head.template(crops(pairs.template_time, cut))
        match = self.network.head(templates, crops(pairs.search_time, pairs.search), pairs.search.flatten(0, 1))
        pairs = Pairs(*(field.flatten(0, 1) for field in pairs))
        figures = match_losses(match, pairs, self.network.head.grid, self.settings.loss)
        loss = figures["position"] + 0.5 * figures["score_map"] + 2 * figures["presence"]
        for index, spikes in enumerate(layers):
            # Channels last, or this gradient would have another layout than the spikes, which halves the speed.
            rate = figures[f"firing_rate/{index + 1}"] = spikes.movedim(2, -1).mean().float()
            if self.network.settings.neuron in ("srm", "lif"):
                loss = loss + 20 * (rate - _FIRING_RATE).relu().square()
        return loss, figures

    def save(self, folder: Path) -> None:
        save_weights(folder / "tracker.safetensors", self.network.state_dict(), self.network.settings)


def match_losses(match: Match, pairs: Pairs, grid: Tensor, loss: str = "preset") -> dict[str, Tensor]:
    """The box's Laplace likelihood, the score map's cross-entropy, the confidence's, and the error in bins."""
    bins = bin_size(pairs.search)
    present = pairs.present(bins * POSITIONS / 2)
    found = present & pairs.usable

    def mean(values: Tensor, chosen: Tensor) -> Tensor:
        return torch.where(chosen, values, 0).sum() / chosen.sum().clamp(min=1)

    unit = bins.repeat(1, 2)
    error, spread = (match.boxes - pairs.target).abs() / unit, match.spread / unit
    # A hidden object's position still counts, so that the spread is honest about it.
    placed = pairs.usable & (found | ((pairs.kind == 0) & (pairs.seen > 0)))
    likelihood = (error / spread + spread.log()) * spread.detach().sqrt() * 2
    offset = (pairs.target - pairs.search)[:, :2] / bins
    if loss == "preset":
        wanted = (-(grid - offset[..., None]).square().sum(1) / (2 * 0.5**2)).softmax(1)
        score_map = mean(functional.cross_entropy(match.score_map.flatten(1), wanted, reduction="none"), found)
    else:
        score_map = mean(balanced_loss(match.score_map, offset, present, 1.0, windowed=loss == "paper"), pairs.usable)
    return {
        "position": mean(likelihood[:, :2].sum(1) + 0.5 * likelihood[:, 2:].sum(1), placed),
        "score_map": score_map,
        "presence": mean(
            functional.binary_cross_entropy_with_logits(match.presence, present.float(), reduction="none"), pairs.usable
        ),
        "error": mean(error[:, :2].mean(1), found),
    }


def _mirrored(counts: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
    """Mirror half of a shuffled batch, and swap the polarities of an overlapping half."""
    half = len(counts) // 2
    counts[:half], boxes[:half, ..., 0] = counts[:half].flip(-1), counts.shape[-1] - boxes[:half, ..., 0]
    counts[::2] = counts[::2].flip(3)
    return counts, boxes
