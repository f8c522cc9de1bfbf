import numpy as np
import pytest
import torch

from spikemot_snn import Tracker
from spikemot_snn.datasets import find_sequences
from spikemot_snn.errors import InputError
from spikemot_snn.evaluation import evaluate
from spikemot_snn.events import bin_events
from spikemot_snn.models.paper import PaperSettings
from spikemot_snn.models.weights import load_weights
from spikemot_snn.tracking.paper import paper_estimator, read_score_maps
from spikemot_snn.training.recipes import make_recipe
from spikemot_snn.training.running import train
from spikemot_snn.training.sources import open_data

from .scenes import PERIOD_US, SIDE, SIZE, write_squares

NARROW = {"width": 0.06, "duration": 2, "tau_s": 1}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A narrow preset that has learnt, and a control that has only gathered batch norm's statistics."""
    folder = tmp_path_factory.mktemp("squares")
    for seed in range(4):
        write_squares(folder / f"train/{seed}", seed)
    np.save(folder / "centres.npy", write_squares(folder / "test/new", 9))
    for name, rate, steps in (("learnt", 1e-2, 50), ("control", 1e-9, 20)):
        config = {"train": {"steps": steps, "learning_rate": rate, "workers": 0}, "network": NARROW}
        train(make_recipe("tracker", config, "paper"), open_data([folder]), folder / name, device="cpu")
    return folder


def estimator(folder, backend="native"):
    weights = load_weights(folder / "tracker.safetensors", PaperSettings)
    return paper_estimator(*weights, SIZE, backend, torch.device("cpu"))


def follow(folder, name, backend="native", slices=40):
    """With one template each and no detector: the mean error in pixels, and confidences on and off the objects."""
    centres, recording = np.load(folder / "centres.npy"), find_sequences(folder, "test")[0].recording
    voxel = torch.from_numpy(bin_events(recording.window(0, 10**6), SIZE, 0, PERIOD_US, slices))
    follower, boxes, figures = (
        estimator(folder / name, backend),
        np.hstack([centres[1], np.full((3, 2), SIDE)]) * 1.0,
        [],
    )
    for index, counts in enumerate(voxel):
        follower.observe(counts)
        if index == 1:
            templates = follower.templates(boxes)
        elif index % 3 == 1:
            boxes, _, confidence = follower.locate(templates, boxes)
            empty = follower.locate(templates[:1], np.array([[80.0, 60, SIDE, SIDE]])).confidence
            figures.append([np.hypot(*(boxes[:, :2] - centres[index]).T).mean(), confidence.mean(), empty[0]])
    return np.mean(figures, 0)


def test_a_narrow_preset_learns_to_follow_objects_that_it_was_not_trained_on(folder):
    error, on_objects, on_background = follow(folder, "learnt")
    assert error < 4 < 8 < follow(folder, "control")[0]  # each square travels 90 pixels
    assert on_objects > on_background + 0.1


def test_another_librarys_neurons_give_the_same_estimates_and_a_chip_is_refused(folder):
    pytest.importorskip("snntorch")
    assert follow(folder, "learnt", "snntorch", 5) == pytest.approx(follow(folder, "learnt", "native", 5))
    with pytest.raises(InputError, match="GELU"):
        estimator(folder / "learnt", "lava")


def test_the_tracker_takes_the_preset_from_the_weights_and_bridges_sparse_detections(folder):
    sequence = find_sequences(folder, "test")[0]
    labels = sequence.labels[(sequence.labels["t"] >= 20_000) & (sequence.labels["t"] <= 250_000)]
    detections = labels[np.isin(labels["t"], [20_000, 30_000, 40_000, 200_000])]
    with Tracker.pretrained(SIZE, weights=folder / "learnt", detector=detections, device="cpu") as tracker:
        rows = np.concatenate(list(tracker.track([sequence.recording.window(0, 250_000)])))
    assert np.unique(rows["t"]).tolist() == list(range(40_000, 250_001, 10_000))  # from the third detection on
    scores = evaluate(labels, rows)
    assert (scores["FP"], scores["FN"], scores["IDSW"]) == (0, 6, 0)


def test_a_score_map_is_read_at_the_middle_of_its_plateau_and_the_nearer_of_two():
    scores = np.full((2, 17, 17), -9.0)
    scores[0, 5:7, 11], scores[1, 8, [0, 10]] = 2, 0
    shifts, confidence = read_score_maps(scores)
    np.testing.assert_allclose(shifts, [[3, -2.5], [2, 0]], atol=0.01)
    assert confidence == pytest.approx([1 / (1 + np.exp(-2)), 0.5])
