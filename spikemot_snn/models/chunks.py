"""Running a backbone over a few slices at a time, to bound its memory."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint


@contextmanager
def _statistics_held(backbone: nn.Module) -> Iterator[None]:
    """A chunk that is computed again must not count twice in the running means."""
    momenta = {norm: norm.momentum for norm in backbone.modules() if isinstance(norm, nn.BatchNorm2d)}
    try:
        for norm in momenta:
            norm.momentum = 0.0
        yield
    finally:
        for norm, momentum in momenta.items():
            norm.momentum = momentum


def in_chunks(backbone: nn.Module, x: Tensor, slices: int) -> list[Tensor]:
    """Each layer's spikes for `x [T, ...]`, computed about `slices` at a time, or all at once for 0.

    Only spikes and states are kept; the backward pass computes the rest again. Gradients still flow through all of
    time. While batch norm is learning, its statistics are each chunk's own.
    """
    # No chunk has one slice: on the CPU, torch's batch norm gets the gradient of one channels-last image wrong.
    count = min(-(-len(x) // slices), len(x) // 2) if slices else 1
    if count <= 1:
        whole: list[Tensor] = backbone(x)[0]
        return whole
    parts, state = [], None
    for chunk in x.tensor_split(count):
        if torch.is_grad_enabled():
            layers, state = checkpoint(
                backbone,
                chunk,
                state,
                use_reentrant=False,
                context_fn=lambda: (nullcontext(), _statistics_held(backbone)),
            )
        else:
            layers, state = backbone(chunk, state)
        parts.append(layers)
    return [torch.cat(layer) for layer in zip(*parts, strict=True)]
