"""Our SRM and LIF in a slayer network, which learns to tell ON events from OFF events.

python -m spikemot_adapters.install_lava
python examples/lava_dl_classifier.py
"""

import torch
from lava.lib.dl import slayer
from spikemot_adapters.lava import LIF, Conv, Dense
from torch import nn

STEPS, SIDE = 16, 8


def batch(size):
    labels = torch.randint(2, (size,))
    rates = torch.where(torch.arange(2) == labels[:, None], 0.4, 0.1)
    return (torch.rand(size, 2, SIDE, SIDE, STEPS) < rates[..., None, None, None]).float(), labels


def main():
    torch.manual_seed(0)
    net = nn.Sequential(
        Conv({"tau_s": 2.0, "tau_r": 1.0, "threshold": 0.3}, 2, 4, 3, stride=2, weight_scale=2),
        slayer.block.cuba.Flatten(),
        Dense({"tau": 2.0, "threshold": 0.3}, 4 * 3 * 3, 2, neuron=LIF),
    )
    error = slayer.loss.SpikeRate(true_rate=0.5, false_rate=0.05)
    optimiser = torch.optim.Adam(net.parameters(), 0.02)
    assistant = slayer.utils.Assistant(net, error, optimiser)
    for _ in range(25):
        assistant.train(*batch(16))
    events, labels = batch(200)
    accuracy = (slayer.classifier.Rate.predict(assistant.test(events, labels)) == labels).float().mean().item()
    print(f"accuracy on new samples: {accuracy:.0%}")
    print("the last layer on a chip:", net[-1].neuron.device_params)
    return accuracy


if __name__ == "__main__":
    main()
