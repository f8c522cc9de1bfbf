"""An exported network as a Lava process. Import this before `lava`: it makes lava-nc 0.10 load on Python 3.11."""

from spikemot_snn.deployment.lava.loading import load_lava

load_lava()

from spikemot_snn.deployment.lava.process import SpikingNetwork  # noqa: E402

__all__ = ["SpikingNetwork"]
