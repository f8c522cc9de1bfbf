"""Running a task on Lightning, on one device or under `torchrun`, so that a killed run goes on where it stopped."""

import itertools
import logging
import os
import signal
import traceback
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

import lightning
import torch
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from lightning.fabric.plugins.environments.torchelastic import TorchElasticEnvironment
from lightning.pytorch.loggers import TensorBoardLogger
from tqdm import tqdm

from spikemot_snn.devices import find_device
from spikemot_snn.errors import InputError
from spikemot_snn.files import PathLike
from spikemot_snn.ranks import local_device, rank_and_count
from spikemot_snn.signals import handling
from spikemot_snn.training.checkpoints import SafeCheckpoints
from spikemot_snn.training.keeper import Keeper, Outcome, Stopped
from spikemot_snn.training.samples import Batch, Clips, count, joined
from spikemot_snn.training.task import Task

_LEAD, _REMADE = 16, 512
"""So many clips are in the replay memory before the first step, and at most so many are made again on resuming."""


def fit(
    task: Task,
    sources: Sequence[Any],
    out: PathLike,
    device: str = "auto",
    *,
    part: str = "detector",
    identity: Mapping[str, Any] | None = None,
    val: Sequence[Any] = (),
    alone: bool = False,
) -> Outcome:
    """Train, and write `PART.safetensors`, `PART.checkpoint` and TensorBoard logs to `out`.

    Args:
        sources: What `task.samples` draws from, each as often as another.
        identity: What must be the same, beside the settings, for a run in `out` to be resumed.
        val: Sources to validate on. The weights that are kept are then the best on these.
        alone: Train without the other ranks, which have runs of their own.
    """
    settings, place, out = task.settings, find_device(local_device(device)), Path(out)
    rank, ranks = (0, 1) if alone else rank_and_count()
    keeper = Keeper(task, out, part, {**(identity or {}), "the number of ranks": ranks})
    if keeper.outcome.finished and keeper.outcome.weights.exists():
        return keeper.outcome
    out.mkdir(parents=True, exist_ok=True)
    task.train()
    if settings.freeze_norm:
        task.hold_statistics()
    with _plain_messages():
        trainer = _trainer(task, keeper, place, ranks, TensorBoardLogger(out, "logs", part, default_hp_metric=False))
        held_out = _validation_batches(task, val) if val else None
        batches = _batches(task, Clips(task.samples, sources, (settings.seed, rank)), keeper.outcome.steps, place)
        with _stopping_at_signals(keeper):
            trainer.fit(task, batches, held_out, ckpt_path=keeper.checkpoint if keeper.outcome.steps else None)
    return keeper.outcome


def _trainer(task: Task, keeper: Keeper, place: torch.device, ranks: int, logger: Any) -> lightning.Trainer:
    settings, cuda = task.settings, place.type == "cuda"
    precision: Any = settings.precision
    if precision == "auto":
        precision = "bf16-mixed" if cuda and torch.cuda.is_bf16_supported(including_emulation=False) else "32-true"
    # Named outright, since Lightning would take any SLURM or MPI job for a run of many ranks.
    environment = TorchElasticEnvironment() if ranks > 1 else LightningEnvironment()
    environment.set_global_rank(0)  # torchrun's ignores this
    local = int(os.environ.get("LOCAL_WORLD_SIZE", 1)) if ranks > 1 else 1
    if cuda and local > torch.cuda.device_count():
        raise InputError(f"torchrun started {local} ranks on a machine with {torch.cuda.device_count()} GPUs")
    return lightning.Trainer(
        accelerator=place.type,
        devices=[place.index] if cuda and ranks == 1 else local,
        num_nodes=ranks // local,
        strategy="ddp" if ranks > 1 else "auto",
        plugins=[environment, SafeCheckpoints()],
        precision=precision,
        max_epochs=-1,
        max_steps=-1 if settings.minutes else settings.steps,
        max_time=timedelta(minutes=settings.minutes) if settings.minutes else None,
        gradient_clip_val=10.0,
        benchmark=True,
        val_check_interval=settings.val_every,
        check_val_every_n_epoch=None,
        num_sanity_val_steps=-1,
        use_distributed_sampler=False,
        logger=logger,
        callbacks=[keeper],
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )


def _batches(task: Task, clips: Clips, step: int, place: torch.device) -> Iterable[Batch]:
    """Bring the replay memory to where it was at `step`, and return each later step's new samples."""
    settings, replay, together = task.settings, task.replay, task.settings.clips_a_step
    first = _LEAD + step * together
    if settings.memory and not len(replay):
        numbers = range(max(first - min(_REMADE, settings.memory), 0), first) if together else range(settings.memory)
        loader = clips.loader(numbers, 1, settings.workers)
        for fresh in tqdm(loader, "making samples", unit="clip", delay=2, leave=False, disable=None):
            replay.add({name: values.to(place) for name, values in fresh.items()})
            if not together and len(replay) == replay.capacity:
                break
    if not together:
        return itertools.repeat({})
    return clips.loader(range(first, 2**62), together, settings.workers, place.type == "cuda")


def _validation_batches(task: Task, sources: Sequence[Any]) -> Any:
    """The same samples for every run and rank."""
    settings, clips = task.settings, Clips(task.samples, sources, (0, 0, 1))
    samples = joined(list(clips.loader(range(settings.val_clips), 1, settings.workers)))
    starts = range(0, count(samples), settings.batch)
    batches: Any = [{name: values[at : at + settings.batch] for name, values in samples.items()} for at in starts]
    return torch.utils.data.DataLoader(batches, batch_size=None)


@contextmanager
def _plain_messages() -> Iterator[None]:
    """Hide Lightning's advice, and make one line of the errors that a user can mend."""
    logs = [logging.getLogger(f"lightning.{name}") for name in ("pytorch", "fabric")]
    levels = [log.level for log in logs]
    try:
        for log in logs:
            log.setLevel(logging.ERROR)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=r"lightning\.")
            yield
    except InputError as error:
        traceback.clear_frames(error.__traceback__)  # left to the garbage collector, workers take 5 s to end
        raise InputError(str(error).rpartition("InputError: ")[2].strip()) from None  # without a worker's traceback
    except RuntimeError as error:
        if not (isinstance(error, torch.OutOfMemoryError) or "can't allocate memory" in str(error)):
            raise
        raise InputError("memory ran out; lower batch or memory in [train], or set chunk") from error
    finally:
        for log, level in zip(logs, levels, strict=True):
            log.setLevel(level)


@contextmanager
def _stopping_at_signals(keeper: Keeper) -> Iterator[None]:
    """Ctrl-C or SIGTERM lets the step finish and saves it. A second Ctrl-C does not wait."""

    def note(number: int, frame: object) -> None:
        if keeper.signalled and number == signal.SIGINT:
            raise Stopped
        keeper.signalled = True

    with handling(note, signal.SIGINT, signal.SIGTERM):
        try:
            yield
        except (Stopped, SystemExit):  # the second is how Lightning ends at SIGTERM
            raise KeyboardInterrupt(f"the same command goes on from {keeper.checkpoint}") from None
        finally:
            keeper.close()
