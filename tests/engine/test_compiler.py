"""Trouble with Numba or its cache costs time, and never the result."""

import itertools
import json
import os
import subprocess
import sys
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest

import mixtura
from mixtura._engine import compiling, passes
from mixtura._fit.ahead import compile_ahead
from mixtura._model.mixture import density_of
from mixtura._rows import Block
from tests.support import blobs

KERNEL = """
import sys
from mixtura._engine.fused.compiler import compiled

@compiled
def double(x):
    return x + x

for word in sys.argv[1:]:
    if word == "full":
        import resource, signal
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (3_000, 3_000))  # Room for the index alone.
    else:
        print(double(eval(word)))
print("loaded" if double.stats.cache_hits else "compiled")
"""


@pytest.fixture
def kernel(tmp_path):
    (script := tmp_path / "kernel.py").write_text(KERNEL)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    return lambda *words: subprocess.check_output(
        [sys.executable, script, *words], env=environment, text=True
    ).split()


def without_machine_code(content):
    start = len(content) // 8
    return content[:start] + bytes(500) + content[start + 500 :]


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("*.nbi", lambda content: content[:40]),
        ("*.nbc", lambda content: b""),
        ("*.nbc", without_machine_code),
    ],
    ids=["index cut short", "code empty", "code overwritten"],
)
def test_a_damaged_cache_is_made_again(kernel, tmp_path, pattern, damage):
    kernel("2")
    (file,) = tmp_path.rglob(pattern)
    file.write_bytes(damage(file.read_bytes()))
    assert [kernel("2"), kernel("2")] == [["4", "compiled"], ["4", "loaded"]]


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
def test_a_full_disk_does_not_leave_one_signature_with_the_code_of_another(kernel, tmp_path):
    kernel("2")
    next(tmp_path.rglob("*.nbi")).unlink()
    assert kernel("full", "0.25") == ["0.5", "compiled"]
    assert [*tmp_path.rglob("*.nbi")]
    assert kernel("0.25") == ["0.5", "compiled"]


def log_likelihoods():
    """One for each route into the compiled engine."""
    X = blobs(30_000, 4, 3)[0]
    gaps = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)
    errors, three = np.full((8_000, 4), 0.3), mixtura.GaussianMixture(3, random_state=0)
    many = mixtura.Mixture(np.full(200, 1 / 200), 9 * X[:200], np.tile(np.eye(4), (200, 1, 1)))
    model, estimate = density_of(many)
    listed = passes.expect(Block(9 * X[:200]), replace(model, guide=estimate), estimate)
    return {
        "small": three.fit(X[:200]).log_likelihood_,
        "runs": mixtura.GaussianMixtureSearch([2, 3], random_state=0).fit(X[:200]).score(X[:200]),
        "passes": three.fit(X).log_likelihood_,
        "scores": many.logpdf(X).sum(),
        "gaps": three.fit(gaps).log_likelihood_,
        "errors": three.fit(X[:8_000], errors=errors).log_likelihood_,
        "lists": listed.log_likelihood.item(),
    }


@pytest.mark.filterwarnings("ignore::mixtura.SelectionWarning")
def test_every_route_runs_with_the_compiler_switched_off():
    program = f"import json, {__name__} as t; print(json.dumps(t.log_likelihoods()))"
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    found = subprocess.check_output([sys.executable, "-c", program], env=environment)
    assert json.loads(found) == pytest.approx(log_likelihoods(), rel=1e-5)


@pytest.mark.filterwarnings("ignore::mixtura.SelectionWarning")
def test_a_small_search_compiles_nothing_and_gives_the_same_fit(tmp_path):
    program = f"import json, {__name__} as t; print(json.dumps(t.searched()))"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    found = json.loads(subprocess.check_output([sys.executable, "-c", program], env=environment))
    assert not [*tmp_path.rglob("*.nbc")]
    assert found == pytest.approx(searched(), rel=1e-6)


def searched():
    model = mixtura.MixtureModel(types="gaussian", tails="normal", random_state=0)
    return [model.fit(blobs(200, spread=5)[0]).log_likelihood_, *model.mixture_.means.ravel()]


def test_numpy_stands_in_until_it_has_taken_as_long_as_compiling_would(monkeypatch):
    monkeypatch.setattr(compiling, "_is_eager", False)
    monkeypatch.setattr(compiling, "_spent", defaultdict(float))
    monkeypatch.setattr(compiling, "is_compiled", lambda kernel, has_gaps, is_single: has_gaps)
    whole, gappy = Block(np.zeros((1, 1))), Block(np.array([[0, np.nan]]))
    assert compiling.is_worthwhile(compiling.PASS, gappy, 1)
    answers = [compiling.is_worthwhile(compiling.PASS, whole, 1e9) for _ in range(20)]
    assert answers == sorted(answers)
    assert 4 < sum(answers) < 16
    assert compiling.is_worthwhile(compiling.RUNS, whole, 1e12)


def test_compiling_ahead_leaves_each_kind_of_pass_on_disk():
    assert compile_ahead()
    for kind in itertools.product((False, True), repeat=2):
        assert compiling.is_compiled(compiling.PASS, *kind)
    assert compiling.is_compiled(compiling.RUNS, True)
    assert compiling.is_compiled(compiling.PASS_WITH_ERRORS, False, True)
