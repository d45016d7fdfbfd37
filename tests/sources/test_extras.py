import re
import subprocess
import sys
import tomllib

import pytest

from mixtura import GaussianMixture
from tests.sources.routes import clean
from tests.support import ROOT


def advice(extra):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert extra in project["optional-dependencies"]
    return re.escape(f'pip install ".[{extra}]"')


def test_a_device_without_pytorch(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ImportError, match=advice("torch")):
        GaussianMixture(device="cuda").fit(clean().X)


@pytest.mark.parametrize("module", ["dask.array", "distributed"])
def test_a_partial_install_of_dask(module, monkeypatch):
    X = pytest.importorskip("dask.array").from_array(clean().X)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=advice("dask")):
        GaussianMixture().fit(X)


def test_a_plain_fit_imports_neither():
    program = (
        "import sys, mixtura; mixtura.GaussianMixture().fit([[1.0], [2.0], [4.0]]);"
        "print({'dask', 'distributed', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"
