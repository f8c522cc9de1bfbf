"""Scoring one sequence: rows in, TrackEval's metrics out."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spikemot_snn.boxes import Boxes, class_name, iou, ltwh, rows_at
from spikemot_snn.errors import InputError
from spikemot_snn.evaluation.scores import Results, Scores, metrics
from spikemot_snn.evaluation.timing import align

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
    rows = rows[np.lexsort((rows["id"], rows["t"]))]
    if any_class:
        rows["class"] = 0
    if (rows["id"] < 0).any():
        raise InputError(f"the {what} have boxes without an identity (id {rows['id'].min()}), as detections do")
    if not np.isfinite(ltwh(rows)).all():
        raise InputError(f"the {what} have a box whose position or size is not a number")
    keys = rows[np.lexsort((rows["class"], rows["id"], rows["t"]))][["t", "id", "class"]]
    twice = keys[1:][keys[1:] == keys[:-1]]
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
    for row, frame in zip(inside, rows_at(labels, tracks["t"][inside]), strict=True):
        drop[row] = (iou(boxes[row], ltwh(frame)) < _IGNORE_BELOW_IOU).all()
    return tracks[~drop]


def _run_metrics(labels: Boxes, tracks: Boxes) -> Results:
    data = _trackeval_data(labels, tracks)
    results = {family: metrics()[family].eval_sequence(data) for family in ("HOTA", "CLEAR")}
    # Identity's matrices have a row and a column for each track, so thousands of false tracks would fill the memory.
    # A track that never matches a label adds only its length to IDFP.
    threshold = metrics()["Identity"].threshold
    matches = np.concatenate([(overlap >= threshold).any(axis=0) for overlap in data["similarity_scores"]])
    useful = np.isin(tracks["id"], tracks["id"][matches])
    results["Identity"] = metrics()["Identity"].eval_sequence(_trackeval_data(labels, tracks[useful]))
    results["Identity"]["IDFP"] += int((~useful).sum())
    return results


def _trackeval_data(labels: Boxes, tracks: Boxes) -> dict[str, Any]:
    times = np.union1d(labels["t"], tracks["t"])
    data: dict[str, Any] = {"num_timesteps": len(times)}
    boxes = []
    for side, rows in (("gt", labels), ("tracker", tracks)):
        identities, numbers = np.unique(rows["id"], return_inverse=True)
        cuts = rows["t"].searchsorted(times[1:])
        data[f"{side}_ids"] = np.split(numbers, cuts)
        data[f"num_{side}_ids"] = len(identities)
        data[f"num_{side}_dets"] = len(rows)
        boxes.append(np.split(ltwh(rows), cuts))
    data["similarity_scores"] = [iou(a, b) for a, b in zip(*boxes, strict=True)]
    return data
