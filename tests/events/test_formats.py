import json
import pickle
import struct
import threading
import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import pytest
from faery.extension import aedat

from spikemot_snn import InputError
from spikemot_snn.cli import main
from spikemot_snn.events import Events, open_recording, write_events
from spikemot_snn.events.frames import AedatFrames

from ..datasets import builders

SIZE = (346, 260)
EVENTS = builders.clip(SIZE, frames=10, per_frame=3000, start_us=1_000_000).events
TABLE = np.column_stack([EVENTS[name] for name in "txyp"])
COLUMNS = {name: EVENTS[name] for name in "txyp"}


def save_hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            file.create_dataset(name.replace("__", "/"), data=array, compression="gzip")


WRITERS = {
    "a.aedat4": lambda path: builders.write_with_faery(path, EVENTS, SIZE),
    "evt2.raw": lambda path: builders.write_with_faery(path, EVENTS, SIZE, version="evt2"),
    "evt3.RAW": lambda path: builders.write_with_faery(path, EVENTS, SIZE, version="evt3", file_type="evt"),
    "a.es": lambda path: builders.write_with_faery(path, EVENTS, SIZE),
    "type12.dat": lambda path: builders.write_with_faery(path, EVENTS, SIZE),
    "type0.dat": lambda path: builders.write_dat(path, EVENTS),
    "dsec.h5": lambda path: builders.write_dsec_events(path, EVENTS, 999_999, chunk=(777,)),
    "ours.h5": lambda path: write_events(path, np.array_split(EVENTS, 7), SIZE),
    "records.h5": lambda path: save_hdf5(path, CD__events=EVENTS),
    "mvsec.hdf5": lambda path: save_hdf5(path, davis__left__events=TABLE, davis__right__events=TABLE[:5]),
    "names.h5": lambda path: save_hdf5(path, ts=TABLE[:, 0] / 1e6, xs=TABLE[:, 1], ys=TABLE[:, 2], ps=TABLE[:, 3] > 0),
    "records.npy": lambda path: np.save(path, np.rec.fromarrays(TABLE.T[::-1], names="P,Y,X,Timestamp")),
    "big-endian.npy": lambda path: np.save(path, EVENTS.astype(EVENTS.dtype.newbyteorder(">"))),
    "rows.npy": lambda path: np.save(path, TABLE * [1e-6, 1, 1, 2] - [0, 0, 0, 1]),
    "columns.npy": lambda path: np.save(path, TABLE.T.copy()),
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(TABLE)),
    "named.npz": lambda path: np.savez_compressed(path, **COLUMNS, timestamps=[0], notes={"never": "loaded"}),
    "table.npz": lambda path: np.savez_compressed(path, TABLE.T.copy()),
    "a.csv": lambda path: np.savetxt(path, TABLE, "%d", ","),
}


def rows(events):
    return np.column_stack([events.t, events.x, events.y, events.p])


