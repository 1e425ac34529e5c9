"""Models that users compose: their layers, terms and objectives, and going on with a fit."""

import json
import pickle
from copy import deepcopy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import natcore
import natimg
from natimg import EnergyModel, analysis, inverse, plot
from natimg._train.run import Stopped
from natimg.layers import GainControl, Linear, Normalize, Pool, Rectify
from natimg.objectives import NCE, ConditionalNCE, DenoisingScoreMatching, Objective, ScoreMatching

QUIET = {"random_state": 0, "verbose": False}
pytestmark = pytest.mark.filterwarnings("ignore:layer . has not learned")


def student(y):
    return -np.log1p(y**2)


def log_cosh(y):
    return -np.logaddexp(2 * y, -2 * y)


class Logistic(Objective):
    """NCE with as much noise as data, from public names alone."""

    def loss(self, stack, batch):
        both = np.vstack([batch.data, batch.draw_noise(len(batch))])
        signs = np.repeat([1, -1], len(batch))
        log_odds = natcore.log_density(stack, both) - batch.noise_log_density(both)
        slopes = -signs * np.exp(-np.logaddexp(0, signs * log_odds))
        found = natcore.mean_log_density(stack, both, weights=slopes)
        return np.logaddexp(0, -signs * log_odds).mean(), found.gradient


def six_layers():
    return [
        GainControl(30),
        Linear(24, name="simple"),
        Pool(10, term="threshold", name="complex"),
        GainControl(),
        Linear(6),
        Rectify(term=lambda y: -np.log1p(y**2), name="top"),
    ]


@pytest.fixture(scope="module")
def composed(patches):
    return EnergyModel(six_layers(), DenoisingScoreMatching(), n_steps=500, **QUIET).fit(patches)


@pytest.fixture(scope="module")
def ica(patches):
    layers = [GainControl(20), Linear(16, term=log_cosh, name="sources")]
    return EnergyModel(layers, n_steps=200, **QUIET).fit(patches)


# ---- Estimation ----


@pytest.mark.parametrize(
    "objective", [NCE(), ConditionalNCE(), DenoisingScoreMatching(), ScoreMatching(), Logistic()]
)
def test_each_objective_recovers_a_known_density(objective, rng):
    """Logistic sources, mixed. The filters are moved away from their start, which ICA gave."""
    mixing = rng.standard_normal((4, 4))
    x = rng.logistic(size=(30_000, 4)) @ mixing.T
    whiten = GainControl(remove_dc=False, normalize=False)
    sources = Linear(4, term=lambda y: -2 * np.logaddexp(y / 2, -y / 2))
    model = EnergyModel([whiten, sources], objective, n_steps=1, **QUIET).fit(x)
    model.weights_[0][:] = np.eye(4) + 0.3 * rng.standard_normal((4, 4))
    model.set_params(warm_start=True, n_steps=1200, learning_rate=3).fit(x)
    found = np.abs(model.filters_ @ mixing)
    assert_allclose(found[np.argsort(found.argmax(axis=1))], np.eye(4), atol=0.13)


@pytest.mark.parametrize("term", ["root", "log", lambda y: -3 * np.exp(y / 2)])
def test_pools_find_independent_subspaces(term):
    x, mixing, _ = natimg.make_isa(20_000, 6, 2, rng=0)
    layers = [GainControl(remove_dc=False, normalize=False), Linear(6), Pool(3, term=term)]
    model = EnergyModel(layers, DenoisingScoreMatching(), n_steps=1000, **QUIET).fit(x)
    energies = model.weights_[1] @ (model.filters_ @ mixing) ** 2
    by_subspace = energies.reshape(3, 3, 2).sum(axis=2)
    assert sorted(by_subspace.argmax(axis=1)) == [0, 1, 2]
    assert (by_subspace.max(axis=1) > 0.85 * by_subspace.sum(axis=1)).all()


