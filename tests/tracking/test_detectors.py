"""A user's own detector."""

import numpy as np
import pytest
import torch

from spikemot_snn import InputError, Tracker
from spikemot_snn.boxes import iou, ltwh
from spikemot_snn.detection.frames import TraceFrames
from spikemot_snn.detection.yolo import YoloDetector, decode, ultralytics_function
from spikemot_snn.events import Events, bin_events
from spikemot_snn.models.settings import DetectorSettings
from spikemot_snn.models.weights import find_weights, load_weights
from spikemot_snn.models.yolo import build_yolo

CPU = torch.device("cpu")
ON_AND_OFF = Events(*(np.array(column) for column in ([1000, 2000, 120_000], [5, 7, 0], [3, 4, 0], [1, 0, 0])))


def with_function(function):
    with Tracker.pretrained((64, 48), detector=function, settings={"siamese": False}) as tracker:
        return tracker.update(ON_AND_OFF)


def test_a_function_gets_bgr_with_on_events_in_red_every_50_ms():
    images = []
    rows = with_function(lambda image: images.append(image) or [[10, 12, 20, 22, 4, 0.9]])
    assert len(images) == 3 and images[0].shape == (48, 64, 3)
    assert images[0][3, 5].tolist() == [0, 0, 255] and images[0][4, 7].tolist() == [0, 255, 0]
    assert np.count_nonzero(images[0]) == 2 and not images[1].any()
    assert rows[-1].tolist()[:7] == (120_000, 1, 10, 12, 20, 22, 4)


@pytest.mark.parametrize(("found", "message"), [([[1, 2, 3]], "rows of left"), ([[1, 2, np.nan, 4]], "finite")])
def test_a_functions_bad_result_is_refused(found, message):
    with pytest.raises(InputError, match=message):
        with_function(lambda image: found)


def test_the_compiled_detector_finds_what_the_torch_model_does(scene, events):
    path, size = find_weights("detector"), scene.recording.sensor_size
    tensors, settings = load_weights(path, DetectorSettings)
    network, frames, detector = (
        build_yolo(settings, 4).eval(),
        TraceFrames(10_000, 1),
        YoloDetector(path, size, 10_000, CPU),
    )
    network.load_state_dict(tensors)
    for counts in torch.from_numpy(bin_events(events, size, 0, 10_000, 30)):
        frames.add(counts)
        detector.observe(counts)
    image = torch.tensor(frames.blank)[:, None, None].repeat(1, 256, 416)
    image[:, : size[1], : size[0]] = frames.frame()
    expected, found = decode(network(image[None] / 255)[0][0].detach().numpy(), 1), detector.prepare(0)()
    sure = expected[expected["score"] > 0.5]
    assert len(sure) >= 4 and (iou(ltwh(sure), ltwh(found)).max(1) > 0.9).all()


def test_an_ultralytics_file_is_run_and_its_classes_get_our_numbers(tmp_path):
    network = build_yolo(DetectorSettings(classes=(0, 1)), 3)
    network.names = {0: "person", 1: "drone"}
    for scale in network.model[-1].cv3:
        scale[-1].bias.data[:] = torch.tensor([3.0, -9.0])
    torch.save({"model": network, "train_args": {"imgsz": 64}}, tmp_path / "own.pt")
    rows = ultralytics_function(tmp_path / "own.pt", CPU)(np.zeros((48, 64, 3), np.uint8))
    assert len(rows) and set(rows["class"]) == {1}


def test_a_file_that_is_no_model_is_named(tmp_path):
    (tmp_path / "notes.pt").write_text("hello")
    with pytest.raises(InputError, match=r"notes\.pt is not an ultralytics model"):
        ultralytics_function(tmp_path / "notes.pt", CPU)
