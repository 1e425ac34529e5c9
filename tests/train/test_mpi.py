import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import natimg
from natimg._cli.main import main

pytest.importorskip("mpi4py")
MPIEXEC = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")
pytestmark = pytest.mark.skipif(MPIEXEC is None, reason="there is no mpiexec")
FIT = "--patch-size 8 --patches 30000 "
FIT += "--components 40 --filters 30 --pools 12 --outputs 6 --steps 1500"

SUMS = """
import numpy as np, natcore
from mpi4py import MPI
from natimg._data.rows import Rows
from natimg._models.recipes.whitening import fit_whitening
from natimg._train.loop import summed_loss
from natimg._train.loader import BatchLoader
from natimg._train.batches import Batches
from natimg.objectives import NCE
from natimg._train.run import Run
from natimg._train.stage import Stage, Title
from natimg._train.team import Team

rng = np.random.default_rng(0)
rows = Rows(rng.laplace(size=(600, 7)), np.float64)
weights = rng.standard_normal((5, 7)), rng.random((3, 5))
block = natcore.Block(*weights, "threshold", -np.ones((3, 1)), -2)._stack
results = []
for team in (Team(), Team(MPI.COMM_WORLD)):
    run = Run(0, team=team)
    loader = BatchLoader(run, "x", rows, lambda x: x, width=7, n_steps=1, batch_size=10)
    assert len(loader.everything()) == 600 // team.size
    batches = Batches(run, "x", loader, None, natcore.Noise(3, 2))
    stage = Stage(Title("x", "x"), NCE(2), batches, 1, {})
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


@pytest.mark.long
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
    assert main([*map(str, fit[3:]), "--out", str(tmp_path / "one.npz"), "--quiet"]) == 0
    both = subprocess.run(
        [MPIEXEC, "-n", "2", *fit, "--out", tmp_path / "two.npz", "--mpi"],
        check=True, timeout=300, capture_output=True, text=True,
    )  # fmt: skip
    assert both.stderr.count("saved") == 1
    one, two = (natimg.load(tmp_path / name).score(unseen) for name in ("one.npz", "two.npz"))
    assert two == pytest.approx(one, abs=0.035)  # between seeds, the deviation of this is 0.012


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


DISAGREEING = """
import numpy as np, natimg
from mpi4py import MPI
from natimg._train import fingerprints

comm = MPI.COMM_WORLD
data = natimg.make_isa(500, 6, 3, rng=0).data

def message(data=data, **settings):
    try:
        natimg.TwoLayerModel(n_steps=2, verbose=False, **settings).fit(data, comm=comm)
    except ValueError as error:
        return str(error)

assert message() is None
assert "rank 1 differs from rank 0: data has changed" in message(data + comm.rank)
assert "batch_size is 11 here and 10 there" in message(batch_size=10 + comm.rank)
fingerprints.version = lambda package: f"{comm.rank}.0"
assert "natimg's version is '1.0" in message()
"""


def test_ranks_that_disagree_all_stop():
    job = [MPIEXEC, "-n", "2", sys.executable, "-m", "mpi4py", "-c", DISAGREEING]
    subprocess.run(job, check=True, timeout=120)


def test_only_mpi_says_how_many_ranks_there_are(tmp_path):
    """A script in one task of a larger Slurm job inherits that job's variables."""
    np.save(tmp_path / "x.npy", natimg.make_isa(600, 6, 3, rng=0).data)
    fit = "-m natimg fit x.npy --vectors --model two-layer --steps 5 --mpi --out m.npz"
    inherited = os.environ | {"SLURM_STEP_NUM_TASKS": "2", "SLURM_PROCID": "1"}
    result = subprocess.run(
        [sys.executable, *fit.split()], cwd=tmp_path, env=inherited, capture_output=True, text=True
    )
    assert result.returncode == 0 and "fitting on 1 MPI rank" in result.stderr


@pytest.mark.parametrize(
    "launcher", [pytest.param([], marks=pytest.mark.long), [MPIEXEC, "-n", "2"]]
)
def test_one_writer_and_a_hint_that_works(launcher, photo_folder, tmp_path, command):
    options = [*FIT.split(), "--set", "n_steps3=50", "--checkpoint-interval", "0.05", "--quiet"]
    options += ["--mpi"] if launcher else []
    fit = [*launcher, sys.executable, "-m", "natimg", "fit", "--out", "my m.npz", *options]
    bare = os.environ | {"PATH": os.defpath}
    with subprocess.Popen([*fit, "--", photo_folder], stderr=subprocess.PIPE, env=bare) as job:
        while job.poll() is None and not (tmp_path / "my m.npz.checkpoint").exists():
            time.sleep(0.01)
        second_copy = command(f"fit {photo_folder} --out 'my m.npz' --resume", 1)
        job.send_signal(signal.SIGTERM)
        messages = job.communicate()[1].decode()
    assert "another process is writing" in second_copy and "each as rank 0 of 1" in second_copy
    (hint,) = re.findall("To go on:\n(.*)", messages)
    assert ("mpiexec" in hint) == bool(launcher)
    subprocess.run(hint, shell=True, check=True, env=bare, timeout=300)
    assert [path.name for path in tmp_path.iterdir()] == ["my m.npz"]


IN_STAGES = """
import numpy as np, natimg, skimage.data
from mpi4py import MPI

crops = natimg.sample_patches([skimage.data.camera()], 201, 16, rng=0)
settings = {"n_steps": 100, "n_windows": 4000, "random_state": 0, "verbose": False}
alone, together = (
    natimg.HierarchicalModel((8, 12), **settings).fit(crops, comm=comm)
    for comm in (None, MPI.COMM_WORLD)
)
np.testing.assert_allclose(together.weights_[0], alone.weights_[0], atol=1e-4)
losses = [each.history_[-1]["held_out_loss"] for each in (alone, together)]
np.testing.assert_allclose(*losses, rtol=0.3)
one, other = MPI.COMM_WORLD.allgather(together.stack_.flatten())
np.testing.assert_array_equal(one, other)
"""


def test_two_ranks_fit_a_hierarchy_to_the_same_windows():
    job = [MPIEXEC, "-n", "2", sys.executable, "-m", "mpi4py", "-c", IN_STAGES]
    subprocess.run(job, check=True, timeout=120)
