"""Data sets and awkward recordings, through `spikemot track`."""

import json

import numpy as np
import pytest
import trackeval

from spikemot_snn.boxes import make_boxes, read_boxes, write_boxes
from spikemot_snn.cli import main

from . import builders

DAY_US = 86_400_000_000


def detections(made):
    return make_boxes(made.times.repeat(made.boxes.shape[1]), -1, made.boxes, 1, 0.9)


def test_trackevals_own_loader_reads_a_data_set_tracked_in_the_mot_format(tmp_path, capsys):
    clips = builders.plain(tmp_path / "data", (128, 128), frames=12)
    for name, made in clips.items():
        write_boxes(tmp_path / f"found/{name}.txt", detections(made))
        lines = (",".join(map(str, (n + 1, *row, 1, 1, 1))) for n, _, *row in made.rows())
        builders.write_lines(tmp_path / f"truth/{name}/gt/gt.txt", lines)
    out, found = str(tmp_path / "ours/data"), str(tmp_path / "found")
    assert (
        main(["track", str(tmp_path / "data"), "--out", out, "--format", "mot", "--detections", found, "--at", found])
        == 0
    )
    folders = {"GT_FOLDER": str(tmp_path / "truth"), "TRACKERS_FOLDER": str(tmp_path), "TRACKERS_TO_EVAL": ["ours"]}
    loader = trackeval.datasets.MotChallenge2DBox(
        folders | {"SKIP_SPLIT_FOL": True, "SEQ_INFO": dict.fromkeys(clips, 12)}
    )
    data = loader.get_preprocessed_seq_data(loader.get_raw_seq_data("ours", "yard"), "pedestrian")
    theirs = 100 * trackeval.metrics.HOTA().eval_sequence(data)["HOTA"].mean()
    capsys.readouterr()
    assert main(["eval", str(tmp_path / "data"), out, "--any-class", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["sequences"]["yard"]["HOTA"] == pytest.approx(theirs) and theirs > 50


def test_awkward_recordings_give_the_clean_ones_tracks(tmp_path):
    made, rng = builders.clip((128, 128), frames=8, per_frame=1000), np.random.default_rng(0)

    def track(events, *shifts):
        shifted, found = [events.copy() for _ in shifts], [detections(made) for _ in shifts]
        for part, shift in zip([*shifted, *found], shifts * 2, strict=True):
            part["t"] += shift
        np.savez(tmp_path / "a.npz", events=np.concatenate(shifted), width=128, height=128)
        write_boxes(tmp_path / "found.txt", np.concatenate(found))
        words = ["--out", str(tmp_path / "tracks.txt"), "--detections", str(tmp_path / "found.txt")]
        assert main(["track", str(tmp_path / "a.npz"), *words]) == 0
        rows = read_boxes(tmp_path / "tracks.txt")
        rows["t"] -= shifts[0]
        return rows

    clean = track(made.events, 0)
    assert set(clean["id"]) == {1, 2}
    shuffled = made.events[np.argsort(made.events["t"] // 1000 + rng.random(len(made.events)))]
    twice = track(shuffled, builders.UNIX_US, builders.UNIX_US + DAY_US)
    assert np.array_equal(twice[: len(clean)], clean)
    assert set(twice["id"][twice["t"] > DAY_US]) == {3, 4} and len(twice) < 10 * len(clean)
