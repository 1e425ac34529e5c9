"""What threads cost on a shared machine, and what giving way costs on an idle one."""

import os
import subprocess
import time
from statistics import median

import pytest
import skimage.data
from PIL import Image

import natcore
from processes import NATIMG

ROUNDS = 3
FIT = "--preset quick --patches 100000 --steps 5000 --set n_steps3=1500 --quiet"
# A build whose threads spin while they wait. `make bench-neighbors` makes one.
SPINNING = os.environ.get("NATIMG_BASELINE")

pytestmark = pytest.mark.skipif(natcore.build_info().threads < 2, reason="there is one processor")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for name in ("camera", "brick", "grass", "gravel"):
        Image.fromarray(getattr(skimage.data, name)()).save(folder / f"{name}.png")
    return folder


def seconds_for(n_fits, folder, *options, **variables):
    """The time until all of these fits, started at once, have ended."""
    commands = [
        [*NATIMG, "fit", folder, "--out", folder / f"{number}.npz", *FIT.split(), *options]
        for number in range(n_fits)
    ]
    start = time.perf_counter()
    fits = [subprocess.Popen(command, env=os.environ | variables) for command in commands]
    assert [fit.wait() for fit in fits] == [0] * n_fits
    return time.perf_counter() - start


def ratio_of(ours, reference, label):
    """The two take turns, so that a change in the machine's load falls on both."""
    pairs = [(ours(), reference()) for _ in range(ROUNDS)]
    first, second = (median(times) for times in zip(*pairs))
    print(f"\n{label}: {first:.1f} s against {second:.1f} s, a ratio of {first / second:.2f}")
    return first / second


def test_two_default_fits_at_once(folder):
    ratio = ratio_of(
        lambda: seconds_for(2, folder),
        lambda: seconds_for(2, folder, "--threads", "1"),
        "two default fits at once, against two of one thread",
    )
    assert ratio <= 1.3


@pytest.mark.skipif(not SPINNING, reason="NATIMG_BASELINE is not set")
def test_one_fit_on_an_idle_machine(folder):
    ratio = ratio_of(
        lambda: seconds_for(1, folder),
        lambda: seconds_for(1, folder, PYTHONPATH=SPINNING),
        "one fit on an idle machine, against threads that spin",
    )
    assert ratio <= 1.05
