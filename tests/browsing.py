"""Opening natimg's pages in a real browser."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

LAPTOP, PHONE = {"width": 1280, "height": 720}, {"width": 375, "height": 667}


@contextmanager
def opened(path, viewport=LAPTOP, address="", **options):
    """On leaving, it checks that the page had no error and asked for no other file."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("there is no chromium")
    complaints, url = [], Path(path).resolve().as_uri()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport=viewport, offline=True, **options)
        page.on("pageerror", complaints.append)
        page.on("console", lambda message: complaints.append(message.text))
        page.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda asked: asked.url.startswith(url) or complaints.append(asked.url))
        page.goto(url + address)
        yield page
    assert not complaints


def go_to(page, address):
    """It returns once the page has drawn that view."""
    page.evaluate(
        """address => new Promise(done => {
            if (location.hash === address) return done();
            addEventListener("hashchange", () => setTimeout(done), { once: true });
            location.hash = address;
        })""",
        address,
    )


def assert_looks_whole(page, name):
    """With NATIMG_SCREENSHOTS set to a folder, it also leaves a picture there."""
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), name
    page.evaluate("Promise.all([...document.images].map(image => image.decode()))")
    for view in page.locator("#unit:visible, #units:visible").all_inner_texts():
        assert not {"undefined", "NaN", "null"} & set(view.split()), name
    if folder := os.environ.get("NATIMG_SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"), full_page=True)


def walk_down_the_layers(path, depth, name):
    """From the top layer's first unit to a filter, by links, on a phone. Gives the top's text."""
    with opened(path, PHONE) as page:
        assert_looks_whole(page, f"{name}-overview")
        page.get_by_role("link", name=f"Layer {depth}, unit 0", exact=True).click()
        texts = []
        for number in range(depth, 0, -1):
            expect(page.locator("#unit h2")).to_contain_text(f"Layer {number}, unit")
            assert_looks_whole(page, f"{name}-layer-{number}")
            texts.append(page.locator("#unit").inner_text())
            if number > 1:
                page.locator(f"#unit .tiles a[href^='#unit-{number - 1}-']").first.click()
    return texts[0]
