"""Choosing a device, and working on it from any thread."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from spikemot_snn.errors import InputError


def find_device(name: str) -> torch.device:
    """`auto` is the GPU where there is one. A GPU gets its number, so that it is the same one for every thread."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
    except RuntimeError:
        raise InputError(f"{name!r} is not a device; name one as cpu, cuda or cuda:1") from None
    if device.type != "cuda":
        return device
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if (device.index or 0) >= count:
        raise InputError(f"the device {name} was asked for, but torch finds {f'only {count}' if count else 'no GPU'}")
    return torch.device("cuda", torch.cuda.current_device()) if device.index is None else device


@contextmanager
def inference_on(device: torch.device, stream: torch.cuda.Stream | None = None) -> Iterator[None]:
    """Inference mode. A GPU's work goes to `stream`, or else to its default one, whichever the caller was using."""
    with torch.inference_mode():
        if device.type != "cuda":
            yield
            return
        # Leaving a stream selects the thread's own GPU, which would open the first one in every rank.
        with torch.cuda.device(device), torch.cuda.stream(stream or torch.cuda.default_stream(device)):
            yield
