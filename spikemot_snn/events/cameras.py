"""The cameras' own formats, decoded by faery: AEDAT4, Prophesee's RAW, and Event Stream."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from faery.extension import aedat, es, evt

from spikemot_snn.errors import InputError
from spikemot_snn.events.columns import MAX_SIDE, Array, Events, SensorSize, check_sensor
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


def from_packet(packet: Array, polarity: str = "on") -> Events:
    t, x, y, p = (np.ascontiguousarray(packet[name]) for name in ("t", "x", "y", polarity))
    return Events(t.view(np.int64), x, y, p.view(np.uint8))


def gathered(parts: Iterable[Events]) -> Iterator[Events]:
    """Join a decoder's small packets, since each chunk has a fixed cost downstream."""
    held, count = [], 0
    for part in parts:
        held.append(part)
        count += len(part)
        if count >= CHUNK_EVENTS // 2:
            yield Events.concatenate(held)
            held, count = [], 0
    yield Events.concatenate(held)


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
            yield from gathered(from_packet(packet["events"]) for packet in decoder if "events" in packet)


class AedatRecording(Recording):
    """The first event stream of the file; in a stereo recording, that is the first camera's."""

    format = "AEDAT4"

    def _inspect(self) -> SensorSize | None:
        with self.path.open("rb") as file:
            if not file.read(12).startswith(b"#!AER-DAT4"):
                raise InputError("does not start as an AEDAT4 file does")
        with aedat.Decoder(self.path) as decoder:
            tracks = [track for track in decoder.tracks() if track.data_type == "events"]
        if not tracks:
            raise InputError("holds no event stream")
        track = min(tracks, key=lambda track: track.id)
        self._track = track.id
        return check_sensor(track.dimensions)

    def _decode(self) -> Iterator[Events]:
        with aedat.Decoder(self.path) as decoder:
            yield from gathered(from_packet(packet) for track, packet in decoder if track.id == self._track)


class EventStreamRecording(Recording):
    format = "Event Stream"

    def _inspect(self) -> SensorSize | None:
        with es.Decoder(self.path, 0) as decoder:
            if decoder.event_type not in ("dvs", "atis"):
                raise InputError(f"holds {decoder.event_type} events, not a camera's changes of brightness")
            return check_sensor(decoder.dimensions)

    def _decode(self) -> Iterator[Events]:
        with es.Decoder(self.path, 0) as decoder:
            if decoder.event_type == "atis":
                parts = (from_packet(packet[~packet["exposure"]], "polarity") for packet in decoder)
            else:
                parts = (from_packet(packet) for packet in decoder)
            for events in gathered(parts):  # The format counts rows from the bottom.
                yield Events(events.t, events.x, decoder.dimensions[1] - 1 - events.y, events.p)
