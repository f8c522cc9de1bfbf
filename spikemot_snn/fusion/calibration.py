"""The mapping from a frame camera to an event camera: section 3.1 of the RGB-Event MOT paper."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from spikemot_snn.errors import InputError
from spikemot_snn.events import check_sensor
from spikemot_snn.files import PathLike, atomic_path
from spikemot_snn.tables import open_table

Size = tuple[int, int]
Floats = NDArray[np.float64]

VERSION = 1
MAX_OFFSET_US = 2**61
_COLUMNS = {
    f"{camera}_{axis}": tuple(name for word in words for name in (word + axis, axis + word))
    for camera, words in (("frame", ("frame", "rgb", "image")), ("event", ("event", "events", "sensor")))
    for axis in "xy"
}
_THINNEST = 0.01
"""Points count as collinear if their spread across a line is less than this share of their spread along it."""


@dataclass(frozen=True, eq=False)
class Calibration:
    """Whole coordinates are the centres of pixels."""

    homography: Floats
    """3×3, from the frame's pixels to the event sensor's."""
    frame_size: Size
    sensor_size: Size
    offset_us: int = 0
    """Added to a frame's time, it gives the time on the events' clock."""

    def __post_init__(self) -> None:
        matrix = self.homography
        if matrix.shape != (3, 3) or not np.isfinite(matrix).all() or np.linalg.matrix_rank(matrix) < 3:
            raise InputError("a homography is an invertible 3x3 matrix")
        if len(self.frame_size) != 2 or min(self.frame_size) < 1 or abs(self.offset_us) > MAX_OFFSET_US:
            raise InputError("a calibration needs the frames' width and height, and an offset that fits the clock")

    def to_sensor(self, points: ArrayLike) -> Floats:
        """Where the frame's `[N, 2]` points lie on the event sensor."""
        return _transformed(np.asarray(points, float), self.homography)

    def to_frame(self, points: ArrayLike) -> Floats:
        """Where the sensor's `[..., 2]` points lie in the frame."""
        return _transformed(np.asarray(points, float), np.asarray(np.linalg.inv(self.homography), float))

    def save(self, path: PathLike) -> None:
        """Write it as JSON."""
        fields = {"version": VERSION, **vars(self), "homography": self.homography.tolist()}
        lines = ",\n".join(f'  "{name}": {json.dumps(value)}' for name, value in fields.items())
        with atomic_path(path) as scratch:
            scratch.write_text(f"{{\n{lines}\n}}\n", "utf-8")

    @classmethod
    def load(cls, path: PathLike) -> "Calibration":
        """Read what `save` wrote, or the `calibration.json` in a folder."""
        path = Path(path) / "calibration.json" if Path(path).is_dir() else Path(path)
        try:
            fields = json.loads(path.read_bytes())
            if fields["version"] > VERSION:
                raise InputError(f"it has format version {fields['version']}; upgrade spikemot-snn to read it")
            width, height = map(int, fields["frame_size"])
            matrix = np.array(fields["homography"], float)
            return cls(matrix, (width, height), check_sensor(fields["sensor_size"]), int(fields["offset_us"]))
        except KeyError as error:
            raise InputError(f"{path} is not a calibration from `spikemot align`: it has no {error}") from error
        except (InputError, ValueError, TypeError, OverflowError) as error:
            raise InputError(f"{path} cannot be used as a calibration: {error}") from error


def _transformed(points: Floats, matrix: Floats) -> Floats:
    moved = points @ matrix[:, :2].T + matrix[:, 2]
    with np.errstate(divide="ignore", invalid="ignore"):
        return moved[..., :2] / moved[..., 2:]


class Fit(NamedTuple):
    """A calibration, and how well each pair of points agrees with it."""

    calibration: Calibration
    pairs: Floats
    errors: Floats
    """In the event sensor's pixels."""
    used: NDArray[np.bool_]

    def __str__(self) -> str:
        errors = self.errors[self.used]
        if len(errors) == 4:
            return "four pairs always fit exactly, so the error is unknown; give more to measure it"
        rms = math.sqrt(np.mean(errors**2))
        lines = [f"{len(errors)} of {len(self.used)} pairs fit: error {rms:.2f} px RMS, {errors.max():.2f} px at most"]
        lines += [f"left out pair {i + 1}, which is {self.errors[i]:.1f} px off" for i in np.flatnonzero(~self.used)]
        return "\n".join(lines)


