"""The supply of samples. Each clip has its own seed, so it is the same whichever worker makes it, and whenever."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

Batch = dict[str, Tensor]
Maker = Callable[[Any, np.random.Generator], Batch]
"""From a source to the samples of one random clip."""


class Clips(Dataset[Batch]):
    """Item n holds the samples of clip n, for any n."""

    def __init__(self, make: Maker, sources: Sequence[Any], seed: tuple[int, ...]) -> None:
        self._make, self._sources, self._seed = make, sources, seed

    def __getitem__(self, number: int) -> Batch:
        rng = np.random.default_rng([*self._seed, number])
        return self._make(self._sources[int(rng.integers(len(self._sources)))], rng)

    def loader(self, numbers: range, together: int, workers: int, pin: bool = False) -> DataLoader[Batch]:
        """These clips in order, so many `together` in one batch."""
        return DataLoader(
            self,
            together,
            sampler=numbers,
            num_workers=workers,
            collate_fn=joined,
            pin_memory=pin,
            worker_init_fn=_start_worker,
        )


def _start_worker(worker: int) -> None:
    cv2.setNumThreads(0)
    if os.name == "posix":  # torchrun sends SIGTERM to the whole group, and the last step still needs its samples
        os.setpgid(0, 0)


def joined(batches: list[Batch]) -> Batch:
    return {name: torch.cat([batch[name] for batch in batches]) for name in batches[0]}


def count(batch: Batch) -> int:
    return len(next(iter(batch.values())))


class Replay:
    """The latest samples, in a ring."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self._seen = capacity, 0
        self._columns: Batch = {}

    def __len__(self) -> int:
        return min(self._seen, self.capacity)

    def __reduce__(self) -> tuple[type["Replay"], tuple[int]]:
        return Replay, (self.capacity,)  # a spawned worker gets a copy of the task, and needs none of this

    def add(self, fresh: Batch) -> None:
        """Keep these, in place of the oldest."""
        kept, start = min(count(fresh), self.capacity), self._seen % self.capacity
        fit = min(kept, self.capacity - start)
        for name, values in fresh.items():
            if name not in self._columns:
                self._columns[name] = values.new_empty(self.capacity, *values.shape[1:])
            self._columns[name][start : start + fit] = values[:fit]
            if fit < kept:
                self._columns[name][: kept - fit] = values[fit:kept]
        self._seen += kept

    def sample(self, size: int) -> Batch:
        """Copies of random ones. They are chosen by age, so a ring that was filled again gives the same."""
        device = next(iter(self._columns.values())).device
        chosen = torch.randint(self._seen - len(self), self._seen, (size,), device=device) % self.capacity
        return {name: values[chosen] for name, values in self._columns.items()}
