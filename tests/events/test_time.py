import h5py
import numpy as np
import pytest

from spikemot_snn import InputError
from spikemot_snn.events import Events, open_recording, write_events

from ..datasets import builders

DAY_US = 86_400_000_000


def events_at(times):
    events = np.zeros(len(times), builders.EVENT)
    events["t"], events["x"] = times, np.arange(len(times)) % 300
    return events


def times_in(path, **options):
    return Events.concatenate(open_recording(path, **options).chunks()).t.tolist()


def test_dsecs_offset_is_added_without_wrapping(tmp_path):
    times = builders.DSEC_OFFSET_US + np.array([0, 5, 70_000_000])
    builders.write_dsec_events(tmp_path / "a.h5", events_at(times), builders.DSEC_OFFSET_US)
    assert times_in(tmp_path / "a.h5") == times.tolist()


@pytest.mark.parametrize("name", ["a.dat", "a.h5"])
def test_a_32_bit_counter_that_wraps_keeps_counting(tmp_path, name):
    times = 2**32 + np.array([-2000, -10, 5, -3, 40, 9000] if name == "a.h5" else [-2000, -10, 5, 40, 9000])
    builders.write_dat(tmp_path / "a.dat", events_at(times))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["events"] = events_at(times).astype([("t", "u4"), ("x", "u2"), ("y", "u2"), ("p", "u1")])
    assert times_in(tmp_path / name) == times.tolist()
    assert open_recording(tmp_path / name).window(2**32, 2**32 + 100).t.tolist() == [5 + 2**32, 40 + 2**32]


def test_evt3s_24_bit_clock_keeps_counting_through_a_pause(tmp_path):
    event = [0x6000 | 7, 0x0000 | 1, 0x2800 | 4]  # The low time, the row, and an ON event's column.
    ticks = [0x8000 | tick % 4096 for tick in range(10_000)]  # The high time, which a camera sends even in silence.
    words = np.array([ticks[0], *event, *ticks, *event], "<u2")
    (tmp_path / "a.raw").write_bytes(b"% evt 3.0\n% geometry 5x3\n% end\n" + words.tobytes())
    assert times_in(tmp_path / "a.raw") == [7, 9999 * 4096 + 7]


@pytest.mark.parametrize("name", ["a.npy", "ours.h5", "a.npz", "a.dat"])
def test_windows_of_slightly_unordered_events_are_whole_and_sorted(tmp_path, name):
    times = 5000 + 3 * np.arange(60_000) - np.random.default_rng(0).integers(0, 3000, 60_000)
    np.save(tmp_path / "a.npy", events_at(times))
    np.savez(tmp_path / "a.npz", events=events_at(times))
    write_events(tmp_path / "ours.h5", [events_at(times)], (300, 1))
    builders.write_dat(tmp_path / "a.dat", events_at(times))
    recording = open_recording(tmp_path / name)
    if name == "a.dat":  # Its decoder gives a late event the latest time so far.
        times = np.maximum.accumulate(times)
    assert times_in(tmp_path / name) == times.tolist()
    for start in range(0, 200_000, 23_456):
        assert recording.window(start, start + 9000).t.tolist() == sorted(
            times[(times >= start) & (times < start + 9000)]
        )


def test_a_leap_backwards_is_refused_and_can_be_sorted(tmp_path):
    np.save(tmp_path / "a.npy", events_at([10, 3_000_000, 20]))
    with pytest.raises(InputError, match=r"from 3000000 to 20 µs.*--sort"):
        times_in(tmp_path / "a.npy")
    assert times_in(tmp_path / "a.npy", sort=True) == [10, 20, 3_000_000]


def test_a_days_pause_is_written_small_and_read_back(tmp_path):
    times = builders.UNIX_US + np.array([0, 9, DAY_US, DAY_US + 9])
    write_events(tmp_path / "a.h5", [events_at(times)], (300, 1))
    assert (tmp_path / "a.h5").stat().st_size < 100_000
    assert open_recording(tmp_path / "a.h5").window(times[1], times[3]).t.tolist() == times[1:3].tolist()


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    write_events(tmp_path / "a.h5", [events_at([1])], (300, 1))
    with pytest.raises(InputError, match="2x1 sensor"):
        write_events(tmp_path / "a.h5", [events_at([1, 2, 3])], (2, 1))
    assert times_in(tmp_path / "a.h5") == [1] and len(list(tmp_path.iterdir())) == 1
