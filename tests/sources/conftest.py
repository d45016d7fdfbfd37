import sys

import pytest


@pytest.fixture(autouse=True)
def _one_pytorch_thread():
    """Its idle threads spin, which makes small tests slow when others run beside them."""
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
