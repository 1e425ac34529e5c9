"""Figures are rendered in other processes, from wherever a report is asked for."""

import subprocess
import sys

import numpy as np

from natimg.plot._units import _overlaid

# It has no main guard, as people's scripts often have not.
SCRIPT = """
import multiprocessing, os
from matplotlib.figure import Figure
import natcore
os.environ["PATH"] = ""  # as in a slim container, which has no pgrep
from natimg._report.rendering import Renderer

def pictures(n_threads):
    figures = [Figure((2, 1 + number), layout="constrained") for number in range(3)]
    for number, figure in enumerate(figures):
        figure.add_subplot().plot([0, number])
    with natcore.threads(n_threads), Renderer() as renderer:
        figures = renderer.submit(("", "", "", figure) for figure in figures)
        return [(each.picture().height, each.picture().files["png"]) for each in figures]

print("started", flush=True)
alone = pictures(1)
assert [height for height, _ in alone] == [200, 400, 600]
assert multiprocessing.get_context("fork").Pool(1).apply(pictures, [2]) == alone
assert pictures(2) == alone
"""


def test_pictures_are_the_same_from_any_process_and_need_no_other_program(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(SCRIPT)
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    assert done.stdout == "started\n"


def test_coats_of_paint_become_one_color_for_each_bar():
    red, blue = np.array([1.0, 0, 0, 1]), np.array([0.0, 0, 1, 1])
    coats = [([3, 1], np.array([1, 0.5]), red), ([1, 0], np.array([0.5, 0.2]), blue)]
    filters, colors = _overlaid(coats, 5)
    assert filters.tolist() == [3, 0, 1]
    np.testing.assert_allclose(colors, [red, [0, 0, 1, 0.2], [1 / 3, 0, 2 / 3, 0.75]])
