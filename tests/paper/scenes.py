"""Recordings of speckled squares that circle over noise. Each seed has its own squares."""

import numpy as np

SIZE, SIDE, PERIOD_US = (160, 120), 24, 10_000


def write_squares(folder, seed, classes=(0, 0, 1), slices=40):
    """Write `events.npz` and `gt.txt`, and return the centres, `[slice, square, 2]`, at each slice's end."""
    rng = np.random.default_rng(seed)
    phases = rng.uniform(0, 2 * np.pi) + 2 * np.pi * np.arange(len(classes)) / len(classes)
    angles = phases + rng.choice([-0.05, 0.05]) * np.arange(slices)[:, None]
    centres = np.rint(np.stack([80 + 55 * np.cos(angles), 60 + 40 * np.sin(angles)], -1)).astype(int)
    patterns = np.kron(rng.random((len(classes), 2, SIDE // 6, SIDE // 6)) < 0.4, np.ones((6, 6))) > 0
    voxel = rng.random((slices, 2, *SIZE[::-1])) < 0.05
    lines = []
    for index, places in enumerate(centres - SIDE // 2):
        for identity, ((x, y), pattern, kind) in enumerate(zip(places, patterns, classes, strict=True), 1):
            voxel[index, :, y : y + SIDE, x : x + SIDE] = pattern & (rng.random(pattern.shape) < 0.7)
            lines.append(f"{(index + 1) * PERIOD_US},{identity},{x},{y},{SIDE},{SIDE},{kind}\n")
    index, p, y, x = np.nonzero(voxel)
    folder.mkdir(parents=True)
    np.savez(folder / "events.npz", t=index * PERIOD_US + 5_000, x=x, y=y, p=p, width=SIZE[0], height=SIZE[1])
    (folder / "gt.txt").write_text("".join(lines))
    return centres
