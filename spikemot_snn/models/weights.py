"""Weights files: safetensors, with a format version and the network's settings in the header."""

import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from spikemot_snn.errors import InputError
from spikemot_snn.files import PathLike, atomic_path

SHIPPED = Path(__file__).parent.parent / "weights"
VERSION = 1
_PURPOSES = {
    "DetectorSettings": "a detector for events alone, without --frames",
    "FusionSettings": "a detector that needs --frames",
    "PaperSettings": "a tracker of the paper preset",
}

Settings = TypeVar("Settings")


def find_weights(part: str, folder: PathLike | None = None) -> Path:
    """The file for `part`, such as `tracker`. A folder that holds only other parts gets this one from the package."""
    if folder is None:
        return SHIPPED / f"{part}.safetensors"
    if not any((Path(folder) / f"{name}.safetensors").is_file() for name in ("tracker", "detector", "fusion")):
        raise InputError(f"{folder} is not a folder with weights (tracker.safetensors or detector.safetensors)")
    own = Path(folder) / f"{part}.safetensors"
    return own if own.exists() else find_weights(part)


def save_weights(path: PathLike, tensors: Mapping[str, torch.Tensor], settings: Any, *, half: bool = False) -> None:
    """Write a state dict. With `half`, convolution kernels take 16 bits."""
    header = {"version": VERSION, "kind": type(settings).__name__, "settings": dataclasses.asdict(settings)}
    stored = {
        name: (value.half() if half and value.ndim > 1 else value).cpu().contiguous() for name, value in tensors.items()
    }
    with atomic_path(path) as scratch:
        scratch.write_bytes(save(stored, {"spikemot": json.dumps(header)}))


def load_weights(path: PathLike, *kinds: type[Settings]) -> tuple[dict[str, torch.Tensor], Settings]:
    """Read a state dict and its settings, which must be of one of the given dataclasses."""
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})["spikemot"])
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
    except (SafetensorError, KeyError, ValueError) as error:
        raise InputError(f"{path} is cut, or is not a spikemot weights file") from error
    if header["version"] > VERSION:
        raise InputError(f"{path} has format version {header['version']}; upgrade spikemot-snn to read it")
    kind = next((kind for kind in kinds if kind.__name__ == header["kind"]), None)
    if kind is None:
        raise InputError(f"{path} holds another kind of network: {_PURPOSES.get(header['kind'], 'a tracker')}")
    return tensors, settings_from(kind, header["settings"])


def settings_from(kind: type[Settings], values: Mapping[str, Any]) -> Settings:
    """A settings dataclass from values that went through JSON or TOML."""
    try:
        return kind(**{name: tuple(value) if isinstance(value, list) else value for name, value in values.items()})
    except TypeError as error:
        raise InputError(f"bad setting: {error}") from error
