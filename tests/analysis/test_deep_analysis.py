"""Analyses, plots and reports of stacks other than the papers' two."""

import csv
import json
import warnings
from copy import deepcopy
from functools import cache

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

import natimg
from browsing import walk_down_the_layers
from natimg import analysis, plot
from natimg._report.columns import columns_by_layer
from natimg._report.model_figures import sections
from natimg.analysis._summary import Findings

SETTINGS = {
    "fixed": {"layers": (16, 8, 5, 4)},
    "learned": {"layers": (16, 8, 5, 4, 4), "gain_control": "learned"},
    "shallow": {"layers": (16, 8)},
    "splines": {"layers": (16, 8, 5), "learn_nonlinearity": "fixed"},
    "mean image": {"layers": (16, 8, 5), "remove_dc": False},
}
BOTH_GAINS = pytest.mark.parametrize("kind", ["fixed", "learned"])


def fit(samples, n_components=24, **settings):
    model = natimg.DeepModel(
        n_components=n_components, n_steps=120, random_state=0, verbose=False, **settings
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return model.fit(samples)


@pytest.fixture(scope="module")
def deep(patches):
    """Gives the model of each kind. Their data are far from the units of a probe's stimuli."""
    return cache(lambda kind: fit(1000 * patches[:4000], **SETTINGS[kind]))


@pytest.fixture(scope="module")
def probe(unseen):
    return 1000 * unseen[:500]


@pytest.mark.parametrize("kind", ["fixed", "learned", "mean image"])
def test_probes_show_every_layer_images_like_its_data(deep, kind, patches):
    model = deep(kind)
    data = 1000 * patches[:4000].astype(float)
    background = 0 if model.mean_ is None else model.mean_.reshape(8, 8)
    amplitude = np.sqrt(2 * data.var(axis=(1, 2)).mean())
    for layer in range(1, len(model.layers) + 1):

        def shown(images, layer=layer):
            return model.transform(background + amplitude * images, layer=layer)

        options = {"n_orientations": 5, "phases": [0, 70]}
        found = analysis.gabor_responses(model, 0.25, layer=layer, **options).responses
        expected = analysis.gabor_responses(shown, 0.25, shape=(8, 8), **options).responses
        assert expected.max() > 0.1
        assert_allclose(found, expected, atol=0.02 * expected.max())


def test_responses_grow_with_contrast_and_saturate_under_learned_gain(deep):
    def strength(contrast):
        grid = analysis.gabor_responses(deep("learned"), 0.2, layer=1, contrast=contrast)
        return grid.responses.std()

    assert strength(0.002) == pytest.approx(2 * strength(0.001), rel=0.01)
    assert strength(200) == pytest.approx(strength(100), rel=0.05)


def test_only_layers_past_the_pools_skip_half_the_phases(deep):
    for layer, n_phases in (("linear1", 8), (1, 8), ("pool", 4), ("z2", 4), (5, 4)):
        grid = analysis.gabor_responses(deep("learned"), 0.2, layer=layer, n_orientations=2)
        assert len(grid.phases) == n_phases


@BOTH_GAINS
def test_a_number_means_the_drive_for_fields_and_the_output_for_tuning(deep, kind):
    model = deep(kind)
    by_number, by_name = (
        analysis.receptive_fields(model, layer=layer, n_orientations=6) for layer in (4, "drive4")
    )
    assert len(by_number) == 4 and any(field.inhibition.any() for field in by_number)
    assert_array_equal(by_number[0].excitation, by_name[0].excitation)
    by_number, by_name = (analysis.tuning_curves(model, layer=layer) for layer in (3, "y3"))
    assert by_number.phase_curves.shape == (5, 24)
    assert_array_equal(by_number.phase_curves, by_name.phase_curves)


@BOTH_GAINS
@pytest.mark.parametrize("layer", [2, 3, 4])
def test_best_and_optimal_images(deep, probe, kind, layer):
    model = deep(kind)
    responses = model.transform(probe, layer=layer)
    best = analysis.best_images(model, probe, layer=layer)
    assert_array_equal(best[:, 0], responses.argmax(axis=0))
    optimal = analysis.optimal_images(model, layer=layer, n_steps=60)
    reached = np.diag(model.transform(optimal, layer=layer))
    # The ascent can stop at a local peak, and patches need not have its norm.
    assert (reached >= 0.8 * np.quantile(responses, 0.95, axis=0)).all()


def test_optimal_patterns_whiten_to_the_weights(deep):
    model = deep("fixed")
    gain = model.stack_.layers[model.stack_.position("z3")].fixed["projection"]
    z3 = analysis.optimal_patterns(model, layer=4) @ gain.T
    z3 /= np.linalg.norm(z3, axis=1, keepdims=True)
    weights = model.weights_[3]
    assert_allclose(np.vecdot(z3, weights), np.linalg.norm(weights, axis=1), rtol=1e-3)


@BOTH_GAINS
@pytest.mark.parametrize("layer", [3, 4])
def test_removing_inhibition_equals_editing_the_weights(deep, kind, layer):
    model = deep(kind)
    edited = deepcopy(model)
    weights = edited.weights_[layer - 1]
    weights[weights < 0] = 0
    before, after = (
        np.array([f.excitation.max() for f in analysis.receptive_fields(each, layer=layer)])
        for each in (model, edited)
    )
    drop = analysis.remove_inhibition(model, layer=layer).drop
    excited = before > 0
    assert np.abs(drop[excited]).max() > 0.05
    assert_allclose(drop[excited], 1 - after[excited] / before[excited], rtol=0.01, atol=0.01)


def test_activity_and_sparsity_reach_the_top(deep, probe):
    model = deep("learned")
    top = model.responses(probe).y5
    biases = model.stack_.layers[-1].term.coefficients[:, 0]
    activity, sparsity = analysis.activity(model, probe), analysis.sparsity(model, probe)
    assert list(activity) == ["L2", "L3", "L4", "L5"] == list(sparsity)[3:]
    assert_array_equal(activity["L5"].lifetime, np.mean(top > -biases, axis=0))
    assert_array_equal(sparsity["L5"].lifetime, analysis.sparsity_indices(top.T))
    legend = plot.activity(activity, fig=Figure()).axes[0].get_legend()
    assert [text.get_text().split(":")[0] for text in legend.get_texts()] == list(activity)
    labels = [ax.get_xlabel() for ax in plot.nonlinearities(model, fig=Figure()).axes]
    assert labels[1:] == ["output y2", "output y3", "output y4", "output y5"]


def test_fields_are_drawn_beside_their_own_layer(deep, probe):
    model = deep("fixed")
    fits = analysis.fit_gabors(model)

    def titles(layer):
        fields = analysis.receptive_fields(model, layer=layer, n_orientations=6)
        ax = plot.third_layer(model, fields, fits, probe, ax=Figure().add_subplot())
        return {text.get_text() for text in ax.texts}

    assert titles(3) - titles(None) == {"horizontal", "vertical", "diagonal", "4"}


def test_missing_layers_are_named(deep, probe):
    fixed, learned, shallow = deep("fixed"), deep("learned"), deep("shallow")
    fields = analysis.receptive_fields(learned, n_orientations=2)
    for mistake, message in [
        (lambda: analysis.tuning_curves(fixed, layer=5), "from 1 to 4"),
        (lambda: analysis.tuning_curves(fixed, layer=2.0), "whole number"),
        (lambda: analysis.receptive_fields(shallow, layer="drive3"), "'pool', 'x', 'y1', 'y2'"),
        (lambda: analysis.best_images(fixed, probe, layer="y5"), "'y4'"),
        (lambda: analysis.optimal_images(fixed, layer=1), "from 2 to 4"),
        (lambda: analysis.optimal_patterns(fixed, layer=2), "from 3 to 4"),
        (lambda: analysis.remove_inhibition(shallow), "has 2 layers"),
        (lambda: analysis.opponent_pairs(shallow, probe), "has 2 layers"),
        (lambda: analysis.activity(deep("splines"), probe), "no thresholds"),
        (lambda: analysis.sparsity(natimg.DeepModel(), probe), "not fitted"),
        (lambda: plot.third_layer(shallow, fields, None, probe), "has 2 layers"),
        (lambda: plot.third_layer(learned, fields, None, probe), "say with layer="),
        (lambda: plot.third_layer(learned, fields, None, probe, layer=3), "4 fields for the 5"),
    ]:
        with pytest.raises(ValueError, match=message):
            mistake()


@pytest.mark.usefixtures("drafts")
@pytest.mark.long
def test_report_of_five_layers(deep, probe, tmp_path):
    model = deep("learned")
    summary = natimg.write_report(model, probe, tmp_path)
    assert json.loads((tmp_path / "summary.json").read_text()) == summary
    assert summary["joint_error"] == pytest.approx(1 - model.score(probe))
    assert {"homogeneous", "layer5_homogeneous", "layer4_active", "gini_layer5"} <= set(summary)
    names = {path.stem for path in (tmp_path / "figures").iterdir()}
    for layer in (3, 4, 5):
        assert {f"layer{layer}-1", f"tuning-{layer}", f"optimal-images-{layer}"} <= names
    text = (tmp_path / "report.html").read_text("utf-8")
    assert "Layer 5 above threshold" in text and "all layers" in text
    with (tmp_path / "units.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert_array_equal(np.bincount([int(row["layer"]) for row in rows])[1:], model.layers)
    assert rows[-1]["bias"] and rows[-1]["gini"]
    assert summary["cortex"]["layer1"]["medians"]["half_contrast"] > 0.03  # since it learns gain
    assert "What it pools from layer 4" in walk_down_the_layers(tmp_path / "report.html", 5, "deep")


@pytest.mark.parametrize(
    ("kind", "has_thresholds", "has_third"), [("shallow", True, False), ("splines", False, True)]
)
def test_a_report_shows_what_the_stack_has(deep, probe, kind, has_thresholds, has_third):
    found = Findings(deep(kind), probe)
    summary = found.summary()
    names = {name for parts in sections(found).values() for name, *_ in parts}
    assert ("activity" in names) == ("layer2_active" in summary) == has_thresholds
    assert ("layer3-1" in names) == ("inhibition_drop" in summary) == has_third
    assert ("bias" in columns_by_layer(found)[found.depth]) == has_thresholds
    assert 0 < summary["joint_error"] < 0.5


def test_report_of_plain_vectors():
    data = natimg.make_isa(2000, 6, 3, rng=0).data
    model = fit(data, None, layers=(6, 4, 3, 2), remove_dc=False)
    found = Findings(model, data)
    assert {"joint_error", "layer4_active", "gini_layer4"} <= set(found.summary())
    drawn = {section for section, parts in sections(found).items() if list(parts)}
    assert drawn == {"Statistics", "The model as a density"}
    assert [len(own["gini"]) for own in columns_by_layer(found).values()] == [6, 4, 3, 2]
    with pytest.raises(ValueError, match="not an image"):
        analysis.receptive_fields(model, layer=4)
