"""What a fusion detector is built from."""

from dataclasses import dataclass

from spikemot_snn.errors import InputError
from spikemot_snn.models.settings import DetectorSettings

INPUTS = ("rgb", "events", "avg", "mask")


@dataclass(frozen=True)
class FusionSettings:
    """They are stored in `fusion.safetensors`."""

    inputs: str = "mask"
    """`rgb` or `events` alone, or both: joined by their mean (`avg`), and masked at random in training (`mask`).

    In training, `all` makes the four side by side.
    """
    architecture: str = "resnet18"
    """That, or one of ultralytics' model descriptions, such as `yolo11n`."""
    classes: tuple[int, ...] = (0, 1, 2, 3, 4, 5, 6)
    """The class that each of DSEC-MOT's is learnt as."""
    grid: int = 432
    """See `pool_for`. Raising it finds smaller objects and costs more."""
    interval_us: tuple[int, int] = (10_000, 50_000)
    """The lengths of equation 1's intervals that it learns. The tracker stays within them."""
    hold_rgb_stem: bool = False
    """Leave the RGB stem's weights as they start, which makes training quicker."""

    def __post_init__(self) -> None:
        if self.inputs not in (*INPUTS, "all"):
            raise InputError(f"the inputs must be {', '.join(INPUTS)} or all, not {self.inputs!r}")
        if len(self.interval_us) != 2 or not 1_000 <= self.interval_us[0] <= self.interval_us[1] <= 1_000_000:
            raise InputError(f"interval_us is a least and a most, from 1,000 to 1,000,000 µs, not {self.interval_us}")
        self.trunk()

    def trunk(self) -> DetectorSettings:
        """The same YOLO, for one three-channel picture."""
        return DetectorSettings(self.architecture, "red-green", self.classes, self.grid)
