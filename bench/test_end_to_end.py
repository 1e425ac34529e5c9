"""Whole commands: memory at ten times the data, two MPI ranks, and the two-layer model's fits."""

import json
import shutil
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import natimg
from processes import NATIMG, cost_of


@pytest.mark.parametrize("form", ["stack", "folder"])
def test_memory_stays_flat_at_ten_times_the_data(photos, tmp_path, form):
    """Even the smaller set is larger than the budget of 50 MB."""
    peaks = []
    for times in (1, 10):
        data = tmp_path / f"{form}{times}"
        data.mkdir()
        if form == "stack":
            stream = natimg.PatchStream(photos, 150_000 * times, 16, rng=0, mirror=True)
            np.save(data / "patches.npy", stream[:])
        else:
            for number in range(24 * times):
                image = np.roll(np.tile(photos[number % 2], (2, 3)), 37 * number, axis=1)
                (image * 60_000).astype(">u2").tofile(data / f"{number}.iml")
        size = sum(path.stat().st_size for path in data.iterdir()) / 1e6
        model = tmp_path / "m.npz"
        options = (
            f"--preset quick --memory 50 --patches {150_000 * times} --steps {300 * times} --quiet"
        )
        costs = {
            "fit": cost_of(*NATIMG, "fit", data, "--out", model, *options.split()),
            "transform": cost_of(
                *NATIMG, "transform", model, data, "--out", tmp_path / "y.npy", "--quiet"
            ),
            "report": cost_of(
                *NATIMG, "report", model, data, "--out", tmp_path / "report", "--quiet"
            ),
        }
        print(
            f"\n{form} of {size:.0f} MB: "
            + "; ".join(f"{name} {cost}" for name, cost in costs.items())
        )
        peaks.append([cost.megabytes for cost in costs.values()])
        shutil.rmtree(data)
    assert max(np.divide(peaks[1], peaks[0])) < 1.25


def test_two_ranks(scenes, tmp_path):
    mpiexec = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")
    if not mpiexec:
        pytest.skip("there is no mpiexec")
    fit = [
        *NATIMG,
        "fit",
        scenes,
        "--out",
        tmp_path / "m.npz",
        "--steps",
        2500,
        "--patches",
        300_000,
        "--quiet",
    ]
    one, two = (cost_of(mpiexec, "-n", n, *fit, "--mpi", OMP_NUM_THREADS="1") for n in (1, 2))
    print(f"\none rank {one}; two ranks {two}; efficiency {one.seconds / two.seconds / 2:.2f}")
    assert two.seconds < one.seconds


def test_isa_over_ten_seeds():
    worst, seconds = [], []
    for seed in range(10):
        data, mixing, subspaces = natimg.make_isa(rng=seed)
        model = natimg.TwoLayerModel(
            remove_dc=False, gain_control=False, random_state=seed, verbose=False
        )
        start = time.perf_counter()
        model.fit(data)
        seconds.append(time.perf_counter() - start)
        filters = (model.filters_ @ mixing) ** 2 @ (subspaces[:, None] == np.unique(subspaces))
        worst.append(
            [(e.max(axis=1) / e.sum(axis=1)).min() for e in (filters, model.weights2_ @ filters)]
        )
    print(f"\nleast share of a filter, a pool: {np.min(worst, axis=0)}; up to {max(seconds):.1f} s")
    assert np.sum(np.min(worst, axis=1) >= 0.98) >= 9


@pytest.mark.parametrize("spherical", ["false", "true"])
def test_two_layer_model_of_natural_images(scenes, tmp_path, spherical):
    options = f"--model two-layer --set spherical={spherical} --quiet"
    cost = cost_of(*NATIMG, "fit", scenes, "--out", tmp_path / "m.npz", *options.split())
    cost_of(*NATIMG, "report", tmp_path / "m.npz", scenes, "--out", tmp_path, "--quiet")
    summary = json.loads((tmp_path / "summary.json").read_text())
    print(f"\nfit {cost}\n{summary}")
    assert (
        summary["layer2_alive"] >= 0.9
        and min(summary["simple_cells"], summary["complex_cells"]) > 0
    )
    assert max(summary["pooled_angle_p"], summary["pooled_distance_p"]) < 0.01


@pytest.mark.parametrize("estimator", ["score matching", "nce"])
def test_learned_nonlinearities(scenes, estimator):
    if estimator == "nce":
        model, size = natimg.ThreeLayerModel(160, 120, 42, 20, n_steps=8000, n_steps3=2000), 16
    else:
        model, size = natimg.TwoLayerModel(120, n_steps=2000), 12
    train = natimg.sample_patches(scenes, 200_000, size, rng=0, part="train")
    held_out = natimg.sample_patches(scenes, 10_000, size, rng=0, part="held-out")
    models = [model.set_params(random_state=0, verbose=False).fit(train, validation=held_out)]
    models += [model.refit_nonlinearity(train, together=t, validation=held_out) for t in (0, 1)]
    lower = [[r for r in m.history_ if "3" not in r["stage"]] for m in models]
    losses = [records[-1]["held_out_loss"] for records in lower]
    print(f"\n{estimator}: as published, features fixed, together: {np.round(losses, 3)}")
    assert max(losses[1:]) < losses[0]
