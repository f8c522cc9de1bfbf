"""What each of torchrun's processes does for test_ranks.py: `spikemot train`, then `spikemot track`."""

import os
from contextlib import redirect_stdout
from pathlib import Path

import torch

from spikemot_snn.cli import main
from spikemot_snn.training.task import Task

CPU = ("--device", "cpu")
rank, step = os.environ["RANK"], Task.training_step


def noting(task, fresh):
    """Each step leaves its events and the weights that it started from."""
    weights = torch.cat([parameter.flatten() for parameter in task.parameters()]).detach()
    torch.save({"counts": fresh["counts"], "weights": weights}, f"rank-{rank}-step-{task.global_step}.pt")
    return step(task, fresh)


Task.training_step = noting
with Path(f"rank-{rank}.log").open("w") as log, redirect_stdout(log):
    assert not main(["train", "tracker", "train", "--val", "test", "--out", "out", "--config", "quick.toml", *CPU])
    assert not main(["track", ".", "--out", "tracks", "--weights", "out", "--detections", "gt.txt", *CPU])
