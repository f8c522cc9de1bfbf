"""SpikeMOT's way of keeping identities: a Siamese estimator moves the tracks, and detections correct them."""

from collections import deque
from typing import Protocol

import numpy as np
from torch import Tensor

from spikemot_snn.boxes import Boxes, iou, ltwh, make_boxes
from spikemot_snn.boxes.clipping import clipped, completed, inside, overhangs
from spikemot_snn.models.settings import pool_for
from spikemot_snn.tracking import life
from spikemot_snn.tracking.background import Background
from spikemot_snn.tracking.estimator import Estimator, Floats
from spikemot_snn.tracking.filter import BOX, SPEED, BoxFilter, Indices
from spikemot_snn.tracking.matcher import match
from spikemot_snn.tracking.settings import TrackSettings
from spikemot_snn.tracking.slicers import Counts
from spikemot_snn.tracking.tracks import Tracks, centred, cornered, shares


class Associator(Protocol):
    """Turns detections into tracks. Its methods are called in order of time."""

    pool: int
    """How many pixels a side are summed in the slices that it takes."""
    slice_us: int
    delay_us: int
    """How far its view of the events lags the latest slice."""
    forget_us: int
    """No track outlives its last detection by more than this."""
    light: bool
    """Whether its tensors are so small that torch's threads would only fight the detector's."""

    def expect(self, counts: Tensor) -> None:
        """A slice that `observe` will be given, after those already announced. Work on it may start."""
        return

    def observe(self, t_us: int, counts: Counts | None) -> None:
        """Take the slice that ends now, or None in a long silence."""

    def associate(self, t_us: int, detections: Boxes) -> None:
        """Take one detector frame."""

    def report(self, t_us: int) -> Boxes:
        """The boxes to write for this time. It changes nothing."""

    def unsure(self, t_us: int) -> bool:
        """Whether a detector frame would help now."""

    def reset(self) -> None:
        """Start again, from identity 1."""

    def close(self) -> None:
        """Release what it holds."""


