"""The manual's code runs, prints what it says, and its links lead somewhere."""

import doctest
import inspect
import re

import pytest

import mixtura
from tests.support import ROOT

PAGES = [ROOT / "CHANGELOG.md", ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
REFERENCE = (ROOT / "docs" / "api.md").read_text("utf-8")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.usefixtures("scratch")
@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_the_examples_run_and_their_assertions_hold(page):
    exec("\n".join(blocks(page, "python")), {})


@pytest.mark.usefixtures("scratch")
def test_the_worked_analysis_prints_what_it_shows():
    failed, attempted = doctest.testfile(
        str(ROOT / "docs" / "analysis.md"), False, encoding="utf-8"
    )
    assert attempted
    assert not failed


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), anchor


def test_every_public_name_is_in_the_reference():
    assert set(mixtura.__all__) <= set(re.findall(r"`(\w+)", REFERENCE))


def test_the_reference_has_the_true_signatures():
    def signature(function):
        own = inspect.signature(function).parameters.values()
        bare = inspect.Signature([each.replace(annotation=each.empty) for each in own])
        return str(bare).replace("'", '"')

    design = "sample_weight=None, strata=None, psu=None, labels=None, errors=None"
    text = " ".join(REFERENCE.replace("…", design).split())
    # The figures' keywords stand in a column of their own.
    calls = re.findall(r"`(?!plot_|save_animation)(\w+)(\([^`]*\))`", text)
    shown = {name: arguments for name, arguments in calls if name in mixtura.__all__}
    assert len(shown) > 20
    assert shown == {name: signature(getattr(mixtura, name)) for name in shown}
