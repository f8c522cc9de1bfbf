"""Time one update of each preset's Siamese estimator, side by side on one CPU core.

    python benchmarks/presets.py [--objects 1] [--durations 30 100]

An update takes in one slice of a 640x480 sensor (noise, at 1% of the cells) and searches for every object. The
`paper` networks have random weights, which do not change their cost. Times are CPU time.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from spikemot_snn.events.binning import pooled_shape
from spikemot_snn.models.paper import PaperNetwork, PaperSettings
from spikemot_snn.models.settings import StreamingSettings
from spikemot_snn.models.weights import find_weights, load_weights, save_weights
from spikemot_snn.tracking.parts import make_estimator

SENSOR = (640, 480)


def update_seconds(weights, objects, warm_up):
    """The median of as many updates as fit in a second, and of at least one."""
    estimator = make_estimator(SENSOR, weights, "native", torch.device("cpu"))
    counts = (torch.rand(pooled_shape(SENSOR, estimator.pool)) < 0.01 * estimator.pool**2).to(torch.uint8)
    boxes = np.hstack([np.random.default_rng(0).uniform(100, 400, (objects, 2)), np.full((objects, 2), 60.0)])
    for _ in range(100):
        estimator.observe(counts)
    templates, times = estimator.templates(boxes), []
    if warm_up:
        estimator.locate(templates, boxes)
    while sum(times) < 1:
        start = time.process_time()
        estimator.observe(counts)
        estimator.locate(templates, boxes)
        times.append(time.process_time() - start)
    return statistics.median(times)


def search_macs():
    """Of the `paper` backbone, for one slice of one search voxel."""
    with FlopCounterMode(display=False) as counter:
        PaperNetwork(PaperSettings(neuron="cnn")).backbone(torch.zeros(1, 1, 2, 255, 255))
    return counter.get_total_flops() / 2


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--objects", type=int, default=1, help="for `paper`; `streaming` is also timed with 10 and 100")
    parser.add_argument("--durations", type=int, nargs="+", default=[30, 100], help="slices in the paper's voxel")
    args = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    print(f"the paper's backbone: {search_macs() / 1e9:.2f} GMAC a slice for each object")
    print("| preset | weights | objects | ms an update | against the first row |\n| --- | ---: | ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as scratch, torch.inference_mode():
        cases = [("streaming", None, count) for count in dict.fromkeys((args.objects, 10, 100))]
        for duration in args.durations:
            network, folder = PaperNetwork(PaperSettings(duration=duration)), Path(scratch, str(duration))
            save_weights(folder / "tracker.safetensors", network.state_dict(), network.settings)
            cases.append((f"paper, {duration} slices", folder, args.objects))
        first = None
        for name, weights, objects in cases:
            tensors, _ = load_weights(find_weights("tracker", weights), StreamingSettings, PaperSettings)
            seconds = update_seconds(weights, objects, warm_up=weights is None)
            size, first = sum(tensor.numel() for tensor in tensors.values()), first or seconds
            print(f"| {name} | {size:,} | {objects} | {1000 * seconds:,.1f} | {seconds / first:,.1f}× |", flush=True)


if __name__ == "__main__":
    main()
