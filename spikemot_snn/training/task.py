"""What training the tracker and training the detector have in common."""

from abc import abstractmethod
from pathlib import Path
from typing import Any

import lightning
import numpy as np
import torch
from lightning.pytorch.callbacks import Timer
from torch import Tensor, nn

from spikemot_snn.training.samples import Batch, Replay, count
from spikemot_snn.training.settings import TrainSettings

__all__ = ["Batch", "Task", "TrainSettings"]


class Task(lightning.LightningModule):
    """A network, how samples are made for it, and its loss. A step returns its figures, for `fit` to log."""

    def __init__(self, settings: TrainSettings) -> None:
        super().__init__()
        self.settings, self.replay = settings, Replay(settings.memory)

    @abstractmethod
    def samples(self, source: Any, rng: np.random.Generator) -> Batch:
        """One or more samples from one clip. It runs in a DataLoader worker."""

    @abstractmethod
    def loss(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        """The loss, and figures to log. It may change the batch."""

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write the weights file."""

    def training_step(self, fresh: Batch) -> dict[str, Tensor]:
        settings = self.settings
        self._seed(settings.seed, self.global_rank, self.global_step)
        if settings.memory:
            if fresh:
                self.replay.add(fresh)
            batch = self.replay.sample(settings.batch)
        else:
            chosen = torch.randperm(count(fresh), device=self.device)[: settings.batch]
            batch = {name: values[chosen] for name, values in fresh.items()}
        loss, figures = self.loss(batch)
        return {**figures, "loss": loss}

    def validation_step(self, batch: Batch, index: int) -> dict[str, Tensor]:
        self._seed(index)
        loss, figures = self.loss({name: values.clone() for name, values in batch.items()})
        return {**figures, "loss": loss}

    def _seed(self, *numbers: int) -> None:
        """Seeded step by step, a resumed run draws what an unbroken one would, and every validation is alike."""
        seed = hash(numbers) % 2**63
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed)

    def hold_statistics(self) -> None:
        """Make batch norm use its running statistics."""
        for module in self.modules():
            if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
                module.eval()

    def on_validation_model_eval(self) -> None:
        self.hold_statistics()  # not `eval`, in which a YOLO returns boxes and not what its loss takes

    def progress(self, step: int) -> float:
        """How much of the run is done, from 0 to 1."""
        if self.settings.minutes is None:
            return step / self.settings.steps
        timer = next(callback for callback in self.trainer.callbacks if isinstance(callback, Timer))  # type: ignore[attr-defined]
        # Ranks whose clocks gave them different learning rates would drift apart.
        return self.trainer.strategy.broadcast(min(timer.time_elapsed() / (60 * self.settings.minutes), 1.0))

    def configure_optimizers(self) -> Any:
        learnt = [parameter for parameter in self.parameters() if parameter.requires_grad]
        groups = [
            {"params": [p for p in learnt if p.ndim in (2, 4)], "weight_decay": self.settings.weight_decay},
            {"params": [p for p in learnt if p.ndim not in (2, 4)], "weight_decay": 0.0},
        ]
        optimizer = torch.optim.AdamW(groups, self.settings.learning_rate, betas=(0.9, 0.98))
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda n: self.settings.rate(n, self.progress(n)))
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}
