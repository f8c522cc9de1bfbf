"""Writing the simulated frame camera's video."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction

from spikemot_snn.files import PathLike, atomic_path
from spikemot_snn.simulation.sensor import Image

_MICROSECOND = Fraction(1, 1_000_000)


@contextmanager
def frame_writer(path: PathLike, size: tuple[int, int], fps: float) -> Iterator[Callable[[int, Image], None]]:
    """Yield a function that takes a time in microseconds and a BGR image.

    The file is Motion JPEG in QuickTime's container, which keeps the noise, odd sizes and each frame's exact time.
    """
    import av

    with atomic_path(path) as scratch, av.open(str(scratch), "w", "mov", {"video_track_timescale": "1000000"}) as file:
        stream = file.add_stream("mjpeg", Fraction(fps).limit_denominator(1001), {"qmin": "2", "qmax": "2"})
        assert isinstance(stream, av.VideoStream)
        codec = stream.codec_context
        codec.width, codec.height = size
        codec.pix_fmt, codec.time_base = "yuvj444p", _MICROSECOND

        def write(t_us: int, image: Image) -> None:
            frame = av.VideoFrame.from_ndarray(image, "bgr24")
            frame.pts, frame.time_base = t_us, _MICROSECOND
            file.mux(stream.encode(frame))

        yield write
        file.mux(stream.encode())
