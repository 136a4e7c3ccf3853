"""The page, in a real browser."""

import itertools
import shutil

import pytest
import scenes
from playwright.sync_api import sync_playwright

CHROMIUM = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on the PATH")
PROJECTOR, PHONE = {"width": 1280, "height": 720}, {"width": 360, "height": 740}


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser):
    """Opens some HTML, which must raise no error and fetch nothing."""
    faults, pages = [], []

    def visit(html, viewport=PROJECTOR, **options):
        pages.append(page := browser.new_page(viewport=viewport, offline=True, **options))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: faults.append(request.url))
        page.set_content(html)
        return page

    yield visit
    for page in pages:
        page.close()
    assert faults == []


def current(page):
    return " ".join(page.locator(".mg-step:visible").inner_text().split())


def test_stepping_through_the_neuron(visit):
    page = visit(scenes.neuron()[0].to_html())
    assert page.locator(".mg-box .mg-value:visible").count() == 3  # x, w and p
    page.click("[data-go=next]")
    assert current(page) == "y = x @ w = 0.6"
    assert page.locator(".mg-edge.mg-lit").count() == 2
    assert page.locator(".mg-box .mg-grad:visible").count() == 0
    page.keyboard.press("End")
    page.keyboard.press("ArrowLeft")
    assert current(page) == "q = σ(y) ∂L/∂y = ∂L/∂q × q(1 − q) = −1.549 × 0.2288 = −0.3543"
    assert page.locator(".mg-edge.mg-lit").count() == 1
    assert page.locator(".mg-box.mg-lit .mg-grad").text_content() == "∂ −0.3543"
    page.locator(".mg-box", has_text="q = σ(y)").click()
    assert current(page).startswith("q is used 2 times")
    page.click("[data-go=first]")
    page.keyboard.press("ArrowLeft")
    assert page.inner_text(".mg-count") == "Forward 1/9"


SCENES = [scenes.neuron, scenes.shared, scenes.network, scenes.long_loop]


@pytest.mark.parametrize("scene", [*SCENES, lambda: scenes.named("重み" * 30)])
def test_labels_fit_their_boxes_and_no_boxes_overlap(visit, scene):
    page = visit(scene()[0].to_html())
    page.keyboard.press("End")
    boxes = page.evaluate(
        """[...document.querySelectorAll(".mg-box")].map(box =>
            [...box.querySelectorAll("rect, text")].map(e => e.getBoundingClientRect().toJSON()))"""
    )
    for frame, *labels in boxes:
        for label in labels:
            assert frame["left"] < label["left"] and label["right"] < frame["right"]
            assert frame["top"] <= label["top"] and label["bottom"] <= frame["bottom"]
    for (a, *_), (b, *_) in itertools.combinations(boxes, 2):
        sides = [(a, b), (b, a)]
        assert any(p["left"] > q["right"] or p["top"] > q["bottom"] for p, q in sides)


@pytest.mark.parametrize("viewport", [PROJECTOR, PHONE])
def test_the_current_step_stays_in_view(visit, viewport):
    page = visit(scenes.network()[0].to_html(), viewport)
    for _ in range(24):
        page.keyboard.press("ArrowRight")
        for selector in (".mg-box.mg-lit", "[data-go=next]"):
            box = page.locator(selector).bounding_box()
            assert 0 <= box["x"] <= viewport["width"] - box["width"]
            assert 0 <= box["y"] <= viewport["height"] - box["height"]
    assert page.evaluate("document.documentElement.scrollWidth") == viewport["width"]


def test_light_and_dark(visit):
    page = visit(scenes.shared()[0].to_html(), color_scheme="dark")
    paper = "getComputedStyle(document.querySelector('.minigrad')).backgroundColor"
    assert page.evaluate(paper) == "rgb(21, 24, 30)"
    page.click("[data-go=theme]")
    assert page.evaluate(paper) == "rgb(255, 255, 255)"


def test_several_on_one_page_step_apart(visit):
    page = visit("".join(scene()[0]._repr_html_() for scene in SCENES[:2]))
    page.locator("[data-go=next]").nth(1).click()
    page.keyboard.press("ArrowRight")
    assert page.locator(".mg-count").all_inner_texts() == ["Forward 1/9", "Forward 3/5"]


def test_a_name_is_never_markup(visit):
    page = visit(scenes.named(scenes.HOSTILE)[0].to_html())
    assert page.locator("img").count() == 0 and page.locator("script").count() == 1
    assert '</script><img src=x onerror="window.hacked=1">' in current(page)
