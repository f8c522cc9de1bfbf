"""Tracking from files to files, for one recording or many."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from spikemot_snn import datasets
from spikemot_snn.boxes import Boxes, open_box_writer, read_boxes, read_times
from spikemot_snn.errors import InputError
from spikemot_snn.events import Recording
from spikemot_snn.files import partial_path
from spikemot_snn.fusion import FrameSource
from spikemot_snn.tracking.tracker import Tracker

_SLACK_US = 10_000_000


@dataclass(frozen=True)
class Job:
    """One recording, the files that go with it, and the files to write."""

    sequence: datasets.Sequence
    out: Path
    video: Path | None = None
    at: Path | None = None
    detections: Path | None = None
    frames: FrameSource | None = None


@dataclass(frozen=True)
class Outcome:
    """What a job did. `took` leaves out start-up and the video."""

    job: Job
    tracks: int
    boxes: int
    seconds: float
    took: float
    detector_calls: int
    delay_us: int

    def __str__(self) -> str:
        lag = f"; the backbone lags {self.delay_us / 1000:g} ms, which the tracks' speeds make up for"
        return (
            f"{self.job.out}: {self.tracks:,} tracks, {self.boxes:,} boxes; {self.seconds:.1f} s of events "
            f"tracked in {self.took:.1f} s, with {self.detector_calls:,} detector frames{lag if self.delay_us else ''}"
        )


def plan_jobs(
    inputs: Sequence[Path],
    out: Path,
    video: Path | None = None,
    at: Path | None = None,
    detections: Path | None = None,
    split: str | None = None,
    frames: FrameSource | None = None,
    **reading: Any,
) -> list[Job]:
    """The jobs for recordings and data sets. With more than one, `out` and `video` are folders.

    `at` and `detections` may also be a folder of `NAME.txt`, or the name of a file in each sequence's own folder.
    """
    sequences = [found for path in inputs for found in datasets.find_sequences(path, split, labelled=False, **reading)]
    names = [sequence.name for sequence in sequences]
    if len(set(names)) < len(names):
        raise InputError(f"two recordings are called {max(names, key=names.count)}, so their tracks would share a file")
    if len(sequences) > 1 and frames and (frames.path or frames.times):
        raise InputError("those frames belong to one recording; a bare --frames takes each recording's own")

    def target(path: Path, name: str, suffix: str) -> Path:
        if len(sequences) > 1 and path.suffix.lower() in (suffix, ".csv") and not path.is_dir():
            raise InputError(f"there are {len(sequences)} recordings, so name a folder in place of {path}")
        whole_set = any(source.is_dir() for source in inputs) and not path.suffix
        return path / f"{name}{suffix}" if len(sequences) > 1 or whole_set or path.is_dir() else path

    jobs = [
        Job(each, target(out, each.name, ".txt"), video and target(video, each.name, ".mp4"), *(
            path and _file_of(each, path) for path in (at, detections)
        ), frames=frames)
        for each in sequences
    ]  # fmt: skip
    _check_targets(jobs, named=jobs[0].out == out)
    return jobs


def _file_of(sequence: datasets.Sequence, path: Path) -> Path:
    found = path / f"{sequence.name}.txt" if path.is_dir() else path
    if not found.exists() and not path.is_absolute():
        found = sequence.beside(str(path)) or found
    if not found.exists():
        raise InputError(f"{found} does not exist")
    return found


def _check_targets(jobs: Sequence[Job], named: bool) -> None:
    """Refuse what would fail after the long work, or would overwrite an input."""
    read = [(job.sequence.events_path, job.at, job.detections, job.frames and job.frames.path) for job in jobs]
    labels = [job.sequence.labels_path for job in jobs]
    if named and labels[0] and labels[0].stem == jobs[0].sequence.events_path.stem:
        labels = []  # `NAME.txt` beside a recording may be its labels, but the user has chosen it for its tracks
    taken = {Path(path).resolve() for paths in (*read, labels) for path in paths if path}
    for job in jobs:
        if job.video:
            from spikemot_snn.drawing import check_video_path

            check_video_path(job.video)
        for path in filter(None, (job.out, job.video)):
            if path.resolve() in taken:
                raise InputError(f"writing {path} would overwrite another file of this run; choose another name")
            taken.add(path.resolve())


def run_job(job: Job, format: str = "events", **options: Any) -> Outcome:
    """Write a job's tracks and video. `options` are those of `Tracker.pretrained`.

    Ctrl-C leaves the tracks so far at `partial_path(job.out)`.
    """
    recording = job.sequence.recording
    at = read_times(job.at) if job.at else None
    if job.detections:
        options["detector"] = read_boxes(job.detections)
        _check_clock(recording, options["detector"]["t"], job.detections)
    if job.at and at is not None:
        _check_clock(recording, at, job.at)
    if job.frames:
        options["frames"] = job.frames.open(recording)
    kept, identities, boxes = [], set[int](), 0
    with Tracker.pretrained(recording.sensor_size, at=at, **options) as tracker:
        step = tracker.associator.slice_us
        first = 0
        if format == "mot" and at is None:
            first = int(min([recording.start_us, *(options["detector"]["t"][:1] if job.detections else ())]))
        started = time.perf_counter()
        try:
            with open_box_writer(job.out, format, times=at, start_us=first // step * step, period_us=step) as writer:
                for rows in _with_progress(tracker, recording, job.sequence.name):
                    writer.write(rows)
                    identities.update(np.unique(rows["id"]).tolist())
                    boxes += len(rows)
                    kept += [rows] if job.video else []
        except KeyboardInterrupt:
            raise KeyboardInterrupt(f"the tracks so far are in {partial_path(job.out)}") from None
        outcome = Outcome(
            job,
            len(identities),
            boxes,
            tracker.seconds,
            time.perf_counter() - started,
            tracker.detector_calls,
            tracker.associator.delay_us,
        )
    if job.video:
        from spikemot_snn.drawing import write_video

        write_video(job.video, recording, np.concatenate(kept))
    return outcome


def _with_progress(tracker: Tracker, recording: Recording, name: str) -> Iterator[Boxes]:
    span = getattr(recording, "quick_span", None)
    total = (span[1] - span[0]) / 1e6 or None if span else None
    layout = "{l_bar}{bar}| {n:.1f}/{total:.1f} s [{elapsed}<{remaining}]" if total else "{desc}: {n:.1f} s [{elapsed}]"
    with tqdm(desc=name, total=total, bar_format=layout, delay=0.5, leave=False, disable=None) as bar:
        for rows in tracker.track(recording):
            bar.update(min(tracker.seconds, total or np.inf) - bar.n)
            yield rows


def _check_clock(recording: Recording, times: NDArray[np.int64], path: Path) -> None:
    """Times in another unit, or counted from another zero, would silently give no tracks."""
    start, end = recording.start_us, recording.end_us
    if len(times) and start < end and (times[-1] < start - _SLACK_US or times[0] > end + _SLACK_US):
        raise InputError(
            f"the times in {path} ({times[0]} to {times[-1]} µs) are not on the clock of {recording.path} "
            f"({start} to {end} µs)"
        )