def read_pairs(path: PathLike) -> Floats:
    """A table's `frame_x, frame_y, event_x, event_y`, as `[N, 4]`. With a header, they may come in any order."""
    table = open_table(path, known={name for names in _COLUMNS.values() for name in names}, min_columns=4)
    columns = [table.find(names) if table.names else index for index, names in enumerate(_COLUMNS.values())]
    if None in columns or (not table.names and table.width > 4):
        raise InputError(f"{path} must have four columns, or a header that names them: {', '.join(_COLUMNS)}")
    return np.column_stack(table.read([column for column in columns if column is not None])).astype(float)


def fit_calibration(
    pairs: ArrayLike, frame_size: Size, sensor_size: Size, offset_us: int = 0, tolerance: float = 3.0
) -> Fit:
    """Fit a homography to rows of `frame_x, frame_y, event_x, event_y`.

    RANSAC finds the pairs that agree within `tolerance` sensor pixels, and least squares then fits those.
    """
    table = np.asarray(pairs, float)
    if table.ndim != 2 or table.shape[1] != 4 or not 0 < tolerance < math.inf:
        raise InputError("a fit needs rows of frame_x, frame_y, event_x, event_y, and a positive tolerance")
    frame, sensor = np.ascontiguousarray(table[:, :2]), np.ascontiguousarray(table[:, 2:])
    for points, size, what in ((frame, frame_size, "frame"), (sensor, sensor_size, "event sensor")):
        if len(outside := np.flatnonzero(~((points >= -1) & (points <= size)).all(1))):
            x, y = points[outside[0]]
            raise InputError(
                f"pair {outside[0] + 1} has the point ({x:g}, {y:g}) outside the {size[0]}x{size[1]} {what}; "
                f"the columns are {', '.join(_COLUMNS)}"
            )
    _check_spread(table, "the points")
    matrix, _ = cv2.findHomography(frame, sensor, cv2.RANSAC, tolerance, maxIters=20_000, confidence=0.999999)
    used = np.zeros(len(table), bool)
    for _ in range(3):  # RANSAC's choice rests on four noisy pairs; each fit to all that agree may win back more
        if matrix is not None:
            used = np.linalg.norm(_transformed(frame, matrix) - sensor, axis=1) <= tolerance
            matrix = cv2.findHomography(frame[used], sensor[used])[0] if used.sum() >= 4 else None
    # Any four pairs agree with each other, so that proves nothing.
    distinct, agreeing = len(np.unique(table, axis=0)), len(np.unique(table[used], axis=0))
    if matrix is None or agreeing < min(distinct, max(5, distinct / 2)):
        raise InputError(
            f"only {agreeing} of {distinct} pairs agree within {tolerance:g} px; check the points, choose them at "
            "one distance from the cameras, or raise the tolerance"
        )
    _check_spread(table[used], "the points that agree")
    calibration = Calibration(matrix, frame_size, sensor_size, offset_us)
    return Fit(calibration, table, np.linalg.norm(calibration.to_sensor(frame) - sensor, axis=1), used)


def _check_spread(pairs: Floats, what: str) -> None:
    """A homography needs four points of which no three are collinear. So any one must be removable."""
    for points in (np.unique(pairs[:, :2], axis=0), np.unique(pairs[:, 2:], axis=0)):
        if len(points) < 4:
            raise InputError(f"a homography needs at least 4 different pairs of points, not {len(points)}")
        offsets = points - points.mean(0)
        own = offsets[:, :, None] * offsets[:, None] * len(points) / (len(points) - 1)
        across, along = np.linalg.eigvalsh(offsets.T @ offsets - own).T
        if (across <= np.maximum(_THINNEST**2 * along, len(points) - 1)).any():  # or within a pixel
            raise InputError(f"{what} are collinear, or all but one are; spread them over the picture")
