"""The neurons' equations and their derivatives, written once.

Every function is plain arithmetic on one time step. As it stands it runs on torch tensors; `compile_with` gives the
same code to numba, where a value is one number, and to Triton, where it is a block of neurons.

All models share two state variables. `voltage` is the SRM's response or the LIF's potential after its reset.
`refractory` is what the SRM will subtract in the next step; a LIF has none and passes it through.
"""

from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

from torch import exp

Value = Any  # A tensor, a number or a Triton block.

SRM, LIF_ZERO, LIF_SUBTRACT = range(3)
EXPONENTIAL, ARCTAN, SIGMOID, FAST_SIGMOID, GIVEN = range(5)
ZERO, ONE = 0.0, 1.0  # A literal would make numba promote float32 to float64.


def charge(model: int, x: Value, voltage: Value, refractory: Value, decay: Value) -> Value:
    """Integrate the input. Returns the voltage, and the membrane potential that meets the threshold."""
    voltage = decay * voltage + (ONE - decay) * x
    membrane = voltage
    if model == SRM:
        membrane = voltage - refractory
    return voltage, membrane


def discharge(
    model: int, spike: Value, voltage: Value, refractory: Value, refractory_decay: Value, gain: Value, threshold: Value
) -> Value:
    """Apply the spike's after-effect. Returns the voltage and the refractory signal for the next step."""
    if model == SRM:
        refractory = refractory_decay * refractory + gain * spike
    elif model == LIF_ZERO:
        voltage = voltage * (ONE - spike)
    else:
        voltage = voltage - threshold * spike
    return voltage, refractory


def fire(membrane: Value, threshold: Value) -> Value:
    """One at or above the threshold, zero below it."""
    return (membrane >= threshold) * ONE


def step(
    model: int,
    x: Value,
    voltage: Value,
    refractory: Value,
    decay: Value,
    refractory_decay: Value,
    gain: Value,
    threshold: Value,
) -> Value:
    """One whole step. Returns the spike, the membrane potential, and the next voltage and refractory signal."""
    voltage, membrane = charge(model, x, voltage, refractory, decay)
    spike = fire(membrane, threshold)
    voltage, refractory = discharge(model, spike, voltage, refractory, refractory_decay, gain, threshold)
    return spike, membrane, voltage, refractory


def surrogate_slope(curve: int, excess: Value, sharpness: Value, height: Value) -> Value:
    """What stands in for the derivative of a spike, at `excess` above the threshold."""
    distance = abs(sharpness * excess)
    if curve == EXPONENTIAL:
        slope = height * exp(-distance)
    elif curve == ARCTAN:
        slope = height / (ONE + distance * distance)
    elif curve == FAST_SIGMOID:
        slope = height / ((ONE + distance) * (ONE + distance))
    else:
        tail = exp(-distance)
        slope = height * tail / ((ONE + tail) * (ONE + tail))
    return slope


def step_back(
    model: int,
    detach_reset: bool,
    d_spike: Value,
    d_membrane: Value,
    d_voltage: Value,
    d_refractory: Value,
    membrane: Value,
    slope: Value,
    decay: Value,
    refractory_decay: Value,
    gain: Value,
    threshold: Value,
) -> Value:
    """Carry gradients from the outputs of `step` to its inputs.

    Returns those of the input, the earlier voltage, the earlier refractory signal and the threshold, and last that of
    the charged voltage, which `parameters_back` needs.
    """
    spike = fire(membrane, threshold)
    if model == SRM:
        feedback = gain * d_refractory
    elif model == LIF_ZERO:
        feedback = -membrane * d_voltage
        d_voltage = d_voltage * (ONE - spike)
    else:
        feedback = -threshold * d_voltage
    if not detach_reset:
        d_spike = d_spike + feedback
    d_excess = d_spike * slope
    d_threshold = -d_excess
    if model == LIF_SUBTRACT:
        d_threshold = d_threshold - spike * d_voltage
    d_membrane = d_membrane + d_excess
    if model == SRM:
        d_refractory = refractory_decay * d_refractory - d_membrane
    d_charged = d_voltage + d_membrane
    return (ONE - decay) * d_charged, decay * d_charged, d_refractory, d_threshold, d_charged


def settle(model: int, membrane: Value, threshold: Value) -> Value:
    """The voltage that a LIF's membrane potential leaves after its reset."""
    return discharge(model, fire(membrane, threshold), membrane, membrane, threshold, threshold, threshold)[0]


def settle_back(
    model: int, detach_reset: bool, d_voltage: Value, membrane: Value, slope: Value, threshold: Value
) -> Value:
    """The gradients of the membrane potential and the threshold that `settle` was given."""
    none = ZERO * threshold
    gradients = step_back(
        model, detach_reset, none, none, d_voltage, none, membrane, slope, none, none, none, threshold
    )
    return gradients[4], gradients[3]


def parameters_back(
    d_charged: Value, d_refractory: Value, lag: Value, refractory: Value, membrane: Value, threshold: Value
) -> Value:
    """One step's gradients of the decay, the refractory decay and the gain.

    `lag` is the earlier voltage less the input, and `d_refractory` the gradient that `step_back` was given.
    """
    return d_charged * lag, d_refractory * refractory, d_refractory * fire(membrane, threshold)


def compile_with(jit: Callable[[Any], Any], constant: Callable[[Any], Any], **primitives: Any) -> Any:
    """A copy of this module whose functions and constants are a compiler's, with its own `exp` and the like."""
    compiled = ModuleType(__name__)
    scope = vars(compiled)
    scope.update({name: constant(value) for name, value in globals().items() if name.isupper()})
    scope.update(primitives)
    for function in (charge, discharge, fire, step, surrogate_slope, step_back, settle, settle_back, parameters_back):
        scope[function.__name__] = jit(FunctionType(function.__code__, scope))
    return compiled
