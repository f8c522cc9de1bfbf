import json
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from spikemot_neurons import LIF
from torch import nn

from spikemot_snn import InputError
from spikemot_snn.cli import main
from spikemot_snn.deployment import Emulator, export, export_tracker, load_engine, load_network, quantise, report
from spikemot_snn.deployment.trackers import TrackerWeights
from spikemot_snn.models.paper import PaperNetwork, PaperSettings
from spikemot_snn.models.settings import StreamingSettings
from spikemot_snn.models.streaming import StreamingNetwork
from spikemot_snn.models.weights import save_weights

from .networks import SHAPE, counts, flat, float_spikes, lif_only, mixed, overlap, recording, tracker_weights

SAMPLE = Path(__file__).with_name("version-1")
RECIPE = Path(__file__).parents[2] / "recipes" / "lif.toml"


def spikemot(*words):
    return main([str(word) for word in words])


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_version_1_folder_gives_the_spikes_that_lava_gave_for_it():
    x = np.arange(20 * np.prod(SHAPE)).reshape(20, *SHAPE) ** 2 % 17 // 6
    assert Emulator(load_network(SAMPLE)).run(x).sum((0, 2, 3)).tolist() == [0, 172, 0, 88, 0, 0, 1, 0]


def test_the_folder_holds_the_network_exactly(tmp_path):
    export(mixed(), tmp_path / "new" / "é x", SHAPE, input_max=3)
    stored, made = load_network(tmp_path / "new" / "é x"), quantise(mixed(), SHAPE, input_max=3)
    np.testing.assert_equal([vars(layer) for layer in stored.layers], [vars(layer) for layer in made.layers])


def test_a_cut_or_newer_file_is_named(tmp_path):
    path = Path(shutil.copy(SAMPLE / "network.safetensors", tmp_path))
    with safe_open(path, "np") as file:
        header = {key: text.replace('"version": 1', '"version": 2') for key, text in file.metadata().items()}
    save_file(load_file(SAMPLE / path.name), path, header)
    with pytest.raises(InputError, match="format version 2; upgrade"):
        load_network(tmp_path)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match=r"network\.safetensors is cut"):
        load_network(tmp_path)


