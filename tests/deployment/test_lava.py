"""Against Lava itself. It runs in other processes only, since it forks and changes the start method."""

import dataclasses
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from spikemot_snn.cli import main
from spikemot_snn.deployment import Emulator, IntegerNetwork, LavaSimulator, export, load_network, quantise
from spikemot_snn.deployment.loihi import MAX_STATE

from .networks import SHAPE, counts, flat, float_spikes, lif_only, mixed, overlap, recording

pytest.importorskip("lava.magma")
pytestmark = pytest.mark.timeout(180)
linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

SAMPLE = Path(__file__).with_name("version-1")


def assert_identical(network, inputs):
    emulator, fired = Emulator(network), np.zeros(len(network.layers))
    with LavaSimulator(network) as lava:
        for x in inputs:
            for index, (theirs, ours) in enumerate(zip(lava.step(x), emulator.step(x), strict=True)):
                np.testing.assert_array_equal(theirs, ours, strict=True)
                fired[index] += theirs.mean() / len(inputs)
    assert ((fired > 0.005) & (fired < 0.9)).all()


@pytest.mark.parametrize("seed", [0, 1])
def test_lava_and_the_emulator_give_identical_spikes_in_every_layer(seed):
    assert_identical(quantise(mixed(seed), SHAPE, input_max=3), counts(40, seed=seed))


def test_they_agree_on_graded_input_to_a_dense_layer_whose_voltage_saturates():
    first, second = quantise(flat(), (1200,), input_max=3).layers
    weight = np.full_like(first.weight, 8) * np.array([1, -1, 1, -1, 1, -1], np.int16).reshape(6, 1, 1, 1)
    first = dataclasses.replace(first, weight=weight, decay=200, threshold=20_000)
    assert 2 * MAX_STATE < 64 * 8 * 1200 * 3 * (1 - 0.95**20) / 0.05
    inputs = np.concatenate([np.full((20, 1200), 3, np.uint8), np.zeros((50, 1200), np.uint8), counts(10, (1200,))])
    assert_identical(IntegerNetwork((first, second), 3), inputs)


def test_the_process_runs_in_a_graph_of_ones_own():
    example = Path(__file__).parents[2] / "examples" / "lava_export.py"
    result = subprocess.run([sys.executable, example, SAMPLE], capture_output=True, text=True, timeout=150, check=True)
    assert re.fullmatch(r"Lava gave [1-9]\d* spikes; 0 outputs differ from the emulator's\n", result.stdout)


NETX = """
import sys
import numpy as np
import spikemot_snn.deployment.lava
from lava.lib.dl import netx
from lava.magma.core.run_conditions import RunSteps
from lava.magma.core.run_configs import Loihi2SimCfg
from lava.proc.io import sink, source

counts = np.load("counts.npy")
network = netx.hdf5.Network("network.net", input_message_bits=8)
events, spikes = source.RingBuffer(data=counts.T), sink.RingBuffer(shape=network.out.shape, buffer=len(counts))
events.s_out.connect(network.inp)
network.out.connect(spikes.a_in)
try:
    network.run(RunSteps(len(counts)), Loihi2SimCfg(select_tag="fixed_pt"))
    np.save("spikes.npy", spikes.data.get().T)
finally:
    network.stop()
"""


def test_netx_loads_the_export_and_gives_the_emulators_spikes(tmp_path):
    model, x = lif_only(), counts(60)
    export(model, tmp_path, SHAPE, format="netx", input_max=3)
    np.save(tmp_path / "counts.npy", x.astype(np.int32))
    subprocess.run([sys.executable, "-c", NETX], cwd=tmp_path, timeout=150, check=True)
    spikes, emulator = np.load(tmp_path / "spikes.npy"), Emulator(load_network(tmp_path))
    np.testing.assert_array_equal(spikes, [emulator.step(now)[-1] for now in x])
    assert overlap(spikes[3:], float_spikes(model, x)[:-3]) > 0.7


def test_the_tracker_writes_the_same_rows_through_lava_and_the_emulator(tmp_path, srm_weights):
    events = recording(tmp_path / "events.npz", size=(260, 32))  # wider than the int8 of Lava's Conv
    assert main(["export", "--weights", str(srm_weights), "--events", str(events), "--out", str(tmp_path / "x")]) == 0
    rows = {}
    for backend, weights in (("lava", tmp_path / "x"), ("loihi-emulator", srm_weights), ("native", tmp_path / "x")):
        options = ["--detections", tmp_path / "boxes.txt", "--backend", backend, "--weights", weights]
        assert main(["track", *map(str, [events, *options, "--out", tmp_path / "tracks.txt"])]) == 0
        rows[backend] = np.loadtxt(tmp_path / "tracks.txt", delimiter=",")
    assert len(rows["lava"]) >= 5
    np.testing.assert_array_equal(rows["lava"], rows["loihi-emulator"])
    assert not np.array_equal(rows["lava"], rows["native"])


def living(session):
    """The processes of a session, oldest first, without those that have ended."""
    found = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, _, _, owner, *others = path.read_text().rpartition(")")[2].split()
            if int(owner) == session and state != "Z":
                found.append((int(others[15]), int(path.parent.name)))
    return [pid for _, pid in sorted(found)]


def lava_of(parent):
    """The worker that a process started, and the files of shared memory that it uses."""
    children = map(int, Path(f"/proc/{parent}/task/{parent}/children").read_text().split())
    worker = next(pid for pid in children if b"deployment.worker" in Path(f"/proc/{pid}/cmdline").read_bytes())
    files = set(re.findall(r"/dev/shm/psm_\w+", Path(f"/proc/{worker}/maps").read_text()))
    folder = Path(f"/proc/{worker}/cmdline").read_text().split("\0")[-3]
    assert files and len(living(worker)) > 5 and Path(folder).is_dir()
    return worker, [Path(file) for file in (*files, folder)]


def assert_nothing_is_left(worker, files):
    deadline = time.monotonic() + 30
    while (living(worker) or any(map(Path.exists, files))) and time.monotonic() < deadline:
        time.sleep(0.02)
    assert not living(worker) and not any(map(Path.exists, files))


@linux
@pytest.mark.parametrize("victim", [0, -2], ids=["the worker", "one of Lava's processes"])
def test_a_process_that_dies_is_an_error_and_not_a_hang(victim):
    lava, x = LavaSimulator(load_network(SAMPLE)), counts(1)[0]
    lava.step(x)
    worker, files = lava_of(os.getpid())
    os.kill(living(worker)[victim], signal.SIGKILL)
    with pytest.raises(ChildProcessError, match=r"Lava stopped: .*killed"):
        for _ in range(20):
            lava.step(x)
    assert_nothing_is_left(worker, files)


STEPPING = """
import sys, numpy
from spikemot_snn.deployment import LavaSimulator, load_network
lava = LavaSimulator(load_network(sys.argv[1]))
while True:
    lava.step(numpy.ones(lava.network.input_shape))
    print(flush=True)
"""


@linux
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_lava_ends_with_the_program_that_started_it(how):
    script = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)" + STEPPING
    with subprocess.Popen([sys.executable, "-c", script, SAMPLE], stdout=subprocess.PIPE) as program:
        try:
            program.stdout.readline()
            worker, files = lava_of(program.pid)
            program.send_signal(how)
            assert program.wait(30) == -how
        finally:
            program.kill()
    assert_nothing_is_left(worker, files)
