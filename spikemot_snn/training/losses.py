"""The balanced loss of the SpikeMOT paper, equations 4 to 7. It fits the score maps of either preset."""

import math

import torch
from torch import Tensor
from torch.nn import functional

EPSILON = 1e-7
"""Equation 7's "infinitesimal value". It changes the loss by a constant, and no gradient."""


def balanced_loss(scores: Tensor, centres: Tensor, present: Tensor, radius: float, *, windowed: bool = True) -> Tensor:
    """The loss of each pair, `[N]`.

    Args:
        scores: Logits, `[N, H, W]`.
        centres: Where each target is, `[N, 2]`, as x and y in cells from the map's middle.
        present: False for a negative pair.
        radius: R, in cells.
        windowed: Equation 7 as printed, where only cells within R of the predicted peak have a gradient. False
            gives SiamFC's loss, the weighted cross-entropy of every cell.
    """
    axes = [torch.arange(side, device=scores.device) - (side - 1) / 2 for side in (scores.shape[2], scores.shape[1])]
    cells, scores = torch.stack(torch.meshgrid(axes, indexing="xy"), -1).flatten(0, 1), scores.flatten(1).float()

    def near(points: Tensor) -> Tensor:
        return (cells - points[:, None]).square().sum(-1) <= radius**2

    inside = near(centres) & present[:, None]  # equation 4
    weights = 0.5 / torch.where(inside, inside.sum(1, keepdim=True), (~inside).sum(1, keepdim=True))  # equation 5
    losses = functional.binary_cross_entropy_with_logits(scores, inside.float(), reduction="none")  # equation 6
    if windowed:  # equation 7
        missed = present[:, None] & ~near(cells[scores.argmax(1)])
        losses = torch.where(missed, inside * -math.log(EPSILON), losses)
    return (weights * losses).sum(1)
