"""A Kalman filter for many boxes, with one position and one speed for each of centre x, centre y, width and height.

The Siamese estimator measures where a template went, not where the object is: a template cut a little off its object
stays off. So the filter keeps that error apart, as `anchor`, and only detections reduce it.
"""

import math

import numpy as np
from numpy.typing import NDArray

from spikemot_snn.events.compiled import kernel
from spikemot_snn.tracking.estimator import Floats
from spikemot_snn.tracking.settings import FilterSettings

BOX, SPEED, VARIANCE, COVARIANCE, SPEED_VARIANCE, ANCHOR, SURPRISE = range(7)
"""The rows of one track's `[7, 4]` state."""
Indices = NDArray[np.intp]

_MIN_SIDE = 2.0
_JITTER_GAIN = 1.4
_UNANCHORED = 0.6
"""The share of a box's error that a refreshed template does not inherit."""


@kernel
def scales(boxes: Floats) -> Floats:
    """The length that each of a box's numbers errs in proportion to: between its own side and the mean side."""
    lengths = np.empty_like(boxes)
    for track in range(len(boxes)):
        for axis in range(4):
            own, other = boxes[track, 2 + axis % 2], boxes[track, 3 - axis % 2]
            lengths[track, axis] = own**0.7 * other**0.3 + 4
    return lengths


@kernel
def _predict(states: Floats, dt: float, noise: Floats, jitter: float, drift: float, keep: float) -> None:
    lengths = scales(states[:, BOX].copy())
    for track, state in enumerate(states):
        # In perspective, something that nears at a steady pace speeds up at twice the rate at which it grows.
        growth = (state[SPEED, 2] + state[SPEED, 3]) / (state[BOX, 2] + state[BOX, 3])
        nearing = math.exp(2 * min(max(growth, -1.0), 1.0) * dt)
        for axis in range(4):
            square = lengths[track, axis] ** 2
            q = noise[axis] ** 2 * square * dt
            state[BOX, axis] += state[SPEED, axis] * dt
            state[VARIANCE, axis] += dt * (2 * state[COVARIANCE, axis] + dt * (state[SPEED_VARIANCE, axis] + q / 3))
            state[VARIANCE, axis] += jitter**2 * square * dt
            state[COVARIANCE, axis] = keep * (state[COVARIANCE, axis] + dt * (state[SPEED_VARIANCE, axis] + q / 2))
            state[SPEED_VARIANCE, axis] = keep**2 * state[SPEED_VARIANCE, axis] + q
            state[SPEED, axis] *= keep * nearing
            state[ANCHOR, axis] += drift**2 * square * dt
        state[BOX, 2:] = np.maximum(state[BOX, 2:], _MIN_SIDE)


@kernel
def _correct(states: Floats, chosen: Indices, boxes: Floats, variances: Floats, absolute: bool) -> None:
    for row, track in enumerate(chosen):
        state = states[track]
        for axis in range(4):
            anchor = state[ANCHOR, axis] if absolute else 0.0
            variance, covariance = state[VARIANCE, axis], state[COVARIANCE, axis]
            total, surprise = variance + anchor + variances[row, axis], boxes[row, axis] - state[BOX, axis]
            left = variances[row, axis] / total
            state[BOX, axis] += (1 - left) * surprise
            state[SPEED, axis] += covariance / total * surprise
            state[SPEED_VARIANCE, axis] -= covariance**2 / total
            state[COVARIANCE, axis] *= left
            state[VARIANCE, axis] *= left
            state[ANCHOR, axis] *= left if absolute else 1.0
        state[BOX, 2:] = np.maximum(state[BOX, 2:], _MIN_SIDE)


class BoxFilter:
    """Moves `[N, 7, 4]` states in place. Speeds are against the background."""

    def __init__(self, settings: FilterSettings) -> None:
        self._settings = settings
        self._noise = np.repeat([settings.acceleration, settings.growth], 2).astype(float)
        self._scatter = np.full(4, settings.detection_noise)
        self._trust = settings.estimate_noise * np.repeat([1.0, settings.size_noise], 2)

    def start(self, boxes: Floats) -> Floats:
        """States for new objects."""
        states, lengths = np.zeros((len(boxes), 7, 4)), scales(boxes)
        states[:, BOX], states[:, VARIANCE] = boxes, (self._settings.detection_noise * lengths) ** 2
        states[:, SPEED_VARIANCE] = (self._settings.first_speed * lengths * (1, 1, 0.2, 0.2)) ** 2
        return states

    def predict(self, states: Floats, dt: float) -> None:
        """Go forward by `dt` seconds."""
        settings = self._settings
        _predict(states, dt, self._noise, settings.jitter, settings.drift, math.exp(-dt / settings.damping))

    def pan(self, states: Floats, shift: Floats) -> None:
        """Move every box with the background."""
        states[:, BOX, :2] += shift
        states[:, VARIANCE, :2] += self._settings.camera_noise**2 * (shift @ shift)

    def ahead(self, states: Floats, dt: float) -> Floats:
        """The boxes a moment from now, or a moment ago."""
        boxes: Floats = states[:, BOX] + states[:, SPEED] * dt
        boxes[:, 2:] = np.maximum(boxes[:, 2:], _MIN_SIDE)
        return boxes

    def follow(self, states: Floats, chosen: Indices, boxes: Floats, spread: Floats) -> None:
        """Take in the Siamese estimates of the chosen tracks."""
        _correct(states, chosen, boxes, (spread * self._trust) ** 2, False)

    def detected(self, states: Floats, chosen: Indices, boxes: Floats, scores: Floats) -> None:
        """Take in detections of the chosen tracks. Weak ones count for less."""
        lengths = scales(boxes) * (2 - scores.clip(0, 1))[:, None]
        surprises, before = (boxes - states[chosen, BOX]) / lengths, states[chosen, SURPRISE]
        # A filter that lags has steady surprises, so their changes measure the detector's own jitter.
        known = before.any(1)
        if known.any():
            jitter = np.minimum(np.abs(surprises - before)[known], 0.25).mean(0)
            self._scatter += (1 - 0.97 ** known.sum()) * (_JITTER_GAIN * jitter - self._scatter)
            self._scatter = self._scatter.clip(0.005, 0.15)
        states[chosen, SURPRISE] = surprises
        _correct(states, chosen, boxes, (self._scatter * lengths) ** 2, True)

    def anchor(self, states: Floats, chosen: Indices) -> None:
        """Templates were just cut at these tracks' boxes, so the boxes' errors are now the templates'."""
        states[chosen, ANCHOR] += (1 - _UNANCHORED) * states[chosen, VARIANCE]
        states[chosen, VARIANCE] *= _UNANCHORED
        states[chosen, COVARIANCE] *= _UNANCHORED

    def doubt(self, states: Floats) -> Floats:
        """The standard deviation of each track's centre, in pixels."""
        deviations: Floats = np.sqrt((states[:, VARIANCE, :2] + states[:, ANCHOR, :2]).mean(1))
        return deviations
