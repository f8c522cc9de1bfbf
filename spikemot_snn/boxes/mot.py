"""What is particular to MOTChallenge's files: frame numbers, flags and class numbers."""

import configparser
import itertools
from pathlib import Path

import numpy as np

from spikemot_snn.boxes.rows import CLASS_NAMES
from spikemot_snn.errors import InputError
from spikemot_snn.tables import Column, plain_name

CLASS_WORDS = {name: number for number, name in enumerate(CLASS_NAMES)} | {
    "person": 1,
    "bike": 2,
    "motorbike": 3,
    "lorry": 5,
}
PEDESTRIAN = CLASS_WORDS["pedestrian"]
UNSCORED = -1

# MOT16's other classes, up to 13, are distractors, occluders and crowds.
_MOT16 = dict.fromkeys(range(1, 14), UNSCORED) | {-1: PEDESTRIAN, 1: PEDESTRIAN, 3: 0, 4: 2, 5: 3}


def mot_classes(path: Path, numbers: Column) -> Column:
    """Our class for each of MOT16's numbers, or for each line number of the `labels.txt` that CVAT puts beside them."""
    known = _MOT16
    legend = path.with_name("labels.txt")
    if legend.is_file() and legend != path:
        names = [plain_name(name) for name in legend.read_text("utf-8-sig", "replace").strip().splitlines()]
        if all(name[:1].isalpha() for name in names):  # a box file may have that name too
            spare = itertools.count(len(CLASS_NAMES))
            known = {n: CLASS_WORDS[name] if name in CLASS_WORDS else next(spare) for n, name in enumerate(names, 1)}
    present, index = np.unique(numbers, return_inverse=True)
    for number in present:
        if number not in known:
            raise InputError(f"{path}: {number:g} in column 8 is not a MOTChallenge class, nor a line of labels.txt")
    return np.array([known[number] for number in present], np.int64)[index]


def frame_rate(path: Path) -> float | None:
    """The rate in the `seqinfo.ini` of the sequence that a box file belongs to."""
    folder = path.absolute().parent
    for info in (folder / "seqinfo.ini", *([folder.parent / "seqinfo.ini"] if folder.name in ("gt", "det") else [])):
        if info.is_file():
            parser = configparser.ConfigParser()
            try:
                parser.read(info, "utf-8-sig")
                return parser.getfloat("Sequence", "frameRate")
            except (configparser.Error, ValueError) as error:
                raise InputError(f"{info} gives no frameRate under [Sequence]") from error
    return None


def frame_times(path: Path, frames: Column, times: Column | None, fps: float | None) -> Column:
    """Frame n is the n-th of `times`, or else `(n - 1) / fps` seconds."""
    if len(frames) and frames.min() < 1:
        raise InputError(f"{path} has a frame {frames.min()}, but MOTChallenge frames count from 1")
    if times is not None:
        if len(frames) and frames.max() > len(times):
            raise InputError(f"{path} has a frame {frames.max()}, but only {len(times)} frame times are given")
        return np.asarray(times[frames - 1])
    if fps is None:
        raise InputError(
            f"{path} numbers frames as MOTChallenge does, and their times are unknown; "
            "put a times.txt or seqinfo.ini beside it, or give them (in eval, with --at or --fps)"
        )
    if not 0 < fps <= 1e6:
        raise InputError(f"the frame rate of {path} must be above 0 and at most a million, not {fps:g}")
    return np.asarray(np.rint((frames - 1) * 1e6 / fps).astype(np.int64))
