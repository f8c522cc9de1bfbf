"""The paper's training samples (section 3.4): a template voxel and a search voxel, cut from labelled recordings."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spikemot_snn import datasets
from spikemot_snn.boxes import iou, ltwh
from spikemot_snn.errors import InputError
from spikemot_snn.events import bin_events
from spikemot_snn.models.paper import POSITIONS, RADIUS, STRIDE, PaperSettings
from spikemot_snn.simulation.sensor import log_uniform
from spikemot_snn.training.pairs import BACKGROUND, OTHER_CLASS, PAPER_SHARES, POSITIVE, SAME_CLASS
from spikemot_snn.transforms.patches import SEARCH_SIZE, TEMPLATE_SIZE, context_regions, crop_voxels

Floats = NDArray[np.float64]

_GAP_US = (10_000, 5_000_000)
"""A template is used from the next update until its track ends, 100 detector frames later."""
_SHIFT, _SCALE = 4.0, 0.05
"""A search region is off its object by up to so many cells, and by about this share of its size."""
_TRIES = 32


class Patch(NamedTuple):
    """A square region of one sequence, in the voxel that ends at `t_us`."""

    sequence: int
    t_us: int
    region: Floats


class VoxelPair(NamedTuple):
    """`centre` is where the object is in a positive pair's score map, in cells from its middle."""

    kind: int
    template: Patch
    search: Patch
    centre: Floats


def _cells(points: Floats, regions: Floats) -> Floats:
    """Where points of the sensor fall in the score maps of search regions."""
    cells: Floats = ((points - regions[..., :2]) / regions[..., 2:] - 0.5) * SEARCH_SIZE / STRIDE
    return cells


class RecordedPairs:
    """Draws pairs in the given shares. A rival may come from any sequence, since FE240hz has one object in each.

    Data with no object of another class gives one of the same class in its place, and then the background.
    """

    def __init__(
        self, sequences: Sequence[datasets.Sequence], settings: PaperSettings, shares: Sequence[float] = PAPER_SHARES
    ) -> None:
        self._sequences, self._settings, self._shares = sequences, settings, shares
        rows = np.concatenate([sequence.labels for sequence in sequences])
        places = np.repeat(np.arange(len(sequences)), [len(sequence.labels) for sequence in sequences])
        usable = (rows["class"] >= 0) & (ltwh(rows)[:, 2:] > 0).all(1)
        if not usable.any():
            raise InputError("the recordings have no labels to train on")
        rows, self._places = rows[usable], places[usable]
        self._times, self._classes, self._boxes = rows["t"].copy(), rows["class"].copy(), ltwh(rows)
        self._middles = self._boxes[:, :2] + self._boxes[:, 2:] / 2
        self._objects = np.unique([self._places, rows["id"], rows["class"]], axis=1, return_inverse=True)[1].ravel()

    def draw(self, rng: np.random.Generator) -> VoxelPair:
        """Choose a pair. No events are read."""
        kind, row = int(rng.choice(len(self._shares), p=self._shares)), int(rng.integers(len(self._times)))
        template = self._patch(row, context_regions(self._boxes[row], 1, self._settings.context)[0])
        own = np.flatnonzero(self._objects == self._objects[row])
        others = own[own != row] if len(own) > 1 else own
        later = others[np.abs(np.abs(self._times[others] - self._times[row]) - log_uniform(rng, *_GAP_US)).argmin()]
        if kind == POSITIVE:
            search = self._search(rng, later)
            return VoxelPair(kind, template, search, _cells(self._middles[later], search.region))
        alike = self._classes == self._classes[row]
        for tried, rivals in ((OTHER_CLASS, ~alike), (SAME_CLASS, alike & (self._objects != self._objects[row]))):
            if tried <= kind < BACKGROUND and rivals.any():
                for rival in rng.choice(np.flatnonzero(rivals), _TRIES):
                    if not self._shows(search := self._search(rng, rival), own):
                        return VoxelPair(tried, template, search, np.zeros(2))
        return VoxelPair(BACKGROUND, template, self._background(rng, later), np.zeros(2))

    def voxel(self, patch: Patch, size: int) -> NDArray[np.uint8]:
        """Binary, `[duration, 2, size, size]`."""
        recording, settings = self._sequences[patch.sequence].recording, self._settings
        start = patch.t_us - settings.duration * settings.slice_us
        events = recording.window(start, patch.t_us)
        whole = bin_events(events, recording.sensor_size, start, settings.slice_us, settings.duration, binary=True)
        voxel: NDArray[np.uint8] = crop_voxels(whole, patch.region, size)[0]
        return voxel

    def _patch(self, row: int, region: Floats) -> Patch:
        return Patch(int(self._places[row]), int(self._times[row]), region)

    def _search_region(self, row: int, scale: float = 1.0) -> Floats:
        region: Floats = context_regions(self._boxes[row], scale * SEARCH_SIZE / TEMPLATE_SIZE, self._settings.context)[
            0
        ]
        return region

    def _search(self, rng: np.random.Generator, row: int) -> Patch:
        region = self._search_region(row, np.exp(rng.normal(0, _SCALE)))
        region[:2] += rng.uniform(-_SHIFT, _SHIFT, 2) * region[2:] * STRIDE / SEARCH_SIZE
        return self._patch(row, region)

    def _shows(self, patch: Patch, rows: NDArray[np.intp]) -> bool:
        """Whether one of these labels would fall in the patch's score map, which a negative pair's must not."""
        rows = rows[(self._places[rows] == patch.sequence) & (self._times[rows] == patch.t_us)]
        return bool((np.abs(_cells(self._middles[rows], patch.region)).max(1) <= POSITIONS // 2 + RADIUS).any())

    def _background(self, rng: np.random.Generator, row: int) -> Patch:
        """A region near the object but out of its reach: on the sensor and clear of labels, as far as can be."""
        regions = np.tile(self._search_region(row), (_TRIES, 1))
        ways = rng.uniform(-1, 1, (_TRIES, 2))
        cells = ways / np.abs(ways).max(1, keepdims=True) * rng.uniform(POSITIONS // 2 + RADIUS + 1, 32, (_TRIES, 1))
        regions[:, :2] += cells * regions[:, 2:] * STRIDE / SEARCH_SIZE
        middles = regions[:, :2] + regions[:, 2:] / 2
        outside = np.abs(middles - middles.clip(0, self._sequences[self._places[row]].recording.sensor_size)).max(1)
        labelled = self._boxes[(self._places == self._places[row]) & (self._times == self._times[row])]
        covered = iou(np.hstack([middles - regions[:, 2:] / 4, regions[:, 2:] / 2]), labelled).sum(1)
        return self._patch(row, regions[(outside + covered).argmin()])
