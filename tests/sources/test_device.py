import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mixtura import GaussianMixture, GaussianMixtureSearch, Mixture
from mixtura._model.mixture import density_of
from mixtura._rows import Block
from tests import textbook
from tests.sources.routes import assert_same_fit, clean, real
from tests.support import blobs

torch = pytest.importorskip("torch")

from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402

from mixtura._engine.tensors import TensorRows, TensorTerms, expect, sums  # noqa: E402
from mixtura._sources import device as placement  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
no_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=no_gpu)])
def device(request):
    return request.param


def five_steps(family="full", K=3, **options):
    options |= {"algorithm": "em", "max_iter": 5, "tol": 0, "random_state": 0}
    return GaussianMixture(K, covariance_type=family, **options)


@pytest.mark.parametrize("family", ["full", "tied", "diag", "spherical"])
def test_a_device_gives_the_compiled_result(device, family, monkeypatch):
    for limit in ("_CPU_ENTRIES", "_GPU_ENTRIES"):  # Several blocks, the last of them short.
        monkeypatch.setattr(placement, limit, 2500)
    rows = real()
    found = five_steps(family, noise=True, device=device).fit(rows.X, **rows.roles())
    expected = five_steps(family, noise=True).fit(rows.X, **rows.roles())
    assert_same_fit(found, expected)
    assert isinstance(found.predict(rows.X), np.ndarray)
    assert_allclose(found.predict_proba(rows.X), expected.predict_proba(rows.X), atol=1e-9)


def test_scores_are_the_textbook_ones_for_any_pattern_of_gaps(device):
    X = blobs(400, d=5)[0]
    model = five_steps(device=device).fit(X)
    X[np.random.default_rng(0).random(X.shape) < 0.5] = np.nan
    assert np.isnan(X).all(axis=1).any()
    parameters = model.weights_, model.means_, model.covariances_
    responsibilities, log_likelihood = textbook.e_step(X, parameters)
    assert_allclose(model.predict_proba(X), responsibilities, atol=1e-10)
    assert_allclose(model.score_samples(X).sum(), log_likelihood, 1e-12)


def test_one_column_with_gaps(device):
    X = real().X[:, 1:2]
    assert_same_fit(five_steps(device=device).fit(X), five_steps().fit(X))


def test_long_blocks_are_summed_in_strips(device):
    X = blobs(20_000, d=2, K=2, spread=2)[0]
    assert_same_fit(five_steps(K=2, device=device).fit(X), five_steps(K=2).fit(X))


@pytest.mark.parametrize("precision", ["highest", "medium"])
def test_float32_far_from_the_origin_loses_nothing(device, precision):
    """With raw moments in float32, a variance of 1 at 100,000 would have no correct digit."""
    X = (np.random.default_rng(0).normal(size=(20_000, 3)) + 1e5).astype(np.float32)
    torch.set_float32_matmul_precision(precision)  # "medium" allows TF32 and bfloat16.
    try:
        found = GaussianMixture().fit(torch.tensor(X, device=device))
    finally:
        torch.set_float32_matmul_precision("highest")
    assert_allclose(found.means_[0], X.mean(axis=0, dtype=np.float64), 1e-13)
    assert_allclose(found.covariances_[0], np.cov(X.T.astype(np.float64), bias=True), atol=1e-9)


def test_a_tensor_gets_tensors_back(device):
    X = torch.tensor(clean().X, device=device, requires_grad=True)
    model, expected = five_steps().fit(X), five_steps().fit(clean().X)
    for method in ("predict", "predict_proba", "score_samples"):
        found = getattr(model, method)(X)
        assert found.device == X.device
        assert_allclose(found.cpu().numpy(), getattr(expected, method)(clean().X), atol=1e-9)


@pytest.mark.parametrize("dtype", [torch.int32, torch.float16, torch.bfloat16])
def test_narrow_types(device, dtype):
    X = torch.tensor(10 * clean().X, device=device).to(dtype)
    assert_same_fit(five_steps().fit(X), five_steps().fit(X.cpu().double().numpy()))


def test_reversed_and_read_only_rows(device):
    X = clean().X[::-1]
    X.flags.writeable = False
    assert_same_fit(five_steps(device=device).fit(X), five_steps().fit(X))


def test_rows_of_no_weight_may_hold_anything(device):
    X, weights = np.vstack([clean().X, [[np.inf, np.nan, 1e300]]]), np.append(np.ones(900), 0)
    found = five_steps(device=device).fit(X, sample_weight=weights)
    assert_same_fit(found, five_steps().fit(X, sample_weight=weights))


def test_a_row_absurdly_far_away_still_gets_a_component(device):
    model, far = five_steps(device=device).fit(clean().X), [[1e200, -1e200, 0]]
    assert_allclose(model.predict_proba(far).sum(), 1)
    assert_array_equal(model.score_samples(far), model.mixture_.logpdf(far))


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.sizes = []

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **(options or {}))
        if isinstance(result, torch.Tensor) and not function.is_view:
            self.sizes.append(result.numel())
        return result


def test_a_pass_makes_nothing_as_long_as_the_data(device, monkeypatch):
    for limit in ("_CPU_ENTRIES", "_GPU_ENTRIES"):
        monkeypatch.setattr(placement, limit, 10_000)
    model = Mixture(np.full(4, 0.25), np.eye(4)[:, :2], [np.eye(2)] * 4)
    source = placement.TorchSource.of(Block(model.sample(30_000, 0)[0]), device, None)
    with Recorder() as recorder:
        source.expect(*density_of(model))
    assert max(recorder.sizes) == 10_000


@pytest.mark.parametrize("height", [1, 3])
def test_the_pass_never_reads_a_value_from_the_device_or_leaves_it(height):
    """Meta tensors have no values, and do not mix with the CPU's."""

    def meta(*shape, dtype=torch.float64):
        return torch.empty(shape, dtype=dtype, device="meta")

    n = 20_000
    rows = TensorRows(meta(n, 3, dtype=torch.float32), meta(n), meta(n, dtype=torch.int32), 2)
    terms = TensorTerms(meta(5), meta(4, 3), meta(4, height, 3), meta(3))
    totals = sums(rows, terms, meta(4, 3), height)
    assert [total.shape for total in totals] == [(7,), (4, 3), (4, height, 3)]
    assert {(total.device.type, total.dtype) for total in totals} == {("meta", torch.float64)}
    assert expect(rows, terms).responsibilities.shape == (n, 5)


def test_the_rows_are_moved_once(device, monkeypatch):
    moves, move = [], placement._moved
    monkeypatch.setattr(
        placement, "_moved", lambda X, *rest: moves.append(len(X)) or move(X, *rest)
    )
    five_steps(device=device).fit_predict(clean().X)
    assert moves == [900]


@pytest.mark.parametrize("name", ["gpu", "cuda:99", "meta", 1.5])
def test_a_device_that_cannot_be_used_is_named(name):
    with pytest.raises(ValueError, match=f"on the device '{name}'"):
        GaussianMixture(device=name).fit(clean().X)


def test_infinity_is_refused_in_a_prediction():
    with pytest.raises(ValueError, match="infinity"):
        five_steps().fit(clean().X).predict(torch.full((1, 3), torch.inf))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_wide_search_says_that_it_left_out_factors():
    X = np.random.default_rng(0).normal(size=(60, 32))
    search = GaussianMixtureSearch(1, device="cpu").fit(X)
    assert "factor" not in search.results_["covariance_type"]
    assert any("left out factors" in note and "device" in note for note in search.notes_)
