from dataclasses import replace
from pathlib import Path

import pytest
import torch

from spikemot_snn.cli import main
from spikemot_snn.config import changed, read_config
from spikemot_snn.errors import InputError
from spikemot_snn.experiments.sweep import plan
from spikemot_snn.experiments.trials import track_settings
from spikemot_snn.models.settings import DetectorSettings, StreamingSettings
from spikemot_snn.models.streaming import StreamingNetwork
from spikemot_snn.models.weights import SHIPPED, load_weights
from spikemot_snn.models.yolo import build_yolo
from spikemot_snn.tracking.settings import PAPER_MATCHER, TrackSettings
from spikemot_snn.training.checkpoints import read_checkpoint
from spikemot_snn.training.recipes import make_recipe
from spikemot_snn.training.running import make_task, train_tracker
from spikemot_snn.training.samples import Clips
from spikemot_snn.training.sources import open_data

from ..datasets import builders

RECIPES = Path(__file__).parents[2] / "recipes"
QUICK = "[train]\nbatch = 2\nmemory = 2\ncrop = 48\nworkers = 0\nval_clips = 2\n"


@pytest.fixture
def own(tmp_path, monkeypatch):
    """A user's recordings, `yard` and `street`, in no split, and `quick.toml`."""
    builders.plain(tmp_path, size=(96, 96))
    (tmp_path / "train/yard").rename(tmp_path / "yard")
    (tmp_path / "test/street").rename(tmp_path / "street")
    (tmp_path / "quick.toml").write_text(QUICK)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def train(*words):
    return main(["train", "tracker", "--config", "quick.toml", "--device", "cpu", *words])


def test_the_paper_preset_learns_as_section_5_3_2_says():
    tracker, detector = (make_recipe(part, preset="paper") for part in ("tracker", "detector"))
    assert (tracker.train.epochs, tracker.train.batch, tracker.train.weight_decay) == (50, 4, 1e-4)
    assert [tracker.train.learning_rate * tracker.train.rate(0, end) for end in (0, 1)] == pytest.approx([1e-3, 1e-4])
    assert (tracker.network.duration, tracker.network.slice_us) == (100, 10_000)
    assert (detector.train.epochs, detector.train.batch, detector.network.encoding) == (100, 16, "red-green")


def test_the_papers_recipe_file_states_the_presets_own_values():
    config = read_config(RECIPES / "paper.toml")
    for part in ("detector", "tracker"):
        assert (recipe := make_recipe(part, config, "paper")) == make_recipe(part, preset="paper")
    assert track_settings(recipe.network, config) == PAPER_MATCHER


def test_the_ablations_recipe_file_plans_four_backbones_with_three_seeds_and_one_budget():
    config = read_config(RECIPES / "ablation.toml")
    points = plan(make_recipe("tracker", config), config)
    assert len({(point.recipe.network.neuron, point.recipe.train.seed) for point in points}) == len(points) == 12
    assert len({replace(point.recipe.train, seed=0) for point in points}) == 1


def test_fine_tuning_holds_the_statistics_unless_the_network_changes():
    assert make_recipe("tracker", start=SHIPPED).train.freeze_norm
    assert not make_recipe("tracker", {"network": {"neuron": "lif"}}, start=SHIPPED).train.freeze_norm


def test_a_later_length_replaces_an_earlier_one():
    recipe = make_recipe("tracker", {"train": {"minutes": 3}, "tracker": {"train": {"steps": 1e3}}}, "paper")
    assert (recipe.train.steps, recipe.train.epochs, recipe.train.minutes) == (1000, None, None)


def test_nested_settings_change_one_field_and_keep_the_rest():
    settings = changed(PAPER_MATCHER, {"filter": {"drift": 1}}, "track")
    assert settings == replace(PAPER_MATCHER, filter=replace(TrackSettings().filter, drift=1.0))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[train]\nlearnig_rate = 1", "did you mean learning_rate"),
        ("[train]\nbatch = '4'", "must be a whole number, not '4'"),
        ("[train]\nbatch = 0", "batch must be above 0"),
        ("[train]\nlearning_rate = nan", "must be a number"),
        ("[train]\nsteps = 5\nepochs = 2", "both steps and epochs"),
        ("[train]\npairs = [0.5, 0.5, 0.5, 0.5]", "add up to 1"),
        ("[train]\nprecision = 'half'", "one of auto"),
        ("[network]\nchannels = 8", "must be a list"),
        ("[network]\nthreshold = -1", "threshold"),
        ("[tracker]\nbatch = 4", "not one of the tables"),
        ("steps = 4", "not one of the tables"),
        ("[train]\nbatch: 4", "line 2"),
    ],
)
def test_a_bad_setting_gets_one_line_before_anything_is_written(own, capsys, text, message):
    Path("quick.toml").write_text(text)
    assert train("yard", "--out", "out") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and not Path("out").exists()


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("9000000000,1,5,5,20,20,0", "mostly outside"),
        ("50000,1,0.5,0.5,0.2,0.2,0", "not in pixels"),
        ("50000,1,500,5,20,20,0", "not in pixels"),
        ("50000,-1,5,5,20,20,0", "without an identity"),
        ("", "no labels"),
    ],
)
def test_labels_that_would_teach_nonsense_are_refused(own, row, message):
    Path("yard/gt.txt").write_text(row)
    with pytest.raises(InputError, match=message):
        open_data(["yard"])


