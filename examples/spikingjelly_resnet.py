"""Our SRM as the neuron of SpikingJelly's stock ResNet-18, which learns to tell upright stripes from level ones.

pip install spikingjelly
python examples/spikingjelly_resnet.py
"""

import torch
from spikemot_adapters.spikingjelly import SRMNode
from spikingjelly.activation_based import functional, layer, surrogate
from spikingjelly.activation_based.model.sew_resnet import sew_resnet18
from torch import nn

STEPS, SIDE = 3, 16


def batch(size):
    labels = torch.randint(2, (size,))
    stripes = (torch.arange(SIDE) // 2 % 2).expand(SIDE, SIDE)
    rates = 0.05 + 0.8 * torch.stack([stripes, stripes.T])[labels, None]
    return (torch.rand(STEPS, size, 3, SIDE, SIDE) < rates).float(), labels


def main():
    torch.manual_seed(0)
    net = sew_resnet18(
        cnf="ADD", spiking_neuron=SRMNode, tau_s=1.0, v_threshold=0.5, surrogate_function=surrogate.ATan()
    )
    net.layer2 = net.layer3 = net.layer4 = nn.Identity()  # The first stage is enough here, and trains in a second.
    net.fc = layer.Linear(64, 2)
    functional.set_step_mode(net, "m")
    optimiser = torch.optim.Adam(net.parameters(), 0.01)
    for _ in range(15):
        spikes, labels = batch(8)
        loss = nn.functional.cross_entropy(net(spikes).mean(0), labels)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        functional.reset_net(net)
    spikes, labels = batch(50)
    with torch.no_grad():
        accuracy = (net.eval()(spikes).mean(0).argmax(1) == labels).float().mean().item()
    print(f"accuracy on new samples: {accuracy:.0%}")
    return accuracy


if __name__ == "__main__":
    main()
