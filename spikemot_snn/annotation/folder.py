"""Starting a project in a folder, and coming back to it."""

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spikemot_snn.annotation import sources
from spikemot_snn.annotation.camera import discard_frames, store_frames, stored_camera
from spikemot_snn.annotation.detecting import Detection
from spikemot_snn.annotation.journal import Journal
from spikemot_snn.annotation.project import Project
from spikemot_snn.annotation.proposals import Proposals
from spikemot_snn.boxes import Boxes, make_boxes, read_boxes, write_boxes
from spikemot_snn.boxes.sampling import Times
from spikemot_snn.errors import InputError
from spikemot_snn.events import SUFFIXES, Recording, open_recording, write_events
from spikemot_snn.events.frames import Frames
from spikemot_snn.events.options import ReadOptions
from spikemot_snn.files import PathLike

_DATABASE, _PROPOSALS, _FRAMES = "annotation.sqlite", "proposals.txt", "frames"
_SETTINGS, _DETECTOR = ("settings", 0), ("detector", 0)


@contextmanager
def open_project(
    folder: PathLike,
    recording: Recording | None = None,
    *,
    proposals: Boxes | Detection | None = None,
    labels: Boxes | None = None,
    frames: Frames | None = None,
    times: ArrayLike | None = None,
    every_us: int | None = None,
) -> Iterator[Project]:
    """Start labelling `recording` in `folder`, or carry on with the work that is there.

    Args:
        proposals: Rows, which replace the project's. Or a detector, which runs if the project has no proposals, or
            is the user's own and did not make them.
        labels: Earlier labels for a new project to start with.
        frames: A frame camera's pictures, aligned to the events. The project keeps a copy.
        times: The times to label. By default they are `every_us` apart, or else follow the labels, the frames or the
            proposals, or else are 50 ms apart.
    """
    home = Path(folder)
    if not (home / _DATABASE).exists():
        _check_unused(home, recording)
    with _journal_in(home) as journal:
        if settings := journal.items.get(_SETTINGS):
            recording = recording or _recording_of(home)
            clock = np.array(settings["times"], np.int64)
            asked = clock if times is None and every_us is None else sources.frame_times(recording, times, every_us)
            _check_same(home, settings, recording, labels, same_times=np.array_equal(asked, clock))
            start = {}
        else:
            recording = _check_unused(home, recording)
            rows = None if isinstance(proposals, Detection) else proposals
            clock = sources.frame_times(recording, times, every_us, labels, frames, rows)
            settings = {"name": recording.path.name, "recording": _identity(recording), "labels": _checksum(labels)}
            start = {_SETTINGS: settings | {"times": clock.tolist()}}
            start |= {} if labels is None else sources.imported_labels(labels, clock)
        if frames is not None:
            sources.check_overlap(recording, frames.times, "the frames")
            store_frames(home / _FRAMES, frames, clock, recording.sensor_size)
        fresh = _fresh_proposals(home, journal, recording, clock, proposals, frames)
        # The folder is claimed only now, so that a start which failed can be repeated with other options.
        journal.record(start, None)
        if fresh is not None:
            write_boxes(home / _PROPOSALS, fresh)
            journal.record({_DETECTOR: proposals.fingerprint() if isinstance(proposals, Detection) else None}, None)
        recording = _place_recording(recording, home)
        kept = read_boxes(home / _PROPOSALS) if (home / _PROPOSALS).exists() else make_boxes(0, 0, [])
        camera = stored_camera(home / _FRAMES)
        project = Project(settings["name"], recording, home, journal, Proposals(kept, clock), clock, camera)
        project.picture(0)  # a format without an index builds one now, not at the first key
        try:
            yield project
        finally:
            project.lock.acquire(timeout=10)  # lets an edit in another thread finish


@contextmanager
def _journal_in(home: Path) -> Iterator[Journal]:
    """A start that fails leaves nothing behind."""
    is_new = not home.exists()
    home.mkdir(parents=True, exist_ok=True)
    journal = Journal(home / _DATABASE)
    try:
        yield journal
    finally:
        journal.close()
        if not journal.items:
            (home / _DATABASE).unlink()
            discard_frames(home / _FRAMES)
            if is_new and not any(home.iterdir()):
                home.rmdir()


def _fresh_proposals(
    home: Path,
    journal: Journal,
    recording: Recording,
    times: Times,
    source: Boxes | Detection | None,
    frames: Frames | None,
) -> Boxes | None:
    if isinstance(source, Detection):
        if (home / _PROPOSALS).exists() and source.fingerprint() in (None, journal.items.get(_DETECTOR)):
            return None
        source = source(recording, times, frames)
    return None if source is None else sources.linked_proposals(source, times, recording.sensor_size)


def _identity(recording: Recording) -> list[int]:
    options = recording.options
    return [*recording.sensor_size, recording.start_us, recording.end_us, options.origin, bool(options.rectify)]


def _checksum(rows: Boxes | None) -> int | None:
    return None if rows is None else zlib.crc32(rows.tobytes())


def _check_same(
    home: Path, settings: dict[str, Any], recording: Recording, labels: Boxes | None, *, same_times: bool
) -> None:
    is_own_copy = recording.path.resolve().parent == home.resolve() and recording.path.stem == "events"
    if (_needs_options(recording) or not is_own_copy) and _identity(recording) != settings["recording"]:
        raise InputError(f"{home} holds the labels of another recording, or one read otherwise; choose another --out")
    if not same_times:
        raise InputError(f"{home} was started with other times; leave out --every and --at, or choose another --out")
    if labels is not None and _checksum(labels) != settings["labels"]:
        raise InputError(f"{home} was not started from these labels; leave out --labels, or choose another --out")


def _check_unused(home: Path, recording: Recording | None) -> Recording:
    if recording is None:
        raise InputError(f"{home} is not an annotation project; start one with: spikemot annotate EVENTS --out DIR")
    if home.exists() and not home.is_dir():
        raise InputError(f"{home} is a file, and a project needs a folder")
    for name in ("gt.txt", "times.txt", _PROPOSALS):
        if (home / name).exists():
            advice = ", and pass the file as --labels to carry on from it" if name == "gt.txt" else ""
            raise InputError(f"{home / name} would be overwritten; choose another --out{advice}")
    for path in _recordings_in(home):
        if not path.samefile(recording.path):
            raise InputError(f"{home} holds another recording, {path.name}; choose another --out")
        if _needs_options(recording):
            raise InputError(f"{path} needs options to be read, so a project copies it; choose another --out")
    return recording


def _recordings_in(home: Path) -> list[Path]:
    return [path for suffix in SUFFIXES if (path := home / f"events{suffix}").exists()]


def _recording_of(home: Path) -> Recording:
    for path in _recordings_in(home):
        return open_recording(path)
    raise InputError(f"the recording of {home} has moved; name it once: spikemot annotate EVENTS --out {home}")


def _needs_options(recording: Recording) -> bool:
    return recording.options != ReadOptions()


def _place_recording(recording: Recording, home: Path) -> Recording:
    """Make the folder a sequence that `train` and `eval` read. Returns the quickest way to those events."""
    if not _recordings_in(home):
        for suffix in SUFFIXES:
            if (link := home / f"events{suffix}").is_symlink():  # to a recording that has moved
                link.unlink()
        if _needs_options(recording) or os.name == "nt":  # where links take an administrator
            write_events(home / "events.h5", recording.chunks_with_progress(), recording.sensor_size)
        else:
            (home / f"events{recording.path.suffix.lower()}").symlink_to(recording.path.resolve())
    return _recording_of(home) if _needs_options(recording) else recording
