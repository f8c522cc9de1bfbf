"""Choosing a tracker's parts by name."""

import os
from typing import Any

import numpy as np
import torch

from spikemot_snn.detection.base import Detector, FunctionDetector, GivenDetections
from spikemot_snn.detection.yolo import YoloDetector, ultralytics_function
from spikemot_snn.errors import InputError
from spikemot_snn.files import PathLike
from spikemot_snn.models.settings import StreamingSettings, pool_for
from spikemot_snn.models.streaming import StreamingNetwork
from spikemot_snn.models.weights import find_weights, load_weights
from spikemot_snn.tracking.associator import Associator, SiameseAssociator
from spikemot_snn.tracking.choices import ASSOCIATORS, BACKENDS, DEVICES
from spikemot_snn.tracking.estimator import Estimator, StreamingEstimator, TorchEngine
from spikemot_snn.tracking.settings import TrackSettings

Size = tuple[int, int]


def _check(what: str, name: str, choices: tuple[str, ...]) -> None:
    if name not in choices:
        raise InputError(f"unknown {what} {name!r}; choose from {', '.join(choices)}")


def choose_device(name: str, backend: str = "native") -> torch.device:
    """`auto` is the GPU where there is one."""
    _check("device", name.partition(":")[0], DEVICES)
    _check("backend", backend, BACKENDS)
    if name.startswith("cuda") and not torch.cuda.is_available():
        raise InputError("the device cuda was asked for, but torch finds no GPU")
    return torch.device(name if name != "auto" else "cuda" if torch.cuda.is_available() else "cpu")


def detector_threads() -> int:
    """One core is left to the rest of the tracker."""
    return min(max(1, torch.get_num_threads() - 1), 3)


def make_estimator(sensor_size: Size, weights: PathLike | None, backend: str, device: torch.device) -> Estimator:
    """The Siamese estimator in a weights folder, on a backend."""
    tensors, settings = load_weights(find_weights("tracker", weights), StreamingSettings)
    with torch.random.fork_rng(devices=[]):  # initial weights would use up the caller's random numbers
        network = StreamingNetwork(settings)
    network.load_state_dict(tensors)
    network.to(device).eval().requires_grad_(False)
    pool = pool_for(sensor_size, settings.grid)
    return StreamingEstimator(network, TorchEngine(network, pool), sensor_size, pool)


def make_associator(
    name: str, sensor_size: Size, weights: PathLike | None, backend: str, device: torch.device, settings: TrackSettings
) -> Associator:
    """SpikeMOT's associator, or a peer."""
    _check("associator", name, ASSOCIATORS)
    estimator = make_estimator(sensor_size, weights, backend, device) if settings.siamese else None
    return SiameseAssociator(estimator, sensor_size, settings)


def make_detector(
    source: Any, sensor_size: Size, weights: PathLike | None, slice_us: int, device: torch.device
) -> Detector:
    """See `Tracker.pretrained` for what `source` may be."""
    if source is None:
        return YoloDetector(find_weights("detector", weights), sensor_size, slice_us, device)
    if isinstance(source, Detector):
        return source
    if isinstance(source, np.ndarray) and source.dtype.names:
        return GivenDetections(source)
    if isinstance(source, str | os.PathLike):
        source = ultralytics_function(source, device)
    if not callable(source):
        raise InputError(f"a detector is a path, box rows or a function, not {type(source).__name__}")
    return FunctionDetector(source, slice_us)
