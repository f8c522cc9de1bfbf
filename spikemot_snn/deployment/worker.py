"""The program that `LavaSimulator` starts: it runs an exported folder in Lava, one step for each message."""

import multiprocessing
import os
import shutil
import signal
import sys
import threading
import time
import traceback
import warnings
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection, wait
from typing import Any

import numpy as np

_STEPS_IN_FLIGHT = 4
"""Lava's default of 64 would take hundreds of megabytes of shared memory for a whole sensor."""


def serve(folder: str, link: Connection) -> None:
    """Go on until the link closes or one of Lava's processes ends. The last line printed says why."""
    from spikemot_snn.deployment.lava import SpikingNetwork  # before Lava

    # isort: split
    from lava.magma.core.model.py.ports import PyOutPort
    from lava.magma.core.model.py.type import LavaPyType
    from lava.magma.core.run_conditions import RunContinuous
    from lava.magma.core.run_configs import Loihi2SimCfg
    from lava.proc.io.extractor import Extractor, PyLoihiExtractorModel
    from lava.proc.io.injector import Injector, PyLoihiInjectorModel

    class IntegerInjectorModel(PyLoihiInjectorModel):  # type: ignore[misc]
        out_port = LavaPyType(PyOutPort.VEC_DENSE, np.int32)  # a fixed-point Dense fails on the stock one's floats

    network = SpikingNetwork(folder)
    source = Injector(network.inp.shape, _STEPS_IN_FLIGHT)
    source.out_port.connect(network.inp)
    ports = [*(neurons.s_out for neurons in network.neurons[:-1]), network.out]
    sinks = [Extractor(port.shape, _STEPS_IN_FLIGHT) for port in ports]
    for port, sink in zip(ports, sinks, strict=True):
        port.connect(sink.in_port)
    untagged = {Injector: IntegerInjectorModel, Extractor: PyLoihiExtractorModel}
    config = Loihi2SimCfg(select_tag="fixed_pt", exception_proc_model_map=untagged)
    source.run(RunContinuous(), config, {"pypy_channel_size": _STEPS_IN_FLIGHT})
    asked = threading.Semaphore(0)
    threading.Thread(target=_answer, args=(sinks, asked, link), daemon=True).start()
    children = {child.sentinel: child for child in multiprocessing.active_children()}
    while wait([link, *children]) == [link]:
        try:
            counts = np.frombuffer(link.recv_bytes(), np.uint8).reshape(network.network.input_shape)
        except (EOFError, ConnectionError):
            return
        source.send(counts.T.reshape(network.inp.shape))
        asked.release()
    # One process's error makes Lava stop the others, and one of those may be the first to go.
    for _ in range(50):
        for child in children.values():
            if failure := getattr(child, "exception", None):
                print(failure[1], file=sys.stderr, flush=True)
                return
        time.sleep(0.01)
    raise ChildProcessError("one of its processes was killed")


def _answer(sinks: list[Any], asked: threading.Semaphore, link: Connection) -> None:
    """This waits on Lava, which may never reply, so the main thread must not do it."""
    while asked.acquire():
        for sink in sinks:
            link.send_bytes(sink.receive().T.astype(np.uint8).tobytes())


def _leave(folder: str) -> None:
    """End Lava's processes whatever they are waiting for, which Lava's own `stop` cannot do."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    for child in multiprocessing.active_children():
        child.kill()
        multiprocessing.Process.join(child)
    # Python's resource tracker frees their shared memory as it stops.
    resource_tracker._resource_tracker._stop()  # type: ignore[attr-defined]
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)  # Lava's finalisers would wait for the processes.


def main(folder: str, link: Connection) -> None:
    def in_child() -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        link.close()  # or the other end would not notice the death of this process

    warnings.simplefilter("ignore")
    os.environ["PYTHONWARNINGS"] = "ignore"  # the resource tracker's, about the memory that it frees
    resource_tracker.ensure_running()
    os.register_at_fork(after_in_child=in_child)
    signal.signal(signal.SIGTERM, lambda *_: _leave(folder))
    try:
        serve(folder, link)
    except Exception:
        traceback.print_exc()
    finally:
        _leave(folder)


if __name__ == "__main__":
    main(sys.argv[1], Connection(int(sys.argv[2])))
