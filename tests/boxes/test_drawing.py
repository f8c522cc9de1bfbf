import av
import numpy as np
import pytest

from spikemot_snn import InputError
from spikemot_snn.boxes import make_boxes
from spikemot_snn.drawing import draw_boxes, draw_events, write_video
from spikemot_snn.drawing.pictures import BACKGROUND, identity_colour
from spikemot_snn.events import Events, open_recording, write_events

DAY_US = 86_400_000_000


def events_at(times, x=4, y=1):
    count = len(times)
    return Events(np.array(times, np.int64), np.full(count, x), np.full(count, y), np.ones(count, np.uint8))


def frames_of(tmp_path, times, rows):
    write_events(tmp_path / "events.h5", [events_at(times)], (641, 101))
    write_video(tmp_path / "video.mp4", open_recording(tmp_path / "events.h5"), rows)
    with av.open(str(tmp_path / "video.mp4")) as container:
        assert container.streams.video[0].codec_context.name == "h264"
        return [frame.to_ndarray(format="bgr24") for frame in container.decode(video=0)]


def test_an_event_lights_its_own_pixel():
    image = draw_events(events_at([7]), (5, 3))
    assert np.argwhere((image != BACKGROUND).any(axis=2)).tolist() == [[1, 4]]


def test_a_box_is_drawn_in_its_identitys_colour_and_one_far_outside_is_not():
    image = draw_boxes(np.zeros((100, 100, 3), np.uint8), make_boxes(0, 3, [10, 20, 15, 15]), scale=2)
    assert tuple(image[70, 35]) == identity_colour(3) and not image[55, 35].any()
    assert not draw_boxes(np.zeros((100, 100, 3), np.uint8), make_boxes(0, 3, [1e12, 0, 5, 5])).any()


def test_a_video_shows_boxes_while_they_last_and_cuts_a_days_pause_to_a_second(tmp_path):
    rows = make_boxes([70_000, 80_000], 3, [[100, 40, 200, 40]] * 2)
    frames = frames_of(tmp_path, [0, 100_000, DAY_US], rows)
    shown = [np.abs(frame[80, 200].astype(int) - identity_colour(3)).max() < 70 for frame in frames]
    assert len(frames) == 3 + 25 + 1
    assert np.flatnonzero(shown).tolist() == [1]


def test_a_recording_without_events_gives_a_playable_video(tmp_path):
    assert len(frames_of(tmp_path, [], make_boxes(0, 0, []))) == 1
    with pytest.raises(InputError, match="mp4"):
        write_video(tmp_path / "video.txt", open_recording(tmp_path / "events.h5"), make_boxes(0, 0, []))
