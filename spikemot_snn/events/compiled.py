"""How every event kernel is compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use, keep the result on disk, and let other threads run meanwhile.

    Kernels stay on one thread: numba's pools do not survive the fork of a DataLoader worker.
    """
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))
