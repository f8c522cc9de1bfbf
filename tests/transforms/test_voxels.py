import numpy as np
import pytest

from spikemot_snn import InputError
from spikemot_snn.events import EVENT_DTYPE
from spikemot_snn.transforms import Compose, FlipLR, ToEventFrame, ToEventVoxel, ToIntervalFrame

SIZE = (5, 3, 2)


def events_of(*rows):
    """From `x, y, t, p` rows."""
    return np.array(list(rows), EVENT_DTYPE)


def random_events(rng, count, start=0, span=1000):
    events = np.empty(count, EVENT_DTYPE)
    for name, (low, high) in {"x": (0, 5), "y": (0, 3), "t": (start, start + span), "p": (0, 2)}.items():
        events[name] = rng.integers(low, high, count)
    return events


def reference(events, start, end, step):
    events = events[(events["t"] >= start) & (events["t"] < end)]
    voxel = np.zeros((-((start - end) // step), 2, 3, 5), int)
    np.add.at(voxel, ((events["t"] - start) // step, events["p"], events["y"], events["x"]), 1)
    return voxel


@pytest.mark.parametrize("seed", range(40))
def test_voxels_equal_a_plain_numpy_reference(seed):
    rng = np.random.default_rng(seed)
    origin, step = int(rng.choice([0, -500, 1_605_537_493_718_345])), int(rng.choice([1, 7, 100, 5000]))
    events = random_events(rng, rng.choice([1, 2, 50, 20_000]), origin)
    events = np.sort(events, order="t") if seed % 2 else events
    start, end = origin + int(rng.integers(-100, 300)), origin + int(rng.integers(600, 1200))
    expected = reference(events, start, end, step)
    assert np.array_equal(ToEventVoxel(SIZE, step, start, end)(events), expected > 0)
    assert np.array_equal(ToEventVoxel(SIZE, step, start, end, binary=False)(events), expected.clip(max=255))
    assert np.array_equal(ToEventVoxel(SIZE, step, start, end, False, np.float32)(events), expected)
    whole = reference(events, int(events["t"].min()) // step * step, int(events["t"].max()) + 1, step)
    assert np.array_equal(ToEventVoxel(SIZE, step)(events), whole > 0) and whole.sum() == len(events)


def test_bins_follow_the_clock_and_not_the_events():
    voxel = ToEventVoxel(SIZE, 200_000, 0, 1_000_000)(events_of((4, 1, 100_000, 1), (0, 2, 900_000, 0)))
    assert voxel.shape == (5, 2, 3, 5) and np.argwhere(voxel).tolist() == [[0, 1, 1, 4], [4, 0, 2, 0]]


@pytest.mark.parametrize("count", [0, 1, 9])
def test_short_input_keeps_its_shape_and_its_events(count):
    events = events_of(*[(4, 1, 25, 1)] * count)
    voxel = Compose([FlipLR(SIZE, p=1), ToEventVoxel(SIZE, 10, 0, 50, binary=False)])(events)
    assert voxel.shape == (5, 2, 3, 5) and voxel.sum() == voxel[2, 1, 1, 0] == count
    assert ToEventVoxel(SIZE)(events).shape == (1, 2, 3, 5)
    assert (ToIntervalFrame(SIZE)(events) != 127).sum() == (ToEventFrame(SIZE)(events) > 0).sum() == min(count, 1)


@pytest.mark.parametrize(
    ("dtype", "off"),
    [
        ([("t", "u8"), ("x", "u2"), ("y", "u2"), ("p", "?")], 0),
        ([("p", "i8"), ("t", ">u4"), ("y", "f4"), ("x", "u1")], -1),
    ],
)
def test_any_field_order_width_and_polarity_coding_gives_one_tensor(dtype, off):
    events = random_events(np.random.default_rng(0), 40)
    other = np.empty(len(events), dtype)
    for name in "xytp":
        other[name] = np.where(events["p"], 1, off) if name == "p" else events[name]
    before = other.tobytes()
    assert np.array_equal(ToEventVoxel(SIZE, 100, 0, 1000, binary=False)(other), reference(events, 0, 1000, 100))
    assert other.tobytes() == before


@pytest.mark.parametrize("transform", [ToEventVoxel(SIZE), ToEventFrame(SIZE), ToIntervalFrame(SIZE)])
@pytest.mark.parametrize(
    ("row", "cause"), [((5, 0, 1, 1), "5x3 sensor"), ((0, -1, 1, 1), "5x3 sensor"), ((0, 0, 1, 2), "polarity")]
)
def test_a_faulty_event_is_refused(transform, row, cause):
    with pytest.raises(InputError, match=cause):
        transform(events_of((0, 0, 0, 0), row))


def test_a_voxel_of_a_days_pause_is_refused_before_it_is_made():
    with pytest.raises(InputError, match="8 GiB"):
        ToEventVoxel((640, 480, 2))(events_of((0, 0, 0, 0), (0, 0, 86_400_000_000, 0)))


def test_the_event_frame_is_red_for_on_and_green_for_off():
    events = events_of((4, 1, 0, 1), (4, 1, 5, 1), (0, 2, 9, 0), (1, 0, 9, 0), (1, 0, 9, 1))
    frame = ToEventFrame(SIZE)(events)
    assert [frame[:, y, x].tolist() for x, y in ((4, 1), (0, 2), (1, 0))] == [[255, 0, 0], [0, 255, 0], [255, 255, 0]]
    assert np.count_nonzero(frame) == 4 and np.array_equal(ToEventFrame(SIZE, bgr=True)(events), frame[::-1])


def test_the_interval_frame_is_127_plus_30_times_the_sum_of_polarities():
    events = random_events(np.random.default_rng(0), 1500)
    counts = reference(events, 50, 950, 300)
    expected = (127 + 30 * (counts[:, 1] - counts[:, 0])).clip(0, 255)
    assert np.array_equal(ToIntervalFrame(SIZE, 50, 950)(events), expected) and {0, 127, 255} <= set(expected.flat)
