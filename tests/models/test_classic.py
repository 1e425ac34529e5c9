"""ICA, ISA and topographic ICA: each recovers what artificial data were made from."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import uniform_filter
from sklearn.decomposition import FastICA

import natimg
from natimg import analysis, layers, neural, plot
from natimg.layers._arrangement import arrangement

pytestmark = pytest.mark.filterwarnings("ignore:layer . has not learned")
VECTORS = {"remove_dc": False, "gain_control": False, "random_state": 0, "verbose": False}
KINDS = [natimg.ICA, natimg.ISA, natimg.TopographicICA]
each_kind = pytest.mark.parametrize("kind", KINDS)


def shares(model, mixing):
    """As (filters, sources): the share of each output's variance that comes from each source."""
    squares = (model.filters_ @ mixing) ** 2
    return squares / squares.sum(axis=1, keepdims=True)


@pytest.mark.parametrize(("gain_control", "n_uniform"), [(False, 3), (True, 0), (True, 3)])
def test_ica_recovers_independent_sources(gain_control, n_uniform):
    rng = np.random.default_rng(0)
    sources = rng.laplace(size=(20_000, 12)) / 2**0.5
    sources[:, :n_uniform] = rng.uniform(-1.7, 1.7, (20_000, n_uniform))
    mixing = rng.standard_normal((12, 12))
    model = natimg.ICA(n_steps=100, **VECTORS | {"gain_control": gain_control})
    found = shares(model.fit(sources @ mixing.T + 5), mixing)
    assert found.max(axis=1).min() > 0.99 and len(set(found.argmax(axis=1))) == 12
    assert_allclose(model.transform(sources @ mixing.T + 5).std(axis=0), 1, atol=0.03)


def test_ica_settles_where_its_outputs_are_nearly_gaussian(photos):
    patches = natimg.sample_patches(photos, 10_000, 5, rng=0)
    fits = (natimg.ICA(8, n_iterations=n, n_steps=2, random_state=0) for n in (200, 201))
    first, second = (model.set_params(verbose=False).fit(patches).filters_ for model in fits)
    assert_allclose(first, second, atol=0.02 * np.abs(first).max())


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_mean_luminance_does_not_hold_ica_back(photos):
    """It is sub-Gaussian, unlike the other sources."""
    rows = natimg.sample_patches(photos, 20_000, 10, rng=0).reshape(20_000, -1)

    def sparseness(filters):
        outputs = (rows - rows.mean(axis=0)) @ filters.T
        return np.log(outputs.std(axis=0) / np.abs(outputs).mean(axis=0)).sum()

    expected = sparseness(FastICA(64, max_iter=100, random_state=0).fit(rows).components_)
    for seed in (0, 2):
        model = natimg.ICA(64, n_steps=2, **VECTORS | {"random_state": seed}).fit(rows)
        assert sparseness(model.filters_) > 0.98 * expected


def test_ica_recovers_the_weights_of_its_own_density():
    """The hyperbolic secant has unit variance when it is scaled by 2 / pi."""
    rng = np.random.default_rng(0)
    sources = np.log(np.tan(np.pi / 2 * rng.random((50_000, 4))))
    model = natimg.ICA(**VECTORS).fit(sources)
    # Score matching gives a = E[sech^2] / E[tanh^2], for outputs of unit variance.
    squares = np.mean(np.tanh(sources / sources.std()) ** 2)
    assert_allclose(model.stack_.layers[0].term.coefficients, (1 - squares) / squares, rtol=0.05)


def test_an_overcomplete_set_finds_more_directions_than_dimensions():
    """The data follow the model with three filters in a plane, by rejection."""
    rng = np.random.default_rng(0)
    angles = np.radians([10, 70, 130])
    true = np.column_stack([np.cos(angles), np.sin(angles)])
    x = rng.laplace(size=(1_500_000, 2))
    log_ratio = np.abs(x).sum(axis=1) - 1.5 * np.abs(x @ true.T).sum(axis=1)
    x = x[np.log(rng.random(len(x))) < log_ratio]
    filters = natimg.ICA(n_filters=3, n_steps=3000, batch_size=2048, **VECTORS).fit(x).filters_
    cosines = np.abs(filters @ true.T) / np.linalg.norm(filters, axis=1, keepdims=True)
    assert cosines.max(axis=0).min() > 0.99


@pytest.mark.parametrize("nonlinearity", ["log", "sqrt"])
@pytest.mark.parametrize("seed", [0, 1])
def test_isa_recovers_subspaces(nonlinearity, seed):
    data, mixing, true = natimg.make_isa(30_000, 21, 3, rng=seed)
    model = natimg.ISA(subspace_size=3, nonlinearity=nonlinearity, n_steps=600, **VECTORS).fit(data)
    by_subspace = shares(model, mixing).reshape(7, 3, 7, 3).sum(axis=3).mean(axis=1)
    assert by_subspace.max(axis=1).min() > 0.97 and len(set(by_subspace.argmax(axis=1))) == 7
    assert_array_equal(model.subspaces_, true)


