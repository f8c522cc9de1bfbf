import math

import h5py
import pytest
import torch
from spikemot_adapters.lava import LIF, SRM, Conv, Dense, Pool, slayer

SCALE = 1 << 10
TAU_S, TAU_R = -1 / math.log(0.75), -1 / math.log(0.5)  # Decays that twelve bits hold exactly.


@pytest.fixture
def x(x):
    return x.detach().movedim(0, -1).contiguous().requires_grad_()


def assert_nearly_all_equal(spikes, expected, share=0.001):
    """slayer rounds its state to integers, which moves a spike now and then."""
    assert 0.05 < expected.mean() < 0.9
    assert (spikes != expected).float().mean() <= share


def test_lif_equals_cuba(x):
    assert_nearly_all_equal(LIF(TAU_S, 0.75)(x), slayer.neuron.cuba.Neuron(0.75, 1, 0.25, scale=SCALE)(0.25 * x))


def test_srm_equals_alif_in_spikes_and_gradients(x):
    usual = {"tau_grad": 0.01, "scale_grad": 3, "scale": SCALE}
    ours = SRM(TAU_S, TAU_R, 0.75, gain=2 * 0.75 * 0.5, detach_reset=True, **usual)(x)
    stock = slayer.neuron.alif.Neuron(0.75, 0, 1, 0.25, 1, 0.5, **usual)(0.25 * x)
    assert_nearly_all_equal(ours, stock, share=0)
    torch.testing.assert_close(*(torch.autograd.grad(spikes, x, x) for spikes in (ours, stock)), rtol=0, atol=1e-3)


def test_a_cuba_made_from_device_params_spikes_alike_on_unscaled_input(x):
    ours = LIF(3.0, 0.7, scale=256)
    stock = slayer.neuron.cuba.Neuron(**slayer.neuron.cuba.neuron_params(ours.device_params, 256), scale=256)
    assert ours.device_params.keys() == stock.device_params.keys()
    assert_nearly_all_equal(ours(x), stock(x))


@pytest.mark.parametrize("gain", [None, 2 * 0.7 * math.exp(-1 / 2), 3.0])
def test_an_alif_made_from_device_params_spikes_alike_for_any_gain(x, gain):
    ours = SRM(3.0, 2.0, 0.7, gain, scale=256)
    chip = ours.device_params
    parameters = slayer.neuron.alif.neuron_params(chip, 256) | {"threshold_step": chip["vThStep"]}
    stock = slayer.neuron.alif.Neuron(**parameters, scale=256)
    assert chip.keys() - stock.device_params.keys() == {"bias", "vInit"}
    stock.voltage_state = torch.full(x.shape[:-1], chip["vInit"] / stock.s_scale)
    stock.current_state, stock.refractory_state = torch.zeros(2, *x.shape[:-1])
    stock.threshold_state = torch.full(x.shape[:-1], stock.threshold)
    assert_nearly_all_equal(ours(x), stock(x + chip["bias"] / stock.s_scale), share=0.002)


def test_device_params_has_one_value_for_each_channel():
    chip = LIF([TAU_S, TAU_R], [1.0, 2.0]).device_params
    assert (chip["vDecay"].tolist(), chip["vThMant"].tolist()) == ([1024, 2048], [256, 256])


def test_blocks_equal_cubas_with_the_same_weights_and_export_alike(tmp_path):
    def network(block, params, **neuron):
        torch.manual_seed(0)
        return torch.nn.Sequential(
            block["Conv"](params, 2, 4, 3, padding=1, weight_scale=4, **neuron),
            block["Pool"](params, 2, **neuron),
            slayer.block.cuba.Flatten(),
            block["Dense"](params, 36, 10, weight_scale=6, delay=True, **neuron),
        )

    # A decay of one half and weights in 64ths leave little to round. The threshold is just off that grid.
    ours = network({"Conv": Conv, "Pool": Pool, "Dense": Dense}, {"tau": TAU_R, "threshold": 0.500_001}, neuron=LIF)
    stock = network(vars(slayer.block.cuba), {"threshold": 1.0, "current_decay": 1, "voltage_decay": 0.5})
    events = (torch.rand(3, 2, 6, 6, 12) < 0.3).float()
    outputs = []
    with h5py.File(tmp_path / "net.h5", "w") as file:
        for name, net in (("ours", ours), ("stock", stock)):
            torch.manual_seed(1)  # Delays are drawn in the first call.
            outputs.append(net(events))
            for number, block in enumerate(net):
                block.export_hdf5(file.create_group(f"{name}/{number}"))
        names = []
        file["stock"].visititems(lambda name, item: names.append(name) if isinstance(item, h5py.Dataset) else None)
        assert "3/neuron/vThMant" in names
        for name in names:
            assert str(file["ours"][name][()]) == str(file["stock"][name][()]), name
    assert_nearly_all_equal(*outputs)


def test_state_persists_only_when_asked_and_one_neuron_serves_two_shapes(x):
    neuron = SRM(3.0)
    first = neuron(x)
    assert torch.equal(neuron(x[:2, :7]), first[:2, :7])
    neuron.persistent_state = True
    assert torch.equal(neuron(x), first)
    assert not torch.equal(neuron(x), first)
    neuron.reset_state()
    assert torch.equal(neuron(x[:2, :7]), first[:2, :7])
    assert (neuron.shape, neuron.device) == ((7,), x.device)


def test_a_persistent_block_trains_in_chunks_and_a_reset_clears_its_delay(x):
    block = Dense({"tau": 2.0, "threshold": 0.3}, 50, 10, neuron=LIF, weight_scale=2)
    whole = block(x)
    assert whole[..., 10].any()
    block.neuron.persistent_state = True
    for _ in range(2):
        chunks = [block(part) for part in x.split(10, -1)]
        assert torch.equal(torch.cat(chunks, -1), whole)
        block.neuron.reset_state()
    torch.testing.assert_close(
        torch.autograd.grad(chunks[0].sum(), block.synapse.weight),
        torch.autograd.grad(whole[..., :10].sum(), block.synapse.weight),
    )


def test_norm_and_dropout_act_as_in_a_stock_neuron(x):
    neuron = SRM(3.0, threshold=0.5, norm=slayer.neuron.norm.MeanOnlyBatchNorm, dropout=slayer.neuron.Dropout(0.5))
    plain = SRM(3.0, threshold=0.5)(x - neuron.quantize_8bit(x.mean((0, 2), keepdim=True)))
    torch.manual_seed(0)
    spikes = neuron(x)
    kept = spikes.any(-1)
    assert 0.3 < kept.float().mean() < 0.7
    assert torch.equal(spikes[kept], 2 * plain[kept])


def test_requires_grad_learns_the_time_constants():
    assert SRM(requires_grad=True).neurons.learned == ("tau_s", "tau_r")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: LIF(reset="subtract").device_params, "has no device_params"),
        (lambda: LIF(1e5).device_params, "does not fit"),
        (lambda: SRM(gain=0).device_params, "does not fit"),
        (lambda: SRM(tau_grad=0), "tau_grad"),
        (lambda: SRM(scale=0), "scale must be"),
        (lambda: SRM()(torch.ones(3, 4)), "at least three axes"),
    ],
)
def test_misuse_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
