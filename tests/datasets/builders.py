"""Tiny data sets in each publisher's layout, written without this project's own writers.

Import with `from ..datasets.builders import ...`. Each builder fills `root` and returns `{sequence name: Clip}`.
"""

from dataclasses import dataclass
from pathlib import Path

import cv2
import h5py
import hdf5plugin
import numpy as np

DSEC_OFFSET_US = 36_607_300_656
UNIX_US = 1_700_000_000_000_000
FRAMES_AEDAT4 = Path(__file__).parents[1] / "events" / "frames.aedat4"
"""346x260 and generated: 100 events from `UNIX_US`, and six frames, 50 ms apart from `UNIX_US + 50_000`."""

EVENT = np.dtype([("t", "i8"), ("x", "u2"), ("y", "u2"), ("p", "u1")])


@dataclass
class Clip:
    """`boxes[frame, object]` is `left, top, width, height` at `times[frame]`. Identities count from 1."""

    events: np.ndarray
    times: np.ndarray
    boxes: np.ndarray
    size: tuple[int, int]

    def rows(self):
        """`(frame, t, identity, left, top, width, height)` for each box."""
        return [
            (frame, t, identity, *box)
            for frame, (t, boxes) in enumerate(zip(self.times.tolist(), self.boxes.tolist(), strict=True))
            for identity, box in enumerate(boxes, 1)
        ]


def clip(size=(640, 480), frames=6, period_us=50_000, start_us=0, objects=2, per_frame=200, seed=0):
    """Boxes that move right by 2 px a frame. The events before each frame lie inside that frame's boxes."""
    random = np.random.default_rng(seed)
    times = start_us + period_us * np.arange(1, frames + 1)
    boxes = np.array([[(20 + 2 * n, 10 + 50 * k, 40, 30) for k in range(objects)] for n in range(frames)])
    events = np.empty(frames * per_frame, EVENT)
    frame = np.repeat(np.arange(frames), per_frame)
    box = boxes[frame, random.integers(0, objects, len(events))]
    events["t"] = np.sort(times[frame] - random.integers(1, period_us + 1, len(events)))
    events["x"], events["y"] = random.integers(box[:, :2], box[:, :2] + box[:, 2:]).T
    events["p"] = random.integers(0, 2, len(events))
    return Clip(events, times, boxes, size)


def write_lines(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines))


