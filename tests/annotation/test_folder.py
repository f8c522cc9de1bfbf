import shutil
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import pytest

from spikemot_snn.annotation import Detection, open_project
from spikemot_snn.annotation.labels import Track
from spikemot_snn.boxes import hausdorff, ltwh, make_boxes, read_boxes, write_boxes
from spikemot_snn.cli import main
from spikemot_snn.datasets import find_sequences
from spikemot_snn.errors import InputError
from spikemot_snn.evaluation import evaluate_dataset
from spikemot_snn.events import Events, open_recording, write_events
from spikemot_snn.events.frames import ImageFrames
from spikemot_snn.fusion import FrameSource

from .clip import FRAMES, SIZE, TIMES, car, detections, table, truth, walker


def grey_frames(folder, times, size=SIZE):
    """Frame n has the grey level 5n."""
    paths = tuple(folder / f"{n}.png" for n in range(len(times)))
    for n, path in enumerate(paths):
        cv2.imwrite(str(path), np.full((*size[::-1], 3), 5 * n, np.uint8))
    return ImageFrames(paths, np.asarray(times))


def grey_level(project, frame):
    jpeg = project.camera.jpeg(project.time(frame))
    return jpeg and round(cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE).mean())


def test_eval_scores_the_labelled_frames_only(project, tmp_path):
    project.edit("confirm_chain", 18, chain=3)
    project.edit("confirm_chain", 18, chain=1, class_number=1)
    write_boxes(tmp_path / "tracks.txt", truth())
    assert evaluate_dataset(project.folder, tmp_path / "tracks.txt").to_dict()["HOTA"] == pytest.approx(100)
    project.edit("skip", 17)  # now this frame is said to be empty, and the tracks have a pedestrian there
    assert evaluate_dataset(project.folder, tmp_path / "tracks.txt").to_dict()["FP"] == 1


def test_tracks_at_100_hz_keep_their_identities_and_are_labelled_at_20(folder, recording):
    t = np.arange(10_000, TIMES[-1] + 1, 10_000)
    tracks = make_boxes(t, np.where(t <= 500_000, 7, 9), [car(n) for n in t / 50_000 - 1])
    with open_project(folder, recording, proposals=tracks) as project:
        assert project.times.tolist() == TIMES.tolist()
        assert [label.box for label in project.proposals.chain(0)] == [list(car(n)) for n in range(10)]


def test_frames_follow_detections_at_30_hz_through_an_empty_one(folder, recording):
    times = np.rint(np.arange(1, 37) * 1e6 / 30).astype(int)
    rows = make_boxes(np.delete(times, 10), -1, [car(0)] * 35)
    with open_project(folder, recording, proposals=rows) as project:
        start = int(project.times.searchsorted(times[0]))
        np.testing.assert_allclose(project.times[start:], times, atol=1)
        assert [len(project.proposals.at(start + n)) for n in range(36)] == [n != 10 for n in range(36)]


def test_camera_frames_set_the_times_and_stay_with_the_project(folder, recording, tmp_path):
    frames = grey_frames(tmp_path, 7_000 + 10_000 * np.arange(40))
    with open_project(folder, recording, frames=frames) as project:
        assert project.times.tolist() == frames.times[::2].tolist()
    for path in frames.paths:
        path.unlink()
    with open_project(folder) as project:
        assert [grey_level(project, n) for n in (19, 0, 3)] == [190, 0, 30]
        shared = {t_us: round(image.mean()) for t_us, image in FrameSource().open(project.recording)}
    assert shared == {t_us: 10 * n for n, t_us in enumerate(frames.times[::2])}


def test_a_folder_s_own_frames_are_never_replaced(folder, recording):
    (folder / "frames").mkdir(parents=True)
    frames = grey_frames(folder / "frames", TIMES[:2])
    with pytest.raises(InputError, match="would be overwritten"), open_project(folder, recording, frames=frames):
        pass
    assert sorted(folder.rglob("*")) == [folder / "frames", *frames.paths]


def test_a_frame_shows_the_nearest_camera_picture_or_none(folder, recording, tmp_path):
    with open_project(
        folder, recording, frames=grey_frames(tmp_path, [20_000, 60_000, 110_000]), times=TIMES
    ) as project:
        assert [grey_level(project, n) for n in (0, 1, 10)] == [5, 10, None]


