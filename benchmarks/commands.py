"""Time each command as a user runs it, start-up included, on a small and a large input.

    python benchmarks/commands.py --work DIR [--seconds 10] [--only track eval ...]

The inputs are generated, and kept in DIR: 346×260 with one object and 0.3 million events a second, and 1280×720 with
200 objects and 10 million. What compiles or converts on a first run is done beforehand, on a short recording.
"""

import argparse
import itertools
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from speed import FRAME_US, LOOP_US, chunks_of, make_load

from spikemot_snn.boxes import write_boxes
from spikemot_snn.drawing import write_video
from spikemot_snn.events import open_recording, write_events

INPUTS = {"small": ((346, 260), 1, 0.3e6), "large": ((1280, 720), 200, 10e6)}
SHORT = 0.5
TRACK = "track {in}/events.h5 --out {out}/tracks.txt"
GIVEN = TRACK + " --detections {in}/gt.txt"
COMMANDS = {
    "info": "info {in}/events.h5",
    "track": TRACK,
    "track --video": TRACK + " --video {out}/tracks.mp4",
    "track --frames": TRACK + " --frames {in}/pictures.mp4",
    "track --detections": GIVEN,
    **{f"with --backend {name}": f"{GIVEN} --backend {name}" for name in ("snntorch", "spikingjelly", "lava-dl")},
    "with --backend loihi-emulator": GIVEN + " --backend loihi-emulator",
    **{f"with --associator {name}": f"{GIVEN} --associator {name}" for name in ("bytetrack", "botsort", "ocsort")},
    "eval": "eval {in}/gt.txt {in}/rows.txt",
    "simulate": "simulate {in}/pictures.mp4 --out {out}",
    "export": "export --out {out} --events {in}/events.h5",
    "train detector": "train detector {in} --fine-tune --steps 20 --out {out}",
    "train tracker": "train tracker {in} --fine-tune --steps 20 --out {out}",
}


def make_input(folder, name, seconds):
    """A recording, its labels at 20 Hz, tracks at 100 Hz, and a video of it."""
    load = folder.with_name(f"{name}.npz")
    if not load.exists():
        make_load(load, *INPUTS[name])
    events, boxes = (np.load(load)[key] for key in ("events", "boxes"))
    write_events(folder / "events.h5", chunks_of(events, FRAME_US, seconds), INPUTS[name][0])
    rows = np.concatenate(list(itertools.islice(itertools.cycle(boxes), round(seconds * 100))))
    rows["t"], rows["score"] = np.arange(len(rows)) // boxes.shape[1] * (LOOP_US // len(boxes)), 1
    write_boxes(folder / "rows.txt", rows)
    write_boxes(folder / "gt.txt", rows[rows["t"] % FRAME_US == 0])
    write_video(folder / "pictures.mp4", open_recording(folder / "events.h5"), rows[:0])


def prepared(work, name, seconds):
    """Another process makes the input, since a child's peak memory starts from its parent's."""
    folder = work / f"{name}-{seconds:g}"
    if not (folder / "pictures.mp4").exists():
        folder.mkdir(parents=True, exist_ok=True)
        with ProcessPoolExecutor(1) as process:
            process.submit(make_input, folder, name, seconds).result()
    return folder


def run(command, folder):
    """Seconds and peak memory."""
    out = folder.with_name("out")
    shutil.rmtree(out, ignore_errors=True)
    words = [word.format_map({"in": folder, "out": out}) for word in command.split()]
    started = time.perf_counter()
    child = subprocess.Popen([sys.executable, "-m", "spikemot_snn", *words], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    return "failed" if status else f"{time.perf_counter() - started:.1f} s, {usage.ru_maxrss / 2**20:.1f} GB"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--seconds", type=float, nargs="+", default=[SHORT, 10], help="of events")
    parser.add_argument("--inputs", nargs="+", choices=INPUTS, default=INPUTS)
    parser.add_argument("--only", nargs="+", choices=COMMANDS, default=COMMANDS, metavar="ROW")
    args = parser.parse_args()
    cases = list(itertools.product(args.inputs, args.seconds))
    print("| | " + " | ".join(f"{name}, {seconds:g} s" for name, seconds in cases) + " |")
    print("| --- " * (len(cases) + 1) + "|")
    for row in args.only:
        for name in args.inputs:
            run(COMMANDS[row].replace("--steps 20", "--steps 1"), prepared(args.work, name, SHORT))
        print("", row, *(run(COMMANDS[row], prepared(args.work, *case)) for case in cases), "", sep=" | ", flush=True)


if __name__ == "__main__":
    main()
