import math
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from spikemot_snn.errors import InputError
from spikemot_snn.training.checkpoints import read_checkpoint, write_checkpoint
from spikemot_snn.training.fit import fit
from spikemot_snn.training.samples import Replay

from .toy import Line, crash_at, signal_at, stored

SAMPLE = Path(__file__).with_name("version1.checkpoint")


def logged(folder, name):
    return {event.step: event.value for event in EventAccumulator(str(folder)).Reload().Scalars(name)}


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    fit(Line(), [2.0], folder, "cpu")
    return folder


def test_a_line_is_learnt_and_nothing_is_printed(tmp_path, capfd, caplog, recwarn):
    outcome = fit(Line(steps=60, batch=32, memory=200, fresh=4, learning_rate=0.1), [2.0], tmp_path, "cpu")
    weights = stored(tmp_path)
    assert weights["0.weight"][0] * weights["1.weight"][0][0] == pytest.approx(2, abs=0.35)
    assert str(outcome) == f"{tmp_path / 'detector.safetensors'}: 60 steps"
    assert list(logged(tmp_path / "logs/detector", "slope")) == [1, 20, 40, 60]
    assert not capfd.readouterr().out and not caplog.records and not recwarn.list


def test_the_seed_decides_the_weights_and_the_workers_do_not(unbroken, tmp_path):
    fit(Line(workers=2), [2.0], tmp_path / "workers", "cpu")
    fit(Line(seed=1), [2.0], tmp_path / "seed", "cpu")
    assert stored(tmp_path / "workers") == stored(unbroken) != stored(tmp_path / "seed")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_the_step_and_the_run_ends_as_an_unbroken_one(unbroken, tmp_path, number):
    handler, steps = signal.getsignal(number), []
    with pytest.raises(KeyboardInterrupt, match="the same command goes on"):
        fit(Line(signal_at(7, number)), [2.0], tmp_path, "cpu")
    assert signal.getsignal(number) == handler
    assert stored(tmp_path) != stored(unbroken)
    fit(Line(lambda task: steps.append(task.global_step)), [2.0], tmp_path, "cpu")
    assert steps == [7, 8, 9, 10, 11]
    assert stored(tmp_path) == stored(unbroken)


@pytest.mark.skipif(os.name != "posix", reason="needs process groups")
def test_sigterm_to_the_whole_group_spares_the_workers_until_the_step_is_saved(tmp_path):
    script = f"""
import subprocess, time
from spikemot_snn.training.fit import fit
from toy import Line
def hook(task):
    if task.global_step == 6:
        subprocess.run("kill -TERM 0", shell=True)  # torch excuses a signal from the workers' own parent
        time.sleep(0.5)
fit(Line(hook, workers=1), [2.0], {str(tmp_path)!r}, "cpu")
"""
    here = Path(__file__).parent
    run = subprocess.run([sys.executable, "-c", script], cwd=here, capture_output=True, start_new_session=True)
    assert b"the same command goes on" in run.stderr and b"killed by signal" not in run.stderr
    steps = []
    fit(Line(lambda task: steps.append(task.global_step), workers=1), [2.0], tmp_path, "cpu")
    assert steps[0] == 7


def test_a_crash_goes_on_from_the_last_checkpoint(unbroken, tmp_path):
    with pytest.raises(MemoryError):
        fit(Line(crash_at(9), checkpoint_seconds=0), [2.0], tmp_path, "cpu")
    fit(Line(crash_at(8)), [2.0], tmp_path, "cpu")
    assert stored(tmp_path) == stored(unbroken)


def test_a_run_that_failed_at_once_does_not_claim_its_folder(unbroken, tmp_path):
    with pytest.raises(MemoryError):
        fit(Line(crash_at(0), batch=999), [2.0], tmp_path, "cpu")
    fit(Line(), [2.0], tmp_path, "cpu")
    assert stored(tmp_path) == stored(unbroken)


def test_a_finished_run_is_not_trained_again(unbroken):
    assert fit(Line(crash_at(0)), [2.0], unbroken, "cpu").steps == 12


def test_another_run_in_the_folder_is_refused_and_kept(unbroken, tmp_path):
    before = stored(unbroken)
    with pytest.raises(InputError, match="batch was 4, and is now 8"):
        fit(Line(batch=8), [2.0], unbroken, "cpu")
    shutil.copy(unbroken / "detector.safetensors", tmp_path)
    with pytest.raises(InputError, match="from another run"):
        fit(Line(), [3.0], tmp_path, "cpu")
    assert stored(unbroken) == stored(tmp_path) == before


def test_validation_keeps_the_best_weights_and_not_the_last(tmp_path):
    outcome = fit(Line(steps=22, val_every=4, batch=12), [3.0], tmp_path, "cpu", val=[1.0])
    losses, slopes = (logged(tmp_path / "logs/detector", f"val/{name}") for name in ("loss", "slope"))
    assert list(losses) == [0, 4, 8, 12, 16, 20, 22]
    assert 0 < outcome.best_step == min(losses, key=losses.get) < 22
    assert stored(tmp_path)["1.weight"][0][0] == pytest.approx(slopes[outcome.best_step])


