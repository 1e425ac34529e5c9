import numpy as np
import pytest
from scipy import stats

import natcore
import reference


def test_the_reference_generator_gives_the_published_answer():
    words = reference.threefry([0] * 4, [0] * 4, 20)
    assert [int(w[0]) for w in words] == [0x9C6CA96A, 0xE17EAE66, 0xFC10ECD4, 0x5256A7D8]


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-4), (np.float64, 1e-7)])
def test_normals_match_the_reference(dtype, tolerance):
    seed, first = 2**40 + 17, 2**32 - 2
    actual = natcore.draw_noise(natcore.Noise(seed=seed, first=first), 5, 150, dtype)
    expected = [reference.normals(seed, first + i, 150) for i in range(5)]
    np.testing.assert_allclose(actual, expected, atol=tolerance)


def test_normals_are_normal_and_independent():
    x = natcore.draw_noise(natcore.Noise(seed=1), 20_000, 70).astype(float)
    assert stats.kstest(x.ravel(), "norm").pvalue > 0.001
    for values in (x, x**2):
        assert np.abs(np.corrcoef(values.T) - np.eye(70)).max() < 5 / np.sqrt(len(x))


@pytest.mark.parametrize("n_hidden", [1, 2, 5, 423])
def test_a_cut_sphere_has_the_right_radii(n_hidden):
    x = natcore.draw_noise(natcore.Noise(3.0, n_hidden, seed=2), 50_000, 7, np.float64)
    assert stats.kstest((x**2).sum(1) / 9, stats.beta(3.5, n_hidden / 2).cdf).pvalue > 0.001


def test_a_whole_sphere_has_one_radius():
    x = natcore.draw_noise(natcore.Noise(3.0), 100, 67)
    np.testing.assert_allclose(np.linalg.norm(x, axis=1), 3, rtol=1e-6)
