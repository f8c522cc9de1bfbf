"""Running the detector beside the rest of the tracker."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import torch

from spikemot_snn.boxes import Boxes
from spikemot_snn.detection.base import Pending
from spikemot_snn.devices import inference_on


class Workers:
    """On a CPU, threads that leave a core to the tracker. On a GPU, one thread with a stream of its own."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._stream = device, torch.cuda.Stream(device) if device.type == "cuda" else None
        count = 1 if self._stream is not None else min(max(1, torch.get_num_threads() - 1), 3)
        # A thread keeps the number of torch threads that it first meets, and should meet the tracker's.
        self._threads = ThreadPoolExecutor(count, "spikemot-detector", torch.get_num_threads)

    def start(self, work: Pending) -> Pending:
        """Begin `work`, and return the function that waits for its result."""
        if self._stream is not None:
            work = partial(_beside, self._device, self._stream, work)
        return self._threads.submit(work).result

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)


def _beside(device: torch.device, own: torch.cuda.Stream, work: Pending) -> Boxes:
    """The default stream makes the inputs. `work` holds them until it has its result, so their memory is not reused."""
    with inference_on(device, own):
        own.wait_stream(torch.cuda.default_stream(device))
        return work()
