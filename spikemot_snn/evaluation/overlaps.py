"""One class's boxes, frame by frame, in the form that TrackEval's metrics take."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikemot_snn.boxes import Boxes, iou, ltwh


class Overlaps:
    """The IoU matrix of each frame, kept without its zeros: whole, those of a crowd take gigabytes.

    `frames[n]` holds the places of frame n's overlapping pairs in its flattened matrix, and their IoU.
    """

    def __init__(self, labels: list[NDArray[np.float64]], tracks: list[NDArray[np.float64]]) -> None:
        self.shapes = [(len(a), len(b)) for a, b in zip(labels, tracks, strict=True)]
        self.frames = []
        for a, b in zip(labels, tracks, strict=True):
            values = iou(a, b).ravel()
            (places,) = (values > 0).nonzero()
            self.frames.append((places, values[places]))

    def __getitem__(self, frame: int) -> NDArray[np.float64]:
        return self.matrix(frame, self.frames[frame][1])

    def matrix(self, frame: int, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """A frame's matrix with these values for its overlapping pairs."""
        matrix = np.zeros(self.shapes[frame])
        matrix.put(self.frames[frame][0], values)
        return matrix


def trackeval_data(labels: Boxes, tracks: Boxes) -> dict[str, Any]:
    """What `eval_sequence` reads. Both must be sorted by time."""
    times = np.union1d(labels["t"], tracks["t"])
    data: dict[str, Any] = {"num_timesteps": len(times)}
    boxes = []
    for side, rows in (("gt", labels), ("tracker", tracks)):
        identities, numbers = np.unique(rows["id"], return_inverse=True)
        cuts = np.ascontiguousarray(rows["t"]).searchsorted(times[1:])
        data[f"{side}_ids"] = np.split(numbers, cuts)
        data[f"num_{side}_ids"] = len(identities)
        data[f"num_{side}_dets"] = len(rows)
        boxes.append(np.split(ltwh(rows), cuts))
    data["similarity_scores"] = Overlaps(*boxes)
    return data
