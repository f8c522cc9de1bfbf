"""Where DSEC's frame camera looks, from the data set's own calibration."""

from pathlib import Path

import numpy as np

from spikemot_snn.errors import InputError
from spikemot_snn.events import Recording
from spikemot_snn.fusion.calibration import Calibration, Floats

_PLACES = ("calibration/cam_to_cam.yaml", "{}_calibration/cam_to_cam.yaml", "cam_to_cam.yaml")


def dsec_view(sequence: Path, recording: Recording) -> tuple[Calibration, Floats | None]:
    """The calibration from the left rectified images to rectified events, for distant objects.

    Unless the recording is rectified, it comes with each of the sensor's pixels in rectified coordinates.
    """
    import yaml

    from spikemot_snn.events.hdf5 import read_rectify_map

    paths = [sequence / place.format(sequence.resolve().name) for place in _PLACES]
    if (path := next(filter(Path.is_file, paths), None)) is None:
        raise InputError(f"{paths[0]} is missing; DSEC's images need it, or a calibration from `spikemot align`")
    try:
        rig = yaml.safe_load(path.read_bytes())
        rays = []  # from each rectified image's pixels to directions before the camera that took it
        for camera in "01":
            fx, fy, cx, cy = rig["intrinsics"][f"camRect{camera}"]["camera_matrix"]
            turn = np.array(rig["extrinsics"][f"R_rect{camera}"], float)
            rays.append(np.linalg.inv(np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]], float) @ turn))
        matrix = np.linalg.inv(np.array(rig["extrinsics"]["T_10"], float)[:3, :3] @ rays[0]) @ rays[1]
        width, height = map(int, rig["intrinsics"]["camRect1"]["resolution"])
    except (yaml.YAMLError, KeyError, TypeError, ValueError, IndexError) as error:
        raise InputError(f"{path} is not one of DSEC's calibrations: {str(error).splitlines()[0]}") from error
    raw = recording.options.rectify is None
    pixels = read_rectify_map(recording.path.with_name("rectify_map.h5")).astype(float) if raw else None
    return Calibration(matrix, (width, height), recording.sensor_size), pixels
