"""CUDA graphs, which launch a whole network at the cost of one kernel."""

from collections.abc import Callable

import torch
from torch import Tensor


def replayed(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Record `function` once for each set of input shapes, and replay it from then on.

    It must have no side effects, since it is also run to warm up. A result is overwritten by the next call.
    """
    recorded: dict[tuple[torch.Size, ...], tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor]] = {}

    @torch.inference_mode()
    def run(*inputs: Tensor) -> Tensor:
        shapes = tuple(tensor.shape for tensor in inputs)
        if shapes not in recorded:
            graph, fixed = torch.cuda.CUDAGraph(), [tensor.cuda().clone() for tensor in inputs]
            for _ in range(2):
                function(*fixed)
            with torch.cuda.graph(graph, capture_error_mode="thread_local"):
                recorded[shapes] = graph, fixed, function(*fixed)
        graph, fixed, output = recorded[shapes]
        for target, tensor in zip(fixed, inputs, strict=True):
            target.copy_(tensor, non_blocking=True)
        graph.replay()
        return output

    return run
