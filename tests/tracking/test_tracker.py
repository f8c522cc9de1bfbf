"""The whole tracker, with the shipped weights."""

import itertools
import socket
import threading

import numpy as np
import pytest
import torch

from spikemot_snn import InputError, Tracker
from spikemot_snn.boxes import iou, ltwh
from spikemot_snn.datasets import find_sequences
from spikemot_snn.evaluation import evaluate
from spikemot_snn.events import Events
from spikemot_snn.simulation import drawn
from spikemot_snn.simulation.motion import Motion, Wobble
from spikemot_snn.simulation.scene import Actor, Backdrop, Scene
from spikemot_snn.simulation.street import SIZE, record

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]


def run(chunks, size=SIZE, device="cpu", **options):
    with Tracker.pretrained(size, device=device, **options) as tracker:
        return np.concatenate([*(tracker.update(chunk) for chunk in chunks), tracker.finish()])


@pytest.fixture(scope="module")
def rows(events):
    return run([events])


def test_the_street_is_tracked_every_10_ms(scene, rows):
    assert set(np.diff(np.unique(rows["t"]))) == {10_000}
    scores = evaluate(scene.labels, rows)
    assert scores["HOTA"] > 65 and scores["IDSW"] == 0


@pytest.mark.parametrize("device", DEVICES)
def test_the_real_recording_is_tracked(data, device):
    (traffic,) = find_sequences(data / "events/traffic")
    found = run(traffic.recording.chunks(), traffic.recording.sensor_size, device)
    assert evaluate(traffic.labels, found, ignore=traffic.ignore)["HOTA"] >= 68


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_cuda_scores_as_the_cpu_does(scene, events, rows):
    found = run([events], device="cuda")
    assert abs(evaluate(scene.labels, found)["HOTA"] - evaluate(scene.labels, rows)["HOTA"]) < 1.5


@pytest.mark.parametrize("detect_every", [None, "auto"])
def test_a_thousand_chunks_give_the_rows_of_one(events, rows, detect_every):
    cuts = [0, *np.sort(np.random.default_rng(0).integers(len(events), size=999)), len(events)]
    pieces = [events[start:end] for start, end in itertools.pairwise(cuts)]
    whole = run([events], detect_every="auto") if detect_every else rows
    assert len(whole) and np.array_equal(run(pieces, detect_every=detect_every), whole)


def test_track_gives_the_rows_of_update_and_each_stream_starts_afresh(scene, rows):
    with Tracker.pretrained(SIZE, device="cpu") as tracker:
        tracker.update(scene.recording.window(700_000, 900_000))
        assert np.array_equal(np.concatenate(list(tracker.track(scene.recording))), rows)
        early = scene.recording.window(0, 205_000)
        assert np.array_equal(tracker.update(early), rows[rows["t"] <= 200_000])
        tracker.update(scene.recording.window(1_400_000, 1_410_000))
        with pytest.raises(InputError, match="time goes back"):
            tracker.update(early)
    with pytest.raises(InputError, match="closed"):
        tracker.update(early[:0])


def test_a_stream_that_is_left_halfway_does_not_disturb_the_next(scene, rows):
    with Tracker.pretrained(SIZE, device="cpu") as tracker:
        left = tracker.track(scene.recording)
        next(left)
        assert np.array_equal(np.concatenate(list(tracker.track(scene.recording))), rows)
        with pytest.raises(InputError, match="reset while it was tracking"):
            next(left)


@pytest.mark.parametrize("finished", [False, True])
def test_update_starts_afresh_after_a_track_that_was_left(events, rows, finished):
    with Tracker.pretrained(SIZE, device="cpu") as tracker:
        left = tracker.track(events)
        next(left)
        assert not (finished and len(tracker.finish()))
        assert np.array_equal(tracker.update(events[events.t < 405_000]), rows[rows["t"] <= 400_000])
        with pytest.raises(InputError, match="reset while it was tracking"):
            next(left)


def test_the_events_before_a_sources_failure_keep_their_rows(events, rows):
    def unplugged():
        yield events[events.t < 405_000]
        raise OSError("unplugged")

    found = []
    with Tracker.pretrained(SIZE, device=torch.device("cpu")) as tracker, pytest.raises(OSError, match="unplugged"):
        for piece in tracker.track(unplugged()):
            found.append(piece)
    assert np.array_equal(np.concatenate(found), rows[rows["t"] <= 400_000])


def test_a_refused_source_does_not_disturb_a_live_stream(scene, events, rows):
    with Tracker.pretrained(SIZE, device="cpu") as tracker:
        first = tracker.update(events[events.t < 205_000])
        for source in (None, 3, "events.h5", scene.events_path):
            with pytest.raises(InputError, match="what open_recording returns"):
                next(tracker.track(source))
        second = tracker.update(events[(events.t >= 205_000) & (events.t < 405_000)])
    assert np.array_equal(np.concatenate([first, second]), rows[rows["t"] <= 400_000])


