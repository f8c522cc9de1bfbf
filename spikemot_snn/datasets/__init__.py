"""Labelled data sets: `find_sequences` for whole recordings, and tonic data sets of windows."""

import importlib
from typing import TYPE_CHECKING, Any

from spikemot_snn.datasets.batches import collate
from spikemot_snn.datasets.finding import LAYOUTS, find_sequences, open_frames
from spikemot_snn.datasets.sequence import Sequence

if TYPE_CHECKING:
    from spikemot_snn.datasets.windows import (
        DSECMOT,
        FE108,
        DSECDetection,
        ETraM,
        EventFolder,
        FE240hz,
        Gen1,
        OneMpx,
        RGBEventMOT,
    )

__all__ = [
    "DSECMOT",
    "FE108",
    "LAYOUTS",
    "DSECDetection",
    "ETraM",
    "EventFolder",
    "FE240hz",
    "Gen1",
    "OneMpx",
    "RGBEventMOT",
    "Sequence",
    "collate",
    "find_sequences",
    "open_frames",
]


def __getattr__(name: str) -> Any:
    # tonic is optional and slow to import, and only these classes need it.
    if name in __all__:
        return getattr(importlib.import_module(f"{__name__}.windows"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
