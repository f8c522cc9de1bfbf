"""The detector's network, built by ultralytics."""

import os
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

import platformdirs
import torch

from spikemot_snn.errors import InputError
from spikemot_snn.files import PathLike
from spikemot_snn.models.settings import DetectorSettings


def import_ultralytics() -> ModuleType:
    """Import ultralytics offline, and apart from the user's own ultralytics settings.

    Left alone, it looks up hosts, reports usage, installs packages and limits child processes to one thread.
    """
    folder = platformdirs.user_cache_dir("spikemot", ensure_exists=True)
    quiet = {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "0", "YOLO_VERBOSE": "0", "YOLO_CONFIG_DIR": folder}
    threads = torch.get_num_threads()
    with mock.patch.dict(os.environ, quiet):
        import ultralytics
        import ultralytics.nn.tasks
    torch.set_num_threads(threads)
    module: ModuleType = ultralytics
    return module


def load_ultralytics(path: PathLike) -> Any:
    """A user's own `YOLO`. A `.pt` file is a pickle: it can run code."""
    try:
        model = import_ultralytics().YOLO(Path(path).resolve())
        model.names  # noqa: B018 (an exported model is first read here)
    except Exception as error:  # unpickling can fail in any way
        raise InputError(f"{path} is not an ultralytics model: {' '.join(str(error).split())[:200]}") from error
    return model


def build_yolo(settings: DetectorSettings, channels: int) -> Any:
    """An untrained `DetectionModel` for images with so many channels."""
    tasks = import_ultralytics().nn.tasks
    try:
        return tasks.DetectionModel(f"{settings.architecture}.yaml", channels, max(settings.classes) + 1, verbose=False)
    except FileNotFoundError as error:
        raise InputError(f"ultralytics has no model called {settings.architecture}") from error