def test_closing_halfway_leaves_no_thread_and_nothing_to_wait_for(scene, events):
    before = set(threading.enumerate())
    with Tracker.pretrained(SIZE, device="cpu") as tracker:
        left = tracker.track(scene.recording)
        next(left)
        for _ in range(200):  # more than the backbone gets through before it is closed
            tracker.associator.expect(torch.ones(tracker.schedule.slicer.shape, dtype=torch.uint8))
    assert not [thread.name for thread in set(threading.enumerate()) - before if "spikemot" in thread.name]
    for stream in (left, tracker.track(events)):
        with pytest.raises(InputError, match="closed"):
            next(stream)
    resetting = threading.Thread(target=tracker.reset, daemon=True)
    resetting.start()
    resetting.join(30)
    assert not resetting.is_alive()


def test_tracks_are_not_reported_through_a_days_silence(events):
    last = events[events.t > 1_300_000]
    chunks = [events[events.t < 800_000], Events(t=last.t + 86_400_000_000, x=last.x, y=last.y, p=last.p)]
    found = run(chunks)
    assert 700_000 < found["t"][found["t"] < 86_400_000_000].max() <= 1_800_000 and found["t"][-1] > 86_400_000_000
    with Tracker.pretrained(SIZE, device="cpu") as tracker:
        assert np.array_equal(np.concatenate(list(tracker.track(chunks))), found)


def test_no_row_depends_on_later_events(events, rows):
    early, late = events[events.t <= 500_000], events[(events.t > 500_000) & (events.t < 600_000)]
    other = run([early, Events(t=late.t, x=SIZE[0] - 1 - late.x, y=late.y, p=late.p)])
    assert (rows["t"] <= 500_000).sum() > 100
    assert np.array_equal(other[other["t"] <= 500_000], rows[rows["t"] <= 500_000])


def test_tracking_opens_no_connection_and_leaves_torch_as_it_was(events, monkeypatch):
    calls = []
    monkeypatch.setattr(socket.socket, "connect", lambda *args: calls.append(args))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *args, **_: calls.append(args))
    before = torch.get_rng_state(), torch.get_num_threads()
    run([events[:5000]], (SIZE[0], SIZE[1] + 8))
    assert not calls
    assert torch.equal(torch.get_rng_state(), before[0]) and torch.get_num_threads() == before[1]


def one_walker(folder, seconds, **motion):
    rng = np.random.default_rng(3)
    person = drawn.person(rng).resized(0.4)
    walker = Actor(person, Motion((person.alpha.shape[1] / 2, len(person.alpha) / 2), (110, 120), **motion))
    record(Scene(SIZE, Backdrop.still(drawn.texture(rng, SIZE, 4, 12)), actors=(walker,)), folder, seconds)
    return find_sequences(folder)[0]


def test_the_spiking_network_follows_a_turn_between_detections(tmp_path):
    sway = Wobble(((30, 0.7, 0),)), Wobble(((15, 1.0, 0),)), Wobble()
    walk = one_walker(tmp_path, 1.0, wobble=sway)
    given = walk.labels[walk.labels["t"] <= 200_000]

    def last_overlap(siamese):
        found = run(walk.recording.chunks(), detector=given, settings={"siamese": siamese}, at=[1_000_000])
        return iou(ltwh(found), ltwh(walk.labels[-1:])).item()

    assert last_overlap(True) > 0.6 and last_overlap(False) < 0.1


def test_an_object_that_stops_for_a_second_keeps_its_identity_and_its_box(tmp_path):
    walk = one_walker(tmp_path, 2.2, velocity=(45, 0), pause=(0.7, 1.7))
    found = run(walk.recording.chunks())
    assert set(found["id"]) == {1} and found["t"][-1] > 2_100_000
    assert iou(ltwh(found[found["t"] == 1_600_000]), ltwh(walk.labels_at(1_600_000))).item() > 0.5


def test_auto_rests_the_detector_and_keeps_the_score(scene, events, rows):
    with Tracker.pretrained(SIZE, device="cpu", detect_every="auto") as tracker:
        found = tracker.update(events)
    assert 3 < tracker.detector_calls <= 18  # of 30
    assert evaluate(scene.labels, found)["HOTA"] > evaluate(scene.labels, rows)["HOTA"] - 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backend": "norse"}, "unknown backend"),
        ({"associator": "sort"}, "unknown associator"),
        ({"detect_every": 0}, "positive number"),
        ({"detect_every": "often"}, "positive number"),
        ({"detector": 3}, "a detector is"),
        ({"weights": "nowhere"}, "not a folder with weights"),
        ({"settings": {"min_hit": 2}}, "did you mean min_hits"),
        ({"settings": {"refresh": 5}}, "from 0 to 1"),
        ({"settings": {"gate": -1}}, "zero or more"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(InputError, match=message):
        Tracker.pretrained(SIZE, **{"detector": lambda image: [], "settings": {"siamese": False}} | options)
