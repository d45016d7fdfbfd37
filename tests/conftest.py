import os

import pytest
from hypothesis import settings

from mixtura._engine import compiling
from tests.support import SHARED

compiling.always()  # Or NumPy would stand in for the code under test, on a fresh install.
os.environ.setdefault("MPLBACKEND", "Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of reference material, which lies beside the clone and not in it."""
    if not (SHARED / "reference").is_dir():
        pytest.skip("the reference material in ../shared is absent")
    return SHARED
