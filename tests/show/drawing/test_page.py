"""The page, in a real browser."""

import shutil

import numpy as np
import pytest

import graphnn as gn
from tests.show.drawing.pictures import HOSTILE_NAMES, gallery, number

XOR = {"a": [[0, 0], [0, 1], [1, 0], [1, 1]], "z": [[0], [1], [1], [0]]}


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if program is None:
        pytest.skip("These tests need Chromium on the PATH.")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=["--disable-background-networking"])


@pytest.fixture
def show(browser, tmp_path):
    """Opens a drawing's page. The page must raise no error, and ask for no other file."""
    page = browser.new_page(reduced_motion="reduce")
    errors, requests = [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))
    page.on("request", lambda request: requests.append(request.url))

    def open_page(drawing):
        page.goto(drawing.save(tmp_path / "page.html").as_uri())
        return page

    yield open_page
    page.close()
    assert not errors and set(requests) == {(tmp_path / "page.html").as_uri()}


def symbol(page, title):
    return page.locator(".symbol").nth(page.locator(".symbol > title").all_text_contents().index(title))


def visible(page, title):
    return [text.text_content() for text in symbol(page, title).locator("text").all() if text.is_visible()]


def table(page):
    labels, values = (page.locator(f"#numbers {cell}").all_text_contents() for cell in ("th", "td"))
    return dict(zip(labels, map(number, values), strict=True))


def needle(page, title):
    """How full the dial reads, from the needle's angle on screen."""
    turn = symbol(page, title).locator(".needle").evaluate("n => Math.atan2(-n.getCTM().b, n.getCTM().a)")
    return abs(turn) / np.pi


def test_stepping_builds_up_the_sum_over_successors(show):
    page = show(gallery()["mazur"]())
    page.keyboard.press("Home")
    assert visible(page, "h1") == ["s", "o", "h₁", "σ"] and needle(page, "h1") == 0
    page.keyboard.press("ArrowRight")
    assert page.text_content("#words") == "h₁: s = 0.15·0.05 + 0.2·0.1 + 0.35 = 0.378, o = σ(s) = 0.593"
    assert needle(page, "h1") == pytest.approx(0.59327, abs=1e-3) and needle(page, "h2") == 0
    seen = []
    for _ in range(8):
        page.click("#next")
        seen.append(visible(page, "h1")[6:])
    assert seen[4:] == [[], ["A = 0.0554 + …"], ["A = 0.0364"], ["A = 0.0364", "δ = 0.00877"]]
    assert page.text_content("#words").startswith("h₁: A = 0.0554 − 0.019 = 0.0364, δ = A·B")


def test_playing_runs_to_the_end(show):
    page = show(gallery()["baydin"]())
    page.clock.install()
    page.keyboard.press("Space")
    assert page.text_content("#play") == "Pause" and visible(page, "y") == ["y = v₃ − v₄"]
    page.clock.run_for(60_000)
    assert page.text_content("#play") == "Play" and visible(page, "x2")[-1] == "∂y/∂x₂ = 1.716"


def test_rows_and_iterations_agree_with_trace(show):
    net = gn.Network([2, 3, 1], seed=1)
    result = gn.fit(
        net, XOR, method="descent", rate=5, max_iterations=6, keep_parameters=True, progress=False
    )
    page = show(gn.draw(result))
    symbol(page, "o₁[2]").focus()
    page.keyboard.press("Enter")
    assert page.text_content("#derivation") == str(gn.explain(net, net.weights[1][0, 2]))
    for iteration, row in [(0, 1), (3, 3), (6, 2)]:
        page.fill("#iteration", str(iteration))
        page.select_option("#row", str(row))
        feed = {name: values[row] for name, values in XOR.items()} | result.history.parameters[iteration]
        traced, shown = gn.trace(net, feed), table(page)
        expected = [traced.value["s1"][2], traced.value["o1"][2], traced.grad["o1"][2], traced.grad["s1"][2]]
        assert [shown[label] for label in "soAδ"] == pytest.approx(expected, rel=1e-5)
        assert shown["e′ of W₁[1,2]"] == pytest.approx(traced.grad["W1"][1, 2], rel=1e-5)
        assert number(visible(page, "o₁[2]")[-1]) == pytest.approx(expected[3], rel=5e-3)
        assert needle(page, "o₁[2]") == pytest.approx(expected[1], abs=1e-3)
        assert number(page.text_content("#iteration-words")) == pytest.approx(
            result.history[iteration], rel=1e-3
        )


