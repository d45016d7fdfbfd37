"""The report as Chromium shows it."""

import shutil

import pandas as pd
import pytest

import mixtura
from mixtura import GaussianMixture, save_report
from tests.report.support import AWKWARD_NAMES
from tests.support import blobs, mixed_table

PHONE, PAPER, DESK = 360, 672, 1200  # Pixels. Paper is A4 within the page's margins.
TITLE = "</title><script>document.title = 1</script>"
LONG_NAME = "a_name_without_any_spaces_that_is_far_wider_than_the_screen_of_a_phone"
SHAPES = {"1 column": (1, 2), "1 component": (2, 1), "4 columns": (4, 3), "30 columns": (30, 12)}

OVERFLOW = "document.documentElement.scrollWidth - document.documentElement.clientWidth"
SMALLEST_LETTERS = """Math.min(...[...document.querySelectorAll('svg text')].map(text => {
    const {a, b} = text.getScreenCTM();
    return Math.hypot(a, b) * parseFloat(getComputedStyle(text).fontSize);
}))"""
BROKEN_REFERENCES = """[...document.querySelectorAll('use, [clip-path]')].filter(node => {
    const link = node.getAttribute('clip-path') ?? node.getAttribute('xlink:href');
    const target = document.getElementById(link.match(/#(\\w+)/)[1]);
    return target?.closest('svg') !== node.closest('svg');
}).length"""


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no chromium on the PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture(scope="module", params=SHAPES)
def shown(request, browser, tmp_path_factory):
    """The open page, the names of its columns, and what it asked for or complained of."""
    d, K = SHAPES[request.param]
    names = [*AWKWARD_NAMES[:3], LONG_NAME, *AWKWARD_NAMES[3:], *map("x{}".format, range(d))][:d]
    X = pd.DataFrame(blobs(200 * K, d, K, spread=1.5)[0], columns=names)
    path = tmp_path_factory.mktemp("page") / "report.html"
    fit = GaussianMixture(K, covariance_type="diag", random_state=0).fit(X)
    save_report(fit, X, path, title=TITLE)

    page, events = browser.new_page(offline=True), []
    page.on("request", lambda sent: events.append(sent.url))
    page.on("console", lambda message: events.append(message.text))
    page.goto(path.as_uri())
    yield page, names, [event for event in events if event != path.as_uri()]
    page.close()


def test_the_page_is_whole_without_a_network(shown):
    page, _, events = shown
    assert events == []
    assert page.evaluate(BROKEN_REFERENCES) == 0
    assert page.locator("#rows .panels svg").count() == 3


def test_users_text_stays_text(shown):
    page, names, _ = shown
    assert page.title() == page.locator("h1").text_content() == TITLE
    assert page.locator("script, img, th b").count() == 0
    assert set(names) <= set(page.locator("#groups tbody th").all_text_contents())
    for section in ("#groups", "#fit"):
        assert set(names) - {LONG_NAME} <= set(page.locator(f"{section} text").all_text_contents())


@pytest.mark.parametrize(
    ("media", "width"), [("screen", PHONE), ("screen", DESK), ("print", PAPER)]
)
def test_it_fits_and_can_be_read(shown, media, width):
    page, *_ = shown
    page.emulate_media(media=media)
    page.set_viewport_size({"width": width, "height": 800})
    assert page.evaluate(OVERFLOW) == 0
    assert page.evaluate(SMALLEST_LETTERS) > 6.5


def test_a_whole_study_of_typed_columns_fits_a_phone(browser, tmp_path):
    frame, _, types = mixed_table(200)
    X, quick = frame.drop("height", "rating"), {"n_boot": 0}
    model = mixtura.MixtureModel(2, {name: types[name] for name in X.columns}, "V", "normal").fit(X)
    related = {LONG_NAME: frame["height"], AWKWARD_NAMES[1]: frame["rating"].cast(str)}
    found = {
        "covariates": mixtura.relate_covariates(model, X, related, **quick),
        "outcomes": mixtura.relate_outcomes(model, X, related, **quick),
    }
    save_report(model, X, tmp_path / "report.html", clusters=1, **found)
    page = browser.new_page(offline=True, viewport={"width": PHONE, "height": 800})
    page.goto((tmp_path / "report.html").as_uri())
    assert (page.evaluate(OVERFLOW), page.evaluate(BROKEN_REFERENCES)) == (0, 0)
    assert page.evaluate(SMALLEST_LETTERS) > 6.5
    assert page.locator("#relations svg").count() == 1 + len(found["outcomes"].names)
    assert page.locator("script, img, th b, td b").count() == 0


def test_a_components_colour_is_the_same_in_text_and_figures(shown):
    page, *_ = shown
    style = "(nodes, name) => nodes.map(node => getComputedStyle(node)[name])"
    swatches = page.locator("#groups thead .swatch").evaluate_all(style, "color")
    strokes = page.locator("#fit .marginals svg:first-child path").evaluate_all(style, "stroke")
    assert swatches
    assert [stroke for stroke in strokes if stroke in swatches] == swatches
