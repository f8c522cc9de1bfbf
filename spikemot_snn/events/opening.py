"""Choosing a reader for a file."""

import importlib
from collections.abc import Sequence
from pathlib import Path

from spikemot_snn.errors import InputError
from spikemot_snn.events.columns import check_sensor
from spikemot_snn.events.options import ReadOptions
from spikemot_snn.events.recording import Recording
from spikemot_snn.files import PathLike

# By name, so that a decoder is imported only when a file needs it.
_READERS = {
    ".h5": "hdf5.Hdf5Recording",
    ".hdf5": "hdf5.Hdf5Recording",
    ".aedat4": "cameras.AedatRecording",
    ".raw": "cameras.RawRecording",
    ".dat": "dat.DatRecording",
    ".es": "cameras.EventStreamRecording",
    ".npz": "arrays.NpzRecording",
    ".npy": "arrays.NpyRecording",
    ".csv": "text.TextRecording",
    ".tsv": "text.TextRecording",
    ".txt": "text.TextRecording",
}
SUFFIXES = tuple(_READERS)


def open_recording(
    path: PathLike,
    sensor_size: tuple[int, ...] | None = None,
    *,
    time_unit: str | None = None,
    columns: str | Sequence[str] | None = None,
    origin: int = 0,
    sort: bool = False,
    rectify: PathLike | bool = False,
    unnamed_columns: str = "txyp",
) -> Recording:
    """Open a recording by its suffix. Only its header is read now.

    Args:
        sensor_size: `(W, H)`, in place of what the file states.
        time_unit: `s`, `ms`, `us` or `ns`, for text and arrays. By default a unit in the column's name is used;
            failing that, whole numbers are microseconds and decimals are seconds.
        columns: The order of the columns, such as `"x,y,p,t"`, in place of a header. Other names mark columns to skip.
        origin: 1 if the first pixel is (1, 1).
        sort: Sort the whole file by time, in memory.
        rectify: A `rectify_map.h5` to apply to every event, or True for the one beside the file.
        unnamed_columns: The order to assume when neither the file nor `columns` gives one.
    """
    file = Path(path)
    if not file.is_file():
        raise InputError(f"{path} is a folder, not a recording" if file.is_dir() else f"{path} does not exist")
    if file.suffix.lower() not in _READERS:
        raise InputError(f"{path} has an unknown format; recordings end in {', '.join(SUFFIXES)}")
    if isinstance(columns, str):
        columns = columns.replace(",", " ").split() if not columns.isalpha() else list(columns)
    options = ReadOptions(
        None if sensor_size is None else check_sensor(sensor_size),
        time_unit,
        None if columns is None else tuple(columns),
        origin,
        sort,
        str(file.with_name("rectify_map.h5") if rectify is True else rectify) if rectify else None,
        tuple(unnamed_columns),
    )
    module, name = _READERS[file.suffix.lower()].split(".")
    reader: type[Recording] = getattr(importlib.import_module(f"{__package__}.{module}"), name)
    return reader(file, options)
