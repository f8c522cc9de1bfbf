import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from spikemot_snn.cli import main
from spikemot_snn.datasets import find_sequences
from spikemot_snn.evaluation import combine, evaluate, evaluate_dataset
from spikemot_snn.experiments.published import COLUMNS, COMBINED, PUBLISHED
from spikemot_snn.experiments.report import plot, tables
from spikemot_snn.experiments.reproduce import comparison, papers_test_split
from spikemot_snn.experiments.sweep import plan
from spikemot_snn.experiments.trials import public_detections
from spikemot_snn.models.paper import PaperSettings
from spikemot_snn.models.settings import StreamingSettings
from spikemot_snn.models.weights import load_weights
from spikemot_snn.tracking import parts
from spikemot_snn.training.recipes import make_recipe

from ..datasets import builders

TINY_PAPER = """
[tracker.network]
width = 0.02
duration = 2
[tracker.train]
steps = 1
batch = 2
workers = 0
[detector.network]
architecture = "yolov5n"
[detector.train]
steps = 1
batch = 2
memory = 0
workers = 0
"""
TINY_SWEEP = """
[train]
steps = 1
batch = 2
crop = 32
fresh = 0
memory = 2
workers = 0
[sweep]
seeds = [5]
backbone = ["cnn", "srm"]
threshold = [1, 2]
duration = [4]
granularity = [20]
interval = [50, 150]
"""


def cells(table):
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines() if line.startswith("|")]


@pytest.mark.parametrize(("build", "name"), [(builders.dsec_mot, "zurich_city_00_b"), (builders.fe240hz, "dog_motion")])
def test_the_recipe_goes_from_a_data_sets_folder_to_the_papers_columns(tmp_path, capsys, monkeypatch, build, name):
    build(tmp_path / "data", **({"frames": 48} if name == "dog_motion" else {}))
    if name == "dog_motion":
        (tmp_path / "data/test/star").rename(tmp_path / "data/test" / name)
        # One step teaches a detector nothing. Here the labels stand in for it, so that there are tracks to score.
        labels = find_sequences(tmp_path / "data", "test")[0].labels
        monkeypatch.setattr(
            parts, "YoloDetector", lambda *_: parts.GivenDetections(labels[labels["t"] % 6 == labels["t"][0] % 6])
        )
    (tmp_path / "tiny.toml").write_text(TINY_PAPER + "[track]\nconfirm = 0\n")
    words = ["reproduce", tmp_path / "data", "--out", tmp_path / "out", "--config", tmp_path / "tiny.toml"]
    assert main([*map(str, words), "--device", "cpu"]) == 0
    printed = capsys.readouterr().out
    header, _, own, paper, total = cells(printed)
    scores = evaluate_dataset(tmp_path / "data", tmp_path / "out/tracks", split="test")
    assert header[2:] == ["HOTA", "DetA", "AssA", "MOTA", "IDF1", "FN", "FP", "IDSW"]
    assert own[0] == name and own[2:] == total[2:]
    assert list(map(float, own[2:])) == pytest.approx([scores[column] for column in COLUMNS], abs=0.051)
    assert paper[2] == {"zurich_city_00_b": "47.0", "dog_motion": "89.0"}[name]
    assert scores["HOTA"] > 20 or name != "dog_motion"
    assert (tmp_path / "out/results.md").read_text("utf-8") == printed and "did not (--coco)" in printed
    assert load_weights(tmp_path / "out/tracker.safetensors", PaperSettings)[1].duration == 2


def test_the_published_counts_add_up_to_their_totals():
    for rows in PUBLISHED.values():
        sequences = [values[5:] for name, values in rows.items() if name != COMBINED]
        assert tuple(map(sum, zip(*sequences, strict=True))) == rows[COMBINED][5:]


