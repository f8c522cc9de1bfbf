"""Choosing a tracker's parts by name."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import torch

from spikemot_snn.config import Table, changed
from spikemot_snn.detection.base import Detector, FunctionDetector, GivenDetections
from spikemot_snn.detection.yolo import YoloDetector, ultralytics_function
from spikemot_snn.devices import find_device
from spikemot_snn.errors import InputError
from spikemot_snn.events.binning import pooled_shape
from spikemot_snn.events.frames import Frames
from spikemot_snn.files import PathLike
from spikemot_snn.models.backbone import NeuronFactory
from spikemot_snn.models.backends import TORCH_BACKENDS, neuron_factory
from spikemot_snn.models.paper import PaperSettings
from spikemot_snn.models.settings import StreamingSettings, pool_for
from spikemot_snn.models.streaming import StreamingNetwork
from spikemot_snn.models.weights import find_weights, load_weights
from spikemot_snn.tracking.associator import Associator, SiameseAssociator
from spikemot_snn.tracking.choices import ASSOCIATORS, BACKENDS, DEVICES
from spikemot_snn.tracking.estimator import Engine, Estimator
from spikemot_snn.tracking.fused import FusedEngine
from spikemot_snn.tracking.paper import paper_estimator
from spikemot_snn.tracking.peers import PeerAssociator
from spikemot_snn.tracking.settings import PAPER_MATCHER, TrackSettings
from spikemot_snn.tracking.streaming import GraphEngine, StreamingEstimator, TorchEngine

Size = tuple[int, int]
Backend = str | NeuronFactory


def _check(what: str, name: str, choices: tuple[str, ...]) -> None:
    if name not in choices:
        raise InputError(f"unknown {what} {name!r}; choose from {', '.join(choices)}")


def choose_device(name: str | torch.device, backend: Backend = "native") -> torch.device:
    """`auto` is the GPU where there is one."""
    _check("device", str(name).partition(":")[0], DEVICES)
    if not callable(backend):
        _check("backend", backend, BACKENDS)
    return find_device(str(name))


def make_estimator(sensor_size: Size, weights: PathLike | None, backend: Backend, device: torch.device) -> Estimator:
    """The Siamese estimator in a weights folder, on a backend. The weights say which preset it is."""
    tensors, settings = load_weights(find_weights("tracker", weights), StreamingSettings, PaperSettings)
    with torch.random.fork_rng(devices=[]):  # initial weights would use up the caller's random numbers
        engine: Engine
        if not callable(backend) and backend not in TORCH_BACKENDS:
            from spikemot_snn.deployment.engines import load_engine

            network, engine = load_engine(backend, weights, sensor_size)
        elif isinstance(settings, StreamingSettings):
            network = StreamingNetwork(settings, backend if callable(backend) else neuron_factory(backend))
            if network.state_dict().keys() != tensors.keys():
                raise InputError("backend= must make the same neurons that the weights were trained with")
            network.load_state_dict(tensors)
            engine = _engine(network.to(device).eval().requires_grad_(False), sensor_size, backend, device)
        else:
            assert isinstance(settings, PaperSettings)
            return paper_estimator(tensors, settings, sensor_size, backend, device)
    try:
        return StreamingEstimator(network.to(device), engine, sensor_size)
    except BaseException:
        engine.close()
        raise


def _engine(network: StreamingNetwork, sensor_size: Size, backend: Backend, device: torch.device) -> Engine:
    pool = pool_for(sensor_size, network.settings.grid)
    if backend != "native" or network.settings.neuron not in ("srm", "lif"):
        return TorchEngine(network, pool)
    if device.type == "cpu":
        return FusedEngine(network.backbone, sensor_size, pool)
    return GraphEngine(network, pool, torch.zeros(pooled_shape(sensor_size, pool), dtype=torch.uint8, device=device))


def make_associator(
    name: str,
    sensor_size: Size,
    weights: PathLike | None,
    backend: Backend,
    device: torch.device,
    settings: TrackSettings | Table | None,
) -> Associator:
    """SpikeMOT's associator, or a peer. A table changes the settings that go with the weights' preset."""
    _check("associator", name, ASSOCIATORS)
    if not isinstance(settings, TrackSettings):
        stored = load_weights(find_weights("tracker", weights), StreamingSettings, PaperSettings)[1]
        preset = PAPER_MATCHER if isinstance(stored, PaperSettings) else TrackSettings()
        settings = changed(preset, settings or {}, "track")
    if name != "spikemot":
        return PeerAssociator(name, sensor_size, settings)
    estimator = make_estimator(sensor_size, weights, backend, device) if settings.siamese else None
    return SiameseAssociator(estimator, sensor_size, settings)


def make_detector(
    source: Any,
    sensor_size: Size,
    weights: PathLike | None,
    slice_us: int,
    device: torch.device,
    frames: Frames | None = None,
) -> Detector:
    """See `Tracker.pretrained` for what `source` may be."""
    if frames is not None:
        from spikemot_snn.fusion import frames_detector

        return frames_detector(frames, source, sensor_size, weights, slice_us, device)
    if source is None:
        return YoloDetector(find_weights("detector", weights), sensor_size, slice_us, device)
    if isinstance(source, Detector):
        return source
    if isinstance(source, np.ndarray) and source.dtype.names:
        return GivenDetections(source)
    if isinstance(source, str | os.PathLike):
        if Path(source).suffix == ".safetensors":
            return YoloDetector(Path(source), sensor_size, slice_us, device)
        source = ultralytics_function(source, device)
    if not callable(source):
        raise InputError(f"a detector is a path, box rows or a function, not {type(source).__name__}")
    return FunctionDetector(source, slice_us)
