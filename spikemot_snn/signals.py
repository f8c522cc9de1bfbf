"""Answering Ctrl-C and SIGTERM."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def handling(handler: Callable[[int, Any], Any] | signal.Handlers, *numbers: signal.Signals) -> Iterator[None]:
    """Give these signals to `handler` for a while. Only the main thread can, so on others nothing changes."""
    main = threading.current_thread() is threading.main_thread()
    earlier = {number: signal.signal(number, handler) for number in numbers if main}
    try:
        yield
    finally:
        for number, old in earlier.items():
            signal.signal(number, old)
