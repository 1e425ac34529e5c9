"""Deblurring and upscaling whole color photographs: time beside another commit, and memory."""

import numpy as np
import pytest
import skimage.data
from PIL import Image

from processes import NATIMG, beside_baseline, cost_of

SPEED_TARGET, MOST_MEGABYTES = 3, 1500
COMMANDS = {"deblur": ["deblur", "--kernel", "1.5"], "upscale": ["upscale"]}


def photograph(folder, height, width):
    pixels = skimage.data.coffee()
    padding = [(0, max(height - len(pixels), 0)), (0, max(width - pixels.shape[1], 0)), (0, 0)]
    Image.fromarray(np.pad(pixels, padding, "symmetric")).save(folder / "photo.tif")
    return folder / "photo.tif"


@pytest.mark.parametrize("name", COMMANDS)
def test_speed(name, baseline, tmp_path):
    sides = (1000, 1500) if name == "deblur" else (500, 750)
    command = [*NATIMG, *COMMANDS[name], photograph(tmp_path, *sides), "--quiet"]
    assert beside_baseline(name, command, baseline, tmp_path / "out.tif")[0] >= SPEED_TARGET


@pytest.mark.parametrize("name", [*COMMANDS, "spread"])
def test_memory_at_24_megapixels(name, tmp_path):
    spread = ["denoise", "--spread", tmp_path / "out-spread.tif", "--samples", 2]
    photo, out = photograph(tmp_path, 4000, 6000), tmp_path / "out.tif"
    cost = cost_of(*NATIMG, *COMMANDS.get(name, spread), photo, "--out", out, "--quiet")
    n_values = 4000 * 6000 * 3
    bytes_a_value = {"deblur": 1 + 1, "upscale": 1 + 4, "spread": 1 + 1 + 4}[name]
    extra = cost.megabytes - n_values * bytes_a_value / 1e6
    print(f"\n{name}: {cost}, which is {extra:.0f} MB beyond the input and output")
    assert extra <= MOST_MEGABYTES
