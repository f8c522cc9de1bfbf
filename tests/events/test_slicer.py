from itertools import pairwise

import numpy as np
import pytest

from spikemot_snn import InputError
from spikemot_snn.events import Events, Slicer, bin_events


def make(t, x, y, p):
    columns = np.broadcast_arrays(t, x, y, p)
    return Events(*(np.array(column, dtype) for column, dtype in zip(columns, ("i8", "u2", "u2", "u1"), strict=True)))


def slices(slicer, *chunks):
    return [piece for chunk in chunks for piece in slicer.feed(chunk)] + list(slicer.flush())


@pytest.mark.parametrize(("seed", "pool"), [(0, 1), (1, 2), (2, 3), (3, 4)])
def test_slices_equal_a_histogram_however_the_stream_is_cut(seed, pool):
    rng = np.random.default_rng(seed)
    start = int(rng.choice([-3000, 1_605_537_493_718_000]))
    t = np.sort(start + rng.integers(0, 6000, 20_000))
    events = make(t, rng.geometric(0.4, len(t)) % 13, rng.geometric(0.4, len(t)) % 7, rng.integers(0, 2, len(t)))
    expected = np.zeros((6, 2, -(-7 // pool), -(-13 // pool)), int)
    np.add.at(expected, ((t - start) // 1000, events.p, events.y // pool, events.x // pool), 1)
    assert expected.max() > 255
    cuts = [0, *np.sort(rng.integers(0, len(t), 50)), len(t)]
    slicer = Slicer((13, 7), 1000, pool, mute_hot_pixels=False)
    ends, counts = zip(*slices(slicer, *(events[a:b] for a, b in pairwise(cuts))), strict=True)
    assert ends == tuple(range(start + 1000, start + 7000, 1000)) and (slicer.first_us, slicer.last_us) == (t[0], t[-1])
    assert np.array_equal(counts, expected.clip(max=255))
    assert np.array_equal(bin_events(events[::-1].copy(), (13, 7), start, 1000, 6, pool), counts)


def test_a_days_pause_makes_no_slices_and_a_late_event_counts_in_the_open_one():
    day = 86_400_000_000
    result = slices(Slicer((5, 3)), make([10, 30, 20, 10_000, 9_999, day], 4, 1, 1))
    assert [(end, counts[1, 1, 4]) for end, counts in result] == [(10_000, 3), (20_000, 2), (day + 10_000, 1)]


def test_a_hot_pixel_is_muted_and_a_moving_edge_is_not():
    parts = []
    for step in range(20):
        parts += [make([10_000 * step] * 50, 30, 2, 1), make(10_000 * step, step // 5, np.arange(8), 0)]
    counts = np.stack([counts for _, counts in slices(Slicer((40, 8)), *parts)])
    assert counts[:, 1, 2, 30].tolist() == [50] * 9 + [0] * 11
    assert counts[:, 0].sum(axis=(1, 2)).tolist() == [8] * 20


def test_an_event_outside_the_sensor_names_its_size():
    with pytest.raises(InputError, match="x=5, y=0 lies outside the 5x3 sensor"):
        slices(Slicer((5, 3)), make([1, 2], [4, 5], 0, 1))
