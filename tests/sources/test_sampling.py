import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mixtura._data.dataset import Dataset
from mixtura._data.source import LocalSource
from mixtura._rows import Block

N = 50_000
POSITIONS = np.arange(float(N))[:, None]


def sample_of(rows, edges=(0, N)):
    blocks = tuple(rows[start:stop] for start, stop in itertools.pairwise(edges))
    return Dataset.of(LocalSource(blocks)).sample(1000)


def test_each_tenth_of_a_table_gives_a_tenth_of_the_sample():
    sample = sample_of(Block(POSITIONS))
    shares, _ = np.histogram(sample.X[:, 0], 10, (0, N), weights=sample.row_weights)
    assert_allclose(shares, 100, atol=1)


def test_a_period_in_the_rows_does_not_show_in_the_sample():
    sample = sample_of(Block(POSITIONS))
    assert len(np.unique(sample.X % 50)) == 50


def test_rows_are_drawn_by_weight():
    sample = sample_of(Block(POSITIONS, np.repeat([0.0, 1, 0, 3, 0], N // 5)))
    shares, _ = np.histogram(sample.X[:, 0], 5, (0, N), weights=sample.row_weights)
    assert_allclose(shares, [0, 250, 0, 750, 0], atol=1)


def test_a_class_of_one_row_is_not_missed():
    labels = np.where(np.arange(N) == 31_337, 2, -1).astype(np.int32)
    sample = sample_of(Block(POSITIONS, None, labels))
    assert sample.X[sample.labels == 2].tolist() == [[31_337]]


@pytest.mark.parametrize("weights", [None, np.random.default_rng(0).random(N)], ids=["", "weights"])
def test_the_sample_does_not_depend_on_the_blocks(weights):
    rows = Block(POSITIONS, weights)
    whole, parts = sample_of(rows), sample_of(rows, (0, 0, 1, 777, 777, 40_000, N, N))
    assert_array_equal(parts.X, whole.X)
    assert_allclose(parts.row_weights, whole.row_weights, 1e-12)
