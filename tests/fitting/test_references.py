"""Against the answers of R's mclust, and against sets with known clusters."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from mixtura import GaussianMixture, GaussianMixtureSearch
from tests.support import reference, reference_rows

pytestmark = pytest.mark.usefixtures("shared")
SMALL_SETS = ["faithful", "iris", "diabetes", "banknote", "acidity"]


@pytest.mark.parametrize("algorithm", ["em", "auto"])
@pytest.mark.parametrize("name", [*SMALL_SETS, "gvhd_positive"])
def test_every_family_converges_where_mclust_does(name, algorithm):
    case = reference("families")[name]
    X = reference_rows(name, case["d"])
    for family, expected in case["fits"].items():
        start = expected["step"]
        model = GaussianMixture(
            case["K"],
            covariance_type=family,
            weights_init=start["weights"],
            means_init=start["means"],
            precisions_init=np.linalg.inv(start["covariances"]),
            algorithm=algorithm,
        ).fit(X)
        lead = model.log_likelihood_ - expected["converged"]["loglik"]
        assert model.n_parameters_ == expected["n_parameters"], family
        assert lead > -1e-3, family
        assert lead < 1e-3 or family == "VVE", family


@pytest.mark.filterwarnings("ignore::mixtura.SelectionWarning")
@pytest.mark.parametrize("name", [*SMALL_SETS, "gvhd_positive"])
def test_search_matches_or_beats_mclust(name):
    case = reference("search")[name]
    X = reference_rows(name, case["d"])
    search = GaussianMixtureSearch(random_state=0).fit(X)
    results = search.results_
    cells = zip(results["covariance_type"], results["n_components"], strict=True)
    ours = dict(zip(cells, results["bic"], strict=True))
    sound = [cell for cell in case["cells"] if cell["smallest"] >= 2 * (case["d"] + 1)]
    matched = [ours[cell["family"], cell["K"]] <= cell["bic"] + 0.1 for cell in sound]
    assert np.mean(matched) >= 0.95
    assert search.bic(X) <= case["chosen"]["bic"] + 0.01


@pytest.mark.parametrize("feature", ["noise", "weighted", "labelled", "missing"])
def test_real_rows_reach_the_reference(feature):
    case = reference("extras")[feature]
    model = GaussianMixture(
        case["K"],
        covariance_type=case["family"],
        noise=case.get("noise_density", False),
        random_state=0,
    )
    X = reference_rows(case["data"], case["d"])
    model.fit(X, sample_weight=case.get("sample_weight"), labels=case.get("labels"))
    assert model.log_likelihood_ > case["loglik"] - 0.01
    assert not model.degenerate_.any()


@pytest.mark.parametrize("name", ["a1", "a2", "r15", "s1", "s2", "unbalance"])
def test_known_clusters_are_found(shared, name):
    X = np.loadtxt(shared / "clusters" / f"{name}.data.gz")
    truth = np.loadtxt(shared / "clusters" / f"{name}.labels0.gz")
    centres = [X[truth == k].mean(axis=0) for k in np.unique(truth)]
    distances = cdist(GaussianMixture(len(centres), random_state=0).fit(X).means_, centres)
    assert len(set(distances.argmin(axis=0))) == len(set(distances.argmin(axis=1))) == len(centres)
