"""Recognising a data set from its files."""

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from spikemot_snn.datasets.dsec import DsecDetectionSequence, DsecMotSequence
from spikemot_snn.datasets.fe108 import Fe108Sequence
from spikemot_snn.datasets.plain import LooseSequence, PlainSequence
from spikemot_snn.datasets.prophesee import EtramSequence, Gen1Sequence, MegapixelSequence
from spikemot_snn.datasets.rgb_event import RgbEventSequence
from spikemot_snn.datasets.sequence import Sequence
from spikemot_snn.errors import InputError
from spikemot_snn.events.frames import Frames
from spikemot_snn.files import PathLike

# Where several fit a folder, the first with labels is taken.
_KINDS: tuple[type[Sequence], ...] = (
    DsecMotSequence,
    DsecDetectionSequence,
    Fe108Sequence,
    Gen1Sequence,
    MegapixelSequence,
    EtramSequence,
    RgbEventSequence,
    PlainSequence,
    LooseSequence,
)
LAYOUTS = tuple(dict.fromkeys(kind.layout for kind in _KINDS))
_MAX_DEPTH = 4


def find_sequences(
    path: PathLike,
    split: str | None = None,
    *,
    layout: str | None = None,
    labelled: bool = True,
    native_labels: bool = False,
    **options: Any,
) -> list[Sequence]:
    """The sequences at `path`: a data set's root, one of its folders, or one recording. No two share a name.

    Args:
        split: `train`, `val` or `test`.
        layout: One of `LAYOUTS`. By default the files decide.
        labelled: Leave out recordings without labels.
        native_labels: Keep the publisher's classes and identities, in place of DSEC-MOT's numbering.
        options: For `open_recording`, such as `sensor_size`, or `rectify=True` for DSEC.
    """
    root = Path(path).expanduser()
    if layout is not None and layout not in LAYOUTS:
        raise InputError(f"unknown layout {layout!r}; choose from {', '.join(LAYOUTS)}")
    kinds = [kind for kind in _KINDS if layout in (None, kind.layout)]
    source = kinds[0].source if layout else PlainSequence.source
    if not root.exists():
        raise InputError(f"{path} does not exist" + (f"; {source}" if layout else ""))
    found = [_of_file(root, kinds, layout)] if root.is_file() else list(_walk(root, kinds, layout, _MAX_DEPTH))
    if root.is_dir() and DsecMotSequence in kinds:
        names = {sequence.name for sequence in found}
        found += [sequence for sequence in DsecMotSequence.expected(root) if sequence.name not in names]
    if not found:
        raise InputError(f"{path} holds no sequences; {source}")
    if labelled:
        if not any(sequence.labels_path for sequence in found):
            raise InputError(f"{path} holds no labels; {found[0].source}")
        found = [sequence for sequence in found if sequence.labels_path]
    if any(type(sequence) is DsecMotSequence and sequence.labels_path for sequence in found):
        # DSEC-Detection labels other recordings by other rules and another split, so the two are never mixed.
        found = [sequence for sequence in found if type(sequence) is not DsecDetectionSequence]
    if split is not None:
        splits = sorted({sequence.split for sequence in found if sequence.split})
        if split not in splits:
            raise InputError(f"{path} has no split {split!r}; " + (f"it has {', '.join(splits) or 'none'}"))
        found = [sequence for sequence in found if sequence.split == split]
    for sequence in found:
        sequence.require(sequence.events_path)
    return [replace(s, options={**s.options, **options}, native_labels=native_labels) for s in _distinct(found, root)]


def open_frames(path: PathLike) -> Frames:
    """The frames inside an AEDAT4 file, or those of the one sequence at `path` (its folder or its events)."""
    sequences = find_sequences(path, labelled=False)
    if len(sequences) > 1:
        raise InputError(f"{path} holds {len(sequences)} sequences; name one")
    return sequences[0].frames


def _in_folder(folder: Path, names: frozenset[str], kinds: list[type[Sequence]], layout: str | None) -> list[Sequence]:
    unlabelled: list[Sequence] = []
    for kind in kinds:
        if kind is LooseSequence and unlabelled:
            break
        found = list(kind.find(folder, names))
        if layout is None:
            found = [s for s in found if not isinstance(s, RgbEventSequence) or s.is_certain()]
        if any(sequence.labels_path for sequence in found):
            return found
        unlabelled = unlabelled or found
    return unlabelled


def _walk(folder: Path, kinds: list[type[Sequence]], layout: str | None, depth: int) -> Iterator[Sequence]:
    with os.scandir(folder) as listing:
        entries = {entry.name: entry.is_dir() for entry in listing if not entry.name.startswith((".", "__MACOSX"))}
    found = _in_folder(folder, frozenset(entries), kinds, layout)
    yield from found
    # What lies below a sequence's own folder is part of that sequence.
    if depth and all(sequence.name != folder.resolve().name for sequence in found):
        for name in sorted(name for name, is_folder in entries.items() if is_folder):
            if os.access(folder / name, os.R_OK):
                yield from _walk(folder / name, kinds, layout, depth - 1)


def _of_file(file: Path, kinds: list[type[Sequence]], layout: str | None) -> Sequence:
    """The sequence that a recording belongs to. DSEC keeps its events two folders down."""
    file = file.absolute()
    for folder, names in (
        *((folder, ()) for folder in file.parents[1:3]),
        (file.parent, (file.name, f"{file.stem.removesuffix('_td')}_bbox.npy", "groundtruth_rect.txt")),
    ):
        present = frozenset(name for name in names if (folder / name).exists())
        for sequence in _in_folder(folder, present, kinds, layout):
            if sequence.events_path == file:
                return sequence
    return LooseSequence.of(file)


def _distinct(sequences: list[Sequence], root: Path) -> list[Sequence]:
    """Results are saved by name, so a repeated name gets its folders in front, and failing that its file's suffix."""
    for sequence in _repeated(sequences):
        folders = sequence.folder.relative_to(root).parts if sequence.folder.is_relative_to(root) else ()
        sequence.name = "_".join(folders if folders[-1:] == (sequence.name,) else (*folders, sequence.name))
    for sequence in _repeated(sequences):
        sequence.name = "_".join(sequence.events_path.relative_to(root).parts).replace(".", "_")
    return sequences


def _repeated(sequences: list[Sequence]) -> list[Sequence]:
    counts = Counter(sequence.name for sequence in sequences)
    return [sequence for sequence in sequences if counts[sequence.name] > 1]
