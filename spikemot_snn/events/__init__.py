"""Events: reading and writing recordings, and binning them into slices."""

from spikemot_snn.events.binning import bin_events
from spikemot_snn.events.columns import EVENT_DTYPE, MAX_SIDE, Events, EventsLike, SensorSize, as_events, check_sensor
from spikemot_snn.events.opening import SUFFIXES, open_recording
from spikemot_snn.events.recording import Recording, Summary
from spikemot_snn.events.slicer import Slice, Slicer
from spikemot_snn.events.writing import write_events

__all__ = [
    "EVENT_DTYPE",
    "MAX_SIDE",
    "SUFFIXES",
    "Events",
    "EventsLike",
    "Recording",
    "SensorSize",
    "Slice",
    "Slicer",
    "Summary",
    "as_events",
    "bin_events",
    "check_sensor",
    "open_recording",
    "write_events",
]