def test_a_node_that_has_no_derivation_says_why(show):
    x = gn.Input("x")
    u = np.sin(x).named("u")
    page = show(gn.draw(gn.grad(u * u, x) * u, {x: 1}, view="nodes"))
    symbol(page, "u").click()
    assert page.text_content("#derivation").startswith("There is no derivation here")


def test_hostile_names_stay_text(show):
    names = [*HOSTILE_NAMES, "<img src=x>", "<!--"]
    inputs = [gn.Input(name) for name in names]
    page = show(gn.draw(gn.Node(lambda *xs: sum(xs), *inputs).named("</title>"), dict.fromkeys(names, 1)))
    for name in names:
        symbol(page, name).click()
        assert page.text_content("#name") == name and visible(page, name)[0] == f"{name} = 1"
    assert page.title() == "Diagram of </title>"
    assert (page.locator("img").count(), page.locator("b").count(), page.locator("script").count()) == (
        0,
        1,
        2,
    )


def test_panning_zooming_and_phone_width(show):
    page = show(gallery()["xor"]())
    page.set_viewport_size({"width": 360, "height": 640})
    before = symbol(page, "o₂").bounding_box()
    page.keyboard.press("+")
    zoomed = symbol(page, "o₂").bounding_box()
    assert zoomed["width"] == pytest.approx(1.4 * before["width"], rel=0.05)
    page.mouse.move(100, 300)
    page.mouse.down()
    page.mouse.move(60, 300)
    page.mouse.up()
    assert symbol(page, "o₂").bounding_box()["x"] == pytest.approx(zoomed["x"] - 40, abs=1)
    page.click("#fit")
    assert symbol(page, "o₂").bounding_box() == pytest.approx(before, abs=0.5)
    symbol(page, "o₂").click()
    assert page.is_visible("#derivation") and page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.parametrize("name", ["mazur", "classifier", "large"])
def test_no_labels_overlap_as_the_browser_measures_them(show, name):
    page = show(gallery()["DIAGRAMS"][name]())
    boxes = page.locator("#stage text:not(.unknown)").evaluate_all(
        "all => all.map(t => [t.getBBox().x, t.getBBox().width, t.y.baseVal[0].value, +t.getAttribute('font-size')])"
    )
    left, width, baseline, size = np.array(boxes).T
    across = (left[:, None] < left + width) & (left < (left + width)[:, None])
    assert (across & (abs(baseline[:, None] - baseline) < 0.9 * size)).sum() == len(boxes)


def test_a_notebook_cell_fits_the_picture_and_plays_the_page(browser):
    drawing = gallery()["mazur"]()
    notebook = browser.new_page()
    notebook.set_content(
        f'<div style="width: 600px">{drawing._repr_html_()}{drawing.html._repr_html_()}</div>'
    )
    picture = notebook.locator("img").bounding_box()
    assert picture["width"] == pytest.approx(600, abs=1)
    assert picture["height"] == pytest.approx(600 * drawing.canvas.height / drawing.canvas.width, abs=1)
    page = notebook.frame_locator("iframe")
    page.locator("#first").click()
    page.locator("#next").click()
    assert page.locator("#words").text_content().startswith("h₁: s = 0.15·0.05")
    assert len(repr(drawing.html)) < 80
    notebook.close()


def test_the_wheel_scrolls_a_notebook_and_zooms_only_with_control(browser):
    notebook = browser.new_page()
    notebook.set_content(f'<div style="height: 3000px">{gallery()["xor"]().html._repr_html_()}</div>')
    diagram = notebook.frame_locator("iframe").locator("#stage > svg")
    diagram.hover()
    whole = diagram.get_attribute("viewBox")
    notebook.mouse.wheel(0, 100)
    notebook.wait_for_function("scrollY > 0")
    assert diagram.get_attribute("viewBox") == whole
    diagram.dispatch_event("wheel", {"deltaY": -100, "ctrlKey": True})
    assert diagram.get_attribute("viewBox") != whole
    notebook.close()
