# cython: language_level=3
"""The kernels on a gain, a network or a block, which Python's own functions never call.

Arrays are float64, and the caller makes those that are filled in.
"""

cimport natcore.api as core
from natcore.api cimport SERIAL


cdef void *at(array):
    return <void *><size_t>array.ctypes.data


cdef core.natcore_samples rows_of(x):
    return core.natcore_samples(at(x), NULL, len(x), 0)


def gain_control(gain, x, out):
    cdef core.natcore_gain view = core.view_gain(gain)
    return core.gain_control(&view, at(x), len(x), at(out), SERIAL)


def forward(network, int layer, x, out):
    cdef core.natcore_network view = core.view_network(network)
    return core.forward(&view, <core.natcore_layer>layer, at(x), len(x), at(out), SERIAL)


def gabor_grid(network, int layer, side, frequency, sigma, axis, out):
    """`axis` serves as the rows, the columns, the orientations and the phases."""
    cdef core.natcore_network view = core.view_network(network)
    cdef const double *values = <const double *>at(axis)
    cdef int n = len(axis)
    cdef core.natcore_gabors gabors = core.natcore_gabors(
        side, side, frequency, sigma, n, n, n, n, values, values, values, values
    )
    return core.gabor_grid(&view, <core.natcore_layer>layer, &gabors, at(out), SERIAL)


def evaluate(block, x, pull, t, log_p, score):
    cdef core.natcore_block view = core.view_block(block)
    return core.evaluate(&view, at(x), len(x), at(pull), at(t), at(log_p), at(score), SERIAL)


def image_score(block, image, size, out):
    cdef core.natcore_block view = core.view_block(block)
    height, width = image.shape
    return core.image_score(&view, at(image), height, width, size, at(out), SERIAL)


def nce(block, x, noise_samples, result, gradient):
    """Against Gaussian noise."""
    cdef core.natcore_block view = core.view_block(block)
    cdef core.natcore_samples data = rows_of(x), noise = rows_of(noise_samples)
    cdef core.natcore_nce_options options = core.natcore_nce_options(
        core.natcore_noise(0, 0, 0, 0), 0, 0, 0
    )
    return core.nce(&view, &data, &noise, &options, <double *>at(result), at(gradient), SERIAL)


def score_matching(block, x, int form, sigma, seed, first, loss, gradient):
    cdef core.natcore_block view = core.view_block(block)
    cdef core.natcore_samples data = rows_of(x)
    cdef core.natcore_score_options options = core.natcore_score_options(
        <core.natcore_score_form>form, sigma, seed, first, 0, 0
    )
    return core.score_matching(&view, &data, &options, <double *>at(loss), at(gradient), SERIAL)
