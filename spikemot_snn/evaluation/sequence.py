"""Scoring one sequence: rows in, TrackEval's metrics out."""

import numpy as np
from numpy.typing import ArrayLike

from spikemot_snn.boxes import Boxes, class_name, iou, ltwh, rows_at
from spikemot_snn.boxes.rows import SIDES
from spikemot_snn.errors import InputError
from spikemot_snn.evaluation.crowds import sparse_results
from spikemot_snn.evaluation.overlaps import trackeval_data
from spikemot_snn.evaluation.scores import Results, Scores, metrics
from spikemot_snn.evaluation.timing import align

MAX_DENSE_IDENTITIES = 2000  # up to here, TrackEval's own matrices take under 200 MB
_IGNORE_BELOW_IOU = 0.3


def evaluate(
    labels: Boxes,
    tracks: Boxes,
    *,
    ignore: ArrayLike | None = None,
    times: ArrayLike | None = None,
    any_class: bool = False,
) -> Scores:
    """Score `tracks` against `labels`.

    `times` are the times to score; without them, the labels' frames are, empty ones included. A track box is dropped
    if its centre is in an `ignore` region (left, top, width, height) and its IoU with every label is under 0.3.
    A box matches only labels of its own class, unless `any_class` is set.
    """
    scored = None if times is None else np.unique(np.asarray(times, np.int64))
    labels, tracks = align(_checked(labels, "labels", any_class), _checked(tracks, "tracks", any_class), scored)
    if ignore is not None:
        tracks = _drop_ignored(labels, tracks, ignore)
    parts = []
    for number in np.union1d(labels["class"], tracks["class"]).tolist():
        results = _run_metrics(labels[labels["class"] == number], tracks[tracks["class"] == number])
        parts.append(("any class" if any_class else class_name(number), results))
    return Scores(tuple(parts))


def _checked(rows: Boxes, what: str, any_class: bool) -> Boxes:
    """A copy in order of time."""
    rows = rows.take(np.lexsort((rows["class"], rows["id"], rows["t"])))
    if any_class:
        rows["class"] = 0
    if (rows["id"] < 0).any():
        raise InputError(f"the {what} have boxes without an identity (id {rows['id'].min()}), as detections do")
    if not all(np.isfinite(rows[side]).all() for side in SIDES):
        raise InputError(f"the {what} have a box whose position or size is not a number")
    twice = rows[1:][np.all([rows[key][1:] == rows[key][:-1] for key in ("t", "id", "class")], axis=0)]
    if len(twice):
        raise InputError(f"the {what} use identity {twice['id'][0]} twice at {twice['t'][0]} µs")
    return rows


def _drop_ignored(labels: Boxes, tracks: Boxes, ignore: ArrayLike) -> Boxes:
    boxes = ltwh(tracks)
    centres = boxes[:, :2] + boxes[:, 2:] / 2
    drop = np.zeros(len(tracks), bool)
    for region in np.asarray(ignore, np.float64).reshape(-1, 4):
        drop |= ((centres >= region[:2]) & (centres < region[:2] + region[2:])).all(axis=1)
    inside = np.flatnonzero(drop)
    times, firsts = np.unique(tracks["t"][inside], return_index=True)
    for rows, frame in zip(np.split(inside, firsts)[1:], rows_at(labels, times), strict=True):
        drop[rows] = (iou(boxes[rows], ltwh(frame)) < _IGNORE_BELOW_IOU).all(axis=1)
    return tracks[~drop]


def _run_metrics(labels: Boxes, tracks: Boxes) -> Results:
    data = trackeval_data(labels, tracks)
    crowded = len(labels) and len(tracks) and data["num_gt_ids"] + data["num_tracker_ids"] > MAX_DENSE_IDENTITIES
    results = sparse_results(data) if crowded else {}
    return {family: results.get(family) or metric.eval_sequence(data) for family, metric in metrics().items()}
