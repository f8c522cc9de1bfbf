"""Cut-outs drawn from nothing: clutter for training, and the people and cars of the demo."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from spikemot_snn.simulation.scene import CLUTTER, Cutout
from spikemot_snn.simulation.sensor import Image, log_uniform


def texture(rng: np.random.Generator, size: tuple[int, int], grain: float, contrast: float = 60) -> Image:
    """Grey BGR noise with blobs from `grain` pixels up."""
    total = np.zeros(size[::-1], np.float32)
    for cell in (grain, grain * 3, grain * 9):
        coarse = rng.standard_normal((int(size[1] / cell) + 2, int(size[0] / cell) + 2), dtype=np.float32)
        total += cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC)
    image: Image = cv2.cvtColor(np.clip(128 + total * contrast / 1.5, 0, 255).astype(np.uint8), cv2.COLOR_GRAY2BGR)
    return image


def cropped(image: Image, alpha: Image, kind: int) -> Cutout:
    """A cut-out of the part of `image` that `alpha` covers."""
    left, top, width, height = cv2.boundingRect(alpha)
    window = np.s_[top : top + height, left : left + width]
    return Cutout(image[window].copy(), alpha[window].copy(), kind)


class _Sketch:
    """A BGRA canvas on which shapes are filled with random colours."""

    def __init__(self, rng: np.random.Generator, width: int, height: int) -> None:
        self._rng, self._canvas = rng, np.zeros((height, width, 4), np.uint8)

    def colour(self, low: int = 15, high: int = 240) -> list[float]:
        return [*np.clip(self._rng.uniform(low, high) + self._rng.normal(0, 18, 3), 0, 255).tolist(), 255]

    def polygon(self, points: ArrayLike, colour: list[float]) -> None:
        cv2.fillPoly(self._canvas, [np.reshape(points, (-1, 2)).astype(np.int32)], colour)

    def line(self, points: ArrayLike, width: int, colour: list[float]) -> None:
        cv2.polylines(self._canvas, [np.reshape(points, (-1, 2)).astype(np.int32)], False, colour, width)

    def ellipse(self, centre: tuple[int, int], axes: tuple[int, int], colour: list[float]) -> None:
        cv2.ellipse(self._canvas, centre, axes, 0, 0, 360, colour, -1)

    def finish(self, kind: int) -> Cutout:
        grain = texture(self._rng, (self._canvas.shape[1], self._canvas.shape[0]), 5, 40)
        return cropped(cv2.multiply(self._canvas[..., :3], grain, scale=1 / 128), self._canvas[..., 3].copy(), kind)


def person(rng: np.random.Generator) -> Cutout:
    """A standing figure, 190 pixels tall."""
    sketch = _Sketch(rng, 100, 200)
    skin, shirt, trousers = sketch.colour(70, 210), sketch.colour(), sketch.colour(15, 110)
    half = int(rng.integers(13, 20))
    for side in (-1, 1):
        foot, hand = 50 + side * int(rng.integers(4, 14)), 50 + side * (half + int(rng.integers(3, 12)))
        sketch.line([50 + side * 7, 100, (50 + side * 9 + foot) / 2, 145, foot, 186], 14, trousers)
        sketch.ellipse((int(foot) + 3, 191), (10, 4), sketch.colour(10, 50))
        sketch.line([50 + side * half, 44, 50 + side * (half + 5), 74, hand, 100], 9, shirt)
        sketch.ellipse((int(hand), 106), (4, 6), skin)
    sketch.line([50, 25, 50, 38], 9, skin)
    sketch.polygon([50 - half, 40, 50, 35, 50 + half, 40, 48 + half, 104, 52 - half, 104], shirt)
    sketch.ellipse((50, 16), (11, 12), sketch.colour(10, 70))
    sketch.ellipse((52, 21), (9, 10), skin)
    return sketch.finish(1)


def car(rng: np.random.Generator) -> Cutout:
    """A car from the side, 230 pixels long, facing right."""
    sketch = _Sketch(rng, 240, 110)
    paint, glass = sketch.colour(60), sketch.colour(15, 45)
    roof, tail = int(rng.integers(8, 22)), int(rng.integers(8, 48))
    outline = [5, 82, 5, 52, tail, 46, tail + 24, roof, 142, roof, 178, 46, 228, 56, 235, 68, 234, 84]
    sketch.polygon(outline, paint)
    sketch.polygon([tail + 12, 46, tail + 29, roof + 5, 140, roof + 5, 168, 46], glass)
    sketch.line([108, roof + 3, 108, 47], 4, paint)
    sketch.line([108, 48, 108, 78, 160, 78], 1, glass)
    sketch.ellipse((224, 62), (8, 4), sketch.colour(230, 255))
    for wheel in (50, 188):
        sketch.ellipse((wheel, 84), (20, 20), sketch.colour(10, 25))
        sketch.ellipse((wheel, 84), (10, 10), sketch.colour(140, 220))
    return sketch.finish(0)


def clutter(rng: np.random.Generator, size: int, picture: Image) -> Cutout:
    """A fence, a pole, foliage or a scrap of `picture`, up to `size` pixels a side."""
    width, height = rng.integers(size // 5, size, 2).tolist()
    alpha, style = np.zeros((height, width), np.uint8), rng.integers(4)
    image = texture(rng, (width, height), log_uniform(rng, 1.5, 8), rng.uniform(20, 110))
    if style == 0:
        pitch, bar = int(rng.integers(5, 24)), int(rng.integers(1, 4))
        across, down = np.meshgrid(np.arange(width), np.arange(height))
        slant, rails = rng.choice([0, 0, 1]), pitch * rng.choice([1, 6])
        alpha[((across + slant * down) % pitch < bar) | ((down - slant * across) % rails < bar)] = 255
    elif style == 1:
        alpha[:, : rng.integers(2, max(3, size // 16))] = 255
    else:
        corners = rng.random((int(rng.integers(5, 12)), 2)) * (width, height)
        cv2.fillConvexPoly(alpha, cv2.convexHull(corners.astype(np.int32)), 255)
        if style == 2:
            alpha[texture(rng, (width, height), rng.uniform(2, 6))[..., 0] < rng.uniform(60, 150)] = 0
        else:
            image = cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA)
        alpha[height // 2 - 2 : height // 2 + 2, width // 2 - 2 : width // 2 + 2] = 255
    return cropped(image, alpha, CLUTTER)
