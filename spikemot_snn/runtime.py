"""Making a network quick for inputs of fixed shapes: OpenVINO on a CPU, and a CUDA graph on a GPU."""

import gc
import hashlib
import sys
import threading
import warnings
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import platformdirs
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from spikemot_snn.files import atomic_path

Runner = Callable[..., Tensor]
"""Takes tensors and returns one. On a GPU, the next call overwrites the result."""

_KEPT_GRAPHS = 48
_RECORDING = threading.Lock()  # torch records one graph at a time


def accelerated(build: Callable[[], nn.Module], examples: Sequence[Tensor], key: bytes, *, exact: bool) -> Runner:
    """`build()`, for inputs like `examples` and on their device. `key` must change whenever its weights do.

    A CPU's graph is cached, so that later runs build nothing. Unless it must be `exact`, a CPU that is quicker in 16
    bits uses them.
    """
    if examples[0].is_cuda:
        run = replayed(build().to(examples[0].device, memory_format=torch.channels_last))  # type: ignore[call-overload]
        run(*examples)
        return run
    name = hashlib.sha256(_source() + key + repr([example.shape for example in examples]).encode()).hexdigest()[:24]
    graph = platformdirs.user_cache_path("spikemot") / f"{name}.onnx"
    if not graph.exists():
        with atomic_path(graph) as scratch, warnings.catch_warnings(action="ignore"), torch.inference_mode(False):
            torch.onnx.export(build().eval(), tuple(examples), scratch, dynamo=False)
        for old in sorted(graph.parent.glob("[!.]*.onnx"), key=lambda file: file.stat().st_mtime)[:-_KEPT_GRAPHS]:
            old.unlink(missing_ok=True)
    openvino, own, model = _openvino(), threading.local(), _compiled(graph, exact)

    def infer(*inputs: Tensor) -> Tensor:
        if not hasattr(own, "request"):
            own.request = model.create_infer_request()
        arrays = [tensor.contiguous().numpy() for tensor in inputs]
        for index, array in enumerate(arrays):
            own.request.set_input_tensor(index, openvino.Tensor(array, shared_memory=True))
        return torch.from_numpy(own.request.infer()[0])

    return infer


@lru_cache(maxsize=4)  # one tracker's graphs, for the next recording of a data set
def _compiled(graph: Path, exact: bool) -> Any:
    # One thread a call: the tracker runs whole stages side by side instead.
    options: dict[str, Any] = {"INFERENCE_NUM_THREADS": 1, "ENABLE_CPU_PINNING": False}
    options |= {"INFERENCE_PRECISION_HINT": "f32"} if exact else {}
    return _core().compile_model(graph, "CPU", options)


@cache
def _source() -> bytes:
    """The code that graphs are traced from, so that an upgrade never meets an old one."""
    folders = (Path(__file__).with_name(name) for name in ("models", "detection", "tracking", "fusion"))
    return b"".join(file.read_bytes() for folder in folders for file in sorted(folder.glob("*.py")))


@cache
def _openvino() -> Any:
    # Importing OpenVINO reports usage, unless it finds its telemetry package missing.
    hidden = sys.modules.setdefault("openvino_telemetry", None) is None  # type: ignore[arg-type]
    try:
        import openvino
    finally:
        if hidden:
            del sys.modules["openvino_telemetry"]
    return openvino


@cache
def _core() -> Any:
    return _openvino().Core()


def sent(array: NDArray[Any], like: Tensor) -> Tensor:
    """An array on the device of `like`. Indexing with the array itself would wait for a GPU to finish its work."""
    return torch.from_numpy(array).to(like.device, non_blocking=True)


def replayed(function: Runner) -> Runner:
    """Record `function` as a CUDA graph at its first call, when it runs three times, and replay it from then on."""
    graph, fixed, outputs = torch.cuda.CUDAGraph(), list[Tensor](), list[Tensor]()

    @torch.inference_mode()
    def run(*inputs: Tensor) -> Tensor:
        if not outputs:
            fixed.extend(tensor.clone() for tensor in inputs)
            with _RECORDING, torch.cuda.device(inputs[0].device):
                for _ in range(2):
                    function(*fixed)
                gc.collect()  # An old graph that was collected during the recording would spoil it.
                # Streams are lent from a pool for each priority, and no running detector has one from this pool.
                with torch.cuda.graph(graph, stream=torch.cuda.Stream(priority=-1), capture_error_mode="thread_local"):
                    outputs.append(function(*fixed))
        for target, tensor in zip(fixed, inputs, strict=True):
            target.copy_(tensor, non_blocking=True)
        graph.replay()
        return outputs[0]

    return run
