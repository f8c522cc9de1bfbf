"""Labelling tracks in the browser. `server` needs Flask, so it is imported on its own."""

from spikemot_snn.annotation.detecting import Detection
from spikemot_snn.annotation.folder import open_project
from spikemot_snn.annotation.project import Project

__all__ = ["Detection", "Project", "open_project"]
