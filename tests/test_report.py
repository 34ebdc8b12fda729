import os
import shutil
from pathlib import Path

import pytest
from support import generated_pairs, write_tsv

MARKUP = '<img src="x.png" onerror="document.title=1"></p><script>alert(1)</script>{{7*7}}&amp;'
QUIET = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium")):
        assert not os.environ.get("TEXTMI_NEEDS_BROWSER"), "the browser test must run here"
        pytest.skip("Chromium is not installed")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        yield browser.new_page()
        browser.close()


def test_in_a_browser(cli, trained, page):
    rows = [*generated_pairs(9, seed=3), (MARKUP, MARKUP), ("bo", "f" * 300)]
    result = cli("report", trained.path, write_tsv("<b>&.tsv", rows), "--json").json
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    address = Path("report.html").resolve().as_uri()
    page.goto(address)
    assert (requests, complaints) == ([address], [])
    assert f"{result['mi_bits']:.2f} bits" in page.inner_text("h1")
    assert page.title().endswith("<b>&.tsv")
    assert MARKUP in page.locator(".source").all_inner_texts()
    assert f"{MARKUP} ∎" in page.locator(".target").all_inner_texts()
    assert page.locator("img, script").count() == 0
    assert page.locator("figure svg").count() == 2  # none of a single band
    assert page.locator(".warning").count() == len(result["warnings"]) > 0
    for width in (360, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_its_size_does_not_follow_the_corpus(cli, trained):
    sizes = []
    for pairs in (1, 1000, 5000):
        assert (
            cli("report", trained.path, write_tsv("p.tsv", generated_pairs(pairs, 5))).status == 0
        )
        sizes.append(Path("report.html").stat().st_size)
    assert sizes[2] < 1.15 * sizes[1]