@pytest.mark.parametrize(("size", "pool"), [((37, 22), 1), ((440, 18), 2)])
def test_the_engine_gives_the_float_backbones_spikes_one_slice_later_for_each_layer(tmp_path, srm_weights, size, pool):
    export_tracker(tmp_path, srm_weights, sensor_size=(37, 22))
    network, engine = load_engine("loihi-emulator", tmp_path, size)
    x = torch.from_numpy(counts(24, (2, size[1] // pool, size[0] // pool)) * 2 * pool)
    spikes = torch.stack([engine.step(now) for now in x]).permute(0, 3, 1, 2).numpy()
    expected = network.backbone(x[:, None] / pool**2)[0][-1][:, 0].numpy()
    assert engine.delay == 2 and not spikes[:2].any()
    assert overlap(spikes[2:], expected[:-2]) > 0.9
    engine.reset()
    np.testing.assert_array_equal([engine.step(now).permute(2, 0, 1).numpy() for now in x], spikes)


def test_the_default_backbone_fits_one_chip_at_640x480(tmp_path):
    network = StreamingNetwork(StreamingSettings())
    save_weights(tmp_path / "tracker.safetensors", network.state_dict(), network.settings)
    summary = export_tracker(tmp_path / "out", tmp_path)
    assert summary.input_shape == (2, 240, 320)
    assert sum(layer.neurons for layer in summary.layers) / 8192 <= summary.cores <= 128


def test_a_core_is_limited_by_its_memory_too():
    # 1,212 bytes a neuron leave room for 162 of them in 192 KB.
    assert report(quantise(nn.Sequential(nn.Linear(1200, 400), LIF()), (1200,))).cores == 3


def test_the_report_counts_what_torch_counts():
    model, x = lif_only(), counts(20)
    network = quantise(model, SHAPE, input_max=3)
    spikes = [x, *(Emulator(quantise(model[:end], SHAPE, input_max=3)).run(x) for end in (3, 6, 10))]
    for index, layer in enumerate(report(network, x, step_us=5_000).layers):
        synapses = model[(0, 3, 7)[index]]
        ones = {"weight": torch.ones_like(synapses.weight), "bias": torch.zeros_like(synapses.bias)}
        arriving = torch.from_numpy(spikes[index] > 0).float().flatten(1, -1 if index == 2 else 1)
        every, crossed = (torch.func.functional_call(synapses, ones, x).sum() for x in (arriving[:1] * 0 + 1, arriving))
        assert (layer.neurons, layer.synapses) == (spikes[index + 1][0].size, every)
        assert layer.synaptic_operations == pytest.approx(crossed.item() * 10)
        assert layer.firing_hz == pytest.approx(spikes[index + 1].mean() * 200)


def test_the_command_measures_a_recording_with_its_pauses(tmp_path, srm_weights, capsys):
    t = [0, 10_000, 50_000, 10**12]
    np.savez(tmp_path / "e.npz", t=t, x=[20] * 4, y=[20] * 4, p=[1] * 4, width=64, height=48)
    assert (
        spikemot("export", "--weights", srm_weights, "--events", tmp_path / "e.npz", "--out", tmp_path, "--json") == 0
    )
    printed = json.loads(capsys.readouterr().out)
    assert printed == json.loads((tmp_path / "report.json").read_text())
    assert (printed["steps"], printed["latency_us"], printed["input_shape"]) == (107, 20_000, [2, 48, 64])
    # An even pixel lies under 3×3 windows of a 5×5 kernel with a stride of two.
    assert printed["layers"][0]["synaptic_operations"] == pytest.approx(4 * 9 * 8 / 1.07)


def test_the_paper_preset_is_refused_with_its_layers_and_the_remedy(tmp_path, capsys):
    network = PaperNetwork(PaperSettings(width=0.02))
    save_weights(tmp_path / "tracker.safetensors", network.state_dict(), network.settings)
    assert spikemot("export", "--weights", tmp_path, "--out", tmp_path / "out") == 1
    error = capsys.readouterr().err
    assert all(part in error for part in ("shrink.2 (GELU)", "shrink.3 (MaxPool2d)", "streaming preset"))
    assert error.count("\n") == 1 and not (tmp_path / "out").exists()


@pytest.mark.parametrize("format", ["netx", "nir"])
def test_an_srm_is_refused_where_importers_cannot_run_it(tmp_path, srm_weights, format):
    with pytest.raises(InputError, match=r"blocks\.0\.conv has SRM neurons.*cannot run.*format lava"):
        export_tracker(tmp_path, srm_weights, format=format)
    assert not contents(tmp_path)


def test_an_export_replaces_an_export_but_never_trained_weights(tmp_path, srm_weights, lif_weights):
    export_tracker(tmp_path, lif_weights, format="netx")
    export_tracker(tmp_path, srm_weights)
    assert set(contents(tmp_path)) == {"network.safetensors", "tracker.safetensors", "report.json"}
    tracker_weights(tmp_path, tau_s=3.0)
    for folder, source in ((tmp_path, srm_weights), (lif_weights, srm_weights), (lif_weights, lif_weights)):
        before = contents(folder)
        with pytest.raises(InputError, match="choose another folder"):
            export_tracker(folder, source)
        assert contents(folder) == before
    with pytest.raises(InputError, match=r"tracker\.safetensors has changed"):
        load_engine("loihi-emulator", tmp_path, (640, 480))


def test_a_stack_of_ones_own_is_not_taken_for_a_tracker():
    with pytest.raises(InputError, match="no tracker"):
        load_engine("loihi-emulator", SAMPLE, (64, 48))


def test_without_lava_the_emulator_runs_and_the_backend_says_how_to_install_it(monkeypatch, srm_weights):
    monkeypatch.setitem(sys.modules, "lava", None)
    assert load_engine("loihi-emulator", srm_weights, (16, 11))[1].step(torch.ones(SHAPE)).shape == (3, 4, 8)
    with pytest.raises(ImportError, match="install_lava"):
        load_engine("lava", srm_weights, (16, 11))


def imported_spikes(host, path, x):
    pytest.importorskip("nirtorch")
    graph = pytest.importorskip("nir").read(path)
    name = {"snntorch": "snntorch.import_nir", "spikingjelly": "spikingjelly.activation_based.nir_exchange"}[host]
    module, state, spikes = pytest.importorskip(name).import_from_nir(graph), (), []
    with torch.no_grad():
        for now in torch.from_numpy(x).float():
            output, *state = module(now[None], *state)
            spikes.append(output[0].numpy())
    return np.stack(spikes)


def flat_lif():
    model = flat().eval()
    model[2] = LIF(4.0, 0.5)
    return model


@pytest.mark.parametrize("host", ["snntorch", "spikingjelly"])
@pytest.mark.parametrize(("make", "shape"), [(lif_only, SHAPE), (flat_lif, (1200,))])
def test_nir_loads_elsewhere_and_gives_the_float_spikes(tmp_path, host, make, shape):
    model, x = make(), counts(30, shape)
    export(model, tmp_path, shape, format="nir", input_max=3)
    expected = float_spikes(model, x)
    assert expected.any()
    np.testing.assert_array_equal(imported_spikes(host, tmp_path / "network.nir", x), expected)


def test_the_lif_recipe_trains_a_tracker_that_exports(tmp_path, srm_weights):
    folder, config, trained, out = (tmp_path / name for name in ("data", "quick.toml", "trained", "out"))
    folder.mkdir()
    recording(folder / "events.npz", slices=150, size=(200, 48))
    (folder / "gt.txt").write_text((folder / "boxes.txt").read_text().replace(",-1,", ",1,"))
    config.write_text(re.sub(r"batch = \d+", "batch = 1\nworkers = 0", RECIPE.read_text()))
    options = "--config", config, "--fine-tune", srm_weights, "--steps", 2, "--device", "cpu"
    assert spikemot("train", "tracker", folder, *options, "--out", trained) == 0
    for format in ("netx", "nir"):
        assert spikemot("export", "--weights", trained, "--format", format, "--sensor", "16x11", "--out", out) == 0
    x, backbone = (counts(20) * 2).clip(max=3), TrackerWeights.load(trained, (16, 11)).network.backbone
    expected = backbone(torch.from_numpy(x).float()[:, None])[0][-1][:, 0]
    assert expected.any()
    np.testing.assert_array_equal(imported_spikes("spikingjelly", out / "network.nir", x), expected)


def test_the_emulator_opens_a_folder_and_a_slayer_block_is_sent_to_its_own_export(tmp_path):
    from spikemot_adapters import lava

    linear = nn.Linear(1, 1)
    linear.weight.data[:], linear.bias.data[:] = 4.0, 0.0
    export(nn.Sequential(linear, LIF()), tmp_path / "one", input_shape=(1,), input_max=1)
    assert Emulator(tmp_path / "one").run(np.array([[0], [1], [0], [1]])).ravel().tolist() == [0, 1, 0, 1]
    block = lava.Dense({"tau": 2.0}, 4, 3, neuron=lava.LIF)
    with pytest.raises(InputError, match="export_hdf5"):
        export(nn.Sequential(block), tmp_path / "two", input_shape=(4,), input_max=1)
