"""Writing results so that a failed run leaves an earlier one whole."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from spikemot_snn.errors import InputError

PathLike = str | os.PathLike[str]


@contextmanager
def atomic_path(path: PathLike, *, keep_partial: bool = False) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, which replaces `path` if the block succeeds.

    With `keep_partial`, Ctrl-C leaves what was written so far, if anything, at `partial_path(path)`.
    """
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"{path} is not a plain file, so it cannot be written")
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{target.stem}.{uuid.uuid4().hex[:8]}{target.suffix}")
    try:
        yield scratch
        scratch.replace(target)
    except KeyboardInterrupt:
        if keep_partial and scratch.exists() and scratch.stat().st_size:
            scratch.replace(partial_path(path))
        raise
    finally:
        scratch.unlink(missing_ok=True)


def partial_path(path: PathLike) -> Path:
    """Where an interrupted result is kept: `tracks.txt` becomes `tracks.partial.txt`."""
    return Path(path).with_suffix(f".partial{Path(path).suffix}")
