"""What a network asks of a Loihi 2 chip, and how busy it is on some input."""

import dataclasses
import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from spikemot_snn.deployment.emulator import Emulator
from spikemot_snn.deployment.loihi import IntegerLayer, IntegerNetwork
from spikemot_snn.deployment.wiring import Array
from spikemot_snn.errors import InputError
from spikemot_snn.events import Recording, Slicer

CORES_A_CHIP = 128
NEURONS_A_CORE = 8192
BYTES_A_CORE = 192 * 1024
BYTES_A_NEURON = {"atrlif": 18, "lif": 12}
"""Three for each state variable, two for the bias, and two for each of this step's and the next step's input."""
LONGEST_PAUSE_US = 1_000_000


@dataclass(frozen=True)
class LayerReport:
    """The last two are None without input."""

    name: str
    neuron: str
    shape: tuple[int, ...]
    neurons: int
    weights: int
    synapses: int
    cores: int
    rounding: float
    firing_hz: float | None
    """Spikes a second of the average neuron."""
    synaptic_operations: float | None
    """A second: each arriving spike, graded or not, counts once for every synapse that it crosses."""


@dataclass(frozen=True)
class Report:
    """`str` gives a table."""

    input_shape: tuple[int, ...]
    input_max: int
    layers: tuple[LayerReport, ...]
    cores: int
    chips: int
    step_us: int
    latency_us: int
    """The lag of the last layer behind the input, when a step is taken every `step_us`."""
    steps: int
    """How many steps the activity was measured on."""

    def json(self) -> str:
        return json.dumps(dataclasses.asdict(self), indent=2)

    def __str__(self) -> str:
        rows = [["layer", "neuron", "shape", "neurons", "weights", "synapses", "cores", "rounding", "Hz", "synops/s"]]
        for layer in self.layers:
            sizes = (f"{size:,}" for size in (layer.neurons, layer.weights, layer.synapses, layer.cores))
            busy = f"{layer.firing_hz or 0:.2f}", f"{layer.synaptic_operations or 0:,.0f}"
            rows.append([layer.name, layer.neuron, _size(layer.shape), *sizes, f"{layer.rounding:.1%}", *busy])
        names = "neurons", "weights", "synapses", "cores", "synaptic_operations"
        *totals, operations = (f"{sum(getattr(layer, name) or 0 for layer in self.layers):,.0f}" for name in names)
        rows.append(["total", "", "", *totals, "", "", operations])
        columns = list(zip(*rows, strict=True))[: None if self.steps else -2]
        aligned = [
            [(cell.ljust if index < 3 else cell.rjust)(max(map(len, column))) for cell in column]
            for index, column in enumerate(columns)
        ]
        chips = "fits one chip" if self.chips == 1 else f"needs {self.chips} chips"
        facts = [
            f"input     {_size(self.input_shape)}, counts up to {self.input_max}",
            f"Loihi 2   {chips}: {self.cores} cores, at {CORES_A_CHIP} a chip (counted, not placed by a compiler)",
            f"latency   {self.latency_us / 1000:g} ms: one step of {self.step_us / 1000:g} ms for each layer",
        ]
        if self.steps:
            facts.append(f"activity  measured on {self.steps:,} steps in the emulator")
        return "\n".join([*("  ".join(row).rstrip() for row in zip(*aligned, strict=True)), "", *facts])


def _size(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))


def count_cores(layer: IntegerLayer) -> int:
    """A core holds neurons of one layer and, once, the kernel of each channel that it serves, at a byte a weight."""
    channels, height, width = layer.wiring.output_shape
    counts = []
    for served in range(1, channels + 1):
        free = BYTES_A_CORE - served * layer.weight[0].size
        if (neurons := min(NEURONS_A_CORE, free // BYTES_A_NEURON[layer.neuron])) < 1:
            break
        counts.append(math.ceil(channels / served) * math.ceil(served * height * width / neurons))
    if not counts:
        raise InputError(f"layer {layer.name}: one neuron's weights do not fit a core; lower its fan-in")
    return min(counts)


def report(network: IntegerNetwork, inputs: Iterable[Array] | None = None, step_us: int = 10_000) -> Report:
    """Count a network's size and, given `inputs` of one step each, emulate it and count its activity."""
    if step_us < 1:
        raise InputError(f"a step must last at least 1 µs, not {step_us}")
    steps, spikes, operations = _activity(network, inputs) if inputs is not None else (0, [], [])
    seconds = steps * step_us / 1e6
    layers = tuple(
        LayerReport(
            layer.name,
            layer.neuron,
            layer.wiring.spike_shape,
            layer.wiring.neurons,
            layer.weight.size,
            int(layer.wiring.fan_out().sum()) * layer.wiring.input_shape[0],
            count_cores(layer),
            layer.rounding,
            spikes[index] / layer.wiring.neurons / seconds if steps else None,
            operations[index] / seconds if steps else None,
        )
        for index, layer in enumerate(network.layers)
    )
    cores = sum(layer.cores for layer in layers)
    chips, latency_us = math.ceil(cores / CORES_A_CHIP), network.delay * step_us
    return Report(network.input_shape, network.input_max, layers, cores, chips, step_us, latency_us, steps)


def _activity(network: IntegerNetwork, inputs: Iterable[Array]) -> tuple[int, list[int], list[int]]:
    """Each layer is counted over the steps in which it answers the inputs, so it runs on for its delay."""
    emulator, depth = Emulator(network), network.delay
    shapes = network.input_shape, *(layer.wiring.output_shape for layer in network.layers)
    # Laid out in memory as the emulator's spikes are.
    totals = [np.zeros((*shape[1:], shape[0]), np.int64).transpose(2, 0, 1) for shape in shapes]
    steps = 0
    for now, x in enumerate(chain(inputs, [None] * depth)):
        steps += x is not None
        counts = np.zeros(network.input_shape, np.uint8) if x is None else network.admit(x)
        for lag, (total, sent) in enumerate(zip(totals, [counts > 0, *emulator.step(counts)], strict=True)):
            if 0 <= now - lag < steps:
                total += sent.reshape(total.shape)
    arrivals = zip(network.layers, totals[:-1], strict=True)
    operations = [int((total.sum(0) * layer.wiring.fan_out()).sum()) for layer, total in arrivals]
    return steps, [int(total.sum()) for total in totals[1:]], operations


def recording_slices(recording: Recording, slicer: Slicer) -> Iterator[Array]:
    """The counts of every slice, the empty ones too. A pause counts for at most `LONGEST_PAUSE_US`."""
    silence, last_us = np.zeros(slicer.shape, np.uint8), None
    fed = chain.from_iterable(map(slicer.feed, recording.chunks_with_progress()))
    for end_us, counts in chain(fed, slicer.flush()):
        pause_us = 0 if last_us is None else min(end_us - last_us - slicer.slice_us, LONGEST_PAUSE_US)
        yield from [silence] * (pause_us // slicer.slice_us)
        yield counts
        last_us = end_us
