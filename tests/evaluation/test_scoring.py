import json
import tracemalloc

import numpy as np
import pytest
import trackeval

from spikemot_snn import InputError
from spikemot_snn.boxes import ltwh, make_boxes, read_boxes, write_boxes
from spikemot_snn.cli import main
from spikemot_snn.evaluation import combine, evaluate
from spikemot_snn.evaluation.crowds import sparse_results
from spikemot_snn.evaluation.overlaps import trackeval_data
from spikemot_snn.evaluation.scores import metrics
from spikemot_snn.events import Events, write_events

BOX, ELSEWHERE = [10, 10, 20, 20], [100, 100, 20, 20]
FRAMES = 13_796 + 40_000 * np.arange(20)
TICKS = 10_000 * np.arange(1, 79)


def track(times, identity=1, box=BOX, number=0):
    return make_boxes(times, identity, [box] * len(times), number)


def join(*parts):
    return np.concatenate(parts)


def errors(scores):
    return scores["FP"], scores["FN"], scores["IDSW"]


def random_sequence(seed):
    """Pedestrians with gaps, and tracks with jitter, misses, switches and false boxes."""
    rng = np.random.default_rng(seed)
    frame, identity = np.mgrid[:40, 1:7].reshape(2, -1)
    boxes = np.column_stack([identity * 25 + frame * (identity - 3), identity * 5, *np.full((2, 240), 40)])
    truth = make_boxes(frame * 10_000, identity, boxes, 1)
    labels = truth[(rng.random(240) < 0.9) & (frame % 13 != 5) & (identity < 6)]
    tracks = make_boxes(truth["t"], identity + 10 * (frame // 15), boxes + rng.integers(-7, 8, (240, 4)), 1, 0.5)
    return labels, join(tracks[rng.random(240) < 0.85], track([20_000, 30_000], 99, [500, 500, 9, 9], 1))


def test_scores_equal_trackevals_own_run_on_our_mot_files(tmp_path):
    sequences = {"a": random_sequence(0), "b": random_sequence(1)}
    for name, (labels, tracks) in sequences.items():
        (tmp_path / name / "gt").mkdir(parents=True)
        table = np.column_stack([labels["t"] // 10_000 + 1, labels["id"], ltwh(labels), np.ones((len(labels), 3))])
        np.savetxt(tmp_path / name / "gt" / "gt.txt", table, "%d", ",")
        tracks = tracks.copy()
        tracks["class"] = 5  # TrackEval refuses other classes than pedestrians in its class column
        write_boxes(tmp_path / "ours" / "data" / f"{name}.txt", tracks, "mot")
    folders = {"GT_FOLDER": str(tmp_path), "TRACKERS_FOLDER": str(tmp_path), "TRACKERS_TO_EVAL": ["ours"]}
    loader = trackeval.datasets.MotChallenge2DBox({**folders, "SKIP_SPLIT_FOL": True, "SEQ_INFO": {"a": 40, "b": 40}})
    data = {n: loader.get_preprocessed_seq_data(loader.get_raw_seq_data("ours", n), "pedestrian") for n in sequences}
    expected = {}
    for metric in (trackeval.metrics.HOTA(), trackeval.metrics.CLEAR(), trackeval.metrics.Identity()):
        expected |= metric.combine_sequences({name: metric.eval_sequence(data[name]) for name in data})

    scores = combine({name: evaluate(*rows) for name, rows in sequences.items()})
    for key in ("HOTA", "DetA", "AssA", "LocA", "MOTA", "IDF1"):
        assert scores[key] == pytest.approx(100 * np.mean(expected[key]))
    assert scores["recall"] == pytest.approx(100 * expected["CLR_Re"])
    assert errors(scores) == (expected["CLR_FP"], expected["CLR_FN"], expected["IDSW"]) and all(errors(scores))
    assert (scores["MT"], scores["ML"]) == (expected["MT"], expected["ML"])


@pytest.mark.parametrize("seed", range(8))
def test_the_counts_kept_for_crowds_equal_trackevals(seed):
    rng = np.random.default_rng(seed)
    sides = []
    for identities in (12, 30):
        frame, identity = np.nonzero(rng.random((25, identities)) < rng.random((25, 1)) ** 2)
        sides.append(make_boxes(frame, identity, rng.integers(5, 12 + seed**4, (len(frame), 4)) % [999, 999, 20, 20]))
    data = trackeval_data(*sides)
    for family, results in sparse_results(data).items():
        expected = metrics()[family].eval_sequence(data)
        assert all(results[name] == pytest.approx(expected[name]) for name in metrics()[family].summary_fields)


def test_thousands_of_identities_are_scored_in_little_memory():
    labels = make_boxes(np.arange(6000) // 60, np.arange(6000), [[30 * (n % 60), 0, 20, 20] for n in range(6000)])
    evaluate(labels[:9], labels[:9])
    tracemalloc.start()
    scores = evaluate(labels, labels[::2])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (scores["HOTA"], scores["IDF1"], scores["FN"]) == pytest.approx((100 * 0.5**0.5, 200 / 3, 3000))
    assert peak < 20e6  # One matrix of all pairs takes 144 MB.


@pytest.mark.parametrize("origin", [0, 1_605_537_493_710_000])
@pytest.mark.parametrize(
    "frames",
    [FRAMES, 40_000 * np.arange(1, 20), np.arange(1, 23) * 100_000 // 3, TICKS, 5000 * np.arange(2, 158)],
    ids=["25 Hz", "25 Hz on ticks", "30 Hz", "100 Hz", "200 Hz"],
)
@pytest.mark.parametrize("clock", ["ticks", "frames"])
def test_false_boxes_count_once_in_each_empty_frame(frames, clock, origin):
    frames = frames + origin
    empty = np.isin(np.arange(len(frames)), [0, 6, 7, 8, 12, len(frames) - 1])
    reported = frames if clock == "frames" else TICKS[TICKS + origin <= frames[-1]] + origin
    reported = reported[reported > frames[0] - 10_000]
    scores = evaluate(track(frames[~empty]), track(reported))
    assert errors(scores) == (6, 0, 0)
    assert dict(scores) == dict(evaluate(track(frames[~empty]), track(reported), times=frames))


def test_a_frame_takes_the_latest_tick_and_never_a_later_or_stale_one():
    tracks = join(track(TICKS[TICKS % 40_000 == 10_000]), track(TICKS[TICKS % 40_000 != 10_000], box=ELSEWHERE))
    assert evaluate(track(FRAMES), tracks)["HOTA"] == 100
    assert errors(evaluate(track(FRAMES), track(TICKS[TICKS != 90_000]))) == (0, 1, 0)


@pytest.mark.parametrize("frames", [FRAMES, 1000 * np.arange(20), np.arange(20), np.cumsum(np.arange(20) ** 2 * 900)])
def test_tracks_made_at_the_labels_times_are_not_held_over_their_misses(frames):
    assert errors(evaluate(track(frames), track(frames[::2]))) == (0, 10, 0)


def test_a_false_box_between_the_only_two_labelled_frames_counts():
    assert errors(evaluate(track([0, 100_000]), join(track([0, 100_000]), track([50_000], 2)))) == (1, 0, 0)


def test_frame_times_may_round_either_way():
    exact = np.arange(30) * 1e6 / 30
    assert errors(evaluate(track(np.floor(exact)), track(np.ceil(exact)))) == (0, 0, 0)


def test_given_times_limit_what_is_scored():
    scores = evaluate(track(FRAMES), track(FRAMES[:9]), times=FRAMES[::2])
    assert (scores["TP"], scores["FN"]) == (5, 5)


def test_a_days_pause_needs_no_frames():
    later = 2_160_000 * 40_000
    labels, tracks = track(join(FRAMES, FRAMES + later)), track(join(TICKS, TICKS + later))
    assert evaluate(labels, tracks)["HOTA"] == 100


def test_classes_are_scored_apart_unless_asked():
    labels = join(*(track(FRAMES, n, [50 * n, 0, 20, 20], n) for n in range(3)))
    tracks = labels[:50].copy()
    tracks["id"][30:40] = 9
    classes = evaluate(labels, tracks).classes
    assert {name: errors(scores) for name, scores in classes.items()} == {
        "car": (0, 0, 0),
        "pedestrian": (0, 0, 1),
        "bicycle": (0, 10, 0),
    }
    assert errors(evaluate(track(FRAMES), track(FRAMES, number=5))) == (20, 20, 0)
    assert evaluate(track(FRAMES), track(FRAMES, number=5), any_class=True)["HOTA"] == 100


def test_an_ignored_region_drops_only_boxes_centred_in_it_that_match_no_label():
    tracks = [BOX, [19, 10, 20, 20], [22, 10, 20, 20], [60, 45, 20, 20]]  # IoU 1, 0.38, 0.25; centred outside
    tracks = make_boxes(0, range(4), tracks)
    assert errors(evaluate(track([0]), tracks, ignore=[[0, 0, 200, 50]])) == (2, 0, 0)


def test_empty_sides_score_zero():
    assert errors(evaluate(track(FRAMES), track([]))) == (0, 20, 0)
    assert errors(evaluate(track([]), track(FRAMES))) == (20, 0, 0)
    assert evaluate(track([]), track([]))["HOTA"] == 0


@pytest.mark.parametrize(
    ("labels", "tracks", "times", "cause"),
    [
        (track(FRAMES), track([13_796, 13_796]), None, "identity 1 twice at 13796"),
        (track(FRAMES), track(FRAMES, -1), None, "without an identity"),
        (track(FRAMES), track(FRAMES + 10**15), None, "different clocks"),
        (track(FRAMES), track(FRAMES), TICKS, "no label is at any"),
        (track([1, 31_000, 100_000, 270_000, 700_000]), track(TICKS), None, "no steady frame rate"),
    ],
)
def test_what_cannot_be_scored_is_refused(labels, tracks, times, cause):
    with pytest.raises(InputError, match=cause):
        evaluate(labels, tracks, times=times)


def command(capsys, *words):
    assert main(["eval", *map(str, words), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_the_command_scores_two_files_in_either_format(tmp_path, capsys):
    labels, tracks = random_sequence(2)
    for format in ("events", "mot"):
        write_boxes(tmp_path / f"labels.{format}", labels, format)
        write_boxes(tmp_path / f"tracks.{format}", tracks, format)
    expected = evaluate(labels, tracks).to_dict()
    assert command(capsys, tmp_path / "labels.events", tmp_path / "tracks.events") == expected
    assert command(capsys, tmp_path / "labels.mot", tmp_path / "tracks.mot") == expected
    assert command(capsys, tmp_path / "labels.events", tmp_path / "tracks.mot", "--fps", 100) == expected
    assert main(["eval", str(tmp_path / "labels.events"), str(tmp_path / "tracks.mot")]) == 1
    assert "--fps" in capsys.readouterr().err


def test_the_command_scores_a_data_set_with_its_own_times_and_regions(tmp_path, capsys):
    for name in ("a", "b"):
        folder = tmp_path / "set" / name
        write_events(folder / "events.h5", [Events(TICKS, *np.ones((3, len(TICKS)), np.uint8))], (128, 128))
        write_boxes(folder / "gt.txt", track(FRAMES[:10]))
        np.savetxt(folder / "times.txt", FRAMES[:12], "%d")
        write_boxes(tmp_path / "tracks" / f"{name}.txt", join(track(TICKS), track(TICKS, 2, ELSEWHERE)))
    (tmp_path / "set" / "a" / "ignore.txt").write_text("90,90,38,38")
    result = command(capsys, tmp_path / "set", tmp_path / "tracks")
    assert (result["sequences"]["a"]["FP"], result["sequences"]["b"]["FP"], result["FP"]) == (2, 14, 16)
    (tmp_path / "tracks" / "b.txt").unlink()
    assert main(["eval", str(tmp_path / "set"), str(tmp_path / "tracks")]) == 1
    assert "no b.txt" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["events/traffic/gt.txt", "video/val/mall-b/gt.txt"])
def test_real_labels_against_themselves_are_perfect(data, capsys, name):
    result = command(capsys, data / name, data / name)
    assert result["HOTA"] == pytest.approx(100) and result["TP"] == len(read_boxes(data / name))


def test_the_command_says_what_to_check_when_nothing_matches(tmp_path, capsys):
    rows = track(FRAMES)
    write_boxes(tmp_path / "labels.txt", rows)
    rows["class"] += 1
    write_boxes(tmp_path / "tracks.txt", rows)
    words = ["eval", str(tmp_path / "labels.txt"), str(tmp_path / "tracks.txt")]
    assert main(words) == 0 and "--any-class" in capsys.readouterr().err
    assert main([*words, "--any-class"]) == 0 and not capsys.readouterr().err
