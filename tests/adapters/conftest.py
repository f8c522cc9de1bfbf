import pytest
import torch


@pytest.fixture
def x():
    """A seeded input of [T, B, C] that makes about a third of the neurons fire."""
    return (torch.randn(20, 4, 50, generator=torch.Generator().manual_seed(0)) * 2 + 1).requires_grad_()
