"""A first look at a sequence: its figures, and its labels drawn on its events."""

from typing import Any

import numpy as np

from spikemot_snn.datasets.sequence import Sequence
from spikemot_snn.errors import InputError
from spikemot_snn.files import PathLike, atomic_path

_PANELS, _PER_ROW, _EXPOSURE_US = 4, 2, 30_000


def describe(sequence: Sequence) -> dict[str, Any]:
    """What `spikemot info --json` prints. Reads the whole recording once."""
    recording = sequence.recording
    summary = recording.summary
    return {
        "format": recording.format,
        "events": summary.events,
        "width": recording.sensor_size[0],
        "height": recording.sensor_size[1],
        "start_us": summary.start_us,
        "end_us": summary.end_us,
        "on_events": summary.on_events,
        "size_stated": recording.stated_size is not None,
    }


def describe_labels(sequence: Sequence) -> dict[str, Any]:
    labels, recording = sequence.labels, sequence.recording
    outside = (labels["t"] < recording.start_us - 100_000) | (labels["t"] > recording.end_us + 100_000)
    return {
        "layout": sequence.layout,
        "split": sequence.split,
        "boxes": len(labels),
        "identities": len(np.unique(labels["id"][labels["id"] >= 0])),
        "frames": len(sequence.times),
        "boxes_outside_recording": int(outside.sum()),
    }


def write_preview(path: PathLike, sequence: Sequence) -> None:
    """Save four moments of the recording with their labels, which shows at once whether the two line up."""
    import cv2

    from spikemot_snn.drawing.pictures import BACKGROUND, draw_boxes, draw_events, draw_tag, enlarge

    if not cv2.haveImageWriter(str(path)):
        raise InputError(f"{path} does not end as a picture does; use .png or .jpg")
    recording, half = sequence.recording, _EXPOSURE_US // 2
    labelled = np.unique(sequence.labels["t"]) if sequence.labels_path else np.empty(0, np.int64)
    panels = []
    for part in (np.arange(_PANELS) + 0.5) / _PANELS:
        time = recording.start_us + int(part * (recording.end_us - recording.start_us))
        time = int(labelled[int(part * len(labelled))]) if len(labelled) else time
        image, scale = enlarge(draw_events(recording.window(time - half, time + half), recording.sensor_size))
        if len(labelled):
            draw_boxes(image, sequence.labels_at(time), scale)
        draw_tag(image, f"{(time - recording.start_us) / 1e6:.3f} s", (0, len(image)), (255, 255, 255), BACKGROUND)
        panels.append(np.pad(image, ((1, 1), (1, 1), (0, 0)), constant_values=128))
    sheet = np.vstack([np.hstack(panels[first : first + _PER_ROW]) for first in range(0, _PANELS, _PER_ROW)])
    with atomic_path(path) as scratch:
        scratch.write_bytes(cv2.imencode(scratch.suffix, sheet)[1].tobytes())
