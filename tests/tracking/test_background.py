"""The camera's motion, against the simulator's own."""

from dataclasses import replace

import numpy as np
import pytest

from spikemot_snn.events import bin_events
from spikemot_snn.simulation import drawn
from spikemot_snn.simulation.motion import Motion, shake
from spikemot_snn.simulation.scene import Backdrop
from spikemot_snn.simulation.sensor import SensorSettings
from spikemot_snn.simulation.street import SIZE, street
from spikemot_snn.tracking.background import Background


def path(camera, noise_hz=0.1):
    """Where the background is after each slice: measured, and true. The street's objects are not masked."""
    rng, times = np.random.default_rng(0), range(0, 600_001, 10_000)
    scene = replace(street(), camera=camera, backdrop=Backdrop.still(drawn.texture(rng, SIZE, 5, 50)))
    background = Background(SIZE, 1, 10_000)
    slices = zip(times, scene.film(times, SensorSettings(noise_hz=noise_hz), rng), strict=False)
    shifts = [background.observe(bin_events(events, SIZE, t, 10_000, 1)[0], np.zeros((0, 4))) for t, events in slices]
    return np.cumsum(shifts, 0), np.array([camera((t + 5000) * 1e-6)[:2, 2] for t in times[:-1]])


@pytest.mark.parametrize("seed", range(2))
def test_a_shaking_camera_is_followed_to_within_a_pixel_in_100_ms(seed):
    measured, true = (points[15:] - points[5:-10] for points in path(shake(np.random.default_rng(seed), 10)))
    assert np.abs(true).mean() > 4 and np.abs(measured - true).mean() < 1


@pytest.mark.parametrize("noise_hz", [0.1, 20])
def test_moving_objects_and_noise_do_not_move_a_fixed_camera(noise_hz):
    assert np.abs(path(Motion(), noise_hz)[0]).max() < 0.5
