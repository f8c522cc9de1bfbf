"""From a tonic data set, through a voxel transform and a DataLoader, into an SRM layer that learns to find objects.

    pip install tonic
    python examples/tonic_to_srm.py [FOLDER]

FOLDER is any labelled data set, such as DSEC-MOT. Without it, a short recording of a square among noise is generated.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import torch
from spikemot_neurons import SRM
from torch import nn
from torch.utils.data import DataLoader

from spikemot_snn.boxes import ltwh, make_boxes, write_boxes
from spikemot_snn.datasets import EventFolder, collate
from spikemot_snn.events import write_events
from spikemot_snn.transforms import Compose, FlipLR, ToEventVoxel

WINDOW_US, CELL = 50_000, 8


class Finder(nn.Module):
    """Voxels `[T, N, 2, H, W]` become one logit for each cell of 8x8 pixels: is an object there?"""

    def __init__(self):
        super().__init__()
        self.synapses = nn.Sequential(nn.Conv2d(2, 8, CELL, CELL), nn.BatchNorm2d(8))
        self.neurons = SRM(tau_s=2.0, tau_r=1.0, threshold=0.5)
        self.readout = nn.Conv2d(8, 1, 1)

    def forward(self, voxels):
        currents = self.synapses(voxels.flatten(0, 1).float()).unflatten(0, voxels.shape[:2])
        spikes, _ = self.neurons(currents)
        return self.readout(spikes.sum(0))[:, 0]


def covered_cells(boxes, shape):
    cells = torch.zeros(shape)
    for sample, rows in zip(cells, boxes, strict=True):
        for left, top, width, height in ltwh(rows) / CELL:
            x0, y0, x1, y1 = (max(round(side), 0) for side in (left, top, left + width, top + height))
            sample[y0:y1, x0:x1] = 1
    return cells


def generate(folder):
    random, count = np.random.default_rng(0), 60_000
    t = np.sort(random.integers(0, 2_000_000, count))
    x, y = random.integers(0, 96, count), random.integers(0, 64, count)
    on_square = random.random(count) < 0.6
    x, y = np.where(on_square, t // 30_000 + x % 24, x), np.where(on_square, 16 + y % 24, y)
    write_events(folder / "events.h5", [{"t": t, "x": x, "y": y, "p": random.integers(0, 2, count)}], (96, 64))
    times = np.arange(WINDOW_US, 2_000_000, WINDOW_US)
    write_boxes(folder / "gt.txt", make_boxes(times, 1, [(time // 30_000, 16, 24, 24) for time in times]))
    return folder


def train(folder, workers, steps):
    dataset = EventFolder(folder, window_us=WINDOW_US)
    size = dataset.sensor_size
    dataset.transforms = Compose([FlipLR(size), ToEventVoxel(size, 10_000, start_time=0, end_time=WINDOW_US)])
    sampler = torch.utils.data.RandomSampler(dataset, replacement=True, num_samples=4 * steps)
    loader = DataLoader(dataset, batch_size=4, sampler=sampler, num_workers=workers, collate_fn=collate)
    network, losses = Finder(), []
    optimiser = torch.optim.Adam(network.parameters(), 0.03)
    for step, (voxels, boxes) in enumerate(loader):
        logits = network(voxels)
        loss = nn.functional.binary_cross_entropy_with_logits(logits, covered_cells(boxes, logits.shape))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
        if step % 10 == 0 or step == steps - 1:
            print(f"step {step:3}  voxels {list(voxels.shape)}  loss {losses[-1]:.3f}")
    return losses


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--steps", type=int, default=30)
    args = parser.parse_args()
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        return train(args.folder or generate(Path(scratch)), args.workers, args.steps)


if __name__ == "__main__":
    main()