def test_score_matching_by_differences_has_the_exact_gradient(rng):
    x = natimg.make_isa(20_000, 4, 2, rng=0)[0]
    exact = [Linear(4), Pool(2, term="root")]
    # A term of zero weight is enough to rule out the exact form.
    gradients = []

    class Spy(ScoreMatching):
        def loss(self, stack, batch):
            filters, pools = stack.layers
            silent = natcore.Term("spline", np.zeros((4, 1), stack.dtype))
            other = natcore.Stack([natcore.Layer(**vars(filters) | {"term": silent}), pools])
            if not batch.is_held_out:
                free = type(batch)(batch.source, batch.data, None, 0, True)
                by_differences = other.unflatten(super().loss(other, free).gradient)
                whole = stack.unflatten(super().loss(stack, free).gradient)
                gradients.append([g.layers[0].learned["weights"] for g in (by_differences, whole)])
            return super().loss(stack, batch)

    EnergyModel(exact, Spy(), n_steps=1, batch_size=19_000, precision="float64", **QUIET).fit(x)
    found, expected = gradients[0]
    assert np.linalg.norm(found - expected) < 0.1 * np.linalg.norm(expected)


def test_the_deep_model_is_a_list_of_layers(patches):
    term = "scaled threshold"
    layers = [GainControl(20, name="x"), Linear(16), Pool(8, term=term), GainControl(name="z2")]
    layers += [Linear(4, name="drive3"), Rectify(term=term)]
    own = EnergyModel(layers, n_steps=60, **QUIET).fit(patches)
    preset = natimg.DeepModel((16, 8, 4), 20, n_steps=60, **QUIET).fit(patches)
    assert_array_equal(own.stack_.flatten(), preset.stack_.flatten())


def test_normalization_makes_responses_grow_with_contrast(patches, unseen):
    layers = [GainControl(20, normalize=False), Linear(16), Normalize(), Pool(8, term="threshold")]
    model = EnergyModel(layers, Logistic(), n_steps=300, **QUIET).fit(patches)
    assert model.score(unseen) > 0.55
    assert model.transform(unseen / 30).mean() < 0.5 * model.transform(unseen).mean()


# ---- Terms that are functions ----


def test_the_density_is_that_of_the_function(ica, unseen):
    expected = log_cosh(ica.transform(unseen).astype(float)).sum(axis=1)
    is_full = unseen.std(axis=(1, 2)) > 0.01  # others are tapered
    assert np.std((ica.score_samples(unseen) - expected)[is_full]) < 2e-3 * expected.std()


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda y: np.sin(300 * y), "cannot follow"),
        (lambda y: 1.0 * (y > 0.5), "cannot follow"),
        (np.log, "not finite"),
        (lambda y: y.sum(), "a real number for each value"),
        (np.zeros_like, "constant"),
    ],
)
def test_a_function_that_no_spline_follows_is_refused(function, cause, patches):
    model = EnergyModel([GainControl(10), Linear(8, term=function)], **QUIET)
    with pytest.raises(ValueError, match=f"term of Linear.*{cause}"):
        model.fit(patches[:2000])


def test_the_spline_grows_with_the_outputs(rng):
    """The best filters are far longer than those that it starts from."""
    x = rng.standard_normal((10_000, 2))
    layers = [Linear(2, term=lambda y: -(y**2) / 50)]
    model = EnergyModel(layers, ScoreMatching(), n_steps=800, learning_rate=20, **QUIET).fit(x)
    assert_allclose(model.filters_.T @ model.filters_ / 25, np.eye(2), atol=0.1)
    assert np.std(model.score_samples(x) + np.sum(model.transform(x) ** 2, axis=1) / 50) < 0.01


# ---- Descriptions ----


def test_names(composed, unseen):
    assert composed.responses(unseen)._fields == ("y1", "simple", "complex", "y2", "y3", "top")
    widths = {1: 30, "simple": 24, "complex": 10, 3: 6, None: 6}
    assert {layer: composed.transform(unseen, layer).shape[1] for layer in widths} == widths
    with pytest.raises(ValueError, match="'simple', 'complex'.*got 4"):
        composed.transform(unseen, 4)


def test_fitting_changes_no_description(patches):
    layers = [GainControl(10), Linear(8, term=student)]
    model = EnergyModel(layers, n_steps=5, **QUIET).fit(patches[:2000])
    assert model.layers is layers and layers == [GainControl(10), Linear(8, term=student)]
    assert_array_equal(clone(model).fit(patches[:2000]).filters_, model.filters_)


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ([GainControl(64), Linear(4, term="log")], r"layers\[0\].*\(65,\).*shape \(8, 8\)"),
        (
            [GainControl(), Linear(9), GainControl(12), Linear(4, term="log")],
            r"layers\[2\].*\(12,\).*layers\[1\].*\(9,\)",
        ),
        ([Linear(1), GainControl(), Linear(4, term="log")], r"layers\[1\].*\(2,\).*\(1,\)"),
        ([GainControl(), Linear(4)], "no layer has a term"),
        ([Linear(4, term="log"), Linear(2)], r"layers\[1\].*never learn"),
        ([Linear(4, name="a"), Pool(2, term="log", name="a")], r"layers\[1\].*name 'a'"),
        ([GainControl, Linear(4, term="log")], r"layers\[0\] must be a layer"),
        ([], "must be a list"),
    ],
)
def test_layers_that_do_not_fit_are_refused_before_any_work(layers, message):
    with pytest.raises(ValueError, match=message):
        EnergyModel(layers).fit(np.full((100, 8, 8), np.nan))