def test_the_detector_sees_each_frame_s_own_events_and_runs_once(folder, recording, monkeypatch, tmp_path):
    from spikemot_snn.detection.base import FunctionDetector
    from spikemot_snn.tracking import parts

    runs = []

    def find_walker(image):
        left, top, width, height = cv2.boundingRect(image[90:].max(axis=2))
        return [[left, top + 90, width, height, 1, 0.9], [0, 0, 9, 9, 0, 0.1]]

    monkeypatch.setattr(parts, "make_detector", lambda *_: runs.append(1) or FunctionDetector(find_walker))
    with open_project(folder, recording, proposals=Detection(), times=TIMES[[2, 3, 22]]) as project:
        found = np.concatenate([ltwh(project.proposals.at(n)) for n in range(3)])
        np.testing.assert_allclose(found, [walker(n) for n in (2, 3, 22)], atol=2)
    for weights, expected in ((None, 1), (b"tuned", 2), (b"tuned", 2), (None, 2), (b"tuned more", 3)):
        (tmp_path / "detector.safetensors").write_bytes(weights or b"")
        with open_project(folder, proposals=Detection(weights and tmp_path)):
            assert len(runs) == expected


def test_the_shipped_detector_proposes_what_it_would_tell_the_tracker(data, monkeypatch):
    from spikemot_snn import Tracker

    traffic, told = open_recording(data / "events/traffic/events.npz"), {}
    with Tracker.pretrained(traffic.sensor_size, device="cpu") as tracker:
        monkeypatch.setattr(tracker.associator, "associate", told.__setitem__)
        tracker.update(traffic.window(0, traffic.start_us + 400_000))
    times = np.array(sorted(told)[-2:])
    proposed = Detection(device="cpu")(traffic, times)
    for t_us in times:
        # The network's rounding may move a box by a fraction of a pixel, and a score across the threshold.
        same = hausdorff(ltwh(proposed[proposed["t"] == t_us]), ltwh(told[t_us])) < 0.5
        sure = told[t_us]["score"] > 0.3
        assert sure.any() and same[:, sure].any(axis=0).all() and same.any(axis=1).all()


def test_new_proposals_keep_the_labels_and_forget_dismissals(folder, recording):
    with open_project(folder, recording, proposals=detections()) as project:
        project.edit("confirm_chain", 0, chain=0)
        project.edit("dismiss", 0, chain=2)
    with open_project(folder, proposals=detections()) as project:
        assert project.proposals.open_chains() == 2
    with open_project(folder, proposals=detections()[1:]) as project:
        assert (project.proposals.open_chains(), len(project.labels)) == (3, 8)


def test_a_recording_that_needs_options_is_copied_as_it_was_read(folder, tmp_path):
    (tmp_path / "odd.csv").write_text("5,4,1,0\n6,3,0,200\n")
    odd = open_recording(tmp_path / "odd.csv", (8, 6), columns="xypt", time_unit="ms", origin=1)
    for given in (odd, None, odd):
        with open_project(folder, given) as project:
            project.edit("put", 0, box=(1, 1, 3, 3))
    copy = find_sequences(folder)[0].recording
    events = copy.window(0, 10**6)
    assert (copy.sensor_size, events.t.tolist(), events.x.tolist()) == ((8, 6), [0, 200_000], [4, 5])


def test_a_moved_recording_is_named_once(folder, recording, tmp_path):
    first = Path(shutil.copy(recording.path, tmp_path / "first.h5"))
    with open_project(folder, open_recording(first)) as project:
        project.edit("put", 0, box=car(0))
    moved = first.rename(tmp_path / "moved.h5")
    with pytest.raises(InputError, match="has moved"), open_project(folder):
        pass
    for given in (open_recording(moved), None):
        with open_project(folder, given) as project:
            assert len(project.labels) == 1


def test_a_box_file_edited_by_hand_is_kept(folder, recording):
    with open_project(folder, recording, labels=truth()):
        (folder / "gt.txt").write_text("my own rows")
    with open_project(folder) as project:
        assert [path.read_text() for path in project.files.set_aside] == ["my own rows"]
        assert len(table(folder / "gt.txt")) == len(truth())


def test_an_existing_project_refuses_what_would_spoil_it(folder, recording, tmp_path):
    write_events(tmp_path / "other.h5", [Events(np.array([0, 10**6]), *np.zeros((3, 2), "u1"))], SIZE)
    with open_project(folder, recording, labels=truth()):
        saved = (folder / "gt.txt").read_text()
        with pytest.raises(InputError, match="another spikemot annotate has it open"), open_project(folder):
            pass
    for message, options in (
        ("another recording", {"recording": open_recording(tmp_path / "other.h5")}),
        ("other times", {"every_us": 20_000}),
        ("not started from these labels", {"labels": truth()[1:]}),
    ):
        with pytest.raises(InputError, match=message), open_project(folder, **options):
            pass
    with open_project(folder, recording, labels=truth(), every_us=None):
        assert (folder / "gt.txt").read_text() == saved


