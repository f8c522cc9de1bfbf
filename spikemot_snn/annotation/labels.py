"""The confirmed labels, indexed by frame and by track."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from spikemot_snn.annotation.journal import Changes
from spikemot_snn.errors import InputError

Box = tuple[float, float, float, float]  # left, top, width, height


class Label(NamedTuple):
    track: int
    frame: int
    box: Box


class Track(NamedTuple):
    class_number: int
    verdict: str = ""  # or "accepted", or "flagged"
    reviewer: str = ""
    note: str = ""


class Touched(NamedTuple):
    """What a step changed."""

    tracks: set[int]
    frames: set[int]


class Labels:
    """A view of the journal's items: `label` by serial number, `track` by identity, `seen` by frame, and the
    `dismissed` chains of proposals.

    Labels have numbers of their own because joining tracks may give an identity two boxes in a frame, until review.
    A seen frame is one that somebody skipped: it counts as labelled even if it has no box.
    """

    def __init__(self, items: Changes) -> None:
        self.tracks: dict[int, Track] = {}
        self.seen: set[int] = set()
        self.dismissed: dict[int, int] = {}
        self.next_serial = 1
        self._labels: dict[int, Label] = {}
        self._by_frame: defaultdict[int, dict[int, Label]] = defaultdict(dict)
        self._by_track: defaultdict[int, dict[int, Label]] = defaultdict(dict)
        self.apply(items)

    def __len__(self) -> int:
        return len(self._labels)

    def get(self, serial: int) -> Label | None:
        return self._labels.get(serial)

    def in_frame(self, frame: int, track: int | None = None) -> dict[int, Label]:
        """By serial number, oldest first."""
        labels = sorted(self._by_frame.get(frame, {}).items())
        return {serial: label for serial, label in labels if track is None or label.track == track}

    def of_track(self, track: int) -> dict[int, Label]:
        if type(track) is not int or track not in self.tracks:
            raise InputError(f"there is no track {track!r}")
        return self._by_track[track]

    def nearest(self, track: int, frame: int) -> Label:
        """The track's label that is nearest in time, the earlier of two."""
        for near in (frame, frame - 1):  # the usual cases, without walking a long track
            for label in self.in_frame(near, track).values():
                return label
        return min(self.of_track(track).values(), key=lambda label: (abs(label.frame - frame), label.frame))

    def frames(self) -> Iterable[int]:
        """Every frame that counts as labelled, and perhaps some that once did."""
        return self.seen | self._by_frame.keys()

    def apply(self, changes: Changes) -> Touched:
        touched = Touched(set(), set())
        for (kind, number), value in changes.items():
            if kind == "label":
                self._set_label(number, value and Label(value[0], value[1], tuple(value[2])), touched)
            elif kind == "seen":
                (self.seen.add if value else self.seen.discard)(number)
                touched.frames.add(number)
            elif kind == "dismissed":
                self.dismissed[number] = -1 if value is None else value
            elif kind == "track":
                old = self.tracks.pop(number, None)
                touched.tracks.add(number)
                if value:
                    self.tracks[number] = Track(*value)
                    if old and old.class_number != value[0]:
                        touched.frames.update(label.frame for label in self._by_track[number].values())
        return touched

    def _set_label(self, serial: int, label: Label | None, touched: Touched) -> None:
        old = self._labels.pop(serial, None)
        if old:
            del self._by_frame[old.frame][serial], self._by_track[old.track][serial]
        if label:
            self._labels[serial] = self._by_frame[label.frame][serial] = self._by_track[label.track][serial] = label
        for either in filter(None, (old, label)):
            touched.tracks.add(either.track)
            touched.frames.add(either.frame)
        self.next_serial = max(self.next_serial, serial + 1)
