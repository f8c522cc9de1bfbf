"""The pixel model, against what a contrast threshold means."""

import math
from dataclasses import replace

import numpy as np
import pytest

from spikemot_snn.errors import InputError
from spikemot_snn.events import Events
from spikemot_snn.simulation.sensor import Sensor, SensorSettings

IDEAL = SensorSettings(mismatch=0, jitter=0, latency_us=1e-3, refractory_us=1, noise_hz=0, hot_pixels=0)


def film(greys, settings=IDEAL, step_us=10_000, seed=0):
    images = [np.full((40, 50), grey, np.uint8) if np.isscalar(grey) else grey for grey in greys]
    sensor = Sensor(images[0], 0, settings, np.random.default_rng(seed))
    return Events.concatenate([sensor.see(image, index * step_us) for index, image in enumerate(images[1:], 1)])


@pytest.mark.parametrize(("first", "last", "threshold"), [(20, 240, 0.2), (240, 20, 0.2), (60, 200, 0.05)])
def test_a_pixel_fires_once_for_each_threshold_of_log_intensity(first, last, threshold):
    events = film([first, last], replace(IDEAL, threshold=threshold))
    steps = abs(math.log((last + 10) / (first + 10))) / threshold
    counts = np.bincount(events.y.astype(int) * 50 + events.x, minlength=2000)
    assert np.abs(counts - steps).max() < 2  # a pixel starts anywhere between its two thresholds
    assert counts.mean() == pytest.approx(steps - 0.5, abs=0.1)
    assert set(events.p) == {int(last > first)}


def test_events_are_spread_evenly_between_two_images():
    events = film([20, 240], replace(IDEAL, threshold=0.02))
    assert events.t.min() >= 0 and events.t.max() < 10_000
    np.testing.assert_allclose(np.histogram(events.t, 5, (0, 10_000))[0] / len(events), 0.2, atol=0.01)


def test_only_the_pixel_that_changes_fires():
    after = np.full((40, 50), 100, np.uint8)
    after[7, 49] = 250
    events = film([100, 100, after], IDEAL)
    assert set(zip(events.x.tolist(), events.y.tolist(), strict=True)) == {(49, 7)}
    assert events.t.min() >= 10_000


def test_no_pixel_fires_twice_within_its_refractory_time():
    greys = np.random.default_rng(1).integers(256, size=(12, 40, 50), dtype=np.uint8)
    events = film(greys, replace(IDEAL, refractory_us=3_000))
    pixels = events.y.astype(int) * 50 + events.x
    order = np.lexsort((events.t, pixels))
    gaps = np.diff(events.t[order])[np.diff(pixels[order]) == 0]
    assert 2_999 <= gaps.min() <= 3_001


def test_a_slow_photoreceptor_gives_the_same_events_later():
    quick, slow = (film([20] + [255] * 40, replace(IDEAL, latency_us=us), 1_000) for us in (1e-3, 5_000))
    assert len(slow) == pytest.approx(len(quick), rel=0.01)
    assert np.median(slow.t) == pytest.approx(5_000 * math.log(2), rel=0.15)


def test_noise_comes_at_its_rate_with_either_polarity():
    events = film([100] * 11, replace(IDEAL, noise_hz=50))
    assert len(events) == pytest.approx(50 * 0.1 * 2000, rel=0.03)
    assert events.p.mean() == pytest.approx(0.5, abs=0.02)


def test_a_higher_off_threshold_gives_fewer_off_events():
    events = film([10, 250] * 10 + [10], replace(IDEAL, threshold=0.05, imbalance=2))
    assert (events.p == 1).sum() / (events.p == 0).sum() == pytest.approx(2, rel=0.03)


@pytest.mark.parametrize("bad", [{"threshold": 0}, {"threshold": math.nan}, {"noise_hz": -1}, {"refractory_us": 0}])
def test_impossible_settings_are_refused(bad):
    with pytest.raises(InputError):
        SensorSettings(**bad)
