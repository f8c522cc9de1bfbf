"""Pairing tracks with detections: the Hausdorff distance, the Hungarian algorithm, and the Siamese estimator."""

from collections.abc import Callable

import numpy as np

from spikemot_snn.boxes import Boxes, assign, hausdorff, iou, ltwh
from spikemot_snn.tracking.estimator import Floats
from spikemot_snn.tracking.filter import Indices
from spikemot_snn.tracking.life import Records, maturity
from spikemot_snn.tracking.settings import TrackSettings

Verify = Callable[[Indices, Indices], Floats]
"""For pairs of a track and a detection, the estimator's confidence that they are one object."""

_MAX_CHECKS = 32


def match(
    records: Records, known: Floats, doubt: Floats, detections: Boxes, verify: Verify | None, settings: TrackSettings
) -> tuple[Indices, Indices]:
    """The paired tracks and detections. Each track has a box as a detector would give it, and a standard deviation."""
    found = ltwh(detections)
    distance, overlap = hausdorff(known, found), iou(known, found)
    size = np.sqrt(np.minimum.outer(known[:, 2:].prod(1), found[:, 2:].prod(1)))
    reach = np.hypot(0.2 * size + 2, np.minimum(doubt[:, None], size))
    # A detector may change its mind about an object's class, but not about its place as well.
    allowed = (distance < settings.gate * 1.5 * reach) & (
        (records["class"][:, None] == detections["class"]) | (overlap > 0.6)
    )
    allowed &= np.abs(np.log(np.divide.outer(known[:, 3], found[:, 3]))) < 0.7
    if settings.matcher == "paper":
        old, new = assign(np.where(allowed, distance, np.inf), 1e6)
        confirmed = verify(old, new) >= settings.confirm if verify and len(old) else np.ones(len(old), bool)
        return old[confirmed], new[confirmed]

    # The negative log likelihood of the distance, so that a vague track does not outbid a sharp one.
    cost = distance / reach + 0.7 * np.log(reach / (0.2 * size + 2)) + (0.5 - overlap)
    cost += 0.6 * (1 - detections["score"].clip(0, 1)) + 0.8 * (1 - maturity(records, settings))[:, None]
    weak = detections["score"] < settings.start_score
    allowed &= ~weak | (overlap > 0.4)
    if verify:
        # A track that the estimator has followed onto a detection is confirmed already.
        followed = (
            (overlap > 0.6) & (records["confidence"] > 0.8)[:, None] & (maturity(records, settings) >= 1)[:, None]
        )
        followed &= (followed.sum(0) == 1) & (followed.sum(1) == 1)[:, None]
        allowed &= followed | ~(followed.any(0) | followed.any(1, keepdims=True))
        belief = np.where(followed, 0.9, 0.5)
        old, new = np.nonzero(allowed & ~followed)
        nearest = np.argsort(cost[old, new], kind="stable")[:_MAX_CHECKS]
        if len(nearest):
            belief[old[nearest], new[nearest]] = verify(old[nearest], new[nearest]).clip(0.02, 0.98)
        cost -= settings.appearance * np.log(belief / (1 - belief))
    return assign(np.where(allowed, cost + 3, np.inf), settings.gate + 3)
