from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    """The folder of real survey images, which is not part of the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real images in ../shared/data are not here")
    return folder
