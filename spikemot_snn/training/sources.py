"""Opening the folders that a network learns from."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from spikemot_snn import datasets
from spikemot_snn.errors import InputError
from spikemot_snn.files import PathLike
from spikemot_snn.simulation.footage import Footage
from spikemot_snn.simulation.generator import SceneGenerator
from spikemot_snn.simulation.scene import Cutout
from spikemot_snn.simulation.stills import Still, read_stills
from spikemot_snn.training.clips import ClipSource, RecordedClips, SimulatedClips

_SLACK_US = 100_000


@dataclass
class Data:
    """Labelled recordings, and what scenes are simulated from."""

    sequences: list[datasets.Sequence] = field(default_factory=list)
    stills: list[Still] = field(default_factory=list)
    cutouts: list[Cutout] = field(default_factory=list)
    footage: list[Footage] = field(default_factory=list)

    @property
    def simulated(self) -> bool:
        return bool(self.stills or self.footage)

    @cached_property
    def clips(self) -> list[ClipSource]:
        sources: list[ClipSource] = [RecordedClips(self.sequences)] if self.sequences else []
        if self.simulated:
            sources.append(SimulatedClips(SceneGenerator(self.stills, self.cutouts, self.footage)))
        return sources

    @cached_property
    def digest(self) -> str:
        """It changes with the labels and with how recordings are read, but not when the folders are moved."""
        tables = [each.labels for each in self.sequences] + [reel.labels for reel in self.footage]
        tables += [still.boxes for still in self.stills]
        digest = hashlib.sha256(repr([sorted(each.options.items()) for each in self.sequences]).encode())
        for rows in tables:
            digest.update(rows.tobytes())
        return f"{sum(map(len, tables)):,} boxes with the digest {digest.hexdigest()[:8]}"

    def check_apart(self, held_out: Sequence[datasets.Sequence]) -> None:
        """A score on what a network has learnt from says nothing."""
        own = {each.events_path.resolve() for each in self.sequences}
        for each in held_out:
            if each.events_path.resolve() in own:
                raise InputError(f"{each.events_path} is in the training data, so it cannot also be held out")


def sequences_of(path: PathLike, *splits: str, **reading: Any) -> list[datasets.Sequence]:
    """The sequences of the first of these splits that `path` has, or else all of them."""
    for split in splits:
        try:
            return datasets.find_sequences(path, split, **reading)
        except InputError as error:
            if "has no split" not in str(error):
                raise
    return datasets.find_sequences(path, **reading)


def open_data(paths: PathLike | Sequence[PathLike], splits: Sequence[str] = ("train",), **reading: Any) -> Data:
    """Folders of COCO stills, of MOTChallenge videos, or of labelled recordings. `reading` is for `open_recording`."""
    data = Data()
    folders: Sequence[PathLike] = [paths] if isinstance(paths, str | os.PathLike) else paths
    for path in map(Path, folders):
        videos = sorted([*path.glob("seqinfo.ini"), *path.glob("*/seqinfo.ini")])
        if (path / "instances.json").exists():
            photographs, outlined = read_stills(path)
            data.stills += photographs
            data.cutouts += outlined
        elif videos:
            data.footage += [reel for info in videos if len((reel := Footage.open(info.parent)).labels)]
        else:
            data.sequences += [_checked(each) for each in sequences_of(path, *splits, **reading) if len(each.labels)]
    if not (data.sequences or data.simulated):
        raise InputError(f"there are no labels in {' or '.join(map(str, folders))}")
    return data


def _checked(sequence: datasets.Sequence) -> datasets.Sequence:
    """Labels that miss their events would teach the network nonsense, without any error."""
    recording, labels = sequence.recording, sequence.labels
    start, end, (width, height) = recording.start_us, recording.end_us, recording.sensor_size
    if ((labels["t"] > start - _SLACK_US) & (labels["t"] < end + _SLACK_US)).mean() < 0.5:
        raise InputError(
            f"the times in {sequence.labels_path} ({labels['t'][0]} to {labels['t'][-1]} µs) are mostly outside "
            f"{recording.path} ({start} to {end} µs)"
        )
    if end - start > 10 * _SLACK_US and len(labels) > 1 and 0 < labels["t"][-1] - labels["t"][0] < _SLACK_US / 4:
        raise InputError(f"the labels in {sequence.labels_path} span under 25 ms; are their times in microseconds?")
    if (labels["width"] <= 1).all() or ((labels["left"] >= width) | (labels["top"] >= height)).mean() > 0.5:
        raise InputError(f"the boxes in {sequence.labels_path} are not in pixels of the {width}x{height} sensor")
    if (labels["id"] < 0).any():
        raise InputError(f"{sequence.labels_path} has boxes without an identity, as detections do")
    recording.window(start, start)  # indexes the file once, and not in each worker
    return sequence
