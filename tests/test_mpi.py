import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import natimg

pytest.importorskip("mpi4py")
MPIEXEC = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")
pytestmark = pytest.mark.skipif(MPIEXEC is None, reason="there is no mpiexec")
FIT = "--patch-size 8 --patches 30000 "
FIT += "--components 40 --filters 30 --pools 12 --outputs 6 --steps 1500"

SUMS = """
import numpy as np, natcore
from mpi4py import MPI
from natimg._data.rows import Rows
from natimg._models.whitening import fit_whitening
from natimg._training.adam import summed_loss
from natimg._training.feed import Feed
from natimg._training.objectives import Contrast
from natimg._training.run import Run
from natimg._training.stage import Stage, StepSizes
from natimg._training.team import Team

rng = np.random.default_rng(0)
rows = Rows(rng.laplace(size=(600, 7)), np.float64)
weights = rng.standard_normal((5, 7)), rng.random((3, 5))
block = natcore.Block(*weights, "threshold", -np.ones((3, 1)), -2)
results = []
for team in (Team(), Team(MPI.COMM_WORLD)):
    run = Run(0, team=team)
    feed = Feed(run, "x", rows, lambda x: x, width=7, n_steps=1, batch_size=10)
    assert len(feed.pool()) == 600 // team.size
    stage = Stage("x", Contrast(run, feed, None, natcore.Noise(3, 2), 2), 1, StepSizes())
    message = np.zeros(block.size + 2)
    summed_loss(run, stage, block, None, message)
    whitening = fit_whitening(run, "w", rows, remove_dc=False, remove_mean=True)
    results.append((message, whitening.matrix))
assert team.size == 2 and np.abs(message[:-2]).min() > 0
for alone, together in zip(*results):
    np.testing.assert_allclose(together, alone, rtol=1e-8)
"""


def test_two_ranks_sum_to_one_process():
    subprocess.run(
        [MPIEXEC, "-n", "2", sys.executable, "-m", "mpi4py", "-c", SUMS], check=True, timeout=120
    )


def test_a_fit_on_two_ranks_is_as_good(photo_folder, unseen, tmp_path):
    fit = [
        sys.executable,
        "-m",
        "natimg",
        "fit",
        photo_folder,
        *FIT.split(),
        "--set",
        "n_steps3=500",
    ]
    subprocess.run([*fit, "--out", tmp_path / "one.npz", "--quiet"], check=True)
    both = subprocess.run(
        [MPIEXEC, "-n", "2", *fit, "--out", tmp_path / "two.npz", "--mpi"],
        check=True, timeout=300, capture_output=True, text=True,
    )  # fmt: skip
    assert both.stderr.count("saved") == 1
    one, two = (natimg.load(tmp_path / name).score(unseen) for name in ("one.npz", "two.npz"))
    assert two == pytest.approx(one, abs=0.015)


def test_one_failing_rank_ends_the_job(photo_folder, tmp_path):
    def rank(data):
        return [
            "-n",
            "1",
            sys.executable,
            "-m",
            "natimg",
            "fit",
            data,
            *FIT.split(),
            "--mpi",
            "--out",
            tmp_path / "m.npz",
        ]

    job = [MPIEXEC, *rank(photo_folder), ":", *rank(tmp_path / "nowhere")]
    result = subprocess.run(job, timeout=120, capture_output=True, text=True)
    assert (
        result.returncode != 0 and "nowhere" in result.stderr and not (tmp_path / "m.npz").exists()
    )
