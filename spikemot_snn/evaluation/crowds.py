"""HOTA's and IDF1's counts for sequences with thousands of identities.

TrackEval's `eval_sequence` keeps twenty matrices with a cell for every pair of identities: over 10 GB for ten minutes
of a crowd. Here the same counts are kept only for pairs that ever overlap. Thresholds and final scores are TrackEval's.
"""

from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array, eye_array, hstack
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from spikemot_snn.evaluation.scores import Results, metrics

_EPSILON = np.finfo(float).eps


class _Pairs:
    """Every overlap of two boxes: its `iou`, its `share` of both boxes' overlaps, and its `pair` of identities."""

    def __init__(self, data: dict[str, Any]) -> None:
        keys, shares = [], []
        self.overlaps = overlaps = data["similarity_scores"]
        for (places, values), labels, tracks in zip(overlaps.frames, data["gt_ids"], data["tracker_ids"], strict=True):
            rows, columns = np.divmod(places, max(len(tracks), 1))
            keys.append(labels[rows] * data["num_tracker_ids"] + tracks[columns])
            union = np.bincount(columns, values)[columns] + np.bincount(rows, values)[rows] - values
            shares.append(np.where(union > _EPSILON, values / union, 0))
        self.iou, self.share = np.concatenate([values for _, values in overlaps.frames]), np.concatenate(shares)
        distinct, self.pair = np.unique(np.concatenate(keys), return_inverse=True)
        self.label, self.track = np.divmod(distinct, data["num_tracker_ids"])
        self.label_length = np.bincount(np.concatenate(data["gt_ids"]))[self.label]
        self.track_length = np.bincount(np.concatenate(data["tracker_ids"]))[self.track]

    def total(self, chosen: Any, weights: Any = None) -> Any:
        """For each pair of identities, the sum over the chosen overlaps."""
        return np.bincount(self.pair[chosen], weights, len(self.label))


def sparse_results(data: dict[str, Any]) -> Results:
    """What TrackEval's HOTA and Identity give for `data`, which has at least one box on each side."""
    pairs, boxes = _Pairs(data), (data["num_gt_dets"], data["num_tracker_dets"])
    counts = {"HOTA": _hota(pairs, *boxes), "Identity": _identity(pairs, *boxes)}
    return {family: metrics()[family].combine_sequences({0: each}) for family, each in counts.items()}


def _hota(pairs: _Pairs, labels: int, tracks: int) -> dict[str, Any]:
    lengths = pairs.label_length + pairs.track_length
    potential = pairs.total(slice(None), pairs.share)
    weights = (potential / (lengths - potential))[pairs.pair] * pairs.iou
    matched, first = np.zeros(len(weights), bool), 0
    for frame, (places, _) in enumerate(pairs.overlaps.frames):
        matrix = pairs.overlaps.matrix(frame, -weights[first : first + len(places)])
        matrix[linear_sum_assignment(matrix)] = 1
        matched[first : first + len(places)] = matrix.take(places) == 1
        first += len(places)
    levels = []
    for alpha in metrics()["HOTA"].array_labels:
        hits = matched & (pairs.iou >= alpha - _EPSILON)
        counts, found = pairs.total(hits), float(hits.sum())
        wholes = {"AssA": lengths - counts, "AssRe": pairs.label_length, "AssPr": pairs.track_length}
        levels.append(
            {"HOTA_TP": found, "HOTA_FN": labels - found, "HOTA_FP": tracks - found}
            | {"LocA": pairs.iou[hits].sum() / max(found, 1)}
            | {name: (counts * counts / whole).sum() / max(found, 1) for name, whole in wholes.items()}
        )
    return {name: np.array([level[name] for level in levels]) for name in levels[0]}


def _identity(pairs: _Pairs, labels: int, tracks: int) -> dict[str, Any]:
    counts, found = pairs.total(pairs.iou >= metrics()["Identity"].threshold), 0
    if counts.any():
        # The solver matches every label, so each also gets a partner of its own that is worth no frames.
        frames = csr_array((counts + 1.0, (pairs.label, pairs.track)))
        graph = hstack([frames, eye_array(frames.shape[0])], "csr")
        found = round((graph[min_weight_full_bipartite_matching(graph, maximize=True)] - 1).sum())
    return {"IDTP": found, "IDFN": labels - found, "IDFP": tracks - found}
