import json
import shutil

import cv2
import numpy as np
import pytest

from spikemot_snn import InputError
from spikemot_snn.boxes import ltwh, write_boxes
from spikemot_snn.cli import main
from spikemot_snn.datasets import find_sequences, open_frames
from spikemot_snn.drawing.pictures import identity_colour
from spikemot_snn.events import Events

from . import builders

LAYOUTS = [
    ("dsec-mot", builders.dsec_mot, {}),
    ("dsec-mot", builders.dsec_mot, {"single": True}),
    ("dsec-detection", builders.dsec_detection, {}),
    ("fe108", builders.fe108, {}),
    ("fe108", builders.fe240hz, {}),
    ("gen1", builders.gen1, {}),
    ("1mpx", builders.one_mpx, {}),
    ("etram", builders.etram, {}),
    ("rgb-event", builders.rgb_event, {}),
    ("plain", builders.plain, {}),
]


@pytest.mark.parametrize(("layout", "build", "options"), LAYOUTS)
def test_a_layout_is_recognised_and_gives_what_was_written(tmp_path, capsys, layout, build, options):
    root = tmp_path / "a/b/data"  # The temporary folder's own name starts with "test".
    clips = build(root, **options)
    sequences = {sequence.name: sequence for sequence in find_sequences(root)}
    assert [sequences[name].split for name in clips] == ["train", "test"]
    assert [sequence.name for sequence in find_sequences(root, "test")] == list(clips)[1:]
    for name, made in clips.items():
        sequence, objects = sequences[name], made.boxes.shape[1]
        events, labels = Events.concatenate(sequence.recording.chunks()), sequence.labels
        assert (sequence.layout, sequence.recording.sensor_size) == (layout, made.size)
        assert all(np.array_equal(getattr(events, field), made.events[field]) for field in "txyp")
        assert np.array_equal(ltwh(labels), made.boxes.reshape(-1, 4))
        assert np.array_equal(labels["t"], made.times.repeat(objects))
        assert labels["class"].tolist() == [0, 1][:objects] * len(made.times)
        assert np.isin(made.times, sequence.times).all()
        (alone,) = find_sequences(sequence.events_path)
        assert (alone.name, alone.layout, alone.labels_path) == (name, layout, sequence.labels_path)
        write_boxes(tmp_path / "tracks" / f"{name}.txt", labels)
    assert main(["eval", str(root), str(tmp_path / "tracks"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["HOTA"] == pytest.approx(100)


@pytest.mark.parametrize(
    ("build", "removed", "where"),
    [
        (builders.dsec_mot, "interlaken_00_a", "dsec.ifi.uzh.ch"),
        (builders.dsec_mot, "annotations", "github.com/CASR-HKU/DSEC-MOT"),
        (builders.dsec_detection, "test/thun_01_a/events", "dsec.ifi.uzh.ch"),
        (builders.fe108, "pair.txt", "zhangjiqing.com"),
        (builders.fe108, "test/star/events.aedat4", "zhangjiqing.com"),
        (builders.gen1, "test/road_b_td.dat", "prophesee.ai"),
        (builders.etram, "test/road_b_td.h5", "eventbasedvision.github.io"),
    ],
)
def test_a_missing_file_says_where_the_publisher_offers_it(tmp_path, build, removed, where):
    build(tmp_path)
    path = tmp_path / removed
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    with pytest.raises(InputError, match=where):
        [sequence.labels for sequence in find_sequences(tmp_path)]


def test_a_dsec_image_time_without_rows_is_an_empty_frame(tmp_path):
    made = builders.dsec_mot(tmp_path)["zurich_city_00_b"]
    labels = tmp_path / "annotations/test/zurich_city_00_b.txt"
    labels.write_text("".join(labels.read_text().splitlines(True)[4:6]))
    (sequence,) = find_sequences(tmp_path, "test")
    assert np.array_equal(sequence.times, made.times)
    assert [len(sequence.labels_at(t)) for t in made.times] == [0, 0, 2, 0, 0, 0]


def test_rectified_events_land_inside_a_rectified_box(tmp_path):
    made = builders.dsec_mot(tmp_path, objects=1)["zurich_city_00_b"]
    left, _, width, _ = made.boxes[0, 0] + (5, 0, 0, 0)
    for rectify in (False, True):
        x = find_sequences(tmp_path, "test", rectify=rectify)[0].recording.window(0, made.times[0]).x
        assert ((x >= left) & (x < left + width)).all() == rectify


def test_the_publishers_own_classes_and_identities_can_be_kept(tmp_path):
    builders.one_mpx(tmp_path / "1mpx")
    builders.gen1(tmp_path / "gen1")
    sequence = find_sequences(tmp_path / "1mpx", native_labels=True)[0]
    assert [sequence.class_names[number] for number in sequence.labels["class"][:2]] == ["car", "pedestrian"]
    assert sequence.labels["class"][:2].tolist() == [2, 0]
    identities = [find_sequences(tmp_path / "gen1", native_labels=keep)[0].labels["id"] for keep in (True, False)]
    assert [len(set(each)) for each in identities] == [2, 12]


def test_a_missing_image_does_not_shift_the_times_of_the_others(tmp_path):
    made = builders.rgb_event(tmp_path, images=True, frames=3)["09"]
    (tmp_path / "09/img1/000002.png").unlink()
    frames = [(t, image[0, 0, 0]) for t, image in open_frames(tmp_path / "09")]
    assert frames == [(0, 0), (made.times[1], 20), (made.times[2], 30)]


def test_an_rgb_event_class_outside_the_four_is_refused(tmp_path):
    builders.rgb_event(tmp_path)
    with (tmp_path / "09/gt/gt.txt").open("a") as file:
        file.write("3,9,1,1,5,5,1,-1,-1,7\n")
    with pytest.raises(InputError, match="class 7"):
        _ = find_sequences(tmp_path / "09")[0].labels


def test_recordings_side_by_side_find_their_own_labels_and_repeated_names_are_told_apart(tmp_path):
    for number, name in enumerate(("monday/a", "monday/b", "friday/a")):
        builders.write_lines(tmp_path / f"{name}_gt.txt", [f"{number},1,2,3,4,5,0"])
        np.save(tmp_path / f"{name}.npy", builders.clip().events)
    builders.write_lines(tmp_path / "monday/notes.txt", ["sunny"])
    found = {sequence.name: sequence.labels["t"].item() for sequence in find_sequences(tmp_path)}
    assert found == {"friday_a": 2, "monday_a": 0, "b": 1}


def test_repeated_names_are_as_short_as_tells_them_apart(tmp_path):
    for name in ("train/yard/events.npy", "test/yard/events.npy", "loose/a.npy", "loose/a.npz"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    names = {sequence.name for sequence in find_sequences(tmp_path, labelled=False)}
    assert names == {"train_yard", "test_yard", "loose_a_npy", "loose_a_npz"}


def test_info_describes_a_data_set_and_draws_its_labels(tmp_path, capsys):
    made = builders.dsec_mot(tmp_path)["interlaken_00_a"]
    assert main(["info", str(tmp_path), "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)["sequences"]["interlaken_00_a"]
    assert (facts["events"], facts["labels"]["boxes"], facts["labels"]["split"]) == (1200, 12, "train")
    assert main(["info", str(tmp_path / "interlaken_00_a"), "--picture", str(tmp_path / "labels.png")]) == 0
    assert "12 boxes, 2 identities, 6 frames" in capsys.readouterr().out
    left, top, width, height = made.boxes[0, 1]
    corner = cv2.imread(str(tmp_path / "labels.png"))[1 + top + height, 1 + left + width]
    assert tuple(corner) == identity_colour(2)


def test_tracks_saved_beside_a_recording_are_not_taken_for_another_recording(tmp_path):
    np.save(tmp_path / "yard.npy", builders.clip().events)
    for name in ("yard_gt.txt", "yard.txt"):
        builders.write_lines(tmp_path / name, ["0,1,2,3,4,5,0"])
    found = [(s.name, s.events_path.name, s.labels_path.name) for s in find_sequences(tmp_path)]
    assert found == [("yard", "yard.npy", "yard_gt.txt")]


def test_a_text_file_of_the_same_name_is_labels_in_a_folder_but_not_for_one_named_recording(tmp_path):
    np.save(tmp_path / "yard.npy", builders.clip().events)
    builders.write_lines(tmp_path / "yard.txt", ["0,1,2,3,4,5,0"])
    assert find_sequences(tmp_path)[0].labels_path == tmp_path / "yard.txt"
    assert find_sequences(tmp_path / "yard.npy", labelled=False)[0].labels_path is None
