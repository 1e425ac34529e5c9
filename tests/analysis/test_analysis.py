from copy import deepcopy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import natimg
from natimg import analysis

SHAPE = (24, 28)


def gabor(orientation, phase=0, center=(11.5, 13.5), frequency=0.2, width=2.5, length=4.0):
    """Stripes that run at `orientation`, counterclockwise from horizontal as the image is shown."""
    rows, columns = np.indices(SHAPE)
    right, up, turn = columns - center[1], center[0] - rows, np.radians(orientation)
    along, across = (
        right * np.cos(turn) + up * np.sin(turn),
        right * np.sin(turn) - up * np.cos(turn),
    )
    window = np.exp(-((across / width) ** 2 + (along / length) ** 2) / 2)
    return window * np.cos(2 * np.pi * frequency * across + np.radians(phase))


def linear(images, *filters):
    return np.tensordot(images, np.array(filters), ([1, 2], [1, 2]))


def energy(images, orientation, **options):
    return (
        linear(images, gabor(orientation, **options), gabor(orientation, 90, **options)) ** 2
    ).sum(1)


def test_gabor_fits_recover_their_parameters(rng):
    truths = [
        (30, 40, (9, 15), 0.2, 2.5, 4),
        (0.5, 200, (12, 10), 0.12, 3, 3),
        (125, 300, (14, 18), 0.3, 2, 5),
    ]
    fits = analysis.fit_gabors(
        [gabor(*truth) + 0.005 * rng.standard_normal(SHAPE) for truth in truths]
    )
    for k, (orientation, phase, center, frequency, width, length) in enumerate(truths):
        assert (fits.orientation[k], fits.phase[k]) == pytest.approx((orientation, phase), abs=3)
        assert (fits.row[k], fits.column[k]) == pytest.approx(center, abs=0.1)
        assert (fits.nx[k], fits.ny[k]) == pytest.approx(
            (width * frequency, length * frequency), rel=0.03
        )
    assert fits.r_squared.min() > 0.99


def test_fields_of_units_with_known_tuning():
    def units(images):
        corner = energy(images, 0, center=(6, 7)) + energy(images, 90, center=(17, 20))
        return np.column_stack(
            [energy(images, 30) - energy(images, 120), corner, np.zeros(len(images))]
        )

    oblique, corner, dead = fields = analysis.receptive_fields(
        units, shape=SHAPE, n_orientations=12
    )
    assert (oblique.preferred, oblique.least_preferred) == (30, 120)
    assert oblique.frequency in (0.15, 0.2) and np.isnan(dead.preferred)
    row, column = np.unravel_index(corner.excitation[..., 0].argmax(), corner.excitation.shape[:2])
    assert (corner.rows[row], corner.columns[column]) == pytest.approx((6, 7), abs=3)
    assert analysis.inhibition_angles(fields)[0] == 90
    found = analysis.homogeneity(fields, 0.5)
    assert_array_equal(found.largest, [0, 90, np.nan])
    assert (found.units[45], found.units_error[45]) == pytest.approx((0.5, 0.5 / np.sqrt(2)))
    assert 0 < found.pairs[45] < found.pairs[90] == 1


def test_the_kernel_agrees_with_explicit_stimuli(model):
    options = {"n_orientations": 7, "phases": [0, 70]}
    fast = analysis.gabor_responses(model, 0.25, **options)
    plain = analysis.gabor_responses(model.transform, 0.25, shape=(8, 8), **options)
    assert fast.sigma == pytest.approx(1.664, abs=0.002) and fast.responses.max() > 0.5
    assert_allclose(fast.responses, plain.responses, atol=5e-3)


def test_tuning_of_textbook_cells():
    def cells(images):
        drive = linear(images, gabor(60))[:, 0]
        return np.column_stack([drive, drive**2, energy(images, 150)])

    found = analysis.tuning_curves(cells, shape=SHAPE)
    assert_allclose(found.f1_f0, [np.pi / 2, 16 / (3 * np.pi), 0], atol=0.02)
    assert_array_equal(found.best_orientation, [60, 60, 150])
    assert_allclose(found.best_frequency, 0.2, rtol=0.1)
    assert found.circular_variance.max() < 0.2
    rings = analysis.circular_grating_scan(cells, 0.2, shape=SHAPE).responses
    roughness = np.abs(np.diff(rings, axis=2)).mean(axis=(1, 2)) / rings.mean(axis=(1, 2))
    assert roughness[1] > 4 * roughness[2]


def test_sparsity_indices_of_known_vectors():
    found = analysis.sparsity_indices(
        np.array([[1, 1, 1, 1], [0, 0, 7, 0], [0, 1, 0, 1], [0, 0, 0, 0]])
    )
    assert_allclose(
        found.T, [[0, 0, 0], [0.75, 0.75, 0.5], [0.5, 0.5, 1 - 0.5**0.5], [np.nan] * 3], atol=1e-12
    )


