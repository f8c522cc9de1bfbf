"""How long the annotation page takes from a key to the new picture, on a short recording and on a long one.

    python benchmarks/annotate.py [--minutes 10] [--rate 1] [--folder DIR]

It needs Chromium on the PATH. Ten objects are always in view, and all but the last hundred frames are already labelled.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

from spikemot_snn.boxes import make_boxes, write_boxes
from spikemot_snn.events import Events, write_events

SIZE, STEP_US, OBJECTS, LIFE, UNLABELLED = (640, 480), 50_000, 10, 200, 100

# From the key until the page has drawn the frame on its canvas.
TIMED_KEYS = """async ([key, shiftKey, count]) => {
  const taken = [];
  for (let n = 0; n < count; n++) {
    await new Promise((done) => setTimeout(done, 80));
    const [start, before] = [performance.now(), document.getElementById("frame").value];
    document.body.dispatchEvent(new KeyboardEvent("keydown", { key, shiftKey, bubbles: true }));
    await new Promise((done) => {
      const watcher = new MutationObserver(() => document.body.ariaBusy === "false" && done(watcher.disconnect()));
      watcher.observe(document.body, { attributes: true });
    });
    document.getElementById("stage").getContext("2d").getImageData(0, 0, 1, 1);
    taken.push(performance.now() - start);
    if (document.getElementById("frame").value === before) throw new Error(`${key} did not move`);
  }
  return taken;
}"""


def make_inputs(folder, seconds, rate):
    """Random events, which compress worst, with tracks as proposals and labels."""
    rng, count = np.random.default_rng(0), int(rate * 1e6)
    t = np.sort(rng.integers(0, 10**6, count))
    x, y, p = (rng.integers(0, top, count).astype(kind) for top, kind in ((640, "u2"), (480, "u2"), (2, "u1")))
    write_events(folder / "long.h5", (Events(t + second * 10**6, x, y, p) for second in range(seconds)), SIZE)
    frame, lane = np.divmod(np.arange((seconds * 10**6 // STEP_US - 1) * OBJECTS), OBJECTS)
    boxes = np.column_stack([2.5 * (frame % LIFE), 46 * lane + 5, np.full((len(lane), 2), 40)])
    rows = make_boxes((frame + 1) * STEP_US, frame // LIFE * OBJECTS + lane + 1, boxes)
    write_boxes(folder / "tracks.txt", rows)
    write_boxes(folder / "labels.txt", rows[: -UNLABELLED * OBJECTS])


def measure(browser, folder):
    with tempfile.TemporaryDirectory() as out:
        words = ["annotate", "long.h5", "--proposals", "tracks.txt", "--labels", "labels.txt", "--out", out]
        start = time.perf_counter()
        command = [sys.executable, "-m", "spikemot_snn", *words, "--no-browser"]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
            try:
                print(server.stdout.readline().strip())
                page = browser.new_page(viewport={"width": 1440, "height": 860})
                page.goto(server.stdout.readline().split()[1])
                page.wait_for_selector("body[aria-busy=false]")
                print(f"  {'start':<22}{time.perf_counter() - start:6.1f} s")
                page.keyboard.press("n")
                for name, key, shift, count in (
                    ("confirm and save", "Enter", False, 40),
                    ("step on", "ArrowRight", False, 40),
                    ("jump ten frames back", "ArrowLeft", True, 30),
                ):
                    page.wait_for_selector("body[aria-busy=false]")
                    median, slow = np.percentile(page.evaluate(TIMED_KEYS, [key, shift, count]), [50, 95])
                    print(f"  {name:<22}{median:6.1f} ms median, {slow:6.1f} ms 95th percentile")
            finally:
                server.terminate()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=int, default=10)
    parser.add_argument("--rate", type=float, default=1, help="million events a second; each takes 4 MB of disk")
    parser.add_argument("--folder", type=Path, help="keep the recordings here, for the next run")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for seconds in (20, 60 * args.minutes):
            folder = (args.folder or Path(scratch)) / f"{seconds}s-{args.rate:g}"
            if not (folder / "labels.txt").exists():
                make_inputs(folder, seconds, args.rate)
            print(f"{seconds} s, {seconds * args.rate:g} million events; ", end="")
            measure(browser, folder)


if __name__ == "__main__":
    main()
