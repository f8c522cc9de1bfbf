"""A scene: cut-outs that move over a backdrop, seen by a moving camera, with exact boxes at any time."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field

import cv2
import numpy as np
from numpy.typing import NDArray

from spikemot_snn.boxes import Boxes, ltwh, make_boxes
from spikemot_snn.events import Events
from spikemot_snn.events.ahead import read_ahead
from spikemot_snn.simulation.motion import Matrix, Motion, Wobble
from spikemot_snn.simulation.sensor import Image, Sensor, SensorSettings

IGNORE = -1
"""The class of a box that is neither an object nor background."""
CLUTTER = -2
"""The class of a cut-out that hides objects but is not one."""
_ACTOR_IDS = 1_000_000
_HIP = 0.52
_IMAGES_AHEAD = 16
"""Enough to bridge the optical flow of a video's next frame."""


@dataclass(frozen=True)
class Cutout:
    """A BGR image with an alpha mask, cropped to the mask."""

    image: Image
    alpha: Image
    kind: int

    def resized(self, scale: float) -> "Cutout":
        """The same, `scale` times the size."""
        size = max(2, round(self.alpha.shape[1] * scale)), max(4, round(self.alpha.shape[0] * scale))
        method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
        image, alpha = (cv2.resize(plane, size, interpolation=method) for plane in (self.image, self.alpha))
        return Cutout(image, alpha, self.kind)


class Actor:
    """A cut-out in motion. With a `stride`, its lower half swings both ways at once, like a pair of legs."""

    def __init__(self, cutout: Cutout, motion: Motion, stride: Wobble | None = None, shadow: Matrix | None = None):
        self.cutout, self.motion, self._stride, self._shadow = cutout, motion, stride, shadow
        self.grey = cv2.cvtColor(cutout.image, cv2.COLOR_BGR2GRAY)
        self._hip = round(len(cutout.alpha) * _HIP) if stride else len(cutout.alpha)
        self._alpha = np.asarray(cutout.alpha / 255, np.float32)
        self._hulls = {rows.start: _hull(cutout.alpha[rows]) for rows in (slice(0, self._hip), slice(self._hip, None))}

    def parts(self, t: float, camera: Matrix) -> Iterator[tuple[slice, Matrix]]:
        """The rows of the cut-out that move as one, each with its map to the sensor."""
        body = camera @ self.motion(t)
        if self._stride:
            swing = self._stride(self.motion.clock(t))
            for shear in (swing, -swing):
                yield slice(self._hip, None), body @ np.array([[1, shear, 0], [0, 1, self._hip - 1], [0, 0, 1]])
        yield slice(0, self._hip), body

    def box(self, t: float, camera: Matrix) -> NDArray[np.float64]:
        """Left, top, width and height, hidden parts included."""
        points = np.hstack([matrix[:2] @ self._hulls[rows.start] for rows, matrix in self.parts(t, camera)])
        return np.concatenate([points.min(axis=1), np.ptp(points, axis=1) + 1])

    def paint(self, canvas: Image, texture: Image, t: float, camera: Matrix, *, shadow: bool = True) -> None:
        """Draw `texture`, which has the cut-out's size, through the cut-out's mask."""
        if shadow and self._shadow is not None:
            _blend(
                canvas, np.zeros_like(texture), self._alpha * np.float32(0.55), camera @ self.motion(t) @ self._shadow
            )
        for rows, matrix in self.parts(t, camera):
            _blend(canvas, texture[rows], self._alpha[rows], matrix)


def _hull(alpha: Image) -> NDArray[np.float64]:
    points = cv2.findNonZero((alpha > 100).view(np.uint8)) if alpha.size else None
    hull = np.zeros((0, 2)) if points is None else cv2.convexHull(points).reshape(-1, 2)
    return np.vstack([hull.T, np.ones(len(hull))])


def _blend(canvas: Image, texture: Image, alpha: NDArray[np.float32], matrix: Matrix) -> None:
    """Warp and blend only the part of the canvas that the texture reaches."""
    height, width = alpha.shape
    xs, ys = (matrix[:2] @ [[-1, width, -1, width], [-1, -1, height, height], [1, 1, 1, 1]]).tolist()
    left, right = max(0, int(min(xs))), min(canvas.shape[1], math.ceil(max(xs)))
    top, bottom = max(0, int(min(ys))), min(canvas.shape[0], math.ceil(max(ys)))
    if left < right and top < bottom:
        local, size = matrix[:2] - [[0, 0, left], [0, 0, top]], (right - left, bottom - top)
        weight = cv2.warpAffine(alpha, local, size)
        warped = cv2.warpAffine(texture, local, size, borderMode=cv2.BORDER_REPLICATE)
        canvas[top:bottom, left:right] = cv2.blendLinear(warped, canvas[top:bottom, left:right], weight, 1 - weight)


