"""The settings that say how to read a file which does not describe itself."""

from dataclasses import dataclass

from spikemot_snn.errors import InputError
from spikemot_snn.events.columns import SensorSize
from spikemot_snn.events.names import MICROSECONDS_PER, match_fields


@dataclass(frozen=True)
class ReadOptions:
    """See `open_recording`."""

    sensor_size: SensorSize | None = None
    time_unit: str | None = None
    columns: tuple[str, ...] | None = None
    origin: int = 0
    sort: bool = False
    rectify: str | None = None
    unnamed_columns: tuple[str, ...] = ("t", "x", "y", "p")

    def __post_init__(self) -> None:
        if self.time_unit is not None and self.time_unit not in MICROSECONDS_PER:
            raise InputError(f"the time unit must be one of {', '.join(MICROSECONDS_PER)}, not {self.time_unit!r}")
        if self.origin not in (0, 1):
            raise InputError(f"the first pixel is numbered 0 or 1, not {self.origin}")
        if self.columns is not None:
            match_fields(self.columns)
