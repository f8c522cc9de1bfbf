"""Share a kernel's neurons among as many threads as torch is set to use.

Where torch runs on GNU OpenMP, the kernels borrow its threads: these spin between operations, so they start at once,
and any other thread would have to fight them for a core. numba's own pools are left alone: its OpenMP one aborts in a
forked DataLoader worker, and its fallback aborts when two Python threads enter it.

A kernel is a C function of one array of integers, the job. Each call claims the next share of the neurons.
"""

import ctypes
import os
from array import array
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import Any

import torch

CLAIMED, FINISHED, SHARE, ARGUMENTS = range(4)
"""Places in a job: two counts of neurons, the size of a share, and the first of the kernel's own arguments."""

VALUES_PER_THREAD = 100_000  # With less work than this, another thread saves nothing.
_ALIGNMENT = 64  # Threads do not share cache lines.
_PROCESS = os.getpid()

_openmp_parallel = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process, because threads do not survive a fork."""
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="spikemot-neurons")


def _in_parallel(kernel: Any, job: int, shares: int) -> None:
    if _openmp_parallel is not None and os.getpid() == _PROCESS:  # OpenMP hangs after a fork.
        # Always the whole team: for a smaller one, OpenMP would end the other threads and start them again later.
        _openmp_parallel(kernel, ctypes.c_void_p(job), torch.get_num_threads(), 0)
        return
    calls = []
    try:
        for _ in range(shares - 1):
            calls.append(_pool(os.getpid()).submit(kernel, job))
        kernel(job)
        wait(calls)
    except BaseException:
        wait(calls)  # They write to raw addresses, which must outlive them even on Ctrl-C.
        raise


def share(kernel: Any, neurons: int, steps: int, *arguments: int) -> None:
    """Run a kernel on all neurons."""
    shares = neurons * steps // VALUES_PER_THREAD
    shares = 1 if shares < 2 else min(shares, torch.get_num_threads())
    size = -(-neurons // (shares * _ALIGNMENT)) * _ALIGNMENT
    job = array("q", (0, 0, size, *arguments))
    address = job.buffer_info()[0]
    if shares > 1:
        _in_parallel(kernel, address, shares)
    while job[CLAIMED] < neurons:  # All of a small job, or what OpenMP had too few threads for.
        kernel(address)
    if job[FINISHED] != job[CLAIMED]:  # A C function cannot raise, and only its allocation can fail.
        raise MemoryError(f"no memory to replay {steps} steps")
