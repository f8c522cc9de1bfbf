"""Random layers, and a plain float64 loop of their equations that shares no code with them."""

import numpy as np
from spikemot_neurons import LIF, SRM


def triangle(excess):
    return (1 - excess.abs()).clamp(min=0)


def settings(model, rng, channels=None):
    """The leading arguments of an SRM, or of a LIF whose reset is `model`."""

    def draw(low, high):
        return rng.uniform(low, high, channels)

    if model == "srm":
        return draw(1, 8), draw(0.5, 4), draw(0.3, 1.2), draw(0.2, 2)
    return draw(1, 8), draw(0.3, 1.2), model


def build(model, rng, channels=None, **options):
    return (SRM if model == "srm" else LIF)(*settings(model, rng, channels), **options)


def equations(arguments, x):
    """Spikes and membrane potentials of [T, B, C], as the documentation states them."""
    if len(arguments) == 4:
        (tau, tau_r, threshold, gain), reset = arguments, None
    else:
        tau, threshold, reset = arguments
    a = np.exp(-1 / tau)
    voltage = refractory = spike = np.zeros(x.shape[1:])
    spikes, membranes = [], []
    for current in x:
        membrane = voltage = a * voltage + (1 - a) * current
        if reset is None:
            refractory = np.exp(-1 / tau_r) * refractory + gain * spike
            membrane = voltage - refractory
        spike = (membrane >= threshold).astype(float)
        if reset is not None:
            voltage = voltage * (1 - spike) if reset == "zero" else voltage - threshold * spike
        spikes.append(spike)
        membranes.append(membrane)
    return np.stack(spikes), np.stack(membranes)
