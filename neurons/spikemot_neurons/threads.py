"""Share a kernel's neurons among as many threads as torch is set to use.

numba's own pools are left alone: its OpenMP one aborts in a forked DataLoader worker, and its fallback aborts when two
Python threads enter it.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import Any

import torch

VALUES_PER_THREAD = 200_000  # With less work than this, waking a thread takes longer than it saves.
_ALIGNMENT = 64  # Threads do not share cache lines.


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process, because threads do not survive a fork."""
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="spikemot-neurons")


def share(kernel: Callable[..., None], neurons: int, steps: int, *arguments: Any) -> None:
    """Call `kernel(first, last, *arguments)`, which releases the GIL, on ranges that cover all neurons."""
    threads = neurons * steps // VALUES_PER_THREAD
    if threads < 2 or (threads := min(threads, torch.get_num_threads())) < 2:
        return kernel(0, neurons, *arguments)
    size = -(-neurons // (threads * _ALIGNMENT)) * _ALIGNMENT
    pool = _pool(os.getpid())
    jobs = [pool.submit(kernel, first, min(first + size, neurons), *arguments) for first in range(size, neurons, size)]
    try:
        kernel(0, min(size, neurons), *arguments)
        for job in jobs:
            job.result()
    except BaseException:
        wait(jobs)  # They write to raw addresses, which must outlive them even on Ctrl-C.
        raise
