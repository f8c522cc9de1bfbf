"""SRM and LIF spiking neurons for PyTorch, with fused kernels for the CPU and for CUDA."""

from .base import Neuron, Setting
from .layers import LIF, SRM, LIFState, SRMState
from .surrogates import Arctan, Exponential, FastSigmoid, GradientOf, Sigmoid, Surrogate

__all__ = [
    "LIF",
    "SRM",
    "Arctan",
    "Exponential",
    "FastSigmoid",
    "GradientOf",
    "LIFState",
    "Neuron",
    "SRMState",
    "Setting",
    "Sigmoid",
    "Surrogate",
]
