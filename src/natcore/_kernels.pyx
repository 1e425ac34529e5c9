# cython: language_level=3, embedsignature=True
"""The kernels as functions on arrays. Each checks shapes, then runs without the GIL."""

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport INFINITY
from libc.stdint cimport int64_t

cimport natcore.api as api
from natcore.api cimport (
    natcore_adam_options, natcore_block, natcore_dtype, natcore_gabors, natcore_gain, natcore_layer,
    natcore_nce_options, natcore_network, natcore_noise, natcore_samples, natcore_score_form,
    natcore_score_options,
)

import numpy as np

from natcore._structures import MAX_SIZE, BuildInfo, Loss, Noise, checked, float_type
from natcore._threads import requested

LAYERS = ("y1", "y2", "drive3", "y3")
FORMS = ("euclidean", "spherical", "denoising")


cdef void *start_of(array) except? NULL:
    cdef Py_buffer view
    if array is None:
        return NULL
    PyObject_GetBuffer(array, &view, PyBUF_SIMPLE)
    cdef void *start = view.buf
    PyBuffer_Release(&view)
    return start


cdef check(int status):
    if status == api.NATCORE_NO_MEMORY:
        raise MemoryError("no memory for the kernel's scratch space")
    if status != api.NATCORE_OK:
        raise ValueError("the kernel refused its arguments")


cdef int position(name, value, choices) except -1:
    if value not in choices:
        raise ValueError(f"{name} must be one of {choices}, got {value!r}")
    return choices.index(value)


cdef natcore_dtype type_code(dtype) except *:
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise TypeError(f"dtype must be float32 or float64, got {dtype}")
    return api.NATCORE_FLOAT32 if np.dtype(dtype) == np.float32 else api.NATCORE_FLOAT64


cdef writable(name, array, dtype, shape):
    if not (
        isinstance(array, np.ndarray) and array.dtype == dtype and array.shape == shape
        and array.flags.carray
    ):
        raise ValueError(f"{name} must be a writable, dense {dtype} array of shape {shape}")
    return array


cdef gradient_array(block, gradient):
    if isinstance(gradient, (bool, np.bool_)):
        return np.empty(block.size, block.filters.dtype) if gradient else None
    return writable("gradient", gradient, block.filters.dtype, (block.size,))


cdef natcore_noise view_noise(noise) except *:
    return natcore_noise(noise.n_hidden, noise.radius, noise.seed, noise.first)


cdef class Samples:
    """Keeps alive the arrays that `view` points into."""

    cdef natcore_samples view
    cdef object values, index

    def __init__(self, name, values, index, filters, width=None):
        width = width or filters.shape[1]
        self.view.bfloat16 = isinstance(values, Bfloat16)
        if self.view.bfloat16:
            self.values = checked(name, values.bits, np.uint16, None, width)
        else:
            self.values = checked(name, values, filters.dtype, None, width)
        if index is not None:
            if np.asarray(index).dtype.kind not in "iu":
                raise TypeError(f"the index into {name} must hold integers")
            # A private copy, so that it cannot change between the check and its use.
            self.index = checked("index", index, np.int64, None).copy()
            if self.index.view(np.uint64).max(initial=0) >= len(self.values):
                raise IndexError(f"an index is outside the {len(self.values)} rows of {name}")
        self.view.values = start_of(self.values)
        self.view.index = <const int64_t *>start_of(self.index)
        self.view.n = len(self.values if index is None else self.index)
        if self.view.n == 0:
            raise ValueError(f"{name} has no samples")


class Bfloat16:
    """Training samples in half the memory: `bits` holds the top halves of their float32 forms."""

    def __init__(self, bits):
        self.bits = bits

    def __len__(self):
        return len(self.bits)

    @staticmethod
    def encode(values):
        """The uint16 bits of `values`, rounded to nearest."""
        rounded = np.asarray(values, np.float32).view(np.uint32) + np.uint32(0x8000)
        rounded >>= 16
        return rounded.astype(np.uint16)


cdef count_units(network, layer):
    if layer == "y1":
        return len(network.layer1.projection)
    if layer == "y2":
        return len(network.pooling)
    if network.layer3 is None:
        raise ValueError("this network has no third layer")
    return len(network.layer3.projection)