def test_bad_descriptions(patches):
    for make, message in [
        (lambda: Linear(0), "number of filters"),
        (lambda: Pool(4, term="cube"), "term must be"),
        (lambda: Pool(4, name="two words"), "a layer's name"),
        (lambda: GainControl(term="log"), "cannot have a term"),
        (lambda: EnergyModel(six_layers(), NCE).fit(patches), "must be an Objective"),
        (lambda: EnergyModel(six_layers(), frozen="simple").fit(patches), "frozen must be a list"),
        (lambda: EnergyModel(six_layers(), frozen=["x"]).fit(patches), "frozen lists.*'simple'"),
    ]:
        with pytest.raises(ValueError, match=message):
            make()

    class Forgetful(Objective):
        def loss(self, stack, batch):
            return 1.0

    with pytest.raises(
        ValueError, match="Forgetful.loss must return the mean loss and its gradient"
    ):
        EnergyModel(six_layers(), Forgetful(), **QUIET).fit(patches[:2000])


# ---- Going on ----


def test_a_warm_start_goes_on_and_leaves_frozen_layers(composed, patches):
    model = deepcopy(composed).set_params(warm_start=True, frozen=["simple"], n_steps=50)
    model.fit(patches[::2].transpose(0, 2, 1))
    assert_array_equal(model.whitening_, composed.whitening_)
    assert_array_equal(model.weights_[0], composed.weights_[0])
    for new, old in zip(model.weights_[1:], composed.weights_[1:]):
        assert 0 < np.linalg.norm(new - old) < 0.5 * np.linalg.norm(old)
    assert model.history_[: len(composed.history_)] == composed.history_ != model.history_


@pytest.mark.parametrize("name", ["model", "two_layer"])
def test_the_papers_models_go_on(name, patches, unseen, request):
    fitted = request.getfixturevalue(name)
    model = deepcopy(fitted).set_params(warm_start=True, frozen=[2], n_steps=60)
    model.set_params(**{"n_steps3": 30} if name == "model" else {}).fit(patches)
    assert_array_equal(model.weights2_, fitted.weights2_)
    change = np.linalg.norm(model.weights1_ - fitted.weights1_) / np.linalg.norm(fitted.weights1_)
    assert 0 < change < 0.3
    assert model.score(unseen) == pytest.approx(fitted.score(unseen), rel=0.1)


def test_freezing_a_presets_layer_freezes_its_filters(patches):
    model = natimg.DeepModel((16, 8, 4), 20, n_steps=30, **QUIET).fit(patches[:3000])
    before = deepcopy(model.weights_)
    model.set_params(warm_start=True, frozen=["y3"]).fit(patches[:3000])
    assert [np.array_equal(*pair) for pair in zip(model.weights_, before)] == [False, False, True]


def test_layers_can_be_added_but_not_changed(composed, patches):
    model = deepcopy(composed).set_params(warm_start=True, joint=False, n_steps=30)
    model.set_params(layers=[*six_layers(), Pool(3, term="log", name="more")]).fit(patches)
    assert model.transform(patches[:5]).shape == (5, 3)
    assert_array_equal(model.weights_[2], composed.weights_[2])
    changed = six_layers()
    changed[1] = Linear(25, name="simple")
    with pytest.raises(ValueError, match="'simple'.*24 units.*Linear.25"):
        model.set_params(layers=changed).fit(patches)
    with pytest.raises(ValueError, match="takes samples of shape"):
        deepcopy(composed).set_params(warm_start=True).fit(patches[:, :6, :6])


