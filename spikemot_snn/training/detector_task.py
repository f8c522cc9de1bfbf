"""Teaching a YOLO to find objects in event frames, with ultralytics' loss."""

from pathlib import Path
from types import SimpleNamespace
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spikemot_snn.boxes import Boxes, ltwh
from spikemot_snn.detection.frames import ENCODERS, TraceFrames, box_sums
from spikemot_snn.models.settings import DetectorSettings
from spikemot_snn.models.weights import save_weights
from spikemot_snn.training.clips import ClipShape, ClipSource
from spikemot_snn.training.task import Batch, Task, TrainSettings

SIZE = 256
_OBJECTS, _STRIDE = 32, 8
_VISIBLE = 0.25
_ACTIVE = 0.015
"""The least events a pixel, above the background's, that make an object something to find."""


class _MaskedLoss(nn.Module):
    """The class loss, without the false positives that cannot be known to be false."""

    def __init__(self) -> None:
        super().__init__()
        self.known = torch.ones(())

    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        counted = (targets.sum(2, keepdim=True) > 0) | self.known.bool()
        return functional.binary_cross_entropy_with_logits(logits, targets, reduction="none") * counted


def detection_targets(rows: Boxes, classes: tuple[int, ...], unlabelled: tuple[int, ...], evident: Any = True) -> Batch:
    """One image's boxes, cut to the image. Those that are hidden, tiny or not `evident` become regions to ignore."""
    whole = ltwh(rows)
    corners = np.clip(np.hstack([whole[:, :2], whole[:, :2] + whole[:, 2:]]), 0, SIZE)
    sizes = corners[:, 2:] - corners[:, :2]
    visible = rows["score"] * sizes.prod(1) > _VISIBLE * whole[:, 2:].prod(1)
    known = (rows["class"] >= 0) & (rows["class"] < len(classes))
    wanted = known & visible & evident & (sizes.min(1) >= 4) & (sizes.max(1) >= 10)
    wanted &= wanted.cumsum() <= _OBJECTS
    boxes = np.zeros((_OBJECTS, 5), np.float32)
    middles = (corners[:, :2] + corners[:, 2:]) / 2
    boxes[: wanted.sum()] = np.column_stack([np.take(classes, rows["class"][wanted]), middles[wanted], sizes[wanted]])
    clear = np.ones((SIZE // _STRIDE, SIZE // _STRIDE), bool)
    for left, top, right, bottom in np.rint(corners[~wanted & (rows["score"] > 0.1)] / _STRIDE).astype(int):
        clear[top:bottom, left:right] = False
    labelled = np.isin(range(max(classes) + 1), [kind for i, kind in enumerate(classes) if i not in unlabelled])
    return {"boxes": torch.from_numpy(boxes), "clear": torch.from_numpy(clear), "labelled": torch.from_numpy(labelled)}


def active(rows: Boxes, activity: Tensor) -> Any:
    """Whether each box holds more events than the quietest parts of the image, where there is only noise."""
    plane = activity.numpy()
    floor = np.quantile(cv2.resize(plane, (8, 8), interpolation=cv2.INTER_AREA), 0.1)
    total, pixels = box_sums(plane, ltwh(rows))
    return total > (min(floor, 1.0) * 1.2 * (floor < 0.6) + _ACTIVE) * pixels


def _other_cameras(images: Tensor) -> Tensor:
    """Trace frames as other sensors would give them: each polarity and pixel more or less keen, and some inverted."""
    count, _, height, width = images.shape
    middle = images.new_tensor(TraceFrames.blank).view(-1, 1, 1) / 255
    gain = (0.12 * images.new_empty(count, 1, 1, 1).normal_() + 0.07 * images.new_empty(count, 4, 1, 1).normal_()).exp()
    grain = images.new_empty(count, 1, height, width).normal_() * 0.3 * images.new_empty(count, 1, 1, 1).uniform_() ** 2
    images = ((images - middle).mul_(gain * (1 + grain)) + middle).clamp_(0, 1)
    inverted = images[::6]
    inverted[:, :2], inverted[:, 2] = inverted[:, :2].flip(1), 2 * middle[2] - inverted[:, 2]
    return images


class DetectorTask(Task):
    """Each clip gives six frames. The first comes early, as at the start of a recording."""

    def __init__(self, network: Any, detector: DetectorSettings, settings: TrainSettings) -> None:
        super().__init__(settings)
        self.network, self.detector = network.to(memory_format=torch.channels_last), detector
        self.network.args = SimpleNamespace(box=7.5, cls=0.8, dfl=1.5)
        self._criterion: Any = None

    def samples(self, source: ClipSource, rng: np.random.Generator) -> Batch:
        shape = ClipShape(SIZE, 36, (int(rng.integers(10)), 11, 17, 23, 29, 35), grid=self.detector.grid)
        clip = source(rng, shape)
        encoder, samples = ENCODERS[self.detector.encoding](shape.slice_us, clip.pool), []
        counts, labels = torch.from_numpy(clip.counts[0]), dict(zip(shape.labelled, clip.labels, strict=True))
        for index, count in enumerate(counts):
            encoder.add(count)
            if index in labels:
                recent = counts[max(0, index - 9) : index + 1].sum((0, 1), dtype=torch.int16) / clip.pool**2
                targets = detection_targets(
                    labels[index], self.detector.classes, clip.unlabelled, active(labels[index], recent)
                )
                samples.append({"image": encoder.frame(), **targets})
        return {name: torch.stack([sample[name] for sample in samples]) for name in samples[0]}

    def loss(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        if self._criterion is None:
            self._criterion = self.network.init_criterion()
            self._criterion.bce = _MaskedLoss()
        images, boxes, clear = batch["image"], batch["boxes"], batch["clear"]
        half = len(images) // 2
        images[:half], clear[:half], boxes[:half, :, 1] = (
            images[:half].flip(-1),
            clear[:half].flip(-1),
            SIZE - boxes[:half, :, 1],
        )
        image, slot = torch.nonzero(boxes[..., 3], as_tuple=True)
        targets = {"batch_idx": image, "cls": boxes[image, slot, 0], "bboxes": boxes[image, slot, 1:] / SIZE}
        steps = [int(stride) // _STRIDE for stride in self.network.stride]
        anchors = torch.cat([clear[:, step // 2 :: step, step // 2 :: step].flatten(1) for step in steps], 1)
        self._criterion.bce.known = anchors[..., None] & batch["labelled"][:, None]
        images = images.contiguous(memory_format=torch.channels_last) / 255
        output = self.network(_other_cameras(images) if self.detector.encoding == "traces" else images)
        with torch.autocast(images.device.type, enabled=False):
            output = {**output, "boxes": output["boxes"].float(), "scores": output["scores"].float()}
            parts, figures = self._criterion(output, targets)
        return parts.sum() / len(images), figures

    def save(self, folder: Path) -> None:
        save_weights(folder / "detector.safetensors", self.network.state_dict(), self.detector, half=True)
