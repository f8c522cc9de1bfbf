"""Tracking labelled sequences with one choice of weights and settings, and scoring the result."""

import hashlib
import json
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from tqdm import tqdm

from spikemot_snn.boxes import Boxes, read_boxes, write_boxes
from spikemot_snn.config import Table, changed
from spikemot_snn.datasets import Sequence
from spikemot_snn.errors import InputError
from spikemot_snn.evaluation import Scores, combine, evaluate
from spikemot_snn.files import atomic_path
from spikemot_snn.models.paper import PaperSettings
from spikemot_snn.models.weights import find_weights
from spikemot_snn.ranks import local_device
from spikemot_snn.tracking.settings import PAPER_MATCHER, TrackSettings
from spikemot_snn.tracking.tracker import Tracker

VERSION = 1


def track_settings(network: object, config: Table) -> TrackSettings:
    """The matcher that goes with a tracker's settings, changed by the table `track`."""
    own = PAPER_MATCHER if isinstance(network, PaperSettings) else TrackSettings()
    return changed(own, config.get("track", {}), "track")


def public_detections(sequence: Sequence, step: int) -> Boxes:
    """A sequence's own detections, in one of every `step` frames."""
    if (rows := sequence.detections) is None:
        raise InputError(f"{sequence.folder} has no public detections (det.txt)")
    return rows[np.isin(rows["t"], np.union1d(sequence.times, rows["t"])[::step])]


@dataclass(frozen=True)
class Trial:
    """Tracks go to `folder/NAME.txt`. `NAME.json` records what made them, so that they are made once."""

    folder: Path
    weights: Path
    settings: TrackSettings
    detector: Path | int | None = None
    """A detector's file, or the `step` of `public_detections`. By default, the one in `weights` or the shipped one."""
    detect_every: float | None = None

    def track(self, sequence: Sequence, device: str = "auto") -> None:
        """Report at the sequence's labelled times, unless that has been done."""
        if self._record(sequence):
            return
        recording = sequence.recording
        with Tracker.pretrained(
            recording.sensor_size,
            weights=self.weights,
            device=local_device(device),
            detector=public_detections(sequence, self.detector) if isinstance(self.detector, int) else self.detector,
            detect_every=self.detect_every,
            settings=self.settings,
            at=sequence.times,
        ) as tracker:
            started = time.perf_counter()
            rows = np.concatenate(list(_with_progress(tracker, sequence)))
            record = {"seconds": tracker.seconds, "took": time.perf_counter() - started}
        write_boxes(self.folder / f"{sequence.name}.txt", rows)
        with atomic_path(self.folder / f"{sequence.name}.json") as scratch:
            scratch.write_text(json.dumps({"version": VERSION, "key": self._key(sequence), **record}))

    def done(self, sequences: list[Sequence]) -> bool:
        """Whether all of these have been tracked, by any rank."""
        return (self.weights / "tracker.safetensors").exists() and all(map(self._record, sequences))

    def scores(self, sequences: list[Sequence]) -> Scores:
        def score(each: Sequence) -> Scores:
            rows = read_boxes(self.folder / f"{each.name}.txt")
            return evaluate(each.labels, rows, ignore=each.ignore, times=each.times)

        return combine({each.name: score(each) for each in sequences})

    def speed(self, sequences: list[Sequence]) -> float:
        """Seconds of events tracked in a second."""
        records = [self._record(each) for each in sequences]
        return sum(record["seconds"] for record in records) / sum(record["took"] for record in records)

    def _record(self, sequence: Sequence) -> dict[str, float]:
        path = self.folder / f"{sequence.name}.json"
        try:
            record = json.loads(path.read_bytes())
        except (FileNotFoundError, ValueError):
            return {}
        current = record.get("version") == VERSION and record.get("key") == self._key(sequence)
        return record if current and path.with_suffix(".txt").exists() else {}

    def _key(self, sequence: Sequence) -> str:
        digest = hashlib.sha256(self._parts + sequence.times.tobytes())
        digest.update(repr((sequence.events_path.stat().st_size, sorted(sequence.options.items()))).encode())
        if isinstance(self.detector, int):
            digest.update(public_detections(sequence, self.detector).tobytes())
        return digest.hexdigest()

    @cached_property
    def _parts(self) -> bytes:
        digest = hashlib.sha256(repr((self.settings, self.detect_every)).encode())
        digest.update((self.weights / "tracker.safetensors").read_bytes())
        if not isinstance(self.detector, int):
            digest.update((self.detector or find_weights("detector", self.weights)).read_bytes())
        return digest.digest()


def _with_progress(tracker: Tracker, sequence: Sequence) -> Iterator[Boxes]:
    with tqdm(desc=sequence.name, unit=" ms of events", delay=2, leave=False, disable=None) as bar:
        for rows in tracker.track(sequence.recording):
            bar.update(round(1000 * tracker.seconds) - bar.n)
            yield rows