def test_a_stopped_fit_resumes_to_the_same_bits(patches, tmp_path):
    calls = []

    class Stopping(Logistic):
        def loss(self, stack, batch):
            calls.append(batch.step)
            if calls.count(35) == 1 and batch.step == 35 and options:
                raise Stopped(2)
            return super().loss(stack, batch)

    def fit(layers):
        return EnergyModel(layers, Stopping(), n_steps=40, **QUIET).fit(patches[:4000], **options)

    options = {"checkpoint": tmp_path / "run", "resume": True}
    with pytest.raises(Stopped):
        fit(six_layers())
    with pytest.raises(ValueError, match="the term of top has changed"):
        fit([*six_layers()[:-1], Rectify(term=lambda y: -y, name="top")])
    resumed, options = fit(six_layers()), {}
    assert_array_equal(resumed.stack_.flatten(), fit(six_layers()).stack_.flatten())


# ---- What built-in models can do ----


def test_a_saved_model_holds_no_code_and_can_go_on(patches, unseen, tmp_path):
    model = EnergyModel(six_layers(), Logistic(), n_steps=20, **QUIET).fit(patches[:4000])
    model.note = "mine"
    model.save(tmp_path / "m.npz")
    with np.load(tmp_path / "m.npz", allow_pickle=False) as archive:
        assert json.loads(str(archive["header"]))["settings"]["layers"][1]["kind"] == "Linear"
    unpickled = pickle.loads(pickle.dumps(model))
    assert unpickled.note == "mine" and b"natimg._" not in pickle.dumps(model)
    assert_array_equal(unpickled.score_samples(unseen), model.score_samples(unseen))
    loaded = natimg.load(tmp_path / "m.npz")
    assert_array_equal(loaded.score_samples(unseen), model.score_samples(unseen))
    assert loaded.layers[:5] == six_layers()[:5]
    y = np.linspace(0, 1, 5)
    assert np.ptp(loaded.layers[5].term(y) - student(y)) < 0.01
    with pytest.raises(ValueError, match="Logistic was not saved"):
        loaded.set_params(warm_start=True).fit(patches[:4000])
    loaded.set_params(objective=Logistic()).fit(patches[:4000])


def test_probes_take_its_names(composed, unseen):
    assert np.median(analysis.tuning_curves(composed, layer="simple").f1_f0) > 1
    assert analysis.tuning_curves(composed, layer="pool").f1_f0.shape == (10,)
    assert len(analysis.receptive_fields(composed, layer="top")) == 6
    assert analysis.optimal_images(composed, layer="complex", n_steps=3).shape == (10, 8, 8)
    assert analysis.optimal_patterns(composed).shape == (6, 10)
    assert analysis.remove_inhibition(composed, layer="top").drop.shape == (6,)
    assert list(analysis.sparsity(composed, unseen)) == ["L1", "sq", "pool", "L2", "L3"]
    labels = [ax.get_xlabel() for ax in plot.nonlinearities(composed).axes]
    assert labels[1:] == ["output complex", "output top"]


def test_an_analysis_of_pools_says_that_it_needs_them(ica):
    with pytest.raises(ValueError, match="Linear and then Pool"):
        analysis.pooling_zero(ica)


def test_a_rectified_unit_is_not_taken_to_ignore_sign(patches):
    layers = [GainControl(20), Linear(8), Rectify(), Pool(4, term="threshold")]
    model = EnergyModel(layers, n_steps=10, **QUIET).fit(patches[:3000])
    found = analysis.gabor_responses(model, 0.2, n_orientations=4)
    by_calls = analysis.gabor_responses(model.transform, 0.2, shape=(8, 8), n_orientations=4)
    assert_allclose(found.responses, by_calls.responses, atol=0.02)


@pytest.mark.parametrize("name", ["composed", "ica"])
@pytest.mark.usefixtures("drafts")
def test_the_report(name, unseen, tmp_path, request):
    summary = natimg.write_report(request.getfixturevalue(name), unseen, tmp_path / "report")
    assert summary["gabor_r_squared"] > 0.5
    assert ("pooling_zero" in summary) == ("inhibition_drop" in summary) == (name == "composed")
    expected = "units are simple, complex" if name == "composed" else "units are sources"
    assert expected in (tmp_path / "report/report.html").read_text("utf-8")


def test_commands(composed, unseen, command):
    composed.save("m.npz")
    np.save("x.npy", unseen[:40])
    command("transform m.npz x.npy --layer complex --out y.npy")
    assert_allclose(np.load("y.npy"), composed.transform(unseen[:40], "complex"), atol=1e-4)
    for suffix in ("natcore", "mat"):
        command(f"export m.npz --out m.{suffix}")


