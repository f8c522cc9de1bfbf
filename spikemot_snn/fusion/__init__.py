"""Tracking with a frame camera beside the event camera, after the RGB-Event MOT paper."""

from typing import TYPE_CHECKING, Any

from spikemot_snn.fusion.calibration import Calibration, fit_calibration
from spikemot_snn.fusion.sources import FrameSource

if TYPE_CHECKING:
    from spikemot_snn.fusion.detector import frames_detector

__all__ = ["Calibration", "FrameSource", "fit_calibration", "frames_detector"]


def __getattr__(name: str) -> Any:
    # Reading and aligning frames should not wait for torch.
    if name == "frames_detector":
        from spikemot_snn.fusion.detector import frames_detector

        return frames_detector
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
