"""Scoring box files, and a folder of them against a data set."""

from pathlib import Path

from numpy.typing import ArrayLike
from tqdm import tqdm

from spikemot_snn.boxes import is_mot_file, read_boxes
from spikemot_snn.errors import InputError
from spikemot_snn.evaluation.scores import Scores, combine
from spikemot_snn.evaluation.sequence import evaluate
from spikemot_snn.files import PathLike


def evaluate_files(
    labels: PathLike,
    tracks: PathLike,
    *,
    ignore: ArrayLike | None = None,
    times: ArrayLike | None = None,
    fps: float | None = None,
    any_class: bool = False,
) -> Scores:
    """`evaluate` on two box files. The frames of a MOTChallenge file are at `fps` if given, or else at `times`."""
    if times is None and is_mot_file(labels) and is_mot_file(tracks):
        # Frame answers to frame, so their times do not matter.
        label_rows, track_rows = read_boxes(labels, fps=1), read_boxes(tracks, fps=1)
        times = [*label_rows["t"], *track_rows["t"]]
    else:
        label_rows, track_rows = (read_boxes(path, times=None if fps else times, fps=fps) for path in (labels, tracks))
    return evaluate(label_rows, track_rows, ignore=ignore, times=times, any_class=any_class)


def evaluate_dataset(
    dataset: PathLike,
    tracks: PathLike,
    *,
    split: str | None = None,
    layout: str | None = None,
    ignore: ArrayLike | None = None,
    times: ArrayLike | None = None,
    fps: float | None = None,
    any_class: bool = False,
) -> Scores:
    """Score each sequence against `NAME.txt` in the folder `tracks`, or a single one against that file.

    Each sequence brings its own labelled times and ignored regions; `times` and `ignore` replace them.
    """
    from spikemot_snn.datasets import find_sequences

    sequences = find_sequences(dataset, split, layout=layout)
    if len(sequences) > 1 and not Path(tracks).is_dir():
        raise InputError(f"{dataset} has {len(sequences)} sequences, so {tracks} must be a folder of NAME.txt files")
    files = [_tracks_file(Path(tracks), sequence.name) for sequence in sequences]
    scores = {}
    for sequence, file in zip(
        tqdm(sequences, "scoring", unit="sequence", leave=False, disable=None), files, strict=True
    ):
        frames = sequence.times if times is None else times
        rows = read_boxes(file, times=None if fps else frames, fps=fps)
        regions = sequence.ignore if ignore is None else ignore
        try:
            scores[sequence.name] = evaluate(sequence.labels, rows, ignore=regions, times=frames, any_class=any_class)
        except InputError as error:
            raise InputError(f"{sequence.name}: {error}") from error
    return combine(scores)


def _tracks_file(tracks: Path, name: str) -> Path:
    if not tracks.is_dir():
        return tracks
    for file in (tracks / f"{name}.txt", tracks / f"{name}.csv", tracks / name / "tracks.txt"):
        if file.is_file():
            return file
    raise InputError(f"{tracks} has no {name}.txt; every sequence needs a tracks file, even an empty one")
