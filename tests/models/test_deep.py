import pickle
from copy import deepcopy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linear_sum_assignment

import natcore
import natimg

pytestmark = pytest.mark.filterwarnings("ignore:layer .+ has not learned")


def deep(layers=(30, 12, 8, 5), n_components=40, **changes):
    settings = {"n_steps": 60, "batch_size": 128, "random_state": 0, "verbose": False, **changes}
    return natimg.DeepModel(layers, n_components, **settings)


@pytest.fixture(scope="module")
def trained(patches):
    return deep(n_steps=1200).fit(patches)


@pytest.fixture(scope="module")
def with_learned_gain(patches):
    return deep(n_steps=400, gain_control="learned").fit(patches)


def by_the_formulas(model, patches):
    """Each numbered layer's outputs, and the log density, in float64 from the public arrays."""
    rows = patches.reshape(len(patches), -1).astype(float)
    white = (rows - rows.mean(axis=1, keepdims=True)) @ model.whitening_.T
    x = white[:, : model.n_components_] / np.sqrt(np.mean(white**2, axis=1, keepdims=True))
    layers = {layer.name: layer for layer in model.stack_.layers}
    outputs = [x @ model.weights_[0].T]
    outputs.append(np.log1p(outputs[0] ** 2 @ model.weights_[1].T))
    for number, weights in enumerate(model.weights_[2:], start=3):
        gain = layers[f"z{number - 1}"].fixed
        centered = outputs[-1] - gain["mean"]
        z = centered @ gain["projection"].T
        z /= np.sqrt(np.mean(z**2, axis=1, keepdims=True))
        drive, h = np.maximum(z @ weights.T, 0), layers[f"y{number}"].settings["softness"]
        outputs.append(np.where(drive < h, drive**2 / (2 * h), drive - h / 2))
    log_p = model.stack_.constant
    for number, y in enumerate(outputs[1:], start=2):
        bias, gain = layers[f"y{number}"].term.coefficients.T
        log_p = log_p + np.logaddexp(0, 4 * (y + bias)) @ gain / 4
    return outputs, log_p


def test_every_layer_follows_the_formulas(trained, unseen):
    outputs, log_p = by_the_formulas(trained, unseen)
    for number, expected in enumerate(outputs, start=1):
        assert_allclose(trained.transform(unseen, layer=number), expected, atol=0.02)
        assert_allclose(getattr(trained.responses(unseen), f"y{number}"), expected, atol=0.02)
    assert_array_equal(trained.transform(unseen), trained.transform(unseen, layer=4))
    assert_allclose(trained.score_samples(unseen), log_p, atol=0.1)


def test_every_model_takes_a_layer(model, two_layer, unseen):
    for fitted, depth in [(two_layer, 2), (model, 3)]:
        assert_allclose(fitted.transform(unseen, layer=1), fitted.responses(unseen).y1, atol=2e-3)
        assert_array_equal(fitted.transform(unseen, layer=depth), fitted.transform(unseen))
        for wrong in (0, depth + 1, "top", 1.5):
            with pytest.raises(ValueError, match=f"layer must be a whole number from 1 to {depth}"):
                fitted.transform(unseen, layer=wrong)


def test_training_together_moves_every_layer_and_lowers_the_error(trained, patches, unseen):
    in_turn = deep(n_steps=1200, joint=False).fit(patches)
    two_layers = deep((30, 12), n_steps=1200, joint=False).fit(patches)
    assert_array_equal(in_turn.weights_[0], two_layers.weights_[0])
    assert_array_equal(in_turn.weights_[1], two_layers.weights_[1])
    for together, alone in zip(trained.weights_, in_turn.weights_):
        assert np.abs(together - alone).max() > 0.05
    assert trained.score(unseen) > in_turn.score(unseen) + 0.01
    assert trained.history_[-1]["joint_error"] == pytest.approx(1 - trained.score(unseen), abs=0.05)
    assert (trained.weights_[1] >= 0).all()


