"""Where training uses 8 bits, where it declines to, and that a fit is then as good."""

from functools import partial

import numpy as np
import pytest
import skimage.data
from numpy.testing import assert_allclose, assert_array_equal

import natcore
import natimg
from natimg import layers, objectives
from natimg._models.recipes import int8
from natimg._models.recipes.three_layer import ThreeLayerRecipe
from natimg.layers._preconditioner import Preconditioner
from natimg.layers._whitening import Moments, whitening_of

needs_fast_products = pytest.mark.skipif(not natcore.build_info().int8, reason="none here")
SIZES = {"n_components": 128, "n_filters": 64, "n_pools": 32, "n_outputs": 8, "verbose": False}


@pytest.fixture(scope="module")
def wide(photos):
    return natimg.sample_patches(photos, 60_000, 16, rng=0).reshape(-1, 256)


def whitening_and_stack(x, remove_dc):
    options = {"remove_dc": remove_dc, "remove_mean": not remove_dc}
    whitening = whitening_of(Moments.of(x, remove_dc=remove_dc), x.dtype, **options)
    return whitening, natcore.Stack([whitening.gain(whitening.rank, whitening.rank).to_layer()])


@pytest.mark.parametrize("remove_dc", [False, True])
@pytest.mark.parametrize("color", [False, True])
def test_the_preconditioner_lets_pixels_be_whitened_in_8_bits(wide, remove_dc, color):
    x = wide[:20_000]
    if color:
        x = natimg.sample_patches([skimage.data.coffee()], 20_000, 8, rng=0, color=True)
        x = x.reshape(len(x), -1)
    whitening, stack = whitening_and_stack(x, remove_dc)
    preconditioner, expected = Preconditioner.of(whitening), natcore.forward(stack, x[:500])
    exact = natcore.forward(preconditioner.under(stack), x[:500] @ preconditioner.sparse.T)
    assert_allclose(exact, expected, atol=0.02)

    def error(found):
        return np.median(
            np.linalg.norm(found - expected, axis=1) / np.linalg.norm(expected, axis=1)
        )

    rough = preconditioner.under(stack)
    with_it = error(natcore.forward_int8(rough, x[:500], preconditioner.sparse))
    assert (
        with_it < (0.06 if color else 0.03)
        and error(natcore.forward_int8(stack, x[:500])) > 2 * with_it
    )


def test_only_data_that_few_neighbors_cannot_whiten_stay_in_float32(wide):
    whitening, stack = whitening_and_stack(wide, remove_dc=True)
    assert int8.rough_forward(stack, Preconditioner.of(whitening), wide[:500])
    rng = np.random.default_rng(0)
    mixing = np.geomspace(1, 1e-3, 120)[:, None] * rng.standard_normal((120, 120))
    x = np.float32(rng.standard_normal((5000, 120)) @ mixing)
    whitening, stack = whitening_and_stack(x, remove_dc=False)
    assert int8.rough_forward(stack, Preconditioner.of(whitening), x[:500]) is None


def calls_of(name, monkeypatch):
    """The data and the options of each call of a kernel."""
    calls, kernel = [], getattr(natcore, name)

    def watched(stack, data, *rest, **options):
        calls.append((data, options))
        return kernel(stack, data, *rest, **options)

    monkeypatch.setattr(natcore, name, watched)
    return calls


def sources(kind):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((6000, 100))
    if kind == "heavy-tailed":
        x[:, -1] *= 1000 * 10 ** rng.uniform(-4, 0, len(x))
    return x * np.geomspace(1, 1000, 100)


@pytest.mark.filterwarnings("ignore:layer .* has not learned")
@pytest.mark.parametrize(
    ("kind", "first", "settings", "is_rounded"),
    [
        ("normal", [layers.GainControl(remove_dc=False)], {}, True),
        ("normal", [layers.GainControl(remove_dc=False)], {"precision": "float32"}, False),
        ("normal", [layers.GainControl(60, remove_dc=False)], {}, False),
        ("heavy-tailed", [layers.GainControl(remove_dc=False)], {}, False),
        ("normal", [], {}, False),
    ],
)
def test_only_large_white_inputs_are_rounded(
    kind, first, settings, is_rounded, monkeypatch, capsys
):
    calls = calls_of("nce", monkeypatch)
    stack = [*first, layers.Linear(8, term="log cosh")]
    model = natimg.EnergyModel(stack, objectives.NCE(), n_steps=2, **settings)
    model.fit(sources(kind))
    assert capsys.readouterr().err.count("in 8 bits") == is_rounded
    assert {isinstance(data, natcore.Int8) for data, _ in calls} == {is_rounded}
    assert {options["int8"] for _, options in calls} == {is_rounded and natcore.build_info().int8}


@needs_fast_products
@pytest.mark.filterwarnings("ignore:layer .* has not learned")
@pytest.mark.parametrize(("sigma", "is_rounded"), [(0.02, False), (0.3, True)])
def test_faint_jitter_is_not_drowned_in_rounding(sigma, is_rounded, monkeypatch):
    calls = calls_of("conditional_nce", monkeypatch)
    stack = [layers.GainControl(remove_dc=False), layers.Linear(8, term="log cosh")]
    objective = objectives.ConditionalNCE(sigma)
    natimg.EnergyModel(stack, objective, n_steps=2, verbose=False).fit(sources("normal"))
    assert any(options["int8"] for _, options in calls) == is_rounded


@pytest.fixture(scope="module")
def fit(wide):
    def fitted(precision="mixed", n_steps=500, **options):
        model = natimg.ThreeLayerModel(
            **SIZES, n_steps=n_steps, n_steps3=n_steps * 2 // 5, random_state=0
        )
        return model.set_params(precision=precision).fit(wide, **options)

    return fitted


@pytest.mark.filterwarnings("ignore:layer .* has not learned")
def test_a_fit_is_as_good_as_in_float32(fit, photos):
    unseen = natimg.sample_patches(photos, 10_000, 16, rng=1)
    mixed, plain = (fit(precision).metrics(unseen) for precision in ("mixed", "float32"))
    assert mixed != plain
    for name, spread_of_seeds in (("layer2_error", 0.01), ("layer3_error", 0.03)):
        assert mixed[name] == pytest.approx(plain[name], abs=spread_of_seeds) and plain[name] < 0.3


@pytest.mark.filterwarnings("ignore:layer .* has not learned")
def test_a_fit_that_resumes_in_layer_3_gives_the_same_bits(fit, tmp_path, monkeypatch):
    """Layer 3 takes its samples from the bytes that layers 1 and 2 held."""
    fit = partial(fit, n_steps=50)
    whole = fit()

    def stop(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(ThreeLayerRecipe, "_upper_batches", stop)
        fit(checkpoint=tmp_path / "fit.checkpoint")
    resumed = fit(checkpoint=tmp_path / "fit.checkpoint", resume=True)
    assert_array_equal(resumed.stack_.flatten(), whole.stack_.flatten())
