"""Binning events where the networks are."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from spikemot_snn.detection.base import pooled
from spikemot_snn.devices import inference_on
from spikemot_snn.events import Slicer
from spikemot_snn.events.binning import Columns
from spikemot_snn.events.columns import Array
from spikemot_snn.events.slicer import HOT_AFTER_SLICES
from spikemot_snn.runtime import replayed, sent

_LISTED = 2**19


class Counts(NamedTuple):
    """A slice, uint8 `[2, H, W]`. Without a GPU, the two are one tensor."""

    host: Tensor
    device: Tensor

    def pooled(self, factor: int) -> "Counts":
        host = pooled(self.host, factor)
        return Counts(host, host if self.device is self.host else pooled(self.device, factor))


class HostSlicer(Slicer):
    """Its slices hold `Counts`."""

    def _close(self) -> Counts:
        counts = torch.from_numpy(super()._close())
        return Counts(counts, counts)


class DeviceSlicer(Slicer):
    """The same slices, made on a GPU.

    The host keeps the clock and checks each event, and sends only the number of its cell: four bytes of thirteen.
    """

    @torch.inference_mode()
    def __init__(self, sensor_size: tuple[int, int], slice_us: int, pool: int, device: torch.device) -> None:
        width, height = sensor_size
        self._sums = torch.zeros(2, height, width, dtype=torch.int32, device=device)
        self._cells, self._ones = np.empty(_LISTED, np.int32), self._sums.new_ones(_LISTED)
        self._device_streaks = torch.zeros_like(self._sums[0])
        self._finish = replayed(partial(_muted_and_pooled, self._device_streaks, pool))
        self._finish(self._sums)
        super().__init__(sensor_size, slice_us, pool)

    @torch.inference_mode()
    def reset(self) -> None:
        super().reset()
        self._sums.zero_()
        self._device_streaks.zero_()
        self._filled = 0

    def _take(self, columns: Columns, first: int, listed: Array | None = None) -> tuple[int, int]:
        if self._filled == _LISTED:
            with inference_on(self._sums.device):
                self._send()
                self._sums.clamp_(max=255)
        stop, latest = super()._take(columns, first, self._cells[self._filled :])
        self._filled += stop - first
        return stop, latest

    def _send(self) -> None:
        self._sums.view(-1).index_add_(0, sent(self._cells[: self._filled], self._sums), self._ones[: self._filled])
        self._filled = 0

    def _close(self) -> Counts:
        with inference_on(self._sums.device):
            self._send()
            counts = self._finish(self._sums).clone()
            self._sums.zero_()
            return Counts(counts.cpu(), counts)


def _muted_and_pooled(streaks: Tensor, pool: int, sums: Tensor) -> Tensor:
    """`Slicer`'s rule for hot pixels."""
    counts = sums.clamp(max=255)
    totals = functional.pad((counts[0] + counts[1]).clamp_(max=255), (1, 1, 1, 1))
    around = torch.stack([totals[1:-1, :-2], totals[1:-1, 2:], totals[:-2, 1:-1], totals[2:, 1:-1]])
    streaks.add_(1).clamp_(max=HOT_AFTER_SLICES).mul_(totals[1:-1, 1:-1] > around.sum(0) - around.amax(0))
    return pooled(counts.mul_(streaks < HOT_AFTER_SLICES).byte(), pool)