@pytest.mark.parametrize("estimator", ["nce", "cnce", "dsm"])
def test_each_estimator_recovers_planted_pools(estimator, rng):
    """Each sample has extra energy in one of four subspaces, which are larger than a new pool."""
    basis = np.linalg.qr(rng.standard_normal((24, 24)))[0]
    sources = rng.standard_normal((40_000, 24))
    sources[:, :16] *= np.where(np.arange(16) // 4 == rng.integers(4, size=(40_000, 1)), 6, 1)
    model = deep((16, 4, 3), None, estimator=estimator, remove_dc=False, n_steps=1500)
    model.fit(sources @ basis.T)
    energy = model.weights_[1] @ (model.filters_ @ basis * sources.std(axis=0)) ** 2
    shares = (energy / energy.sum(axis=1, keepdims=True)).reshape(4, 6, 4)
    own = shares[linear_sum_assignment(-shares.sum(axis=2))]
    assert_allclose(own, 0.25, atol=0.08)


def test_learned_gain_control_grows_with_contrast_and_saturates(with_learned_gain, unseen):
    contrasts = [1e-4, 1e-3, 1, 1e3, 1e4, 0.1]
    means = [np.abs(with_learned_gain.transform(c * unseen, layer=1)).mean() for c in contrasts]
    assert means[1] == pytest.approx(10 * means[0], rel=0.05)
    assert means[1] < 0.2 * means[2] < 0.2 * means[3]
    assert means[5] < 0.6 * means[2]
    assert means[4] == pytest.approx(means[3], rel=0.02)
    assert with_learned_gain.score(unseen) > 0.65
    learned = with_learned_gain.stack_.layers[1].learned
    assert learned["pool"].min() >= 0 and learned["pool"].std() > 0.2 * learned["pool"].mean()


def test_a_blank_patch_gives_zero_in_every_layer(trained, with_learned_gain, unseen):
    mixed = np.stack([unseen[0], np.full((8, 8), 0.3), np.zeros((8, 8))])
    for model in (trained, with_learned_gain):
        for outputs in (*model.responses(mixed), model.transform(mixed)):
            assert outputs[0].any() and not outputs[1:].any()


@pytest.mark.parametrize("gain_control", ["fixed", "learned"])
def test_the_gradient_passes_through_every_gain_control(patches, rng, gain_control):
    model = deep(precision="float64", gain_control=gain_control).fit(patches)
    x, direction = patches[:20].astype(float), rng.standard_normal((20, 8, 8))
    rise = model.score_samples(x + 1e-8 * direction) - model.score_samples(x - 1e-8 * direction)
    slope = (model.log_density_gradient(x) * direction).sum(axis=(1, 2))
    assert_allclose(slope, rise / 2e-8, rtol=1e-4)


def test_edited_arrays_take_effect(trained, unseen):
    edited = deepcopy(trained)
    edited.transform(unseen)
    edited.weights_[3][2] = 0
    assert trained.transform(unseen)[:, 2].any() and not edited.transform(unseen)[:, 2].any()


def test_curves_can_be_learned_afterwards(trained, patches, unseen):
    refitted = trained.refit_nonlinearity(patches)
    losses = [model.history_[-1]["held_out_loss"] for model in (refitted, trained)]
    assert losses[0] < losses[1]
    assert_array_equal(refitted.transform(unseen), trained.transform(unseen))


def test_saving_pickling_and_the_stack_keep_everything(
    trained, with_learned_gain, unseen, tmp_path
):
    rows = unseen.reshape(len(unseen), -1)
    for model in (trained, with_learned_gain):
        model.save(tmp_path / "model.npz")
        for copy in (natimg.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))):
            assert copy.get_params() == model.get_params() and copy.history_ == model.history_
            assert_array_equal(copy.score_samples(unseen), model.score_samples(unseen))
        assert_array_equal(natcore.forward(model.to_network(), rows), model.transform(rows))
        assert_array_equal(natcore.log_density(model.to_stack(), rows), model.score_samples(rows))
    responses = trained.responses(unseen)
    assert_array_equal(pickle.loads(pickle.dumps(responses)).z3, responses.z3)


@pytest.mark.parametrize(
    "make",
    [
        lambda: deep(n_components=None, estimator="nce", n_steps=12),
        lambda: deep(estimator="cnce", gain_control="learned", n_steps=12),
        lambda: deep(estimator="dsm", learn_nonlinearity="together", n_steps=12),
        lambda: natimg.ThreeLayerModel(40, 30, 12, 6, n_steps=12, n_steps3=12),
        lambda: natimg.TwoLayerModel(40, n_steps=12),
        lambda: natimg.DenoisingPrior(3, 8, 4, levels=[1.0], n_steps=12),
        lambda: natimg.PixelDensity(deep((8, 4, 3), 10, n_steps=5), n_chains=4, n_temperatures=9),
    ],
)
@pytest.mark.filterwarnings("ignore:log Z rests on")
def test_every_fit_has_the_same_bits_at_any_thread_count(make, patches, tmp_path):
    for count in (1, 3, 64):
        with natcore.threads(count):
            model = make().set_params(random_state=0, verbose=False)
            model.fit(patches[:9000]).save(tmp_path / f"{count}.npz")
    assert len({path.read_bytes() for path in tmp_path.iterdir()}) == 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"layers": (30,)}, "from 2 to 16 sizes"),
        ({"layers": 30}, "layers must list"),
        ({"layers": "30,12"}, "layers must list"),
        ({"layers": (30, (1, 2))}, "the size of layer 2"),
        ({"layers": (5,) * 17}, "from 2 to 16 sizes"),
        ({"layers": (30, 0)}, "the size of layer 2 in layers must be a whole number from 1"),
        ({"layers": (30, 1, 5)}, "the size of layer 2 in layers must be a whole number from 2"),
        ({"layers": (30.5, 12)}, "the size of layer 1"),
        ({"estimator": "magic"}, "estimator must be one of 'nce', 'cnce', 'dsm'"),
        ({"gain_control": True}, "gain_control must be one of 'fixed', 'learned'"),
        ({"joint": "no"}, "joint must be"),
        ({"sigma": 0}, "sigma must be"),
        ({"estimator": "cnce", "noise_ratio": 65}, "at most 64"),
    ],
)
def test_bad_settings_are_refused_before_the_data_are_read(changes, message):
    with pytest.raises(ValueError, match=message):
        deep(**changes).fit(None)


def test_the_deepest_stack_fits_the_kernels(patches):
    model = deep((8,) * 16, 10, gain_control="learned", n_steps=4).fit(patches[:2000])
    assert model.transform(patches[:3], layer=16).shape == (3, 8)
