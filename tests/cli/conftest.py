import matplotlib  # noqa: F401  With it loaded, the commands draw in this process.
import pytest

from mixtura import Mixture
from mixtura._cli.drawing import Figures


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    """Every command runs in an empty folder of its own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "100")
    return tmp_path


@pytest.fixture
def reports(monkeypatch):
    """Drawing takes most of a small fit's time. This skips it, and keeps the report's options."""
    calls = []

    def record(analysis, table, pictures, path, title, command, seed, id):
        calls.append({"title": title, "command": command, "seed": seed} | vars(analysis))
        path.write_text("report")

    monkeypatch.setattr("mixtura._cli.fit.write_report", record)
    monkeypatch.setattr("mixtura._cli.fit.Subject.of", lambda *_: None)
    figures = Figures(None, {"figure": b"panels", "profile_figure": b"profiles"}, True)
    monkeypatch.setattr("mixtura._cli.drawing._figures", lambda _: figures)
    return calls


@pytest.fixture
def model(here):
    """A mixture that is saved as model.json."""
    covariances = [[[1, 0.5], [0.5, 2]], [[2, -1], [-1, 1]]]
    mixture = Mixture([0.7, 0.3], [[0, 0], [3, 2]], covariances, columns=["a", "b"])
    mixture.save(here / "model.json")
    return mixture
