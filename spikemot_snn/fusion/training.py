"""Training fusion detectors from data folders."""

from collections.abc import Sequence
from pathlib import Path

from spikemot_snn.files import PathLike
from spikemot_snn.fusion.clips import FramedRecordings, FramedScenes
from spikemot_snn.fusion.settings import FusionSettings
from spikemot_snn.fusion.task import FusionTask
from spikemot_snn.models.settings import DetectorSettings
from spikemot_snn.models.weights import find_weights, load_weights
from spikemot_snn.training.clips import ClipSource, SimulatedClips
from spikemot_snn.training.task import TrainSettings


def fusion_task(
    inputs: Sequence[str], network: FusionSettings, start: PathLike | None, settings: TrainSettings
) -> FusionTask:
    """A task that trains one detector for each of `inputs`.

    `start` is a weights file, of an event detector or of a fusion detector, or a folder with one.
    """
    tensors = None
    if start is not None:
        path = Path(start)
        if not path.is_file():
            path = find_weights("fusion" if (path / "fusion.safetensors").exists() else "detector", path)
        tensors, _ = load_weights(path, FusionSettings, DetectorSettings)
    return FusionTask(network, list(dict.fromkeys(inputs)), tensors, settings)


def with_frames(source: ClipSource, grid: int) -> ClipSource:
    """The same data, with frames beside the events."""
    if isinstance(source, SimulatedClips):
        source.scenes.label_motionless = True
        return FramedScenes(source.scenes)
    return FramedRecordings(source._sequences, grid)