def build_info():
    """The instruction set in use, what it and the build offer, and the current thread count."""
    return BuildInfo(
        api.isa().decode(), api.has_bfloat16(), api.has_openmp(),
        (api.has_openmp() and requested.get()) or api.default_threads(),
    )


def gain_control(gain, x):
    """Apply a `Gain` to the rows of `x`. A row with no direction gives zeros."""
    cdef natcore_gain view = api.view_gain(gain)
    x = checked("x", x, gain.projection.dtype, None, view.n_inputs)
    out = np.empty((len(x), view.n_outputs), x.dtype)
    cdef void *source = start_of(x)
    cdef void *target = start_of(out)
    cdef int64_t n = len(x)
    cdef int status, n_threads = requested.get()
    with nogil:
        status = api.gain_control(&view, source, n, target, n_threads)
    check(status)
    return out


def forward(network, x, layer="y3"):
    """One layer's outputs for the rows of `x`. "drive3" is "y3" before it is rectified."""
    cdef natcore_network view = api.view_network(network)
    cdef natcore_layer code = <natcore_layer>position("layer", layer, LAYERS)
    x = checked("x", x, network.pooling.dtype, None, view.layer1.n_inputs)
    out = np.empty((len(x), count_units(network, layer)), x.dtype)
    cdef void *source = start_of(x)
    cdef void *target = start_of(out)
    cdef int64_t n = len(x)
    cdef int status, n_threads = requested.get()
    with nogil:
        status = api.forward(&view, code, source, n, target, n_threads)
    check(status)
    return out


def gabor_grid(network, shape, *, frequency, sigma, rows, columns, orientations, phases,
               layer="y3"):
    """Responses to round Gabor stimuli, as (rows, columns, orientations, phases, units).

    At (r, c) pixels from its centre, rows running down, a stimulus in an image of `shape` is
    ``exp(-(r**2 + c**2) / (2 * sigma**2)) * cos(2 * pi * frequency * (r * cos(o) + c * sin(o))
    + phase)``. Angles are in radians: o = 0 has horizontal stripes, and o turns anticlockwise.
    """
    cdef natcore_network view = api.view_network(network)
    cdef natcore_layer code = <natcore_layer>position("layer", layer, LAYERS)
    height, width = shape
    if height < 1 or height * width != view.layer1.n_inputs:
        raise ValueError(f"shape must have {view.layer1.n_inputs} pixels, got {shape}")
    if network.layer1.mean is not None:
        raise ValueError("gabor_grid needs a first layer that subtracts no mean image")
    axes = [
        checked(name, axis, np.float64, None) for name, axis in
        dict(rows=rows, columns=columns, orientations=orientations, phases=phases).items()
    ]
    if not (np.isfinite(np.concatenate([*axes, [frequency, sigma]])).all() and sigma > 0):
        raise ValueError("the grid must be finite, and sigma positive")
    cdef natcore_gabors gabors = natcore_gabors(
        height, width, frequency, sigma, len(axes[0]), len(axes[1]), len(axes[2]), len(axes[3]),
        <double *>start_of(axes[0]), <double *>start_of(axes[1]),
        <double *>start_of(axes[2]), <double *>start_of(axes[3]),
    )
    out = np.empty((*map(len, axes), count_units(network, layer)), network.pooling.dtype)
    cdef void *target = start_of(out)
    cdef int status, n_threads = requested.get()
    with nogil:
        status = api.gabor_grid(&view, code, &gabors, target, n_threads)
    check(status)
    return out


cdef evaluate(block, x, pull, bint want_t, bint want_log_p, bint want_score):
    cdef natcore_block view = api.view_block(block)
    x = checked("x", x, block.filters.dtype, None, view.n_inputs)
    if pull is not None:
        pull = checked("pull", pull, x.dtype, len(x), view.n_units)
    t = np.empty((len(x), view.n_units), x.dtype) if want_t else None
    log_p = np.empty(len(x), x.dtype) if want_log_p else None
    slopes = np.empty_like(x) if want_score else None
    cdef void *at[5]
    at[:] = [start_of(x), start_of(pull), start_of(t), start_of(log_p), start_of(slopes)]
    cdef int64_t n = len(x)
    cdef int status, n_threads = requested.get()
    with nogil:
        status = api.evaluate(&view, at[0], n, at[1], at[2], at[3], at[4], n_threads)
    check(status)
    return t, log_p, slopes


