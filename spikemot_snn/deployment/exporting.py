"""Writing an exported folder."""

import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from torch import nn

from spikemot_snn.deployment.folding import FloatLayer, fold
from spikemot_snn.deployment.netx import write_netx
from spikemot_snn.deployment.nir_graph import write_nir
from spikemot_snn.deployment.quantising import quantise_layers
from spikemot_snn.deployment.reports import Report, recording_slices, report
from spikemot_snn.deployment.storage import FORMATS, NETWORK_FILE, read_export, save_network
from spikemot_snn.deployment.trackers import TRACKER_FILE, TrackerWeights, digest
from spikemot_snn.deployment.wiring import Array
from spikemot_snn.errors import InputError
from spikemot_snn.events import Recording, Slicer
from spikemot_snn.files import PathLike, atomic_path

DEFAULT_SENSOR = (640, 480)
NETX_FILE, NIR_FILE, REPORT_FILE, DETECTOR_FILE = "network.net", "network.nir", "report.json", "detector.safetensors"

_FILES = (NETWORK_FILE, TRACKER_FILE, DETECTOR_FILE, NETX_FILE, NIR_FILE, REPORT_FILE)


def export(
    model: nn.Module,
    out: PathLike,
    input_shape: Sequence[int],
    *,
    format: str = "lava",
    input_max: int = 1,
    input_scale: float = 1.0,
    inputs: Iterable[Array] | None = None,
    step_us: int = 10_000,
) -> Report:
    """Export a chain of Conv2d or Linear layers, each with optional batch norm and an SRM or LIF, to a folder.

    Args:
        format: `lava`, or for LIF networks `netx` or `nir`, which add a file to the same folder.
        inputs: Counts, one step each, to measure the report's activity on.
        step_us: The time that a step stands for in the report.

    The other arguments are those of `quantise`.
    """
    return _write(Path(out), fold(model, input_shape, input_scale), input_max, format, {}, inputs, step_us)


def export_tracker(
    out: PathLike,
    weights: PathLike | None = None,
    *,
    format: str = "lava",
    sensor_size: tuple[int, ...] | None = None,
    recording: Recording | None = None,
) -> Report:
    """Export the backbone in a weights folder, or the shipped one, with the weights that stay on the host.

    The report's activity is measured on `recording`. The sensor's size is by default that recording's, or 640×480.
    """
    size = sensor_size or (recording.sensor_size if recording else DEFAULT_SENSOR)
    tracker = TrackerWeights.load(weights, size)
    step_us, copies = tracker.network.settings.slice_us, {TRACKER_FILE: tracker.path}
    if weights is not None and Path(weights, DETECTOR_FILE).exists():
        copies[DETECTOR_FILE] = Path(weights, DETECTOR_FILE)
    inputs = recording_slices(recording, Slicer(size, step_us, tracker.pool)) if recording else None
    return _write(Path(out), tracker.layers(), tracker.input_max, format, copies, inputs, step_us)


def _write(
    out: Path,
    layers: Sequence[FloatLayer],
    input_max: int,
    format: str,
    copies: Mapping[str, Path],
    inputs: Iterable[Array] | None,
    step_us: int,
) -> Report:
    _check_format(format, layers)
    _check_target(out, copies)
    network = quantise_layers(layers, input_max, netx=format == "netx")
    summary = report(network, inputs, step_us)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        for file, source in copies.items():
            shutil.copyfile(source, scratch / file)
        save_network(scratch, network, {file: digest(scratch / file) for file in copies})
        (scratch / REPORT_FILE).write_text(summary.json() + "\n", "utf-8")
        if format == "netx":
            write_netx(scratch / NETX_FILE, network)
        if format == "nir":
            write_nir(scratch / NIR_FILE, layers)
        with ExitStack() as moves:  # No file is replaced until all have been written.
            for file in _FILES:
                if (scratch / file).exists():
                    shutil.copyfile(scratch / file, moves.enter_context(atomic_path(out / file)))
        for file in _FILES:
            if not (scratch / file).exists():
                (out / file).unlink(missing_ok=True)
    return summary


def _check_format(format: str, layers: Sequence[FloatLayer]) -> None:
    if format not in FORMATS:
        raise InputError(f"unknown format {format!r}; choose from {', '.join(FORMATS)}")
    layer = next((layer for layer in layers if not layer.resets), None)
    if layer and format != "lava":
        reader = "NetX" if format == "netx" else "NIR's importers"
        raise InputError(
            f"layer {layer.name} has SRM neurons or a subtractive reset, and {reader} cannot run a refractory signal; "
            'use the format lava, or train LIF neurons that reset to zero (neuron = "lif" for a tracker)'
        )


def _check_target(out: Path, copies: Mapping[str, Path]) -> None:
    """Only what an earlier export wrote may be replaced. Anything else could be the only copy of trained weights."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file, and an export is a folder")
    if any(source.parent.resolve() == out.resolve() for source in copies.values()):
        raise InputError(f"{out} holds the weights that are being exported; choose another folder")
    copied = read_export(out)[1] if (out / NETWORK_FILE).exists() else None
    for path in filter(Path.exists, (out / file for file in _FILES)):
        if copied is None or (path.name in (TRACKER_FILE, DETECTOR_FILE) and digest(path) != copied.get(path.name)):
            raise InputError(f"{path} would be replaced, and no export wrote it; choose another folder")
