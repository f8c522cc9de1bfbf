"""Indexed copies of long recordings whose own format can only be read from the start."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from spikemot_snn.events.options import ReadOptions
from spikemot_snn.events.recording import Recording

MAX_CACHE_BYTES = 2**35
_VERSION = 1


def _copy_path(recording: Recording) -> Path:
    status = recording.path.stat()
    key = (_VERSION, recording.path.resolve(), status.st_size, status.st_mtime_ns, recording.options)
    folder = Path(os.environ.get("SPIKEMOT_CACHE") or user_cache_path("spikemot")) / "recordings"
    return folder / f"{hashlib.sha256(repr(key).encode()).hexdigest()[:32]}.events.h5"


def _open(path: Path) -> Recording:
    from spikemot_snn.events.hdf5 import Hdf5Recording

    return Hdf5Recording(path, ReadOptions())


def cached_copy(recording: Recording) -> Recording | None:
    path = _copy_path(recording)
    return _open(path) if path.exists() else None


def write_copy(recording: Recording) -> Recording:
    """Write the copy, after deleting the oldest others beyond `MAX_CACHE_BYTES`."""
    from spikemot_snn.events.writing import write_events

    path = _copy_path(recording)
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with suppress(FileNotFoundError):  # Another worker is tidying too.
        total = 0
        for old in sorted(path.parent.glob("*.events.h5"), key=lambda file: -file.stat().st_mtime):
            total += old.stat().st_size
            if total > MAX_CACHE_BYTES:
                old.unlink()
    write_events(path, recording.chunks_with_progress(), recording.sensor_size)
    return _open(path)
