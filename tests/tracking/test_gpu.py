"""Every kind of tracker on `cuda`, against the CPU: on a GPU where there is one, and on a stand-in everywhere."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import torch

from spikemot_snn import Tracker
from spikemot_snn.boxes import ltwh
from spikemot_snn.evaluation import evaluate
from spikemot_snn.events import open_recording
from spikemot_snn.fusion import FrameSource, fit_calibration
from spikemot_snn.models.paper import PaperNetwork, PaperSettings
from spikemot_snn.models.weights import save_weights
from spikemot_snn.simulation.street import SIZE

from .simulated_gpu import simulated_gpu

NEEDS_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


@pytest.fixture(params=["simulated", pytest.param("cuda", marks=NEEDS_GPU)])
def on_both(request, monkeypatch):
    """Tracks on the CPU and on `cuda`. The GPU's tracker has been used before, and its `update` equals its `track`."""

    def on_gpu(events, size, **options):
        with Tracker.pretrained(size, device="cuda", **options) as tracker:
            first = tracker.update(events[events.t <= 110_000])
            rows = np.concatenate(list(tracker.track(events)))
        assert len(first) and np.array_equal(first, rows[: len(first)])
        return rows

    def run(events, size=SIZE, **options):
        with Tracker.pretrained(size, device="cpu", **options) as tracker:
            expected = np.concatenate(list(tracker.track(events)))
        if request.param == "cuda":
            return expected, on_gpu(events, size, **options)
        with simulated_gpu(monkeypatch):
            return expected, on_gpu(events, size, **options)

    return run


def assert_close(rows, expected):
    assert len(expected) and np.array_equal(rows[["t", "id"]], expected[["t", "id"]])
    np.testing.assert_allclose(ltwh(rows), ltwh(expected), atol=0.5)


@pytest.mark.parametrize("detect_every", [None, "auto"])
def test_the_shipped_networks_track_as_on_the_cpu(on_both, events, detect_every):
    expected, rows = on_both(events[events.t < 500_000], detect_every=detect_every)
    assert evaluate(expected, rows)["IDF1"] > 90


@pytest.mark.parametrize("backend", ["native", "snntorch", "spikingjelly", "lava-dl", "loihi-emulator"])
def test_each_backend_follows_as_on_the_cpu(on_both, scene, events, backend):
    given = scene.labels[scene.labels["t"] <= 100_000]
    expected, rows = on_both(events[events.t < 200_000], detector=given, backend=backend)
    assert_close(rows, expected)


def test_a_function_gets_the_same_frames(on_both, events):
    def lit(image):
        y, x = np.nonzero(image[..., 2])
        return [[x.mean(), y.mean(), 30, 30]]

    assert_close(*on_both(events[events.t < 200_000], detector=lit, associator="botsort"))


def test_the_paper_preset_follows_as_on_the_cpu(on_both, scene, events, tmp_path):
    torch.manual_seed(0)
    settings = PaperSettings(width=0.06, duration=2)
    save_weights(tmp_path / "tracker.safetensors", PaperNetwork(settings).state_dict(), settings)
    given = scene.labels[(scene.labels["t"] <= 100_000) & (scene.labels["id"] == 1)]
    options = {"detector": given, "weights": tmp_path, "settings": {"min_hits": 1, "confirm": 0}}
    assert_close(*on_both(events[events.t < 130_000], **options))


def test_frames_and_events_are_fused_as_on_the_cpu(on_both, tmp_path):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/frames.py"))
    pairs, recording = example["film"](tmp_path, 0.6)[1], open_recording(tmp_path / "events.h5")
    fit_calibration(pairs, example["FRAME_SIZE"], recording.sensor_size).calibration.save(tmp_path / "rig.json")
    frames = FrameSource(tmp_path / "camera.mov", calibration=tmp_path / "rig.json").open(recording)
    expected, rows = on_both(recording.window(0, 500_000), recording.sensor_size, frames=frames)
    assert evaluate(expected, rows)["IDF1"] > 90


def test_the_tracking_thread_waits_for_the_gpu_only_to_read_a_search(events, monkeypatch):
    with simulated_gpu(monkeypatch) as traffic, Tracker.pretrained(SIZE, device="cuda") as tracker:
        tracker.update(events[events.t < 100_000])
        estimator, searches = tracker.associator.estimator, []
        locate = estimator.locate
        estimator.locate = lambda *arguments: (searches.append(1), locate(*arguments))[1]
        traffic.clear()
        tracker.update(events[(events.t >= 100_000) & (events.t < 300_000)])
    assert traffic["waits"] == len(searches) >= 10


@pytest.mark.parametrize(
    "mistake", [lambda x: x + torch.ones(3), lambda x: x.numpy(), lambda x: torch.ones(4)[x.long()]]
)
def test_the_stand_in_refuses_what_cuda_does(monkeypatch, mistake):
    with simulated_gpu(monkeypatch):
        x = torch.ones(3).to("cuda") * 2
        mistake(x.cpu())
        with pytest.raises((RuntimeError, TypeError), match=r"GPU|cuda"):
            mistake(x)
