"""`spikemot simulate`, on a sequence in which a bright block crosses a grey picture."""

import cv2
import numpy as np
import pytest

from spikemot_snn.boxes import ltwh, read_boxes, read_times
from spikemot_snn.cli import main
from spikemot_snn.events import open_recording
from spikemot_snn.fusion import FrameSource

TIMES = [0, 33_333, 66_667, 100_000, 133_333]
BOXES = np.array([[40 + 4 * index, 32, 24, 40] for index in range(5)])


@pytest.fixture
def source(tmp_path):
    folder = tmp_path / "walk"
    (folder / "img1").mkdir(parents=True)
    (folder / "seqinfo.ini").write_text("[Sequence]\nframeRate=30\n")
    rows = ["1,2,0,0,9,9,1,1,0.05"]  # too hidden to score
    for frame, (left, top, width, height) in enumerate(BOXES, 1):
        image = np.full((96, 128, 3), 60, np.uint8)
        image[top : top + height, left : left + width] = (150, 250, 250)
        cv2.imwrite(str(folder / f"img1/{frame:06}.png"), image)
        rows.append(f"{frame},1,{left},{top},{width},{height},1,1,1")
    (folder / "gt.txt").write_text("\n".join(rows))
    return folder


def simulated(source, name, *options):
    out = source.with_name(name)
    assert main(["simulate", str(source), "--out", str(out), *options]) == 0
    recording = open_recording(out / "events.h5")
    return recording, recording.window(0, 10**6), read_boxes(out / "gt.txt")


def bright_boxes(recording):
    return [cv2.boundingRect((frame[..., 1] > 150).astype(np.uint8)) for _, frame in FrameSource().open(recording)]


def test_events_follow_the_labelled_object_between_frames(source):
    recording, events, labels = simulated(source, "out", "--noise", "0")
    assert recording.sensor_size == (128, 96)
    assert labels["t"].tolist() == read_times(recording.path.with_name("times.txt")).tolist() == TIMES
    assert np.array_equal(ltwh(labels), BOXES) and set(labels["class"]) == {1}
    left = 40 + events.t * 120e-6
    assert np.abs(np.median(np.where(events.p, left + 24, left) - events.x)) < 1.5
    assert np.mean((events.y >= 31) & (events.y <= 72)) > 0.97
    thirds = np.bincount(events.t % 33_334 * 3 // 33_334)
    assert thirds.min() > 0.5 * thirds.max()


def test_a_seed_repeats_and_asking_for_frames_changes_no_event(source):
    first, again, other = (simulated(source, *words)[1] for words in (["a"], ["b", "--frames"], ["c", "--seed", "1"]))
    assert all(np.array_equal(getattr(first, name), getattr(again, name)) for name in "txyp")
    assert not np.array_equal(first.t[:100], other.t[:100])


def test_frames_and_labels_shake_together(source):
    recording, _, labels = simulated(source, "out", "--frames", "--shake", "8")
    assert FrameSource().open(recording).times.tolist() == TIMES
    assert np.abs(ltwh(labels) - BOXES).max() > 2
    np.testing.assert_allclose(bright_boxes(recording), ltwh(labels), atol=1)


def test_small_objects_shrink_in_events_frames_and_labels(source):
    recording, _, labels = simulated(source, "out", "--frames", "--condition", "small")
    assert recording.sensor_size == (32, 24)
    assert np.array_equal(ltwh(labels), BOXES / 4) and np.array_equal(bright_boxes(recording), BOXES / 4)


def test_low_light_is_dim_in_frames_and_noisy_in_events(source):
    recording, events, _ = simulated(source, "out", "--frames", "--condition", "low-light")
    frame = list(FrameSource().open(recording))[2][1]
    assert frame[36:68, 50:66, 1].mean() < 140 and frame[:24].std() > 20
    assert (events.y < 24).sum() == pytest.approx(5.1 * 24 * 128 * 0.1333, rel=0.1)


def test_obstacles_hide_the_same_pixels_from_both_cameras(source):
    recording, events, labels = simulated(source, "out", "--frames", "--condition", "occlusion", "--noise", "0")
    change = np.ptp([frame[..., 1] for _, frame in FrameSource().open(recording)], axis=0)
    _, open_view, _ = simulated(source, "plain", "--noise", "0")
    assert 0.3 < len(events) / len(open_view) < 0.9
    assert np.mean(change[events.y, events.x] > 60) > 0.9
    assert np.array_equal(ltwh(labels), BOXES)


def test_a_video_file_needs_no_labels(source, tmp_path):
    recording, events, _ = simulated(source, "first", "--frames")
    assert main(["simulate", str(recording.path.with_name("frames.mov")), "--out", str(tmp_path / "second")]) == 0
    assert open_recording(tmp_path / "second/events.h5").summary.events == pytest.approx(len(events), rel=0.15)
    assert not (tmp_path / "second/gt.txt").exists()


@pytest.mark.parametrize(
    ("damage", "options", "message"),
    [
        (lambda folder: (folder / "img1/000004.png").write_bytes(b"no"), [], "000004.png is not an image"),
        (lambda folder: cv2.imwrite(str(folder / "img1/000004.png"), np.zeros((20, 20), "u1")), [], "another size"),
        (lambda folder: (folder / "seqinfo.ini").unlink(), [], "--fps"),
        (lambda folder: None, ["--threshold", "0"], "threshold"),
    ],
)
def test_a_failed_run_says_why_and_leaves_the_last_result(source, capsys, damage, options, message):
    out = simulated(source, "out", "--frames")[0].path.parent
    before = {file.name: file.read_bytes() for file in out.iterdir()}
    damage(source)
    assert main(["simulate", str(source), "--out", str(out), "--frames", *options]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert {file.name: file.read_bytes() for file in out.iterdir()} == before


def test_the_source_is_never_overwritten(source, capsys):
    assert main(["simulate", str(source), "--out", str(source)]) == 1
    video = simulated(source, "out", "--frames")[0].path.with_name("frames.mov")
    assert main(["simulate", str(video), "--out", str(video.parent), "--frames"]) == 1
    assert capsys.readouterr().err.count("would be overwritten") == 2