def test_statistics_against_their_definitions(model, unseen):
    r, w = model.responses(unseen), model.weights2_
    largest = np.abs(r.y1[:, w[3] > 1e-4 * w[3].max()]).max(axis=1)
    assert analysis.max_correlation(model, unseen).learned[3] == pytest.approx(
        np.corrcoef(largest, r.y2[:, 3])[0, 1]
    )
    assert analysis.activity(model, unseen)["L3"].lifetime[1] == np.mean(
        r.y3[:, 1] + model.bias3_[1] > 0
    )
    assert_array_equal(
        analysis.best_images(model, unseen)[:, 0], model.transform(unseen).argmax(axis=0)
    )
    pairs = analysis.opponent_pairs(model, unseen)
    assert pairs.correlation[0] == pytest.approx(
        np.corrcoef(r.y2[:, pairs.most[0]], r.y2[:, pairs.least[0]])[0, 1]
    )
    z = analysis.optimal_patterns(model) @ model.whitening2_.T
    cosines = (
        np.vecdot(z, model.weights3_)
        / np.linalg.norm(z, axis=1)
        / np.linalg.norm(model.weights3_, axis=1)
    )
    assert_allclose(cosines, 1, atol=1e-4)


def test_removing_inhibition_equals_editing_the_weights(model):
    edited = deepcopy(model)
    edited.weights3_ = np.maximum(model.weights3_, 0)
    before, after = (
        [f.excitation.max() for f in analysis.receptive_fields(m)] for m in (model, edited)
    )
    assert_allclose(analysis.remove_inhibition(model).drop, 1 - np.divide(after, before), atol=1e-3)
    assert_allclose(analysis.remove_inhibition(edited).drop, 0, atol=1e-3)


def test_optimal_images(model, unseen):
    for layer in ("y2", "y3"):
        best = getattr(model.responses(analysis.optimal_images(model, layer=layer)), layer)
        assert (np.diag(best) >= 0.98 * getattr(model.responses(unseen), layer).max(axis=0)).all()
    (found,) = analysis.optimal_images(lambda x: linear(x, gabor(45)), shape=SHAPE, n_steps=30)
    assert np.corrcoef(found.ravel(), gabor(45).ravel())[0, 1] > 0.99


def test_pooling_similarity_tells_order_from_chance(rng):
    fits = analysis.fit_gabors(
        [gabor(o, p, (6 + o / 15, 13)) for o in range(0, 180, 20) for p in (0, 90)]
    )
    pairs = np.kron(np.eye(9), [1, 1])
    alike, mixed = (
        analysis.pooling_similarity(w, fits) for w in (pairs, rng.permutation(pairs, axis=1))
    )
    assert (
        alike.angle < 1 and alike.angle_chance > 40 and max(alike.angle_p, alike.distance_p) < 0.01
    )
    assert mixed.angle_p > 0.01


def test_mistakes_are_named(model, two_layer, unseen, photos):
    prior, fits = natimg.pretrained("denoiser"), analysis.fit_gabors(model)
    for mistake, message in [
        (lambda: analysis.gabor_responses(model, 4), "cycles a pixel"),
        (lambda: analysis.circular_grating_scan(model, 4), "cycles a pixel"),
        (lambda: analysis.homogeneity([], r=75), "from 0 to 1"),
        (lambda: analysis.remove_inhibition(two_layer), "such as a ThreeLayerModel"),
        (lambda: analysis.activity(two_layer, unseen), "no thresholds.*a ThreeLayerModel"),
        (lambda: analysis.opponent_pairs(two_layer, unseen), "such as a ThreeLayerModel"),
        (lambda: analysis.pooling_zero(prior), "not a convolutional one"),
        (lambda: natimg.plot.pools(two_layer, fits), "30 Gabor fits"),
        (lambda: model.transform(natimg.load_images(photos)), "sample_patches"),
        (lambda: model.transform("photos"), "sample_patches"),
    ]:
        with pytest.raises(ValueError, match=message):
            mistake()


def test_distinct_best_images_are_no_near_copies(rng):
    """Three bright spots, each of which many overlapping patches show."""
    scene = 0.2 * rng.random((40, 120), np.float32)
    for column, height in ((20, 3), (60, 2.9), (100, 2.8)):
        scene[20, column] = height
    patches = np.lib.stride_tricks.sliding_window_view(scene, (16, 16)).reshape(-1, 16, 16)

    def spot(images):
        return images[:, 5:11, 5:11].max(axis=(1, 2))

    plain, distinct = (
        patches[analysis.best_images(spot, patches, 3, distinct=each)[0]].max(axis=(1, 2))
        for each in (False, True)
    )
    assert plain.tolist() == [3, 3, 3]
    assert distinct.tolist() == pytest.approx([3, 2.9, 2.8])


def test_patches_along_one_edge_look_the_same(rng):
    edge, other = np.sign(np.indices((8, 8)) - 3.5)
    patches = np.array([3 * edge, 2.9 * edge, other, 0.5 * edge]) + 0.1 * rng.random((4, 8, 8))
    best = analysis.best_images(lambda x: x.std(axis=(1, 2)), patches, 3, distinct=True)
    assert best.tolist() == [[0, 2, 1]]


def test_optimal_images_in_noise_excite_their_units_in_other_noise(model, rng):
    """They do so better than the plain optimum, which also spends energy on silencing pools."""
    coloring = model.whitening_ * model.variances_[:, None]

    def mean_responses(images):
        rows = images.reshape(len(images), -1)
        rows = rows * (0.1 * 63) ** 0.5 / np.linalg.norm(rows @ model.whitening_.T, axis=1)[:, None]
        noise = 0.9**0.5 * rng.standard_normal((2000, 63)) @ coloring
        return np.array([model.transform(row + noise)[:, n].mean() for n, row in enumerate(rows)])

    robust = mean_responses(analysis.optimal_images(model, noise=0.9))
    assert (robust > 1.2 * mean_responses(analysis.optimal_images(model))).mean() > 0.8
    with pytest.raises(ValueError, match="noise is a share"):
        analysis.optimal_images(model, noise=1)
