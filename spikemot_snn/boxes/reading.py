"""Reading box files, lists of times and ignored regions."""

import re

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spikemot_snn.boxes import mot
from spikemot_snn.boxes.rows import SIDES, Boxes, make_boxes
from spikemot_snn.errors import InputError
from spikemot_snn.files import PathLike
from spikemot_snn.tables import Column, Table, open_table

_MICROSECONDS_IN = {"us": 1, "microseconds": 1, "": 1, "ms": 1000, "s": 10**6, "sec": 10**6, "seconds": 10**6}
_TIME_UNITS = {
    stem + unit: scale for stem in ("t", "time", "timestamp", "ts") for unit, scale in _MICROSECONDS_IN.items()
} | {"ts": 1}  # Prophesee's name for microseconds; see `_time_scale` for `t (s)`
_ALIASES = {
    "t": tuple(_TIME_UNITS),
    "frame": ("frame", "frameid", "frameindex", "framenumber", "frameno"),
    "id": ("trackid", "objectid", "targetid", "trackerid", "id", "track", "identity"),
    "left": ("left", "bbleft", "bboxleft", "xmin", "x1", "xtl", "x"),
    "top": ("top", "bbtop", "bboxtop", "ymin", "y1", "ytl", "y"),
    "width": ("bbwidth", "bboxwidth", "width", "w"),
    "height": ("bbheight", "bboxheight", "height", "h"),
    "right": ("right", "xmax", "x2", "xbr"),
    "bottom": ("bottom", "ymax", "y2", "ybr"),
    "cx": ("cx", "xc", "xcenter", "xcentre", "centerx", "centrex"),
    "cy": ("cy", "yc", "ycenter", "ycentre", "centery", "centrey"),
    "class": ("classid", "class", "cls", "categoryid", "category", "label", "classname"),
    "score": ("score", "conf", "confidence", "classconfidence", "flag"),
    "visibility": ("visibility", "vis"),
}
_KNOWN = {alias for aliases in _ALIASES.values() for alias in aliases}
_OUR_COLUMNS = ("t", "id", *SIDES, "class", "score")
_MOT_COLUMNS = ("frame", "id", *SIDES, "score", "class", "visibility", "last")
_MAX_PIXELS = 1e6


def read_boxes(
    path: PathLike,
    format: str = "auto",
    *,
    times: ArrayLike | None = None,
    fps: float | None = None,
    min_visibility: float | None = None,
    visibility_as_score: bool = False,
) -> Boxes:
    """Read tracks, labels or detections, sorted by time.

    `format` is `events`, `mot` or `auto`, which goes by the header or else the number of columns. The other options
    concern MOTChallenge files. Frame n is the n-th of `times`, or `(n - 1) / fps` seconds; without either, a
    `times.txt` or `seqinfo.ini` beside the file decides. Rows flagged 0 are left out, and so are rows whose visibility
    is `min_visibility` or less. `visibility_as_score` puts the visibility in `score`: 1 where the file gives none.
    """
    table = _open_boxes(path)
    columns = _read_columns(table, format)
    sides = _sides(table, columns)
    keep = np.ones(len(sides), bool)
    ids = _whole(table, "identity", columns.get("id", np.array(-1)))
    classes = columns.get("class", np.array(0))
    scores = columns.get("score", np.ones(len(sides)))
    if "t" in columns:
        t = _microseconds(table, columns["t"])
    else:
        t = _frame_times(table, columns["frame"], times, fps)
        classes = _mot_classes(table, columns)
        keep &= classes != mot.UNSCORED
        if (ids >= 0).all() and np.isin(scores, (0, 1)).all():
            keep &= scores == 1
        visibility = columns["visibility"] if "visibility" in columns and "last" not in columns else np.array(-1)
        if min_visibility is not None:
            keep &= (visibility > min_visibility) | (visibility == -1)
        if visibility_as_score:
            scores = np.where(visibility == -1, 1, visibility)
    rows = make_boxes(t, ids, sides, _whole(table, "class", classes, 2**31), scores)
    rows = rows if keep.all() else rows[keep]
    return rows.take(np.argsort(rows["t"], kind="stable")) if (np.diff(rows["t"]) < 0).any() else rows


def is_mot_file(path: PathLike) -> bool:
    """Whether a box file numbers frames, as MOTChallenge does, instead of giving times."""
    table = _open_boxes(path)
    return table.find(_ALIASES["t"]) is None if table.names else _has_mot_columns(table)


def read_times(path: PathLike) -> NDArray[np.int64]:
    """The distinct times in a file's first column, or the one headed as time, in order. A box file will do."""
    table = open_table(path, known=_KNOWN, min_columns=1, words=mot.CLASS_WORDS)
    column = table.find(_ALIASES["t"])
    if column is None and (table.find(_ALIASES["frame"]) is not None or (not table.names and _has_mot_columns(table))):
        frames = table.read([table.find(_ALIASES["frame"]) or 0])[0]
        return np.unique(_frame_times(table, frames, None, None))
    return np.unique(_microseconds(table, table.read([column or 0])[0]))


def read_regions(path: PathLike) -> NDArray[np.float64]:
    """The `left, top, width, height` regions in a file, [N, 4]."""
    table = open_table(path, known=_KNOWN, min_columns=4)
    if table.names is None and table.width > 4:
        raise InputError(f"{path} has {table.width} columns, but a region is left, top, width, height")
    return _sides(table, _named_columns(table) if table.names else dict(zip(SIDES, table.read(range(4)), strict=True)))


def _open_boxes(path: PathLike) -> Table:
    return open_table(path, known=_KNOWN, min_columns=6, words=mot.CLASS_WORDS)