def activations(block, x):
    """The outputs `t` of a block's units, as (samples, units)."""
    return evaluate(block, x, None, True, False, False)[0]


def log_density(block, x):
    """``log p`` of each row of `x`."""
    return evaluate(block, x, None, False, True, False)[1]


def score(block, x, pull=None):
    """``log p`` of each row of `x`, and its gradient in that row.

    With `pull`, (samples, units), the gradient is that of ``log p + sum(pull * t)``, which lets a
    later layer's gradient pass through the block.
    """
    return evaluate(block, x, pull, False, True, True)[1:]


def image_score(block, image):
    """The gradient in `image` of the sum of ``log p`` over all its square patches."""
    cdef natcore_block view = api.view_block(block)
    image = checked("image", image, block.filters.dtype, None, None)
    cdef int size = round(view.n_inputs ** 0.5), height = image.shape[0], width = image.shape[1]
    if size * size != view.n_inputs or min(height, width) < size:
        raise ValueError(
            f"an image of shape {image.shape} has no square patch of {view.n_inputs} pixels"
        )
    out = np.zeros_like(image)
    cdef void *source = start_of(image)
    cdef void *target = start_of(out)
    cdef int status, n_threads = requested.get()
    with nogil:
        status = api.image_score(&view, source, height, width, size, target, n_threads)
    check(status)
    return out


def draw_noise(noise, int64_t n, int n_inputs, dtype=np.float32):
    """The first `n` samples of a `Noise`, as (n, n_inputs)."""
    cdef natcore_noise view = view_noise(noise)
    cdef natcore_dtype code = type_code(dtype)
    if not 0 < n_inputs <= MAX_SIZE:
        raise ValueError(f"n_inputs must be from 1 to {MAX_SIZE}, got {n_inputs}")
    out = np.empty((n, n_inputs), dtype)
    cdef void *target = start_of(out)
    cdef int status, n_threads = requested.get()
    with nogil:
        status = api.draw_noise(code, &view, n, n_inputs, target, n_threads)
    check(status)
    return out


def nce(block, data, noise, n_noise=None, *, index=None, noise_samples=None, noise_index=None,
        gradient=True, bfloat16=False, thinning=0.0, quartets=False):
    """The loss of noise-contrastive estimation, per data sample, as a `Loss`.

    The data are the rows of `data` that `index` lists, or all. They are told apart from `n_noise`
    fresh samples of `noise`, or from the rows of `noise_samples` that `noise_index` lists. The
    block's density is relative to the noise's, unless that is Gaussian: then it is a plain density,
    times ``(2 pi)**(d / 2)``.

    `gradient` is True, False or an array to fill; `Block.unflatten` splits it. `bfloat16` allows
    faster, coarser products for a float32 block. With `thinning`, a sample whose residual is below
    it enters the weights' gradients by chance, which adds variance and no bias. With `quartets`,
    each draw gives four noise samples, which differ in the signs of quarters of their coordinates.
    That has no bias either, and adds little variance if each filter is spread over the quarters.
    """
    cdef natcore_block view = api.view_block(block)
    cdef Samples given, positive = Samples("data", data, index, block.filters)
    cdef natcore_samples negative = natcore_samples(NULL, NULL, 0, 0)
    if (n_noise is None) == (noise_samples is None):
        raise ValueError("give either n_noise or noise_samples")
    if noise_samples is not None:
        given = Samples("noise_samples", noise_samples, noise_index, block.filters)
        negative = given.view
    else:
        negative.n = n_noise
    if negative.n < 1 or not 0 <= thinning <= 1:
        raise ValueError("n_noise must be positive, and thinning from 0 to 1")
    cdef natcore_nce_options options = natcore_nce_options(
        view_noise(noise), bool(bfloat16), thinning, bool(quartets)
    )
    gradient = gradient_array(block, gradient)
    cdef void *target = start_of(gradient)
    cdef double result[3]
    cdef int status, n_threads = requested.get()
    with nogil:
        status = api.nce(&view, &positive.view, &negative, &options, result, target, n_threads)
    check(status)
    return Loss(result[0], gradient, (result[1] + result[2]) / 2)


