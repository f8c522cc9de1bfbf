"""Tracking several recordings at once.

Each has a process of its own. Python's share of the work bounds one recording long before a GPU does, so neither
threads nor one tensor for all of them would lift that bound.
"""

import itertools
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ProcessPoolExecutor, wait
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING, Any

from spikemot_snn.errors import InputError
from spikemot_snn.files import partial_path

if TYPE_CHECKING:  # A new process imports this module, and must reach `_begin` before Ctrl-C does.
    from spikemot_snn.tracking.jobs import Outcome
    from spikemot_snn.tracking.planning import Job

_stopped, _busy = threading.Event(), threading.Lock()


def run_jobs(jobs: Sequence["Job"], batch: int = 1, **options: Any) -> Iterator["Outcome"]:
    """`run_job` on up to `batch` jobs at a time. Outcomes come as the jobs end.

    After an error no other job starts, and those that are under way are finished.
    """
    import torch

    from spikemot_snn.tracking.jobs import run_job

    if batch < 1:
        raise InputError(f"a batch holds at least one recording, not {batch}")
    if (batch := min(batch, len(jobs))) < 2:
        yield from (run_job(job, **options) for job in jobs)
        return
    context, threads = multiprocessing.get_context("spawn"), max(1, torch.get_num_threads() // batch)
    listener, leash = context.Pipe(duplex=False)
    coming, running, errors = iter(jobs), dict[Future["Outcome"], "Job"](), list[BaseException]()
    try:
        with listener, ProcessPoolExecutor(batch, context, _begin, (listener, threads)) as processes, leash:
            while True:
                for job in itertools.islice(coming, 0 if errors else batch - len(running)):
                    running[processes.submit(_run, job, options)] = job
                if not running:
                    break
                for ended in wait(running, return_when=FIRST_COMPLETED).done:
                    del running[ended]
                    if error := ended.exception():
                        errors.append(error)
                    else:
                        yield ended.result()
        if errors:
            raise errors[0]
    except BrokenExecutor:
        raise InputError("a tracking process was killed; if memory ran out, lower --batch") from None
    except KeyboardInterrupt:
        kept = [str(path) for job in running.values() if (path := partial_path(job.out)).exists()]
        raise KeyboardInterrupt(*[f"the tracks so far are in {', '.join(kept)}"] * bool(kept)) from None


def _begin(listener: Connection, threads: int) -> None:
    """A worker heeds its parent alone: it stops when the pipe closes, and ends if the parent has."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_watch, args=(listener,), daemon=True).start()
    import torch

    torch.set_num_threads(threads)


def _watch(listener: Connection) -> None:
    multiprocessing.connection.wait([listener])
    _stopped.set()
    if parent := multiprocessing.parent_process():
        parent.join()
    with _busy:
        os._exit(1)


def _run(job: "Job", options: dict[str, Any]) -> "Outcome":
    from spikemot_snn.tracking.jobs import run_job

    with _busy:
        return run_job(job, _stopped, **options)
