import contextlib
import sqlite3

import numpy as np
import pytest
from scipy.spatial.distance import directed_hausdorff

from spikemot_snn.annotation import open_project, views
from spikemot_snn.annotation.proposals import link
from spikemot_snn.boxes import ltwh, make_boxes
from spikemot_snn.errors import InputError

from .clip import FRAMES, TIMES, car, detections, table, walker


def boxes(project):
    return table(project.folder / "gt.txt")


def findings(project, track):
    return [tuple(found.values()) for found in views.progress(project, [track])["tracks"][track]["findings"]]


@pytest.mark.parametrize("seed", range(5))
def test_a_detection_continues_the_box_at_the_least_hausdorff_distance(seed):
    rng = np.random.default_rng(seed)
    sides = np.array([50, 50, 30, 30]) + rng.integers(-6, 7, (6, 4))
    points = [np.mgrid[x : x + w + 1, y : y + h + 1].reshape(2, -1).T for x, y, w, h in sides]
    distances = [max(directed_hausdorff(points[0], b)[0], directed_hausdorff(b, points[0])[0]) for b in points[1:]]
    linked = link(make_boxes([0] + [50_000] * 5, -1, sides))
    (continued,) = np.flatnonzero(linked["id"][1:] == linked["id"][0])
    assert distances[continued] == min(distances)
    assert len(set(linked["id"][1:])) == 5


def test_links_bridge_a_missed_frame_but_not_a_long_absence():
    frames = [0, 1, 3, 4, 20]
    assert link(make_boxes(TIMES[frames], -1, [walker(0)] * 5))["id"].tolist() == [1, 1, 1, 1, 2]


def test_only_confirmed_proposals_are_labels(project):
    assert boxes(project) == {}
    assert project.edit("confirm_chain", 2, chain=0, class_number=0)["frame"] == 7
    project.edit("dismiss", 0, chain=2)
    assert boxes(project) == {(n, 1): (*car(n), 0) for n in range(2, 8)}
    assert np.loadtxt(project.folder / "times.txt").tolist() == TIMES[2:8].tolist()
    project.edit("confirm_chain", 4, chain=1, class_number=1)
    assert project.unfinished_frames() == [2, 3, *range(18, FRAMES)]


def test_a_chain_is_confirmed_only_as_far_as_another_track_s_label(project):
    project.edit("put", 5, box=walker(5), class_number=1)
    project.edit("confirm_chain", 0, chain=1, class_number=1)
    assert sorted(boxes(project)) == [(0, 2), (1, 2), (2, 2), (3, 2), (4, 2), (5, 1)]


def test_the_offer_follows_the_track_and_then_falls_back_on_a_copy(project):
    project.edit("put", 0, box=walker(0), class_number=1)
    offered = views.frame_view(project, 1, 1)["choices"][0]
    assert (offered["box"], offered["linked"]) == (list(walker(1)), True)
    project.edit("put", 7, box=car(7))
    assert views.frame_view(project, 8, 2)["choices"][0] == {"box": car(7), "chain": None}


def test_next_open_visits_each_chain_until_it_is_labelled_or_dismissed(project):
    visit = project.proposals.next_open
    assert [visit(0), visit(0, 0), visit(0, 1), visit(0, 2), visit(18, 3)] == [(0, 0), (0, 1), (0, 2), (18, 3), (0, 0)]
    for chain in (0, 1, 3):
        project.edit("confirm_chain", 0, chain=chain)
    project.edit("dismiss", 0, chain=2)
    assert (visit(0), project.proposals.open_chains()) == (None, 0)
    project.edit("undo")
    assert (visit(5), project.proposals.open_frames().tolist()) == ((0, 2), [0, 1, 2])


def test_the_lost_track_that_ended_nearest_is_the_first_to_resume(project):
    project.edit("put", 7, box=walker(7))
    project.edit("put", 7, box=car(7))
    project.edit("put", 18, box=(100, 5, 20, 20))
    assert views.lost_tracks(project, 18, list(car(18))) == [2, 1]


def test_a_box_is_cut_to_the_picture(project):
    project.edit("put", 0, box=(-10, 170, 30, 30))
    assert boxes(project) == {(0, 1): (0, 170, 20, 10, 0)}


def test_split_and_join_are_opposites_and_the_earlier_identity_wins(project):
    project.edit("confirm_chain", 0, chain=1, class_number=1)
    whole = boxes(project)
    assert project.edit("split", 10, 1)["track"] == 2
    project.edit("classify", 10, 2, class_number=2)
    assert boxes(project) == {(n, 1 + (n >= 10)): (*walker(n), 1 + (n >= 10)) for n in range(FRAMES)}
    project.edit("join", 10, 2, other=1)
    assert (boxes(project), list(project.labels.tracks)) == (whole, [1])


