"""Tracking with frames, end to end, on the shipped weights."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import torch

from spikemot_snn import Tracker
from spikemot_snn.boxes import ltwh, read_boxes
from spikemot_snn.cli import main
from spikemot_snn.evaluation import evaluate
from spikemot_snn.events import open_recording
from spikemot_snn.fusion import FrameSource, fit_calibration, frames_detector
from spikemot_snn.models.yolo import import_ultralytics

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples/frames.py"))


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    """The example's street for 1.5 s. Two people stand from 0.15 to 1.2 s, and the video ends at 1.25 s."""
    folder = tmp_path_factory.mktemp("rig")
    labels, pairs = EXAMPLE["film"](folder, 1.5)
    recording = open_recording(folder / "events.h5")
    fit_calibration(pairs, EXAMPLE["FRAME_SIZE"], recording.sensor_size).calibration.save(folder / "rig.json")
    return (
        folder,
        recording,
        FrameSource(folder / "camera.mov", calibration=folder / "rig.json").open(recording),
        labels,
    )


def test_the_command_follows_still_objects_and_goes_on_after_the_video(rig):
    folder, recording, frames, labels = rig
    words = [recording.path, "--frames", folder / "camera.mov", "--calibration", folder / "rig.json"]
    assert main(["track", *map(str, words), "--out", str(folder / "tracks.txt"), "--device", "cpu"]) == 0
    tracks = read_boxes(folder / "tracks.txt")
    assert set(np.diff(np.unique(tracks["t"]))) == {10_000} and tracks["t"].max() == 1_500_000
    assert evaluate(labels, tracks, any_class=True)["IDF1"] > 70

    standing = labels[np.isin(labels["id"], np.unique(labels["id"])[-2:])]
    assert evaluate(standing, tracks, times=[1_000_000, 1_100_000], any_class=True)["recall"] == 100
    before, after = (set(tracks["id"][tracks["t"] == t_us]) for t_us in (1_200_000, 1_500_000))
    assert len(before & after) >= 4

    with Tracker.pretrained(recording.sensor_size, frames=frames, device="cpu") as tracker:
        events = recording.window(0, 400_000)
        rows = np.concatenate([tracker.update(events[at : at + 997]) for at in range(0, len(events), 997)])
    np.testing.assert_allclose(ltwh(rows), ltwh(tracks[tracks["t"] < 400_000]), atol=0.06)


def test_an_ordinary_yolo_sees_the_aligned_frame(rig, tmp_path):
    _, recording, frames, _ = rig
    ultralytics = import_ultralytics()
    torch.manual_seed(0)
    model = ultralytics.nn.tasks.DetectionModel("yolo11n.yaml", nc=1, verbose=False)
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    model(torch.rand(2, 3, 64, 64))  # with these statistics, its boxes depend on the image
    model.model[-1].cv3[2][-1].bias.data[:], model.names = 0, {0: "person"}
    torch.save({"model": model, "train_args": {}}, tmp_path / "own.pt")

    t_us, frame = list(frames)[3]
    detector = frames_detector(frames, tmp_path / "own.pt", recording.sensor_size, None, 10_000, torch.device("cpu"))
    found = detector.prepare(t_us)()
    expected = ultralytics.YOLO(tmp_path / "own.pt").predict(frame, conf=0.1, device="cpu", verbose=False)[0].boxes
    expected = expected[(expected.xywh[:, 2:] > 0).all(1)]
    assert len(found) > 5 and set(found["class"]) == {1}
    np.testing.assert_allclose(ltwh(found)[:, :2], expected.xyxy[:, :2], atol=1e-3)


def test_frame_options_without_frames_are_refused(rig, capsys):
    assert main(["track", str(rig[1].path), "--frame-rate", "20", "--out", str(rig[0] / "none.txt")]) == 1
    assert "need --frames" in capsys.readouterr().err
