"""Boxes that nobody has confirmed, linked from frame to frame."""

import zlib
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spikemot_snn.annotation.labels import Label
from spikemot_snn.boxes import Boxes, assign, hausdorff, iou, ltwh, rows_at
from spikemot_snn.boxes.sampling import Times, typical_step

Mask = NDArray[np.bool_]

_LONGEST_GAP_US = 400_000
_SAME_OBJECT_IOU = 0.4
_REACH = 0.6  # of a box's diagonal: the farthest that it may move from one frame to the next


def _distance(earlier: ArrayLike, later: ArrayLike) -> NDArray[np.float64]:
    """The Hausdorff distance in diagonals of the earlier box, so that near objects do not outweigh far ones."""
    sizes = np.asarray(earlier, np.float64).reshape(-1, 4)[:, 2:]
    return np.asarray(hausdorff(earlier, later) / np.hypot(*sizes.T).clip(min=1)[:, None], np.float64)


def link(rows: Boxes) -> Boxes:
    """Give detections identities, pairing each frame's with the latest boxes at the least Hausdorff distance."""
    linked = rows[np.argsort(rows["t"], kind="stable")]
    longest_gap = max(_LONGEST_GAP_US, 1.5 * (typical_step(np.diff(linked["t"])) or 0))
    ends, chains = linked[:0], 0
    for frame in rows_at(linked, np.unique(linked["t"])):
        ends = ends[frame["t"][0] - ends["t"] <= longest_gap]
        old, new = assign(_distance(ltwh(ends), ltwh(frame)), _REACH)
        frame["id"] = -1
        frame["id"][new] = ends["id"][old]
        fresh = np.flatnonzero(frame["id"] < 0)
        frame["id"][fresh] = chains + 1 + np.arange(len(fresh))
        chains += len(fresh)
        ends = np.concatenate([np.delete(ends, old), frame])
    return linked


class Proposals:
    """Linked proposals at the frames' times. The boxes of one identity are a chain.

    A proposal is open until a label accounts for it or somebody dismisses its chain.
    """

    def __init__(self, rows: Boxes, times: Times) -> None:
        self._rows = rows[np.isin(rows["t"], times)]
        self._frames = times.searchsorted(self._rows["t"])
        self.stamp = zlib.crc32(self._rows.tobytes())
        """Dismissals carry it, since other proposals would use the same chain numbers for other objects."""
        self._chains = np.unique(self._rows["id"], return_inverse=True)[1]  # from 0 up, so that they can index
        self._rows["id"] = self._chains
        self._labelled, self._dismissed = np.zeros((2, len(self._rows)), bool)

    def __len__(self) -> int:
        return len(self._rows)

    def at(self, frame: int) -> Boxes:
        return self._rows[self._span(frame)]

    def chain(self, number: int, start: int = 0) -> list[Label]:
        """A chain's boxes from frame `start` on."""
        chosen = np.flatnonzero((self._chains == number) & (self._frames >= start))
        boxes = ltwh(self._rows[chosen]).tolist()
        return [Label(number, frame, box) for frame, box in zip(self._frames[chosen].tolist(), boxes, strict=True)]

    def taken(self, frame: int, labels: list[Label]) -> Mask:
        """Which of a frame's proposals those labels account for."""
        rows = self.at(frame)
        taken = np.zeros(len(rows), bool)
        if len(rows) and labels:
            taken[assign(1 - iou(ltwh(rows), [label.box for label in labels]), 1 - _SAME_OBJECT_IOU)[0]] = True
        return taken

    def account(self, frame: int, labels: list[Label]) -> None:
        """These are now all of the frame's labels."""
        self._labelled[self._span(frame)] = self.taken(frame, labels)

    def dismiss(self, stamps: Mapping[int, int]) -> None:
        """These are now all of the dismissed chains, each with the stamp of the proposals that it belongs to."""
        self._dismissed = np.isin(self._chains, [chain for chain, stamp in stamps.items() if stamp == self.stamp])

    def is_open(self, frame: int) -> Mask:
        span = self._span(frame)
        return ~(self._labelled[span] | self._dismissed[span])

    def open_frames(self) -> NDArray[np.intp]:
        """The frames that have an open proposal."""
        return np.flatnonzero(np.bincount(self._frames[~(self._labelled | self._dismissed)]))

    def open_chains(self) -> int:
        """How many chains have an open proposal."""
        return int(np.count_nonzero(np.bincount(self._chains[~(self._labelled | self._dismissed)])))

    def next_open(self, frame: int, chain: int = -1) -> tuple[int, int] | None:
        """Of each chain's first open frame and its number, the pair that follows this one, wrapping round."""
        is_open = ~(self._labelled | self._dismissed)
        chains, firsts = np.unique(self._chains[is_open], return_index=True)
        starts = list(zip(self._frames[is_open][firsts].tolist(), chains.tolist(), strict=True))
        return min(starts, key=lambda start: (start <= (frame, chain), start), default=None)

    def rank(self, frame: int, anchor: Label | None) -> tuple[NDArray[np.intp], Mask, Mask]:
        """The order of a frame's proposals, likeliest first, as the continuation of `anchor`.

        Then, in that order, which are plausible, and which are of the anchor's own chain.
        """
        rows, is_open = self.at(frame), self.is_open(frame)
        if anchor is None:
            order = np.lexsort((-rows["score"], ~is_open))
            return order, is_open[order], np.zeros(len(rows), bool)
        chained = np.isin(rows["id"], self.at(anchor.frame)["id"][self.taken(anchor.frame, [anchor])])
        distance = _distance(anchor.box, ltwh(rows))[0]
        order = np.lexsort((distance, ~chained, ~is_open))
        return order, ((chained | (distance <= _REACH)) & is_open)[order], chained[order]

    def _span(self, frame: int) -> slice:
        return slice(*self._frames.searchsorted([frame, frame + 1]))
