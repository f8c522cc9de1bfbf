"""Frames from videos, folders, AEDAT4 files and DSEC, each at its right time."""

import cv2
import numpy as np
import pytest
import yaml

from spikemot_snn.errors import InputError
from spikemot_snn.events import open_recording, write_events
from spikemot_snn.fusion import Calibration, FrameSource

from ..datasets import builders

UNIX_US = 1_700_000_000_000_000


def numbered(frames, start_us=0):
    """Each frame's time in milliseconds, and the number that its grey level stands for."""
    return [((t_us - start_us) / 1000, round(image.mean() / 10)) for t_us, image in frames]


def images(folder, names):
    folder.mkdir()
    for number, name in enumerate(names):
        cv2.imwrite(str(folder / name), np.full((120, 160), 10 * number, np.uint8))
    return folder


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.avi", "a.h264"])
def test_a_video_starts_with_the_recording(make_recording, make_video, name):
    frames = FrameSource(make_video(range(12), name, (320, 240))).open(make_recording(UNIX_US))
    assert numbered(frames, UNIX_US) == numbered(frames, UNIX_US) == [(40 * n, n) for n in range(12)]
    assert next(iter(frames))[1].shape == (120, 160, 3)


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "libx264"), ("a.mkv", "libx264"), ("a.avi", "mjpeg")])
def test_frames_that_the_camera_dropped_do_not_shift_the_rest(make_recording, make_video, name, codec):
    kept = [0, 1, 2, 7, 8, 9]
    frames = FrameSource(make_video(kept, name, codec=codec)).open(make_recording())
    assert numbered(frames) == [(40 * n, n) for n in kept]


def test_a_rate_or_an_offset_replaces_the_videos_own(make_recording, make_video):
    frames = FrameSource(make_video(range(3)), fps=10, offset_us=-100_000).open(make_recording())
    assert numbered(frames) == [(-100, 0), (0, 1), (100, 2)]


def test_a_damaged_frame_is_left_out_with_a_warning(make_recording, make_video):
    video = make_video(range(5), "a.mov", codec="mjpeg")
    parts = video.read_bytes().split(b"\xff\xd8")
    parts[3] = bytes(len(parts[3]))
    video.write_bytes(b"\xff\xd8".join(parts))
    with pytest.warns(UserWarning, match="damaged after frame 2"):
        assert numbered(FrameSource(video).open(make_recording())) == [(0, 0), (40, 1), (120, 3), (160, 4)]


@pytest.mark.filterwarnings("ignore:.*damaged")
@pytest.mark.parametrize(("name", "options"), [("a.mkv", {}), ("a.mp4", {"movflags": "+faststart"})])
def test_a_cut_video_gives_the_frames_that_it_has(make_recording, make_video, name, options):
    video = make_video(range(20), name, codec="mjpeg", **options)
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    found = numbered(FrameSource(video).open(make_recording()))
    assert 5 < len(found) < 12 and found == [(40 * n, n) for n in range(len(found))]


@pytest.mark.parametrize(
    "text",
    [
        f"{UNIX_US + 5_000}\n{UNIX_US + 45_000}\n{UNIX_US + 125_000}\n",
        "1700000000.005 images/a.png\n1700000000.045 images/b.png\n1700000000.125 images/c.png\n",
        "\ufeffframe;Time (ms)\r\n1;1700000000005\r\n2;1700000000045\r\n3;1700000000125\r\n",
        f"#timestamp [ns],filename\n{UNIX_US + 5_000}000,a.png\n{UNIX_US + 45_000}000,b\n{UNIX_US + 125_000}000,c\n",
        f"0,{UNIX_US + 5_000}\n1,{UNIX_US + 45_000}\n2,{UNIX_US + 125_000}\n",
    ],
)
def test_a_file_of_times_is_on_the_events_clock(tmp_path, make_recording, make_video, text):
    (tmp_path / "clock.txt").write_bytes(text.encode())
    for path in (make_video(range(3)), images(tmp_path / "camera", ["a.png", "b.png", "c.png"])):
        frames = FrameSource(path, times=tmp_path / "clock.txt").open(make_recording(UNIX_US))
        assert numbered(frames, UNIX_US) == [(5, 0), (45, 1), (125, 2)]


def test_images_go_by_their_numbers_and_a_gap_is_a_dropped_frame(tmp_path, make_recording):
    folder = images(tmp_path / "camera", ["cam2_8.png", "cam2_9.JPG", "cam2_11.png"])
    (folder / "._cam2_8.png").write_bytes(b"left by a Mac")
    assert numbered(FrameSource(folder, 10).open(make_recording())) == [(0, 0), (100, 1), (300, 2)]
    (folder / "timestamps.txt").write_text("\n".join(str(1000 * n) for n in range(1, 12)))
    assert numbered(FrameSource(folder).open(make_recording())) == [(8, 0), (9, 1), (11, 2)]


def test_a_mot_sequence_has_its_rate_in_seqinfo(tmp_path, make_recording):
    images(tmp_path / "img1", ["000001.jpg", "000002.jpg"])
    (tmp_path / "seqinfo.ini").write_text("[Sequence]\nframeRate=20\n")
    for path in (None, tmp_path, tmp_path / "img1"):
        assert numbered(FrameSource(path).open(make_recording())) == [(0, 0), (50, 1)]


