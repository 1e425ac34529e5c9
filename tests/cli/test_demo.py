"""The demo, and its report as a newcomer uses it in a browser."""

import csv
import json

import pytest
from playwright.sync_api import expect

from browsing import LAPTOP, PHONE, assert_looks_whole, go_to, opened
from drafting import drafting
from natimg._cli.main import main


@pytest.fixture(scope="module")
def folder(tmp_path_factory, pytestconfig):
    folder = tmp_path_factory.mktemp("demo")
    with drafting(pytestconfig, is_drawn=True):
        assert main(["demo", "--out", str(folder), "--quiet"]) == 0
    return folder


@pytest.fixture(scope="module")
def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def column(folder, layer, name):
    with (folder / "units.csv").open() as file:
        return [float(row[name]) for row in csv.DictReader(file) if row["layer"] == str(layer)]


def test_the_fit_is_healthy(folder, summary, capsys):
    assert summary["gabor_r_squared"] > 0.6 and summary["layer2_error"] < 0.3
    assert summary["pooled_angle"] < 0.6 * summary["pooled_angle_chance"]
    assert summary["thresholds_negative"] and summary["layer3_active"] < 0.35
    assert summary["layer2_copies"] == 0 and (folder / "filters.png").stat().st_size
    assert main(["info", str(folder / "model.npz")]) == 0
    shown = capsys.readouterr().out
    assert all(text in shown for text in ("16 x 16", "instruction set", "held out error"))


def test_from_the_first_screen_to_a_unit_and_the_scores(folder, summary):
    with opened(folder / "report.html", address="#overview") as page:
        for part in ("header", "#health", "#against-the-paper", "#against-the-cortex"):
            expect(page.locator(part)).to_be_in_viewport(ratio=1)
        expect(page.locator("#health")).to_contain_text("Healthy")

        page.get_by_role("link", name="Layer 3, unit 4", exact=True).click()
        expect(page.locator("#unit h2")).to_have_text("Layer 3, unit 4")
        expect(page.locator("#unit svg[aria-label^='Response against']")).to_have_count(7)
        for name in ("Its best stimulus", "Its best images", "Where the unit responds"):
            expect(page.get_by_alt_text(name, exact=True)).to_be_visible()
        gini = page.locator("#unit dl div", has_text="Gini index").locator("dd").inner_text()
        assert float(gini) == pytest.approx(column(folder, 3, "gini")[4], abs=1e-3)

        page.locator("#unit .tiles a[href^='#unit-2-']").first.click()
        expect(page.locator("#unit h2")).to_contain_text("Layer 2")
        page.locator("#unit a[href='#unit-3-4']").click()
        page.reload()
        expect(page.locator("#unit h2")).to_have_text("Layer 3, unit 4")
        page.go_back()
        expect(page.locator("#unit h2")).to_contain_text("Layer 2")

        page.get_by_role("link", name="Overview").click()
        page.get_by_role("link", name="The table of scores").click()
        row = page.locator("#cortex tr", has_text="Circular variance").locator(".score")
        scores = [own["scores"]["circular_variance"] for own in summary["cortex"].values()]
        expect(row).to_have_text([f"{score:.2f}" for score in scores])
        marked = page.locator("#cortex tr", has_text="Circular variance").locator(".baseline")
        assert ["≈" in text for text in marked.all_inner_texts()] == [
            baseline["differences"]["circular_variance"]["within_noise"]
            for own in summary["cortex"].values()
            for baseline in own["baselines"].values()
        ]
        expect(marked).to_have_count(2 * len(scores))
        expect(page.locator("#cortex tr", has_text="local orient")).to_contain_text("too small")


def test_sorting_and_filtering_by_keyboard(folder):
    gini, pooled = column(folder, 2, "gini"), column(folder, 2, "n_pooled")
    fewest = int(min(pooled)) + 1  # which leaves out some pools, whatever the fit
    with opened(folder / "report.html") as page:
        links, keys = page.locator("#units tbody a"), page.keyboard

        def tab_to(selector):
            for _ in range(80):
                keys.press("Tab")
                if page.evaluate("s => document.activeElement.matches(s)", selector):
                    return
            pytest.fail(f"Tab does not reach {selector}")

        tab_to("nav a[href='#units']")
        keys.press("Enter")
        expect(page.locator("#units h2")).to_be_focused()
        tab_to("#layer")
        keys.press("ArrowUp")
        expect(links).to_have_count(len(gini))
        tab_to("#add-filter")
        keys.press("Enter")
        keys.type("Filters pooled")
        tab_to("input")
        keys.type(str(fewest))
        tab_to("#by-gini")
        keys.press("Enter")
        chosen = sorted(
            (n for n in range(len(gini)) if pooled[n] >= fewest), key=lambda n: -gini[n]
        )
        assert 1 < len(chosen) < len(gini)
        listed = [int(text) for text in links.all_inner_texts()]
        assert [gini[n] for n in listed] == pytest.approx([gini[n] for n in chosen], abs=1e-4)

        keys.press("Enter")
        page.reload()
        assert [gini[int(text)] for text in links.all_inner_texts()] == pytest.approx(
            [gini[n] for n in reversed(chosen)], abs=1e-4
        )
        first = int(links.first.inner_text())
        tab_to("#units tbody a")
        keys.press("Enter")
        expect(page.locator("#unit h2")).to_have_text(f"Layer 2, unit {first}")
        keys.press("ArrowRight")
        expect(page.locator("#unit h2")).to_have_text(f"Layer 2, unit {(first + 1) % len(gini)}")


@pytest.mark.parametrize(
    "viewport", [pytest.param(LAPTOP, marks=pytest.mark.long), PHONE], ids=["laptop", "phone"]
)
def test_every_view_fits(folder, viewport):
    with opened(folder / "report.html", viewport) as page:
        views = [link.get_attribute("href") for link in page.locator("nav a").all()]
        for address in [*views, "#unit-1-0", "#unit-2-41", "#unit-3-19", "#samples"]:
            go_to(page, address)
            expect(page.locator(".view:visible")).to_have_count(1)
            assert_looks_whole(page, f"demo-{viewport['width']}-{address[1:]}")
        expect(page.locator("#samples")).to_be_in_viewport()


def test_wrong_addresses_lead_somewhere(folder):
    with opened(folder / "report.html") as page:
        for address in ("#unit-3-20", "#unit-9-0", "#unit-0-0", "#unit", "#<b>", "#explorer-data"):
            go_to(page, address)
            expect(page.locator("#overview")).to_be_visible()
        go_to(page, "#units?layer=1&sort=constructor&filter=<b>:1:2")
        expect(page.locator("#units tbody tr")).to_have_count(100)
        page.get_by_role("button", name="Show them all").click()
        expect(page.locator("#units tbody tr")).to_have_count(120)


def test_without_scripts_all_the_figures_show(folder):
    with opened(folder / "report.html", java_script_enabled=False) as page:
        assert page.locator("figure:visible").count() == len(list(folder.glob("figures/*.png")))