def read(path, **options):
    return rows(Events.concatenate(open_recording(path, **options).chunks()))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")
    for name, write in WRITERS.items():
        write(folder / name)
    return folder


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_events_and_any_window_of_them(files, name):
    recording = pickle.loads(pickle.dumps(open_recording(files / name)))
    assert np.array_equal(rows(Events.concatenate(recording.chunks(ahead=True))), TABLE)
    t, indexed = TABLE[:, 0], name.endswith((".aedat4", ".dat", "5", ".npy"))
    assert recording.quick_span == ((t[0], t[-1]) if indexed else None)
    assert (recording.start_us, recording.end_us) == (t[0], t[-1])
    edges = np.sort(np.random.default_rng(0).choice(t, (4, 2))).tolist()
    for start, end in [*edges, (0, t[0]), (0, t[0] + 1), (t[-1], 2**40), (2**40, 2**41), (-5, 2**40), (t[9], t[9])]:
        assert np.array_equal(rows(recording.window(start, end)), TABLE[(t >= start) & (t < end)])


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("evt3.raw", (219_596, 115_532, 11_718_656, 11_727_467, 1280, 720)),
        ("evt2.raw", (539_481, 367_855, 1_317_888, 1_367_888, 640, 480)),
        ("face.aedat4", (111_954, 55_023, 1_605_537_493_718_345, 1_605_537_494_308_262, 320, 240)),
        ("ncars_td.dat", (2_009, 1_350, 0, 99_952)),
    ],
)
def test_real_files_give_their_known_values(data, capsys, name, expected):
    assert main(["info", str(data / "events/formats" / name), "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    keys = ("events", "on_events", "start_us", "end_us", "width", "height")[: len(expected)]
    assert tuple(facts[key] for key in keys) == expected
    recording = open_recording(data / "events/formats" / name)
    assert (recording.start_us, recording.end_us) == expected[2:4]


@pytest.mark.parametrize("name", [name for name in WRITERS if name not in ("a.es", "a.csv")])
def test_a_cut_file_is_refused_as_it_is_opened(files, tmp_path, name):
    whole = (files / name).read_bytes()
    (tmp_path / name).write_bytes(whole[: len(whole) - 2 * (len(whole) // 4) - 1])
    with pytest.raises(InputError, match=f"{name}.*cut short"):
        open_recording(tmp_path / name)


@pytest.mark.parametrize("place", [20, 5000], ids=["header", "packet"])
@pytest.mark.parametrize("ahead", [False, True])
def test_a_corrupt_file_gets_one_line_even_if_the_decoder_panics(files, tmp_path, place, ahead):
    whole = (files / "a.aedat4").read_bytes()
    (tmp_path / "a.aedat4").write_bytes(whole[:place] + b"\x7f" * 8 + whole[place + 8 :])
    with pytest.raises(InputError, match=r"^[^\n]*a.aedat4 is cut short or corrupt[^\n]*$"):
        list(open_recording(tmp_path / "a.aedat4").chunks(ahead=ahead))


def test_an_aedat4_file_whose_recorder_never_closed_it_is_read(files, tmp_path):
    with aedat.Decoder(files / "a.aedat4") as decoder:
        end = max(entry.byte_offset + entry.size for entry in decoder.file_data_definitions())
    packets = (files / "a.aedat4").read_bytes()[:end]  # The header's pointer to the table of contents is then -1.
    (tmp_path / "a.aedat4").write_bytes(packets.replace(end.to_bytes(8, "little"), b"\xff" * 8, 1))
    assert open_recording(tmp_path / "a.aedat4").quick_span is None
    assert np.array_equal(read(tmp_path / "a.aedat4"), TABLE)


def test_an_atis_event_stream_loses_its_exposure_measurements(tmp_path):
    # Each event is a byte of time step, polarity and kind, then x and y. Rows count from the bottom.
    change, exposure = struct.pack("<BHH", 7 << 2 | 2, 4, 0), struct.pack("<BHH", 1 << 2 | 1, 2, 2)
    (tmp_path / "a.es").write_bytes(b"Event Stream" + struct.pack("<4B2H", 2, 0, 0, 2, 5, 3) + change + exposure)
    assert read(tmp_path / "a.es").tolist() == [[7, 4, 2, 1]]


def test_a_reader_that_is_left_early_ends_its_thread(files):
    chunks = open_recording(files / "a.aedat4").chunks(ahead=True)
    next(chunks)
    assert any("reader" in thread.name for thread in threading.enumerate())
    del chunks
    assert not any("reader" in thread.name for thread in threading.enumerate())


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "columns.npz"])
def test_nothing_is_unpickled(tmp_path, name):
    objects = np.array([Trap(tmp_path / "unpickled")])
    np.save(tmp_path / "a.npy", objects)
    np.savez(tmp_path / "a.npz", events=objects)
    np.savez(tmp_path / "columns.npz", t=[1], x=objects, y=[1], p=[1])
    with pytest.raises(InputError, match="pickled"):
        read(tmp_path / name)
    assert not (tmp_path / "unpickled").exists()


@pytest.mark.parametrize(
    ("arrays", "options", "cause"),
    [
        ({"width": 5000, "height": 10}, {}, "1 to 4096 pixels a side, not 5000x10"),
        ({"x": [4096]}, {}, "largest size supported"),
        ({"x": [5], "width": 5, "height": 3}, {}, "x=5, y=1 lies outside the 5x3 sensor.*--origin 1"),
        ({"x": [-1]}, {}, "x=-1"),
        ({"x": [0]}, {"origin": 1}, "--origin 0"),
        ({"p": [2]}, {}, "polarity"),
        ({"t": [np.nan]}, {}, "finite"),
        ({"t": [1, 2]}, {}, "one length"),
        ({"t": [1_700_000_000_000_000_000]}, {}, "--time-unit"),
    ],
)
def test_bad_events_are_refused_with_their_cause(tmp_path, arrays, options, cause):
    np.savez(tmp_path / "a.npz", **{"t": [7], "x": [4], "y": [1], "p": [1]} | arrays)
    with pytest.raises(InputError, match=f"a.npz.*{cause}"):
        read(tmp_path / "a.npz", **options)


def test_a_missing_file_or_unknown_format_gets_one_line_and_a_failing_status(tmp_path, capsys):
    (tmp_path / "a.avi").touch()
    for name, cause in (("b.h5", "does not exist"), ("a.avi", "unknown format")):
        assert main(["info", str(tmp_path / name)]) == 1
        (line,) = capsys.readouterr().err.splitlines()
        assert cause in line


@pytest.mark.parametrize("name", ["a.h5", "a.npz", "a.csv", "a.dat", "a.aedat4"])
def test_a_recording_without_events_is_described(tmp_path, capsys, name):
    write_events(tmp_path / "a.h5", [], SIZE)
    np.savez(tmp_path / "a.npz", t=[], x=[], y=[], p=[])
    (tmp_path / "a.csv").write_text("t,x,y,p\n")
    builders.write_dat(tmp_path / "a.dat", EVENTS[:0])
    builders.write_with_faery(tmp_path / "a.aedat4", EVENTS[:0], SIZE)
    assert main(["info", str(tmp_path / name), "--json", "--picture", str(tmp_path / "a.png")]) == 0
    assert json.loads(capsys.readouterr().out)["events"] == 0
    assert len(open_recording(tmp_path / name).window(0, 10**6)) == 0


def test_the_stored_sample_of_version_1_opens_and_a_newer_version_is_refused(tmp_path):
    sample = Path(__file__).with_name("version-1.h5")
    assert read(sample).tolist() == [[36_607_300_656, 4, 1, 1], [36_607_302_000, 0, 2, 0]]
    assert open_recording(sample).sensor_size == (5, 3)
    (tmp_path / "a.h5").write_bytes(sample.read_bytes())
    with h5py.File(tmp_path / "a.h5", "r+") as file:
        file.attrs["spikemot_version"] = 2
    with pytest.raises(InputError, match="newer version"):
        open_recording(tmp_path / "a.h5")


def test_what_we_write_follows_dsecs_rules(files):
    with h5py.File(files / "ours.h5") as file:
        t, index = file["events/t"][:], file["ms_to_idx"][:]
        assert np.array_equal(t.astype(np.int64) + file["t_offset"][()], EVENTS["t"])
        assert np.array_equal(index, t.searchsorted(1000 * np.arange(t[-1] // 1000 + 1)))
        assert [file[f"events/{name}"].dtype for name in "txyp"] == ["u4", "u2", "u2", "u1"]


def test_a_file_ten_times_longer_is_read_in_the_same_memory_and_a_window_in_less(tmp_path):
    def peak(call):
        tracemalloc.start()
        count, most = call(), tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return count, most

    peaks = []
    for count in (400_000, 4_000_000):
        events = np.zeros(count, builders.EVENT)
        events["t"] = np.arange(count)
        builders.write_dsec_events(tmp_path / f"{count}.h5", events, codec="lz4")
        recording = open_recording(tmp_path / f"{count}.h5")
        peaks.append(peak(lambda: sum(map(len, recording.chunks()))))  # noqa: B023
    assert peaks[1][0] == 10 * peaks[0][0] and peaks[1][1] < 1.1 * peaks[0][1]
    count, most = peak(lambda: len(recording.window(2_000_000, 2_010_000)))
    assert count == 10_000 and most < peaks[0][1] / 4


def test_a_long_file_without_an_index_is_copied_once_and_again_when_it_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("SPIKEMOT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("spikemot_snn.events.recording.MAX_HELD_EVENTS", 100)
    for copies, count in ((1, 5000), (1, 5000), (2, 4000)):
        if not (tmp_path / "a.npz").exists() or copies == 2:
            np.savez(tmp_path / "a.npz", events=EVENTS[:count])
        assert np.array_equal(rows(open_recording(tmp_path / "a.npz").window(0, 2**40)), TABLE[:count])
        assert len(list(tmp_path.glob("cache/*/*"))) == copies


def test_frames_inside_an_aedat4_file_come_with_their_times():
    frames = AedatFrames(builders.FRAMES_AEDAT4)
    times = (builders.UNIX_US + 50_000 * np.arange(1, 7)).tolist()
    assert frames.times.tolist() == times
    assert [(t, image.shape) for t, image in frames] == [(t, (260, 346, 3)) for t in times]
