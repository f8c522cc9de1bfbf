"""`spikemot track` and `spikemot demo`."""

import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace

import av
import numpy as np
import psutil
import pytest

from spikemot_snn import Tracker
from spikemot_snn.boxes import read_boxes, write_boxes
from spikemot_snn.cli import COMMANDS, main
from spikemot_snn.events import write_events
from spikemot_snn.simulation.street import SIZE


def track(*words):
    return main(["track", *map(str, words)])


def test_help_imports_nothing_heavy():
    script = f"""
import contextlib, sys
from spikemot_snn.cli import main
for name in {list(COMMANDS)}:
    with contextlib.suppress(SystemExit):
        main([name, "--help"])
sys.exit(sorted({{"torch", "numba", "numpy", "cv2"}} & set(sys.modules)) or 0)"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stderr, result.stdout.count("usage:")) == (0, "", len(COMMANDS))


def test_the_demo_scores_well_and_writes_a_video(tmp_path, capsys):
    assert main(["demo", "--out", str(tmp_path)]) == 0
    combined = next(line for line in capsys.readouterr().out.splitlines() if line.startswith("combined"))
    assert float(combined.split()[1]) > 65
    with av.open(tmp_path / "tracks.mp4") as video:
        assert video.streams.video[0].frames == 125


def test_the_demo_keeps_a_users_files(tmp_path):
    (tmp_path / "gt.txt").write_text("mine")
    assert main(["demo", "--out", str(tmp_path)]) == 1
    assert (tmp_path / "gt.txt").read_text() == "mine"


def test_rows_come_at_the_times_asked_for_and_use_the_detection_given_there(scene, tmp_path):
    given = scene.labels[scene.labels["t"] <= 200_000].copy()
    given["t"] += 1234
    write_boxes(tmp_path / "det.txt", given)
    assert (
        track(
            scene.events_path,
            "--out",
            tmp_path / "out.txt",
            "--detections",
            tmp_path / "det.txt",
            "--at",
            tmp_path / "det.txt",
        )
        == 0
    )
    rows = read_boxes(tmp_path / "out.txt")
    assert np.array_equal(rows["t"], given["t"])
    assert np.array_equal(rows["left"][rows["t"] == 51_234], given["left"][given["t"] == 51_234])


def test_several_recordings_fill_a_folder_and_mot_frames_are_the_labelled_ones(scene, tmp_path):
    for name in "ab":
        shutil.copytree(scene.folder, tmp_path / "set" / name)
    options = "--detections", "gt.txt", "--format", "mot", "--associator", "bytetrack"
    assert track(tmp_path / "set", "--out", tmp_path / "out", *options) == 0
    assert (tmp_path / "out/a.txt").read_text() == (tmp_path / "out/b.txt").read_text()
    assert main(["eval", str(tmp_path / "set"), str(tmp_path / "out")]) == 0
    assert np.loadtxt(tmp_path / "out/a.txt", delimiter=",")[:, 0].max() == len(scene.times)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["{tmp}/none.h5"], "does not exist"),
        (["{tmp}/cut.h5"], "cut"),
        (["{events}", "--sensor", "100x100"], "100"),
        (["{events}", "--video", "{tmp}/tracks.gif"], "must end in"),
        (["{events}", "--detections", "{tmp}/out.txt"], "would overwrite"),
        (["{events}", "--detections", "{tmp}/unix.txt"], "not on the clock"),
        (["{tmp}/few.npz", "--detections", "{tmp}/unix.txt"], "not on the clock"),
        (["{tmp}/few.npz", "--at", "{tmp}/unix.txt"], "not on the clock"),
        (["{events}", "--detections", "{tmp}/ms.txt"], "milliseconds"),
        (["{events}", "--detections", "{tmp}/fractions.txt"], "in pixels"),
        (["{events}", "--detections", "{tmp}/weak.txt"], "no track would start"),
        (["{events}", "--config", "{tmp}/out.txt"], "would overwrite"),
        (["{events}", "{tmp}/cut.h5"], "name a folder"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_an_earlier_result(scene, tmp_path, capsys, words, message):
    (tmp_path / "cut.h5").write_bytes(scene.events_path.read_bytes()[:5000])
    (tmp_path / "unix.txt").write_text("1700000000000000,-1,1,1,9,9,0,1\n")
    (tmp_path / "ms.txt").write_text("".join(f"{t},-1,1,1,9,9,0,1\n" for t in range(0, 400, 40)))
    (tmp_path / "fractions.txt").write_text("50000,-1,0.1,0.1,0.2,0.3,0,1\n")
    (tmp_path / "weak.txt").write_text("50000,-1,1,1,9,9,0,0.3\n")
    np.savez(tmp_path / "few.npz", t=[0, 50_000], x=[1, 2], y=[1, 2], p=[0, 1], width=400, height=240)
    (tmp_path / "out.txt").write_text("earlier")
    assert (
        track(*(word.format(tmp=tmp_path, events=scene.events_path) for word in words), "--out", tmp_path / "out.txt")
        == 1
    )
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and (tmp_path / "out.txt").read_text() == "earlier"


def test_ctrl_c_keeps_the_tracks_so_far(scene, tmp_path, capsys, monkeypatch):
    def interrupted(self, recording):
        yield self.update(recording.window(0, 305_000))
        raise KeyboardInterrupt

    monkeypatch.setattr(Tracker, "track", interrupted)
    assert track(scene.events_path, "--out", tmp_path / "out.txt", "--detections", scene.labels_path) == 130
    assert "out.partial.txt" in capsys.readouterr().err and not (tmp_path / "out.txt").exists()
    assert read_boxes(tmp_path / "out.partial.txt")["t"].max() == 300_000


def test_ctrl_c_before_any_row_leaves_an_earlier_runs_tracks(scene, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(Tracker, "track", lambda *_: signal.raise_signal(signal.SIGTERM))
    (tmp_path / "out.partial.txt").write_text("earlier")
    assert track(scene.events_path, "--out", tmp_path / "out.txt", "--detections", scene.labels_path) == 130
    assert "partial" not in capsys.readouterr().err and (tmp_path / "out.partial.txt").read_text() == "earlier"


@pytest.fixture
def three(scene, tmp_path):
    """Recordings of three lengths."""
    for number in (1, 2, 3):
        write_events(tmp_path / f"{number}.h5", [scene.recording.window(0, 200_000 * number)], SIZE)
    return sorted(tmp_path.glob("*.h5"))


def test_a_batch_writes_the_files_of_one_at_a_time(three, tmp_path, capsys):
    for batch in (1, 2):
        assert track(*three, "--out", tmp_path / f"by-{batch}", "--batch", batch, "--device", "cpu") == 0
    alone, together = ([file.read_text() for file in sorted((tmp_path / f"by-{n}").iterdir())] for n in (1, 2))
    assert len(set(alone)) == 3 and together == alone
    assert track(*three, "--out", tmp_path / "none", "--batch", 0) == 1
    assert "at least one recording" in capsys.readouterr().err


def test_an_error_in_a_batch_is_named_and_spares_the_job_beside_it(scene, three, tmp_path, capsys):
    (tmp_path / "det").mkdir()
    (tmp_path / "det/1.txt").write_text("0,-1,0.1,0.1,0.2,0.2,0,1\n")
    write_boxes(tmp_path / "det/2.txt", scene.labels[scene.labels["t"] <= 400_000])
    assert track(*three[:2], "--out", tmp_path / "out", "--detections", tmp_path / "det", "--batch", 2) == 1
    assert "1.txt is over a pixel wide" in capsys.readouterr().err
    assert [file.name for file in (tmp_path / "out").iterdir()] == ["2.txt"]


def test_a_batch_names_every_error_and_counts_what_it_left(three, tmp_path, capsys):
    (tmp_path / "det").mkdir()
    for name in "123":
        (tmp_path / f"det/{name}.txt").write_text("0,-1,0.1,0.1,0.2,0.2,0,1\n")
    assert track(*three, "--out", tmp_path / "out", "--detections", tmp_path / "det", "--batch", 2) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "1.txt is over" in line and "2.txt is over" in line and "1 of the 3 recordings were not started" in line


@pytest.fixture
def under_way(events, tmp_path):
    """Starts the command on two recordings, and returns once `batch` of them are being written."""
    if os.name != "posix":
        pytest.skip("needs process groups")

    def start(batch, repeats=40):
        for name in "ab":
            chunks = (replace(events, t=events.t + 1_500_000 * n) for n in range(repeats))
            write_events(tmp_path / f"{name}.h5", chunks, SIZE)
        command = [sys.executable, "-m", "spikemot_snn", "track", "a.h5", "b.h5", "--out", "out", f"--batch={batch}"]
        run = subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True, start_new_session=True)
        while run.poll() is None and sum(file.stat().st_size > 0 for file in tmp_path.glob("out/.*")) < batch:
            time.sleep(0.02)
        return run

    return start


@pytest.mark.parametrize(("batch", "number"), [(2, signal.SIGINT), (2, signal.SIGTERM), (1, signal.SIGTERM)])
def test_a_signal_keeps_each_recordings_tracks(under_way, tmp_path, batch, number):
    run = under_way(batch)
    os.killpg(run.pid, number)
    message, kept = run.communicate(timeout=60)[1], sorted((tmp_path / "out").iterdir())
    assert (run.returncode, [file.name for file in kept]) == (130, ["a.partial.txt", "b.partial.txt"][:batch])
    assert message.count("\n") == 1 and all(file.name in message and len(read_boxes(file)) for file in kept)


def test_a_killed_process_spares_the_recording_beside_it(under_way, tmp_path):
    run = under_way(2, repeats=4)
    for child in psutil.Process(run.pid).children():
        if any(file.path.startswith(str(tmp_path / "out/.a.")) for file in child.open_files()):
            child.kill()
    assert "a.h5 was killed" in run.communicate(timeout=60)[1] and run.returncode == 1
    assert read_boxes(tmp_path / "out/b.txt")["t"].max() >= 5_900_000 and not (tmp_path / "out/a.txt").exists()