def test_a_bad_start_names_its_cause_and_leaves_nothing(folder, recording, tmp_path):
    late = make_boxes(TIMES + 10**9, -1, [car(0)] * FRAMES)
    for message, options in (
        ("miss the recording", {"proposals": late}),
        ("not fractions", {"proposals": make_boxes(TIMES[0], -1, [0.1, 0.1, 0.2, 0.2])}),
        ("without an identity", {"labels": detections()}),
        ("not the time of a frame", {"labels": truth(), "every_us": 70_000}),
        ("at most 200,000 frames", {"every_us": 1}),
        ("are empty", {"times": []}),
        ("not aligned", {"frames": grey_frames(tmp_path, TIMES[:2], (64, 48))}),
    ):
        with pytest.raises(InputError, match=message), open_project(folder, recording, **options):
            pass
        assert not folder.exists()
    with open_project(folder, recording, every_us=400_000) as project:
        assert project.times.tolist() == [400_000, 800_000, 1_200_000]


def test_the_command_leaves_a_folder_s_own_labels_alone(recording, tmp_path, capsys):
    (tmp_path / "gt.txt").write_text("mine")
    assert main(["annotate", str(recording.path), "--out", str(tmp_path)]) == 1
    assert "would be overwritten" in capsys.readouterr().err
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("gt.txt", "mine")]


def test_the_cvat_archive_has_motchallenge_s_rows_and_comes_back_unchanged(recording, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_boxes("old.txt", truth())
    assert main(["annotate", str(recording.path), "--labels", "old.txt", "--export", "cvat.zip"]) == 0
    with zipfile.ZipFile("cvat.zip") as archive:
        archive.extractall("cvat")
    names, times = Path("cvat/gt/labels.txt").read_text().split(), np.loadtxt("cvat/gt/times.txt").tolist()
    number = times.index(TIMES[5]) + 1
    rows = np.loadtxt("cvat/gt/gt.txt", delimiter=",")
    assert rows[rows[:, 0] == number].tolist() == [
        [number, 1, *car(5), 1, names.index("car") + 1, 1],
        [number, 2, *walker(5), 1, names.index("pedestrian") + 1, 1],
    ]
    lit = cv2.imread(f"cvat/img1/{number:06d}.png")[:90].max(axis=2) > 100
    np.testing.assert_allclose(cv2.boundingRect(lit.astype(np.uint8)), car(5), atol=4)
    assert main(["annotate", str(recording.path), "--labels=cvat/gt/gt.txt", "--out=back", "--export=b.zip"]) == 0
    assert read_boxes("back/gt.txt").tolist() == read_boxes("clip-labels/gt.txt").tolist()


def test_the_command_takes_a_camera_s_frames_and_motchallenge_detections_on_them(recording, folder, tmp_path):
    (images := tmp_path / "images").mkdir()
    grey_frames(images, range(12), (480, 360))
    (tmp_path / "det.txt").write_text("3,-1,10,20,30,40,0.9,-1,-1,-1\n")
    words = [recording.path, "--out", folder, "--frames", images, "--frame-rate=10", "--frame-offset=5"]
    assert main(["annotate", *map(str, words), f"--proposals={tmp_path}/det.txt", f"--export={tmp_path}/a.zip"]) == 0
    with open_project(folder) as project:
        assert (project.time(2), grey_level(project, 10)) == (205_000, 50)
        assert ltwh(project.proposals.at(2)).tolist() == [[10, 20, 30, 40]]


def test_a_project_of_version_1_opens_and_a_later_one_is_refused(folder, recording):
    shutil.copytree(Path(__file__).with_name("version-1"), folder)
    with open_project(folder, recording) as project:
        assert table(folder / "gt.txt") == {(n, 1): (*car(n), 5) for n in range(8)}
        assert project.labels.tracks == {1: Track(5, "flagged", "second pass", "too loose")}
        assert (project.labels.seen, project.proposals.open_chains(), grey_level(project, 1)) == ({8}, 2, 5)
        assert project.edit("undo")["action"] == "judge"
    with closing(sqlite3.connect(folder / "annotation.sqlite")) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(InputError, match="it has version 2"), open_project(folder):
        pass
