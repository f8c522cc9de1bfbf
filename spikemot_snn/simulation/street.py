"""A drawn street with cars and people, for the demo and for tests. It needs no data."""

from pathlib import Path

import cv2
import numpy as np

from spikemot_snn.boxes import Boxes, write_boxes
from spikemot_snn.boxes.clipping import inside
from spikemot_snn.files import PathLike
from spikemot_snn.simulation import drawn
from spikemot_snn.simulation.convert import write_film
from spikemot_snn.simulation.motion import Motion, Wobble
from spikemot_snn.simulation.scene import Actor, Backdrop, Cutout, Scene
from spikemot_snn.simulation.sensor import SensorSettings

SIZE = (400, 240)
_STEP_US, _LABEL_US = 5_000, 50_000
_CARS = ((70, 62, 62), (360, 104, -78), (-130, 62, 70))
_PEOPLE = ((50, 170, 30), (215, 182, -26), (250, 166, 22), (375, 186, -32))
"""Where each starts, and its speed to the right in pixels a second."""


def street(seed: int = 0) -> Scene:
    """Two lanes, and a pavement on which people cross paths."""
    rng = np.random.default_rng(seed)
    ground = drawn.texture(rng, SIZE, 4, 12)
    cv2.line(ground, (0, 135), (SIZE[0], 135), (190, 190, 190), 2)

    def actor(cutout: Cutout, x: int, y: int, speed: int, stride: Wobble | None = None) -> Actor:
        height, width = cutout.alpha.shape
        bob = Wobble(((0.8 if stride else 0.2, 1.8, x),))
        motion = Motion(
            (width / 2, height / 2), (x, y), (np.sign(speed), 1), 0, (speed, 0), wobble=(Wobble(), bob, Wobble())
        )
        return Actor(cutout, motion, stride)

    cars = [actor(drawn.car(rng).resized(0.36), *path) for path in _CARS]
    people = [actor(drawn.person(rng).resized(0.42), *path, Wobble(((0.25, 0.9, path[0]),))) for path in _PEOPLE]
    return Scene(SIZE, Backdrop.still(ground), actors=tuple(sorted(cars + people, key=lambda a: a.motion.position[1])))


def record(scene: Scene, out: PathLike, seconds: float, seed: int = 0) -> Boxes:
    """Write a scene's `events.h5` and `gt.txt` to a folder, and return the labels."""
    end_us = round(seconds * 1e6)
    times = range(0, end_us + 1, _STEP_US)
    write_film(Path(out) / "events.h5", scene, times, SensorSettings(), np.random.default_rng(seed))
    labels = inside(np.concatenate([scene.boxes(t_us) for t_us in range(_LABEL_US, end_us + 1, _LABEL_US)]), scene.size)
    labels["id"], labels["score"] = np.unique(labels["id"], return_inverse=True)[1] + 1, 1
    write_boxes(Path(out) / "gt.txt", labels)
    return labels
