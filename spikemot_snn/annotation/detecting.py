"""Proposals from a detector."""

import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm import tqdm

from spikemot_snn.boxes import Boxes
from spikemot_snn.boxes.sampling import TICK_US, Times
from spikemot_snn.events import Recording, Slicer
from spikemot_snn.events.frames import Frames
from spikemot_snn.files import PathLike

_MIN_SCORE = 0.25
_MEMORY_US = 600_000  # a detector's frame has all but forgotten older events


@dataclass(frozen=True)
class Detection:
    """The shipped detector, or the one in the folder `weights`, or the `model` in a file, as `spikemot track` takes."""

    weights: PathLike | None = None
    model: PathLike | None = None
    device: str = "auto"

    def fingerprint(self) -> int | None:
        """Tells one of the user's detectors from another. None for the shipped one."""
        if self.model is None and self.weights is None:
            return None
        path = Path(self.model or self.weights or "")
        files = sorted(path.glob("*" if self.model else "*.safetensors")) if path.is_dir() else [path]
        return zlib.crc32(b"".join(file.read_bytes() for file in files if file.is_file()))

    def __call__(self, recording: Recording, times: Times, frames: Frames | None = None) -> Boxes:
        """The detections at each of `times`. Only the events that lead up to one are read."""
        import torch

        from spikemot_snn.tracking.parts import choose_device, make_detector

        size, device = recording.sensor_size, choose_device(self.device)
        detector = make_detector(
            self.model, size, self.weights, TICK_US, device, frames if self._takes_frames() else None
        )
        found, fed = [], -(2**63)
        with torch.inference_mode():
            for t_us in tqdm(times.tolist(), "detecting", unit=" frames", leave=False, disable=None):
                end = (t_us + TICK_US // 2) // TICK_US * TICK_US
                if end - fed > _MEMORY_US:
                    detector.observe(None)
                    fed, slicer = end - _MEMORY_US, Slicer(size, TICK_US, detector.pool or 1)
                slices = dict([*slicer.feed(recording.window(fed, end)), *slicer.flush()])
                for tick in range(fed + TICK_US, end + 1, TICK_US):
                    counts = slices.get(tick, np.zeros(slicer.shape, np.uint8))
                    detector.observe(torch.from_numpy(counts).to(device))
                rows, fed = detector.prepare(t_us)(), end
                found.append(rows[rows["score"] >= _MIN_SCORE])
                found[-1]["t"] = t_us
        return np.concatenate(found)

    def _takes_frames(self) -> bool:
        """A detector that was tuned on events alone must not give way to the shipped one for frames."""
        from spikemot_snn.models.weights import SHIPPED

        if self.model is not None:
            return Path(self.model).name != "detector.safetensors"
        return (Path(self.weights or SHIPPED) / "fusion.safetensors").exists()
