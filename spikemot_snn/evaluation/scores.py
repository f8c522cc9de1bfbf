"""Scores, and how they add up over classes and sequences."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

import numpy as np

Results = dict[str, dict[str, Any]]  # TrackEval's fields, by metric family

# Our name: TrackEval's family and field.
_PERCENTAGES = {
    "HOTA": ("HOTA", "HOTA"),
    "DetA": ("HOTA", "DetA"),
    "AssA": ("HOTA", "AssA"),
    "LocA": ("HOTA", "LocA"),
    "MOTA": ("CLEAR", "MOTA"),
    "IDF1": ("Identity", "IDF1"),
    "recall": ("CLEAR", "CLR_Re"),
    "precision": ("CLEAR", "CLR_Pr"),
}
_COUNTS = {"TP": "CLR_TP", "FP": "CLR_FP", "FN": "CLR_FN", "IDSW": "IDSW", "MT": "MT", "PT": "PT", "ML": "ML"}
_SHOWN = ("HOTA", "DetA", "AssA", "MOTA", "IDF1", "recall", "FP", "FN", "IDSW", "MT", "ML")


@cache
def metrics() -> dict[str, Any]:
    """TrackEval's metric objects. Its import takes half a second, so it waits until they are needed."""
    from trackeval.metrics import CLEAR, HOTA, Identity

    return {"HOTA": HOTA(), "CLEAR": CLEAR({"PRINT_CONFIG": False}), "Identity": Identity({"PRINT_CONFIG": False})}


@dataclass(frozen=True, eq=False, repr=False)
class Scores(Mapping[str, float]):
    """`scores["HOTA"]` and the rest: percentages from 0 to 100, and counts. Every box weighs the same."""

    parts: tuple[tuple[str, Results], ...]  # one for each class of each sequence
    sequences: Mapping[str, "Scores"] = field(default_factory=dict)

    @property
    def classes(self) -> dict[str, "Scores"]:
        """The scores of each class that has a label or a track."""
        names = dict.fromkeys(name for name, _ in self.parts)
        return {name: Scores(tuple(part for part in self.parts if part[0] == name)) for name in names}

    def to_dict(self) -> dict[str, Any]:
        """Everything, as `spikemot eval --json` prints it."""
        result = {**self, "classes": {name: dict(scores) for name, scores in self.classes.items()}}
        if self.sequences:
            result["sequences"] = {name: scores.to_dict() for name, scores in self.sequences.items()}
        return result

    def table(self) -> str:
        """One line for each sequence and each class, then their combination."""
        rows = [*self.sequences.items(), *self.classes.items(), ("combined", self)]
        width = max(len(name) for name, _ in rows)
        lines = [" " * width + "".join(f" {key:>7}" for key in _SHOWN)]
        for name, scores in rows:
            cells = (f" {scores[key]:7.{0 if key in _COUNTS else 1}f}" for key in _SHOWN)
            lines.append(name.ljust(width) + "".join(cells))
        return "\n".join(lines)

    @cached_property
    def _values(self) -> dict[str, float]:
        if not self.parts:
            return dict.fromkeys(_PERCENTAGES, 0.0) | dict.fromkeys(_COUNTS, 0)
        # TrackEval's detection-weighted mean over classes is the same sum as its combination of sequences.
        total = {
            family: metric.combine_sequences({n: results[family] for n, (_, results) in enumerate(self.parts)})
            for family, metric in metrics().items()
        }
        percentages = {key: 100 * float(np.mean(total[family][name])) for key, (family, name) in _PERCENTAGES.items()}
        return percentages | {key: int(total["CLEAR"][name]) for key, name in _COUNTS.items()}

    def __getitem__(self, key: str) -> float:
        return self._values[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"Scores({', '.join(f'{key}={round(self[key], 1)}' for key in _SHOWN)})"


def combine(sequences: Mapping[str, Scores] | Iterable[Scores]) -> Scores:
    """The scores of several sequences together, as TrackEval combines them. Given names, it keeps each one's too."""
    if isinstance(sequences, Mapping):
        return Scores(combine(sequences.values()).parts, dict(sequences))
    return Scores(tuple(part for scores in sequences for part in scores.parts))
