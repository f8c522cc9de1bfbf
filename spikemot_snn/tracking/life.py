"""A track's life: when it starts, is reported and ends. These functions work on the records of `Tracks`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikemot_snn.boxes import Boxes
from spikemot_snn.tracking.estimator import Floats
from spikemot_snn.tracking.filter import Indices
from spikemot_snn.tracking.settings import TrackSettings

Records = NDArray[Any]
Mask = NDArray[np.bool_]

_HOLD_US = 1_000_000
"""How long a detection alone supports a track, if no other detector frame comes."""


def count_frame(
    records: Records, chosen: Indices, detections: Boxes, worth: Floats, activity: Floats, t_us: int
) -> None:
    """Take in a detector frame, in which the chosen tracks got these detections and all others none."""
    records["missed_us"][records["misses"] == 0] = t_us
    records["misses"] += 1
    hit, scores = records[chosen], detections["score"].clip(0, 1)
    hit["hits"] += 1
    hit["standing"] += worth
    hit["misses"], hit["seen_us"], hit["confidence"] = 0, t_us, np.maximum(hit["confidence"], 0.85)
    share = np.maximum(1 / hit["hits"], 0.25)
    hit["quality"] += (scores - hit["quality"]) * share
    hit["activity"] += (activity - hit["activity"]) * np.maximum(1 / hit["hits"], 0.1)
    hit["votes"] = 0.95 * hit["votes"] + np.where(hit["class"] == detections["class"], scores, -scores)
    hit["class"] = np.where((hit["votes"] < 0) | (hit["hits"] == 1), detections["class"], hit["class"])
    hit["votes"] = np.abs(hit["votes"])
    records[chosen] = hit


def maturity(records: Records, settings: TrackSettings) -> Floats:
    """From 0 for a new track to 1 after its probation."""
    return np.asarray(np.minimum(records["standing"] / max(settings.probation, 1e-9), 1))


def confirm(records: Records, identities: int, settings: TrackSettings) -> int:
    """Number the tracks that have earned it, after the `identities` used so far. Returns how many are used now."""
    proven = (records["standing"] >= settings.min_hits) & (records["quality"] >= settings.min_quality)
    sure = (records["standing"] >= 1) & (records["quality"] >= settings.sure_score)
    earned = (records["id"] == 0) & (records["misses"] == 0) & (proven | sure)
    count = int(earned.sum())
    records["id"][earned] = identities + 1 + np.arange(count)
    return identities + count


def alive(records: Records, settings: TrackSettings) -> Mask:
    """A track without an identity ends at its first miss."""
    return np.asarray(
        records["misses"] < np.where(records["id"] > 0, settings.max_misses * maturity(records, settings), 1)
    )


def searched(records: Records, t_us: int, settings: TrackSettings) -> Mask:
    """The tracks that were detected lately or are still in the estimator's grip."""
    recent = (records["misses"] == 0) | (t_us - records["missed_us"] <= settings.coast_us)
    return np.asarray(recent | (records["confidence"] >= settings.confirm))


def reported(records: Records, t_us: int, settings: TrackSettings) -> Mask:
    """The tracks that a detection, the estimator, an object in front or their own stillness supports."""
    followed, missing = records["confidence"] >= settings.confirm, t_us - records["missed_us"]
    detected = (records["misses"] == 0) & (followed | (t_us - records["seen_us"] <= _HOLD_US))
    # A track has to earn its coasting: most false ones are short and weak.
    trust = maturity(records, settings) * records["quality"] ** 2
    coasting = (followed & (missing < trust * settings.coast_us)) | (
        records["hidden"] & (missing < trust * settings.hidden_us)
    )
    supported = detected | coasting | (records["resting"] & (trust > 0.3))
    return np.asarray((records["id"] > 0) & supported & (records["quality"] >= settings.min_quality))
