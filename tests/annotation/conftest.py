import pytest

from spikemot_snn.annotation import open_project
from spikemot_snn.events import open_recording

from . import clip


@pytest.fixture(scope="session")
def recording(tmp_path_factory):
    path = tmp_path_factory.mktemp("recording") / "clip.h5"
    clip.write_recording(path)
    return open_recording(path)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "labels"


@pytest.fixture
def project(folder, recording):
    """Its chains are 0 the car, 1 the pedestrian, 2 the ghost and 3 the car once it is back."""
    with open_project(folder, recording, proposals=clip.detections()) as project:
        yield project
