"""What the page is told about a project, as plain data."""

from collections.abc import Collection
from typing import Any

import numpy as np

from spikemot_snn.annotation.labels import Label
from spikemot_snn.annotation.project import Project
from spikemot_snn.annotation.review import findings, runs
from spikemot_snn.boxes import CLASS_NAMES, hausdorff, ltwh

Data = dict[str, Any]

_RESUMABLE = _SAMPLES = 9


def overview(project: Project) -> Data:
    return {
        "name": project.name,
        "folder": str(project.folder.resolve()),
        "size": project.recording.sensor_size,
        "times": project.times.tolist(),
        "classes": CLASS_NAMES,
        "hasCamera": project.camera is not None,
        **progress(project, list(project.labels.tracks)),
    }


def progress(project: Project, tracks: list[int]) -> Data:
    """The labelled frames, the proposals still open, and those tracks: None for one that is gone."""
    return {
        "labelled": runs(project.files.frames()),
        "proposed": runs(project.proposals.open_frames()),
        "openChains": project.proposals.open_chains(),
        "tracks": {track: _track(project, track) for track in tracks},
    }


def _track(project: Project, track: int) -> Data | None:
    if track not in project.labels.tracks:
        return None
    labels = project.labels.of_track(track).values()
    return {
        "id": track,
        **project.labels.tracks[track]._asdict(),
        "boxes": len(labels),
        "runs": runs([label.frame for label in labels]),
        "findings": findings(labels, project.recording.sensor_size, project.labels.seen),
    }


def frame_view(project: Project, frame: int, track: int | None) -> Data:
    """A frame's labels, and the choices for the followed track, likeliest first.

    If no proposal is near, the first choice is the track's nearest box, copied. `offer` says whether to suggest it.
    """
    project.time(frame)
    labels = project.labels.in_frame(frame)
    anchor = None if track is None else project.labels.nearest(track, frame)
    order, plausible, linked = project.proposals.rank(frame, anchor)
    rows, is_open = project.proposals.at(frame)[order], project.proposals.is_open(frame)[order]
    choices = [
        {"box": box, "chain": int(row["id"]), "class_number": int(row["class"]), "score": float(row["score"])}
        | {"open": bool(is_open[n]), "linked": bool(linked[n])}
        for n, (row, box) in enumerate(zip(rows, ltwh(rows).tolist(), strict=True))
    ]
    is_labelled = anchor is not None and anchor.frame == frame
    if anchor and not is_labelled:
        choices.insert(int(is_open.sum()) if plausible.any() else 0, {"box": anchor.box, "chain": None})
    return {
        "frame": frame,
        "labels": [{"serial": serial, **label._asdict()} for serial, label in labels.items()],
        "choices": choices,
        "offer": not is_labelled and (bool(plausible.any()) or anchor is not None),
    }


def lost_tracks(project: Project, frame: int, box: list[float] | None) -> list[int]:
    """The tracks that an object reappearing at `box` may be, likeliest first: near in space, and lately seen."""
    present = {label.track for label in project.labels.in_frame(frame).values()}
    ends: list[Label] = [project.labels.nearest(track, frame) for track in project.labels.tracks.keys() - present]
    seconds = np.array([abs(project.time(end.frame) - project.time(frame)) / 1e6 for end in ends])
    # A second's absence weighs as much as a fifth of the picture's width.
    cost = seconds * project.recording.sensor_size[0] / 5
    if box is not None:
        cost += hausdorff(box, [end.box for end in ends])[0]
    return [ends[index].track for index in np.argsort(cost)[:_RESUMABLE]]


def samples(boxes: Collection[Label]) -> Data:
    """A few boxes from the start of a track or a chain to its end, and how many there are."""
    ordered = sorted(boxes, key=lambda label: label.frame)
    picked = np.linspace(0, len(ordered) - 1, min(len(ordered), _SAMPLES)).round().astype(int)
    return {"count": len(ordered), "samples": [ordered[index]._asdict() for index in picked]}
