"""Random scenes for training, from stills, cut-outs and labelled video."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from spikemot_snn.boxes import ltwh
from spikemot_snn.boxes.rows import scaled
from spikemot_snn.simulation import drawn
from spikemot_snn.simulation.footage import Footage, Interpolator
from spikemot_snn.simulation.motion import Motion, Wobble, random_camera, similarity
from spikemot_snn.simulation.scene import Actor, Backdrop, Cutout, Scene
from spikemot_snn.simulation.sensor import Image, log_uniform
from spikemot_snn.simulation.stills import Still
from spikemot_snn.timeline import Timeline

_MARGIN = 24
"""How far the backdrop reaches past the image, in units."""
_PERSON = 1


class Reel:
    """Footage held in memory as JPEG frames, so that any of them is quick to reach."""

    def __init__(self, footage: Footage) -> None:
        self.fps, self.timeline = footage.fps, Timeline(footage.labels)
        self.frames = [cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, 96])[1] for frame in footage.frames()]
        self.seconds = (len(self.frames) - 1) / self.fps
        self.size = self.frame(0).shape[::-1]
        self.unlabelled = tuple(np.setdiff1d(range(7), footage.labels["class"]).tolist())

    def frame(self, index: int, mode: int = cv2.IMREAD_GRAYSCALE) -> Image:
        """Past the end, the last one."""
        return np.asarray(cv2.imdecode(self.frames[min(index, len(self.frames) - 1)], mode))


@dataclass
class SceneGenerator:
    """Draws square scenes. Sizes and speeds are in `unit` pixels, so that a scene looks the same once pooled by it."""

    stills: Sequence[Still] = ()
    cutouts: Sequence[Cutout] = ()
    footage: Sequence[Footage] = ()
    video_share: float = 0.33
    _reels: list[Reel] = field(init=False)

    def __post_init__(self) -> None:
        with ThreadPoolExecutor() as pool:
            self._reels = list(pool.map(Reel, self.footage))
        self._scenery = [still for still in self.stills if not len(still.boxes)]
        self._peopled = [still for still in self.stills if len(still.boxes)] or list(self.stills)
        people = [cutout for cutout in self.cutouts if cutout.kind == _PERSON]
        upright = [cutout for cutout in people if _upright(cutout)]
        vehicles = [cutout for cutout in self.cutouts if cutout.kind != _PERSON]
        self._casts = [cast for cast in (people, upright, upright, vehicles, vehicles) if cast]

    def __call__(self, rng: np.random.Generator, size: int, unit: int, seconds: float) -> Scene:
        """A scene of `size` pixels a side, meant to be filmed from `-seconds / 2` to `seconds / 2`."""
        world = size + 2 * _MARGIN * unit
        video = bool(self._reels) and (not self.stills or rng.random() < self.video_share)
        fixed = rng.random() < (0.5 if video else 0.3)
        if video:
            backdrop, cast = self._video(rng, world, unit, seconds), rng.integers(1, 4) * (rng.random() < 0.3)
        elif fixed or rng.random() < 0.4:
            backdrop, cast = self._mosaic(rng, world, unit, rng.random() < 0.6, not fixed), rng.integers(1, 9)
        else:
            backdrop, cast = self._mosaic(rng, world, unit, False, True), rng.integers(1, 3) * (rng.random() < 0.25)
        middle = (world / 2, world / 2)
        camera = Motion(middle, (size / 2, size / 2)) if fixed else random_camera(rng, middle, size, unit, not video)
        actors = self._actors(rng, int(cast) if self.cutouts else 0, world, unit, seconds)
        for _ in range(rng.integers(1, 4) * (rng.random() < 0.35)):
            # Most clutter stands behind the actors, some before them.
            actors.insert(len(actors) * (rng.random() < 0.35), self._clutter(rng, world, unit))
        flicker = Wobble.random(rng, rng.uniform(0.02, 0.2), 1, 45) if rng.random() < 0.06 else Wobble()
        return Scene((size, size), backdrop, camera, tuple(actors), flicker)

    def _mosaic(self, rng: np.random.Generator, size: int, unit: int, empty: bool, moving: bool) -> Backdrop:
        """Rows of photographs at one scale. Nothing in them makes events before a fixed camera, so then has no box."""
        stills = self._scenery if empty and self._scenery else self._peopled
        canvas, found = np.zeros((size, size, 3), np.uint8), []
        side = 416 * log_uniform(rng, 0.55 * unit**0.5, 1.5 * unit**0.5)
        top = None
        while top is None or top < size:
            left, height = None, round(side * rng.uniform(0.7, 1.0))
            top = -round(rng.random() * max(height - size, height / 4)) if top is None else top
            while left is None or left < size:
                still = stills[rng.integers(len(stills))]
                image = still.image()
                scale = height / len(image)
                width = round(image.shape[1] * scale)
                left = -round(rng.random() * max(width - size, width / 4)) if left is None else left
                image = cv2.resize(
                    image, (width, height), interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
                )
                view = canvas[max(top, 0) : top + height, max(left, 0) : left + width]
                view[:] = image[max(-top, 0) :, max(-left, 0) :][: view.shape[0], : view.shape[1]]
                found.append(scaled(still.boxes, scale, left, top))
                left += width
            top += height
        boxes = np.concatenate(found)
        boxes["id"] = np.arange(len(boxes))
        return Backdrop.still(cv2.LUT(canvas, _tone_curve(rng)), boxes if moving else boxes[:0])

    def _video(self, rng: np.random.Generator, size: int, unit: int, seconds: float) -> Backdrop:
        """A window on a stretch of video, zoomed and played at a random speed, forwards or backwards."""
        weights = np.sqrt([(reel.timeline.rows["score"] > 0.5).sum() / reel.fps + 1 for reel in self._reels]) * [
            r.seconds**0.1 for r in self._reels
        ]
        reel = self._reels[rng.choice(len(self._reels), p=weights / weights.sum())]
        speed = min(log_uniform(rng, 0.6, 2.0), 0.99 * reel.seconds / seconds) * rng.choice([1, 1, -1])
        middle = rng.uniform(abs(speed) * seconds / 2, reel.seconds - abs(speed) * seconds / 2)
        scale = unit * log_uniform(rng, 0.8, 1.9) * 260 / math.sqrt(math.prod(reel.size))
        there = reel.timeline.at(round(middle * 1e6))
        focus = rng.random(2) * reel.size
        if len(there) and rng.random() < 0.8:
            box = ltwh(there)[rng.integers(len(there))]
            focus = box[:2] + box[2:] / 2 + rng.uniform(-0.3, 0.3, 2) * size / scale
        slack = np.multiply(reel.size, scale) - size
        reach = _MARGIN * unit
        left, top = -np.clip(focus * scale - size / 2, np.minimum(slack, 0) - reach, np.maximum(slack, 0) + reach)
        # Optical flow is the costly part, so it sees only the window, and never enlarged.
        x0, y0 = np.maximum(np.array([-left, -top]) / scale, 0).astype(int)
        x1, y1 = np.minimum((size - np.array([left, top])) / scale, reel.size).astype(int)
        shrunk = round((x1 - x0) * min(scale, 1)), round((y1 - y0) * min(scale, 1))
        zoom, tones = ((x1 - x0) * scale / shrunk[0], (y1 - y0) * scale / shrunk[1]), _tone_curve(rng)

        def frame(index: int, mode: int = cv2.IMREAD_GRAYSCALE) -> Image:
            image = reel.frame(index, mode)[y0:y1, x0:x1]
            view: Image = cv2.LUT(cv2.resize(image, shrunk, interpolation=cv2.INTER_AREA), tones)
            return view

        def clock(t: float) -> float:
            return min(max(middle + speed * t, 0.0), reel.seconds)

        def colour(t: float) -> Image:
            # The interpolated brightness under the nearest frame's hues.
            planes = cv2.cvtColor(frame(round(clock(t) * reel.fps), cv2.IMREAD_COLOR), cv2.COLOR_BGR2YCrCb)
            planes[..., 0] = between(clock(t) * reel.fps)
            image: Image = cv2.cvtColor(planes, cv2.COLOR_YCrCb2BGR)
            return image

        between = Interpolator(frame, rough=reel.fps > 12 or rng.random() < 0.3)
        return Backdrop(
            lambda t: between(clock(t) * reel.fps),
            colour,
            lambda t: scaled(reel.timeline.at(round(clock(t) * 1e6)), scale, left, top),
            reel.unlabelled,
            similarity((-0.5, -0.5), (left + x0 * scale - 0.5, top + y0 * scale - 0.5), zoom),
        )

    def _actors(self, rng: np.random.Generator, count: int, world: int, unit: int, seconds: float) -> list[Actor]:
        """Objects of a like size, some in groups so that they cross. Those lower in the image are nearer."""
        typical, pace = log_uniform(rng, 14, 95) * unit, log_uniform(rng, 0.4, 2.0)
        actors: list[Actor] = []
        cast = self._casts[rng.integers(len(self._casts))] if count else []
        for _ in range(min(count, 1 + int(2.5 * world / typical))):
            cast = cast if rng.random() < 0.75 else self._casts[rng.integers(len(self._casts))]
            cutout = cast[rng.integers(len(cast))]
            if rng.random() < 0.03:
                cutout = drawn.person(rng) if cutout.kind == _PERSON else drawn.car(rng)
            side = min(typical * math.exp(rng.normal(0, 0.3)), 0.55 * world, 3.5 * unit * math.sqrt(cutout.alpha.size))
            cutout = cutout.resized(side / math.sqrt(cutout.alpha.size))
            position = rng.uniform(0.15, 0.85, 2) * world
            if actors and rng.random() < 0.45:
                position = actors[-1].motion.position + rng.normal(0, (0.7, 0.25)) * side
            actors.append(
                _actor(rng, replace(cutout, image=cv2.LUT(cutout.image, _tone_curve(rng))), position, pace, seconds)
            )
        return sorted(actors, key=lambda actor: actor.motion.position[1] + len(actor.grey) / 2)

    def _clutter(self, rng: np.random.Generator, world: int, unit: int) -> Actor:
        scenery = self._scenery[rng.integers(len(self._scenery))].image() if self._scenery else _noise()
        cutout = drawn.clutter(rng, round(world * rng.uniform(0.25, 0.9)), scenery)
        height, width = cutout.alpha.shape
        sway = log_uniform(rng, 0.3, 4) * unit * (rng.random() < 0.5)
        wobble = (Wobble.random(rng, sway), Wobble.random(rng, sway / 2), Wobble())
        x, y = rng.random(2) * world
        return Actor(cutout, Motion((width / 2, height / 2), (x, y), wobble=wobble))


def _actor(rng: np.random.Generator, cutout: Cutout, at: NDArray[np.float64], pace: float, seconds: float) -> Actor:
    height, width = cutout.alpha.shape
    side, person = math.sqrt(height * width), cutout.kind == _PERSON
    speed = pace * side * (log_uniform(rng, 0.15, 1.8) if person else log_uniform(rng, 0.25, 3.0))
    heading, growth = rng.uniform(0, math.tau), rng.normal(0, 0.12 if person else 0.3)
    stop = rng.uniform(-0.6, 0.4) * seconds
    motion = Motion(
        anchor=(width / 2, height / 2),
        position=(at[0], at[1]),
        scale=(rng.choice([-1, 1]) * rng.uniform(0.9, 1.1), 1.0),
        angle=rng.normal(0, 0.04 if person else 0.12),
        velocity=(speed * math.cos(heading), speed * math.sin(heading) * (0.3 if person else 0.9)),
        growth=(growth + rng.normal(0, 0.08), growth),
        wobble=(
            Wobble.random(rng, side * rng.uniform(0, 0.12), 0.2, 1.2),
            Wobble.random(rng, side * rng.uniform(0, 0.03 if person else 0.01), 1.5, 2.5),
            Wobble.random(rng, rng.uniform(0, 0.05 if person else 0.01), 0.5, 2),
        ),
        pause=(stop, stop + rng.uniform(0.1, 1.0) * (rng.random() < 0.12)),
    )
    walking = person and _upright(cutout) and rng.random() < 0.8
    stride = Wobble(((rng.uniform(0.05, 0.35), rng.uniform(0.7, 1.3), rng.uniform(0, math.tau)),)) if walking else None
    squash, lean = rng.uniform(-0.15, 0.3), rng.normal(0, 0.4 if person else 0.12)
    shadow = np.array([[1, -lean, lean * height], [0, squash, (1 - squash) * height * 0.98], [0, 0, 1]])
    return Actor(cutout, motion, stride, shadow if abs(squash) > 0.03 and rng.random() < 0.35 else None)


def _upright(cutout: Cutout) -> bool:
    return bool(cutout.alpha.shape[0] > 2 * cutout.alpha.shape[1])


def _tone_curve(rng: np.random.Generator) -> Image:
    curve = np.linspace(0, 1, 256) ** log_uniform(rng, 0.65, 1.5) * rng.uniform(170, 255)
    return curve.astype(np.uint8)


@lru_cache(maxsize=1)
def _noise() -> Image:
    return drawn.texture(np.random.default_rng(0), (256, 256), 4)
