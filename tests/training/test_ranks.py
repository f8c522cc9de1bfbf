import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from spikemot_snn.cli import main
from spikemot_snn.errors import InputError
from spikemot_snn.ranks import local_device, my_share

from ..datasets import builders


def test_two_ranks_train_one_network_on_their_own_samples_and_share_out_the_recordings(tmp_path, monkeypatch):
    builders.plain(tmp_path, size=(96, 96))
    monkeypatch.chdir(tmp_path)
    Path("quick.toml").write_text("[train]\nsteps = 3\nbatch = 2\nmemory = 2\ncrop = 48\nworkers = 0\nval_clips = 2\n")
    # This is torchrun, but its ranks are forked after the slow imports.
    torchrun = [sys.executable, "-c", "import spikemot_snn.training.running, torch.distributed.run as r; r.main()"]
    options = ["--nproc-per-node=2", "--standalone", "--local-addr=127.0.0.1", "--start-method=fork", "--run-path"]
    script = Path(__file__).with_name("two_ranks.py")
    subprocess.run([*torchrun, *options, script], check=True, env=os.environ | {"OMP_NUM_THREADS": "1"})

    (start, _), (first, second) = ([torch.load(f"rank-{rank}-step-{step}.pt") for rank in (0, 1)] for step in (0, 2))
    assert first["weights"].equal(second["weights"]) and not first["weights"].equal(start["weights"])
    assert not first["counts"].equal(second["counts"])
    written = [[line.split(":")[0] for line in Path(f"rank-{rank}.log").read_text().splitlines()] for rank in (0, 1)]
    assert written == [["out/tracker.safetensors", "tracks/street.txt"], ["tracks/yard.txt"]]
    assert main(["track", ".", "--out", "alone", "--weights", "out", "--detections", "gt.txt", "--device", "cpu"]) == 0
    for name in ("street.txt", "yard.txt"):
        assert Path("tracks", name).read_text() == Path("alone", name).read_text() != ""


def test_each_item_falls_to_one_rank_and_ranks_take_turns_at_the_gpus(monkeypatch):
    assert (my_share("abc"), local_device("cuda")) == (["a", "b", "c"], "cuda")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setenv("WORLD_SIZE", "3")
    shares = []
    for rank in "012":
        monkeypatch.setenv("RANK", rank)
        monkeypatch.setenv("LOCAL_RANK", rank)
        shares.append(("".join(my_share("abcd")), local_device("auto"), local_device("cpu")))
    assert shares == [("ad", "cuda:0", "cpu"), ("b", "cuda:1", "cpu"), ("c", "cuda:0", "cpu")]
    monkeypatch.setenv("RANK", "3")
    with pytest.raises(InputError, match="RANK=3"):
        my_share("abc")