@pytest.mark.parametrize("shape", [(6, 6), (1, 15)])
def test_topographic_ica_recovers_a_map(shape):
    """Neighboring sources share their variance."""
    rng, n = np.random.default_rng(0), shape[0] * shape[1]
    variances = uniform_filter(rng.gamma(0.1, size=(40_000, *shape)), (1, 3, 3), mode="wrap")
    sources = np.sqrt(variances.clip(1e-4)).reshape(-1, n) * rng.standard_normal((40_000, n))
    mixing = rng.standard_normal((n, n))
    model = natimg.TopographicICA(n_rows=shape[0], n_steps=400, **VECTORS).fit(sources @ mixing.T)
    found = shares(model, mixing)
    assert found.max(axis=1).min() > 0.95 and model.map_shape_ == shape
    are_neighbors, source = model.weights_[1] > 0, found.argmax(axis=1)
    assert np.mean(are_neighbors[np.ix_(source, source)][are_neighbors]) > 0.95


def test_units_with_nothing_in_common_keep_their_order():
    assert_array_equal(arrangement(np.ones((5, 5)), np.eye(5), np.random.default_rng(0)), range(5))


@pytest.fixture(scope="module", params=KINDS)
def fitted(request, patches):
    return request.param(16, n_steps=150, random_state=0, verbose=False).fit(patches[:6000])


def test_saving_exporting_and_going_on(fitted, patches, unseen, tmp_path):
    fitted.save(tmp_path / "model.npz")
    for copy in (natimg.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(fitted))):
        assert type(copy) is type(fitted) and copy.get_params() == fitted.get_params()
        assert_array_equal(copy.transform(unseen), fitted.transform(unseen))
    fitted.export(tmp_path / "model.natcore")
    further = copy.set_params(warm_start=True).fit(patches[:6000])
    pairs = zip(further.transform(unseen, 1).T, fitted.transform(unseen, 1).T)
    assert np.median([abs(np.corrcoef(*pair)[0, 1]) for pair in pairs]) > 0.9


def test_fixed_pools_stay_as_they_are_and_so_do_a_twins(fitted):
    if fitted.fixed_pools_ is None:
        assert isinstance(fitted, natimg.ICA)
        return
    members = fitted.fixed_pools_.members(16)
    assert_array_equal(fitted.weights_[1], members)
    assert_array_equal(neural.random_twin(fitted, 0).weights_[1], members)


def test_the_report(fitted, unseen, tmp_path, drafts):
    natimg.write_report(fitted, unseen[:600], tmp_path)
    figures = {path.stem for path in tmp_path.glob("figures/*.png")}
    assert ("subspaces" in figures) == isinstance(fitted, natimg.ISA)
    assert ("map" in figures) == isinstance(fitted, natimg.TopographicICA)


def test_the_likelihood_is_above_a_gaussians(patches):
    from sklearn.decomposition import PCA

    rows = patches[:9000, :3, :3].reshape(-1, 9)
    rows = rows + np.random.default_rng(0).random(rows.shape, np.float32) / 255
    train, test = rows[:8000], rows[8000:]
    gaussian = analysis.log_likelihood(PCA().fit(train), test).mean()
    for kind in KINDS:
        model = kind(n_steps=200, random_state=0, verbose=False)
        density = natimg.PixelDensity(model, n_temperatures=60, random_state=0, verbose=False)
        assert analysis.log_likelihood(density.fit(train), test).mean() > gaussian + 3


@each_kind
@pytest.mark.parametrize("shape", [(4, 4, 3), (3, 4, 4)])
def test_color_and_video_with_sizes_that_follow_from_the_data(kind, shape):
    x = np.random.default_rng(0).laplace(size=(2000, *shape))
    model = kind(n_steps=4, random_state=0, verbose=False).fit(x)
    n_filters = {natimg.ICA: 47, natimg.ISA: 48, natimg.TopographicICA: 49}[kind]
    assert model.filters_.shape == (n_filters, 48) and model.patch_shape_ == shape
    draw = {natimg.ICA: plot.features, natimg.ISA: plot.subspaces}.get(kind, plot.topographic_map)
    assert draw(model)


def test_fixed_pools_in_a_composed_model(patches, tmp_path):
    kit = [layers.GainControl(16), layers.Linear(16), layers.Subspaces(2, term="threshold")]
    model = natimg.EnergyModel(kit, n_steps=60, random_state=0, verbose=False).fit(patches[:4000])
    model.save(tmp_path / "model.npz")
    assert_array_equal(natimg.load(tmp_path / "model.npz").weights_[1], np.eye(8).repeat(2, axis=1))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (natimg.ISA(n_filters=10), "10 filters do not split into subspaces of 4"),
        (natimg.TopographicICA(n_filters=10), "10 filters do not fill a map of 4 rows: take 16"),
        (natimg.TopographicICA(neighborhood=2), "must be odd"),
        (natimg.ICA(n_iterations=0), "n_iterations"),
        (natimg.ICA(20, 10, gain_control=False, verbose=False), "10 filters cannot make a density"),
        (
            natimg.EnergyModel([layers.Linear(10), layers.Subspaces(4, term="log")]),
            r"layers\[1\].*needs a multiple of 4 inputs",
        ),
    ],
)
def test_refusals(model, message, patches):
    with pytest.raises(ValueError, match=message):
        model.fit(patches[:1000])


@pytest.mark.parametrize("name", ["ica", "isa", "tica"])
def test_the_command(name, command, photo_folder):
    command(
        f"fit {photo_folder} --model {name} --patch-size 5 --patches 3000 --steps 20 --out m.npz"
    )
    assert natimg.load("m.npz").kind == name
