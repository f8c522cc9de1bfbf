"""Boxes: the one type for tracks, labels and detections, their geometry and their files."""

from spikemot_snn.boxes.geometry import assign, hausdorff, iou
from spikemot_snn.boxes.reading import is_mot_file, read_boxes, read_regions, read_times
from spikemot_snn.boxes.rows import BOX_DTYPE, CLASS_NAMES, Boxes, class_name, ltwh, make_boxes, rows_at
from spikemot_snn.boxes.writing import BoxWriter, open_box_writer, write_boxes

__all__ = [
    "BOX_DTYPE",
    "CLASS_NAMES",
    "BoxWriter",
    "Boxes",
    "assign",
    "class_name",
    "hausdorff",
    "iou",
    "is_mot_file",
    "ltwh",
    "make_boxes",
    "open_box_writer",
    "read_boxes",
    "read_regions",
    "read_times",
    "rows_at",
    "write_boxes",
]
