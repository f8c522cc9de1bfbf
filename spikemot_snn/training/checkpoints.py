"""Lightning's checkpoints as safetensors with a JSON header, so that resuming unpickles nothing."""

import json
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.plugins.io import CheckpointIO
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from spikemot_snn.errors import InputError
from spikemot_snn.files import PathLike, atomic_path

VERSION = 1
_TREE = "tree"


def write_checkpoint(path: PathLike, state: dict[str, Any]) -> None:
    """Store nested dictionaries and lists of tensors and JSON's values."""
    tensors: dict[str, Tensor] = {}

    def encode(value: Any) -> Any:
        if isinstance(value, Tensor):
            tensors[name := str(len(tensors))] = value.detach().to("cpu", copy=True).contiguous()
            return {"tensor": name, "channels_last": value.ndim == 4 and not value.is_contiguous()}
        if isinstance(value, dict):  # as pairs, since an optimiser's keys are numbers
            return {"items": [[key, encode(item)] for key, item in value.items()]}
        return [encode(item) for item in value] if isinstance(value, list | tuple) else value

    tree = json.dumps({"version": VERSION, "state": encode(state)}).encode()
    tensors[_TREE] = torch.frombuffer(bytearray(tree), dtype=torch.uint8)
    with atomic_path(path) as scratch:
        scratch.write_bytes(save(tensors))


def read_checkpoint(path: PathLike) -> dict[str, Any]:
    """What `write_checkpoint` stored, on the CPU."""

    def decode(value: Any) -> Any:
        if isinstance(value, dict) and "tensor" in value:
            tensor = tensors[value["tensor"]]
            return tensor.contiguous(memory_format=torch.channels_last) if value["channels_last"] else tensor
        if isinstance(value, dict):
            return {key: decode(item) for key, item in value["items"]}
        return [decode(item) for item in value] if isinstance(value, list) else value

    try:
        tensors = load(Path(path).read_bytes())
        tree = json.loads(tensors[_TREE].numpy().tobytes())
        version = tree["version"]
    except (SafetensorError, KeyError, ValueError) as error:
        raise InputError(f"{path} is cut, or is not a spikemot checkpoint") from error
    if version > VERSION:
        raise InputError(f"{path} has format version {version}; upgrade spikemot-snn to read it")
    state: dict[str, Any] = decode(tree["state"])
    return state


class SafeCheckpoints(CheckpointIO):
    """Makes a `Trainer` use this format."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        write_checkpoint(path, checkpoint)

    def load_checkpoint(self, path: Any, map_location: Any = None, weights_only: bool | None = None) -> dict[str, Any]:
        return read_checkpoint(path)

    def remove_checkpoint(self, path: Any) -> None:
        Path(path).unlink(missing_ok=True)
