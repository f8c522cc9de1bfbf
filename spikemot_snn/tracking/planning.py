"""Which files a run of `spikemot track` reads and writes. Mistakes are found here, before any long work."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from spikemot_snn import datasets
from spikemot_snn.errors import InputError
from spikemot_snn.fusion import FrameSource

LABELLED = Path("labels")
"""In place of a file of times: the sequence's labelled times."""


@dataclass(frozen=True)
class Job:
    """One recording, the files that go with it, and the files to write."""

    sequence: datasets.Sequence
    out: Path
    video: Path | None = None
    at: Path | None = None
    detections: Path | None = None
    frames: FrameSource | None = None
    format: str = "events"


def plan_jobs(
    inputs: Sequence[Path],
    out: Path,
    video: Path | None = None,
    at: Path | None = None,
    detections: Path | None = None,
    split: str | None = None,
    frames: FrameSource | None = None,
    format: str = "events",
    keep: Sequence[Path | None] = (),
    **reading: Any,
) -> list[Job]:
    """The jobs for recordings and data sets. With more than one, `out` and `video` are folders.

    `at` and `detections` may also be a folder of `NAME.txt`, or the name of a file in each sequence's own folder.
    `keep` names other inputs, which must not be overwritten either.
    """
    sequences = [found for path in inputs for found in datasets.find_sequences(path, split, labelled=False, **reading)]
    names = [sequence.name for sequence in sequences]
    if len(set(names)) < len(names):
        raise InputError(f"two recordings are called {max(names, key=names.count)}, so their tracks would share a file")
    if len(sequences) > 1 and frames and (frames.path or frames.times):
        raise InputError("those frames belong to one recording; a bare --frames takes each recording's own")
    folders = all(path.is_dir() for path in inputs)
    if at is None and format == "mot" and folders and all(sequence.labels_path for sequence in sequences):
        at = LABELLED  # TrackEval takes frame n for the n-th labelled one

    def target(path: Path, name: str, suffix: str) -> Path:
        if len(sequences) > 1 and path.suffix.lower() in (suffix, ".csv") and not path.is_dir():
            raise InputError(f"there are {len(sequences)} recordings, so name a folder in place of {path}")
        return (
            path / f"{name}{suffix}" if len(sequences) > 1 or (folders and not path.suffix) or path.is_dir() else path
        )

    jobs = [
        Job(
            each,
            target(out, each.name, ".txt"),
            video and target(video, each.name, ".mp4"),
            at if at in (None, LABELLED) else at and _file_of(each, at),
            detections and _file_of(each, detections),
            frames,
            format,
        )
        for each in sequences
    ]
    _check_targets(jobs, keep)
    return jobs


def _file_of(sequence: datasets.Sequence, path: Path) -> Path:
    found = path / f"{sequence.name}.txt" if path.is_dir() else path
    if not found.exists() and not path.is_absolute():
        found = sequence.beside(str(path)) or found
    if not found.exists():
        raise InputError(f"{found} does not exist, and {sequence.name} has no such file of its own")
    return found


def _check_targets(jobs: Sequence[Job], keep: Sequence[Path | None]) -> None:
    """Refuse what would fail after the long work, or would overwrite an input."""
    read = [(job.sequence.events_path, job.at, job.detections, job.frames and job.frames.path) for job in jobs]
    labels = [job.sequence.labels_path for job in jobs]
    taken = {Path(path).resolve() for paths in (*read, labels, keep) for path in paths if path}
    for job in jobs:
        job.sequence.recording  # noqa: B018 (reads its header)
        if job.video:
            from spikemot_snn.drawing import check_video_path

            check_video_path(job.video)
        for path in filter(None, (job.out, job.video)):
            if path.resolve() in taken:
                raise InputError(f"writing {path} would overwrite another file of this run; choose another name")
            taken.add(path.resolve())
