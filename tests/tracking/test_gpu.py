"""Every kind of tracker on `cuda`, against the CPU: on a GPU where there is one, and on a stand-in everywhere."""

import runpy
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

from spikemot_snn import InputError, Tracker
from spikemot_snn.boxes import ltwh
from spikemot_snn.evaluation import evaluate
from spikemot_snn.events import Slicer, open_recording
from spikemot_snn.fusion import FrameSource, fit_calibration
from spikemot_snn.models.paper import PaperNetwork, PaperSettings
from spikemot_snn.models.weights import save_weights
from spikemot_snn.simulation.street import SIZE
from spikemot_snn.tracking import slicers

from .simulated_gpu import simulated_gpu

NEEDS_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


@pytest.fixture(params=["simulated", pytest.param("cuda", marks=NEEDS_GPU)])
def gpu(request, monkeypatch):
    """Makes a context in which there is a GPU."""
    return nullcontext if request.param == "cuda" else partial(simulated_gpu, monkeypatch)


@pytest.fixture
def on_both(gpu):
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
        with gpu():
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


@pytest.mark.parametrize("pool", [1, 2, 3])
def test_the_device_bins_as_the_host_does(gpu, monkeypatch, pool):
    monkeypatch.setattr(slicers, "_LISTED", 97)
    rng, size = np.random.default_rng(pool), (13, 7)
    table = rng.integers((40_000, *size, 2), size=(4000, 4))
    table[:, 0] = np.sort(table[:, 0]) + rng.integers(-300, 300, len(table))  # some come late
    table[::4, 1:3], table[1::9, 1:3] = (3, 2), (4, 2)  # two hot pixels side by side
    table[100:700] = table[100]  # more than a cell holds
    chunks = np.split(table, np.sort(rng.integers(len(table), size=30)))
    expected, unmuted = (
        [*slicer.feed(table), *slicer.flush()]
        for slicer in (Slicer(size, 1000, pool), Slicer(size, 1000, pool, mute_hot_pixels=False))
    )
    assert max(piece.counts.max() for piece in expected) == 255 and expected[20].counts.sum() < unmuted[20].counts.sum()
    with gpu():
        slicer = slicers.DeviceSlicer(size, 1000, pool, torch.device("cuda"))
        found = [*(piece for chunk in chunks for piece in slicer.feed(chunk)), *slicer.flush()]
        for (end_us, counts), piece in zip(found, expected, strict=True):
            assert end_us == piece.end_us and counts.device.is_cuda
            assert np.array_equal(counts.host, piece.counts) and torch.equal(counts.device.cpu(), counts.host)
        with pytest.raises(InputError, match="outside the 13x7 sensor"):
            list(slicer.feed(np.array([[50_000, 13, 0, 1]])))


def test_the_tracking_thread_waits_for_the_gpu_only_to_read_a_search(events, monkeypatch):
    with simulated_gpu(monkeypatch) as traffic, Tracker.pretrained(SIZE, device="cuda") as tracker:
        estimator, searches = tracker.associator.estimator, []
        locate = estimator.locate
        estimator.locate = lambda *arguments: (searches.append(1), locate(*arguments))[1]
        pieces = tracker.track(events[events.t < 300_000])
        next(pieces)  # This also starts the stream, which waits.
        traffic.clear()
        searches.clear()
        list(pieces)
    assert traffic["waits"] - 1 == len(searches) >= 10  # The last slice is closed on this thread.


@pytest.mark.parametrize(("device", "message"), [("cuda:99", "torch finds only"), ("cuda:x", "is not a device")])
def test_a_gpu_that_is_not_there_is_named(gpu, device, message):
    with gpu(), pytest.raises(InputError, match=message):
        Tracker.pretrained(SIZE, device=device)


@pytest.mark.parametrize(
    "mistake", [lambda x: x + torch.ones(3), lambda x: x.numpy(), lambda x: torch.ones(4)[x.long()]]
)
def test_the_stand_in_refuses_what_cuda_does(monkeypatch, mistake):
    with simulated_gpu(monkeypatch):
        x = torch.ones(3).to("cuda") * 2
        mistake(x.cpu())
        with pytest.raises((RuntimeError, TypeError), match=r"GPU|cuda"):
            mistake(x)
