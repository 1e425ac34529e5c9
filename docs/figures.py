"""Draw the manual's pictures into docs/images, from the examples and from the demo's report."""

import argparse
import runpy
import shutil
from pathlib import Path

import matplotlib.pyplot as plt
from playwright.sync_api import sync_playwright

IMAGES = Path(__file__).with_name("images")
EXAMPLES = Path(__file__).parents[1] / "examples"
# The names of each example's first figures.
FIGURES = {
    "color": ["color.png"],
    "cortex": ["cortex.png"],
    "hierarchy": ["stages.jpg", "textures.jpg", "invariance.png"],
    "restoration": ["restoration.jpg", "posterior.jpg"],
    "three_layer_paper": ["pools.png", "third-layer.jpg"],
    "video": ["motion.png"],
    "whole_images": ["maps.jpg"],
}
VIEWS = {"overview": ("report.png", 635), "unit-3-3": ("unit.png", 935)}  # and their heights

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("report", type=Path, help="natimg-demo/report.html")
report = parser.parse_args().report.resolve()

with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    for address, (name, height) in VIEWS.items():
        page = browser.new_page(viewport={"width": 1120, "height": height})
        page.goto(f"{report.as_uri()}#{address}")
        page.screenshot(path=IMAGES / name)

plt.switch_backend("agg")
for example, names in FIGURES.items():
    runpy.run_path(str(EXAMPLES / f"{example}.py"))
    for number, name in zip(plt.get_fignums(), names):
        plt.figure(number).savefig(IMAGES / name, dpi=100, bbox_inches="tight", pad_inches=0.05)
    plt.close("all")