def _read_columns(table: Table, format: str) -> dict[str, Column]:
    if format not in ("auto", "events", "mot"):
        raise InputError(f"unknown box format {format!r}; choose from auto, events, mot")
    if table.names is not None:
        columns = _named_columns(table)
        if "t" not in columns and "frame" not in columns:
            raise InputError(f"{table.path} has no column named t_us or frame among {', '.join(table.names)}")
        return columns
    if table.width > len(_MOT_COLUMNS):
        raise InputError(f"{table.path} has {table.width} columns and no header to say which is which")
    values = table.read(range(table.width or len(_OUR_COLUMNS)))
    if format == "auto":
        format = "mot" if _has_mot_columns(table) else "events"
    return dict(zip(_MOT_COLUMNS if format == "mot" else _OUR_COLUMNS, values, strict=False))


def _has_mot_columns(table: Table) -> bool:
    """Whether a table without a header is MOTChallenge's, by its width or else its first rows."""
    if not 6 <= table.width <= 8:
        return table.width in (9, 10)
    head = next(table.chunks(range(table.width), 1 << 20))
    # Its detections may stop at the score, where our seventh column is a whole class number.
    if table.width == 7 and _fractional(head[6]).any():
        return True
    counted = np.unique(head[0])  # Nobody has boxes one microsecond apart.
    return bool(len(counted) >= 10 and counted[0] >= 1 and np.median(np.diff(counted)) == 1)


def _named_columns(table: Table) -> dict[str, Column]:
    found = {name: column for name, aliases in _ALIASES.items() if (column := table.find(aliases)) is not None}
    if "t" in found:
        found.pop("frame", None)
    return dict(zip(found, table.read(list(found.values())), strict=True)) if found else {}


def _sides(table: Table, columns: dict[str, Column]) -> NDArray[np.float64]:
    sides = dict(columns)
    for start, size, end, centre in (("left", "width", "right", "cx"), ("top", "height", "bottom", "cy")):
        if start in sides and end in sides:
            sides[size] = sides[end] - sides[start]
        elif start not in sides and centre in sides and size in sides:
            sides[start] = sides[centre] - sides[size] / 2
    for side in SIDES:
        if side not in sides:
            raise InputError(f"{table.path} has no column named {side} among {', '.join(table.names or ())}")
    boxes = np.stack([sides[side] for side in SIDES], axis=1, dtype=np.float64)
    wrong = (sides["width"] < 0) | (sides["height"] < 0)
    for side in SIDES:
        wrong |= np.abs(sides[side]) > _MAX_PIXELS
    if wrong.any():
        box = ", ".join(f"{value:g}" for value in boxes[wrong][0])
        raise InputError(
            f"{table.path}, row {wrong.argmax() + 1}: {box} is not a left, top, width and height in pixels"
        )
    return boxes


def _whole(table: Table, what: str, values: Column, limit: int = 2**63) -> Column:
    wrong = np.atleast_1d(_fractional(values) | (np.abs(values) >= limit))
    if wrong.any():
        row = wrong.argmax()
        raise InputError(f"{table.path}, row {row + 1}: the {what} {values[row]} is not a whole number in range")
    return values.astype(np.int64, copy=False)


def _fractional(values: Column) -> Column:
    return np.asarray(values != np.floor(values)) if values.dtype.kind == "f" else np.zeros(values.shape, bool)


def _time_scale(table: Table) -> int:
    column = table.find(_ALIASES["t"])
    if column is None or table.names is None:
        return 1
    # Without its punctuation, `t (s)` or `t_s` is `ts`.
    if table.names[column] == "ts" and not re.search(r"\bts\b", " ".join(table.preamble), re.IGNORECASE):
        return _MICROSECONDS_IN["s"]
    return _TIME_UNITS[table.names[column]]


def _microseconds(table: Table, values: Column) -> NDArray[np.int64]:
    scale = _time_scale(table)
    if scale == 1 and _fractional(values).any():
        gaps = np.diff(np.unique(values))
        if not len(gaps) or np.median(gaps) >= 1:  # In any smaller unit than seconds, frames lie further apart.
            row = _fractional(values).argmax()
            raise InputError(
                f"{table.path}, row {row + 1}: the time {values[row]} is not in whole microseconds; "
                "for other units, add a header that names the column time_s or time_ms"
            )
        scale = _MICROSECONDS_IN["s"]
    if values.dtype.kind == "f" and scale == 1 and (large := values[values > 1e11]).size and not (large % 1e6).any():
        raise InputError(f"{table.path}: times such as {large[0]:g} were rounded on saving; save all their digits")
    return _whole(table, "time", values if scale == 1 else np.rint(values * float(scale)))


def _frame_times(table: Table, frames: Column, times: ArrayLike | None, fps: float | None) -> Column:
    if times is None and fps is None:
        beside = table.path.with_name("times.txt")
        if beside.is_file() and beside != table.path:
            times = read_times(beside)
        else:
            fps = mot.frame_rate(table.path)
    clock = None if times is None else np.unique(np.asarray(times, np.int64))
    return mot.frame_times(table.path, _whole(table, "frame", frames, 2**31), clock, fps)


def _mot_classes(table: Table, columns: dict[str, Column]) -> Column:
    if "last" in columns:  # columns 8 to 10 are unused, a place in the world, or -1, -1 and one of our classes
        has_class = (columns["class"] == -1) & (columns["visibility"] == -1) & (columns["last"] >= 0)
        return np.where(has_class, columns["last"], mot.PEDESTRIAN)
    if "class" not in columns:
        return np.array(mot.PEDESTRIAN)
    if table.names is not None and "visibility" not in columns:
        return columns["class"]
    return mot.mot_classes(table.path, columns["class"])
