"""The hard cases of the RGB-Event MOT paper: low light, small objects and occlusion."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from spikemot_snn.errors import InputError
from spikemot_snn.simulation.drawn import texture
from spikemot_snn.simulation.motion import Motion
from spikemot_snn.simulation.scene import CLUTTER, Actor, Cutout, Scene
from spikemot_snn.simulation.sensor import Image, SensorSettings

# At a darkness of 1. A 3 µm colour pixel behind an f/2 lens gathers about this much from white at half a lux.
_ELECTRONS, _READ_NOISE, _EXPOSURE_US = 8.0, 2.5, 30_000
_DAYLIGHT_ELECTRONS = 4000.0
_BRIGHTNESS = 0.25
"""What is left of white once the frame camera's gain has run out."""
_LATENCY, _SHADOWS, _NOISE_HZ = 10.0, 2.5, 5.0
_GAMMA = 2.2
_LINEAR = np.linspace(0, 1, 256, dtype=np.float32) ** _GAMMA


@dataclass(frozen=True)
class Condition:
    """What makes a scene hard, for both cameras. The default changes nothing."""

    darkness: float = 0.0
    """0 is daylight and 1 is about half a lux. The light falls by the same factor with each step."""
    scale: float = 1.0
    """The size of the picture, and so of every object in it."""
    cover: float = 0.0
    """The share of the picture that lies behind poles and foliage."""

    def __post_init__(self) -> None:
        if not (0 <= self.darkness <= 2 and 0 < self.scale <= 1 and 0 <= self.cover <= 0.9):
            raise InputError("the darkness must be 0 to 2, the scale above 0 and at most 1, and the cover 0 to 0.9")

    @property
    def exposure_us(self) -> int:
        """How long the frame camera's shutter stays open."""
        return round(_EXPOSURE_US * min(self.darkness, 1))

    def sensor(self, daylight: SensorSettings) -> SensorSettings:
        """The event sensor in this light: slower, noisier, and blinder in the shadows."""
        return replace(
            daylight,
            latency_us=daylight.latency_us * _LATENCY**self.darkness,
            dark=daylight.dark * _SHADOWS**self.darkness,
            noise_hz=daylight.noise_hz + _NOISE_HZ * self.darkness**2,
        )

    def shrink(self, image: Image) -> Image:
        """The image from further away."""
        if self.scale == 1:
            return image
        size = [max(1, round(side * self.scale)) for side in image.shape[1::-1]]
        shrunk: Image = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
        return shrunk

    def obstruct(self, scene: Scene, rng: np.random.Generator) -> Scene:
        """The scene with poles and foliage standing before everything else. Poles make a third of the cover."""
        if not self.cover:
            return scene
        width, side = scene.size[0], math.sqrt(math.prod(scene.size))
        poles = np.zeros(width, bool)
        while poles.mean() < self.cover / 3:
            poles[rng.integers(width) :][: math.ceil(side * rng.uniform(0.008, 0.03))] = True
        density = np.where(poles, 255, texture(rng, scene.size, side / 120, 30)[..., 0])
        alpha = np.where(density > np.quantile(density[::3, ::3], 1 - self.cover), 255, 0).astype(np.uint8)
        image = cv2.multiply(texture(rng, scene.size, side / 200, 35), (*rng.uniform(0.3, 0.8, 3), 0))
        image[:, poles] = rng.integers(40, 180)
        front = Actor(Cutout(image, alpha, CLUTTER), Motion(scene.camera.position, scene.camera.anchor))
        return replace(scene, actors=(*scene.actors, front))

    def photograph(self, image: Image, exposed: Sequence[Image], rng: np.random.Generator) -> Image:
        """What the frame camera makes of a BGR image. `exposed` are grey images from while its shutter was open."""
        if not self.darkness:
            return image
        if exposed:
            blur = np.mean([cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), *exposed], 0, dtype=np.float32)
            blur -= cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
            image = cv2.add(image, cv2.merge([blur] * 3), dtype=cv2.CV_8U)
        white = _DAYLIGHT_ELECTRONS * (_ELECTRONS / _DAYLIGHT_ELECTRONS) ** self.darkness
        electrons = cv2.LUT(image, _LINEAR * np.float32(white))
        # Shot noise and read noise together, as one Gaussian.
        electrons += np.sqrt(electrons + np.float32(_READ_NOISE**2)) * rng.standard_normal(image.shape, np.float32)
        light = np.maximum(electrons * np.float32(_BRIGHTNESS**self.darkness / white), 0)
        frame: Image = cv2.convertScaleAbs(light ** np.float32(1 / _GAMMA), alpha=255)
        return frame


CONDITIONS = {
    "daylight": Condition(),
    "low-light": Condition(darkness=1.0),
    "small": Condition(scale=0.25),
    "occlusion": Condition(cover=0.3),
}