def test_an_aedat4_file_brings_its_frames():
    from faery.extension import aedat

    with aedat.Decoder(builders.FRAMES_AEDAT4) as decoder:
        stored = [(frame.t, frame.pixels) for track, frame in decoder if track.data_type == "frame"]
    for path in (None, builders.FRAMES_AEDAT4):
        frames = list(FrameSource(path).open(open_recording(builders.FRAMES_AEDAT4)))
        assert [t for t, _ in frames] == [t for t, _ in stored]
        assert np.array_equal(frames[0][1][..., ::-1][: len(stored[0][1]), : stored[0][1].shape[1]], stored[0][1])


@pytest.mark.parametrize("rectify", [False, True])
def test_dsec_images_are_warped_by_its_own_calibration(tmp_path, rectify):
    times = builders.dsec_mot(tmp_path, frames=1)["interlaken_00_a"].times
    folder = tmp_path / "interlaken_00_a"
    turns = [cv2.Rodrigues(turn)[0] for turn in np.random.default_rng(0).normal(0, 0.03, (3, 3))]
    lenses, star = ([560, 560, 330, 235], [1160, 1160, 715, 570]), np.array([0.2, -0.1, 1.0])

    def seen(rotation, fx, fy, cx, cy):
        matrix = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1.0]])
        return cv2.projectPoints(star[None], cv2.Rodrigues(rotation)[0], np.zeros(3), matrix, None)[0].ravel()

    image = np.zeros((1080, 1440), np.uint8)
    cv2.circle(image, seen(turns[1] @ turns[2], *lenses[1]).round().astype(int).tolist(), 8, 255, -1)
    (folder / "images/left/rectified").mkdir(parents=True)
    cv2.imwrite(str(folder / "images/left/rectified/000000.png"), image)
    recording = open_recording(folder / "events/left/events.h5", sensor_size=(640, 480), rectify=rectify or None)
    with pytest.raises(InputError, match=r"cam_to_cam.yaml is missing"):
        FrameSource().open(recording)
    rig = {
        "intrinsics": {f"camRect{n}": {"camera_matrix": lenses[n], "resolution": [1440, 1080]} for n in (0, 1)},
        "extrinsics": dict(zip(("R_rect0", "R_rect1", "T_10"), np.array(turns).tolist(), strict=True)),
    }
    builders.write_lines(folder / "calibration/cam_to_cam.yaml", [yaml.safe_dump(rig)])
    for path in (None, folder, folder / "images/left/rectified"):
        ((t_us, frame),) = FrameSource(path).open(recording)
        mass = cv2.moments(frame[..., 0])
        expected = seen(turns[0], *lenses[0]) - (0 if rectify else 5, 0)  # the builder's map moves pixels right by 5
        assert t_us == times[0]
        assert (mass["m10"] / mass["m00"], mass["m01"] / mass["m00"]) == pytest.approx(expected, abs=0.4)


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ("0\n40000\n", "has 3 frames, but there are times for only 2"),
        ("0\n40000\n40000\n", "time 3 is not after"),
        ("0\n40\n80\n", "time_ms"),
        ("90000000\n90040000\n90080000\n", "but the events from 7 to 999007"),
        ("", "no times"),
        ("frame,time_s\n0,about 0\n1,0.1\n2,0.2\n3,0.3\n", "line 2"),
    ],
)
def test_times_that_cannot_be_right_are_refused(tmp_path, make_recording, make_video, times, message):
    (tmp_path / "clock.txt").write_text(times)
    with pytest.raises(InputError, match=message):
        FrameSource(make_video(range(3)), times=tmp_path / "clock.txt").open(make_recording())


def test_frames_that_cannot_be_used_say_why(tmp_path, make_recording, make_video):
    (tmp_path / "text.mp4").write_text("no")
    (tmp_path / "empty").mkdir()
    for source, message in [
        (FrameSource(), "comes with no frames"),
        (FrameSource(tmp_path / "absent.mp4"), "do not exist"),
        (FrameSource(tmp_path / "text.mp4"), "is not a video"),
        (FrameSource(tmp_path / "empty"), "holds no images"),
        (FrameSource(images(tmp_path / "camera", ["1.png"])), "need times"),
        (FrameSource(images(tmp_path / "stereo", ["left1.png", "right1.png"]), fps=1), "the same number"),
        (FrameSource(tmp_path / "camera", fps=0), "frame rate"),
        (FrameSource(make_video([0], size=(320, 180))), "spikemot align"),
    ]:
        with pytest.raises(InputError, match=message):
            source.open(make_recording())


def test_a_recordings_own_frames_take_its_folders_calibration(make_recording, make_video, tmp_path):
    folder = tmp_path / "rig"
    write_events(folder / "events.h5", make_recording().chunks(), (160, 120))
    make_video(range(3))
    video = (tmp_path / "camera.mp4").rename(folder / "video.mp4")
    Calibration(np.eye(3), (160, 120), (160, 120), offset_us=7000).save(folder / "calibration.json")
    for source in (FrameSource(), FrameSource(video, calibration=folder)):
        assert numbered(source.open(open_recording(folder / "events.h5"))) == [(7, 0), (47, 1), (87, 2)]
