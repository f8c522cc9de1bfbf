import pytest

from spikemot_snn.datasets import find_sequences
from spikemot_snn.simulation.street import record, street


@pytest.fixture(scope="session")
def scene(tmp_path_factory):
    """A second and a half of the demo's street, as a labelled sequence."""
    folder = tmp_path_factory.mktemp("scene") / "street"
    record(street(), folder, seconds=1.5)
    return find_sequences(folder)[0]


@pytest.fixture(scope="session")
def events(scene):
    return scene.recording.window(0, 10**7)
