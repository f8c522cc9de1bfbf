"""What the detector sees, when it runs, and how it learns."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch
import torchvision

from spikemot_snn.boxes import ltwh, make_boxes
from spikemot_snn.datasets import find_sequences
from spikemot_snn.detection.base import FunctionDetector
from spikemot_snn.errors import InputError
from spikemot_snn.events import EVENT_DTYPE, bin_events
from spikemot_snn.fusion import detector as detectors
from spikemot_snn.fusion.clips import FramedScenes
from spikemot_snn.fusion.network import Stems, build_fusion, fusion_input
from spikemot_snn.fusion.resnet import from_imagenet
from spikemot_snn.fusion.settings import FusionSettings
from spikemot_snn.fusion.training import fusion_sources, fusion_task
from spikemot_snn.models.weights import find_weights, load_weights, save_weights
from spikemot_snn.simulation.motion import Motion
from spikemot_snn.simulation.scene import Actor, Backdrop, Cutout, Scene
from spikemot_snn.tracking.schedule import Detect, Schedule, Timing
from spikemot_snn.training.clips import ClipShape
from spikemot_snn.training.settings import TrainSettings
from spikemot_snn.training.sources import Data
from spikemot_snn.transforms.pictures import interval_frame

from ..datasets import builders

SIZE, CPU = (64, 48), torch.device("cpu")


def noise(count=30_000, end_us=1_000_000):
    rng, events = np.random.default_rng(0), np.zeros(count, EVENT_DTYPE)
    events["t"] = np.sort(rng.integers(end_us, size=count))
    events["x"], events["y"], events["p"] = rng.integers((*SIZE, 2), size=(count, 3)).T
    return events


@dataclass
class Camera:
    """Frame n is filled with n. Those in `lost` have a time, but cannot be read."""

    times: np.ndarray
    lost: tuple = ()

    def __iter__(self):
        for number, t_us in enumerate(self.times.tolist()):
            if number not in self.lost:
                yield t_us, np.full((*SIZE[::-1], 3), number, np.uint8)


def detections(detector, events, pieces=1, detect_us=None):
    detector.reset()
    schedule = Schedule(SIZE, 1, detector, Timing(10_000, detect_us, 10**6, None), CPU)
    moments = [moment for piece in schedule.cut(np.array_split(events, pieces)) for moment in schedule.feed(piece)]
    return {m.t_us: m.result() for m in (*moments, *schedule.finish()) if isinstance(m, Detect)}


def test_the_input_is_rgb_and_then_equation_1():
    events = noise(end_us=60_000)
    counts = torch.from_numpy(bin_events(events, SIZE, 0, 10_000, 6))
    image = fusion_input(np.full((48, 64, 3), (10, 20, 30), np.uint8), counts, 1).numpy()
    assert image[:3, 0, 0].tolist() == [30, 20, 10]
    assert np.array_equal(image[3:], interval_frame(events, SIZE, 0, 60_000))
    assert {0, 97, 127, 157, 255} <= set(image[3:].ravel().tolist())


@pytest.mark.parametrize(
    ("period_us", "window_us"), [(33_333, 90_000), (5_000, 90_000), (120_001, 120_000), (400_000, 150_000)]
)
def test_each_frame_comes_with_the_whole_slices_before_it(tmp_path, monkeypatch, period_us, window_us):
    monkeypatch.setattr(detectors, "compile_yolo", lambda *_: lambda image: image.numpy())
    monkeypatch.setattr(detectors, "decode", lambda image, _: image)
    save_weights(tmp_path / "fusion.safetensors", {}, FusionSettings())
    events, camera = noise(), Camera(np.arange(1_234, 1_000_000, period_us)[:30])
    detector = detectors.FusionDetector(camera, None, tmp_path / "fusion.safetensors", SIZE, 10_000, CPU)
    for pieces in (1, 313):
        seen = detections(detector, events, pieces)
        assert list(seen) == camera.times.tolist()
        for number, (t_us, image) in enumerate(seen.items()):
            end = t_us // 10_000 * 10_000
            assert (image[:3] == number).all()
            assert np.array_equal(image[3:], interval_frame(events, SIZE, end - window_us, end))


def who_detects(camera, **options):
    """Each detector frame's time in milliseconds, with the frame's number, or -1 for the event detector."""
    fallback = FunctionDetector(lambda _: [[-1, 0, 5, 5]])
    detector = detectors.RgbDetector(camera, fallback, lambda frame: [[frame[0, 0, 0], 0, 5, 5]])
    return [
        (t // 1000, int(rows["left"][0])) for t, rows in detections(detector, noise(end_us=600_000), **options).items()
    ]


def test_events_take_over_before_between_and_after_the_frames():
    assert who_detects(Camera(np.array([75, 115, 155, 315, 355, 395, 435]) * 1000, lost=(4,))) == [
        *[(10, -1), (60, -1), (75, 0), (115, 1), (155, 2), (220, -1), (270, -1)],
        *[(315, 3), (355, -1), (395, 5), (435, 6), (500, -1), (550, -1), (600, -1)],
    ]


def test_a_longer_detector_interval_skips_frames():
    assert who_detects(Camera(np.arange(0, 600_000, 40_000)), detect_us=200_000)[:3] == [(0, 0), (200, 5), (400, 10)]


def test_ready_made_detections_and_bare_paths_are_refused():
    with pytest.raises(InputError, match="need no frames"):
        detectors.frames_detector(Camera(np.arange(3)), make_boxes(0, -1, [0, 0, 5, 5]), SIZE, None, 10_000, CPU)
    with pytest.raises(InputError, match="FrameSource"):
        detectors.frames_detector("video.mp4", None, SIZE, None, 10_000, CPU)


def test_masking_happens_only_in_training_and_never_hides_both_inputs():
    torch.manual_seed(0)
    same = torch.nn.Identity()
    images = torch.cat([torch.full((600, 3, 16, 16), level) for level in (0.45, 127 / 255 + 0.225)], 1)  # 0 and 1
    shares = {name: Stems(same, same, name)(images).round(decimals=3) for name in ("rgb", "events", "avg", "mask")}
    assert [set(shares[name].unique().tolist()) for name in shares] == [{0}, {1}, {0.5}, {0, 0.5, 1}]
    for share in (0, 1):  # a whole input is gone from one image in twelve
        assert (shares["mask"] == share).flatten(1).all(1).float().mean() == pytest.approx(1 / 12, abs=0.03)
    assert torch.allclose(Stems(same, same, "mask").eval()(images), shares["avg"])


@pytest.mark.parametrize("seed", range(12))
def test_simulated_frames_events_and_boxes_line_up(seed):
    def scenes(rng, size, unit, seconds):
        side = size // 4
        block = Cutout(np.full((side, side, 3), 255, np.uint8), np.full((side, side), 255, np.uint8), 1)
        motion = Motion((side / 2, side / 2), (size * 0.4, size * 0.6), velocity=(size / 2, size / 2))
        return Scene((size, size), Backdrop.still(np.zeros((size, size, 3), np.uint8)), actors=(Actor(block, motion),))

    clip = FramedScenes(scenes)(np.random.default_rng(seed), ClipShape(64, 3, (2,), (20_000, 60_000), 20_000))
    assert len(clip.frames) == 2
    for counts, frame, rows in zip(clip.counts, clip.frames, clip.labels, strict=True):
        left, top, width, height = ltwh(rows)[0].round().astype(int)
        box, around = np.s_[top : top + height, left : left + width], np.s_[top - 5 : top + 17, left - 5 : left + 17]
        assert (width, height) == pytest.approx((16, 16), abs=1)
        assert frame[box].mean() > frame.mean() + 40
        assert counts.sum((0, 1))[around].mean() > 2 * counts.sum((0, 1)).mean()


def test_four_detectors_learn_from_recordings_each_from_its_own_inputs(tmp_path):
    builders.rgb_event(tmp_path, images=True, frames=3, per_frame=3000)
    settings, start = FusionSettings("all", "yolo11n"), find_weights("detector")
    (source,) = fusion_sources(Data(find_sequences(tmp_path, "train")), settings)
    task, rng = fusion_task(settings, start, TrainSettings()), np.random.default_rng(0)
    batch = next(made for _ in range(200) if (made := task.samples(source, rng))["moving boxes"][0, 0, 3] > 0)
    _, x, y, width, height = batch["boxes"][0, 0].int().tolist()
    assert (batch["image"][0, 3:, y - height // 2 : y + height // 2, x - width // 2 : x + width // 2] != 127).any(
        0
    ).float().mean() > 0.5

    images = torch.rand(8, 6, 64, 64, requires_grad=True)
    task.network.members[3].model[0].masks = False
    task.network(images)["scores"].sum().backward()
    used = images.grad.abs().unflatten(1, (2, 3)).sum((2, 3, 4)) > 0
    assert used.tolist() == [[True, False], [False, True], [True, True], [True, True]] * 2
    assert task.loss(batch)[0].isfinite()

    task.save(tmp_path)
    trunk = load_weights(start, type(settings.trunk()))[0]
    for name, inputs in (("fusion-rgb", "rgb"), ("fusion", "mask")):
        tensors, stored = load_weights(tmp_path / f"{name}.safetensors", FusionSettings)
        assert stored.inputs == inputs and tensors.keys() == build_fusion(stored).state_dict().keys()
        assert torch.equal(tensors["model.0.rgb.1.conv.weight"], trunk["model.1.conv.weight"])


def test_from_imagenet_weights_the_rgb_detector_computes_torchvisions_features():
    torch.manual_seed(0)
    original, images = torchvision.models.resnet18().eval(), torch.rand(1, 6, 64, 96)
    network = build_fusion(FusionSettings("rgb"), from_imagenet(original.state_dict())).eval()
    expected = torch.nn.Sequential(*list(original.children())[:7])((images[:, :3] - 0.45) / 0.225)
    assert torch.allclose(network.model[0](images)[-1], expected, atol=1e-5)
