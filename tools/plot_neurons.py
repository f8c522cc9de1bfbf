"""Draw the picture in docs/neurons.md: `python tools/plot_neurons.py`."""

from pathlib import Path

import matplotlib.pyplot as plt
import torch
from spikemot_neurons import LIF, SRM

LAYERS = {
    "SRM(tau_s=10, tau_r=4, gain=1): the response goes on, and a refractory signal is taken from it": SRM(
        10, 4, gain=1
    ),
    'LIF(tau=10, reset="zero")': LIF(10),
    'LIF(tau=10, reset="subtract")': LIF(10, reset="subtract"),
}


def main():
    x = torch.zeros(100)
    x[5:40], x[55:80] = 1.6, 3.2
    figure, (top, *rows) = plt.subplots(4, sharex=True, figsize=(8, 6.5), height_ratios=(1, 3, 2, 2), layout="tight")
    top.step(range(len(x)), x, where="mid", color="0.3")
    top.set_title("input", loc="left", fontsize=10)
    for axes, (title, layer) in zip(rows, LAYERS.items(), strict=True):
        spikes, membrane, _ = layer.trace(x)
        times = spikes.nonzero()[:, 0]
        if isinstance(layer, SRM):
            axes.plot(layer.responses(x), color="tab:green", linewidth=1, label="response")
        axes.plot(membrane, color="tab:blue", label="membrane potential")
        axes.axhline(1, color="0.5", linestyle="--", linewidth=1, label="threshold")
        axes.plot(times, membrane[times], "o", color="tab:red", markersize=4, label="spike")
        axes.set_title(title, loc="left", fontsize=10)
    rows[0].legend(loc="upper left", ncols=2, fontsize=8, frameon=False)
    rows[-1].set_xlabel("step")
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(Path(__file__).parents[1] / "docs" / "neurons.png", dpi=100)


if __name__ == "__main__":
    main()
