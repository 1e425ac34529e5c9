"""The baselines beside a score against the cortex, and the noise in their differences."""

import pickle
import warnings
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import natimg
from natimg import analysis
from natimg._report.cortex import Population, summary_of
from natimg._report.templating import filled
from natimg.analysis._cortex.cells import PROPERTIES
from natimg.analysis._cortex.differences import difference
from natimg.analysis._cortex.scores import scored
from natimg.analysis._subject import as_subject
from natimg.neural import GaborBank

BANK, SHAPE = GaborBank(gain=1), (8, 8)
TEXTURES = [np.random.default_rng(0).random((16, 16))]  # the usual ones take longer
compare_to_cortex = partial(analysis.compare_to_cortex, textures=TEXTURES)


@pytest.fixture(scope="module")
def tiny(photos):
    patches = natimg.sample_patches(photos, 3000, 8, rng=0)
    settings = {"n_steps": 100, "n_steps3": 20, "random_state": 0, "verbose": False}
    sizes = {"n_components": 30, "n_filters": 24, "n_pools": 12, "n_outputs": 3}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "layer . has not learned")
        return natimg.ThreeLayerModel(**sizes, **settings).fit(patches)


@pytest.fixture(scope="module")
def found(tiny):
    return compare_to_cortex(tiny, layer=(1, 2))


def variances(values):
    return scored(PROPERTIES["circular_variance"], values, np.random.default_rng(0))


def test_samples_of_one_population_are_within_the_noise_whatever_their_sizes(rng):
    pairs = [[variances(rng.random(n)) for n in (300, 24)] for _ in range(20)]
    assert sum(difference(*pair).within_noise for pair in pairs) >= 19


def test_a_plain_difference_needs_enough_units(rng):
    spread = variances(rng.random(100))
    clear = difference(spread, variances(np.zeros(100)))
    assert 0.5 < clear.interval[0] < clear.value < clear.interval[1] and not clear.within_noise
    assert difference(spread, variances(np.zeros(3))).within_noise


def test_the_bank_is_within_the_noise_of_itself():
    found = compare_to_cortex(BANK, shape=SHAPE, layer=("simple", "complex"))
    assert list(found.baselines) == ["gabor_bank"]
    differences = found.differences["gabor_bank"].values()
    assert differences and all(own.value == 0 and own.within_noise for own in differences)
    assert "within the noise\n" in str(found) and "higher" not in str(found)

    # Only the finest wavelength fits. No cell is saturated, so none has half its response early.
    bank = found.baselines["gabor_bank"].properties
    assert (bank["f1_f0"].values > 1).tolist() == [True] * 16 + [False] * 8
    assert (bank["half_contrast"].values > 0.45).all()


def test_cells_with_no_orientation_score_lower():
    def untuned(images):
        return np.mean(images**2, axis=(1, 2))[:, None] * np.arange(1, 13)

    found = compare_to_cortex(untuned, shape=SHAPE)
    assert list(found.baselines) == ["gabor_bank"]
    assert found.differences["gabor_bank"]["orientation_bandwidth"].interval[1] < -0.3
    assert "lower\n" in str(found)
    assert not compare_to_cortex(untuned, shape=(4, 4)).baselines


def test_the_probes_take_a_bank():
    bank, grating = GaborBank((6, 30), gain=2), np.cos(2 * np.pi * (np.arange(17) - 8) / 6)
    stimuli = np.broadcast_to(grating[:, None], (1, 17, 17))
    assert as_subject(bank, (17, 17), "simple")(stimuli)[0, :2] == pytest.approx([2, 0], abs=0.02)
    in_color = as_subject(bank, (17, 17, 3), contrast=0.5)(np.stack([stimuli] * 3, axis=-1))
    assert in_color.shape == (1, 8) and in_color[0, 0] == pytest.approx(np.log(2), abs=0.02)
    for options, message in [
        ({}, "give the shape"),
        ({"shape": (8, 8)}, "none of the bank's filters fits"),
        ({"shape": (17, 17), "layer": 1}, "one of 'simple', 'complex'"),
    ]:
        with pytest.raises(ValueError, match=message):
            analysis.tuning_curves(bank, **options)


def test_baselines_change_nothing_else(tiny, found):
    alone = compare_to_cortex(tiny, layer=(1, 2), baselines=False)
    assert not alone.baselines and not alone.differences and str(found).startswith(str(alone))
    for name, own in alone.properties.items():
        assert_array_equal(own.values, found.properties[name].values)
    twin = found.baselines["random_twin"]
    assert_array_equal(twin.units, found.units)
    assert twin.scores["circular_variance"] != found.scores["circular_variance"]

    del alone.__dict__["baselines"], alone.__dict__["differences"], alone.__dict__["sides"]
    assert str(found).startswith(str(pickle.loads(pickle.dumps(alone))))


def test_a_sampled_twin_keeps_the_mix_of_layers(tiny, found, monkeypatch):
    monkeypatch.setattr("natimg.analysis._cortex.baselines._MOST_TWIN_UNITS", 4)
    twin = compare_to_cortex(tiny, layer=(1, 2)).baselines["random_twin"]
    assert twin.units.tolist() == [0, 8, 15, 23, 0, 11]
    whole = found.baselines["random_twin"].properties["circular_variance"].values
    assert_allclose(twin.properties["circular_variance"].values, whole[[0, 8, 15, 23, 24, 35]])


def test_the_page_and_the_summary_mark_the_noise(found):
    twin = found.baselines["random_twin"]
    untuned = twin.properties | {"circular_variance": variances(np.ones(50))}
    baselines = {"gabor_bank": found, "random_twin": replace(twin, properties=untuned)}
    beside = replace(found, baselines=baselines)
    page = filled(
        "compare.html.jinja",
        **dict.fromkeys(["title", "source", "entries", "lines", "cortex_figures", "pairings"], ""),
        populations={"Layer 1": [Population("A", beside)]},
    ).decode()
    row = next(row for row in page.split("<tr>") if "Circular variance" in row)
    assert f"≈ bank {found.scores['circular_variance']:.2f}" in row and "&gt; twin 0.0" in row
    assert "weak test" in page and "natimg encode" in page
    summaries = summary_of(beside)["baselines"].values()
    noise = [each["differences"]["circular_variance"]["within_noise"] for each in summaries]
    assert noise == [True, False]
