"""A stand-in for a GPU, so that the code for one is tested everywhere.

Tensors stay on the CPU, but those that were sent to `cuda` say that they are there, and keep CUDA's rules: they do not
mix with the host's, numpy cannot see them, and a graph replays the operations that it recorded, on the same memory.
Neurons run as torch operations, not in Triton. It shows nothing of speed, of a GPU's rounding or of races of streams.
"""

import threading
from collections import Counter
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import torch
from spikemot_neurons import ops
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

DEVICE = torch.device("cuda", 0)
PROPERTIES = {"device": DEVICE, "is_cuda": True, "is_cpu": False}
READS = {"item", "tolist", "nonzero", "__bool__", "__int__", "__float__", "__index__"}
MAY_MIX = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "expand_as"}


def tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def is_there(tensor):
    return hasattr(tensor.untyped_storage(), "on_gpu")


def put_there(tree):
    for tensor in tensors(tree):
        tensor.untyped_storage().on_gpu = True
    return tree


class Graph(TorchDispatchMode):
    recording = threading.local()

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        self.calls.append((function, args, kwargs or {}, tensors(result)))
        return result

    @contextmanager
    def record(self, **options):
        Graph.recording.now = True
        try:
            with self:
                yield
        finally:
            Graph.recording.now = False

    def replay(self):
        with torch._C.DisableTorchFunction():
            for function, args, kwargs, targets in self.calls:
                for target, result in zip(targets, tensors(function(*args, **kwargs)), strict=True):
                    if target.data_ptr() != result.data_ptr():
                        target.copy_(result)


class Rules(TorchFunctionMode):
    """`traffic` counts the copies to the device, and the times that the host waits for it."""

    def __init__(self, traffic):
        super().__init__()
        self.traffic = traffic

    def cross(self, upload, waits=True):
        assert not getattr(Graph.recording, "now", False), "a graph cannot involve the host"
        main = threading.current_thread() is threading.main_thread()
        self.traffic.update({"uploads": int(upload), "waits" if main else "waits on other threads": int(waits)})

    def move(self, x, device, dtype=None, non_blocking=False, layout=None):
        there = is_there(x) if device is None else device.type == "cuda"
        if there != is_there(x):
            self.cross(there, not non_blocking)
        moved = x.to(dtype=dtype or x.dtype, copy=there != is_there(x), memory_format=layout or torch.preserve_format)
        return put_there(moved) if there else moved

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), dict(kwargs or {})
        given = tensors((args, kwargs))
        there = any(map(is_there, given))
        if name == "__get__" and there and function.__self__.__name__ in PROPERTIES:
            return PROPERTIES[function.__self__.__name__]
        if name == "_parse_to":
            return function(*args, **kwargs)
        if name == "cpu":
            return self.move(args[0], torch.device("cpu"))
        if name in ("to", "type_as"):
            device, *rest = torch._C._nn._parse_to(*args[1:], **kwargs)
            return self.move(args[0], DEVICE if given[1:] and is_there(given[1]) else device, *rest)
        if name in ("numpy", "__array__") and there:
            raise TypeError("numpy cannot see a tensor on the GPU")
        if name in READS and there:
            self.cross(False)
        if name == "copy_" and is_there(args[0]) != is_there(args[1]):
            self.cross(is_there(args[0]), not kwargs.get("non_blocking"))
            return function(*args, **kwargs)
        if name in ("__getitem__", "__setitem__") and is_there(args[0]):
            if any(getattr(i, "ndim", 0) and not (isinstance(i, Tensor) and is_there(i)) for i in tree_leaves(args[1])):
                self.cross(True)
            given = tensors(args[2:])
        if there and name not in MAY_MIX and any(tensor.dim() and not is_there(tensor) for tensor in given):
            raise RuntimeError(f"{name} got tensors on both cuda:0 and the CPU")
        if kwargs.get("device") is not None:
            there, kwargs["device"] = torch.device(kwargs["device"]).type == "cuda", "cpu"
        result = function(*args, **kwargs)
        return put_there(result) if there else result


@contextmanager
def simulated_gpu(monkeypatch):
    """Yields the counts of `Rules`."""
    traffic, run = Counter(), threading.Thread.run

    def run_with_rules(thread):
        with Rules(traffic):
            run(thread)

    def stream(device=None, **options):
        return SimpleNamespace(wait_stream=lambda other: None)

    stand_ins = {"Stream": stream, "default_stream": stream, "stream": nullcontext, "device": nullcontext}
    stand_ins |= {"device_count": lambda: 1, "current_device": lambda: 0}
    for name, value in (stand_ins | {"is_available": lambda: True, "CUDAGraph": Graph, "graph": Graph.record}).items():
        monkeypatch.setattr(torch.cuda, name, value)
    monkeypatch.setattr(ops, "_HAS_TRITON", False)
    monkeypatch.setattr(threading.Thread, "run", run_with_rules)
    with Rules(traffic):
        yield traffic
