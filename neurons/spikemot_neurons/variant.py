"""What a kernel is specialised on."""

from typing import NamedTuple

from . import dynamics

# The rows of the table of coefficients. It has one column for each channel, or one for all.
DECAY, REFRACTORY_DECAY, GAIN, THRESHOLD, SHARPNESS, HEIGHT = range(6)
ROWS = 6
LEARNABLE_ROWS = 4


class Variant(NamedTuple):
    """The choices that are compiled into a kernel, where the coefficients are data."""

    model: int
    curve: int = dynamics.EXPONENTIAL
    detach_reset: bool = False
    trace: bool = False
    unreset: bool = False
    """The first voltage is a LIF's membrane potential, whose reset is still to come."""
