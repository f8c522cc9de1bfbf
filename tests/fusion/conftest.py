import av
import numpy as np
import pytest

from spikemot_snn.events import EVENT_DTYPE, open_recording, write_events


@pytest.fixture
def make_recording(tmp_path):
    """A second of sparse noise on a 160x120 sensor."""

    def make(start_us=0, size=(160, 120)):
        rng, events = np.random.default_rng(0), np.zeros(1000, EVENT_DTYPE)
        events["t"] = start_us + 7 + 1000 * np.arange(1000)
        events["x"], events["y"], events["p"] = rng.integers((*size, 2), size=(1000, 3)).T
        write_events(tmp_path / "events.h5", [events], size)
        return open_recording(tmp_path / "events.h5")

    return make


@pytest.fixture
def make_video(tmp_path):
    """At 25 fps, frame n is grey at level `10 * n`. Numbers that are left out are frames that the camera dropped."""

    def make(numbers, name="camera.mp4", size=(160, 120), codec="libx264", **options):
        with av.open(str(tmp_path / name), "w", options=options) as file:
            stream = file.add_stream(codec, 25)
            stream.codec_context.width, stream.codec_context.height = size
            stream.codec_context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
            for number in numbers:
                frame = av.VideoFrame.from_ndarray(np.full((*size[::-1], 3), 10 * number, np.uint8), "bgr24")
                frame.pts = number
                file.mux(stream.encode(frame))
            file.mux(stream.encode())
        return tmp_path / name

    return make
