"""How a virtual camera and the objects before it move. Times are in seconds, and matrices are 3×3 affine maps."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from spikemot_snn.simulation.sensor import log_uniform

Matrix = NDArray[np.float64]
Pair = tuple[float, float]


def similarity(source: Pair, target: Pair, scale: Pair = (1.0, 1.0), angle: float = 0.0) -> Matrix:
    """The map that takes `source` to `target`, scaling and then turning about it."""
    cos, sin = math.cos(angle), math.sin(angle)
    a, b, c, d = scale[0] * cos, -scale[1] * sin, scale[0] * sin, scale[1] * cos
    x, y = target[0] - a * source[0] - b * source[1], target[1] - c * source[0] - d * source[1]
    return np.array([[a, b, x], [c, d, y], [0.0, 0.0, 1.0]])


@dataclass(frozen=True)
class Wobble:
    """A sum of sine waves, each an amplitude, a frequency and a phase."""

    waves: tuple[tuple[float, float, float], ...] = ()

    @classmethod
    def random(cls, rng: np.random.Generator, peak: float, low_hz: float = 1.0, high_hz: float = 4.0) -> "Wobble":
        """Two waves whose amplitudes add up to `peak`; the slower is the larger."""
        rates = np.sort(rng.uniform(low_hz, high_hz, 2)).tolist()
        return cls(tuple((peak * k / 3, hz, rng.uniform(0, math.tau)) for k, hz in zip((2, 1), rates, strict=True)))

    def __call__(self, t: float) -> float:
        return sum(amplitude * math.sin(math.tau * hz * t + phase) for amplitude, hz, phase in self.waves)


@dataclass(frozen=True)
class Motion:
    """The path of a camera or an object, which carries the point `anchor` to `position` at time zero."""

    anchor: Pair = (0.0, 0.0)
    position: Pair = (0.0, 0.0)
    scale: Pair = (1.0, 1.0)
    angle: float = 0.0
    velocity: Pair = (0.0, 0.0)
    growth: Pair = (0.0, 0.0)
    """The change of log scale a second."""
    wobble: tuple[Wobble, Wobble, Wobble] = (Wobble(), Wobble(), Wobble())
    """Added to x, y and the angle."""
    pause: Pair = (0.0, 0.0)
    """Everything stands still between these times."""

    def clock(self, t: float) -> float:
        """The time spent moving between zero and `t`."""
        start, end = self.pause
        return t - min(max(t, start), end) + min(max(0.0, start), end)

    def __call__(self, t: float) -> Matrix:
        t = self.clock(t)
        x, y = (self.position[i] + self.velocity[i] * t + self.wobble[i](t) for i in (0, 1))
        scale = self.scale[0] * math.exp(self.growth[0] * t), self.scale[1] * math.exp(self.growth[1] * t)
        return similarity(self.anchor, (x, y), scale, self.angle + self.wobble[2](t))


def shake(rng: np.random.Generator, peak: float) -> Motion:
    """A camera that shakes by up to `peak` pixels on each axis, at 1 to 4 Hz."""
    return Motion(wobble=(Wobble.random(rng, peak), Wobble.random(rng, peak), Wobble()))


def random_camera(rng: np.random.Generator, anchor: Pair, size: int, unit: float, may_zoom: bool) -> Motion:
    """A camera that shakes, pans and rolls, from barely to violently. Distances are multiples of `unit` pixels."""
    peak, pan, heading = log_uniform(rng, 1.0, 18) * unit, log_uniform(rng, 3, 150) * unit, rng.uniform(0, math.tau)
    pan *= rng.random() < 0.5
    zoom = rng.normal(0.1, 0.25) * (may_zoom and rng.random() < 0.35)
    roll = Wobble.random(rng, log_uniform(rng, 0.002, 0.04) * (rng.random() < 0.5), 0.5, 4)
    return Motion(
        anchor,
        (size / 2, size / 2),
        velocity=(pan * math.cos(heading), 0.5 * pan * math.sin(heading)),
        growth=(zoom, zoom),
        wobble=(Wobble.random(rng, peak, 0.5, 5), Wobble.random(rng, peak * rng.uniform(0.3, 1.2), 0.5, 5), roll),
    )
