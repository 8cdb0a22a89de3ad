import pytest
from hypothesis import settings

from napari_ubn_spots import Progress
from napari_ubn_spots.cmdstan import install

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def cmdstan():
    """A real CmdStan, which is installed first if this machine has none."""
    return install(Progress())
