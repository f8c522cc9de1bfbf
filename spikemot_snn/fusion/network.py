"""The detector of the RGB-Event MOT paper's section 4: a YOLO with a stem for each input."""

import copy
from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spikemot_snn.events.frames import Image
from spikemot_snn.fusion import resnet
from spikemot_snn.fusion.settings import FusionSettings
from spikemot_snn.models.yolo import build_yolo

BASE, STEP = 127, 30
BLANK = (0, 0, 0, BASE, BASE, BASE)
"""A black frame and no events."""

_STEM_LAYERS = 3
_MEAN, _SPREAD = 0.45, 0.225
"""Of ImageNet's pixels."""
_PATCH = 8
"""The side of a masked patch, in the stems' cells of 4 pixels."""
_MASKED = ((0.0, 0.0),) * 7 + ((0.25, 0.25),) * 3 + ((1.0, 0.0), (0.0, 1.0))
"""Each training image draws one of these: the chances that a patch loses its RGB and its event features."""


def fusion_input(frame: Image, counts: Tensor, pool: int) -> Tensor:
    """The network's uint8 input, `[6, H, W]`: red, green and blue, then the three intervals of equation 1.

    `counts` is `[slices, 2, H, W]`, summed over `pool` pixels a side, and holds a whole number of slices an interval.
    `frame` is BGR, and already as large as a slice.
    """
    off, on = counts.unflatten(0, (3, -1)).sum(1, dtype=torch.int32).unbind(1)
    intervals = ((on - off) * (STEP / pool**2) + BASE).round_().clamp_(0, 255).to(torch.uint8)
    colours = torch.from_numpy(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)).permute(2, 0, 1)
    return torch.cat([colours.to(intervals.device, non_blocking=True), intervals])


def pooled_frame(frame: Image, pool: int) -> Image:
    """The mean of each square of `pool` pixels, on the same grid as pooled events."""
    if pool == 1:
        return frame
    whole = cv2.copyMakeBorder(frame, 0, -frame.shape[0] % pool, 0, -frame.shape[1] % pool, cv2.BORDER_REPLICATE)
    return np.asarray(cv2.resize(whole, None, fx=1 / pool, fy=1 / pool, interpolation=cv2.INTER_AREA), np.uint8)


class Stems(nn.Module):
    """The first layers, for each input that is used, and their mean."""

    def __init__(self, rgb: nn.Module, events: nn.Module, inputs: str) -> None:
        super().__init__()
        self.rgb = None if inputs == "events" else rgb
        self.events = None if inputs == "rgb" else events
        self.masks = inputs == "mask"
        self.chances: Tensor
        self.register_buffer("chances", torch.tensor(_MASKED), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        inputs = (self.rgb, images[:, :3], _MEAN), (self.events, images[:, 3:], BASE / 255)
        features: list[Tensor] = [stem((planes - zero) / _SPREAD) for stem, planes, zero in inputs if stem is not None]
        if len(features) == 1:
            return features[0]
        rgb, events = features
        return rgb.lerp(events, self._event_share(rgb)) if self.masks and self.training else (rgb + events) / 2

    def _event_share(self, features: Tensor) -> Tensor:
        """1 where the RGB features are masked, 0 where the event features are, and else a half."""
        count, _, height, width = features.shape
        chances = self.chances[torch.randint(len(_MASKED), (count,), device=features.device)][..., None, None]
        draw = torch.rand(count, 1, -(-height // _PATCH), -(-width // _PATCH), device=features.device)
        share = 0.5 + 0.5 * (draw < chances[:, :1]) - 0.5 * (draw >= 1 - chances[:, 1:])
        return functional.interpolate(share, (height, width)).to(features.dtype)


def build_fusion(settings: FusionSettings, start: Mapping[str, Tensor] | None = None) -> Any:
    """An ultralytics `DetectionModel` for `fusion_input`'s images, scaled to 0 to 1.

    It takes what fits from `start`, the weights of an event detector or of a fusion detector.
    """
    if settings.architecture == "resnet18":
        network, events = resnet.build_resnet(max(settings.classes) + 1)
        layers, depth = network.model[0].m, resnet.STEM_LAYERS
    else:
        network = build_yolo(settings.trunk(), 3)
        _take_what_fits(network, start or {})
        layers, depth, events = network.model, _STEM_LAYERS, copy.deepcopy(network.model[:_STEM_LAYERS])
    stems = Stems(layers[:depth].requires_grad_(not settings.hold_rgb_stem), events, settings.inputs)
    for index in range(depth):
        layer: Any = nn.Identity() if index else stems
        layer.i, layer.f = index, -1  # ultralytics routes by each layer's number, and the number of its source
        layers[index] = layer
    _take_what_fits(network, start or {})
    return network


def _take_what_fits(network: nn.Module, tensors: Mapping[str, Tensor]) -> None:
    own = network.state_dict()
    fitting = {name: value for name, value in tensors.items() if name in own and own[name].shape == value.shape}
    network.load_state_dict(fitting, strict=False)
