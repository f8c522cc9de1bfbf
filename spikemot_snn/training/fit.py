"""Running a task on Lightning, so that a killed run goes on where it stopped."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

import cv2
import lightning
import numpy as np
import torch
from lightning.pytorch.callbacks import ModelCheckpoint, TQDMProgressBar
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.plugins.environments import LightningEnvironment
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from spikemot_snn.files import PathLike
from spikemot_snn.training.clips import ClipSource
from spikemot_snn.training.task import Batch, Task


class FreshSamples(IterableDataset[Batch]):
    """An endless stream of new samples. Each step has its own seed, whichever worker makes it."""

    def __init__(self, task: Task, sources: Sequence[ClipSource]) -> None:
        self._task, self._sources = task, sources

    def __iter__(self) -> Iterator[Batch]:
        task, worker = self._task, get_worker_info()
        step = task.global_step + (worker.id if worker else 0)
        if worker:
            cv2.setNumThreads(0)
        while True:
            rng = np.random.default_rng([task.settings.seed, task.global_rank, step])
            made = [
                task.samples(self._sources[i], rng) for i in rng.integers(len(self._sources), size=task.settings.fresh)
            ]
            yield {name: torch.cat([samples[name] for samples in made]) for name in made[0]}
            step += worker.num_workers if worker else 1


def fit(task: Task, sources: Sequence[ClipSource], out: PathLike, device: str = "auto") -> None:
    """Train, and write the weights, a checkpoint and TensorBoard logs to `out`."""
    settings, out = task.settings, Path(out)
    cuda = device == "cuda" or (device == "auto" and torch.cuda.is_available())
    precision: Any = settings.precision if settings.precision != "auto" else "bf16-mixed" if cuda else "32-true"
    lightning.seed_everything(settings.seed, verbose=False)
    checkpoint = out / "checkpoint.ckpt"
    trainer = lightning.Trainer(
        accelerator="cuda" if cuda else "cpu",
        devices=1,
        plugins=[LightningEnvironment()],
        precision=precision,
        max_epochs=-1,
        max_steps=-1 if settings.minutes else settings.steps,
        max_time=timedelta(minutes=settings.minutes) if settings.minutes else None,
        gradient_clip_val=10.0,
        benchmark=True,
        logger=TensorBoardLogger(out, "logs", version=""),
        log_every_n_steps=20,
        enable_model_summary=False,
        callbacks=[
            ModelCheckpoint(
                out, checkpoint.stem, train_time_interval=timedelta(minutes=1), enable_version_counter=False
            ),
            TQDMProgressBar(refresh_rate=10),
        ],
    )
    loader = DataLoader(FreshSamples(task, sources), batch_size=None, num_workers=settings.workers, pin_memory=cuda)
    trainer.fit(task, loader, ckpt_path=checkpoint if checkpoint.exists() else None, weights_only=True)
    task.save(out)
