"""The records of a run: its progress bar, its logs, its checkpoint and the weights that it leaves."""

import dataclasses
import json
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import lightning
import torch
from lightning import LightningModule, Trainer
from tqdm import tqdm

from spikemot_snn.errors import InputError
from spikemot_snn.training.checkpoints import read_checkpoint
from spikemot_snn.training.samples import Batch, count
from spikemot_snn.training.settings import INCIDENTAL
from spikemot_snn.training.task import Task

_LOG_EVERY = 20


@dataclass
class Outcome:
    """How a run went. With validation, the weights are those of `best_step`; without, those of the last."""

    weights: Path
    steps: int = 0
    finished: bool = False
    first_loss: float | None = None
    """On the validation data, before any step."""
    best_loss: float | None = None
    best_step: int = 0

    def __str__(self) -> str:
        text = f"{self.weights}: {self.steps:,} steps"
        if self.best_loss is None:
            return text
        if not self.best_step:
            return f"{text}; none lowered the validation loss ({self.best_loss:.3f}), so the weights are unchanged"
        fall = f"from {self.first_loss:.3f} to {self.best_loss:.3f}"
        return f"{text}; kept step {self.best_step:,}, where the validation loss had fallen {fall}"


class Stopped(Exception):
    """A signal ended the run, and its checkpoint is saved."""


class Keeper(lightning.Callback):
    """Refuses a folder that holds another run, and picks up the state of this one."""

    def __init__(self, task: Task, out: Path, part: str, identity: Mapping[str, Any]) -> None:
        self._task, self._out, self.checkpoint = task, out, out / f"{part}.checkpoint"
        settings = {name: value for name, value in dataclasses.asdict(task.settings).items() if name not in INCIDENTAL}
        self._identity = json.loads(json.dumps({**identity, **settings}))
        self.outcome, self.signalled = Outcome(out / f"{part}.safetensors"), False
        if out.exists() and not out.is_dir():
            raise InputError(f"{out} is a file, and training needs a folder")
        if self.checkpoint.exists():
            self._resume(read_checkpoint(self.checkpoint)["spikemot"])
        elif self.outcome.weights.exists():
            raise InputError(f"{out} holds {self.outcome.weights.name} from another run; choose another folder")

    def _resume(self, stored: Mapping[str, Any]) -> None:
        if not stored["outcome"]["steps"]:
            return  # it failed at once, perhaps for want of memory, and has nothing to lose
        for name, then in stored["identity"].items():
            if (now := self._identity.get(name)) != then:
                raise InputError(
                    f"{self._out} holds a run with other settings ({name} was {then}, and is now {now}); "
                    "choose another folder, and go on from these weights with --fine-tune if you wish"
                )
        self.outcome = Outcome(self.outcome.weights, **stored["outcome"])

    def on_save_checkpoint(self, trainer: Trainer, task: LightningModule, checkpoint: dict[str, Any]) -> None:
        outcome = {name: value for name, value in vars(self.outcome).items() if name != "weights"}
        checkpoint["spikemot"] = {"identity": self._identity, "outcome": outcome}

    def on_train_start(self, trainer: Trainer, task: LightningModule) -> None:
        settings, self._saved = self._task.settings, time.monotonic()
        self._bar = tqdm(
            desc=str(self.outcome.weights.with_suffix("")),
            total=None if settings.minutes else settings.steps,
            initial=self.outcome.steps,
            unit=" steps",
            delay=2,
            mininterval=0.5 if sys.stderr.isatty() else 20,
            disable=not trainer.is_global_zero,
        )
        if not self.outcome.steps:
            self._keep(trainer)

    def on_train_batch_end(self, trainer: Trainer, task: LightningModule, outputs: Any, batch: Any, index: int) -> None:
        settings, step = self._task.settings, trainer.global_step
        self.outcome.steps = step
        if step == 1 or step % _LOG_EVERY == 0:
            figures = {name: value.item() for name, value in outputs.items()}
            self._log(trainer, figures | {"learning_rate": trainer.optimizers[0].param_groups[0]["lr"]})
            self._bar.set_postfix(loss=figures["loss"], refresh=False)
        self._bar.update()
        if settings.minutes is None and step >= settings.steps:
            trainer.should_stop = True  # which, unlike `max_steps`, brings a last validation
        due = time.monotonic() - self._saved >= settings.checkpoint_seconds
        due, stop = trainer.strategy.broadcast((due, self.signalled))
        if (due or stop) and not trainer.should_stop:
            self._keep(trainer)
            if stop:
                raise Stopped

    def on_validation_start(self, trainer: Trainer, task: LightningModule) -> None:
        self._sums: dict[str, float] = {}
        self._samples = 0

    def on_validation_batch_end(
        self, trainer: Trainer, task: LightningModule, outputs: Any, batch: Batch, index: int, loader: int = 0
    ) -> None:
        self._samples += count(batch)
        for name, value in outputs.items():
            self._sums[name] = self._sums.get(name, 0.0) + count(batch) * value.item()

    def on_validation_end(self, trainer: Trainer, task: LightningModule) -> None:
        figures = {f"val/{name}": total / self._samples for name, total in self._sums.items()}
        self._log(trainer, figures)
        outcome, loss = self.outcome, trainer.strategy.broadcast(figures["val/loss"])
        if outcome.best_loss is None:
            outcome.first_loss = loss
        if outcome.best_loss is None or loss < outcome.best_loss:
            outcome.best_loss, outcome.best_step = loss, trainer.global_step
            if not trainer.sanity_checking:
                self._keep(trainer)

    def on_train_end(self, trainer: Trainer, task: LightningModule) -> None:
        self.outcome.finished = True
        self._keep(trainer)

    def close(self) -> None:
        if hasattr(self, "_bar"):
            self._bar.close()

    def _log(self, trainer: Trainer, figures: dict[str, float]) -> None:
        for logger in trainer.loggers:
            logger.log_metrics(figures, trainer.global_step)

    def _keep(self, trainer: Trainer) -> None:
        """Write the checkpoint, and the weights if they are the ones to use. Broken ones replace nothing."""
        outcome = self.outcome
        values = [value.isfinite().all() for value in self._task.state_dict().values()]
        if not trainer.strategy.broadcast(bool(torch.stack(values).all())):
            raise InputError(f"training had diverged by step {outcome.steps:,}; try a lower learning_rate")
        wanted = outcome.best_step == outcome.steps if outcome.best_loss is not None else outcome.steps > 0
        if wanted and trainer.is_global_zero:  # first, so that no checkpoint speaks of weights that were not written
            self._task.save(self._out)
        trainer.save_checkpoint(self.checkpoint, weights_only=False)
        self._saved = time.monotonic()