def test_a_data_sets_test_split_is_never_trained_on(tmp_path):
    builders.dsec_mot(tmp_path)
    assert [each.name for each in open_data([tmp_path]).sequences] == ["interlaken_00_a"]
    assert [each.name for each in open_data([tmp_path], ("val", "test")).sequences] == ["zurich_city_00_b"]


def test_fine_tuning_starts_from_the_shipped_weights_and_a_folder_belongs_to_one_run(own, capsys):
    assert train("yard", "--out", "out", "--fine-tune", "--steps", "2") == 0
    shipped, tuned = (
        load_weights(folder / "tracker.safetensors", StreamingSettings) for folder in (SHIPPED, own / "out")
    )
    change = (tuned[0]["backbone.blocks.0.conv.weight"] - shipped[0]["backbone.blocks.0.conv.weight"]).abs().max()
    assert 0 < change < 1e-3 and tuned[1] == shipped[1]
    for words, message in (
        (("yard", "--fine-tune", "--steps", "3"), "steps was 2, and is now 3"),
        (("street", "yard", "--fine-tune", "--steps", "2"), "the data was 12 boxes"),
        (("yard", "--steps", "2"), "other settings"),
        (("yard", "--val", "yard"), "cannot also be held out"),
        (("yard", "--fine-tune", "--preset", "paper"), "holds the streaming preset"),
    ):
        assert train(*words, "--out", "out") == 1
        assert message in capsys.readouterr().err


def test_training_with_another_librarys_layers_gives_the_same_weights(own):
    pytest.importorskip("snntorch")
    assert train("yard", "--out", "hosted", "--steps", "2", "--backend", "snntorch") == 0
    recipe = make_recipe("tracker", read_config("quick.toml")).changed({"train": {"steps": 2}})
    train_tracker(["yard"], "native", recipe, device="cpu")
    native, hosted = (
        load_weights(f"{name}/tracker.safetensors", StreamingSettings)[0] for name in ("native", "hosted")
    )
    torch.testing.assert_close(hosted, native)


def test_a_tracker_cannot_learn_from_one_frame(own, capsys):
    Path("yard/gt.txt").write_text("50000,1,5,5,20,20,0")
    assert train("yard", "--out", "out") == 1
    assert "two frames" in capsys.readouterr().err


def test_epochs_count_the_labels_and_validation_logs_firing_rates(own, capsys):
    assert train("yard", "--val", "street", "--out", "out", "--epochs", "0.5") == 0
    assert read_checkpoint("out/tracker.checkpoint")["global_step"] == 3  # 12 boxes, 2 a step
    assert "validation loss" in capsys.readouterr().out
    (log,) = Path("out/logs/tracker").glob("events.*")
    assert b"val/firing_rate/3" in log.read_bytes()


def test_the_streaming_preset_takes_the_papers_sampler_and_loss_and_chunks(tmp_path):
    builders.plain(tmp_path, size=(128, 96), frames=25)

    def figures(**settings):
        recipe = make_recipe("tracker", {"train": {"crop": 96, "freeze_norm": True, **settings}})
        task = make_task(recipe).eval()
        task.network.head.vote.weight.data[0] = task.network.head.vote.bias.data[0] = 0  # every score is 0
        return task.loss(Clips(task.samples, open_data([tmp_path]).clips, (0,))[0])[1]

    # Equation 6 for scores of 0, where every pair is negative; with positive ones, equation 5 weighs twice that.
    half = 0.5 * torch.tensor(2.0).log().item()
    assert figures(loss="paper", pairs=[0, 0, 1, 0])["score_map"].item() == pytest.approx(half)
    assert figures(loss="siamfc", pairs=[1, 0, 0, 0])["score_map"].item() > 1.7 * half
    assert figures(chunk=5)["position"].item() == pytest.approx(figures()["position"].item(), rel=1e-4)


def test_a_detector_starts_from_the_layers_that_fit_in_an_ultralytics_file(tmp_path):
    coco = build_yolo(DetectorSettings("yolov5n", classes=(79,)), 3)
    torch.save({"model": coco}, tmp_path / "coco.pt")
    recipe = make_recipe("detector", {"network": {"architecture": "yolov5n"}}, "paper", tmp_path / "coco.pt")
    network = make_task(recipe).network
    assert network.model[9].cv2.conv.weight.equal(coco.model[9].cv2.conv.weight) and network.model[-1].nc == 7
    with pytest.raises(InputError, match="is not a yolo11n"):
        make_task(make_recipe("detector", start=tmp_path / "coco.pt"))


def test_weights_that_do_not_fit_the_changed_network_are_refused():
    recipe = make_recipe("tracker", {"network": {"head_channels": 3}}, start=SHIPPED)
    with pytest.raises(InputError, match="does not fit"):
        make_task(recipe)
    assert isinstance(
        make_task(make_recipe("tracker", {"network": {"grid": 640}}, start=SHIPPED)).network, StreamingNetwork
    )
