"""Compile the Triton kernels for an H100, which needs no GPU, and read the machine code.

    python benchmarks/kernel_code.py [--layers LIF ...]

It prints each kernel's registers, its spills, its instructions for one neuron's step, and how many bytes of loads a
multiprocessor can have in flight. No kernel runs, so these are no timings.
"""

import argparse
import re
import subprocess
import tempfile
from functools import partial
from types import SimpleNamespace

import torch
import triton
from spikemot_neurons import LIF, SRM, gpu, ops
from triton.backends.compiler import GPUTarget

H100 = SimpleNamespace(
    get_current_target=lambda: GPUTarget("cuda", 90, 32), get_current_device=lambda: 0, get_current_stream=lambda _: 0
)
REGISTERS, WARPS = 65_536, 64  # of one multiprocessor
LAYERS = {"LIF": LIF(surrogate="arctan"), "SRM": SRM(surrogate="arctan"), "learned-SRM": SRM(learn=True)}


def compiled(layer, x):
    """The forward and the backward kernel that this call would launch, each with its chunk and block."""
    found = []

    def compile_only(run, *arguments, grid, warmup, **options):
        found.append((run(*arguments, grid=grid, warmup=True, **options), *arguments[-2:]))

    for kernel in (gpu.forward_kernel, gpu.backward_kernel):
        kernel.run = partial(compile_only, partial(triton.JITFunction.run, kernel))
    layer(x.requires_grad_())[0].backward(torch.ones_like(x))
    return found


def describe(kernel, chunk, block, itemsize):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(kernel.asm["cubin"])
        file.flush()
        usage, code = (
            subprocess.check_output(
                [triton.knobs.nvidia.cuobjdump.path, option, file.name], text=True, stderr=subprocess.DEVNULL
            )
            for option in ("-res-usage", "-sass")
        )
    registers, spilled = (int(re.search(rf"{name}:(\d+)", usage)[1]) for name in ("REG", "STACK"))
    warps = kernel.metadata.num_warps
    each = block // (32 * warps)
    resident = min(REGISTERS // (32 * (-(-registers // 8) * 8)) // warps * warps, WARPS)
    instructions = len(re.findall(r"/\*[0-9a-f]{4,}\*/\s+[@A-Z]", code)) / (chunk * each)
    in_flight = resident * 32 * each * chunk * itemsize * (2 if "backward" in kernel.name else 1)
    return f"{registers} | {spilled} | {instructions:.0f} | {resident} | {in_flight / 1024:.0f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--layers", nargs="+", choices=LAYERS, default=LAYERS)
    args = parser.parse_args()
    triton.runtime.driver.set_active(H100)
    ops._kernels = lambda x: gpu
    print("| layer | type | kernel | registers | bytes spilled | instructions a step | warps | KiB in flight |")
    print("| --- " * 8 + "|")
    for name in args.layers:
        for dtype in (torch.float32, torch.bfloat16):
            for kernel, chunk, block in compiled(LAYERS[name], torch.zeros(100, 4096, dtype=dtype)):
                row = describe(kernel, chunk, block, dtype.itemsize)
                print(f"| {name} | {str(dtype)[6:]} | {kernel.name.partition('_')[0]} | {row} |", flush=True)


if __name__ == "__main__":
    main()
