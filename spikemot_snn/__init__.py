"""Multi-object tracking for event cameras with spiking networks."""

from typing import TYPE_CHECKING, Any

from spikemot_snn.errors import InputError

if TYPE_CHECKING:
    from spikemot_snn.tracking.tracker import Tracker

__all__ = ["InputError", "Tracker"]


def __getattr__(name: str) -> Any:
    # The tracker needs torch, which the readers and the command line's help do not.
    if name == "Tracker":
        from spikemot_snn.tracking.tracker import Tracker

        return Tracker
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
