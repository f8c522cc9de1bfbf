"""How long, how fast and from which samples a network learns."""

import math
from dataclasses import dataclass

from spikemot_snn.errors import InputError

_CHOICES = {
    "schedule": ("cosine", "exponential"),
    "precision": ("auto", "32-true", "bf16-mixed", "16-mixed"),
    "loss": ("preset", "paper", "siamfc"),
}
_MAY_BE_ZERO = ("fresh", "memory", "weight_decay", "seed", "workers", "chunk", "checkpoint_seconds")
_POSITIVE = ("steps", "epochs", "minutes", "batch", "learning_rate", "final_rate", "val_every", "val_clips")
LENGTHS = ("steps", "epochs", "minutes")
INCIDENTAL = ("workers", "checkpoint_seconds", "val_every")
"""These may differ when a run is resumed."""


@dataclass(frozen=True)
class TrainSettings:
    """The defaults suit the `streaming` tracker on a few CPU cores."""

    steps: int = 5_000
    epochs: float | None = None
    """In place of `steps`. An epoch is a sample for each labelled box (a detector: frame), at up to 20 Hz."""
    minutes: float | None = None
    """In place of both."""
    batch: int = 16
    """For each rank."""
    fresh: int = 1
    """New clips a step. Making them is slow, so the rest of a batch is replayed. With 0, `memory` is filled once."""
    memory: int = 512
    """How many samples are kept for replay, on the device. With 0, every sample is new."""
    crop: int | None = None
    """The cells a side of a `streaming` tracker's clips. Smaller ones are quicker, and hold fewer objects."""
    learning_rate: float = 2e-3
    final_rate: float = 0.01
    """The last learning rate over the highest."""
    schedule: str = "cosine"
    """`cosine` follows a short warm-up; `exponential` is the paper's."""
    weight_decay: float = 0.03
    pairs: tuple[float, ...] | None = None
    """The shares of the same object, its class, another class and background. By default, the preset's."""
    loss: str = "preset"
    """For a tracker's score map. `paper` is equations 4 to 7, and `siamfc` the same without equation 7's window."""
    freeze_norm: bool = False
    """Keep batch norm's statistics as they are."""
    chunk: int = 0
    """Keep only so many slices' activations for the backward pass, and compute the rest again. 0 keeps all."""
    precision: str = "auto"
    """Lightning's name for it; `auto` is bfloat16 on a GPU that has it, and float32 elsewhere."""
    seed: int = 0
    workers: int = 1
    """Processes that make samples, for each rank."""
    val_every: int = 500
    """Steps between validations."""
    val_clips: int = 48
    checkpoint_seconds: float = 30.0

    def __post_init__(self) -> None:
        for name in (*_POSITIVE, *_MAY_BE_ZERO):
            value, zero = getattr(self, name), name in _MAY_BE_ZERO
            if value is not None and not (0 <= value < 2**31 and (value or zero)):
                raise InputError(f"{name} must be {'0 or more' if zero else 'above 0'} and below 2^31, not {value}")
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                raise InputError(f"{name} must be one of {', '.join(choices)}, not {getattr(self, name)!r}")
        if self.crop is not None and not 32 <= self.crop <= 1024:
            raise InputError(f"crop must be 32 to 1024 cells, not {self.crop}")
        shares = self.pairs
        if shares is not None and not (len(shares) == 4 and min(shares) >= 0 and math.isclose(sum(shares), 1)):
            raise InputError("pairs must be four shares that add up to 1, such as [0.5, 0.25, 0.125, 0.125]")

    @property
    def clips_a_step(self) -> int:
        return self.fresh if self.memory else self.batch

    def rate(self, step: int, progress: float) -> float:
        """The learning rate over the highest, where `progress` runs from 0 to 1."""
        if self.schedule == "exponential":
            return math.pow(self.final_rate, progress)
        warm = min(1.0, max((step + 1) / 100, 0.01 + 10 * progress))
        return warm * (self.final_rate + (1 - self.final_rate) * (1 + math.cos(math.pi * progress)) / 2)
