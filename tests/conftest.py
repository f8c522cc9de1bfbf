import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data():
    """The folder of real recordings and footage, which is not part of the repository."""
    folder = os.environ.get("SPIKEMOT_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("SPIKEMOT_DATA does not name a folder")
    return Path(folder).resolve()
