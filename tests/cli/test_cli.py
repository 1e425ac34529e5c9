import subprocess
import sys

import imagecodecs
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import natimg
from natimg._cli.main import main


def run(*arguments):
    return main([str(argument) for argument in arguments])


def test_help_loads_no_heavy_library():
    script = "import sys, natimg._cli.main as m; m.main([]); assert 'numpy' not in sys.modules"
    shown = subprocess.run(
        [sys.executable, "-c", script], check=True, capture_output=True, text=True
    )
    assert all(name in shown.stdout for name in ("fit", "transform", "report", "denoise", "sample"))


@pytest.mark.usefixtures("drafts")
def test_fit_and_report_two_layers_with_log_luminance(photo_folder, tmp_path):
    options = "--model two-layer --preset quick --steps 100 --luminance log --set estimator=nce"
    assert run("fit", photo_folder, "--out", tmp_path / "m.npz", *options.split()) == 0
    model = natimg.load(tmp_path / "m.npz")
    assert (model.estimator, model.luminance_, model.patch_shape_) == ("nce", "log", (8, 8))
    assert run("transform", tmp_path / "m.npz", photo_folder, "--out", tmp_path / "y.npy") == 0
    first = natimg.read_image(photo_folder / "0.png", luminance="log")[None, :8, :8]
    assert_allclose(np.load(tmp_path / "y.npy")[:1], model.transform(first), atol=1e-4)
    assert (
        run("report", tmp_path / "m.npz", photo_folder, "--out", tmp_path / "new" / "report") == 0
    )
    assert "holds out" in (tmp_path / "new/report/report.html").read_text("utf-8")


def test_vectors(tmp_path):
    data = natimg.make_isa(2000, 6, 3, rng=0).data
    np.save(tmp_path / "x.npy", data)
    options = ["--model", "two-layer", "--vectors", "--steps", 50]
    assert run("fit", tmp_path / "x.npy", "--out", tmp_path / "m.npz", *options) == 0
    assert (
        run("transform", tmp_path / "m.npz", tmp_path / "x.npy", "--out", tmp_path / "y.npy") == 0
    )
    assert_array_equal(np.load(tmp_path / "y.npy"), natimg.load(tmp_path / "m.npz").transform(data))


def test_transform_patches_and_whole_images(
    model, model_file, unseen, photo_folder, photos, tmp_path
):
    out, places = tmp_path / "y.npy", tmp_path / "places.npy"
    for form in (unseen, unseen.reshape(-1, 64)):
        np.save(tmp_path / "x.npy", form)
        assert run("transform", model_file, tmp_path / "x.npy", "--out", out) == 0
        assert_array_equal(np.load(out), model.transform(unseen))
    assert (
        run(
            "transform",
            model_file,
            photo_folder,
            "--out",
            out,
            "--places",
            places,
            "--stride",
            50,
            "--layer",
            "y2",
        )
        == 0
    )
    tiles = [photos[i][r : r + 8, c : c + 8] for i, r, c in np.load(places)]
    assert len(tiles) == 3 * 11 * 11
    assert_allclose(np.load(out), model.responses(tiles).y2, atol=1e-3)


def test_a_matrix_as_wide_as_a_patch_is_read_as_the_user_says(model, model_file, photos, tmp_path):
    matrix, out = photos[0][200:208, 200:264], tmp_path / "y.npy"
    np.save(tmp_path / "x.npy", matrix)
    for axes, patches in (("np", matrix), ("hw", np.hsplit(matrix, 8))):
        assert run("transform", model_file, tmp_path / "x.npy", "--out", out, "--axes", axes) == 0
        assert_allclose(np.load(out), model.transform(patches), atol=1e-3)


def test_fit_takes_flattened_patches(unseen, tmp_path):
    np.save(tmp_path / "flat.npy", unseen.reshape(-1, 64))
    np.save(tmp_path / "square.npy", unseen)
    options = ["--model", "two-layer", "--preset", "quick", "--steps", 20]
    for name in ("flat", "square"):
        data = tmp_path / f"{name}.npy"
        assert run("fit", data, "--out", data.with_suffix(".npz"), *options) == 0
    flat, square = (natimg.load(tmp_path / f"{name}.npz") for name in ("flat", "square"))
    assert_array_equal(flat.weights1_, square.weights1_)


def test_responses_are_not_saved_among_the_images(model_file, unseen, tmp_path, capsys):
    np.save(tmp_path / "x.npy", unseen)
    assert run("transform", model_file, tmp_path, "--out", tmp_path / "y.npy") == 1
    assert run("transform", model_file, tmp_path, "--maps", "--out", tmp_path / "maps") == 1
    assert capsys.readouterr().err.count("later runs would take it for images") == 2
    assert [path.name for path in tmp_path.iterdir()] == ["x.npy"]


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_launchers_variables_change_no_plain_fit(command, monkeypatch):
    for name in ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "PMI_SIZE", "OMPI_COMM_WORLD_RANK"):
        monkeypatch.setenv(name, "3")
    np.save("x.npy", natimg.make_isa(600, 6, 3, rng=0).data)
    assert command("fit x.npy --vectors --model two-layer --steps 5 --quiet --out m.npz") == ""


