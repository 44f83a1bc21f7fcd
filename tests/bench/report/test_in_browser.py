"""The page, in Chromium or Chrome."""

import os
import shutil
from types import SimpleNamespace

import pytest
from playwright.sync_api import sync_playwright

BROWSERS = ["chromium", "chromium-browser", "google-chrome"]
TITLES = ["Change from the baseline", "Sync against async", "Roofline", "Peers", "Variant against variant"]


@pytest.fixture(scope="module")
def shown(written):
    names = [os.environ["VKILN_BROWSER"]] if os.environ.get("VKILN_BROWSER") else BROWSERS
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"No browser is on the path (tried {', '.join(names)}). Install one, or set VKILN_BROWSER.")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program, args=["--disable-gpu", "--disable-quic"]
        )
        page, requests, messages = browser.new_page(), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: messages.append(message.text))
        page.goto((written.folder / "report.html").as_uri())
        yield SimpleNamespace(page=page, requests=requests, messages=messages)
        browser.close()


def test_it_needs_nothing_else(shown):
    assert (shown.requests, shown.messages) == ([shown.page.url], [])


def test_each_link_leads_to_its_section(shown):
    for title in TITLES:
        shown.page.get_by_role("link", name=title).click()
        assert shown.page.locator(":target h2").inner_text() == title


def test_the_charts_show_the_results(shown):
    charts = shown.page.locator("figure svg").all()
    assert len(charts) == 4
    assert all(chart.bounding_box()["width"] > 300 for chart in charts)
    assert "vkiln, async, depth 2" in shown.page.locator(".dispatch").text_content()
    assert "10.0 TFLOP/s" in shown.page.locator(".roofline").text_content()
    assert shown.page.locator(".roofline title", has_text="case=plain: 5.0").count() == 1
    fast, slow = (bar.bounding_box()["width"] for bar in shown.page.locator("#variants .bars i").all())
    assert fast / slow == pytest.approx(0.5, abs=0.02)


def test_a_regression_lies_right_of_the_threshold(shown):
    assert "1 slower" in shown.page.locator("#change .failed").inner_text()
    band, point = (shown.page.locator(f"tr.slower .{part}").bounding_box() for part in ("band", "point"))
    assert point["x"] > band["x"] + band["width"]


def test_a_table_unfolds(shown):
    cell = shown.page.locator("#roofline td", has_text="50%")
    assert not cell.is_visible()
    shown.page.locator("#roofline summary").click()
    assert cell.is_visible()


def test_users_text_stays_text(shown, written):
    assert shown.page.locator("#x, script").count() == 0
    for place in ["h1", "#change", "#variants", "#figures", ".dispatch svg", ".roofline svg", "footer"]:
        assert written.odd in shown.page.locator(place).text_content(), place


def test_it_fits_a_phone(shown):
    size = shown.page.viewport_size
    shown.page.set_viewport_size({"width": 380, "height": 700})
    width = shown.page.evaluate("document.documentElement.scrollWidth")
    change = shown.page.locator("tr.slower td.number").last.bounding_box()
    shown.page.set_viewport_size(size)
    assert width <= 380
    assert change["x"] + change["width"] <= 380
