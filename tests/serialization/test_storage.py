import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import natimg
from natimg._utils import archive as _archive

STORED = Path(__file__).parents[1] / "stored"


def rewritten(path, target, **changes):
    with np.load(path) as archive:
        members = {**archive, **changes}
    np.savez(target, **{name: value for name, value in members.items() if value is not None})
    return target


def test_round_trip(model, two_layer, patches, unseen, tmp_path):
    for original in (model, two_layer, model.refit_nonlinearity(patches[:3000])):
        original.save(tmp_path / "no extension")
        loaded = natimg.load(tmp_path / "no extension")
        assert type(loaded) is type(original) and loaded.get_params() == original.get_params()
        assert loaded.history_ == original.history_
        assert_array_equal(loaded.score_samples(unseen), original.score_samples(unseen))


def test_the_file_can_be_read_without_natimg(model, model_file):
    with np.load(model_file, allow_pickle=False) as archive:
        assert archive["format_version"] == 4
        assert json.loads(str(archive["header"]))["settings"]["n_filters"] == 30
        assert_array_equal(archive["weights2_"], model.weights2_)


@pytest.mark.parametrize("kind", ["three-layer", "two-layer", "pixel-density", "denoiser"])
def test_models_of_format_1(kind):
    model = natimg.load(STORED / f"v1-{kind}.npz")
    with np.load(STORED / "v1-expected.npz") as expected:
        if kind == "denoiser":
            found = natimg.denoise(expected["patches"].reshape(-1, 4), 0.1, prior=model)
        else:
            found = model.score_samples(expected["patches"])
        assert_allclose(found, expected[kind], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("gain_control", ["fixed", "learned"])
def test_models_of_format_2(gain_control):
    model = natimg.load(STORED / f"v2-deep-{gain_control}.npz")
    with np.load(STORED / "v2-expected.npz") as expected:
        for name in ("transform", "score_samples"):
            found = getattr(model, name)(expected["patches"])
            assert_allclose(found, expected[f"{gain_control} {name}"], rtol=1e-3, atol=1e-3)


@pytest.mark.filterwarnings("ignore:the checkpoint was made with")
def test_a_checkpoint_of_format_1(tmp_path):
    (tmp_path / "run").write_bytes((STORED / "v1.checkpoint").read_bytes())
    model = natimg.ThreeLayerModel(
        10, 8, 4, 2, n_steps=40, n_steps3=20, random_state=0, verbose=False
    )
    with np.load(STORED / "v1-expected.npz") as expected:
        model.fit(expected["training"], checkpoint=tmp_path / "run", resume=True)
    assert_allclose(
        model.weights1_, natimg.load(STORED / "v1-three-layer.npz").weights1_, atol=0.02
    )


def test_damaged_and_newer_files(model_file, tmp_path):
    content, bad = model_file.read_bytes(), tmp_path / "bad.npz"
    for spoilt in (b"", b"text", content[:-200], content[:3000] + bytes(50) + content[3050:]):
        bad.write_bytes(spoilt)
        with pytest.raises(ValueError, match="bad.npz is damaged"):
            natimg.load(bad)
    for changes, message in [
        ({"format_version": 99}, "format version 99.*upgrade"),
        ({"format_version": None}, "not a natimg model"),
        ({"weights2_": None}, "damaged.*weights2_"),
        ({"weights2_": np.ones((3, 3), np.float32)}, "damaged"),
        ({"bias3_": np.full(6, np.nan)}, "damaged.*NaN"),
        ({"bias3_": np.array([{}] * 6)}, "damaged"),
    ]:
        with pytest.raises(ValueError, match=message):
            natimg.load(rewritten(model_file, bad, **changes))


def test_a_file_that_unpacks_past_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(_archive, "MAX_MODEL_BYTES", 1000)
    with zipfile.ZipFile(tmp_path / "a.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("format_version.npy", bytes(5000))
    with pytest.raises(ValueError, match="the limit is 1,000"):
        natimg.load(tmp_path / "a.npz")


def test_a_failed_save_leaves_the_old_file(model, tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (tmp_path / "m.npz").write_text("old")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match="cannot write .*m.npz: No space"):
        model.save(tmp_path / "m.npz")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def fit_a_folder(folder, **options):
    """Its names sort differently by bytes and by number, and one image has a border."""
    rng = np.random.default_rng(0)
    for name in ("frame1", "frame2", "frame10"):
        np.save(folder / f"{name}.npy", rng.integers(0, 256, (600, 600), np.uint8).cumsum(1) / 255)
    (rng.integers(0, 40, (1024, 1536)).cumsum(0)).astype(">u2").tofile(folder / "imk1.iml")
    train, held_out = (
        natimg.PatchStream(folder, 3000, 4, rng=0, part=part) for part in ("train", "held-out")
    )
    model = natimg.TwoLayerModel(6, n_steps=40, random_state=0, verbose=False)
    return model.fit(train, validation=held_out, **options)


@pytest.mark.filterwarnings("ignore:the checkpoint was made with")
def test_a_checkpoint_of_format_1_reads_its_folder_as_it_did(tmp_path):
    (tmp_path / "run").write_bytes((STORED / "v1-folder.checkpoint").read_bytes())
    (tmp_path / "new.pnm").write_bytes(b"P5 30 30 255\n" + bytes(range(225)) * 4)
    resumed = fit_a_folder(tmp_path, checkpoint=tmp_path / "run", resume=True)
    unbroken = natimg.load(STORED / "v1-folder.npz")
    assert_allclose(resumed.weights1_, unbroken.weights1_, atol=1e-3)
    assert_allclose(*(m.history_[-1]["held_out_loss"] for m in (resumed, unbroken)), rtol=1e-3)
