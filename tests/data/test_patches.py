import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import natcore
from natimg import PatchStream, make_isa, sample_patches
from natimg._data.rows import Rows


def numbered(shapes):
    """Images in which every pixel has a value of its own."""
    starts = np.cumsum([0, *(h * w for h, w in shapes)])
    return [
        np.arange(s, s + h * w, dtype=np.float32).reshape(h, w) for s, (h, w) in zip(starts, shapes)
    ]


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.tuples(st.integers(6, 40), st.integers(6, 40)), min_size=2, max_size=5),
    st.integers(2, 6),
)
def test_patches_are_real_and_parts_share_no_pixel(shapes, size):
    images = numbered(shapes)
    every = {
        image[r : r + size, c : c + size].tobytes()
        for image in images
        for r in range(len(image) - size + 1)
        for c in range(image.shape[1] - size + 1)
    }
    assert sorted(p.tobytes() for p in PatchStream(images, 10**6, size)[:]) == sorted(every)
    train, held = (PatchStream(images, 10**6, size, part=part)[:] for part in ("train", "held-out"))
    assert {p.tobytes() for p in (*train, *held)} <= every
    assert not np.intersect1d(train, held).size


def test_many_small_images_are_split_whole_and_mirrored():
    images = np.array(numbered([(8, 8)] * 205))
    parts = [images[:93], images[93:]]
    assert_array_equal(PatchStream(parts, 1000, 8, part="held-out"), images[::10])
    train = PatchStream(parts, 1000, 8, part="train", mirror=True)[:]
    assert_array_equal(train[::2], np.delete(images, slice(None, None, 10), 0))
    assert_array_equal(train[1::2], train[::2, :, ::-1])


def test_sampling_is_seeded_shuffled_and_even():
    images = numbered([(50, 50), (50, 50)])
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    first = sample_patches(images, 1000, 5, rng=3)
    assert first.shape == (1000, 5, 5) and first.dtype == np.float32
    assert_array_equal(first, sample_patches(images, 1000, 5, rng=3))
    assert not np.array_equal(first, sample_patches(images, 1000, 5, rng=4))
    assert len(np.unique(first[:, 0, 0])) == 1000
    assert 0.35 < np.mean(first[:200, 0, 0] < 2500) < 0.65
    assert len(sample_patches(images, 20, 50)) == 20
    assert_array_equal(state, np.random.get_state()[1])  # noqa: NPY002


def test_any_index_gives_the_same_patches():
    stream = PatchStream(numbered([(30, 40), (25, 20)]), 200, 4, rng=0, mirror=True)
    assert_array_equal(stream[[150, 3, 3, -1]], stream[:][[150, 3, 3, -1]])
    assert_array_equal(stream[7], stream[:][7])
    with pytest.raises(IndexError):
        stream[200]


def test_small_and_flat_images_are_counted(rng):
    images = [rng.random((20, 20)), rng.random((5, 30)), np.ones((20, 20)), np.zeros((20, 20))]
    with pytest.warns(UserWarning) as caught:
        assert np.isfinite(sample_patches(images, 50, 8)).all()
    assert [str(w.message)[:28] for w in caught] == [
        "1 of 4 image(s) are smaller ",
        "2 of 4 image(s) are flat or ",
    ]
    with pytest.raises(ValueError, match="smaller than a 64 x 64"):
        sample_patches(images, 5, 64)
    with pytest.raises(ValueError, match="patch size must be .* 128"):
        sample_patches(images, 5, 129)


def test_isa_sources_depend_within_subspaces_only():
    data, mixing, subspaces = make_isa(50_000, 8, 4, rng=0)
    sources = np.linalg.solve(mixing, data.T)
    assert np.abs(np.cov(sources) - np.eye(8)).max() < 0.05
    energy = np.corrcoef(sources**2)
    same = subspaces[:, None] == subspaces
    assert energy[same].min() > 0.08 and np.abs(energy[~same]).max() < 0.03


@pytest.mark.parametrize("n", [2, 19, 20, 1013])
def test_held_out_rows_are_the_others(n):
    train, held = (part.read()[:, 0] for part in Rows(np.arange(n)[:, None]).split(30))
    assert_array_equal(np.sort([*train, *held]), np.arange(n))
    assert 1 <= len(held) <= 31 and (np.diff(train) > 0).all()


def test_gathered_rows_keep_their_order_when_chunks_lose_some():
    numbers = np.arange(30_000.0)[:, None]

    def thinned(chunk):  # the first chunk loses all, and a later one none
        return chunk[(chunk[:, 0] > 5000) & ((chunk[:, 0] % 7 > 0) | (chunk[:, 0] > 20_000))]

    with natcore.threads(3):
        np.testing.assert_array_equal(Rows(numbers).gather(thinned), thinned(numbers))
