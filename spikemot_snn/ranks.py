"""Sharing work among the processes that `torchrun` starts. Without it, there is one rank and it does everything."""

import os
from collections.abc import Iterable
from typing import TypeVar

from spikemot_snn.errors import InputError

Item = TypeVar("Item")


def rank_and_count() -> tuple[int, int]:
    """This process's number among those of all machines, and how many there are."""
    rank, count = os.environ.get("RANK"), os.environ.get("WORLD_SIZE")
    if rank is None or count is None:
        return 0, 1
    if not (rank.isdecimal() and count.isdecimal() and int(rank) < int(count)):
        raise InputError(f"the environment has RANK={rank} and WORLD_SIZE={count}, which name no process")
    return int(rank), int(count)


def my_share(items: Iterable[Item]) -> list[Item]:
    """The items that fall to this rank. Every rank must list them in the same order."""
    rank, count = rank_and_count()
    return list(items)[rank::count]


def local_device(name: str) -> str:
    """`auto` and `cuda` become this rank's own GPU. Where there are more ranks than GPUs, they share."""
    if name not in ("auto", "cuda") or rank_and_count()[1] == 1:
        return name
    import torch

    gpus = torch.cuda.device_count()
    return f"cuda:{int(os.environ.get('LOCAL_RANK', 0)) % gpus}" if gpus else name
