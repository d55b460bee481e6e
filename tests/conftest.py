import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data_dir():
    """The folder of real corpora."""
    if not os.environ.get("SKCRF_DATA"):
        pytest.skip("needs the real corpora: set SKCRF_DATA to their folder")
    return Path(os.environ["SKCRF_DATA"])
