"""A YOLO on the first three stages of ResNet-18, so that it can start from ImageNet weights."""

import copy
from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from spikemot_snn.models.yolo import import_ultralytics

STEM_LAYERS = 5
"""Up to and including the first stage: 64 channels at a quarter of the resolution."""

_LAYERS = ("conv1", "bn1", "relu", "maxpool", "layer1", "layer2", "layer3")
_UPSAMPLE = [-1, 1, "nn.Upsample", [None, 2, "nearest"]]
# ultralytics' notation: the sources, the repeats, the module and its arguments.
_BACKBONE = [
    [-1, 1, "TorchVision", [256, "resnet18", None, True, 3, True]],
    [0, 1, "Index", [128, 6]],  # 1: stride 8
    [0, 1, "Index", [256, 7]],
    [-1, 1, "Conv", [128, 1]],  # 3: stride 16
    [-1, 1, "Conv", [128, 3, 2]],
    [-1, 1, "SPPF", [128, 5]],  # 5: stride 32
]
_HEAD = [
    _UPSAMPLE,
    [[-1, 3], 1, "Concat", [1]],
    [-1, 1, "Conv", [96, 3]],  # 8
    _UPSAMPLE,
    [[-1, 1], 1, "Concat", [1]],
    [-1, 1, "Conv", [64, 1]],
    [[-1, 8, 5], 1, "Detect", ["nc"]],
]


def build_resnet(classes: int) -> tuple[Any, nn.Module]:
    """An untrained `DetectionModel`, and a stem for events. ImageNet has nothing to teach that one, so it is light."""
    tasks = import_ultralytics().nn.tasks
    description = {"nc": classes, "backbone": _BACKBONE, "head": _HEAD}
    network = tasks.DetectionModel(copy.deepcopy(description), 3, verbose=False)
    for module in network.model[0].modules():
        if isinstance(module, nn.BatchNorm2d):
            module.eps = 1e-5  # as ImageNet weights expect; ultralytics sets its own
    return network, nn.Sequential(tasks.Conv(3, 32, 3, 2), tasks.Conv(32, 64, 3, 2))


def from_imagenet(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """A ResNet-18's weights, from torchvision or timm, under the names that they have in a fusion detector."""
    renamed = {}
    for name, value in tensors.items():
        layer, _, rest = name.partition(".")
        if layer in _LAYERS:
            index = _LAYERS.index(layer)
            renamed[f"model.0.m.{'0.rgb.' * (index < STEM_LAYERS)}{index}.{rest}"] = value
    return renamed
