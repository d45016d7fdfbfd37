import multiprocessing
import os
import shutil
import signal
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from mixtura import BayesianGaussianMixture, GaussianMixture, GaussianMixtureSearch
from mixtura._batch import flat
from mixtura._data.source import LocalSource
from mixtura._model.mixture import Mixture, density_of
from mixtura._rows import Block
from mixtura._sources.checkpoint import checkpointed
from tests.sources import routes
from tests.sources.routes import assert_same_fit, real
from tests.support import blobs

X = blobs(20_000, d=2, spread=1.5)[0]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "progress"


class Passes:
    """Counts the passes over every row of X, and sends this process a signal in one of them."""

    def __init__(self, stop_in=None, stop_with=signal.SIGINT):
        self.count, self.stop_in, self.stop_with = 0, stop_in, stop_with

    def of(self, estimator, rows=X):
        expect = LocalSource.expect

        def counted(source, *arguments, **options):
            if len(source.blocks[0]) == len(rows):
                self.count += 1
                if self.count == self.stop_in:
                    signal.raise_signal(self.stop_with)
            return expect(source, *arguments, **options)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(LocalSource, "expect", counted)
            return estimator.fit(rows)


def interrupt(estimator, rows=X):
    """Ctrl-C in the fourth pass."""
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            Passes(stop_in=4).of(estimator, rows)
    finally:
        signal.signal(signal.SIGINT, handler)


def gaussian(**options):
    return GaussianMixture(3, **{"random_state": 0} | options)


def search(**options):
    return GaussianMixtureSearch([3, 4], ["EII", "VVV"], random_state=0, **options)


def bayesian(**options):
    return BayesianGaussianMixture(3, random_state=0, **options)


@pytest.mark.parametrize("make", [gaussian, search, bayesian])
def test_after_ctrl_c_only_the_remaining_passes_are_made(make, path):
    whole, rest = Passes(), Passes()
    expected = whole.of(make(checkpoint=path))
    assert_same_fit(expected, make().fit(X), tolerance=0)
    interrupt(make(checkpoint=path))
    assert_same_fit(rest.of(make(checkpoint=path)), expected, tolerance=0)
    assert rest.count == whole.count - 3
    assert not os.listdir(path.parent)


def fit_until_killed(path):
    Passes(stop_in=4, stop_with=signal.SIGKILL).of(gaussian(checkpoint=path))


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="there is no SIGKILL")
def test_after_a_kill_another_process_resumes(path):
    child = multiprocessing.get_context("spawn").Process(target=fit_until_killed, args=[path])
    child.start()
    child.join()
    assert child.exitcode == -signal.SIGKILL
    whole, rest = Passes(), Passes()
    assert_same_fit(rest.of(gaussian(checkpoint=path)), whole.of(gaussian()), tolerance=0)
    assert rest.count == whole.count - 3
    assert not os.listdir(path.parent)


def test_a_fit_without_a_seed_takes_one_from_the_file(path):
    interrupt(gaussian(random_state=None, checkpoint=path))
    copy = shutil.copy(path, path.with_name("copy"))
    first, second = (gaussian(random_state=None, checkpoint=file).fit(X) for file in (path, copy))
    assert_same_fit(first, second, tolerance=0)


@pytest.mark.parametrize(
    "change",
    [{"random_state": 1}, {"covariance_type": "EEV"}, {"reg_covar": 1e-5}, {"noise": True}],
)
def test_other_settings_get_their_own_result(change, path):
    interrupt(gaussian(checkpoint=path))
    assert_same_fit(gaussian(checkpoint=path, **change).fit(X), gaussian(**change).fit(X), 0)


def test_one_changed_cell_gets_its_own_result(path):
    interrupt(gaussian(checkpoint=path))
    changed = X.copy()
    changed[12_345, 1] += 0.01
    assert_same_fit(gaussian(checkpoint=path).fit(changed), gaussian().fit(changed), tolerance=0)


RISING = np.array([[0.0, 0], [1, 1]])


@pytest.mark.parametrize(
    "other",
    [
        Block(np.array([[0.0, 1], [1, 0]])),  # Its sums and squares are the same.
        Block(RISING, np.array([1.0, 2])),
        Block(RISING, None, np.array([0, -1], np.int32)),
    ],
    ids=["cells", "weights", "labels"],
)
def test_the_very_same_pass_over_other_rows_is_not_replayed(other, path):
    density = density_of(Mixture([0.5, 0.5], np.zeros((2, 2)), [[[1, 0.5], [0.5, 1]]] * 2))

    def passes(source):
        return [flat(source.expect(*density, statistics)) for statistics in (False, True)][1]

    def interrupted():
        with checkpointed(LocalSource.of(Block(RISING)), path) as source:
            passes(source)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    with checkpointed(LocalSource.of(other), path) as source:
        assert np.array_equal(passes(source), passes(LocalSource.of(other)))


@pytest.mark.parametrize("route", [routes.memmap, routes.dask_array, routes.tensor])
def test_any_source_can_keep_one(route, path):
    rows, roles = route(real(), path.parent)
    found = gaussian(noise=True, checkpoint=path).fit(rows, **roles)
    assert_same_fit(found, gaussian(noise=True).fit(real().X, **real().roles()))


def write_text(path):
    path.write_text("a,b\n1,2\n")


def write_database(path):
    with closing(sqlite3.connect(path)) as database:
        database.execute("CREATE TABLE accounts (name)")


def write_one_byte(path):
    path.write_text("1")


@pytest.mark.parametrize("write", [write_text, write_database, write_one_byte])
def test_another_kind_of_file_is_left_as_it_was(write, path):
    write(path)
    before = path.read_bytes()
    with pytest.raises(ValueError, match="choose another file"):
        gaussian(checkpoint=path).fit(X)
    assert path.read_bytes() == before


@pytest.mark.parametrize("name", [".", "absent/progress"])
def test_a_place_where_no_file_can_be(name, tmp_path):
    with pytest.raises(ValueError, match="Cannot keep a checkpoint"):
        gaussian(checkpoint=tmp_path / name).fit(X)


def test_a_file_in_use_by_another_fit_is_refused(path):
    with checkpointed(LocalSource.of(Block(X)), path), pytest.raises(ValueError, match="locked"):
        gaussian(checkpoint=path).fit(X)


def test_a_refused_fit_leaves_no_file_and_destroys_no_progress(path):
    with pytest.raises(ValueError, match="ask for fewer"):
        gaussian(checkpoint=path).fit(X[:2])
    assert not path.exists()
    interrupt(gaussian(checkpoint=path))
    with pytest.raises(ValueError, match="ask for fewer"):
        gaussian(checkpoint=path).fit(X[:2])
    assert path.exists()
