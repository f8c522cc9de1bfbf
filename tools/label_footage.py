"""Turn footage without identities into MOTChallenge folders that `spikemot train` reads.

    python tools/label_footage.py OUT VIDEO.mp4...     boxes from facebook/detr-resnet-50 (needs transformers, timm)
    python tools/label_footage.py OUT FOLDER           boxes around the blobs of FOLDER/masks.npz, for FOLDER/video.mp4

The boxes are linked by overlap and interpolated. Those from the model are model-labelled; its unsure ones become
regions to ignore.
"""

import argparse
import shutil
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from spikemot_snn.boxes import assign, iou

MODEL = "facebook/detr-resnet-50"
MOT_CLASSES = {"person": 1, "car": 3, "truck": 3, "bus": 3, "bicycle": 4, "motorcycle": 5}
LOOKS_PER_SECOND = 6
SURE, UNSURE = 0.85, 0.4


@cache
def detr():
    from transformers import AutoImageProcessor, AutoModelForObjectDetection

    size = {"shortest_edge": 420, "longest_edge": 1000}
    return AutoImageProcessor.from_pretrained(MODEL, size=size), AutoModelForObjectDetection.from_pretrained(MODEL)


def detect(video, saved):
    """Rows of frame, left, top, width, height, score, class. They are kept in `saved`, since the model is slow."""
    if not saved.exists():
        import torch

        processor, model = detr()
        capture = cv2.VideoCapture(str(video))
        every = round(capture.get(cv2.CAP_PROP_FPS) / LOOKS_PER_SECOND)
        rows = []
        for frame in range(int(capture.get(cv2.CAP_PROP_FRAME_COUNT))):
            image = capture.read()[1]
            if frame % every:
                continue
            with torch.inference_mode():
                output = model(**processor(cv2.cvtColor(image, cv2.COLOR_BGR2RGB), return_tensors="pt"))
            found = processor.post_process_object_detection(output, UNSURE, [image.shape[:2]])[0]
            for box, score, label in zip(*(found[key].tolist() for key in ("boxes", "scores", "labels")), strict=True):
                if kind := MOT_CLASSES.get(model.config.id2label[label]):
                    rows.append([frame + 1, *box[:2], box[2] - box[0], box[3] - box[1], score, kind])
        saved.parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(saved, rows, fmt="%g", delimiter=",")
    return np.loadtxt(saved, delimiter=",", ndmin=2)


def blobs(masks):
    """The same rows for the connected parts of each frame's mask, as cars."""
    rows = []
    for frame, mask in enumerate(masks, 1):
        stats = cv2.connectedComponentsWithStats(mask.view(np.uint8))[2][1:]
        rows += [[frame, *box, 1.0 if area >= 40 else UNSURE, MOT_CLASSES["car"]] for *box, area in stats]
    return np.array(rows)


def link(rows):
    """Lists of rows, one for each object."""
    tracks, live = [], []
    for frame in np.unique(rows[:, 0]):
        found = rows[rows[:, 0] == frame]
        found = found[np.argsort(-found[:, 5])]
        found = found[~np.triu(iou(found[:, 1:5], found[:, 1:5]) > 0.6, 1).any(0)]
        last = np.reshape([track[-1] for track in live], (-1, 7))
        old, new = assign(1 - iou(last[:, 1:5], found[:, 1:5]) * (last[:, 6, None] == found[:, 6]), 0.75)
        continued = {int(j): live[i] for i, j in zip(old, new, strict=True)}
        live = [continued.get(j, []) for j in range(len(found))]
        for track, row in zip(live, found, strict=True):
            tracks += [] if track else [track]
            track.append(row)
    return [np.array(track) for track in tracks]


def write_sequence(video, rows, folder):
    """Unsure objects get a visibility of 0.2, at which training neither wants nor forbids a detection."""
    lines, reach = [], int(np.diff(np.unique(rows[:, 0])).min()) - 1
    for identity, track in enumerate(link(rows), 1):
        sure = np.median(track[:, 5]) >= SURE and len(track) > 1
        for frame in range(max(1, int(track[0, 0]) - reach), int(track[-1, 0]) + reach + 1):
            box = [np.interp(frame, track[:, 0], column) for column in track[:, 1:5].T]
            lines.append(
                [frame, identity, *box, 1, track[0, 6], 1 if sure and track[0, 0] <= frame <= track[-1, 0] else 0.2]
            )
    folder.mkdir(parents=True, exist_ok=True)
    np.savetxt(folder / "gt.txt", sorted(lines), fmt="%g", delimiter=",")
    shutil.copyfile(video, folder / "video.mp4")
    rate = cv2.VideoCapture(str(video)).get(cv2.CAP_PROP_FPS)
    (folder / "seqinfo.ini").write_text(f"[Sequence]\nname={folder.name}\nframeRate={rate:g}\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("sources", type=Path, nargs="+")
    args = parser.parse_args()
    for source in args.sources:
        out = args.out / source.stem
        if source.is_dir():
            write_sequence(source / "video.mp4", blobs(np.load(source / "masks.npz")["masks"]), out)
        else:
            write_sequence(source, detect(source, out / "model-boxes.csv"), out)
