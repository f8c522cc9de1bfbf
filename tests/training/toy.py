"""A task small enough to train in milliseconds: fitting a line."""

import signal

import torch
from torch import nn

from spikemot_snn.models.weights import load_weights, save_weights
from spikemot_snn.training.settings import TrainSettings
from spikemot_snn.training.task import Task

QUICK = {"steps": 12, "batch": 4, "memory": 20, "learning_rate": 0.05, "workers": 0, "val_clips": 6}


class Line(Task):
    """A source is the slope of its points. `hook` is called with the task before each step."""

    def __init__(self, hook=None, **settings):
        super().__init__(TrainSettings(**QUICK | settings))
        self.network, self.hook = nn.Sequential(nn.BatchNorm1d(1), nn.Linear(1, 1, bias=False)), hook
        nn.init.constant_(self.network[1].weight, 0.5)

    def samples(self, slope, rng):
        x = torch.from_numpy(rng.normal(size=(2, 1))).float()
        return {"x": x, "y": slope * x}

    def loss(self, batch):
        if self.hook and torch.is_grad_enabled():
            self.hook(self)
        noisy = batch["x"] + 0.01 * torch.randn_like(batch["x"])
        return (self.network(noisy) - batch["y"]).square().mean(), {"slope": self.network[1].weight.sum()}

    def save(self, folder):
        save_weights(folder / "detector.safetensors", self.network.state_dict(), self.settings)


def stored(folder):
    return {
        name: value.tolist() for name, value in load_weights(folder / "detector.safetensors", TrainSettings)[0].items()
    }


def signal_at(step, number=signal.SIGINT):
    return lambda task: task.global_step == step - 1 and signal.raise_signal(number)


def crash_at(step):
    def hook(task):
        if task.global_step == step:
            raise MemoryError

    return hook
