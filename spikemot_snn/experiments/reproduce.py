"""From a DSEC-MOT or FE240hz folder to the columns of the paper's Tables 5 and 6."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from spikemot_snn.config import Table
from spikemot_snn.datasets import Sequence, find_sequences
from spikemot_snn.errors import InputError
from spikemot_snn.evaluation import Scores
from spikemot_snn.experiments.published import COLUMNS, COMBINED, PUBLISHED
from spikemot_snn.experiments.report import markdown
from spikemot_snn.experiments.trials import Trial, track_settings
from spikemot_snn.files import PathLike, atomic_path
from spikemot_snn.ranks import my_share
from spikemot_snn.training.recipes import make_recipe
from spikemot_snn.training.running import train
from spikemot_snn.training.sources import open_data


def reproduce(
    root: PathLike,
    out: PathLike,
    config: Table | None = None,
    *,
    preset: str = "paper",
    coco: PathLike | None = None,
    device: str = "auto",
    **reading: Any,
) -> str | None:
    """Train both networks, track the test split, and write and return `results.md`.

    Each stage goes on where it stopped. Under `torchrun`, the last rank to finish gets the table and the others None.

    Args:
        config: Changes to the preset, in the tables `tracker`, `detector` and `track`.
        coco: An ultralytics `.pt` file for the detector to start from.
    """
    config, out = config or {}, Path(out)
    if coco is not None and Path(coco).suffix != ".pt":
        raise InputError(f"{coco} is not an ultralytics .pt file, such as yolov5su.pt")
    detector, tracker = make_recipe("detector", config, preset, coco), make_recipe("tracker", config, preset)
    trial = Trial(out / "tracks", out, track_settings(tracker.network, config))
    test = papers_test_split(find_sequences(root, "test", **reading))
    find_sequences(root, "train", **reading)  # without that split, `open_data` would take the test one
    data = open_data([root], **reading)
    for recipe in (detector, tracker):
        train(recipe, data, out, device=device)
    for sequence in my_share(test):
        trial.track(sequence, device)
    if not trial.done(test):
        return None
    text = comparison(trial.scores(test), test[0].layout)
    text += "" if coco else "\n\nThe paper's detector started from COCO weights, and this one did not (--coco)."
    with atomic_path(out / "results.md") as scratch:
        scratch.write_text(text + "\n", "utf-8")
    return text


def papers_test_split(test: list[Sequence]) -> list[Sequence]:
    """The paper scores four of FE240hz's test sequences. A folder that lacks any of them is scored whole."""
    names = PUBLISHED.get(test[0].layout, {}).keys() - {COMBINED}
    chosen = [each for each in test if each.name.lower() in names]
    return chosen if chosen and len(chosen) == len(names) else test


def comparison(scores: Scores, layout: str) -> str:
    """Each sequence's scores above the published ones. Totals are compared only if they cover the same sequences."""

    def cells(values: Iterable[float]) -> list[str]:
        return [f"{value:,.{1 if index < 5 else 0}f}" for index, value in enumerate(values)]

    published = dict(PUBLISHED.get(layout, {}))
    if {name.lower() for name in scores.sequences} != published.keys() - {COMBINED}:
        published.pop(COMBINED, None)
    rows = [["sequence", "source", *COLUMNS]]
    for name, own in (*scores.sequences.items(), (COMBINED, scores)):
        rows.append([name, "this run", *cells(own[column] for column in COLUMNS)])
        if name.lower() in published:
            rows.append(["", "paper", *cells(published[name.lower()])])
    note = "" if COMBINED in published else "\n\nThese are not the paper's test sequences, so its total is left out."
    return markdown(rows, 2) + note
