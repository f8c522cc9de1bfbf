"""ByteTrack, BoT-SORT and OC-SORT from the `trackers` package, in the place of SpikeMOT's associator."""

from typing import Any

import numpy as np

from spikemot_snn.boxes import Boxes, ltwh, make_boxes
from spikemot_snn.boxes.clipping import inside, overhangs
from spikemot_snn.detection.base import NOTHING
from spikemot_snn.detection.frames import TraceFrames
from spikemot_snn.models.settings import pool_for
from spikemot_snn.tracking.associator import Associator
from spikemot_snn.tracking.settings import TrackSettings
from spikemot_snn.tracking.slicers import Counts

_CLASSES = {"bytetrack": "ByteTrackTracker", "botsort": "BoTSORTTracker", "ocsort": "OCSORTTracker"}
_HOLD_US = 1_000_000


class PeerAssociator(Associator):
    """A frame tracker at its own default settings. BoT-SORT measures the camera's motion on event frames."""

    slice_us, delay_us, forget_us, light = 10_000, 0, _HOLD_US, True

    def __init__(self, name: str, sensor_size: tuple[int, int], settings: TrackSettings) -> None:
        try:
            import supervision
            import trackers
        except ModuleNotFoundError as error:
            raise ImportError(f"the {name} associator needs the trackers package: pip install trackers") from error
        self._make, self._detections = getattr(trackers, _CLASSES[name]), supervision.Detections
        self._size, self._extrapolate, self._looks = sensor_size, settings.peer_extrapolates, name == "botsort"
        self.pool = 1 if self._looks else pool_for(sensor_size, 432)
        self.reset()

    def reset(self) -> None:
        self._peer = self._make()
        self._frames: TraceFrames | None = None
        self._rows, self._speeds, self._overhang = NOTHING, np.zeros((0, 4)), False

    def close(self) -> None:
        """There is nothing to release."""

    def observe(self, t_us: int, counts: Counts | None) -> None:
        if counts is None:
            self._frames = None
        elif self._looks:
            self._frames = self._frames or TraceFrames(self.slice_us, self.pool)
            self._frames.add(counts.host)

    def associate(self, t_us: int, detections: Boxes) -> None:
        self._overhang |= overhangs(detections, self._size)
        corners = ltwh(detections)
        corners[:, 2:] += corners[:, :2]
        given = self._detections(corners, confidence=detections["score"], class_id=detections["class"])
        found = self._peer.update(given, self._picture())
        rows = NOTHING
        if len(found) and len(found := found[found.tracker_id >= 0]):
            boxes = np.hstack([found.xyxy[:, :2], found.xyxy[:, 2:] - found.xyxy[:, :2]])
            rows = np.sort(make_boxes(t_us, found.tracker_id + 1, boxes, found.class_id, found.confidence), order="id")
        _, now, before = np.intersect1d(rows["id"], self._rows["id"], return_indices=True)
        self._speeds = np.zeros((len(rows), 4))
        moved = ltwh(rows[now]) - ltwh(self._rows[before])
        self._speeds[now, :2] = (moved[:, :2] + moved[:, 2:] / 2) / (t_us - self._rows["t"][before, None])
        self._rows = rows

    def _picture(self) -> Any:
        if self._frames is None:
            return None
        off, on = self._frames.frame()[:2].numpy()
        return np.dstack([np.maximum(off, on)] * 3)

    def report(self, t_us: int) -> Boxes:
        recent = t_us - self._rows["t"] <= _HOLD_US
        rows = self._rows[recent]
        boxes = ltwh(rows) + self._extrapolate * self._speeds[recent] * (t_us - rows["t"][:, None])
        return inside(make_boxes(t_us, rows["id"], boxes, rows["class"], rows["score"]), self._size, not self._overhang)

    def unsure(self, t_us: int) -> bool:
        return True
