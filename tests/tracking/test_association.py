"""The matcher, the filter and a track's life, on given detections."""

from dataclasses import replace

import numpy as np
import pytest
import supervision
import trackers

from spikemot_snn import Tracker
from spikemot_snn.boxes import ltwh, make_boxes
from spikemot_snn.tracking.filter import BOX, SPEED, BoxFilter, scales
from spikemot_snn.tracking.matcher import match
from spikemot_snn.tracking.settings import PAPER_MATCHER, FilterSettings, TrackSettings
from spikemot_snn.tracking.tracks import TRACK_DTYPE

STEP = 50_000
PAPER, PLAIN = replace(PAPER_MATCHER, siamese=False), TrackSettings(siamese=False)


def track(frames, settings=PLAIN, **options):
    """Each frame is a list of left, top, width, height. A box of score 0 makes it a detector frame even if empty."""
    rows = [
        make_boxes(i * STEP, -1, [*boxes, [0, 0, 1, 1]], 0, [0.9] * len(boxes) + [0]) for i, boxes in enumerate(frames)
    ]
    at = np.arange(len(frames)) * STEP
    with Tracker.pretrained((640, 480), detector=np.concatenate(rows), settings=settings, at=at, **options) as tracker:
        return tracker.finish()


BOX_A = [100, 100, 40, 80]


def test_the_papers_track_starts_after_three_detections_in_a_row():
    rows = track([[BOX_A], [BOX_A], [], [BOX_A], [BOX_A], [BOX_A], [BOX_A]], PAPER)
    assert (rows["t"] // STEP).tolist() == [5, 6]


@pytest.mark.parametrize(("misses", "identities"), [(99, {1}), (100, {1, 2})])
def test_the_papers_track_ends_after_a_hundred_misses_and_is_not_reported_meanwhile(misses, identities):
    rows = track([[BOX_A]] * 3 + [[]] * misses + [[BOX_A]] * 3, PAPER)
    assert set(rows["id"]) == identities
    assert not ((rows["t"] > 2 * STEP) & (rows["t"] < (3 + misses) * STEP)).any()


def test_objects_that_cross_keep_their_identities():
    rows = track([[[100 + 6 * i, 100, 40, 80], [340 - 6 * i, 104, 40, 80]] for i in range(40)])
    last = rows[rows["t"] == rows["t"].max()]
    assert last["id"].tolist() == [1, 2] and last["left"] == pytest.approx([334, 106], abs=2)


@pytest.mark.parametrize("seed", range(4))
def test_random_detections_never_give_an_identity_twice_or_a_bad_box(seed):
    rng = np.random.default_rng(seed)
    rows = track(
        [(rng.random((rng.integers(12), 4)) * (90, 90, 60, 60) + (-20, 0, 0.1, 0.1)).tolist() for _ in range(40)]
    )
    assert len(rows) > 20 and len(np.unique(rows[["t", "id"]])) == len(rows)
    assert np.isfinite(ltwh(rows)).all() and (ltwh(rows)[:, 2:] > 0).all()
    assert rows["id"].min() == 1


@pytest.mark.parametrize("matcher", ["paper", "fused"])
def test_the_estimator_decides_between_two_near_detections(matcher):
    track_a, settings = (np.zeros(1, TRACK_DTYPE), np.array([BOX_A], float), np.ones(1)), TrackSettings(matcher=matcher)
    near_and_far = make_boxes(0, -1, [[108, 100, 40, 80], [90, 100, 40, 80]])

    def chosen(beliefs):
        return match(*track_a, near_and_far, lambda _, new: np.take(beliefs, new), settings)[1].tolist()

    assert chosen([0.9, 0.9]) == [0]
    assert chosen([0.05, 0.9]) == ([] if matcher == "paper" else [1])


def test_the_filter_is_the_textbook_kalman_filter():
    settings, dt = FilterSettings(jitter=0, drift=0, damping=np.inf), 0.05
    ours, box = BoxFilter(settings), np.array([[100.0, 50, 40, 80]])
    states, length = ours.start(box), scales(box)[0, 0]
    x, p = np.array([100.0, 0]), np.diag([settings.detection_noise, settings.first_speed]) ** 2 * length**2
    f = np.array([[1, dt], [0, 1]])
    q = (settings.acceleration * length) ** 2 * np.array([[dt**3 / 3, dt**2 / 2], [dt**2 / 2, dt]])
    for seen in 100 + np.random.default_rng(0).normal(3, 2, 20).cumsum():
        ours.predict(states, dt)
        ours.follow(states, np.array([0]), np.array([[seen, 50, 40, 80]]), np.full((1, 4), 1.5))
        x, p = f @ x, f @ p @ f.T + q
        gain = p[:, 0] / (p[0, 0] + (1.5 * settings.estimate_noise) ** 2)
        x, p = x + gain * (seen - x[0]), p - np.outer(gain, p[0])
    assert states[0, [BOX, SPEED], 0] == pytest.approx(x)


@pytest.mark.parametrize(
    ("name", "peer"),
    [
        ("bytetrack", trackers.ByteTrackTracker),
        ("botsort", trackers.BoTSORTTracker),
        ("ocsort", trackers.OCSORTTracker),
    ],
)
def test_a_peer_gives_what_its_own_package_gives(name, peer):
    frames = [[[100 + 5 * i, 100, 40, 80], [400 - 7 * i, 130, 50, 90]] for i in range(12)]
    rows, alone = track(frames, associator=name), peer()
    for index, boxes in enumerate(np.array(frames, float)):
        boxes[:, 2:] += boxes[:, :2]
        found = alone.update(supervision.Detections(boxes, confidence=np.full(2, 0.9)))
        found, ours = found[found.tracker_id >= 0], rows[rows["t"] == index * STEP]
        assert dict(zip(ours["id"] - 1, ours["left"], strict=True)) == dict(
            zip(found.tracker_id, found.xyxy[:, 0], strict=True)
        )
    assert len(ours) == 2


@pytest.mark.parametrize(("extrapolates", "left"), [(True, 122.5), (False, 120)])
def test_between_detections_a_peer_extrapolates_or_holds(extrapolates, left):
    given = make_boxes(np.arange(5) * STEP, -1, [[100 + 5 * i, 100, 40, 80] for i in range(5)])
    options = {"associator": "bytetrack", "settings": {"peer_extrapolates": extrapolates}, "at": [4.5 * STEP]}
    with Tracker.pretrained((640, 480), detector=given, **options) as tracker:
        assert tracker.finish()["left"].tolist() == [left]
