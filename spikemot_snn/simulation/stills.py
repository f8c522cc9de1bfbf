"""Photographs with COCO-format labels, as backdrops and as cut-outs."""

import json
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from spikemot_snn.boxes import Boxes, make_boxes
from spikemot_snn.errors import InputError
from spikemot_snn.simulation.drawn import cropped
from spikemot_snn.simulation.scene import IGNORE, Cutout
from spikemot_snn.simulation.sensor import Image

_CLASSES = {"car": 0, "person": 1, "bicycle": 2, "motorcycle": 3, "bus": 4, "truck": 5, "train": 6}
_MIN_CUTOUT_AREA = 250


@dataclass(frozen=True)
class Still:
    """A photograph on disk, its boxes and the outlines of those that have one."""

    path: Path
    boxes: Boxes
    outlines: tuple[tuple[int, list[list[float]]], ...]

    def image(self) -> Image:
        """The BGR picture."""
        image: Image | None = cv2.imread(str(self.path))
        if image is None:
            raise InputError(f"{self.path} is missing or is not an image")
        return image

    def cutouts(self) -> list[Cutout]:
        """The outlined objects that are large enough, and whole enough, to move on their own."""
        found: list[Cutout] = []
        image = self.image() if self.outlines else np.zeros((0, 0), np.uint8)
        for kind, polygons in self.outlines:
            alpha = np.zeros(image.shape[:2], np.uint8)
            cv2.fillPoly(alpha, [np.rint(np.reshape(line, (-1, 2))).astype(np.int32) for line in polygons], 255)
            cutout = cropped(image, alpha, kind)
            if np.count_nonzero(alpha) >= max(_MIN_CUTOUT_AREA, 0.35 * cutout.alpha.size):
                found.append(cutout)
        return found


def read_stills(folder: Path) -> tuple[list[Still], list[Cutout]]:
    """Read `instances.json`, whose pictures lie in `images/`. Other categories than DSEC-MOT's seven are left out."""
    try:
        coco = json.loads((folder / "instances.json").read_bytes())
        kinds = {category["id"]: _CLASSES.get(category["name"].lower()) for category in coco["categories"]}
        notes = defaultdict(list)
        for note in coco["annotations"]:
            if kinds[note["category_id"]] is not None:
                notes[note["image_id"]].append((IGNORE if note.get("iscrowd") else kinds[note["category_id"]], note))
        stills = [_still(folder / "images" / image["file_name"], notes[image["id"]]) for image in coco["images"]]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder / 'instances.json'} is not in COCO format: {error!r}") from error
    with ThreadPoolExecutor() as pool:
        return stills, [cutout for found in pool.map(Still.cutouts, stills) for cutout in found]


def _still(path: Path, notes: list[tuple[Any, dict[str, Any]]]) -> Still:
    boxes = np.reshape([note["bbox"] for _, note in notes], (-1, 4))
    kinds = np.array([kind for kind, _ in notes], dtype=int)
    outlined = [(kind, note.get("segmentation")) for kind, note in notes if kind != IGNORE]
    outlines = tuple((kind, polygons) for kind, polygons in outlined if polygons and isinstance(polygons, list))
    return Still(path, make_boxes(0, np.arange(len(notes)), boxes, kinds, 1.0), outlines)
