"""Events and boxes as BGR images."""

import colorsys
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from spikemot_snn.boxes import Boxes, class_name, ltwh
from spikemot_snn.events import EventsLike, as_events, bin_events

Image = NDArray[np.uint8]
Colour = tuple[int, int, int]

BACKGROUND: Colour = (26, 20, 17)
_ON, _OFF = (240, 236, 232), (235, 140, 60)  # white and blue, which leaves the other hues to the boxes
_BRIGHTNESS = (0.0, 0.55, 0.8, 1.0)  # for 0, 1, 2 and more events, so that stray noise stays dim
_FONT, _FONT_SCALE = cv2.FONT_HERSHEY_SIMPLEX, 0.45
_READABLE_WIDTH = 640
_REMEMBERED = 2048  # colours and tags, which come again in every frame


def _palette() -> Image:
    """The colour of a pixel with `4 * off + on` events."""
    colours = np.zeros((256, 1, 3))
    for off, off_level in enumerate(_BRIGHTNESS):
        for on, on_level in enumerate(_BRIGHTNESS):
            hue = np.average([_OFF, _ON], axis=0, weights=[off + 1e-9, on + 1e-9])
            colours[4 * off + on] = BACKGROUND + max(off_level, on_level) * (hue - BACKGROUND)
    return colours.round().astype(np.uint8)


_PALETTE = _palette()


def draw_counts(counts: NDArray[np.uint8]) -> Image:
    """A picture of one slice, `[2, H, W]`: ON events white, OFF events blue."""
    off, on = (cv2.threshold(plane, 3, 0, cv2.THRESH_TRUNC)[1] for plane in counts)
    return np.asarray(cv2.applyColorMap(cv2.addWeighted(off, 4, on, 1, 0), _PALETTE), np.uint8)


def draw_events(events: EventsLike, sensor_size: tuple[int, ...]) -> Image:
    """A picture of all the events, `[H, W, 3]`."""
    t = as_events(events).t
    first, last = (int(t.min()), int(t.max())) if len(t) else (0, 0)
    return draw_counts(bin_events(events, sensor_size, first, last - first + 1, 1)[0])


def enlarge(image: Image) -> tuple[Image, int]:
    """A small sensor's picture at a size that leaves room for text, and the whole factor that it grew by."""
    scale = -(-_READABLE_WIDTH // max(image.shape[:2]))
    if scale > 1:
        image = np.asarray(cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_NEAREST), np.uint8)
    return image, scale


@lru_cache(maxsize=_REMEMBERED)
def identity_colour(identity: int) -> Colour:
    """Steps of the golden angle keep successive identities far apart."""
    red, green, blue = colorsys.hsv_to_rgb((0.5 + identity % 2**20 * 0.618034) % 1, 0.68, 255)
    return int(blue), int(green), int(red)


def draw_boxes(image: Image, rows: Boxes, scale: float = 1.0) -> Image:
    """Draw the rows with their class and identity onto `image`, which is `scale` times the sensor, and return it."""
    boxes = np.nan_to_num(ltwh(rows) * scale).clip(-1e5, 1e5).round().astype(int).tolist()
    thickness = 2 if max(image.shape[:2]) >= _READABLE_WIDTH else 1
    for (left, top, width, height), identity, number in zip(
        boxes, rows["id"].tolist(), rows["class"].tolist(), strict=True
    ):
        if left >= image.shape[1] or top >= image.shape[0] or left + width < 0 or top + height < 0:
            continue
        colour = identity_colour(identity)
        cv2.rectangle(image, (left, top), (left + width, top + height), colour, thickness)
        text = class_name(number) if identity < 0 else f"{class_name(number)} {identity}"
        if identity >= 0 and _text_size(text)[0] > 1.5 * width:  # in a crowd, long tags would hide the neighbours
            text = str(identity)
        draw_tag(image, text, (left - thickness // 2, top), BACKGROUND, colour)
    return image


def draw_tag(image: Image, text: str, corner: tuple[int, int], ink: Colour, paper: Colour) -> None:
    """Text on a plate whose bottom left is at `corner`, moved if need be to stay in the picture."""
    plate = _plate(text, ink, paper)
    height, width = plate.shape[:2]
    left = max(min(corner[0], image.shape[1] - width), 0)
    top = max(min(corner[1] + 1, image.shape[0]) - height, 0)
    image[top : top + height, left : left + width] = plate[: image.shape[0], : image.shape[1]]


@lru_cache(maxsize=_REMEMBERED)
def _plate(text: str, ink: Colour, paper: Colour) -> Image:
    width, height = _text_size(text)
    plate = np.full((height + 1, width + 1, 3), paper, np.uint8)
    cv2.putText(plate, text, (3, height - 4), _FONT, _FONT_SCALE, ink, 1, cv2.LINE_AA)
    return plate


@lru_cache(maxsize=_REMEMBERED)
def _text_size(text: str) -> tuple[int, int]:
    (width, height), _ = cv2.getTextSize(text, _FONT, _FONT_SCALE, 1)
    return width + 6, height + 5
