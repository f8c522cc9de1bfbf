"""Lava's fixed-point simulator, behind the emulator's interface.

Lava forks a process for each of its own, and waits for ever once one of them has failed. It therefore runs in a
worker with a process group of its own, away from torch's threads, and that group is ended as a whole.
"""

import importlib.util
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import weakref
from contextlib import suppress
from multiprocessing.connection import Connection

import numpy as np

from spikemot_snn.deployment.emulator import Runner
from spikemot_snn.deployment.loihi import IntegerNetwork
from spikemot_snn.deployment.storage import save_network
from spikemot_snn.deployment.wiring import Array
from spikemot_snn.files import PathLike

_SECONDS_TO_STOP = 10


def require_lava() -> None:
    """Say how to install Lava if it is missing."""
    if not (importlib.util.find_spec("lava") and importlib.util.find_spec("lava.magma")):
        raise ImportError(
            "Lava is not installed; run `python -m spikemot_adapters.install_lava`, "
            "or use the backend loihi-emulator, which gives the same spikes"
        )


class LavaSimulator(Runner):
    """Lava starts with the first step, and ends on `reset`, `close`, any error, or the end of this process."""

    def __init__(self, network: IntegerNetwork | PathLike) -> None:
        require_lava()
        super().__init__(network)
        self._worker: _Worker | None = None

    def step(self, x: Array) -> list[Array]:
        counts = self.network.admit(x)
        shapes = [layer.wiring.spike_shape for layer in self.network.layers]
        try:
            self._worker = self._worker or _Worker(self.network)
            answers = self._worker.ask(counts.tobytes(), len(shapes))
        except BaseException:  # A step that was cut short leaves Lava at an unknown time.
            self.reset()
            raise
        return [np.frombuffer(bytearray(a), np.uint8).reshape(shape) for a, shape in zip(answers, shapes, strict=True)]

    def reset(self) -> None:
        worker, self._worker = self._worker, None
        if worker:
            worker.stop()


class _Worker:
    def __init__(self, network: IntegerNetwork) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the worker)
        self._link, theirs = multiprocessing.Pipe()
        folder = tempfile.mkdtemp(prefix="spikemot-")
        save_network(folder, network)
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.worker", folder, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[theirs.fileno()],
                env=os.environ | {"TMPDIR": folder, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                start_new_session=True,
            )
        self.stop = weakref.finalize(self, _stop, process, self._link, folder, os.getpid())

    def ask(self, message: bytes, answers: int) -> list[bytes]:
        try:
            self._link.send_bytes(message)
            return [self._link.recv_bytes() for _ in range(answers)]
        except (EOFError, ConnectionError):
            self.stop()
            self._log.seek(0)
            lines = self._log.read().decode(errors="replace").strip().splitlines()
            error = ChildProcessError(f"Lava stopped: {lines[-1] if lines else 'it was killed'}")
            error.add_note("\n".join(lines))
            raise error from None


def _stop(process: "subprocess.Popen[bytes]", link: Connection, folder: str, owner: int) -> None:
    if os.getpid() != owner:  # a fork of ours, such as a data loader's worker
        return
    link.close()
    with suppress(ProcessLookupError, PermissionError):  # macOS gives the second for a group that has ended
        os.killpg(process.pid, signal.SIGTERM)
    try:
        process.wait(_SECONDS_TO_STOP)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    shutil.rmtree(folder, ignore_errors=True)
