"""Training either network from data folders."""

from collections.abc import Sequence

import torch

from spikemot_snn.detection.frames import ENCODERS
from spikemot_snn.files import PathLike
from spikemot_snn.models.settings import DetectorSettings, StreamingSettings
from spikemot_snn.models.streaming import StreamingNetwork
from spikemot_snn.models.weights import find_weights, load_weights
from spikemot_snn.models.yolo import build_yolo
from spikemot_snn.training.clips import open_clips
from spikemot_snn.training.detector_task import DetectorTask
from spikemot_snn.training.fit import fit
from spikemot_snn.training.task import TrainSettings
from spikemot_snn.training.tracker_task import TrackerTask


def train_tracker(
    data: Sequence[PathLike], out: PathLike, settings: TrainSettings, start: PathLike | StreamingSettings, device: str
) -> None:
    """Write `out/tracker.safetensors`. `start` is a weights folder to fine-tune, or the settings of a new network."""
    torch.manual_seed(settings.seed)
    if isinstance(start, StreamingSettings):
        network = StreamingNetwork(start)
    else:
        tensors, stored = load_weights(find_weights("tracker", start), StreamingSettings)
        network = StreamingNetwork(stored)
        network.load_state_dict(tensors)
    fit(TrackerTask(network, settings), open_clips(data), out, device)


def train_detector(
    data: Sequence[PathLike], out: PathLike, settings: TrainSettings, start: PathLike | DetectorSettings, device: str
) -> None:
    """Write `out/detector.safetensors`. `start` is a weights folder to fine-tune, or the settings of a new network."""
    torch.manual_seed(settings.seed)
    tensors, stored = (
        (None, start)
        if isinstance(start, DetectorSettings)
        else load_weights(find_weights("detector", start), DetectorSettings)
    )
    network = build_yolo(stored, len(ENCODERS[stored.encoding].blank))
    if tensors:
        network.load_state_dict(tensors)
    fit(DetectorTask(network, stored, settings), open_clips(data), out, device)
