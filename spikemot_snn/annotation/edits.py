"""The edits that a person can make. Each works out its changes; the project records them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from spikemot_snn.annotation.journal import Changes
from spikemot_snn.annotation.labels import Box, Label, Labels, Track
from spikemot_snn.annotation.proposals import Proposals
from spikemot_snn.annotation.review import short_gaps
from spikemot_snn.boxes.sampling import Times
from spikemot_snn.errors import InputError

MAX_CLASS = 999
_MAX_TEXT = 500


def clip_box(box: Sequence[float], sensor_size: tuple[int, int]) -> Box | None:
    """The part of a box that is in the picture, to a hundredth of a pixel, or None if that is under a pixel across."""
    left, top = max(box[0], 0), max(box[1], 0)
    width, height = min(box[0] + box[2], sensor_size[0]) - left, min(box[1] + box[3], sensor_size[1]) - top
    return (round(left, 2), round(top, 2), round(width, 2), round(height, 2)) if width >= 1 and height >= 1 else None


@dataclass
class Edit:
    """One edit of `track` (None for a new one) at `frame`. Both then say where the work goes on."""

    labels: Labels
    proposals: Proposals
    times: Times
    sensor_size: tuple[int, int]
    track: int | None
    frame: int
    changes: Changes = field(default_factory=dict)

    ACTIONS = (
        *("put", "confirm_chain", "dismiss", "skip", "remove"),
        *("delete", "classify", "split", "join", "interpolate", "fill_gaps", "judge"),
    )

    def put(self, box: Sequence[float], class_number: int = 0, serial: int | None = None) -> None:
        """Give the track this box in this frame, in place of any that it has there, or of the one numbered `serial`."""
        if len(box) != 4 or not np.isfinite(box).all() or not (inside := clip_box(box, self.sensor_size)):
            raise InputError("a box must cover at least one pixel of the picture")
        track = self._start(class_number)
        self._drop(serial if serial in self.labels.in_frame(self.frame, track) else None)
        self._add([Label(track, self.frame, inside)])

    def confirm_chain(self, chain: int, class_number: int = 0) -> None:
        """Confirm a chain of proposals from this frame on, until it ends or meets a label that is already there."""
        track = self._start(class_number)
        added = []
        for _, frame, box in self._chain(chain):
            is_open = self.proposals.is_open(frame)[self.proposals.at(frame)["id"] == chain].all()
            if not is_open or self.labels.in_frame(frame, track):
                break
            if inside := clip_box(box, self.sensor_size):
                added.append(Label(track, frame, inside))
        if not added:
            raise InputError("this proposal is already labelled or dismissed")
        self._add(added)
        self.frame = added[-1].frame

    def dismiss(self, chain: int) -> None:
        """A chain of proposals is not an object to label, so it is no longer offered."""
        self._chain(chain)
        self.changes["dismissed", chain] = self.proposals.stamp

    def skip(self) -> None:
        """The object is not visible in this frame; without a track, the frame has nothing more to label."""
        if self.track is not None:
            self._drop()
        self.changes["seen", self.frame] = True

    def remove(self, serial: int | None = None) -> None:
        """Delete the track's box in this frame, or without one, forget that the frame was skipped."""
        if self.track is not None:
            self._drop(serial)
        if not self.changes and self.frame in self.labels.seen:
            self.changes["seen", self.frame] = None
        if not self.changes:
            raise InputError("there is no box to delete here")

    def delete(self) -> None:
        """Delete the whole track."""
        self.changes |= {("label", serial): None for serial in self.labels.of_track(self._followed())}

    def classify(self, class_number: int) -> None:
        track = self.labels.tracks[self._followed()]
        self.changes["track", self._followed()] = _reopened(track)._replace(class_number=_checked_class(class_number))

    def split(self) -> None:
        """From this frame on, the boxes get a new identity."""
        old = self._followed()
        later = {serial: label for serial, label in self.labels.of_track(old).items() if label.frame >= self.frame}
        if len(later) in (0, len(self.labels.of_track(old))):
            raise InputError("a track can only be split between its first box and its last")
        self.track = None
        self._move(later, self._start(self.labels.tracks[old].class_number))

    def join(self, other: int) -> None:
        """Two tracks become one, with the identity and class of the one that starts first."""
        self.labels.of_track(other)
        if other == self._followed():
            raise InputError("choose another track to join this one to")
        self.track, later = sorted((self._followed(), other), key=lambda track: self.labels.nearest(track, 0).frame)
        self._move(self.labels.of_track(later), self.track)
        kept, lost = self.labels.tracks[self.track], self.labels.tracks[later]
        if lost.verdict == "flagged" != kept.verdict:
            self.changes["track", self.track] = lost._replace(class_number=kept.class_number)

    def interpolate(self) -> None:
        """Fill the track's gap around this frame, or just before it, with boxes that move at a steady pace."""
        labels = self.labels.of_track(self._followed()).values()
        before = max((label for label in labels if label.frame < self.frame), default=None)
        after = min((label for label in labels if label.frame >= self.frame), default=None)
        if before is None or after is None or after.frame - before.frame < 2:
            raise InputError("there is no gap in the track here")
        self._add(self._between(before, after))

    def fill_gaps(self) -> None:
        """Interpolate each of the track's short gaps, except those that somebody skipped."""
        at = {label.frame: label for label in self.labels.of_track(self._followed()).values()}
        if not (gaps := short_gaps(list(at), self.labels.seen)):
            raise InputError("the track has no short gap")
        self._add([label for before, after in gaps for label in self._between(at[before], at[after])])

    def judge(self, verdict: str, reviewer: str = "", note: str = "") -> None:
        """Accept or flag the track."""
        if verdict not in ("accepted", "flagged"):
            raise InputError("a verdict is accepted or flagged")
        if not all(isinstance(text, str) and len(text) <= _MAX_TEXT for text in (reviewer, note)):
            raise InputError(f"a name or a note is text of at most {_MAX_TEXT} characters")
        track = self._followed()
        frames = [label.frame for label in self.labels.of_track(track).values()]
        if verdict == "accepted" and len(set(frames)) < len(frames):
            raise InputError("this track has two boxes in one frame; delete one of them first")
        self.changes["track", track] = Track(self.labels.tracks[track].class_number, verdict, reviewer, note)

    def finish(self) -> Changes:
        """The changes, after dropping tracks that have no box left and sending edited ones back to review."""
        growth: Counter[int] = Counter()
        for (kind, serial), label in self.changes.items():
            if kind == "label":
                if old := self.labels.get(serial):
                    growth[old.track] -= 1
                if label:
                    growth[label.track] += 1
        for track in growth.keys() & self.labels.tracks.keys():
            if len(self.labels.of_track(track)) + growth[track] == 0:
                self.changes["track", track] = None
            else:
                self.changes.setdefault(("track", track), _reopened(self.labels.tracks[track]))
        return self.changes

    def _followed(self) -> int:
        if self.track is None:
            raise InputError("choose a track first")
        return self.track

    def _between(self, before: Label, after: Label) -> list[Label]:
        elapsed = self.times[before.frame : after.frame + 1] - self.times[before.frame]
        boxes = before.box + np.outer(elapsed[1:-1] / elapsed[-1], np.subtract(after.box, before.box))
        return [Label(before.track, n, tuple(box)) for n, box in enumerate(boxes.round(2).tolist(), before.frame + 1)]

    def _chain(self, chain: int) -> list[Label]:
        if type(chain) is not int or not (boxes := self.proposals.chain(chain, self.frame)):
            raise InputError(f"there is no chain {chain!r} of proposals here")
        return boxes

    def _start(self, class_number: int) -> int:
        if self.track is None:
            self.track = max(self.labels.tracks, default=0) + 1
            self.changes["track", self.track] = Track(_checked_class(class_number))
        return self.track

    def _add(self, labels: Sequence[Label]) -> None:
        self.changes |= {("label", serial): label for serial, label in enumerate(labels, self.labels.next_serial)}

    def _drop(self, serial: int | None = None) -> None:
        present = self.labels.in_frame(self.frame, self.track)
        self.changes |= {("label", number): None for number in present if serial in (None, number)}

    def _move(self, labels: dict[int, Label], track: int) -> None:
        self.changes |= {("label", serial): label._replace(track=track) for serial, label in labels.items()}


def _reopened(track: Track) -> Track:
    """An acceptance is for the track as it was. A flag stays until a reviewer lifts it."""
    return Track(track.class_number) if track.verdict == "accepted" else track


def _checked_class(number: int) -> int:
    if type(number) is not int or not 0 <= number <= MAX_CLASS:
        raise InputError(f"a class is a whole number from 0 to {MAX_CLASS}, not {number!r}")
    return number
