"""Teaching fusion detectors, one or several side by side, with the event detector's loss."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spikemot_snn.boxes import Boxes
from spikemot_snn.boxes.rows import scaled
from spikemot_snn.errors import InputError
from spikemot_snn.fusion.clips import FramedClip
from spikemot_snn.fusion.network import BLANK, build_fusion, fusion_input
from spikemot_snn.fusion.settings import INPUTS, FusionSettings
from spikemot_snn.models.weights import save_weights
from spikemot_snn.simulation.sensor import Image, log_uniform
from spikemot_snn.training.clips import ClipShape, ClipSource
from spikemot_snn.training.detector_task import SIZE, DetectorTask, active, detection_targets
from spikemot_snn.training.task import Batch, TrainSettings


class _Team(nn.Module):
    """Several YOLOs that pass for one: of N members, the k-th takes every N-th image from the k-th."""

    def __init__(self, members: Sequence[Any]) -> None:
        super().__init__()
        self.members: Any = nn.ModuleList(members)
        self.stride = members[0].stride

    def init_criterion(self) -> Any:
        self.members[0].args = self.args
        return self.members[0].init_criterion()

    def forward(self, images: Tensor) -> dict[str, Any]:
        outputs = [member(images[k :: len(self.members)]) for k, member in enumerate(self.members)]
        joined = {name: torch.stack([out[name] for out in outputs], 1).flatten(0, 1) for name in ("boxes", "scores")}
        return joined | {"feats": [level.detach() for level in outputs[0]["feats"]]}  # only their shapes are used


class FusionTask(DetectorTask):
    """One detector, or all four. Those start alike, and see the same samples in the same order."""

    def __init__(self, fusion: FusionSettings, start: Mapping[str, Tensor] | None, settings: TrainSettings) -> None:
        variants = [replace(fusion, inputs=name) for name in INPUTS if fusion.inputs in (name, "all")]
        members = []
        for variant in variants:
            torch.manual_seed(settings.seed)
            members.append(build_fusion(variant, start))
        super().__init__(_Team(members), fusion.trunk(), settings)
        self.fusion, self.variants, self.side = fusion, variants, settings.crop or SIZE
        if self.side % 32:
            raise InputError(f"a detector's crop must be a multiple of 32, not {self.side}")

    def samples(self, source: ClipSource, rng: np.random.Generator) -> Batch:
        interval_us = round(log_uniform(rng, *self.fusion.interval_us))
        # The first interval lets a simulated sensor settle.
        clip = source(rng, ClipShape(self.side, 3, (2,), (interval_us, 3 * interval_us), interval_us, self.fusion.grid))
        assert isinstance(clip, FramedClip)
        samples = []
        for counts, frame, rows in zip(torch.from_numpy(clip.counts), clip.frames, clip.labels, strict=True):
            activity = counts.sum((0, 1), dtype=torch.int16) / clip.pool**2
            seen, heard = self._targets(rows, clip.unlabelled, activity)
            image = fusion_input(_from_a_real_rig(frame, rng), counts, clip.pool)
            samples.append({"image": image, **seen, **{f"moving {name}": value for name, value in heard.items()}})
        return {name: torch.stack([sample[name] for sample in samples]) for name in samples[0]}

    def _targets(self, rows: Boxes, unlabelled: tuple[int, ...], activity: Tensor) -> Iterator[Batch]:
        """For every object, and then for those that make events. The loss takes boxes as if the side were `SIZE`."""
        large = (np.minimum(rows["width"], rows["height"]) >= 4) & (np.maximum(rows["width"], rows["height"]) >= 10)
        rows = scaled(rows, SIZE / self.side)
        for evident in (large, large & active(rows, functional.interpolate(activity[None, None], SIZE)[0, 0])):
            targets = detection_targets(rows, self.fusion.classes, unlabelled, evident)
            clear = functional.interpolate(targets["clear"][None, None].float(), self.side // 8, mode="nearest-exact")
            yield targets | {"clear": clear[0, 0].bool()}

    def loss(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        # With events alone, an object that makes none is ignored: to ask for it would teach guessing.
        kinds = ["moving " * (variant.inputs == "events") for variant in self.variants]
        targets = {
            name: torch.stack([batch[kind + name] for kind in kinds], 1).flatten(0, 1)
            for name in batch
            if f"moving {name}" in batch
        }
        return super().loss({"image": batch["image"].repeat_interleave(len(kinds), 0), **targets})

    def on_fit_start(self) -> None:
        """On a GPU, a team spends its time launching kernels, unless they are replayed from a CUDA graph."""
        if self.device.type == "cuda" and len(self.variants) > 1 and self.trainer.world_size == 1:
            images = torch.rand(
                self.settings.batch * len(self.variants), len(BLANK), self.side, self.side, device=self.device
            )
            example = (images.contiguous(memory_format=torch.channels_last),)
            with torch.autocast("cuda", torch.bfloat16, self.trainer.precision == "bf16-mixed", cache_enabled=False):
                torch.cuda.make_graphed_callables(self.network, example, allow_unused_input=True)

    def on_validation_model_eval(self) -> None:
        super().on_validation_model_eval()
        self.network.training = False  # a graph is then passed over: it has one batch size, and learns statistics

    def save(self, folder: Path) -> None:
        """Of four, `mask` is `fusion.safetensors`, and the others are `fusion-rgb.safetensors` and so on."""
        for variant, member in zip(self.variants, self.network.members, strict=True):
            name = "fusion" if variant is self.variants[-1] else f"fusion-{variant.inputs}"
            save_weights(folder / f"{name}.safetensors", member.state_dict(), variant, half=True)


def _from_a_real_rig(frame: Image, rng: np.random.Generator) -> Image:
    """Now and then a frame is grey, soft, a little out of line with the events, or sees less than they do."""
    if rng.random() < 0.12:
        frame = cv2.cvtColor(cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)
    if rng.random() < 0.2:
        shift = np.column_stack([np.eye(2), rng.normal(0, 1.2, 2)])
        frame = cv2.warpAffine(frame, shift, frame.shape[:2], borderMode=cv2.BORDER_REPLICATE)
    if rng.random() < 0.05:
        frame = frame.copy()
        np.rot90(frame, int(rng.integers(4)))[: rng.integers(len(frame) // 5)] = 0
    return frame