def test_weights_that_training_only_worsens_are_left_as_they_were(tmp_path):
    outcome = fit(Line(), [-3.0], tmp_path, "cpu", val=[0.5])
    assert stored(tmp_path)["1.weight"] == [[0.5]]
    assert "the weights are unchanged" in str(outcome)


def test_a_diverged_run_replaces_nothing(tmp_path):
    def spoil(task):
        if task.global_step == 5:
            task.network[1].weight.data[:] = math.nan

    with pytest.raises(InputError, match="diverged by step 6"):
        fit(Line(spoil, checkpoint_seconds=0), [2.0], tmp_path, "cpu")
    assert math.isfinite(stored(tmp_path)["1.weight"][0][0])
    assert read_checkpoint(tmp_path / "detector.checkpoint")["global_step"] == 5


def test_the_papers_learning_rate_falls_exponentially_from_1e_3_to_1e_4(tmp_path):
    rates = []
    task = Line(
        lambda task: rates.append(task.trainer.optimizers[0].param_groups[0]["lr"]),
        schedule="exponential", learning_rate=1e-3, final_rate=0.1, steps=10, memory=0,
    )  # fmt: skip
    fit(task, [2.0], tmp_path, "cpu")
    assert rates == pytest.approx([10 ** (-3 - step / 10) for step in range(10)])


def test_minutes_end_a_run_whatever_the_steps(tmp_path):
    outcome = fit(Line(minutes=0.001, steps=10**9), [2.0], tmp_path, "cpu")
    assert outcome.finished and 0 < outcome.steps < 10**4
    assert stored(tmp_path)["1.weight"][0][0] > 0.5


def test_mixed_precision_computes_in_bfloat16_and_frozen_statistics_stay(tmp_path):
    task, types = Line(precision="bf16-mixed", freeze_norm=True, val_every=3), set()
    task.network[1].register_forward_hook(lambda module, x, y: types.add(y.dtype))
    fit(task, [2.0], tmp_path, "cpu", val=[2.0])
    assert types == {torch.bfloat16}
    assert task.network[0].running_var.item() == 1 and task.network[1].weight.item() > 0.5


def test_a_fixed_pool_is_made_once_and_can_be_shared(tmp_path):
    first, second = Line(fresh=0), Line(fresh=0)
    second.replay = first.replay
    fit(first, [2.0], tmp_path / "first", "cpu")
    fit(second, [-2.0], tmp_path / "second", "cpu")
    assert len(first.replay) == 20 and stored(tmp_path / "first") == stored(tmp_path / "second")


def test_a_workers_complaint_arrives_as_one_line(tmp_path):
    class Unreadable(Line):
        def samples(self, source, rng):
            raise InputError("a.h5 is cut short")

    with pytest.raises(InputError, match=r"^a\.h5 is cut short$"):
        fit(Unreadable(workers=1), [2.0], tmp_path, "cpu")


def test_a_replay_memory_that_cannot_be_had_is_named(tmp_path):
    class Huge(Line):
        def samples(self, source, rng):
            return {"x": torch.zeros(1, 2**20)}

    with pytest.raises(InputError, match="lower batch or memory"):
        fit(Huge(memory=2**30), [2.0], tmp_path, "cpu")


def test_the_replay_memory_holds_the_latest_samples():
    replay = Replay(5)
    for start in (0, 3, 6):
        replay.add({"n": torch.arange(start, start + 3)})
    assert set(replay.sample(200)["n"].tolist()) == {4, 5, 6, 7, 8}


def test_a_checkpoint_of_version_1_resumes(unbroken, tmp_path):
    shutil.copy(SAMPLE, tmp_path / "detector.checkpoint")
    fit(Line(crash_at(0)), [2.0], tmp_path, "cpu")
    assert stored(tmp_path)["1.weight"][0] == pytest.approx(stored(unbroken)["1.weight"][0], abs=1e-4)


def test_checkpoints_keep_keys_and_layouts_and_refuse_what_is_not_one(tmp_path):
    kernel, path = torch.rand(2, 3, 4, 5).contiguous(memory_format=torch.channels_last), tmp_path / "a.checkpoint"
    write_checkpoint(path, {"state": {0: kernel, "tensor": [None, math.inf]}})
    state = read_checkpoint(path)["state"]
    assert state[0].equal(kernel) and state[0].stride() == kernel.stride() and state["tensor"] == [None, math.inf]
    whole = path.read_bytes()
    for content, message in ((whole[:-9], "is cut"), (whole.replace(b'"version": 1', b'"version": 2'), "upgrade")):
        path.write_bytes(content)
        with pytest.raises(InputError, match=message):
            read_checkpoint(path)
