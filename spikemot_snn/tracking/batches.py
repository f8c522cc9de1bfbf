"""Tracking several recordings at once.

Each has a process of its own. Python's share of the work bounds one recording long before a GPU does, so neither
threads nor one tensor for all of them would lift that bound. They are not a pool, which ends all if one is killed.
"""

import multiprocessing
import signal
import threading
import traceback
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection, wait
from typing import Any, cast

import torch

from spikemot_snn.errors import EXPECTED, InputError
from spikemot_snn.signals import handling
from spikemot_snn.tracking.jobs import Outcome, run_job
from spikemot_snn.tracking.planning import Job


def run_jobs(jobs: Sequence[Job], batch: int = 1, **options: Any) -> Iterator[Outcome]:
    """`run_job` on up to `batch` jobs at a time. Outcomes come as the jobs end.

    After an error no other job starts, and those that are under way are finished.
    """
    if batch < 1:
        raise InputError(f"a batch holds at least one recording, not {batch}")
    if (batch := min(batch, len(jobs))) < 2:
        yield from (run_job(job, **options) for job in jobs)
        return
    waiting, running, errors = deque(jobs), dict[Connection, Job](), list[BaseException]()
    listener, leash = multiprocessing.Pipe(duplex=False)
    with ExitStack() as workers, listener, leash:
        idle = [_start(workers, listener, max(1, torch.get_num_threads() // batch), options) for _ in range(batch)]
        try:
            while running or (waiting and not errors):
                while idle and waiting and not errors:
                    line = idle.pop()
                    running[line] = waiting.popleft()
                    with suppress(ConnectionError):  # its death is noticed below
                        line.send(running[line])
                for line in cast(list[Connection], wait(list(running))):
                    idle.append(line)
                    if isinstance(answer := _answer(line, running.pop(line)), Outcome):
                        yield answer
                    else:
                        errors.append(answer)
        except KeyboardInterrupt:
            leash.close()
            answers = (_answer(line, job) for line, job in running.items())
            stopped = [answer for answer in answers if isinstance(answer, KeyboardInterrupt)]
            raise KeyboardInterrupt(*(words for answer in stopped for words in answer.args)) from None
    for error in errors:
        if not isinstance(error, EXPECTED):
            raise error
    if errors:
        left = [f"{len(waiting)} of the {len(jobs)} recordings were not started"] * bool(waiting)
        raise InputError("; ".join([*dict.fromkeys(map(str, errors)), *left]))


def _start(workers: ExitStack, listener: Connection, threads: int, options: dict[str, Any]) -> Connection:
    """A new worker's line. The worker is waited for when `workers` closes."""
    line, far_end = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(target=_serve, args=(far_end, listener, threads, options))
    with far_end, handling(signal.SIG_IGN, signal.SIGINT):  # It inherits this, for the seconds that its imports take.
        process.start()
    workers.callback(process.join)
    return workers.enter_context(line)


def _answer(line: Connection, job: Job) -> Outcome | BaseException:
    try:
        return cast(Outcome | BaseException, line.recv())
    except (EOFError, ConnectionError):
        return InputError(f"the process for {job.sequence.recording.path} was killed; if memory ran out, lower --batch")


def _serve(line: Connection, listener: Connection, threads: int, options: dict[str, Any]) -> None:
    """Run the jobs that come. The listener's pipe closes when the parent stops or dies, and stands for Ctrl-C."""
    stop = threading.Event()

    def watch() -> None:
        wait([listener])
        stop.set()

    threading.Thread(target=watch, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    torch.set_num_threads(threads)
    with suppress(EOFError, ConnectionError):
        while True:
            job = line.recv()
            try:
                line.send(KeyboardInterrupt() if stop.is_set() else run_job(job, stop, **options))
            except (Exception, KeyboardInterrupt) as error:
                error.add_note(traceback.format_exc())
                line.send(error)
