"""What users stored with the release (176b419) opens, and gives the results that it gave then.

Its exports are read by a C program, in export/test_embedding.py.
"""

import json
import pickle
import shutil
from dataclasses import asdict

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_array_equal
from sklearn.base import clone

import natcore
import natimg
from stored_release import FOLDER, assert_as_recorded, assert_no_worse, recorded

pytestmark = pytest.mark.filterwarnings(
    "ignore:the checkpoint was made with", "ignore:layer . has not learned"
)
PHOTO = np.load(FOLDER / "photo.npy")
TRAINING, HELD_OUT = PHOTO[:96], PHOTO[96:]
CLEAN = PHOTO[20:60, 40:88] / 255
NOISY = CLEAN + 0.08 * np.random.RandomState(0).standard_normal(CLEAN.shape)
MODELS = list(recorded("attributes"))
FILES = [f"{name}.npz" for name in MODELS] + sorted(path.name for path in FOLDER.glob("*.pickle"))

QUIET = {"random_state": 0, "verbose": False}
THREE_LAYER = natimg.ThreeLayerModel(20, 16, 8, 4, n_steps=300, n_steps3=100, **QUIET)
DENOISER = natimg.DenoisingPrior(3, 8, 4, levels=(1.0, 0.5), n_steps=100, **QUIET)
# For each checkpoint: the estimator, the side of its patches, and the stage that was stopped.
FITS = {
    "layers-1-2": (THREE_LAYER, 6, "layers 1-2"),
    "layer-3": (THREE_LAYER, 6, "layer 3"),
    "two-layer": (natimg.TwoLayerModel(12, n_steps=100, **QUIET), 6, "both layers"),
    "denoiser": (DENOISER, 8, "noise level 1"),
}
MARK = 12345.0  # a loss that no fit would give


def windows(image, side):
    return sliding_window_view(image, (side, side)).reshape(-1, side, side)


def opened(file):
    path = FOLDER / file
    return pickle.loads(path.read_bytes()) if path.suffix == ".pickle" else natimg.load(path)


def attributes(model, names):
    found = {name: getattr(model, name) for name in names - {"settings"}}
    if "history_" in found:
        found["history_"] = [len(model.history_), *model.history_[-1:]]
    return found | {"settings": model.get_params()}


def results(model):
    """The calls that were recorded. The last of them edits the model."""
    x = windows(HELD_OUT, 8)[::6]
    if not model.patch_shape_:
        x = x.reshape(len(x), -1)[:, 3::6][:, :10] / 255
    rows = x.reshape(len(x), -1)
    found = {"score_samples": model.score_samples(x), "score": model.score(x)}
    if isinstance(model, natimg.PixelDensity):
        found |= {"nats": model.log_likelihood(x), "bits": model.log_likelihood(x, "bits")}
        return found | {"its model": model.model_.transform(x)}
    found |= {
        "transform": model.transform(x),
        "transform of rows": model.transform(rows.astype(np.float64)),
        "responses": model.responses(x),
        "log_density_gradient": model.log_density_gradient(x),
        "feature names": list(model.get_feature_names_out()),
        "to_network": asdict(model.to_network()),
        "forward": natcore.forward(model.to_network(), rows, "y2"),
    }
    if isinstance(model, natimg.ThreeLayerModel):
        found |= {f"layer {number}": model.score_samples(x, layer=number) for number in (2, 3)}
    model.weights1_[0] *= 2
    return found | {"after an edit": model.transform(x)}


def assert_restores_as_recorded(prior, expected):
    def in_color(image):
        return np.dstack([image, image[::-1], image[:, ::-1]]).astype(np.float32)

    assert_as_recorded(natimg.denoise(NOISY, 0.08, prior=prior), expected["denoise"], 1e-3)
    assert_no_worse(natimg.denoise(NOISY, prior=prior), expected["estimated sigma"], CLEAN)
    denoised = natimg.denoise(in_color(NOISY), 0.08, prior=prior)
    assert_no_worse(denoised, expected["colour"], in_color(CLEAN))
    holes = np.random.RandomState(1).random_sample(NOISY.shape) < 0.2
    filled = natimg.inpaint(NOISY, holes, prior=prior, n_steps=5)
    assert_no_worse(filled, recorded("inpainting"), CLEAN)