def write_dsec_events(path, events, offset_us=0, codec="zstd", chunk=None):
    """DSEC's `events.h5`, which states no sensor size."""
    path.parent.mkdir(parents=True, exist_ok=True)
    t = (events["t"] - offset_us).astype(np.uint32)
    with h5py.File(path, "w") as file:
        for name in "txyp":
            column = t if name == "t" else events[name]
            file.create_dataset(f"events/{name}", data=column, chunks=chunk or True, **hdf5plugin.Blosc(codec, 1))
        file["ms_to_idx"] = t.searchsorted(1000 * np.arange(t[-1] // 1000 + 1)).astype(np.uint64)
        file["t_offset"] = np.int64(offset_us)


def write_rectify_map(path, size=(640, 480), shift=5):
    """A map that moves every pixel to the right."""
    x, y = np.meshgrid(np.arange(size[0]), np.arange(size[1]))
    with h5py.File(path, "w") as file:
        file["rectify_map"] = np.stack([x + shift, y], axis=-1).astype(np.float32)


def write_dat(path, events, size=None):
    """Prophesee's DAT with events of type 0, as in its data sets."""
    words = np.empty((len(events), 2), "<u4")
    words[:, 0] = events["t"] % 2**32
    words[:, 1] = events["x"] | events["y"].astype("u4") << 14 | events["p"].astype("u4") << 28
    header = "% Data file containing Event2D events.\n% Version 2\n"
    header += f"% Height {size[1]}\n% Width {size[0]}\n" if size else ""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(header.encode() + bytes([0, 8]) + words.tobytes())


def write_with_faery(path, events, size, **options):
    """AEDAT4, RAW, DAT or Event Stream, by the suffix."""
    import faery

    packet = np.empty(len(events), faery.EVENTS_DTYPE)
    for name in "txyp":
        packet[name] = events[name]
    path.parent.mkdir(parents=True, exist_ok=True)
    faery.events_stream_from_array(packet, size).to_file(path, zero_t0=False, **options)


def write_label_array(path, made, classes, old_names=False):
    time, confidence = ("ts", "confidence") if old_names else ("t", "class_confidence")
    fields = [(time, "u8"), *((side, "f4") for side in "xywh"), ("class_id", "u1"), (confidence, "f4")]
    rows = [(t, *box, classes[identity - 1], 1, identity) for _, t, identity, *box in made.rows()]
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, np.array(rows, [*fields, ("track_id", "u4")]))


def write_images(folder, count, size, first, digits=6):
    """Image n is grey at level `10 * n`."""
    folder.mkdir(parents=True, exist_ok=True)
    for n in range(count):
        cv2.imwrite(str(folder / f"{first + n:0{digits}}.png"), np.full((size[1], size[0]), 10 * n, np.uint8))


def _dsec_recording(folder, seed, single=False, images=False, **options):
    made = clip(start_us=DSEC_OFFSET_US, seed=seed, **options)
    events = folder / ("events_left" if single else "events/left") / "events.h5"
    write_dsec_events(events, made.events, DSEC_OFFSET_US)
    write_rectify_map(events.with_name("rectify_map.h5"))
    write_lines(folder / (f"{folder.name}_image_timestamps.txt" if single else "images/timestamps.txt"), made.times)
    if images:
        write_images(folder / "images/left/rectified", len(made.times), made.size, 0)
    return made


def dsec_mot(root, single=False, images=False, **options):
    """A car and a pedestrian, in one sequence of each split. `single` is the layout of single downloads."""
    clips = {}
    for seed, (name, split) in enumerate({"interlaken_00_a": "train", "zurich_city_00_b": "test"}.items()):
        made = clips[name] = _dsec_recording(root / name, seed, single, images, **options)
        lines = ([t, identity, *box, (identity - 1) % 2] for _, t, identity, *box in made.rows())
        write_lines(root / "annotations" / split / f"{name}.txt", lines)  # With the publisher's square brackets.
    return clips


def dsec_detection(root, **options):
    """A car and a pedestrian."""
    clips = {}
    for seed, (name, split) in enumerate({"thun_00_a": "train", "thun_01_a": "test"}.items()):
        clips[name] = _dsec_recording(root / split / name, seed, **options)
        write_label_array(root / split / name / "object_detections/left/tracks.npy", clips[name], (2, 0))
    return clips


def fe108(root):
    """One object, whose label rows belong to the frames of `FRAMES_AEDAT4` from the second on."""
    from faery.extension import aedat

    with aedat.Decoder(FRAMES_AEDAT4) as decoder:
        packets = np.concatenate([packet for track, packet in decoder if track.data_type == "events"])
    events = np.array(packets.tolist(), EVENT)
    boxes = np.array([[(100 + 20 * n, 45, 20, 20)] for n in range(1, 5)])
    made = Clip(events, UNIX_US + 50_000 * np.arange(2, 6), boxes, (346, 260))
    for name, split in (("dog", "train"), ("star", "test")):
        write_lines(root / split / name / "groundtruth_rect.txt", ("{},{},{},{}".format(*box) for box in boxes[:, 0]))
        (root / split / name / "events.aedat4").write_bytes(FRAMES_AEDAT4.read_bytes())
    write_lines(root / "pair.txt", ["dog 1", "star 1"])
    return {"dog": made, "star": made}


def fe240hz(root, frames=24, **options):
    """One object at 240 Hz, with the labels' times in a `times.txt`."""
    clips = {}
    for seed, (name, split) in enumerate({"dog": "train", "star": "test"}.items()):
        made = clips[name] = clip((346, 260), frames, 4_167, UNIX_US, objects=1, seed=seed, **options)
        write_with_faery(root / split / name / "events.aedat4", made.events, made.size)
        lines = ("{},{},{},{}".format(*box) for box in made.boxes[:, 0])
        write_lines(root / split / name / "groundtruth_rect.txt", lines)
        write_lines(root / split / name / "times.txt", made.times)
    return clips


def _pairs(root, size, classes, write, old_names=False, **options):
    clips = {}
    for seed, (name, split) in enumerate({"road_a": "train", "road_b": "test"}.items()):
        made = clips[name] = clip(size, seed=seed, **options)
        write_label_array(root / split / f"{name}_bbox.npy", made, classes, old_names)
        write(root / split / f"{name}_td", made)
    return clips


def _write_pair_dat(stem, made):
    write_dat(stem.with_suffix(".dat"), made.events, made.size)


def gen1(root, **options):
    """A car and a pedestrian, under the older field names."""
    return _pairs(root, (304, 240), (0, 1), _write_pair_dat, old_names=True, **options)


def one_mpx(root, **options):
    """A car and a pedestrian."""
    return _pairs(root, (1280, 720), (2, 0), _write_pair_dat, **options)


def etram(root, **options):
    """A car and a pedestrian."""

    def write(stem, made):
        with h5py.File(stem.with_suffix(".h5"), "w") as file:
            for name in "txyp":
                file[f"events/{name}"] = made.events[name]
            file["events/width"], file["events/height"] = made.size

    return _pairs(root, (1280, 720), (1, 0), write, **options)


def rgb_event(root, images=False, **options):
    """A vehicle and a pedestrian at 30 fps, with pixels counted from 1. The first frame, at 0 µs, is empty."""
    clips = {}
    for seed, name in enumerate(("09", "10")):
        made = clips[name] = clip((1280, 800), period_us=33_333, seed=seed, **options)
        made.times = np.rint(np.arange(1, len(made.times) + 1) * 1e6 / 30).astype(np.int64)
        lines = (f"{x + 1} {y + 1} {2 * p - 1} {t}" for t, x, y, p in made.events.tolist())
        write_lines(root / name / "events.txt", lines)
        lines = (
            f"{frame + 2},{identity},{left + 1},{top + 1},{width},{height},1,-1,-1,{3 - identity}"
            for frame, _, identity, left, top, width, height in made.rows()
        )
        write_lines(root / name / "gt/gt.txt", lines)
        if images:
            write_images(root / name / "img1", len(made.times) + 1, made.size, 1)
    return clips


def plain(root, size=(346, 260), **options):
    """A car and a pedestrian: `SPLIT/NAME/events.npz` with `gt.txt`."""
    clips = {}
    for seed, (name, split) in enumerate({"yard": "train", "street": "test"}.items()):
        made = clips[name] = clip(size, seed=seed, **options)
        lines = (",".join(map(str, (t, identity, *box, (identity - 1) % 2))) for _, t, identity, *box in made.rows())
        write_lines(root / split / name / "gt.txt", lines)
        columns = {field: made.events[field] for field in "txyp"}
        np.savez(root / split / name / "events.npz", **columns, width=size[0], height=size[1])
    return clips