def test_pytorch(composed, ica, unseen):
    torch = pytest.importorskip("torch")
    images = torch.tensor(unseen[:50, None])
    for model in (composed, ica):
        module = model.to_torch()
        assert_allclose(module(images).detach()[..., 0, 0], model.transform(unseen[:50]), atol=2e-3)
        assert_allclose(
            -module.energy(images).detach(), model.score_samples(unseen[:50]), atol=0.02
        )
        assert_array_equal(model.from_torch(module).stack_.flatten(), model.stack_.flatten())


def test_samples_and_likelihood(rng):
    x = rng.logistic(size=(8000, 3))
    layers = [GainControl(remove_dc=False, normalize=False), Linear(3, term=log_cosh)]
    model = EnergyModel(layers, n_steps=400, **QUIET).fit(x)
    assert_allclose(model.sample(600, rng=0, n_steps=60).std(axis=0), x.std(axis=0), rtol=0.15)
    density = natimg.PixelDensity(model, n_temperatures=100, **QUIET).fit(x)
    assert density.score(x) == pytest.approx(-6, abs=0.12)  # the entropy of each is 2 nats


def test_the_solver_takes_any_denoiser(scene, rng):
    clean = scene[..., 0]
    holes = rng.random(clean.shape) < 0.3
    measurement = inverse.Masked(np.where(holes, 0, clean), holes)
    by_function = inverse.Solver(5).solve(measurement, natimg.denoise)
    by_prior = inverse.Solver(5).solve(measurement)
    assert np.std(by_function - clean) < 1.2 * np.std(by_prior - clean)
    with pytest.raises(ValueError, match="denoiser must return"):
        inverse.Solver().solve(measurement, lambda image, sigma: image[1:])


class Weighted(Objective):
    def __init__(self, factors=(1.0,)):
        self.factors = list(factors)

    def loss(self, stack, batch):
        return NCE(self.factors[0]).loss(stack, batch)


@pytest.mark.filterwarnings("ignore:layer .* has not learned")
class TestChangedSettings:
    LAYERS = (
        GainControl(12),
        Rectify(),
        Pool(6, term="spline", name="pools"),
        GainControl(),
        Linear(3, term=np.tanh, name="top"),
    )

    def fitted(self, patches, **settings):
        settings = {"n_steps": 12, "verbose": False, "random_state": 0, **settings}
        return natimg.EnergyModel(list(self.LAYERS), Weighted(), **settings).fit(patches[:2000])

    @pytest.mark.parametrize(
        ("position", "layer"),
        [
            (2, Pool(6, term="log", name="pools")),
            (3, GainControl(3)),
            (3, GainControl(normalize=False)),
            (4, Linear(3, term="root", name="top")),
        ],
    )
    def test_a_warm_start_refuses_another_layer(self, position, layer, patches):
        model = self.fitted(patches, warm_start=True)
        model.layers[position] = layer
        with pytest.raises(ValueError, match="does not match"):
            model.fit(patches[:2000])

    def test_a_pickle_keeps_code_that_can_be_imported(self, patches):
        copy = pickle.loads(pickle.dumps(self.fitted(patches)))
        assert isinstance(copy.objective, Weighted) and copy.layers[-1].term is np.tanh

    def test_a_file_does_not_pass_off_one_units_curve_as_the_term(self, patches, tmp_path):
        self.fitted(patches, learn_nonlinearity="together").save(tmp_path / "m.npz")
        assert natimg.load(tmp_path / "m.npz").layers[-1].term == "spline"

    def test_freezing_in_vain_is_pointed_out(self, patches):
        with pytest.raises(ValueError, match="layers that learn.*'pools', 'top'"):
            self.fitted(patches, frozen=[1])
        with pytest.warns(UserWarning, match="top will be frozen at the start"):
            self.fitted(patches, frozen=["top"])

    def test_an_objectives_lists_are_compared_on_resuming(self, patches, tmp_path):
        model = self.fitted(patches).fit(patches[:2000], checkpoint=tmp_path / "run")
        with pytest.raises(ValueError, match="objective"):
            model.set_params(objective=Weighted([2.0]))
            model.fit(patches[:2000], checkpoint=tmp_path / "run", resume=True)