def test_sample(model_file, tmp_path, capsys):
    for name in ("s.npy", "s.png"):
        assert run("sample", model_file, "--out", tmp_path / name, "-n", 5, "--steps", 20) == 0
    assert (
        np.load(tmp_path / "s.npy").shape == (5, 8, 8)
        and natimg.read_image(tmp_path / "s.png").std() > 0.05
    )
    assert "R-hat" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "dtype", "white", "channels"),
    [
        ("a.png", "uint8", 255, 1),
        ("a.png", "uint16", 65535, 3),
        ("a.tif", "float32", 1, 1),
        ("a.tif", "uint16", 4095, 1),
    ],
)
def test_denoise_keeps_the_bit_depth(photos, rng, tmp_path, name, dtype, white, channels):
    clean = np.squeeze(np.dstack([photos[0][100:200, 200:320] / 510 + 0.25] * channels)) * white
    noisy = (clean + rng.normal(0, 0.06 * white, clean.shape)).clip(0, white).astype(dtype)
    library = tifffile if name == "a.tif" else imagecodecs
    library.imwrite(tmp_path / name, noisy)
    for given in ([], ["--sigma", 0.06 * white]):
        assert run("denoise", tmp_path / name, "--out", tmp_path / f"out-{name}", *given) == 0
        result = library.imread(tmp_path / f"out-{name}")
        assert (result.dtype, result.shape) == (noisy.dtype, noisy.shape)
        assert np.std(result - clean) < 0.45 * np.std(noisy - clean)


def test_inpaint(photos, rng, tmp_path):
    clean, mask = photos[0][100:180, 200:290], rng.random((80, 90)) < 0.4
    Image.fromarray(clean * ~mask).save(tmp_path / "a.png")
    Image.fromarray(mask).save(tmp_path / "mask.png")
    assert (
        run(
            "inpaint",
            tmp_path / "a.png",
            "--mask",
            tmp_path / "mask.png",
            "--out",
            tmp_path / "b.png",
        )
        == 0
    )
    assert np.abs(natimg.read_image(tmp_path / "b.png") * 255 - clean).mean() < 3


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit empty --out old.npz", "has no image files"),
        ("fit nowhere --out old.npz", "no file or folder nowhere"),
        ("fit nan.npy --out old.npz", "NaN"),
        ("fit PHOTOS --out old.npz --patches 100", "too few samples"),
        ("fit PHOTOS --out old.npz --patch-size 8", "only 63 dimensions"),
        ("fit PHOTOS --out old.npz --patch-size 999", "patch size"),
        ("fit PHOTOS --out old.npz --set color=red", "has no color"),
        ("fit PHOTOS --out old.npz --threads -1", "threads"),
        ("fit PHOTOS --out nowhere/m.npz", "cannot write nowhere/m.npz"),
        ("fit old.npz --out old.npz", "would be overwritten"),
        ("fit PHOTOS --out old.npy", "named like an image"),
        ("fit . --out old.npz", "would be overwritten"),
        ("fit PHOTOS --out old.npz --model two-layer --set spherical=no", "True, False"),
        ("fit wide.npy --out old.npz --patch-size 8", "could be 'np' or 'hw'"),
        ("transform MODEL wide.npy --out old.npy", "could be 'np' or 'hw'"),
        ("transform MODEL . --out old.npy", "would be overwritten"),
        ("denoise wide.npy --sigma 25 --out old.npy", "the image's own units"),
        ("denoise wide.npy --out clean", "must end in one of"),
        ("denoise empty --out old.npy", "is a folder"),
        ("info old.npz", "damaged"),
        ("transform MODEL tiny.npy --out old.npy", "smaller than a 8 x 8"),
        ("report MODEL PHOTOS --out old.npz", "needs a folder"),
        ("denoise tiny.npy --sigma 1 --out b.png", "cannot hold"),
        ("denoise nan.npy --sigma 1 --out old.npy", "NaN"),
        ("denoise tiny.npy --sigma 1 --prior MODEL --out old.npy", "DenoisingPrior"),
    ],
)
def test_bad_input(command, message, model_file, photo_folder, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    np.save("nan.npy", np.full((60, 60), np.nan))
    np.save("tiny.npy", np.eye(5))
    np.save("wide.npy", np.eye(48, 64))
    for name in ("old.npz", "old.npy"):
        (tmp_path / name).write_text("old")
    before = sorted(tmp_path.iterdir())
    assert (
        run(
            *({"PHOTOS": photo_folder, "MODEL": model_file}.get(w, w) for w in command.split()),
            "--quiet",
        )
        == 1
    )
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("natimg: error: ") and message in line
    assert sorted(tmp_path.iterdir()) == before
    assert {path.read_text() for path in tmp_path.glob("old.*")} == {"old"}
