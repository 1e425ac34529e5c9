"""`natimg fit` and `report` at the paper's sizes, beside another commit and on one thread."""

import subprocess
import sys
from pathlib import Path

from processes import NATIMG, beside_baseline

FIT_TARGET, REPORT_TARGET = 1.8, 4
THREADS_TARGET, SIXTEEN_CORES_TARGET = 1.8, 11
MOST_MEGABYTES = 1000


def test_fit_against_baseline(scenes, baseline, tmp_path):
    fit = [*NATIMG, "fit", scenes, "--quiet"]
    ratio, megabytes = beside_baseline("fit", fit, baseline, tmp_path / "m.npz")
    assert ratio >= FIT_TARGET and megabytes < MOST_MEGABYTES


def test_deep_priors_report_against_baseline(scenes, baseline, tmp_path):
    shipped = Path(baseline["PYTHONPATH"], "natimg/_pretrained/deep-denoiser.npz")
    report = [*NATIMG, "report", shipped, scenes, "--quiet"]
    assert beside_baseline("report", report, baseline, tmp_path / "report")[0] >= REPORT_TARGET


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
