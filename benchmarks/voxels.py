"""Time `ToEventVoxel` beside tonic's `ToFrame` and evlib's two histograms, on the same events in one run.

    python benchmarks/voxels.py [--recording FILE] [--events 1000 500000 14000000]

Each contender gets its own preferred input ready made, and makes dense counts in bins of 10 ms. The events are a
recording played in a loop at 14 million a second, or without one, uniform noise on a 640x480 sensor.
Times are CPU time, which other programs on the machine disturb least.
"""

import argparse
import statistics
import time

import numpy as np

from spikemot_snn.events import Events, open_recording
from spikemot_snn.transforms import ToEventVoxel

RATE, BIN_US = 14, 10_000  # Events a microsecond: DSEC-MOT's average.


def source(path):
    """Some events to loop, and their sensor."""
    if path:
        recording = open_recording(path)
        return Events.concatenate(recording.chunks()), recording.sensor_size
    x, y, p = (np.random.default_rng(side).integers(0, side, 2**20, np.uint16) for side in (640, 480, 2))
    return Events(np.zeros(2**20, np.int64), x, y, p.astype(np.uint8)), (640, 480)


def looped(events, first, last):
    numbers = np.arange(first, last)
    part = events[numbers % len(events)]
    return Events(numbers // RATE, part.x, part.y, part.p)


def median_seconds(calls, budget=2.0):
    """Take turns, so that a busy moment hits everyone, until each has used its budget or run 200 times."""
    times = {name: [] for name in calls}
    for turn in range(200):
        for name, call in calls.items():
            if turn < 3 or sum(times[name]) < budget:
                start = time.process_time()
                call()
                times[name].append(time.process_time() - start)
    return {name: statistics.median(values) for name, values in times.items()}


def contenders(events, size):
    import evlib
    import polars
    import tonic

    (width, height), bins = size, int(events.t[-1]) // BIN_US + 1
    end, array = bins * BIN_US, events.to_array()
    wide = [column.astype(np.int64) for column in (events.t, events.x, events.y, events.p)]
    table = polars.DataFrame({"t": events.t, "x": events.x, "y": events.y, "polarity": events.p})
    rows, columns = np.arange(height), np.arange(width)
    ours = ToEventVoxel((*size, 2), BIN_US, 0, end, binary=False)
    to_frame = tonic.transforms.ToFrame((*size, 2), time_window=BIN_US, start_time=0, end_time=end)

    def evlib_polars():
        sparse = evlib.representations.create_stacked_histogram(table, height, width, bins, BIN_US / 1000)
        return evlib.representations.densify_event_frame(sparse, bins, 2, height, width)

    def evlib_rust():
        ends = BIN_US * np.arange(1, bins + 1) - 1
        dense = evlib.representations_rs.stacked_histogram_dense
        return dense(*wide, ends, BIN_US - 1, 1, 255, rows, columns, height, width)

    return {
        "ours, tonic array": lambda: ours(array),
        "ours, Events": lambda: ours(events),
        "tonic ToFrame": lambda: to_frame(array),
        "evlib, Polars": evlib_polars,
        "evlib, Rust": evlib_rust,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--recording")
    parser.add_argument("--events", type=int, nargs="+", default=[1000, 500_000, 14_000_000])
    args = parser.parse_args()
    loop, size = source(args.recording)
    for count in args.events:
        calls = contenders(looped(loop, 0, count), size)
        expected = calls["ours, tonic array"]()
        for name, call in calls.items():
            if not np.array_equal(np.minimum(call(), 255), expected):
                raise SystemExit(f"{name} gives another voxel")
        seconds = median_seconds(calls, budget=1.0)
        print(f"{count:,} events, {size[0]}x{size[1]}; all results are equal")
        for name, value in seconds.items():
            print(f"  {name:20}{value * 1e3:10.3f} ms{value / seconds['ours, tonic array']:8.1f}x")


if __name__ == "__main__":
    main()
