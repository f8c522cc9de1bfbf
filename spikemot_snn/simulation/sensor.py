"""A model of an event camera's pixels."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from spikemot_snn.errors import InputError
from spikemot_snn.events import Events
from spikemot_snn.events.compiled import kernel

Image = NDArray[np.uint8]
Floats = NDArray[np.float32]

_JITTERS = 4096


@dataclass(frozen=True)
class SensorSettings:
    """How the pixels respond. Thresholds are steps in log intensity."""

    threshold: float = 0.2
    """Raising it gives fewer events."""
    imbalance: float = 1.0
    """The OFF threshold over the ON threshold."""
    mismatch: float = 0.1
    """The spread of thresholds between pixels, as a fraction."""
    jitter: float = 0.1
    """The spread of one pixel's threshold from event to event, as a fraction."""
    dark: float = 10.0
    """Dark current in grey levels. Raising it hides contrast in shadows."""
    latency_us: float = 1_000.0
    """The photoreceptor's time constant at white. Darker pixels are slower, by up to four times."""
    refractory_us: float = 500.0
    """The least time between two events of a pixel. Change that outruns it is lost."""
    noise_hz: float = 0.1
    """Random events a second from each pixel."""
    hot_pixels: float = 2e-5
    """The share of pixels that fire all the time."""

    def __post_init__(self) -> None:
        if not (
            self.threshold >= 0.01
            and self.imbalance > 0
            and self.dark > 0
            and self.refractory_us >= 1
            and 0 <= self.noise_hz <= 1000
        ):
            raise InputError(
                "the contrast threshold must be at least 0.01, the noise 0 to 1000 Hz and the rest positive"
            )

    @classmethod
    def random(cls, rng: np.random.Generator) -> "SensorSettings":
        """Any camera that the shipped weights should cope with."""
        return cls(
            threshold=log_uniform(rng, 0.1, 0.5),
            imbalance=math.exp(rng.normal(0, 0.15)),
            mismatch=rng.uniform(0.03, 0.3),
            jitter=rng.uniform(0.0, 0.35),
            dark=log_uniform(rng, 2, 25),
            latency_us=log_uniform(rng, 200, 5_000),
            refractory_us=log_uniform(rng, 500, 12_000),
            noise_hz=log_uniform(rng, 0.01, 5.0),
            hot_pixels=log_uniform(rng, 3e-6, 5e-4),
        )


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """A number whose logarithm is uniform."""
    return math.exp(rng.uniform(math.log(low), math.log(high)))


class Sensor:
    """Turns a series of grey images into events. Log intensity is taken to change linearly between two images."""

    def __init__(self, image: Image, t_us: int, settings: SensorSettings, rng: np.random.Generator) -> None:
        self._settings, self._rng, self._t_us = settings, rng, t_us
        self._width = image.shape[1]
        grey = np.arange(256, dtype=np.float32)
        self._log = np.log(grey + np.float32(settings.dark))
        self._latency_us = settings.latency_us * (255 + 85) / (grey + 85)
        self._level = self._log[image.ravel()]
        spread = np.exp(rng.standard_normal((2, image.size), dtype=np.float32) * np.float32(settings.mismatch))
        self._on = spread[0] * np.float32(settings.threshold)
        self._off = spread[1] * np.float32(settings.threshold * settings.imbalance)
        # A running camera's pixels sit anywhere between their two thresholds.
        phase = rng.random(image.size, dtype=np.float32) * np.float32(0.9)
        self._reference = self._level + phase * self._off - (np.float32(0.9) - phase) * self._on
        self._ready_us = np.zeros(image.size, dtype=np.float32)
        self._jitter = np.exp(rng.normal(0, settings.jitter, _JITTERS)).astype(np.float32)
        self._hot = rng.integers(image.size, size=rng.poisson(settings.hot_pixels * image.size))
        self._hot_hz = np.exp(rng.uniform(math.log(20), math.log(1000), len(self._hot)))
        self._hot_polarity = rng.integers(2, size=len(self._hot))

    def see(self, image: Image, t_us: int) -> Events:
        """The events since the last image, up to but not at `t_us`, in no order."""
        settings, rng, span = self._settings, self._rng, t_us - self._t_us
        follow = (1 - np.exp(-span / self._latency_us)).astype(np.float32)
        noise = rng.integers(image.size, size=rng.poisson(settings.noise_hz * span * 1e-6 * image.size))
        bursts = rng.poisson(self._hot_hz * span * 1e-6)
        pixels = np.concatenate([noise, self._hot.repeat(bursts)])
        polarity = np.concatenate([rng.integers(2, size=len(noise)), self._hot_polarity.repeat(bursts)])
        room = len(pixels) + image.size * (int(span / settings.refractory_us) + 1)
        t, p = np.empty(room, np.int64), np.empty(room, np.uint8)
        x, y = np.empty((2, room), np.uint16)
        count = len(pixels)
        t[:count], p[:count] = rng.integers(self._t_us, t_us, count), polarity
        y[:count], x[:count] = np.divmod(pixels, self._width)
        count = _fire(
            image, self._log, follow, self._level, self._reference, self._ready_us, self._on, self._off,
            np.roll(self._jitter, rng.integers(_JITTERS)), settings.refractory_us, self._t_us, span, t, x, y, p, count,
        )  # fmt: skip
        self._t_us = t_us
        return Events(t=t[:count], x=x[:count], y=y[:count], p=p[:count])


@kernel
def _fire(
    image: Image, log: Floats, follow: Floats, level: Floats, reference: Floats, ready_us: Floats, on: Floats,
    off: Floats, jitter: Floats, refractory_us: float, start_us: int, span: int,
    t: NDArray[np.int64], x: NDArray[np.uint16], y: NDArray[np.uint16], p: NDArray[np.uint8], count: int,
) -> int:  # fmt: skip
    """Append each threshold crossing to the columns from `count` on, and return the new count."""
    height, width = image.shape
    for row in range(height):
        for column in range(width):
            pixel, grey = row * width + column, image[row, column]
            before = level[pixel]
            now = level[pixel] = before + follow[grey] * (log[grey] - before)
            gap = now - reference[pixel]
            if -off[pixel] < gap < on[pixel]:
                continue
            step = on[pixel] if gap > 0 else -off[pixel]
            slope = (now - before) / span
            ready = ready_us[pixel]
            while (now - reference[pixel]) / step >= 1:
                crossing = reference[pixel] + step
                at = (crossing - before) / slope if slope * step > 0 else 0.0
                if at < ready:
                    at, crossing = ready, before + slope * ready
                if at >= span:
                    break
                t[count], x[count], y[count], p[count] = start_us + int(at), column, row, step > 0
                reference[pixel] = crossing + step * (jitter[count % _JITTERS] - 1)
                ready = at + refractory_us
                count += 1
            ready_us[pixel] = ready
    for pixel in range(len(ready_us)):
        ready_us[pixel] = max(ready_us[pixel] - span, 0)
    return count
