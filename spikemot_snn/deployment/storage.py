"""The integer network's file: safetensors, with a format version and each layer's constants in the header."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from spikemot_snn.deployment.loihi import IntegerLayer, IntegerNetwork
from spikemot_snn.deployment.wiring import Wiring
from spikemot_snn.errors import InputError
from spikemot_snn.files import PathLike, atomic_path

FORMATS = ("lava", "netx", "nir")
NETWORK_FILE = "network.safetensors"
VERSION = 1

_ARRAYS = ("weight", "bias", "bias_exp", "voltage")
_KEY = "spikemot-export"


def save_network(folder: PathLike, network: IntegerNetwork, copies: dict[str, str] | None = None) -> None:
    """`copies` gives the digest of each weights file that the export puts beside the network."""
    layers = [dataclasses.asdict(layer) for layer in network.layers]
    arrays = {f"{index}.{name}": layer.pop(name).copy() for index, layer in enumerate(layers) for name in _ARRAYS}
    header = {"version": VERSION, "input_max": network.input_max, "copies": copies or {}, "layers": layers}
    with atomic_path(Path(folder, NETWORK_FILE)) as scratch:
        scratch.write_bytes(save(arrays, {_KEY: json.dumps(header)}))


def load_network(folder: PathLike) -> IntegerNetwork:
    """The integer network in an exported folder, with every range checked."""
    return read_export(folder)[0]


def read_export(folder: PathLike) -> tuple[IntegerNetwork, dict[str, str]]:
    """Both things that `save_network` was given."""
    path = Path(folder, NETWORK_FILE)
    if not path.is_file():
        raise InputError(f"{folder} is not a folder made by `spikemot export`: it has no {NETWORK_FILE}")
    try:
        with safe_open(path, "np") as file:
            header = json.loads((file.metadata() or {})[_KEY])
            if header["version"] > VERSION:
                raise InputError(f"it has format version {header['version']}; upgrade spikemot-snn to read it")
            layers = tuple(
                _layer(fields | {name: file.get_tensor(f"{index}.{name}") for name in _ARRAYS})
                for index, fields in enumerate(header["layers"])
            )
        return IntegerNetwork(layers, header["input_max"]), dict(header["copies"])
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (SafetensorError, LookupError, TypeError, ValueError, ZeroDivisionError) as error:
        raise InputError(f"{path} is cut, or was not written by `spikemot export`") from error


def _layer(fields: dict[str, Any]) -> IntegerLayer:
    wiring: Any = {name: tuple(value) if isinstance(value, list) else value for name, value in fields["wiring"].items()}
    fields["wiring"] = Wiring(**wiring)
    return IntegerLayer(**fields)
