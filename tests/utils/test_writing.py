"""Writing never harms what is there."""

import os
import shutil
import stat
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
from PIL import Image

import natimg
from natimg._utils.files import Outputs

VECTORS = natimg.make_isa(600, 6, 3, rng=0).data


@pytest.fixture(scope="module")
def tiny():
    """A model whose report has few figures."""
    settings = {"remove_dc": False, "gain_control": False, "n_steps": 30, "verbose": False}
    return natimg.TwoLayerModel(**settings, random_state=0).fit(VECTORS)


@pytest.fixture(scope="module")
def written(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    natimg.write_report(tiny, VECTORS, folder)
    return folder


@pytest.fixture
def report(written, tmp_path):
    return shutil.copytree(written, tmp_path / "photos" / "a")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def save_picture(path, width=20):
    Image.fromarray(np.arange(20 * width, dtype=np.uint8).reshape(20, width)).save(path)


@pytest.mark.usefixtures("drafts")
def test_a_report_loses_none_of_the_users_files(tiny, tmp_path):
    (tmp_path / "figures").mkdir()
    theirs = {
        "report.html": '<figure id="results"></figure>',
        "summary.json": "{}",
        "figures/results.png": "a year's work",
        "figures/training.png": "it has the name of one of ours",
    }
    for name, text in theirs.items():
        (tmp_path / name).write_text(text)
    with pytest.warns(UserWarning, match="3 file.*training.png to training.kept-1.png"):
        natimg.write_report(tiny, VECTORS, tmp_path)
    assert (tmp_path / "figures/results.png").read_text() == theirs["figures/results.png"]
    assert {text.encode() for text in theirs.values()} <= set(contents(tmp_path).values())


@pytest.mark.usefixtures("drafts")
def test_a_figure_that_the_user_changed_is_theirs(tiny, report):
    save_picture(report / "figures/training.png")
    edited = (report / "figures/training.png").read_bytes()
    with pytest.warns(UserWarning, match="1 file"):
        natimg.write_report(tiny, VECTORS, report)
    assert (report / "figures/training.kept-1.png").read_bytes() == edited


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.usefixtures("drafts")
def test_a_report_without_its_manifest_is_still_ours(tiny, report):
    for hidden in report.glob(".*"):
        hidden.unlink()
    save_picture(report / "mine.png")
    assert len(natimg.load_images(report)) == 1
    names = set(contents(report))
    natimg.write_report(tiny, VECTORS, report)
    assert {path for path in contents(report) if not path.name.startswith(".")} == names


def test_a_report_among_the_photographs_changes_no_data(report):
    save_picture(report.parent / "1.png", 21)
    save_picture(report / "2.png", 22)
    save_picture(report / "figures/3.png", 23)
    for folder, widths in [("..", [21, 22, 23]), (".", [22, 23]), ("figures", [23])]:
        assert [image.shape[1] for image in natimg.load_images(report / folder)] == widths


@pytest.mark.parametrize("step", ["os.fsync", "pathlib.Path.replace"])
@pytest.mark.usefixtures("drafts")
def test_a_full_disk_leaves_the_old_report_whole(tiny, report, monkeypatch, step):
    before, calls = contents(report), iter(range(1000))
    real = os.fsync if step == "os.fsync" else Path.replace

    def failing(*arguments):
        if next(calls) == 4:
            raise OSError(28, "No space left on device")
        return real(*arguments)

    monkeypatch.setattr(step, failing)
    with pytest.raises(OSError, match="cannot write .*No space"):
        natimg.write_report(tiny, VECTORS[:300], report)
    assert contents(report) == before


@pytest.mark.usefixtures("drafts")
def test_a_report_clears_up_after_one_that_was_killed(tiny, report):
    before = set(contents(report))
    with Outputs().open(report / "figures/training.png") as file:
        file.write(b"never finished")
    assert set(contents(report)) > before
    natimg.write_report(tiny, VECTORS, report)
    assert set(contents(report)) == before


@pytest.mark.parametrize("step", ["os.fsync", "pathlib.Path.replace"])
@pytest.mark.parametrize(
    "options", ["--out y.npy --places p.npy", "--out y.npy --grid 1", "--out maps --maps"]
)
def test_outputs_appear_together_or_not_at_all(
    command, model_file, unseen, monkeypatch, options, step
):
    np.save("x.npy", unseen[:10])
    for name in ("y.npy", "p.npy", "y.sources.csv"):
        Path(name).write_text("old")
    before, calls = contents(Path()), iter(range(100))
    real = os.fsync if step == "os.fsync" else Path.replace

    def full_at_the_second(*arguments):
        if next(calls) == 1:
            raise OSError(28, "No space left on device")
        return real(*arguments)

    monkeypatch.setattr(step, full_at_the_second)
    assert "No space" in command(f"transform {model_file} x.npy {options}", 1)
    assert contents(Path()) == before and not Path("maps").exists()


def test_pages_name_no_path_and_no_user(command, tiny, tmp_path, monkeypatch):
    home = tmp_path / "homes" / "rosalind"
    (home / "seed1").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(home))
    np.save(home / "x.npy", VECTORS)
    for folder in (home, home / "seed1"):
        tiny.save(folder / "m.npz")
    command(f"report {home}/m.npz {home}/x.npy --out out")
    command(f"compare {home}/m.npz {home}/seed1/m.npz --data {home}/x.npy --out out/both.html")
    for path, content in contents(Path("out")).items():
        assert b"rosalind" not in content and os.fsencode(tmp_path) not in content, path
    assert "seed1/m.npz" in Path("out/both.html").read_text("utf-8")


