"""`natimg fit` and `report` at the paper's sizes, beside another commit and on one thread."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from processes import NATIMG, cost_of

FIT_TARGET, REPORT_TARGET = 1.8, 4
THREADS_TARGET, SIXTEEN_CORES_TARGET = 1.8, 11
MOST_MEGABYTES = 1000


@pytest.fixture
def baseline():
    if not os.environ.get("NATIMG_BASELINE"):
        pytest.skip("NATIMG_BASELINE is not set")
    return {"PYTHONPATH": os.environ["NATIMG_BASELINE"]}


def beside_baseline(name, command, baseline, folder):
    """Ours runs before and after the baseline, since the machine's speed drifts."""
    before = cost_of(*command, "--out", folder / f"{name}-before")
    theirs = cost_of(*command, "--out", folder / f"{name}-baseline", **baseline)
    after = cost_of(*command, "--out", folder / f"{name}-after")
    ratio = 2 * theirs.seconds / (before.seconds + after.seconds)
    print(f"\n{name}: {before} and {after}; baseline {theirs}; speed-up {ratio:.2f}")
    return ratio, after.megabytes


def test_fit_against_baseline(scenes, baseline, tmp_path):
    fit = [*NATIMG, "fit", scenes, "--quiet"]
    ratio, megabytes = beside_baseline("fit", fit, baseline, tmp_path)
    assert ratio >= FIT_TARGET and megabytes < MOST_MEGABYTES


def test_deep_priors_report_against_baseline(scenes, baseline, tmp_path):
    shipped = Path(baseline["PYTHONPATH"], "natimg/_pretrained/deep-denoiser.npz")
    report = [*NATIMG, "report", shipped, scenes, "--quiet"]
    assert beside_baseline("report", report, baseline, tmp_path)[0] >= REPORT_TARGET


def test_fit_on_two_threads(scenes, tmp_path):
    script = Path(__file__).with_name("serial_share.py")
    fit = [sys.executable, script, "fit", scenes, "--out", tmp_path / "m.npz", "--quiet"]
    (two, serial), (one, _) = (
        map(float, subprocess.check_output([*fit, "--threads", count]).split()) for count in "21"
    )
    share = serial / one
    allowed = 1 / (share + (1 - share) / 16)
    print(f"\none thread {one:.0f} s, two {two:.0f} s; speed-up {one / two:.2f}")
    print(f"serial: {serial:.1f} s, or {share:.1%}, which allows {allowed:.1f} on 16 cores")
    assert one / two >= THREADS_TARGET and allowed >= SIXTEEN_CORES_TARGET
