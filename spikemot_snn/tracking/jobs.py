"""Tracking from files to files, as `spikemot track` does."""

import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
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

_SLACK_US, _LEAST_GAP_US = 10_000_000, 500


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


def run_job(job: Job, stop: threading.Event | None = None, **options: Any) -> Outcome:
    """Write a job's tracks and video. `options` are those of `Tracker.pretrained`.

    Ctrl-C leaves the tracks so far at `partial_path(job.out)`. In a batch, `stop` stands for it, and no progress is
    shown.
    """
    recording = job.sequence.recording
    at = job.sequence.times if job.at == LABELLED else read_times(job.at) if job.at else None
    clocks = {} if job.at is None or at is None else {job.at: at}
    if job.detections:
        options["detector"] = _read_detections(job.detections, at)
        clocks[job.detections] = options["detector"]["t"]
    _check_clocks(recording.path, recording.quick_span, clocks)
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
                for rows in _with_progress(tracker, recording, job.sequence.name, hidden=stop is not None):
                    writer.write(rows)
                    identities.update(np.unique(rows["id"]).tolist())
                    boxes += len(rows)
                    kept += [rows] if job.video else []
                    _heed(stop)
                slicer = tracker.schedule.slicer
                _check_clocks(recording.path, (slicer.first_us or 0, slicer.last_us or 0), clocks)
        except KeyboardInterrupt:
            raise KeyboardInterrupt(*[f"the tracks so far are in {partial_path(job.out)}"] * bool(boxes)) from None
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

        try:
            write_video(job.video, recording, np.concatenate(kept), each_frame=partial(_heed, stop) if stop else None)
        except KeyboardInterrupt:
            raise KeyboardInterrupt(f"{job.out} is complete, but has no video") from None
    return outcome


def _heed(stop: threading.Event | None) -> None:
    if stop and stop.is_set():
        raise KeyboardInterrupt


def _with_progress(tracker: Tracker, recording: Recording, name: str, hidden: bool) -> Iterator[Boxes]:
    span = recording.quick_span
    total = (span[1] - span[0]) / 1e6 or None if span else None
    layout = "{l_bar}{bar}| {n:.1f}/{total:.1f} s [{elapsed}<{remaining}]" if total else "{desc}: {n:.1f} s [{elapsed}]"
    with tqdm(desc=name, total=total, bar_format=layout, delay=0.5, leave=False, disable=hidden or None) as bar:
        for rows in tracker.track(recording):
            bar.update(min(tracker.seconds, total or np.inf) - bar.n)
            yield rows


def _read_detections(path: Path, at: NDArray[np.int64] | None) -> Boxes:
    """Numbered frames that have no clock beside them take `at` for theirs."""
    try:
        rows = read_boxes(path)
    except InputError:
        if at is None:
            raise
        rows = read_boxes(path, times=at)
    if len(rows) and max(rows["width"].max(), rows["height"].max()) <= 1:
        raise InputError(f"no box in {path} is over a pixel wide; give boxes in pixels, not as fractions of the image")
    if len(gaps := np.diff(np.unique(rows["t"]))) > 2 and np.median(gaps) < _LEAST_GAP_US:
        raise InputError(
            f"the frames in {path} are {np.median(gaps):g} µs apart; head the column time_ms for milliseconds"
        )
    return rows


def _check_scores(rows: Boxes, needed: float, path: Path) -> None:
    if len(rows) and rows["score"].max() < needed:
        raise InputError(
            f"no detection in {path} scores {needed:g}, so no track would start; "
            "lower start_score, sure_score and min_quality with --config"
        )


def _check_clocks(recording: Path, span: tuple[int, int] | None, clocks: dict[Path, NDArray[np.int64]]) -> None:
    """Times counted from another zero would silently give wrong tracks, or none."""
    start, end = span or (0, 0)
    for path, times in clocks.items():
        if len(times) and start < end and (times[-1] < start - _SLACK_US or times[0] > end + _SLACK_US):
            raise InputError(
                f"the times in {path} ({times[0]} to {times[-1]} µs) are not on the clock of {recording} "
                f"({start} to {end} µs)"
            )
