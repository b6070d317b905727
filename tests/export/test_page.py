"""The report page says what is so, and opens in a browser as it should."""

import base64
import html
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest

import fastml
from fastml import export_report
from tests.samples import houses

HOSTILE = "<script>alert(1)</script>&\"'{{7*7}}$^$"
LONG = "Ｗ城市" + "x" * 200


def tables(seed):
    frame, price, grade = houses(seed)
    frame = frame.assign(city=frame.city.replace({frame.city[0]: HOSTILE + "\x01"}))
    frame = frame.rename(columns={"area": HOSTILE, "rooms": LONG}).drop(columns=["heating", "lift"])
    return frame, price, np.where(grade == "top", "<img src=x>", grade)


def text_of(page):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())


def test_the_page_has_the_scores_the_drift_and_its_doubts(pyplot):
    rng = np.random.default_rng(0)
    old = {"x": np.arange(1000), "town": ["a", "b"] * 500}
    new = {
        "x": np.append(np.arange(1000), np.arange(900, 1000).repeat(10)),
        "town": [*"abab"] * 450 + ["zz"] * 200,
    }
    y, later = rng.choice(["no", "yes"], 1000), rng.choice(["no", "yes", "maybe"], 2000)
    model = fastml.TreeClassifier(max_depth=1, min_gain=1e-9).fit(old, y)
    text = text_of(export_report(model, new, later, training=(old, y)))
    stability = 9 * 0.05 * np.log(2) + 0.45 * np.log(5.5)
    assert f"x {stability:.3f} large shift" in text and "10% zz" in text
    assert "'maybe', which the model never saw" in text and "max_depth 1" in text
    assert not pyplot.get_fignums()
    with pytest.raises(ValueError, match="training rows.*lacks the column 'town'"):
        export_report(model, old, y, training=({"x": old["x"]}, y))


def test_a_term_and_the_shares_beside_it_are_of_one_class(pyplot):
    x = np.linspace(-2, 2, 600)
    y = np.where(x + 1.5 > np.random.default_rng(0).logistic(size=600), "good", "bad")
    page = export_report(fastml.AdditiveClassifier().fit({"x": x}, y), {"x": x}, y)
    *_, term, shares = (
        base64.b64decode(svg).decode() for svg in re.findall('base64,([^"]*)', page)
    )
    assert "is good" in term and "share of class good" in shares


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with api.sync_playwright() as playwright:
        yield (opened := playwright.chromium.launch(executable_path=path))
        opened.close()


_CUT_OFF = """() => [...document.querySelectorAll("body *")].filter(element =>
    element.getBoundingClientRect().right > window.innerWidth + 1
    || (element.tagName == "IMG" && !element.naturalWidth)).map(element => element.tagName)"""
_TEXT_OUTSIDE = """() => [...document.querySelectorAll("text")].filter(text => {
    const own = text.getBoundingClientRect(), frame = text.closest("svg").getBoundingClientRect();
    return own.left < frame.left - 2 || own.right > frame.right + 2
        || own.top < frame.top - 2 || own.bottom > frame.bottom + 2;
}).map(text => text.textContent)"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        fastml.AdditiveRegressor(family="gamma", pairs=[(0, 1)], shapes={LONG: "up"}),
        fastml.AdditiveClassifier(),
        fastml.LogisticRegression(l1_ratio=1),
        fastml.Ridge(),
        fastml.TreeClassifier(),
        fastml.OneVsRestTreeClassifier(),
        fastml.ForestRegressor(5),
    ],
    ids=lambda model: type(model).__name__,
)
def test_it_opens_whole_and_users_text_stays_text(model, browser, tmp_path, pyplot):
    frame, price, grade = tables(0)
    y = grade if hasattr(model, "costs") else price
    content = export_report(
        model.fit(frame[:200], y[:200]), frame[200:], y[200:], training=(frame[:200], y[:200])
    )
    (path := tmp_path / "report.html").write_text(content, encoding="utf-8")
    page, events = browser.new_page(viewport={"width": 1280, "height": 800}), []
    for name in "pageerror", "console", "dialog":
        page.on(name, lambda event: events.append(event))
    page.on(
        "request", lambda request: request.url.startswith("data:") or events.append(request.url)
    )
    page.goto(path.as_uri())
    assert events == [path.as_uri()]
    assert page.evaluate(_CUT_OFF) == []
    assert HOSTILE in page.inner_text("body") and not page.locator("script").count()
    pictures = [base64.b64decode(each) for each in re.findall('base64,([^"]*)', content)]
    assert len(pictures) > 1
    for picture in pictures:
        assert not [each for each in ElementTree.fromstring(picture).iter() if "script" in each.tag]
    page.set_content("".join(picture.decode()[picture.index(b"<svg") :] for picture in pictures))
    assert page.evaluate(_TEXT_OUTSIDE) == []
