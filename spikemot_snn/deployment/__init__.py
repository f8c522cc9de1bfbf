"""Deployment on Loihi 2: the integer network, its emulator, Lava, NetX and NIR."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from spikemot_snn.deployment.emulator import Emulator
    from spikemot_snn.deployment.engines import load_engine
    from spikemot_snn.deployment.exporting import export, export_tracker
    from spikemot_snn.deployment.loihi import IntegerNetwork
    from spikemot_snn.deployment.quantising import quantise
    from spikemot_snn.deployment.reports import report
    from spikemot_snn.deployment.simulator import LavaSimulator
    from spikemot_snn.deployment.storage import load_network

__all__ = [
    "Emulator",
    "IntegerNetwork",
    "LavaSimulator",
    "export",
    "export_tracker",
    "load_engine",
    "load_network",
    "quantise",
    "report",
]

_MODULES = {
    "Emulator": "emulator",
    "IntegerNetwork": "loihi",
    "LavaSimulator": "simulator",
    "export": "exporting",
    "export_tracker": "exporting",
    "load_engine": "engines",
    "load_network": "storage",
    "quantise": "quantising",
    "report": "reports",
}


def __getattr__(name: str) -> Any:
    # Lava forks the process that imports it, which should not have to load torch.
    if name in _MODULES:
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
