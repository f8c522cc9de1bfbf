"""The float network, with batch norm folded in, as a graph of the Neuromorphic Intermediate Representation."""

import importlib.util
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from spikemot_snn.deployment.folding import FloatLayer
from spikemot_snn.errors import InputError

STEP_SECONDS = 1e-4
"""NIR's time is continuous. This is the step that snnTorch's importer has built in, and SpikingJelly's default."""


def write_nir(path: Path, layers: Sequence[FloatLayer]) -> None:
    """The layers have LIF neurons that reset to zero."""
    if not importlib.util.find_spec("nir"):
        raise ImportError("NIR is not installed; run `pip install nir nirtorch`")
    import nir

    nodes = []
    for layer in layers:
        wiring = layer.wiring
        # The importers take one threshold a layer, so each channel is scaled to a threshold of one.
        weight = (layer.weight / layer.threshold[:, None, None, None]).astype(np.float32)
        bias = (layer.bias / layer.threshold).astype(np.float32)
        if not wiring.dense:
            weight, padding = _square(layer, wiring.spread(weight))
            nodes.append(nir.Conv2d(wiring.input_shape[1:], weight, wiring.stride, padding, (1, 1), 1, bias))
        else:
            if len(nodes[-1].output_type["output"]) > 1 if nodes else wiring.kernel != (1, 1):
                nodes.append(nir.Flatten({"input": np.array(wiring.input_shape)}, start_dim=-3))
            nodes.append(nir.Affine(weight.reshape(wiring.channels, -1), bias))
        # One Euler step of `tau * dv/dt = r * x - v` is `v = decay * v + x`.
        ones, steps = (
            np.ones(wiring.spike_shape, np.float32),
            1 / (1 - layer.decay),
        )
        nodes.append(
            nir.LIF(ones * float(steps * STEP_SECONDS), ones * float(steps), v_leak=0 * ones, v_threshold=ones)
        )
    graph = nir.NIRGraph.from_list(*nodes)
    graph.metadata = {"dt": STEP_SECONDS}
    nir.write(path, graph)


def _square(layer: FloatLayer, weight: Any) -> tuple[Any, tuple[int, ...]]:
    """NIR 1.0 takes a kernel's height for its width too, so zeros make it square, and the padding grows to match."""
    extra = [max(layer.wiring.window) - side for side in layer.wiring.window]
    if any(side % 2 for side in extra):
        raise InputError(
            f"layer {layer.name}: NIR needs a kernel whose sides are both odd or both even; use --format netx or lava"
        )
    padding = tuple(before + side // 2 for before, side in zip(layer.wiring.padding, extra, strict=True))
    return np.pad(weight, [(0, 0), (0, 0), *((side // 2,) * 2 for side in extra)]), padding
