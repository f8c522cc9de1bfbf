"""The HDF5 file that `lava.lib.dl.netx.hdf5.Network` loads."""

from pathlib import Path

import h5py
import numpy as np

from spikemot_snn.deployment.loihi import DECAY_ONE, IntegerLayer, IntegerNetwork


def write_netx(path: Path, network: IntegerNetwork) -> None:
    """The network has LIF neurons only, and was quantised for NetX."""
    entries: list[dict[str, object]] = [{"type": "input", "shape": network.input_shape}]
    for layer in network.layers:
        if layer.wiring.dense and entries[-1]["type"] == "conv":
            entries.append({"type": "flatten"})
        entries.append(_entry(layer))
    with h5py.File(path, "w") as file:
        for index, entry in enumerate(entries):
            for name, value in entry.items():
                file[f"layer/{index}/{name}"] = np.bytes_(value) if isinstance(value, str) else value


def _entry(layer: IntegerLayer) -> dict[str, object]:
    wiring = layer.wiring
    shared = {
        "bias": layer.bias,
        "neuron/type": "CUBA",
        "neuron/iDecay": DECAY_ONE,
        "neuron/vDecay": layer.decay,
        "neuron/vThMant": layer.threshold,
        "neuron/refDelay": 1,
    }
    if wiring.dense:
        return {
            "type": "dense",
            "shape": [wiring.channels],
            "weight": layer.weight.reshape(wiring.channels, -1),
        } | shared
    geometry = {name: getattr(wiring, name) for name in ("stride", "padding", "dilation", "groups")}
    return {"type": "conv", "shape": wiring.output_shape, "weight": layer.weight} | geometry | shared
