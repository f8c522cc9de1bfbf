"""What training the tracker and training the detector have in common."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import lightning
import numpy as np
import torch
from lightning.pytorch.callbacks import Timer
from torch import Tensor

from spikemot_snn.errors import InputError
from spikemot_snn.training.clips import ClipSource

Batch = dict[str, Tensor]


@dataclass(frozen=True)
class TrainSettings:
    """How long and how fast to learn. The defaults suit a few CPU cores."""

    steps: int = 5_000
    minutes: float | None = None
    """Train for this long, whatever `steps` says."""
    batch: int = 16
    fresh: int = 1
    """New clips a step. Making them is slow, so the rest of a batch is replayed."""
    memory: int = 512
    """How many samples are kept for replay, on the device."""
    learning_rate: float = 2e-3
    weight_decay: float = 0.03
    seed: int = 0
    workers: int = 1
    precision: str = "auto"
    """Lightning's name for it; `auto` is bfloat16 on a GPU and float32 elsewhere."""

    def __post_init__(self) -> None:
        if min(self.steps, self.batch, self.fresh, self.memory) < 1 or (self.minutes is not None and self.minutes <= 0):
            raise InputError("steps, minutes, batch, fresh and memory must be positive")


class Replay:
    """The latest samples, in a ring."""

    def __init__(self, capacity: int) -> None:
        self._capacity, self._seen = capacity, 0
        self._columns: Batch = {}

    def add(self, fresh: Batch) -> None:
        """Keep these, in place of the oldest."""
        count = min(len(next(iter(fresh.values()))), self._capacity)
        for name, values in fresh.items():
            if name not in self._columns:
                self._columns[name] = values.new_empty(self._capacity, *values.shape[1:])
            self._columns[name][(torch.arange(count, device=values.device) + self._seen) % self._capacity] = values[
                :count
            ]
        self._seen += count

    def sample(self, count: int) -> Batch:
        """Copies of random ones."""
        device = next(iter(self._columns.values())).device
        chosen = torch.randint(min(self._seen, self._capacity), (count,), device=device)
        return {name: values[chosen] for name, values in self._columns.items()}


class Task(lightning.LightningModule):
    """A network, how samples are made for it, and its loss."""

    def __init__(self, settings: TrainSettings) -> None:
        super().__init__()
        self.settings, self.replay = settings, Replay(settings.memory)

    @abstractmethod
    def samples(self, source: ClipSource, rng: np.random.Generator) -> Batch:
        """One or more samples from one clip. It runs in a DataLoader worker."""

    @abstractmethod
    def loss(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        """The loss, and figures to log."""

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write the weights file."""

    def training_step(self, fresh: Batch) -> Tensor:
        self.replay.add(fresh)
        loss, figures = self.loss(self.replay.sample(self.settings.batch))
        self.log("loss", loss, prog_bar=True)
        self.log_dict(figures)
        return loss

    def progress(self) -> float:
        """How much of the run is done, from 0 to 1."""
        if self.settings.minutes is None:
            return self.global_step / self.settings.steps
        timer = next(callback for callback in self.trainer.callbacks if isinstance(callback, Timer))  # type: ignore[attr-defined]
        return min(timer.time_elapsed() / (60 * self.settings.minutes), 1.0)

    def rate(self, step: int) -> float:
        """The learning rate over its peak: a short warm-up, then half a cosine."""
        return min(1.0, (step + 1) / min(100, 1 + self.settings.steps / 10)) * (
            0.505 + 0.495 * math.cos(math.pi * self.progress())
        )

    def configure_optimizers(self) -> Any:
        learnt = [parameter for parameter in self.parameters() if parameter.requires_grad]
        groups = [
            {"params": [p for p in learnt if p.ndim in (2, 4)], "weight_decay": self.settings.weight_decay},
            {"params": [p for p in learnt if p.ndim not in (2, 4)], "weight_decay": 0.0},
        ]
        optimizer = torch.optim.AdamW(groups, self.settings.learning_rate, betas=(0.9, 0.98))
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: self.rate(step))  # a lambda is not saved
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}
