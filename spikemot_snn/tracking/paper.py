"""The `paper` preset's estimator: every update runs the network afresh on each object's own voxel (section 3.1)."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from spikemot_snn.errors import InputError
from spikemot_snn.models.backbone import NeuronFactory
from spikemot_snn.models.backends import TORCH_BACKENDS, neuron_factory
from spikemot_snn.models.chunks import in_chunks
from spikemot_snn.models.paper import POSITIONS, RADIUS, STRIDE, PaperNetwork, PaperSettings
from spikemot_snn.tracking.estimator import Estimate, Estimator, Floats
from spikemot_snn.tracking.tracks import cornered
from spikemot_snn.transforms.patches import SEARCH_SIZE, TEMPLATE_SIZE, context_regions, crop_voxels

__all__ = ["PaperEstimator", "PaperSettings", "paper_estimator", "read_score_maps"]

_CHUNK = {"cpu": 5, "cuda": 100}
"""Slices in one pass. A CPU is quickest on what fits its cache."""
_CELLS = np.stack(np.meshgrid(*[np.arange(POSITIONS) - POSITIONS // 2] * 2), -1).reshape(-1, 2)
_PRIOR = 6.0
"""In cells: of two equal peaks, the nearer wins."""


def read_score_maps(scores: Floats) -> tuple[Floats, Floats]:
    """From logits `[N, 17, 17]` to shifts from the middle `[N, 2]`, in cells, and confidences.

    The loss makes a plateau of radius R and not a point, so a shift is the centre of mass around the peak.
    """
    logits = scores.reshape(len(scores), -1)
    peak = (logits - (_CELLS**2).sum(1) / (2 * _PRIOR**2)).argmax(1)
    top = np.take_along_axis(logits, peak[:, None], 1)
    weights = np.exp(np.minimum(logits - top, 30)) * (np.hypot(*(_CELLS - _CELLS[peak, None]).T).T <= RADIUS)
    return weights @ _CELLS / weights.sum(1, keepdims=True), 0.5 + 0.5 * np.tanh(top[:, 0] / 2)


class PaperEstimator(Estimator):
    """Keeps the event voxel of the whole sensor. A template is the spike train of its voxel, `[T, C, 6, 6]`."""

    pool, delay_us, light = 1, 0, False

    def __init__(self, network: PaperNetwork, sensor_size: tuple[int, int]) -> None:
        self._network, self._settings, self.slice_us = network, network.settings, network.settings.slice_us
        self._device = network.adjust.weight.device
        self._ring = np.zeros((self._settings.duration, 2, *sensor_size[::-1]), np.uint8)
        self._oldest = 0

    def observe(self, counts: Tensor) -> None:
        np.minimum(counts.cpu().numpy(), 1, out=self._ring[self._oldest])
        self._oldest = (self._oldest + 1) % len(self._ring)

    def _regions(self, boxes: Floats, size: int) -> Floats:
        return context_regions(cornered(boxes), size / TEMPLATE_SIZE, self._settings.context)

    def _spikes(self, region: Floats, size: int) -> Tensor:
        voxel = np.roll(crop_voxels(self._ring, region, size)[0], -self._oldest, 0)
        x = torch.from_numpy(voxel).to(self._device)[:, None]
        return in_chunks(self._network.backbone, x, _CHUNK[self._device.type])[-1]

    def templates(self, boxes: Floats) -> Tensor:
        regions = self._regions(boxes, TEMPLATE_SIZE)
        return torch.stack([self._spikes(region, TEMPLATE_SIZE)[:, 0] for region in regions])

    def locate(self, templates: Tensor, boxes: Floats) -> Estimate:
        regions = self._regions(boxes, SEARCH_SIZE)
        maps = [
            self._network.score_maps(template[:, None], self._spikes(region, SEARCH_SIZE))
            for template, region in zip(templates, regions, strict=True)
        ]
        shifts, confidence = read_score_maps(torch.cat(maps).cpu().double().numpy())
        cell, sizes = regions[:, 2:] * STRIDE / SEARCH_SIZE, boxes[:, 2:]
        # The paper takes the estimate as the position, and a score map says nothing of size. These spreads make the
        # shared filter do the same.
        spread = np.hstack([0.005 * cell, 100 * sizes])
        return Estimate(np.hstack([boxes[:, :2] + shifts * cell, sizes]), spread, confidence)

    def reset(self) -> None:
        self._ring[:] = 0

    def close(self) -> None:
        """There is nothing to release."""


def paper_estimator(
    tensors: Mapping[str, Tensor],
    settings: PaperSettings,
    sensor_size: tuple[int, int],
    backend: str | NeuronFactory,
    device: torch.device,
) -> Estimator:
    """The estimator for the contents of a weights file."""
    if isinstance(backend, str) and backend not in TORCH_BACKENDS:
        raise InputError(f"the paper preset has GELU and max-pooling layers, which the backend {backend} cannot run")
    with torch.random.fork_rng(devices=[]):
        network = PaperNetwork(settings, neuron_factory(backend) if isinstance(backend, str) else backend)
    network.load_state_dict(tensors)
    return PaperEstimator(network.to(device).eval().requires_grad_(False), sensor_size)
