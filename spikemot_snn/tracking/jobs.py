"""Tracking from files to files, as `spikemot track` does."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from spikemot_snn.boxes import Boxes, open_box_writer, read_boxes, read_times
from spikemot_snn.errors import InputError
from spikemot_snn.events import Recording
from spikemot_snn.files import partial_path
from spikemot_snn.tracking.associator import SiameseAssociator
from spikemot_snn.tracking.planning import LABELLED, Job
from spikemot_snn.tracking.tracker import Tracker

_SLACK_US = 10_000_000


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


def run_job(job: Job, **options: Any) -> Outcome:
    """Write a job's tracks and video. `options` are those of `Tracker.pretrained`.

    Ctrl-C leaves the tracks so far at `partial_path(job.out)`.
    """
    recording = job.sequence.recording
    at = job.sequence.times if job.at == LABELLED else read_times(job.at) if job.at else None
    if job.detections:
        options["detector"] = read_boxes(job.detections)
        _check_clock(recording, options["detector"]["t"], job.detections)
    if job.at and at is not None:
        _check_clock(recording, at, job.at)
    if job.frames:
        options["frames"] = job.frames.open(recording)
    kept, identities, boxes = [], set[int](), 0
    with Tracker.pretrained(recording.sensor_size, at=at, **options) as tracker:
        if job.detections and isinstance(tracker.associator, SiameseAssociator):
            _check_scores(options["detector"], tracker.associator.settings.start_score, job.detections)
        step = tracker.associator.slice_us
        first = 0
        if job.format == "mot" and at is None:
            first = int(min([recording.start_us, *(options["detector"]["t"][:1] if job.detections else ())]))
        started = time.perf_counter()
        try:
            with open_box_writer(
                job.out, job.format, times=at, start_us=first // step * step, period_us=step
            ) as writer:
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
    span = recording.quick_span
    total = (span[1] - span[0]) / 1e6 or None if span else None
    layout = "{l_bar}{bar}| {n:.1f}/{total:.1f} s [{elapsed}<{remaining}]" if total else "{desc}: {n:.1f} s [{elapsed}]"
    with tqdm(desc=name, total=total, bar_format=layout, delay=0.5, leave=False, disable=None) as bar:
        for rows in tracker.track(recording):
            bar.update(min(tracker.seconds, total or np.inf) - bar.n)
            yield rows


def _check_scores(rows: Boxes, needed: float, path: Path) -> None:
    if len(rows) and rows["score"].max() < needed:
        raise InputError(
            f"no detection in {path} scores {needed:g}, so no track would start; "
            "lower start_score, sure_score and min_quality with --config"
        )


def _check_clock(recording: Recording, times: NDArray[np.int64], path: Path) -> None:
    """Times in another unit, or counted from another zero, would silently give no tracks."""
    start, end = recording.quick_span or (0, 0)
    if len(times) and start < end and (times[-1] < start - _SLACK_US or times[0] > end + _SLACK_US):
        raise InputError(
            f"the times in {path} ({times[0]} to {times[-1]} µs) are not on the clock of {recording.path} "
            f"({start} to {end} µs)"
        )
