import pytest

from .networks import tracker_weights


@pytest.fixture(scope="session")
def srm_weights(tmp_path_factory):
    return tracker_weights(tmp_path_factory.mktemp("srm"))


@pytest.fixture(scope="session")
def lif_weights(tmp_path_factory):
    return tracker_weights(tmp_path_factory.mktemp("lif"), neuron="lif")
