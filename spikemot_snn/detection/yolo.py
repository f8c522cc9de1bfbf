"""YOLO detectors: weights from `spikemot train detector`, and a user's own ultralytics model."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from spikemot_snn.boxes import CLASS_NAMES, Boxes, ltwh, make_boxes
from spikemot_snn.boxes.clipping import inside
from spikemot_snn.detection.base import FrameDetector
from spikemot_snn.detection.frames import ENCODERS, still_there
from spikemot_snn.errors import InputError
from spikemot_snn.events.binning import pooled_shape
from spikemot_snn.files import PathLike
from spikemot_snn.models.settings import DetectorSettings, pool_for
from spikemot_snn.models.weights import load_weights
from spikemot_snn.models.yolo import build_yolo, load_ultralytics
from spikemot_snn.runtime import accelerated

MIN_SCORE = 0.1
_OVERLAP, _STRIDE = 0.6, 32
_CALIBRATION = 0.65
"""YOLO learns to score a box by its overlap, so its scores are too low for chances. This power raises them."""
_OUR_CLASSES = {name: number for number, name in enumerate(CLASS_NAMES)} | {"person": 1, "vehicle": 0}

Runner = Callable[[Tensor], NDArray[np.float32]]
"""From a uint8 `[channels, H, W]` image to `[4 + classes, anchors]` of centre x, centre y, width, height and scores."""


class _Padded(nn.Module):
    """A YOLO for uint8 images of any size."""

    blank: Tensor

    def __init__(self, network: Any, blank: tuple[int, ...]) -> None:
        super().__init__()
        self.network = network.eval().fuse(verbose=False)
        self.register_buffer("blank", torch.tensor(blank)[:, None, None] / 255)

    def forward(self, image: Tensor) -> Tensor:
        padding = (0, -image.shape[2] % _STRIDE, 0, -image.shape[1] % _STRIDE)
        output: Tensor = self.network((nn.functional.pad(image / 255 - self.blank, padding) + self.blank)[None])[0][0]
        return output


def compile_yolo(
    path: Path, build: Callable[[], Any], blank: tuple[int, ...], size: tuple[int, int], device: torch.device
) -> Runner:
    """Make `build()`, whose weights are in `path`, quick for one image size. `blank` is the value of an empty pixel."""
    example = torch.zeros(len(blank), size[1], size[0], dtype=torch.uint8, device=device)
    with torch.random.fork_rng(devices=[]):
        run = accelerated(lambda: _Padded(build(), blank), [example], path.read_bytes(), exact=False)
    return lambda image: run(image).cpu().numpy()


def decode(output: NDArray[np.float32], scale: float) -> Boxes:
    """Threshold and suppress a runner's output, whatever the classes, and scale its boxes to the sensor."""
    candidates = output[:, output[4:].max(0) >= MIN_SCORE].T
    boxes, scores = candidates[:, :4] * scale, candidates[:, 4:].max(1)
    boxes[:, :2] -= boxes[:, 2:] / 2
    kept = np.array(cv2.dnn.NMSBoxes(boxes.tolist(), scores.tolist(), 0, _OVERLAP), np.intp)
    return make_boxes(0, -1, boxes[kept], candidates[kept, 4:].argmax(1), scores[kept] ** _CALIBRATION)


class YoloDetector(FrameDetector):
    """A detector from a `detector.safetensors` file."""

    threaded = True

    def __init__(self, path: Path, sensor_size: tuple[int, int], slice_us: int, device: torch.device) -> None:
        tensors, settings = load_weights(path, DetectorSettings)
        self._size, self._fades = sensor_size, settings.encoding == "traces"
        self._scale = pool = pool_for(sensor_size, settings.grid)
        super().__init__(settings.encoding, slice_us, pool)
        blank = ENCODERS[settings.encoding].blank

        def build() -> Any:
            network = build_yolo(settings, len(blank))
            network.load_state_dict(tensors)
            return network

        _, height, width = pooled_shape(sensor_size, pool)
        self._run = compile_yolo(path, build, blank, (width, height), device)

    def find(self, frame: Tensor) -> Boxes:
        rows = inside(decode(self._run(frame), self._scale), self._size)
        return rows[still_there(frame, ltwh(rows) / self._scale)] if self._fades else rows


def ultralytics_function(path: PathLike, device: torch.device) -> Callable[[NDArray[np.uint8]], Boxes]:
    """A user's own ultralytics model, as a function of a BGR image. A `.pt` file is a pickle: it can run code.

    Classes with the names of DSEC-MOT's get its numbers. If there are any, other classes are numbered from 7.
    """
    if not Path(path).exists():
        raise InputError(f"the detector {path} does not exist")
    model = load_ultralytics(path)
    names = [name.lower() for name in model.names.values()]
    if model.task not in ("detect", "segment", "pose"):
        raise InputError(f"{path} is a model for {model.task}, which gives no upright boxes")
    others = len(CLASS_NAMES) * any(name in _OUR_CLASSES for name in names)
    classes = np.array([_OUR_CLASSES.get(name, others + number) for number, name in enumerate(names)])

    def find(image: NDArray[np.uint8]) -> Boxes:
        found = model.predict(image, conf=MIN_SCORE, device=device, verbose=False)[0].boxes.data.cpu().numpy()
        boxes = np.hstack([found[:, :2], found[:, 2:4] - found[:, :2]])
        return make_boxes(0, -1, boxes, classes[found[:, 5].astype(int)], found[:, 4] ** _CALIBRATION)

    return find
