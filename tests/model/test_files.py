import json
from pathlib import Path

import pandas as pd
import pytest
from scipy.stats import norm

from mixtura import Mixture, Noise, load
from mixtura._model.document import VERSION
from tests.model.test_mixture import random_mixture

SAVED = Path(__file__).parent / "saved"


@pytest.mark.parametrize("diagonal", [False, True])
def test_the_round_trip_is_exact(tmp_path, diagonal):
    mixture = random_mixture(0, diagonal=diagonal, noise=True)
    mixture.save(tmp_path / "model.json")
    loaded = load(tmp_path / "model.json")
    assert loaded == mixture
    assert (loaded.covariances == mixture.covariances).all()
    assert [path.name for path in tmp_path.iterdir()] == ["model.json"]


def test_files_of_version_1_open_whole():
    assert load(SAVED / "version-1.json") == Mixture(
        [0.6, 0.3],
        [[1.5, -2], [0.1, 1e9]],
        [[[2, 0.3], [0.3, 1]], [[1 / 3, 0], [0, 4e-7]]],
        columns=["키", "weight, kg"],
        classes=["wren", None],
        noise=Noise(0.1, [-5, -10], [5, 2e9]),
    )
    covariances = load(SAVED / "version-1-diagonal.json").covariances
    assert covariances.tolist() == [[[1, 0], [0, 2]], [[3, 0], [0, 4]]]


def test_a_file_of_version_3_opens_with_its_schema():
    saved = load(SAVED / "version-3.json")
    row = pd.DataFrame({"bill": ["1,5 mm"], "age": [-9], "job": [2], "news": [None]})
    each = [0.75 * norm.pdf(1.5) * 0.1 * 0.5, 0.25 * norm.pdf(1.5, 2) * 0.5 * 0.75]
    assert saved.pdf(row)[0] == pytest.approx(sum(each))


def test_every_version_has_a_saved_file():
    versions = {json.loads(path.read_bytes())["format_version"] for path in SAVED.iterdir()}
    assert versions == set(range(1, VERSION + 1))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\n}", "", "not valid JSON"),
        ("mixtura.mixture", "other", "not a mixtura model"),
        ('"format_version": 1', '"format_version": 99', "upgrade mixtura"),
        ('"means"', '"centres"', '"means" is missing'),
        ("0.6", "0.5", "sum to 1"),
        ("1.5", '"x"', "means must be a rectangular array of numbers"),
        ('"low"', '"bottom"', "noise"),
    ],
)
def test_damage_is_named(tmp_path, old, new, message):
    text = (SAVED / "version-1.json").read_text(encoding="utf-8")
    (tmp_path / "model.json").write_text(text.replace(old, new), encoding="utf-8")
    with pytest.raises(ValueError, match=message):
        load(tmp_path / "model.json")