class SiameseAssociator:
    """Without an estimator, it is a Kalman filter and a matcher alone."""

    def __init__(self, estimator: Estimator | None, sensor_size: tuple[int, int], settings: TrackSettings) -> None:
        self.estimator, self._size, self.settings = estimator, sensor_size, settings
        self.pool, self.slice_us = (
            (estimator.pool, estimator.slice_us) if estimator else (pool_for(sensor_size, 432), 10_000)
        )
        self.forget_us, self.light = settings.forget_us, estimator is None or estimator.light
        self.delay_us = estimator.delay_us if estimator else 0
        self.reset()

    def reset(self) -> None:
        self._tracks, self._filter = Tracks(), BoxFilter(self.settings.filter)
        self._t_us = self._slice_end_us = self._identities = 0
        self._detected_us = -(2**62)
        self._asleep, self._overhang = True, False
        self._forget_events()

    def _forget_events(self) -> None:
        self._background, self._slices, self._spent = Background(self._size, self.pool, self.slice_us), 0, 0.0
        self._pans = deque([np.zeros(2)], maxlen=self.delay_us // self.slice_us + 1)
        if self.estimator:
            self.estimator.reset()

    def close(self) -> None:
        if self.estimator:
            self.estimator.close()

    def expect(self, counts: Tensor) -> None:
        if self.estimator:
            self.estimator.expect(counts)

    def observe(self, t_us: int, counts: Counts | None) -> None:
        tracks, estimator, settings = self._tracks, self.estimator, self.settings
        tracks.keep(t_us - tracks.records["seen_us"] <= settings.forget_us)
        self._advance(t_us)
        self._slice_end_us = t_us
        if counts is None:
            if not self._asleep:
                self._forget_events()
            self._asleep, tracks.records["confidence"], tracks.records["resting"] = True, 0, False
            return
        self._asleep, self._slices = False, self._slices + 1
        shift = self._background.observe(counts.host.numpy(), tracks.states[self._fresh(), BOX]) * settings.camera
        # A slice's events show where things were at its middle, so half a step is added ahead.
        self._filter.pan(tracks.states, 1.5 * shift - 0.5 * self._pans[-1] - self._pans[-1] * self._spent)
        self._pans.append(shift)
        self._spent = 0.0
        if estimator:
            estimator.observe(counts.device)
            if self._slices % settings.estimate_every == 0:
                self._follow(estimator)

    def _advance(self, t_us: int) -> None:
        if t_us > self._t_us:
            self._filter.predict(self._tracks.states, (t_us - self._t_us) * 1e-6)
        self._t_us = t_us

    def _part_of_slice(self, t_us: int) -> float:
        """How much of the next slice has passed. Until it ends, the camera is taken to move as in the last one."""
        return min((t_us - self._slice_end_us) / self.slice_us, 1)

    def _fresh(self) -> Indices:
        return np.flatnonzero(life.searched(self._tracks.records, self._t_us, self.settings))

    def _lag(self, chosen: Indices) -> Floats:
        """How far the chosen tracks have moved since the moment that the estimator sees."""
        dt = (self._t_us - self._slice_end_us + self.delay_us) * 1e-6
        lag = np.zeros((len(chosen), 4))
        if dt and not self._asleep:
            lag[:, :2] = (
                self._tracks.states[chosen, SPEED, :2] * dt + sum(list(self._pans)[1:]) + self._spent * self._pans[-1]
            )
        return lag

    def _follow(self, estimator: Estimator) -> None:
        """Search for the fresh tracks, or for those of them that have waited longest."""
        tracks, records, chosen = self._tracks, self._tracks.records, self._fresh()
        chosen = chosen[np.argsort(records["searched_us"][chosen], kind="stable")[: self.settings.max_searches]]
        if not len(chosen):
            return
        lag = self._lag(chosen)
        boxes, spread, confidence = estimator.locate(tracks.templates_of(chosen), tracks.states[chosen, BOX] - lag)
        self._filter.follow(tracks.states, chosen, boxes + lag, spread / np.maximum(confidence, 0.05)[:, None])
        share = np.minimum((self._t_us - records["searched_us"][chosen]) / 60_000, 0.6)
        records["confidence"][chosen] += share * (confidence - records["confidence"][chosen])
        records["searched_us"][chosen] = self._t_us

    def associate(self, t_us: int, detections: Boxes) -> None:
        self._advance(t_us)
        spent = self._part_of_slice(t_us)
        self._filter.pan(self._tracks.states, (spent - self._spent) * self._pans[-1])
        self._spent, self._detected_us = spent, t_us
        self._overhang |= overhangs(detections, self._size)
        tracks, settings, estimator = self._tracks, self.settings, self.estimator
        boxes, scores = centred(ltwh(detections)), detections["score"].astype(float)

        def verify(old: Indices, new: Indices) -> Floats:
            assert estimator is not None
            lag = self._lag(old)
            found, _, confidence = estimator.locate(tracks.templates_of(old), boxes[new] - lag)
            # The object may be in the search region without being the one detected.
            astray = ((found + lag - boxes[new])[:, :2] / (0.35 * boxes[new, 2:] + 2)) ** 2
            belief: Floats = confidence * np.exp(-astray.sum(1) / 2)
            return belief

        judge = verify if estimator and not self._asleep else None
        whole = cornered(tracks.states[:, BOX])
        visible = whole if self._overhang else clipped(whole, self._size)
        old, new = match(tracks.records, visible, self._filter.doubt(tracks.states), detections, judge, settings)
        if not self._overhang:
            boxes[new] = centred(completed(ltwh(detections[new]), whole[old], self._size))
        self._filter.detected(tracks.states, old, boxes[new], scores[new])
        strangers = scores >= settings.start_score
        strangers[new] = False
        strangers &= iou(ltwh(detections), ltwh(detections[new])).max(1, initial=0) < 0.6
        known = len(tracks)
        started = self._filter.start(boxes[strangers])
        old, new = np.append(old, known + np.arange(len(started))), np.append(new, np.flatnonzero(strangers))
        if len(old):
            tracks.add(started)
            tracks.records["searched_us"][known:] = t_us
            self._refresh(old, known)
        activity = self._background.activity(tracks.states[:, BOX].copy())
        life.count_frame(tracks.records, old, detections[new], self._worth(old), activity[old], t_us)
        tracks.records["confidence"] *= estimator is not None
        self._explain_misses(detections[new], activity)
        self._identities = life.confirm(tracks.records, self._identities, settings)
        tracks.keep(life.alive(tracks.records, settings))

    def _worth(self, chosen: Indices) -> Floats:
        """What a detection counts for, for each of the chosen tracks."""
        records, boxes = self._tracks.records, cornered(self._tracks.states[:, BOX])
        others = np.flatnonzero((records["id"] > 0) & life.searched(records, self._t_us, self.settings))
        older = records["standing"][others] > records["standing"][chosen, None]
        crowded = ((shares(boxes[chosen], boxes[others]) > 0.3) & older).any(1)
        return np.where(crowded, self.settings.crowded_hit, 1.0)

    def _explain_misses(self, detected: Boxes, activity: Floats) -> None:
        """Mark the missed tracks that are behind another object, and those that have stopped."""
        records, states = self._tracks.records, self._tracks.states
        missed, boxes = records["misses"] > 0, cornered(states[:, BOX])
        records["hidden"] = missed & (shares(boxes, ltwh(detected)).max(1, initial=0) > 0.4)
        within = ((boxes[:, :2] > 1) & (boxes[:, :2] + boxes[:, 2:] < np.subtract(self._size, 1))).all(1)
        slow = np.hypot(*states[:, SPEED, :2].T) < 0.5 * np.sqrt(boxes[:, 2:].prod(1))
        lately = records["resting"] | (self._t_us - records["missed_us"] <= 1_000_000)
        quiet = activity < 0.6 * records["activity"]
        resting = missed & within & slow & lately & (quiet | (records["hidden"] & records["resting"]))
        records["resting"] = resting & (self._background.moving < 0.5)
        states[records["resting"], SPEED] = 0

    def _refresh(self, chosen: Indices, known: int) -> None:
        """Cut new templates for the chosen tracks. Those from `known` on have none yet."""
        tracks = self._tracks
        if self.estimator is None:
            return
        # New tracks come first, then those with the oldest templates.
        order = np.lexsort((tracks.records["cut_us"][chosen], chosen < known))
        chosen = chosen[order[: max(self.settings.max_searches, len(tracks) - known)]]
        fresh = self.estimator.templates(tracks.states[chosen, BOX] - self._lag(chosen))
        # The older a template, the less of it is worth keeping.
        age = (self._t_us - tracks.records["cut_us"][chosen]) / 50_000
        share = np.where(chosen < known, 1 - (1 - self.settings.refresh) ** age.clip(0.2, 20), 1)
        tracks.blend(chosen, fresh, share)
        tracks.records["cut_us"][chosen] = self._t_us
        self._filter.anchor(tracks.states, chosen)

    def report(self, t_us: int) -> Boxes:
        chosen = life.reported(self._tracks.records, t_us, self.settings)
        records = self._tracks.records[chosen]
        whole = cornered(self._filter.ahead(self._tracks.states[chosen], (t_us - self._t_us) * 1e-6))
        whole[:, :2] += (self._part_of_slice(t_us) - self._spent) * self._pans[-1]
        return inside(
            make_boxes(t_us, records["id"], whole, records["class"], records["quality"]), self._size, not self._overhang
        )

    def unsure(self, t_us: int) -> bool:
        records, background = self._tracks.records, self._background
        shown = life.reported(records, t_us, self.settings)
        # Unsure tracks and unexplained events shorten the wait; with neither, only a rare look is needed.
        doubtful = (records["confidence"] < 0.6) | (records["misses"] > 0)
        need = 0.7 * float(doubtful[shown & ~records["resting"]].sum()) / max(shown.sum(), 1)
        need += 0.2 * bool(((records["id"] == 0) & (records["quality"] > 0.45)).any())
        if background.moving < 0.5 and background.stirring(self._tracks.states[self._fresh(), BOX]) > 5:
            need += 0.2
        elif background.moving < 0.5 and not shown.any():
            return t_us - self._detected_us >= 500_000
        return t_us - self._detected_us >= 150_000 / (1 + 3 * need)
