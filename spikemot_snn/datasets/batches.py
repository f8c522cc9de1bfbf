"""Batching samples whose boxes differ in number."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def collate(samples: Sequence[tuple[Any, Any]]) -> tuple[Any, list[Any]]:
    """A DataLoader's `collate_fn`: voxels `[T, ...]` become one tensor `[T, N, ...]`, and the boxes stay a list."""
    import torch

    return torch.from_numpy(np.stack([voxel for voxel, _ in samples], axis=1)), [boxes for _, boxes in samples]