def test_the_published_total_stands_beside_a_total_of_the_same_sequences_only(tmp_path):
    builders.fe240hz(tmp_path)
    names = ["airplane", "bike_hdr", "dog_motion", "elephant_motion"]
    for name in names:
        shutil.copytree(tmp_path / "test/star", tmp_path / "test" / name)
    test = papers_test_split(find_sequences(tmp_path, "test"))
    assert [each.name for each in test] == names
    perfect = evaluate(test[0].labels, test[0].labels)
    whole, part = (cells(comparison(combine(dict.fromkeys(some, perfect)), "fe108")) for some in (names, names[:3]))
    assert [row[:3] for row in whole[-2:]] == [[COMBINED, "this run", "100.0"], ["", "paper", "87.4"]]
    assert part[-1][0] == COMBINED


def test_one_command_sweeps_every_factor_and_repeats_no_work(tmp_path, capsys, monkeypatch):
    builders.plain(tmp_path, size=(96, 96), frames=12)
    monkeypatch.chdir(tmp_path)
    shutil.copy("test/street/gt.txt", "test/street/det.txt")
    Path("tiny.toml").write_text(TINY_SWEEP)
    words = ["--test", ".", "--out", "out", "--config", "tiny.toml", "--device", "cpu"]
    for refused, message in (
        (["--public", "1"], "not fully trained"),
        ([".", "--detector", "no.pt"], "does not exist"),
    ):
        assert main(["ablate", *refused, *words]) == 1
        assert message in capsys.readouterr().err
    assert main(["ablate", ".", *words, "--public", "1"]) == 0
    assert capsys.readouterr().out == Path("out/results.md").read_text("utf-8")
    trained = {
        path.parts[2]: load_weights(path, StreamingSettings)[1] for path in Path("out").glob("*/*/*/*.safetensors")
    }
    assert trained == {
        "base": StreamingSettings(),
        "backbone-cnn": StreamingSettings(neuron="cnn"),
        "threshold-2": StreamingSettings(threshold=2),
        "duration-4": StreamingSettings(memory=4),
        "granularity-20": StreamingSettings(slice_us=20_000),
    }
    hota = pd.read_csv("out/results.csv").set_index(["factor", "value"])["HOTA"]
    direct = evaluate_dataset(".", "out/runs/base/seed-5/tracks", split="test")["HOTA"]
    assert hota["backbone", "srm"] == hota["threshold", "1"] == pytest.approx(direct, abs=1e-3)
    assert len(hota) == 8 and hota["interval", "50"] > hota["interval", "150"]
    assert len(list(Path("out").glob("*.png"))) == 5

    def took(*more):
        assert main(["ablate", *words, "--sweep", "threshold", *more]) == 0
        return json.loads(Path("out/runs/base/seed-5/tracks/street.json").read_text())["took"]

    first = json.loads(Path("out/runs/base/seed-5/tracks/street.json").read_text())["took"]
    assert first == took("--public", "1") != took("--public", "2")


def test_the_paper_presets_duration_is_that_of_its_voxel():
    points = plan(make_recipe("tracker", preset="paper"), {"sweep": {"seeds": [0]}}, ["duration"])
    assert [point.recipe.network.duration for point in points] == [10, 30, 50, 100] and points[-1].run == "base/seed-0"


def test_public_detections_are_thinned_by_frame_even_where_a_frame_has_none(tmp_path):
    builders.plain(tmp_path, frames=7)
    lines = (tmp_path / "test/street/gt.txt").read_text().splitlines()
    builders.write_lines(tmp_path / "test/street/det.txt", lines[:2] + lines[4:])
    rows = public_detections(find_sequences(tmp_path, "test")[0], 3)
    assert sorted(set(rows["t"])) == [50_000, 200_000, 350_000]


def test_tables_and_plots_give_the_mean_and_the_spread_over_seeds():
    scores = {name: [1.0, 2.0, 6.0, 5.0] for name in ("HOTA", "DetA", "AssA", "MOTA", "IDF1", "IDSW", "speed")}
    results = pd.DataFrame({"factor": "threshold", "value": ["10", "10", "10", "0.1"], **scores})
    assert [row[:2] for row in cells(tables(results))[2:]] == [["10", "3.0 ± 2.6"], ["0.1", "5.0"]]
    assert plot("threshold", results).axes[0].lines[1].get_xydata().tolist() == [[0.1, 5], [10, 3]]
