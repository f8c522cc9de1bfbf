"""What a network is built from. Settings are stored in its weights file."""

import math
from dataclasses import dataclass

from spikemot_snn.errors import InputError

NEURONS = ("srm", "lif", "cnn", "lstm")
ENCODINGS = ("traces", "red-green")


def pool_for(sensor_size: tuple[int, int], grid: int) -> int:
    """How many pixels a side are summed into one cell, so that the sensor's longer side is at most `grid` cells."""
    return math.ceil(max(sensor_size) / grid)


@dataclass(frozen=True)
class StreamingSettings:
    """The `streaming` Siamese network. Time constants are in slices."""

    channels: tuple[int, ...] = (16, 32, 32)
    kernels: tuple[int, ...] = (5, 3, 3)
    strides: tuple[int, ...] = (2, 2, 1)
    neuron: str = "srm"
    threshold: float = 1.0
    tau_s: float = 2.0
    tau_r: float = 1.0
    memory: float = 8.0
    """The longest time constant that a spike trace may learn."""
    head_channels: int = 32
    slice_us: int = 10_000
    grid: int = 432
    """See `pool_for`. Raising it finds smaller objects and costs more."""

    def __post_init__(self) -> None:
        if self.neuron not in NEURONS:
            raise InputError(f"the neuron must be one of {', '.join(NEURONS)}, not {self.neuron!r}")
        if not len(self.channels) == len(self.kernels) == len(self.strides) > 0:
            raise InputError("channels, kernels and strides must have one entry for each layer")
        for name, value in vars(self).items():
            if name != "neuron" and not all(0 < x < math.inf for x in (value if isinstance(value, tuple) else [value])):
                raise InputError(f"{name} must be above 0, not {value}")


@dataclass(frozen=True)
class DetectorSettings:
    """The YOLO detector."""

    architecture: str = "yolo11n"
    """One of ultralytics' model descriptions."""
    encoding: str = "traces"
    classes: tuple[int, ...] = (0, 1, 2, 3, 4, 5, 6)
    """The class that each of DSEC-MOT's is learnt as."""
    grid: int = 432

    def __post_init__(self) -> None:
        if self.encoding not in ENCODINGS:
            raise InputError(f"the encoding must be one of {', '.join(ENCODINGS)}, not {self.encoding!r}")
        if not self.architecture.replace("-", "").isalnum():
            raise InputError(f"{self.architecture!r} is not the name of an ultralytics model, such as yolo11n")
