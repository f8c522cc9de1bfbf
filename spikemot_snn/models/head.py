"""The Siamese head: finds a template in a search region, both cut from the backbone's spike traces.

Boxes here are centre x, centre y, width and height, in cells of the backbone's input.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

CROP, TEMPLATE = 16, 8
POSITIONS = CROP - TEMPLATE + 1
_CONTEXT = 12.0


class Match(NamedTuple):
    """Where each template was found."""

    boxes: Tensor
    spread: Tensor
    """The expected absolute error of each of a box's four numbers."""
    presence: Tensor
    """The logit that the template's own object is in the search region."""
    score_map: Tensor
    """Logits, `[N, POSITIONS, POSITIONS]`, one `bin_size` apart and centred on the search region."""


def bin_size(boxes: Tensor) -> Tensor:
    """The width and height of one of a crop's bins. A crop is twice its box, and a little more for small ones."""
    return (2 * boxes[..., 2:] + _CONTEXT) / CROP


def crop_weights(boxes: Tensor, stride: int, axis: int, length: int) -> Tensor:
    """`[..., CROP, length]`: how much of each column (axis 0) or row (axis 1) goes into each bin.

    The filter is a tent at least one bin wide, since picking single spikes from a large object would alias.
    """
    step = bin_size(boxes)[..., axis, None, None] / stride
    bins = torch.arange(CROP, device=boxes.device)[:, None] - (CROP - 1) / 2
    centres = (boxes[..., axis, None, None] - 0.5) / stride + bins * step
    radius = step.clamp(min=1)
    return (1 - (torch.arange(length, device=boxes.device) - centres).abs() / radius).clamp(min=0) / radius


def crop(traces: Tensor, boxes: Tensor, stride: int) -> Tensor:
    """Cut `[M, N, 4]` boxes from `[M, H, W, C]` traces, as `[M * N, C, CROP, CROP]`. Outside the sensor is zero."""
    maps, height, width, channels = traces.shape
    down = crop_weights(boxes, stride, 1, height).flatten(1, 2)
    across = crop_weights(boxes, stride, 0, width).flatten(0, 1)
    rows = (down @ traces.reshape(maps, height, -1)).view(-1, CROP, width, channels)
    return (across[:, None] @ rows).permute(0, 3, 1, 2)


class Head(nn.Module):
    """Correlates channel by channel, and reads a box, its error and a confidence from the result."""

    grid: Tensor

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.encoder = nn.Sequential(
            nn.Conv2d(inputs, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU(), nn.Conv2d(width, width, 1)
        )
        # The gain learns which parts of a box are the object, and the bias what objects look like in general.
        self.template_gain = nn.Parameter(torch.ones(width, TEMPLATE, TEMPLATE))
        self.template_bias = nn.Parameter(torch.zeros(width, TEMPLATE, TEMPLATE))
        self.refine = nn.Sequential(nn.Conv2d(width, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU())
        self.vote = nn.Conv2d(width, 3, 1)
        self.readout = nn.Sequential(nn.Linear(3 * width + 4, 96), nn.ReLU(), nn.Linear(96, 7))
        steps = torch.arange(POSITIONS) - (POSITIONS - 1) / 2
        self.register_buffer("grid", torch.stack(torch.meshgrid(steps, steps, indexing="xy")).flatten(1), False)

    def encode(self, crops: Tensor) -> Tensor:
        """Features of about unit length, so that a faint object matches as well as a busy one."""
        features: Tensor = self.encoder(crops).float()
        return features * (features.square().sum(1, keepdim=True) + 1).rsqrt()

    def template(self, crops: Tensor) -> Tensor:
        """`[N, C, TEMPLATE, TEMPLATE]`: the middle of each crop."""
        edge = (CROP - TEMPLATE) // 2
        return self.encode(crops)[..., edge:-edge, edge:-edge]

    def forward(self, templates: Tensor, crops: Tensor, boxes: Tensor) -> Match:
        """Search the crop around each box for its template."""
        search, kernels = self.encode(crops), templates * self.template_gain + self.template_bias
        correlation = functional.conv2d(
            search.flatten(0, 1)[None], kernels.flatten(0, 1)[:, None], groups=kernels.shape[:2].numel()
        )
        hidden = self.refine(correlation.reshape(*search.shape[:2], POSITIONS, POSITIONS))
        votes = self.vote(hidden).flatten(2).float()
        hidden, scores, places = hidden.flatten(2).float(), votes[:, 0], self.grid + votes[:, 1:]
        weights = scores.softmax(1)[:, None]
        shift = (places * weights).sum(2)
        scatter = ((places - shift[..., None]).square() * weights).sum(2)
        sizes, bins = boxes[:, 2:], bin_size(boxes)
        summary = [(hidden * weights).sum(2), hidden.mean(2), 8 * templates.square().mean((2, 3))]
        output = self.readout(torch.cat([*summary, (scatter + 0.01).log(), (sizes / 32).log()], 1)).float()
        found = torch.cat([boxes[:, :2] + shift * bins, sizes * (0.3 * output[:, :2].tanh()).exp()], 1)
        spread = (functional.softplus(output[:, 2:6]) + 0.02) * bins.repeat(1, 2)
        return Match(found, spread, output[:, 6], scores.reshape(-1, POSITIONS, POSITIONS))
