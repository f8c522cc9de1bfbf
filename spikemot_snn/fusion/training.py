"""What `spikemot train detector --inputs` hands to the trainer."""

from pathlib import Path

from spikemot_snn.fusion.clips import FramedRecordings, FramedScenes, VisibleScenes
from spikemot_snn.fusion.settings import FusionSettings
from spikemot_snn.fusion.task import FusionTask
from spikemot_snn.models.settings import DetectorSettings
from spikemot_snn.models.weights import load_weights
from spikemot_snn.training.clips import ClipSource
from spikemot_snn.training.settings import TrainSettings
from spikemot_snn.training.sources import Data


def fusion_task(settings: FusionSettings, start: Path | None, train: TrainSettings) -> FusionTask:
    """`start` is the weights file of a fusion detector, or of an event detector, whose first layer is left behind."""
    return FusionTask(settings, load_weights(start, FusionSettings, DetectorSettings)[0] if start else None, train)


def fusion_sources(data: Data, settings: FusionSettings) -> list[ClipSource]:
    """Clips with frames. Recordings must bring their own, and a `calibration.json` if the two views differ."""
    sources: list[ClipSource] = [FramedRecordings(data.sequences, settings.grid)] if data.sequences else []
    if data.simulated:
        sources.append(FramedScenes(VisibleScenes(data.stills, data.cutouts, data.footage, video_share=0.45)))
    return sources