def test_interpolation_goes_by_time(folder, recording):
    with open_project(folder, recording, times=TIMES[[0, 1, 4, 10]]) as project:
        project.edit("put", 0, box=car(0))
        project.edit("put", 3, 1, box=car(10))
        project.edit("interpolate", 3, 1)
        assert boxes(project) == {(n, 1): (*car(n), 0) for n in (0, 1, 4, 10)}


def test_short_gaps_are_pointed_out_and_filled_unless_skipped(project):
    for frame in (0, 3, 5, 20):
        project.edit("put", frame, 1 if frame else None, box=walker(frame))
    project.edit("skip", 4, 1)
    assert findings(project, 1) == [("gap", 1, 2)]
    project.edit("fill_gaps", 0, 1)
    assert boxes(project) == {(n, 1): (*walker(n), 0) for n in (0, 1, 2, 3, 5, 20)}


def test_review_points_out_small_boxes_jumps_and_double_identities(project):
    project.edit("confirm_chain", 0, chain=1)
    assert findings(project, 1) == []
    project.edit("put", 10, 1, box=car(10))
    assert findings(project, 1) == [("jump", 10, 11)]
    # 0.2% of 240×180 is 86.4 pixels.
    project.edit("put", 0, box=(5, 5, 10, 8.7))
    project.edit("put", 1, 2, box=(5, 5, 10, 8.6))
    assert findings(project, 2) == [("small", 1, 1)]
    project.edit("join", 0, 1, other=2)
    assert ("twice", 0, 1) in findings(project, 1)
    assert boxes(project)[0, 1] == (*walker(0), 0)
    with pytest.raises(InputError, match="two boxes in one frame"):
        project.edit("judge", 0, 1, verdict="accepted")


def test_an_edit_lifts_an_acceptance_but_not_a_flag(project):
    project.edit("confirm_chain", 0, chain=0)
    for verdict, after in (("accepted", ""), ("flagged", "flagged")):
        project.edit("judge", 0, 1, verdict=verdict, reviewer="second pass")
        assert project.labels.tracks[1].verdict == verdict
        project.edit("put", 3, 1, box=car(4))
        assert project.labels.tracks[1].verdict == after


def snapshot(project):
    files = [(project.folder / name).read_text() for name in ("gt.txt", "times.txt")]
    return files, views.overview(project)


@pytest.mark.parametrize("seed", range(3))
def test_random_edits_can_all_be_undone_and_redone_after_a_restart(folder, recording, seed):
    rng = np.random.default_rng(seed)
    with open_project(folder, recording, proposals=detections()) as project:
        history = [snapshot(project)]
        while len(history) < 30:
            tracks, chain = [None, *project.labels.tracks], int(rng.integers(4))
            details = {
                "put": {"box": ltwh(detections())[rng.integers(30)].tolist()},
                "confirm_chain": {"chain": chain},
                "dismiss": {"chain": chain},
                "classify": {"class_number": chain},
                "join": {"other": rng.choice(tracks)},
                "judge": {"verdict": "accepted" if chain % 2 else "flagged"},
            }
            action = str(rng.choice([*details, "skip", "remove", "delete", "split", "interpolate", "fill_gaps"]))
            with contextlib.suppress(InputError):
                project.edit(action, int(rng.integers(FRAMES)), rng.choice(tracks), **details.get(action, {}))
                history.append(None)
            history[-1] = history[-1] or snapshot(project)
            assert snapshot(project) == history[-1]  # so a refused edit changes nothing
    with open_project(folder) as project:
        assert (snapshot(project), project.files.set_aside) == (history[-1], [])
        for action, states in (("undo", history[-2::-1]), ("redo", history[1:])):
            for expected in states:
                project.edit(action)
                assert snapshot(project) == expected
            with pytest.raises(InputError, match=f"nothing to {action}"):
                project.edit(action)


def test_an_edit_that_the_disk_refuses_is_not_made(project):
    project.edit("put", 0, box=car(0))
    before = snapshot(project)
    project._journal._database.execute("PRAGMA query_only = ON")
    with pytest.raises(sqlite3.Error):
        project.edit("put", 1, 1, box=car(1))
    assert snapshot(project) == before


def test_the_box_file_catches_up_once_it_can_be_written(project):
    (project.folder / "gt.txt").unlink()
    (project.folder / "gt.txt").mkdir()
    assert "the edit is saved" in project.edit("put", 0, box=car(0))["warning"]
    (project.folder / "gt.txt").rmdir()
    project.edit("put", 1, 1, box=car(1))
    assert sorted(boxes(project)) == [(0, 1), (1, 1)]