def score_matching(block, data, form="euclidean", *, index=None, sigma=None, noise=Noise(),
                   image_side=None, gradient=True, bfloat16=False):
    """The exact score-matching loss, per sample, as a `Loss`.

    "euclidean" is ``|score|**2 / 2`` plus the Hessian's trace, and "spherical" the same along the
    sphere on which each sample lies. "denoising" is ``|score(x + sigma e) + e / sigma|**2 / 2``,
    with `e` from the Gaussian `noise`; it alone heeds `bfloat16`. The rest is as in `nce`.

    With `image_side`, denoising takes flattened square images, whose score is `image_score`. The
    loss then covers the pixels that lie in the full number of patches.
    """
    cdef natcore_block view = api.view_block(block)
    cdef int side = image_side or 0, size = round(view.n_inputs ** 0.5)
    if side and not (
        form == "denoising" and size * size == view.n_inputs and 2 * size - 1 <= side <= 1024
    ):
        raise ValueError(
            "image_side is for denoising with square patches, and runs from twice their side, "
            f"less one, to 1024; got {side}"
        )
    cdef Samples samples = Samples("data", data, index, block.filters, side * side)
    if block.pooling is None:
        raise ValueError("score matching needs a block with pooling")
    if form == "denoising" and (sigma is None or not sigma > 0 or noise.radius):
        raise ValueError("denoising needs a positive sigma and Gaussian noise")
    cdef natcore_score_options options = natcore_score_options(
        <natcore_score_form>position("form", form, FORMS), sigma or 0, noise.seed, noise.first,
        bool(bfloat16), side,
    )
    gradient = gradient_array(block, gradient)
    cdef void *target = start_of(gradient)
    cdef double loss
    cdef int status, n_threads = requested.get()
    with nogil:
        status = api.score_matching(&view, &samples.view, &options, &loss, target, n_threads)
    check(status)
    return Loss(loss, gradient)


def ica_sums(filters, data, *, bfloat16=False):
    """FastICA's sums, ``tanh(y).T @ data`` and ``(1 - tanh(y)**2).sum(0)``, y = data @ filters.T"""
    filters = checked("filters", filters, float_type(filters), None, None)
    cdef Samples samples = Samples("data", data, None, filters)
    cdef natcore_dtype code = type_code(filters.dtype)
    cdef int n = filters.shape[0], d = filters.shape[1], paired = bool(bfloat16)
    out = np.empty(filters.size + n, filters.dtype)
    cdef void *source = start_of(filters)
    cdef void *target = start_of(out)
    cdef int status, n_threads = requested.get()
    with nogil:
        status = api.ica_sums(code, source, n, d, &samples.view, paired, target, n_threads)
    check(status)
    return out[:-n].reshape(n, d), out[-n:]


def adam_step(parameters, gradient, first_moment, second_moment, *, step, step_size, beta1=0.9,
              beta2=0.999, epsilon=1e-8, lower=-INFINITY):
    """Take Adam's `step`-th step, counted from 1, in place, and clip the result at `lower`."""
    cdef natcore_dtype code = type_code(parameters.dtype)
    for name, array in (
        ("parameters", parameters), ("first_moment", first_moment), ("second_moment", second_moment)
    ):
        writable(name, array, parameters.dtype, parameters.shape)
    gradient = checked("gradient", gradient, parameters.dtype, *parameters.shape)
    if step < 1:
        raise ValueError(f"step counts from 1, got {step}")
    cdef natcore_adam_options options = natcore_adam_options(
        step_size, beta1, beta2, epsilon, step, lower
    )
    cdef void *at[4]
    at[:] = [
        start_of(gradient), start_of(first_moment), start_of(second_moment), start_of(parameters)
    ]
    cdef int64_t n = parameters.size
    cdef int status, n_threads = requested.get()
    with nogil:
        status = api.adam(code, &options, n, at[0], at[1], at[2], at[3], n_threads)
    check(status)
