import numpy as np
import pytest
import reference_layers
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from trial_stacks import STARTS, as_type, random_stack

import natcore
import reference
from reference import assert_close

DTYPES = [np.float32, np.float64]


def by_windows(function, frames, window, stride=(1, 1)):
    windows = sliding_window_view(frames, (*window, frames.shape[3]))[:, :: stride[0], :: stride[1]]
    outputs = function(windows.reshape(-1, np.prod(windows.shape[3:])))
    return outputs.T.reshape(-1, *windows.shape[:3])


def one_by_one(network, frames, window, stride=(1, 1), layer=None):
    return by_windows(lambda x: natcore.forward(network, x, layer), frames, window, stride)


def network_for(n_inputs, dtype=np.float32, n_filters=53):
    rng = np.random.default_rng(0)
    return reference.random_network(rng, n_inputs, n_inputs // 2, n_filters, 11, 7, dtype)


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(
    st.tuples(st.integers(1, 2), st.integers(2, 5), st.integers(3, 17)), st.integers(1, 3),
    st.tuples(st.integers(0, 1), st.integers(0, 140), st.integers(0, 140)),
    st.tuples(st.integers(1, 3), st.integers(1, 3)), st.sampled_from(DTYPES),
)  # fmt: skip
def test_maps_match_the_formulas_at_any_size(window, channels, spare, stride, dtype):
    network, layers = network_for(int(np.prod(window)) * channels, dtype)
    frames = np.random.default_rng(1).random((*np.add(window, spare), channels))
    for layer in ("y1", "y3"):
        maps = natcore.feature_maps(network, frames, window, stride=stride, layer=layer)
        expected = by_windows(lambda x, layer=layer: layers(x)[layer], frames, window, stride)
        assert maps.dtype == dtype and maps.shape == expected.shape
        assert_close(maps, expected)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("window", "channels", "stride"),
    [((1, 12, 12), 1, (1, 1)), ((3, 3, 16), 2, (2, 1)), ((1, 4, 33), 3, (1, 2))],
)
def test_overlapping_windows_share_their_work_and_agree(window, channels, stride, dtype):
    network, layers = network_for(int(np.prod(window)) * channels, dtype)
    frames = np.random.default_rng(1).random((window[0] + 1, 131, 170, channels)).astype(dtype)
    maps = natcore.feature_maps(network, frames, window, stride=stride, layer="y1")
    assert_close(maps, by_windows(lambda x: layers(x)["y1"], frames.astype(float), window, stride))
    # A window that was computed by itself would have the same bits.
    is_same = (maps == one_by_one(network, frames, window, stride, "y1")).all(axis=0)
    assert not is_same.any()


@pytest.mark.parametrize("first", STARTS)
def test_any_first_layer(first):
    stack = random_stack([first, "linear", "pool"], sizes=(50, 9, 5), n_inputs=100)
    frames = np.random.default_rng(1).standard_normal((1, 73, 130, 1))
    expected = by_windows(lambda x: reference_layers.outputs(stack, x)[-1], frames, (1, 10, 10))
    for dtype in DTYPES:
        assert_close(natcore.feature_maps(as_type(stack, dtype), frames, (1, 10, 10)), expected)


@pytest.fixture(scope="module")
def hard_image():
    """Beside full contrast: a flat area, a very faint one, and then NaN and infinity."""
    rng = np.random.default_rng(2)
    image = rng.random((1, 139, 170, 1), np.float32)
    image[0, 5:30, 5:30] = 0.7
    image[0, 35:60, 5:30] *= 1e-6
    image[0, 100, 100], image[0, 120, 20] = np.nan, np.inf
    return image


@pytest.mark.parametrize("scale", [1, 1e-30, 1e30])
def test_flat_faint_and_spoilt_windows_are_as_they_are_alone(hard_image, scale):
    network, _ = network_for(144)
    frames = hard_image * np.float32(scale)
    maps = natcore.feature_maps(network, frames, (1, 12, 12))
    assert_allclose(maps, one_by_one(network, frames, (1, 12, 12)), atol=1e-3)
    assert not maps[:, 0, 5:19, 5:19].any() and maps[:, 0, 35:49, 5:19].any()
    assert np.isnan(maps).any(axis=0).sum() == 2 * 144


def test_the_same_bits_at_any_thread_count(hard_image):
    network, _ = network_for(144)
    for stride in ((1, 1), (5, 12)):
        results = []
        for count in (1, 2, 7):
            with natcore.threads(count):
                results.append(
                    natcore.feature_maps(network, hard_image, (1, 12, 12), stride=stride)
                )
        assert_array_equal(results[0], results[1])
        assert_array_equal(results[0], results[2])


@pytest.mark.parametrize("stride", [(1, 1), (3, 12)])
def test_out_may_be_a_slice_and_nothing_around_it_is_touched(stride):
    network, _ = network_for(144)
    frames = np.random.default_rng(3).random((2, 75, 170, 1))
    expected = natcore.feature_maps(network, frames, (1, 12, 12), stride=stride)
    larger = np.full(np.add(expected.shape, 2), -1, np.float32)
    inside = larger[1:-1, 1:-1, 1:-1, 1:-1]
    natcore.feature_maps(network, frames, (1, 12, 12), stride=stride, out=inside)
    assert_array_equal(larger, np.pad(expected, 1, constant_values=-1))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"window": (1, 4, 5)}, "16 values"),
        ({"window": (1, 1, 16)}, "within the frames"),
        ({"window": (1, -4, -4)}, "within the frames"),
        ({"stride": (0, 1)}, "stride"),
        ({"frames": np.zeros((9, 9))}, "frames must have shape"),
        ({"out": np.zeros((7, 1, 6, 6))}, "out must be"),
        ({"out": np.zeros((7, 1, 6, 12), np.float32)[..., ::2]}, "dense rows"),
        ({"out": np.zeros((7, 1, 6, 6), np.float32)[::-1]}, "out must be"),
    ],
)
def test_bad_arguments(changes, message):
    arguments = {"frames": np.zeros((1, 9, 9, 1)), "window": (1, 4, 4)} | changes
    with pytest.raises(ValueError, match=message):
        natcore.feature_maps(network_for(16)[0], **arguments)
