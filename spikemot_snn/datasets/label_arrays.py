"""Labels as a structured npy array, the form that Prophesee began and DSEC-Detection and eTraM follow."""

from pathlib import Path

import numpy as np

from spikemot_snn.boxes import Boxes, make_boxes
from spikemot_snn.errors import InputError
from spikemot_snn.events.recording import reading

_OLD_NAMES = {"ts": "t", "confidence": "class_confidence"}
_NEEDED = ("t", "x", "y", "w", "h", "class_id", "track_id")


def read_label_array(path: Path) -> Boxes:
    """Rows sorted by time, with the publisher's class numbers."""
    with reading(path):
        array = np.load(path, allow_pickle=False)
    fields = {_OLD_NAMES.get(name, name): array[name] for name in array.dtype.names or ()}
    if missing := [name for name in _NEEDED if name not in fields]:
        raise InputError(f"{path} is not a label array: it has no field {missing[0]}")
    sides = np.stack([fields[name] for name in "xywh"], axis=1)
    rows = make_boxes(fields["t"], fields["track_id"], sides, fields["class_id"], fields.get("class_confidence", 1.0))
    return rows[np.argsort(rows["t"], kind="stable")]
