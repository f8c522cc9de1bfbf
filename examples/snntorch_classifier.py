"""Our SRM and LIF in an ordinary snnTorch network, which learns to tell which half of its inputs is busier.

pip install snntorch
python examples/snntorch_classifier.py
"""

import torch
from snntorch import functional, spikegen, surrogate, utils
from spikemot_adapters.snntorch import LIF, SRM
from torch import nn

STEPS, INPUTS = 12, 20


def batch(size):
    labels = torch.randint(2, (size,))
    rates = torch.where(torch.arange(INPUTS) % 2 == labels[:, None], 0.5, 0.1)
    return spikegen.rate(rates, num_steps=STEPS), labels


def run(net, spikes):
    utils.reset(net)
    return torch.stack([net(step)[0] for step in spikes])


def main():
    torch.manual_seed(0)
    net = nn.Sequential(
        nn.Linear(INPUTS, 32),
        SRM(tau_s=2.0, tau_r=1.0, threshold=0.3, init_hidden=True),
        nn.Linear(32, 2),
        LIF(tau=2.0, threshold=0.3, spike_grad=surrogate.atan(), init_hidden=True, output=True),
    )
    optimiser, loss_of = torch.optim.Adam(net.parameters(), 0.02), functional.ce_count_loss()
    for _ in range(20):
        spikes, labels = batch(32)
        loss = loss_of(run(net, spikes), labels)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    spikes, labels = batch(200)
    accuracy = functional.accuracy_rate(run(net, spikes), labels)
    print(f"accuracy on new samples: {accuracy:.0%}")
    return accuracy


if __name__ == "__main__":
    main()