@dataclass(frozen=True)
class Backdrop:
    """What lies behind the actors, as functions of the time in seconds."""

    grey: Callable[[float], Image]
    colour: Callable[[float], Image]
    boxes: Callable[[float], Boxes]
    """The objects in it. Their score is their visibility."""
    unlabelled: tuple[int, ...] = ()
    """Classes that may appear in it without a box."""
    placement: Matrix = field(default_factory=lambda: np.eye(3))
    """From its images' pixels to the coordinates of its boxes."""

    @classmethod
    def still(cls, image: Image, boxes: Boxes | None = None) -> "Backdrop":
        """One BGR picture."""
        grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        rows = make_boxes(0, 0, np.zeros((0, 4)), 0, 0) if boxes is None else boxes
        return cls(lambda _: grey, lambda _: image, lambda _: rows)


@dataclass(frozen=True)
class Scene:
    """Actors are listed from back to front, and move in the backdrop's coordinates."""

    size: tuple[int, int]
    backdrop: Backdrop
    camera: Motion = field(default_factory=Motion)
    actors: tuple[Actor, ...] = ()
    flicker: Wobble = field(default_factory=Wobble)
    """Changes of the light, as a fraction."""

    def render(self, t: float, *, colour: bool = False) -> Image:
        """The grey or BGR image at a time in seconds."""
        camera = self.camera(t)
        world = self.backdrop.colour(t) if colour else self.backdrop.grey(t)
        image: Image = cv2.warpAffine(
            world, (camera @ self.backdrop.placement)[:2], self.size, borderMode=cv2.BORDER_REPLICATE
        )
        for actor in self.actors:
            actor.paint(image, actor.cutout.image if colour else actor.grey, t, camera)
        if self.flicker.waves:
            image = cv2.convertScaleAbs(image, alpha=1 + self.flicker(t))
        return image

    def boxes(self, t_us: int) -> Boxes:
        """Every object that reaches into the image. The score is the share that no other object hides."""
        t = t_us * 1e-6
        camera, behind = self.camera(t), self.backdrop.boxes(t)
        corner, size = np.hsplit(ltwh(behind), 2)
        size, centre = size * math.sqrt(abs(np.linalg.det(camera))), (corner + size / 2) @ camera[:2, :2].T
        boxes = np.vstack([np.hstack([centre + camera[:2, 2] - size / 2, size]), np.zeros((len(self.actors), 4))])
        visible = np.concatenate([behind["score"], np.zeros(len(self.actors))])
        front = np.zeros(self.size[::-1], np.uint8)
        for index, actor in reversed(list(enumerate(self.actors, len(behind)))):
            own = np.zeros_like(front)
            actor.paint(own, np.full_like(actor.grey, 255), t, camera, shadow=False)
            boxes[index] = actor.box(t, camera)
            visible[index] = cv2.sumElems(cv2.subtract(own, front))[0] / max(cv2.sumElems(own)[0], 1)
            front = cv2.max(front, own)
        for index in range(len(behind) if self.actors else 0):
            left, top, right, bottom = np.clip([*boxes[index, :2], *boxes[index, :2] + boxes[index, 2:]], 0, None)
            cover = front[int(top) : int(bottom), int(left) : int(right)]
            visible[index] *= 1 - cover.sum() / (255 * max(cover.size, 1))
        ids = np.concatenate([behind["id"], _ACTOR_IDS + np.arange(len(self.actors))])
        kinds = np.concatenate([behind["class"], np.array([actor.cutout.kind for actor in self.actors], dtype=int)])
        inside = ((boxes[:, :2] < self.size) & (boxes[:, :2] + boxes[:, 2:] > 0)).all(axis=1)
        return np.asarray(make_boxes(t_us, ids, boxes, kinds, visible)[inside & (kinds != CLUTTER)])

    def film(
        self, times_us: Iterable[int], settings: SensorSettings, rng: np.random.Generator, *, ahead: bool = False
    ) -> Generator[Events, None, None]:
        """The events between each time and the next, unordered within each. With `ahead`, a thread renders."""
        images = ((self.render(t_us * 1e-6), t_us) for t_us in times_us)
        with closing(read_ahead(images, _IMAGES_AHEAD) if ahead else images) as coming:
            sensor = Sensor(*next(coming), settings, rng)
            for image, t_us in coming:
                yield sensor.see(image, t_us)
