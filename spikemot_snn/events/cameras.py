"""The cameras' own formats, decoded by faery: AEDAT4, Prophesee's RAW, and Event Stream."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
from faery.extension import aedat, es, evt

from spikemot_snn.errors import InputError
from spikemot_snn.events.columns import MAX_SIDE, Array, Events, SensorSize, check_sensor
from spikemot_snn.events.compiled import kernel
from spikemot_snn.events.recording import CHUNK_EVENTS, Recording

# Older RAW headers give no size, but name the sensor.
_PROPHESEE_SENSORS = {
    r"genx320": (320, 320),
    r"imx637": (640, 512),
    r"gen4|imx636|imx646": (1280, 720),
    r"gen3": (640, 480),
    r"gen1": (304, 240),
}
_WORD_BYTES = {"evt2": 4, "evt2.1": 8, "evt3": 2}
_MAX_HEADER_BYTES = 2**16
_PACKET = np.dtype([("t", np.int64), ("x", np.uint16), ("y", np.uint16), ("p", np.uint8)])


@kernel
def _unpack(packet: Array, first: int, t: Array, x: Array, y: Array, p: Array) -> None:
    for i in range(np.uint64(len(packet))):
        event, row = packet[i], np.uint64(first) + i
        t[row], x[row], y[row], p[row] = event["t"], event["x"], event["y"], event["p"]


def gathered(packets: Iterable[Array]) -> Iterator[Events]:
    """Join faery's small packets of records into columns, since each chunk has a fixed cost downstream."""
    events, count = Events.empty(), 0
    for packet in packets:
        if count + len(packet) > len(events):
            yield events[:count]
            events, count = Events.empty(max(CHUNK_EVENTS, len(packet))), 0
        _unpack(packet.view(_PACKET), count, events.t, events.x, events.y, events.p)
        count += len(packet)
    yield events[:count]


def prophesee_header(path: Path) -> tuple[bytes, SensorSize | None]:
    """The `%` lines that open a RAW or DAT file, and the sensor size that they state or imply."""
    with path.open("rb") as file:
        top = file.read(_MAX_HEADER_BYTES)
    # The first byte of the data may be a % too, so only whole lines of text count.
    lines = re.match(rb"(?:%[ \t][^\x00-\x08\x0e-\x1f\n]*\n)*", top)
    header = b"".join((lines[0] if lines else b"").partition(b"% end\n")[:2])
    if not header:
        raise InputError("does not start with a Prophesee header (lines that begin with %)")
    text = header.decode("latin-1").lower()
    sides = [re.search(rf"\b{side}[ =](\d+)", text) for side in ("width", "height")]
    if sides[0] and sides[1]:
        return header, check_sensor((int(sides[0][1]), int(sides[1][1])))
    if geometry := re.search(r"geometry (\d+)x(\d+)", text):
        return header, check_sensor((int(geometry[1]), int(geometry[2])))
    sensor = " ".join(re.findall(r"% (?:plugin_name|sensor_name) (.*)", text))
    return header, next((size for name, size in _PROPHESEE_SENSORS.items() if re.search(name, sensor)), None)


class RawRecording(Recording):
    format = "RAW"

    def _inspect(self) -> SensorSize | None:
        header, size = prophesee_header(self.path)
        if not re.search(rb"% (evt \d|format EVT)", header):
            raise InputError("has no `% evt` or `% format` line in its header, so its encoding is unknown")
        with evt.Decoder(self.path, (MAX_SIDE, MAX_SIDE), None) as decoder:
            self.format = decoder.version.upper()
            if (self.path.stat().st_size - len(header)) % _WORD_BYTES[decoder.version]:
                raise InputError("is cut short: it ends in the middle of an event")
        return size

    def _decode(self) -> Iterator[Events]:
        with evt.Decoder(self.path, (MAX_SIDE, MAX_SIDE), None) as decoder:
            yield from gathered(packet["events"] for packet in decoder if "events" in packet)


def _check_packets(path: Path) -> None:
    """An AEDAT4 file without its closing table of contents is whole only if it ends where a packet does."""
    size = path.stat().st_size
    with path.open("rb", buffering=0) as file:
        file.seek(len("#!AER-DAT4.0\r\n"))
        place = file.seek(int.from_bytes(file.read(4), "little"), os.SEEK_CUR)
        while place + 8 <= size:  # A packet starts with its stream's number and its length.
            place = file.seek(int.from_bytes(file.read(8)[4:], "little"), os.SEEK_CUR)
    if place != size:
        raise InputError("is cut short: it ends in the middle of a packet")


class AedatRecording(Recording):
    """The first event stream of the file; in a stereo recording, that is the first camera's."""

    format = "AEDAT4"

    def _inspect(self) -> SensorSize | None:
        with self.path.open("rb") as file:
            if (top := file.read(12)).startswith((b"#!AER-DAT2", b"#!AER-DAT3")):
                raise InputError(f"is AEDAT {top[9:].decode('latin-1')}; iniVation's DV converts it to AEDAT4")
            if not top.startswith(b"#!AER-DAT4"):
                raise InputError("does not start as an AEDAT4 file does")
        with aedat.Decoder(self.path) as decoder:
            tracks = [track for track in decoder.tracks() if track.data_type == "events"]
            contents = decoder.file_data_definitions()
            unlisted = not contents and next(decoder, None) is not None
        if unlisted:
            _check_packets(self.path)
        if not tracks:
            raise InputError("holds no event stream")
        track = min(tracks, key=lambda track: track.id)
        self._track = track.id
        times = [
            (entry.start_t, entry.end_t) for entry in contents if entry.track_id == track.id and entry.elements_count
        ]
        self._listed_span = (min(times)[0], max(end for _, end in times)) if times else None
        return check_sensor(track.dimensions)

    @property
    def quick_span(self) -> tuple[int, int] | None:
        return self._listed_span or super().quick_span

    @cached_property
    def _span(self) -> tuple[int, int]:
        return self._listed_span or (self.summary.start_us, self.summary.end_us)

    def _decode(self) -> Iterator[Events]:
        with aedat.Decoder(self.path) as decoder:
            yield from gathered(packet for track, packet in decoder if track.id == self._track)


class EventStreamRecording(Recording):
    format = "Event Stream"

    def _inspect(self) -> SensorSize | None:
        with es.Decoder(self.path, 0) as decoder:
            if decoder.event_type not in ("dvs", "atis"):
                raise InputError(f"holds {decoder.event_type} events, not a camera's changes of brightness")
            return check_sensor(decoder.dimensions)

    def _decode(self) -> Iterator[Events]:
        with es.Decoder(self.path, 0) as decoder:
            packets = decoder
            if decoder.event_type == "atis":
                changes = (packet[~packet["exposure"]] for packet in decoder)
                packets = (packet[["t", "x", "y", "polarity"]].astype(_PACKET) for packet in changes)
            for events in gathered(packets):  # The format counts rows from the bottom.
                yield Events(events.t, events.x, decoder.dimensions[1] - 1 - events.y, events.p)
