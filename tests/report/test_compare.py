from copy import deepcopy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import natimg
from browsing import PHONE, assert_looks_whole, opened
from natimg import analysis

HOSTILE = "<img src=x onerror=alert(1)>$^$.npz"


def shuffled(model, rng):
    """The same model, with its filters in another order and half of them negated."""
    order = rng.permutation(len(model.weights1_))
    other = deepcopy(model)
    other.weights1_ = model.weights1_[order] * rng.choice(np.float32([-1, 1]), (len(order), 1))
    other.weights2_ = model.weights2_[:, order]
    return other, order


def test_matching_finds_a_permutation(model, unseen, rng):
    other, order = shuffled(model, rng)
    found = analysis.match_units(model.transform(unseen, 1), other.transform(unseen, 1))
    assert_array_equal(order[found.second], found.first)
    assert_allclose(found.correlation, 1, atol=1e-5)
    assert np.median(found.nearest) < 0.9


def test_matching_is_one_to_one_and_minds_signs_and_dead_units(rng):
    a, b, c = rng.random((3, 500))
    first = np.column_stack([a, a + 0.3 * b, np.full(500, 0.1)])
    found = analysis.match_units(first, np.column_stack([1 - a, a, b, c]))
    assert list(zip(found.first, found.second))[:2] == [(0, 1), (1, 2)]
    assert found.correlation[2] == 0
    with pytest.raises(ValueError, match="the same samples"):
        analysis.match_units(first, first[:10])


@pytest.mark.filterwarnings("ignore:log Z rests")
def test_the_page(command, model, small, patches, photos, photo_folder, tmp_path, rng, drafts):
    density = natimg.PixelDensity(model, n_chains=16, n_temperatures=30, verbose=False)
    density.set_params(random_state=0).fit(patches[:3000]).save(tmp_path / "a.npz")
    shuffled(model, rng)[0].save(tmp_path / HOSTILE)
    small().fit(natimg.sample_patches(photos, 5000, 10, rng=0)).save(tmp_path / "larger.npz")
    command(f"compare a.npz '{HOSTILE}' larger.npz denoiser --data {photo_folder}")

    with opened(tmp_path / "natimg-compare.html", PHONE) as page:

        def cells(within, label):
            return (
                page.locator(f"{within} tr", has_text=label).first.locator("td").all_inner_texts()
            )

        assert page.locator("#models h3").nth(1).inner_text() == f"B: {HOSTILE}"
        likelihoods = cells("#numbers", "Log-likelihood")
        assert 50 < float(likelihoods[0]) < 300 and not any(likelihoods[1:])
        first, same, larger, prior, _ = cells("#numbers", "layers 1-2")
        held_out = natimg.PatchStream(photo_folder, 10_000, 8, rng=0, part="held-out")
        assert first == f"{analysis.summarize(model, held_out)['layer2_error']:.3f}"
        assert float(same) == pytest.approx(float(first), abs=0.002) and larger and not prior
        lower = analysis.compare_to_cortex(model, layer=(1, 2), baselines=False)
        score = lower.scores["circular_variance"]
        assert cells("#cortex details[open]", "Circular variance")[0].startswith(f"{score:.2f}")

        twins, strangers = (
            [table.locator("td.own").all_inner_texts(), table.inner_text()]
            for table in page.locator("#matches table").all()
        )
        assert twins[0] == ["100%"] * 3 and "1.00" in twins[1] and "1.00" not in strangers[1]
        assert "not paired" in page.locator("#matches").inner_text()
        assert_looks_whole(page, "compare")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("compare m.npz", "from 2 to 7 models"),
        ("compare m.npz missing.npz", "no model file missing.npz"),
        ("compare m.npz m.npz --out m.npz", "must end in .html"),
        ("compare m.npz vectors.npz", "give it samples with --data"),
    ],
)
def test_refusals(command, model, tmp_path, line, message):
    model.save(tmp_path / "m.npz")
    vectors = natimg.TwoLayerModel(remove_dc=False, gain_control=False, n_steps=20, verbose=False)
    vectors.fit(natimg.make_isa(500, 6, 3, rng=0).data).save(tmp_path / "vectors.npz")
    assert message in command(line, status=1)
    assert not (tmp_path / "natimg-compare.html").exists()
