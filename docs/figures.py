"""Draw the manual's pictures into docs/images, by running the tutorials and the examples."""

import argparse
import runpy
import shutil
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
from playwright.sync_api import sync_playwright

from page_code import script_of

DOCS = Path(__file__).resolve().parent
IMAGES = DOCS / "images"
# The files that each tutorial writes. The later ones need the first one's photographs.
TUTORIALS = {
    "learn-a-model": ["layers.png"],
    "predict-neurons": ["encoding/figures/encoding-scores.png", "neuron.png"],
    "build-a-model": ["own-pools.png"],
    "restore-a-photograph": ["restored.jpg", "uncertainty.png"],
}
VIEWS = {"overview": ("report.png", 935), "unit-3-3": ("unit.png", 935)}  # and their heights
# A name for each example's figures, by their numbers.
EXAMPLES = {
    "color": {1: "color.png"},
    "cortex": {1: "cortex.png"},
    "hierarchy": {1: "stages.jpg", 2: "textures.jpg", 3: "invariance.png"},
    "three_layer_paper": {2: "third-layer.jpg"},
    "video": {1: "motion.png"},
    "whole_images": {1: "maps.jpg"},
}


def photograph_report(report: Path) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for address, (name, height) in VIEWS.items():
            page = browser.new_page(viewport={"width": 1120, "height": height})
            page.goto(f"{report.resolve().as_uri()}#{address}")
            page.screenshot(path=IMAGES / name)


def draw_tutorials() -> None:
    for tutorial, files in TUTORIALS.items():
        exec(script_of(DOCS / "tutorials" / f"{tutorial}.md"), {})
        for file in files:
            shutil.copy(file, IMAGES)
        plt.close("all")
    photograph_report(Path("report/report.html"))


def draw_examples() -> None:
    for example, names in EXAMPLES.items():
        runpy.run_path(str(DOCS.parent / "examples" / f"{example}.py"))
        for number, name in names.items():
            plt.figure(number).savefig(IMAGES / name, dpi=100, bbox_inches="tight", pad_inches=0.05)
        plt.close("all")


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    plt.switch_backend("agg")
    with TemporaryDirectory() as folder, chdir(folder):
        draw_tutorials()
        draw_examples()
