"""Importing lava-nc 0.10, which was written for Python 3.10 and numpy 1, without changing its files."""

import dataclasses
import importlib
import multiprocessing
from functools import partial
from operator import methodcaller
from typing import Any
from unittest.mock import patch

import numpy as np

from spikemot_snn.deployment.simulator import require_lava


def load_lava() -> None:
    """Import the modules that fail, and mend them in memory. Lava makes `fork` the start method."""
    require_lava()
    # Its address encoders are the defaults of dataclass fields, which since Python 3.11 must be hashable.
    plain: Any = dataclasses.dataclass

    def dataclass(kind: type | None = None, **options: bool) -> object:
        if kind is None:
            return lambda kind: dataclass(kind, **options)
        encoder = kind.__module__.startswith("lava.") and kind.__name__.endswith("Encoder")
        options.setdefault("unsafe_hash", encoder)
        return plain(kind, **options)

    forced = partial(multiprocessing.set_start_method, force=True)
    with patch("dataclasses.dataclass", dataclass), patch("multiprocessing.set_start_method", forced):
        importlib.import_module("lava.magma.compiler.var_model")
        importlib.import_module("lava.magma.runtime.message_infrastructure.multiprocessing")

    # `port.reshape` and `port.flatten` pass `np.reshape` a keyword that numpy 2.4 no longer has.
    reshaping = importlib.import_module("lava.magma.core.process.ports.ports").ReshapePort
    reshaping.get_transform_func_fwd = lambda port: methodcaller("reshape", port.shape)
    reshaping.get_transform_func_bwd = lambda port: methodcaller("reshape", port.old_shape)

    # `Conv` keeps its geometry in int8, which numpy 2 no longer widens, so a side of 128 or more overflows.
    utils: Any = importlib.import_module("lava.proc.conv.utils")
    narrow = utils.conv
    utils.conv = lambda x, weight, *geometry: narrow(x, weight, *(np.asarray(part).tolist() for part in geometry))
