"""Models that were fitted by scikit-learn: probed, plotted and scored beside ours."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import laplace, norm
from sklearn.base import clone
from sklearn.decomposition import PCA, DictionaryLearning, FastICA
from sklearn.exceptions import NotFittedError
from sklearn.mixture import GaussianMixture

import natimg
from natimg import analysis, neural, plot
from natimg._models.scikit_learn import ScikitLearnUnits

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
SIDE, FREQUENCY, ANGLES = 10, 0.2, (0, 60, 120)


def gabors():
    down, across = np.indices((SIDE, SIDE)) - 4.5
    window = np.exp(-(down**2 + across**2) / 12)
    slants = [down * np.cos(angle) + across * np.sin(angle) for angle in np.radians(ANGLES)]
    return np.array([(window * np.sin(2 * np.pi * FREQUENCY * slant)).ravel() for slant in slants])


@pytest.fixture(scope="module")
def rows():
    """Each is mostly one of three Gabor functions, on gray."""
    rng = np.random.default_rng(0)
    strengths = np.eye(3)[rng.integers(3, size=900)] * rng.normal(size=(900, 1)) * [1, 0.6, 0.3]
    return 0.1 * strengths @ gabors() + 1e-3 * rng.normal(size=(900, SIDE**2))


@pytest.fixture(
    scope="module",
    params=[
        PCA(3),
        FastICA(3, random_state=0),
        DictionaryLearning(
            3, alpha=0.02, max_iter=15, transform_algorithm="threshold", random_state=0
        ),
        GaussianMixture(3, n_init=4, init_params="random", random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def foreign(request, rows):
    return clone(request.param).fit(rows)


def assert_has_each_angle(found):
    apart = np.abs((np.subtract.outer(found, ANGLES) + 90) % 180 - 90)
    assert apart.min(axis=0).max() < 12


def test_its_features_are_fitted_and_drawn(foreign):
    assert_has_each_angle(analysis.fit_gabors(foreign).orientation)
    assert plot.features(foreign).images


def test_it_is_probed(foreign):
    found = analysis.tuning_curves(foreign)
    if isinstance(foreign, GaussianMixture):  # whose units share a total of 1
        assert len(set(found.best_orientation)) > 1
    else:
        assert_has_each_angle(found.best_orientation)
    assert len(analysis.receptive_fields(foreign, frequencies=[0.2], n_orientations=6)) == 3


def test_it_predicts_a_neuron_that_is_one_of_its_units(foreign):
    rng = np.random.default_rng(1)
    kinds = rng.integers(3, size=200)
    shown = 0.1 * rng.choice([-1, 1], (200, 1)) * gabors()[kinds] + 1e-3 * rng.normal(
        size=(200, 100)
    )
    images = np.pad(shown.reshape(-1, SIDE, SIDE), [(0, 0), (0, 1), (0, 1)])
    responses = (kinds == 1) + 0.05 * rng.normal(size=200)
    for size in (SIDE, SIDE + 1):  # the whole image, and windows of it
        encoder = clone(neural.EncodingModel(foreign, grid=1)).fit(
            images[:150, :size, :size], responses[:150]
        )
        assert encoder.score(images[150:, :size, :size], responses[150:]) > 0.8


def test_the_likelihood_of_sources_is_near_the_truth():
    """One dimension is Gaussian and faint, and is dropped."""
    rng = np.random.default_rng(0)
    sources = np.column_stack([rng.laplace(size=(30_000, 3)), rng.normal(size=30_000)])
    mixing = np.linalg.qr(rng.normal(size=(4, 4)))[0] * [3, 2, 1, 0.1]
    x = sources @ mixing.T + 7
    true = laplace.logpdf(sources[:, :3]).sum(axis=1) + norm.logpdf(sources[:, 3]) - np.log(0.6)
    train, test = x[:25_000], x[25_000:]
    for n_components in (3, 4):
        model = FastICA(n_components, random_state=0).fit(train)
        found = analysis.log_likelihood(model, test, train=train)
        assert found.mean() == pytest.approx(true[25_000:].mean(), abs=0.03)
    mixture = GaussianMixture(2, random_state=0).fit(train[:3000])
    assert_allclose(analysis.log_likelihood(mixture, test), mixture.score_samples(test))


@pytest.mark.parametrize("n_components", [None, 2])
def test_a_pca_has_one_likelihood_whether_it_whitens_or_not(n_components, rng):
    x = rng.normal(size=(500, 4)) * [5, 2, 1, 0.5] + 3
    expected = PCA(n_components).fit(x).score_samples(x[:9])
    whitening = PCA(n_components, whiten=True).fit(x)
    assert_allclose(analysis.log_likelihood(whitening, x[:9]), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("model", [PCA(), PCA(8), GaussianMixture(2, random_state=0)])
def test_patches_without_their_means_have_no_likelihood(model, dtype, rng):
    x = rng.normal(size=(500, 9)).astype(dtype)
    assert np.isfinite(analysis.log_likelihood(clone(model).fit(x), x)).all()
    x = 0.01 * (x - x.mean(axis=1, keepdims=True))
    with pytest.raises(ValueError, match="drop a pixel"):
        analysis.log_likelihood(clone(model).fit(x), x)


@pytest.mark.parametrize("covariance_type", ["full", "tied", "diag", "spherical"])
def test_a_mixture_sees_patches_as_it_did_in_training(covariance_type, rows):
    centered = rows - rows.mean(axis=1, keepdims=True)
    mixture = GaussianMixture(3, covariance_type=covariance_type, random_state=0).fit(centered)
    found = ScikitLearnUnits.of(mixture)(centered + 0.5)
    assert_allclose(found, mixture.predict_proba(centered), atol=1e-6)


def test_refusals(rows):
    with pytest.raises(ValueError, match="DictionaryLearning has no likelihood"):
        analysis.log_likelihood(DictionaryLearning(), rows)
    with pytest.raises(ValueError, match="needs train="):
        analysis.log_likelihood(natimg.pretrained("three-layer"), rows)
    centered = rows - rows.mean(axis=1, keepdims=True)
    with pytest.raises(ValueError, match="drop a pixel"):
        analysis.log_likelihood(FastICA(3).fit(centered), centered, train=centered)
    with pytest.raises(NotFittedError):
        analysis.tuning_curves(PCA())
    oblong = PCA(2).fit(rows[:, :80])
    with pytest.raises(ValueError, match="no square patch"):
        analysis.tuning_curves(oblong)
    assert len(analysis.tuning_curves(oblong, shape=(8, 10)).best_orientation) == 2
