"""From float layers to integers. Each layer gets the largest scale at which nothing can leave its range."""

import math
from collections.abc import Sequence

import numpy as np
from torch import nn

from spikemot_snn.deployment import loihi
from spikemot_snn.deployment.folding import FloatLayer, fold
from spikemot_snn.deployment.loihi import DECAY_ONE, STATE_UNIT, IntegerLayer, IntegerNetwork
from spikemot_snn.deployment.wiring import Array
from spikemot_snn.errors import InputError

MIN_THRESHOLD = 8
"""Weights step by two. Below this, one step is more than a quarter of the way to a spike."""
MAX_ROUNDING = 0.2
NETX_BIAS_EXP = 6

_REMEDIES = {
    "largest weight": "clip that weight or train with weight decay",
    "largest possible input": "lower its fan-in or input_max, or train with weight decay",
    "largest bias": "clip that bias or raise the threshold",
    "state": "lower the threshold or the refractory time constant",
}


def quantise(
    model: nn.Module, input_shape: Sequence[int], *, input_max: int = 1, input_scale: float = 1.0
) -> IntegerNetwork:
    """The integer form of a chain of Conv2d or Linear layers, each with optional batch norm and an SRM or LIF.

    Args:
        input_shape: One step of one sample: `(channels, height, width)` or `(features,)`.
        input_max: The largest count that an input carries in one step; 1 for spikes.
        input_scale: The model was trained on `counts * input_scale`.
    """
    return quantise_layers(fold(model, input_shape, input_scale), input_max)


def quantise_layers(layers: Sequence[FloatLayer], input_max: int, *, netx: bool = False) -> IntegerNetwork:
    """With `netx`, keep to what that format can store: one bias exponent, and neurons that start at zero."""
    if not 1 <= input_max <= loihi.MAX_INPUT:
        raise InputError(f"input_max must be from 1 to {loihi.MAX_INPUT}, not {input_max}")
    return IntegerNetwork(
        tuple(_quantise(layer, 1 if depth else input_max, depth, netx) for depth, layer in enumerate(layers)), input_max
    )


def _decay(layer: FloatLayer, kept: float) -> int:
    lost: int = round((1 - kept) * DECAY_ONE)
    if abs(lost / DECAY_ONE - (1 - kept)) >= 0.05 * (1 - kept):
        raise InputError(f"layer {layer.name}: a time constant is too long for a 12-bit decay; keep it under 400 steps")
    return lost


def _unit(layer: FloatLayer) -> tuple[Array, int]:
    """For each channel, the voltage that becomes the integer threshold; and the refractory decay.

    ATRLIF adds twice its threshold to the refractory signal and decays it before use, so the gain decides the
    threshold. The caller shifts the voltage to make up the difference from the layer's own.
    """
    if layer.resets or (layer.gain < 1e-6 * layer.threshold).all():
        return layer.threshold, DECAY_ONE
    if not layer.gain.all():
        raise InputError(f"layer {layer.name}: some channels have no refractory gain; give all of them one, or none")
    # A signal that is gone after one step would need a huge threshold. Keeping 1/64 of it is the lesser error.
    lost = min(_decay(layer, layer.refractory_decay), DECAY_ONE - DECAY_ONE // 64)
    return layer.gain / (2 * (1 - lost / DECAY_ONE)), lost


def _quantise(layer: FloatLayer, input_max: int, depth: int, netx: bool) -> IntegerLayer:
    decay = _decay(layer, layer.decay)
    unit, refractory_decay = _unit(layer)
    # From here on, the threshold is one. The rounded decay must not change the voltage that an input leads to.
    leak = decay / DECAY_ONE
    factor = leak / (1 - layer.decay) / unit
    offset = 1 - layer.threshold / unit
    weight, bias = layer.weight * factor[:, None, None, None], layer.bias * factor + leak * offset
    peak = 2 if layer.resets else 2 + 2 * DECAY_ONE / refractory_decay
    most_bias = loihi.MAX_BIAS << (NETX_BIAS_EXP if netx else loihi.MAX_BIAS_EXP)
    limits = {
        "largest weight": (loihi.MAX_WEIGHT, np.abs(weight).max()),
        "largest possible input": (loihi.MAX_SUM, loihi.largest_sum(weight, input_max)),
        "largest bias": (most_bias, STATE_UNIT * abs(bias).max()),
        "state": (loihi.MAX_STATE, STATE_UNIT * max(peak, (abs(offset) + abs(bias) / leak).max() + 1)),
    }
    room = {what: most / size for what, (most, size) in limits.items() if size}
    tightest = min(room, key=room.__getitem__)
    threshold = math.floor(room[tightest])
    while loihi.largest_sum(whole := _round_even(weight * threshold), input_max) > loihi.MAX_SUM:
        threshold = math.floor(0.99 * threshold)
    rounding = _rounding(weight * threshold, whole)
    if threshold < MIN_THRESHOLD * np.median(unit / layer.threshold) or threshold < 1 or rounding > MAX_ROUNDING:
        raise InputError(
            f"layer {layer.name}: its {tightest} is out of range, since fitting it into Loihi 2's widths leaves too "
            f"few bits for the weights; {_REMEDIES[tightest]}"
        )
    scale = STATE_UNIT * threshold
    exponent = np.ceil(np.log2(np.maximum(abs(bias) * scale / loihi.MAX_BIAS, 1))).clip(max=loihi.MAX_BIAS_EXP)
    exponent = np.full_like(bias, NETX_BIAS_EXP) if netx else exponent
    voltage = np.zeros_like(bias) if netx else _start(offset, bias / leak, 1 - leak, depth) * scale
    return IntegerLayer(
        layer.name,
        layer.wiring,
        "lif" if layer.resets else "atrlif",
        whole,
        np.round(bias * scale / 2**exponent).astype(np.int32),
        exponent.astype(np.int32),
        np.round(voltage).clip(-loihi.MAX_STATE, loihi.MAX_STATE).astype(np.int32),
        threshold,
        decay,
        refractory_decay,
        rounding,
    )


def _round_even(weight: Array) -> Array:
    return (2 * np.round(weight / 2)).astype(np.int16)


def _rounding(exact: Array, whole: Array) -> float:
    size, error = (np.linalg.norm(values.reshape(len(exact), -1), axis=1) for values in (exact, whole - exact))
    return float(np.median(error[size > 0] / size[size > 0])) if size.any() else 0.0


def _start(wanted: Array, rest: Array, kept: float, depth: int) -> Array:
    """The voltage that has become `wanted` by the time that the first input arrives, `depth + 1` steps later.

    Until then a neuron drifts towards `rest` under its bias alone. It must not fire on the way, so one with a strongly
    negative bias arrives a little lower than wanted.
    """
    if kept == 0:
        return wanted
    after_one_step = np.minimum(rest + (wanted - rest) / max(kept**depth, 1e-30), np.maximum(wanted, 0.98))
    start: Array = rest + (after_one_step - rest) / kept
    return start
