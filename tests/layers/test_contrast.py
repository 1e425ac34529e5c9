"""Every model's responses go smoothly to zero with contrast, by every route to them."""

import warnings
from functools import cache

import numpy as np
import pytest
import skimage.data
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose
from scipy.io import loadmat

import natcore
import natimg
import stored_a1db050 as stored
from natimg import analysis

pytestmark = pytest.mark.filterwarnings("ignore:much of the input has under")

SHIPPED = ["shipped three-layer", "shipped three-layer-color"]
STORED = ["three-layer", "three-layer-color", "three-layer-video", "two-layer", "deep"]
STORED += ["deep-spline"]
FRACTION = 0.015  # of the training contrast, as the docs say


@cache
def opened(name):
    if name in SHIPPED:
        return natimg.pretrained(name.removeprefix("shipped "))
    return natimg.load(stored.FOLDER / f"{name}.npz")


def threshold(model):
    return FRACTION * np.sqrt(model.variances_.sum() / model.n_features_in_)


def fading(model, contrasts):
    """One pattern at these RMS contrasts, in units of the threshold."""
    pattern = np.random.default_rng(0).standard_normal(model.n_features_in_)
    pattern = (pattern - pattern.mean()) / pattern.std()
    rows = np.outer(contrasts, threshold(model) * pattern)
    return np.float32(rows.reshape(-1, *model.patch_shape_))


@pytest.mark.parametrize("name", SHIPPED + STORED)
def test_one_gray_level_in_one_pixel_gives_next_to_nothing(name):
    model = opened(name)
    dots = np.eye(model.n_features_in_, dtype=np.uint8)[::5].reshape(-1, *model.patch_shape_)
    faint, bright = model.responses(50 + dots), model.responses(50 + 200 * dots)
    for layer, weak, strong in zip(faint._fields, faint, bright):
        assert np.abs(weak).max() <= 0.1 * np.abs(strong).max(), layer


@pytest.mark.parametrize("name", SHIPPED + STORED)
def test_responses_follow_the_curve_and_the_density_does_not(name):
    model = opened(name)
    contrasts = np.array([1e-3, 0.1, 0.5, 0.9, 1.01, 50])
    patches = fading(model, contrasts)
    factors = np.where(contrasts < 1, 3 * contrasts**4 - 2 * contrasts**6, 1)
    for layer, together in model.responses(patches)._asdict().items():
        found = model.transform(patches, layer)
        assert_allclose(found / factors[:, None], found[[-1] * len(found)], atol=5e-3)
        assert_allclose(together / factors[:, None], found / factors[:, None], atol=5e-3)
    log_p = model.score_samples(patches)
    assert_allclose(log_p, log_p[-1], atol=0.05)


@pytest.mark.parametrize("name", STORED)
def test_maps_and_pytorch_agree_with_transform(name):
    model = opened(name)
    patch = model.geometry_
    shape = (patch.frames, patch.rows, 40, patch.channels)
    ramp = np.geomspace(0.1, 3, 40)[:, None] * threshold(model)
    clip = np.float32(0.5 + ramp * np.random.default_rng(0).standard_normal(shape))
    windows = np.moveaxis(sliding_window_view(clip, patch.columns, 2), (2, 4), (0, 3))
    expected = model.transform(windows.reshape(len(windows), -1), "y2")
    assert expected[0].max() < 0.01 * expected[-1].max()

    maps = model.feature_maps(clip if patch.frames > 1 else clip[0], "y2")
    assert_allclose(maps.reshape(len(maps), -1).T, expected, atol=1e-3)
    torch = pytest.importorskip("torch")
    images = torch.tensor(clip).movedim(-1, 0)[None].squeeze(2)
    maps = model.to_torch("y2")(images).detach().numpy()[0]
    assert_allclose(maps.reshape(len(maps), -1).T, expected, atol=1e-3)


def test_input_in_far_smaller_units_is_pointed_out():
    model = opened("three-layer")
    patches, image = stored.samples_for("three-layer"), stored.photo()[..., 1]
    calls = [(model.transform, patches), (model.responses, patches), (model.feature_maps, image)]
    for call, levels in calls:
        with warnings.catch_warnings(action="error"):
            call(levels)
            call(np.full(levels.shape, 0.3))
        with pytest.warns(UserWarning, match="units of training"):
            call(levels.astype(np.uint16))


def test_learned_gain_control_needs_no_taper():
    model = opened("deep-learned")
    for outputs in model.responses(fading(model, [0.01, 0.1, 100])):
        faintest, faint, usual = np.abs(outputs).max(axis=1)
        assert faintest <= 0.11 * faint <= 0.01 * usual


def test_the_gradient_in_pytorch():
    torch = pytest.importorskip("torch")
    model = opened("three-layer")
    images = torch.tensor(fading(model, [0, 0.5, 2])).double().reshape(3, 1, 6, 6)
    module = model.to_torch("drive3").double()
    assert torch.autograd.gradcheck(module, images.requires_grad_(), eps=1e-8, fast_mode=True)


def test_faint_gabors():
    model = opened("three-layer")
    full, faint = (analysis.gabor_responses(model, 0.2, contrast=each) for each in (1, 1e-3))
    assert faint.responses.max() < 1e-3 * full.responses.max()


def test_the_exports_hold_the_threshold(command):
    model = opened("three-layer")
    command(f"export {stored.FOLDER / 'three-layer.npz'} --out m.mat")
    assert_allclose(loadmat("m.mat")["taper_contrast"], threshold(model))
    patches = fading(model, [0.3, 0.8])
    found = natcore.forward(model.to_network(), patches.reshape(2, -1))
    assert_allclose(found, model.transform(patches))


def test_vectors_in_mixed_units_are_tapered_only_near_their_mean():
    data = natimg.make_isa(2000, 6, 3, rng=0).data * [1e4, 1, 1, 1, 1, 1]
    model = natimg.TwoLayerModel(remove_dc=False, n_steps=5, verbose=False).fit(data)
    offsets = np.outer([1e-4, 1, 10], [0, 1, 1, 1, 1, 1])
    faint, usual, strong = model.transform(model.mean_ + offsets)
    assert_allclose(usual, strong, atol=1e-3)
    assert faint.max() < 1e-6 * usual.max()


def test_twelve_bits_in_sixteen_are_not_tapered_in_silence():
    model, photo = natimg.pretrained("three-layer"), skimage.data.camera()
    with pytest.warns(UserWarning, match="units of training"):
        model.feature_maps(photo * np.uint16(16), stride=64)
    with warnings.catch_warnings(action="error"):
        model.feature_maps(photo * np.uint16(257), stride=64)