@pytest.mark.parametrize(
    "line",
    [
        "transform m.npy x.npy --out m.npy",
        "transform m.npy x.npy --out y.npy --places m.npy",
        "transform m.npy x.npy --out link.npy",
        "transform m.npy folder --out x.npy",
        "sample m.npy --out m.npy",
        "denoise outer.h5 --sigma 0.01 --out inner.h5",
        "fit outer.h5 --out inner.h5",
        "inpaint x.npy --mask mask.png --out mask.png",
    ],
)
def test_no_command_overwrites_an_input(command, line, model, unseen, tmp_path):
    model.save("m.npy")
    np.save("x.npy", unseen[:50])
    save_picture("mask.png")
    Path("link.npy").symlink_to("m.npy")
    Path("folder").mkdir()
    Path("folder/linked.npy").symlink_to("../x.npy")
    with h5py.File("inner.h5", "w") as inner, h5py.File("outer.h5", "w") as outer:
        inner["images"] = unseen[:50]
        outer["images"] = h5py.ExternalLink("inner.h5", "images")
    before = contents(tmp_path)
    message = command(line, 1)
    assert "would be overwritten" in message or "named like an image" in message
    assert contents(tmp_path) == before


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_replaced_file_keeps_its_permissions(tiny, tmp_path, mode):
    path = tmp_path / "m.npz"
    path.touch()
    path.chmod(mode)
    tiny.save(path)
    assert stat.S_IMODE(path.stat().st_mode) == mode


@pytest.mark.parametrize("length", [80, 83])
def test_the_longest_names(command, length):
    np.save("x.npy", VECTORS)
    name = "图" * length + ".npz"
    command(f"fit x.npy --vectors --model two-layer --steps 5 --out {name}")
    assert sorted(path.name for path in Path().iterdir()) == ["x.npy", name]


def test_a_model_that_could_not_be_loaded_is_not_saved(tiny, tmp_path):
    tiny.save(tmp_path / "m.npz")
    broken = natimg.load(tmp_path / "m.npz")
    broken.weights1_[0, 0] = np.nan
    with pytest.raises(ValueError, match="weights1_ holds NaN"):
        broken.save(tmp_path / "m.npz")
    assert np.isfinite(natimg.load(tmp_path / "m.npz").weights1_).all()


def test_a_model_or_an_export_replaces_no_other_arrays(command, rng):
    np.save("x.npy", rng.laplace(size=(300, 3)))
    np.savez("mine.npz", notes=np.arange(3))
    scipy.io.savemat("mine.mat", {"notes": np.arange(3)})
    fit = "fit x.npy --vectors --model two-layer --steps 5 --out"
    assert "would be lost" in command(f"{fit} mine.npz", 1)
    for _ in range(2):
        command(f"{fit} model.npz")
        command("export model.npz --out model.mat")
    assert "would be lost" in command("export model.npz --out mine.mat", 1)
    assert "notes" in np.load("mine.npz") and "notes" in scipy.io.loadmat("mine.mat")