@pytest.mark.parametrize("file", FILES)
def test_models_and_pickles(file, tmp_path):
    name, original = file.split(".")[0], opened(file)
    original.save(tmp_path / "again.npz")
    for model in (original, natimg.load(tmp_path / "again.npz")):
        expected = recorded("attributes")[name]
        assert_as_recorded(attributes(model, expected.keys()), expected, 1e-4)
        if name == "denoiser":
            assert_restores_as_recorded(model, recorded("methods")[name])
        else:
            assert_as_recorded(results(model), recorded("methods")[name], 1e-3)


def assert_header_kept(new, old):
    assert new["kind"] == old["kind"]
    assert set(new["arrays"]) >= set(old["arrays"])
    if "model_" in old["fitted"]:
        assert_header_kept(new["fitted"].pop("model_"), old["fitted"].pop("model_"))
    for part in ("settings", "fitted"):
        assert_as_recorded(new[part], old[part], tolerance=1e-9)


@pytest.mark.parametrize("name", MODELS)
def test_saving_again_keeps_everything_under_its_name(name, tmp_path):
    opened(f"{name}.npz").save(tmp_path / "again.npz")
    with np.load(FOLDER / f"{name}.npz") as old, np.load(tmp_path / "again.npz") as new:
        for member in set(old.files) - {"format_version", "header"}:
            assert_array_equal(new[member], old[member], err_msg=member, strict=True)
        assert_header_kept(*(json.loads(str(each["header"])) for each in (new, old)))


@pytest.mark.filterwarnings("ignore:the chains have not mixed")
@pytest.mark.parametrize("name", recorded("samples"))
def test_samples_keep_their_statistics(name):
    model = opened(f"{name}.npz")
    samples = model.sample(200, rng=0, n_steps=60)
    spreads = samples.reshape(200, -1).std(axis=1)
    found = {"log density": model.score_samples(samples), "log spread": np.log(spreads)}
    for key, (old_mean, old_error) in recorded("samples")[name]["statistics"].items():
        error = found[key].std() / np.sqrt(200)
        assert abs(found[key].mean() - old_mean) < 5 * np.hypot(error, old_error), key
        assert 0.5 < error / old_error < 2, key


@pytest.mark.parametrize("name", FITS)
def test_checkpoints(name, tmp_path):
    members = dict(np.load(FOLDER / f"{name}.checkpoint"))
    header = json.loads(str(members["header"]))
    done = header["history"]
    for entry in done:
        entry["loss"] = MARK  # so that work which is done again shows
    with (tmp_path / "run").open("wb") as file:
        np.savez(file, **members | {"header": json.dumps(header)})

    unfitted, side, stage = FITS[name]
    model = clone(unfitted).fit(windows(TRAINING, side), checkpoint=tmp_path / "run", resume=True)
    kept, following = model.history_[: len(done)], model.history_[len(done)]
    assert [(entry["stage"], entry["step"], entry["loss"]) for entry in kept] == [
        (entry["stage"], entry["step"], MARK) for entry in done
    ]
    assert following["stage"] == done[-1]["stage"] == stage
    assert following["step"] > done[-1]["step"]
    for weights, unbroken in np.load(FOLDER / f"{name}.unbroken.npz").items():
        # Other draws in the thinning move them by 0.01 to 0.02 of their norm.
        distance = np.linalg.norm(getattr(model, weights) - unbroken)
        assert distance < 0.03 * np.linalg.norm(unbroken), weights


def test_a_run_that_began_with_other_defaults_keeps_them(tmp_path):
    shutil.copy(FOLDER / "layers-1-2.checkpoint", tmp_path / "run")
    patches, resuming = windows(TRAINING, 6), {"checkpoint": tmp_path / "run", "resume": True}
    with pytest.raises(ValueError, match="batch_size was 256 and is now 100"):
        clone(THREE_LAYER).set_params(batch_size=100).fit(patches, **resuming)
    model = clone(THREE_LAYER).fit(patches, **resuming)
    assert (model.batch_size, model.noise_ratio, model.noise_ratio3) == (256, 6, 15)
    assert not model.tidy_pools
    # It is still such a run when it has been saved again.
    assert_array_equal(clone(THREE_LAYER).fit(patches, **resuming).weights3_, model.weights3_)
