"""Pickling, messages in place of tracebacks, and settings that no machine could serve."""

import pickle

import h5py
import numpy as np
import pytest
import scipy.io
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image
from sklearn.model_selection import GridSearchCV

import natimg
from natimg._cli import info


def test_images_and_streams_can_be_pickled(photos, tmp_path):
    crop = photos[0][200:240, 200:250]
    for name in ("a.png", "a.jpg", "a.pgm", "a.tif"):
        Image.fromarray(crop).save(tmp_path / name)
    tifffile.imwrite(tmp_path / "b.tif", np.array([crop] * 2), imagej=True, truncate=True)
    np.save(tmp_path / "a.npy", crop)
    np.savez(tmp_path / "a.npz", crop)
    scipy.io.savemat(tmp_path / "a.mat", {"crop": crop})
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["crop"] = crop
    rows = photos[1].reshape(-1)[: 2 * 3072].reshape(2, -1)
    (tmp_path / "test_batch").write_bytes(pickle.dumps({"data": rows}))
    rows.tofile(tmp_path / "tiny_images.bin")
    np.resize(photos[2], (1024, 1536)).astype(">u2").tofile(tmp_path / "a.iml")
    images = natimg.load_images([tmp_path, crop])
    stream = natimg.PatchStream(images, 500, 8, rng=0)
    expected = stream[:]

    content = pickle.dumps((images, stream))
    assert len(content) < 20_000  # the files stay on the disk
    copied_images, copied_stream = pickle.loads(content)
    assert_array_equal(copied_stream[:], expected)
    assert len(copied_images) == 16
    for copied, image in zip(copied_images, images):
        assert_array_equal(copied, image)


def test_a_grid_search_over_a_stream(photo_folder):
    stream = natimg.PatchStream(photo_folder, 3000, 6, rng=0)
    model = natimg.TwoLayerModel(10, random_state=0, verbose=False)
    search = GridSearchCV(model, {"n_steps": [1, 200]}, cv=2, n_jobs=2, error_score="raise")
    assert search.fit(stream).best_params_ == {"n_steps": 200}


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("--set noise_ratio=1e9", "noise samples in each step"),
        ("--set noise_ratio3=1e9", "noise samples in each step"),
        ("--model two-layer --set noise_ratio=1e9", "noise samples in each step"),
        ("--set random_state=x", "is no seed"),
        (f"--set learning_rate=1{'0' * 400}", "positive number"),
        ("--model denoiser --set levels=[[1],[2,3]]", "levels"),
        ("--model denoiser --set levels=[{}]", "level"),
        ("--set memory_mb=x", "memory_mb"),
    ],
)
def test_bad_settings_are_refused_before_any_file_is_read(command, setting, message):
    assert message in command(f"fit nowhere --out m.npz {setting}", 1)


def test_more_than_any_memory_is_refused(model, photos):
    for call in (
        lambda: natimg.sample_patches(photos, 2 * 10**9, 128),
        lambda: natimg.make_isa(2 * 10**9, 9000, 3),
        lambda: model.sample(10**6, n_steps=2 * 10**9),
    ):
        with pytest.raises(ValueError, match="needs at least .* GB"):
            call()


def test_even_our_own_mistake_is_one_line(command, monkeypatch):
    monkeypatch.setattr(info, "info", lambda arguments: {}["oops"])
    (line,) = command("info", 1).splitlines()
    assert "unexpected KeyError: 'oops'" in line
    monkeypatch.setenv("NATIMG_TRACEBACK", "1")
    assert "Traceback" in command("info", 1)
