"""Fitting, storing and applying a calibration."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest

from spikemot_snn.cli import main
from spikemot_snn.errors import InputError
from spikemot_snn.fusion import Calibration, FrameSource, fit_calibration
from spikemot_snn.fusion.calibration import read_pairs

FRAME, SENSOR = (640, 360), (160, 120)
SAMPLE = Path(__file__).with_name("calibration-1.json")
VIEW = np.float32([[100, 30], [520, 50], [500, 340], [120, 320]])
TRUTH = cv2.getPerspectiveTransform(VIEW, np.float32([[0, 0], [159, 0], [159, 119], [0, 119]]))


def pairs_of(sensor_points):
    points = np.asarray(sensor_points, float)
    return np.hstack([cv2.perspectiveTransform(points[None], np.linalg.inv(TRUTH))[0], points])


GRID = pairs_of([(x, y) for x in (15, 80, 145) for y in (12, 55, 105)])


@pytest.mark.parametrize("seed", range(10))
def test_a_fit_survives_noise_and_a_quarter_of_wrong_pairs(seed):
    rng = np.random.default_rng(seed)
    pairs = pairs_of(rng.uniform(15, (145, 105), (20, 2)))
    truth = pairs[5:].copy()
    pairs[:, 2:] += rng.normal(0, 0.4, (20, 2))
    pairs[:5, 2:] += rng.choice([-1, 1], (5, 2)) * rng.uniform(7, 12, (5, 2))
    fit = fit_calibration(pairs, FRAME, SENSOR)
    assert fit.used.tolist() == [False] * 5 + [True] * 15
    assert np.linalg.norm(fit.calibration.to_sensor(truth[:, :2]) - truth[:, 2:], axis=1).mean() < 0.45  # noise: 0.5
    assert "15 of 20 pairs fit: error 0." in str(fit) and "left out pair 5," in str(fit)


def test_four_pairs_do_not_claim_an_error_of_zero():
    fit = fit_calibration(GRID[[0, 2, 6, 8]], FRAME, SENSOR)
    np.testing.assert_allclose(fit.calibration.homography, TRUTH, atol=1e-4)
    assert "unknown" in str(fit)


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        (GRID[[0, 2, 7]], "at least 4 different pairs of points, not 3"),
        (GRID[[0, 2, 7, 7, 0]], "at least 4 different pairs of points, not 3"),
        (pairs_of([(x, x / 2 + 0.3 * (x % 3)) for x in range(10, 150, 20)]), "collinear"),
        (pairs_of([(10, 10), (50, 10), (90, 10), (130, 10), (70, 100)]), "collinear"),
        (GRID[:, [2, 3, 0, 1]], "outside the 160x120 event sensor"),
        (np.hstack([GRID[:, :2], np.random.default_rng(0).uniform(0, 119, (9, 2))]), "of 9 pairs agree"),
        (np.vstack([GRID[[0, 2, 6, 8]], [300, 200, 20, 100]]), "of 5 pairs agree"),
    ],
)
def test_points_that_settle_nothing_are_refused(pairs, message):
    with pytest.raises(InputError, match=message):
        fit_calibration(pairs, FRAME, SENSOR)


@pytest.mark.parametrize(
    "text", ["1.5,2,3,4\n", "\ufeffPoints\r\nEvent X;Event Y;note;RGB x;RGB y\r\n3;4;door;1,5;2\r\n", "# a\n1.5 2 3 4"]
)
def test_points_are_read_as_people_save_them(tmp_path, text):
    (tmp_path / "points.csv").write_bytes(text.encode())
    assert read_pairs(tmp_path / "points.csv").tolist() == [[1.5, 2, 3, 4]]


def test_version_1_opens_and_is_written_alike(tmp_path):
    calibration = Calibration.load(SAMPLE)
    assert calibration.to_sensor([[100, 50]]).tolist() == [[40, 29]] and calibration.offset_us == -2500
    calibration.save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_text() == SAMPLE.read_text()


@pytest.mark.parametrize(
    ("change", "message"),
    [({"version": 2}, "upgrade"), ({"homography": [[0] * 3] * 3}, "invertible"), ({"frame_size": 3}, "cannot be used")],
)
def test_a_bad_calibration_is_named(tmp_path, change, message):
    (tmp_path / "bad.json").write_text(json.dumps(json.loads(SAMPLE.read_text()) | change))
    with pytest.raises(InputError, match=f"bad.json.*{message}"):
        Calibration.load(tmp_path / "bad.json")


def dotted(folder, scale=1):
    """Frames with a white dot at each of `GRID`'s frame points."""
    image = np.zeros((FRAME[1] * scale, FRAME[0] * scale, 3), np.uint8)
    for x, y in np.rint(((GRID[:, :2] + 0.5) * scale - 0.5) * 16).astype(int).tolist():
        cv2.circle(image, (x, y), 96 * scale, (255, 255, 255), -1, cv2.LINE_AA, 4)
    folder.mkdir()
    for number in range(3):
        cv2.imwrite(str(folder / f"{number}.png"), image)
    return folder


def test_align_writes_a_calibration_that_puts_frames_on_the_sensor(tmp_path, make_recording, capsys):
    recording, out = make_recording(), tmp_path / "rig"
    np.savetxt(tmp_path / "points.txt", GRID)
    words = ["align", recording.path, "--frames", dotted(tmp_path / "camera"), "--frame-rate", 10, "--out", out]
    assert main([*map(str, words)]) == 0
    assert cv2.imread(str(out / "frame.png")).shape == (360, 640, 3) and not (out / "calibration.json").exists()
    assert main([*map(str, words), "--points", str(tmp_path / "points.txt"), "--frame-offset", "12.5"]) == 0
    assert "9 of 9 pairs fit: error 0.00 px" in capsys.readouterr().out
    assert cv2.imread(str(out / "overlay.png"))[55 * 4 + 4, 80 * 4].min() > 150  # a dot, inside its ring

    for folder in (tmp_path / "camera", dotted(tmp_path / "finer", 3)):
        frames = FrameSource(folder, 10, calibration=out / "calibration.json").open(recording)
        assert frames.times.tolist() == [12_500, 112_500, 212_500]
        image = next(iter(frames))[1][..., 0]
        for x, y in GRID[:, 2:].astype(int):
            mass = cv2.moments(image[y - 5 : y + 6, x - 5 : x + 6])
            assert (mass["m10"] / mass["m00"], mass["m01"] / mass["m00"]) == pytest.approx((5, 5), abs=0.15)


def test_align_fails_in_one_line_and_keeps_the_last_calibration(tmp_path, make_recording, make_video, capsys):
    (tmp_path / "calibration.json").write_text("earlier")
    np.savetxt(tmp_path / "points.txt", GRID[:3])
    words = [make_recording().path, "--frames", make_video(range(5), size=FRAME), "--points", tmp_path / "points.txt"]
    assert main(["align", *map(str, words), "--out", str(tmp_path)]) == 1
    assert capsys.readouterr().err == "spikemot align: a homography needs at least 4 different pairs of points, not 3\n"
    assert (tmp_path / "calibration.json").read_text() == "earlier"


def test_a_calibration_for_another_rig_is_refused(make_recording, make_video):
    with pytest.raises(InputError, match="for 400x200 frames, not 160x120"):
        FrameSource(make_video([0]), calibration=SAMPLE).open(make_recording())
    with pytest.raises(InputError, match="for a 160x120 event sensor, not 346x260"):
        FrameSource(make_video([0]), calibration=SAMPLE).open(make_recording(size=(346, 260)))
