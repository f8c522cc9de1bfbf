"""Time the readers: how a DSEC-style file scales, the tracker's input path, and each format beside its decoder.

    python benchmarks/readers.py [--recording FILE] [--seconds 0.5]

The events are those of `voxels.py`, at 14 million a second. Files are written to a temporary folder, and read from
the page cache. Times are CPU time. Peak memory is that of a fresh process, as Linux reports it.
"""

import argparse
import multiprocessing
import re
import tempfile
from collections import deque
from functools import partial
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
from voxels import RATE, looped, median_seconds, source

from spikemot_snn.events import Slicer, open_recording, write_events

STEP = 2**20


def read(path):
    deque(open_recording(path).chunks(), 0)


def read_and_slice(path, size=None):
    recording = open_recording(path, size)
    slicer = Slicer(recording.sensor_size, pool=2)
    for events in recording.chunks():
        deque(slicer.feed(events), 0)


def read_with_h5py(path):
    with h5py.File(path) as file:
        t, x, y, p = (file[f"events/{name}"] for name in "txyp")
        offset = file["t_offset"][()]
        for first in range(0, len(t), STEP):
            rows = slice(first, first + STEP)
            _ = t[rows].astype(np.int64) + offset, x[rows], y[rows], p[rows]


def peak_megabytes(path):
    read_and_slice(path)
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def recompress(source_path, path):
    """A copy with bit shuffling and Zstandard inside Blosc, which is smaller and slower."""
    with h5py.File(source_path) as old, h5py.File(path, "w") as new:
        for name in ("events/t", "events/x", "events/y", "events/p", "ms_to_idx"):
            new.create_dataset(name, data=old[name], **hdf5plugin.Blosc("zstd", 1, hdf5plugin.Blosc.BITSHUFFLE))
        new["t_offset"] = old["t_offset"][()]
        new.attrs.update(width=old.attrs["width"], height=old.attrs["height"])


def scaling(folder, loop, size, seconds):
    paths = {}
    for name, length in (("lz4", seconds), ("lz4, ten times longer", 10 * seconds)):
        count, paths[name] = int(length * 1e6 * RATE), folder / f"{len(paths)}.h5"
        write_events(paths[name], (looped(loop, i, min(i + STEP, count)) for i in range(0, count, STEP)), size)
    paths["zstd"] = folder / "zstd.h5"
    recompress(paths["lz4"], paths["zstd"])
    print(f"{'Blosc HDF5':24}{'events':>12}{'h5py':>9}{'chunks':>9}{'+ Slicer':>9}{'50 ms window':>14}{'peak':>9}")
    for name, path in paths.items():
        recording = open_recording(path)
        middle = recording.end_us // 2
        calls = {call: partial(call, path) for call in (read_with_h5py, read, read_and_slice)}
        calls["window"] = partial(recording.window, middle, middle + 50_000)
        *whole, window = (1e3 * value for value in median_seconds(calls, budget=1.0).values())
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            peak = pool.apply(peak_megabytes, (path,))
        figures = "".join(f"{value:6.0f} ms" for value in whole)
        print(f"{name:24}{recording.summary.events:12,}{figures}{window:11.1f} ms{peak:6.0f} MB")


def formats(folder, loop, size):
    import faery
    import pandas as pd

    events = looped(loop, 0, 2_000_000)
    array = events.to_array()
    packet = np.empty(len(events), faery.EVENTS_DTYPE)
    for name in "txyp":
        packet[name] = array[name]
    peers = {}
    for name in ("evt2.raw", "evt3.raw", "a.aedat4", "a.dat", "a.es"):
        faery.events_stream_from_array(packet, size).to_file(folder / name, version=name[:4] if "evt" in name else None)
        peers[name] = "faery", lambda path: deque(faery.events_stream_from_file(path), 0)
    np.save(folder / "a.npy", array)
    np.savez_compressed(folder / "a.npz", **{name: array[name] for name in "txyp"})
    pd.DataFrame(array).to_csv(folder / "a.csv", index=False)
    peers |= {"a.npy": ("numpy", np.load), "a.npz": ("numpy", lambda path: dict(np.load(path)))}
    peers["a.csv"] = "pandas", pd.read_csv
    print(f"\n{'ms for 14 million events':26}{'chunks':>8}{'+ Slicer':>10}   the decoder alone")
    for name, (peer, load) in peers.items():
        calls = (read, partial(read_and_slice, size=size), load)
        seconds = median_seconds({call: partial(call, folder / name) for call in calls}, 0.2)
        ours, sliced, theirs = (1e9 * RATE * value / len(events) for value in seconds.values())
        print(f"{name.removeprefix('a.'):26}{ours:8.0f}{sliced:10.0f}   {theirs:5.0f} {peer}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--recording")
    parser.add_argument("--seconds", type=float, default=0.5, help="the length of the shorter file")
    args = parser.parse_args()
    loop, size = source(args.recording)
    with tempfile.TemporaryDirectory() as folder:
        scaling(Path(folder), loop, size, args.seconds)
        formats(Path(folder), loop, size)


if __name__ == "__main__":
    main()
